"""The backend that spreads work over MPI ranks. Importing this package loads no MPI."""

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from shapewatch.kernels.cluster.team import Team

_ambient: "Team | None" = None


def team_of(comm: Any) -> "Team":
    """Return a communicator's team. The first call for each is collective."""
    mpi = sys.modules.get("mpi4py.MPI")
    if not (mpi and isinstance(comm, mpi.Intracomm) and comm != mpi.COMM_NULL):
        raise TypeError(f"comm must be an mpi4py communicator like MPI.COMM_WORLD, not {comm!r}")
    from shapewatch.kernels.cluster.team import Team

    return Team.of(comm)


def find_team(comm: Any) -> "Team | None":
    """Return the team that an operator computes on, if any."""
    return _ambient if comm is None else team_of(comm)


def drive(comm: Any, program: Callable[[], Any]) -> Any:
    """Run `program` on rank 0, with all its searches spread over the ranks. Others get None."""
    global _ambient
    outer, _ambient = _ambient, team_of(comm)
    try:
        return _ambient.together(program)
    finally:
        _ambient = outer
