"""Running a command as one job when `mpiexec` or `srun` has started several copies."""

import hashlib
import os
import signal
import sys
from collections.abc import Callable

import numpy as np

from shapewatch.connectors.cli.console import let_ctrl_c_end_compiling
from shapewatch.kernels.cluster import drive

# What each launcher tells a process: MPICH, Intel MPI and Slurm's PMI-2; Open MPI; srun.
_RANK_AND_SIZE = (
    ("PMI_RANK", "PMI_SIZE"),
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
)
_OR_APART = "or set SHAPEWATCH_MPI=0 to run each copy on its own"


def run_on_ranks(program: Callable[[], None]) -> None:
    """Run `program` once. Rank 0 alone reads, prints and raises; the others compute for it."""
    rank, size = _place_in_job()
    if size == 1:
        let_ctrl_c_end_compiling()
        program()
        return
    if rank:  # launchers signal every rank, and rank 0 decides how the job ends
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, signal.SIG_IGN)
    try:
        drive(_world(size), program)
    except BaseException:
        if not rank:  # the others' status of 0 lets the launcher wait for this one's message
            raise


def _place_in_job() -> tuple[int, int]:
    if os.environ.get("SHAPEWATCH_MPI") != "0":
        for rank, size in _RANK_AND_SIZE:
            if rank in os.environ and size in os.environ:
                return int(os.environ[rank]), int(os.environ[size])
    return 0, 1


def _world(size: int) -> object:
    started = f"started as {size} MPI ranks, but"
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:  # the second, if it finds no MPI library
        raise ValueError(
            f"{started} mpi4py cannot be loaded ({error}); run pip install 'shapewatch[mpi]' "
            f"with the launcher's MPI library at hand, {_OR_APART}"
        ) from error
    world = MPI.COMM_WORLD
    if world.size != size:
        raise ValueError(
            f"{started} mpi4py's library does not belong to that launcher; use its own mpiexec "
            f"or the right srun --mpi, {_OR_APART}"
        )
    digests = np.empty((size, 32), np.uint8)
    world.Allgather(hashlib.sha256(ascii(sys.argv[1:]).encode()).digest(), digests)
    if (digests != digests[0]).any():
        raise ValueError(f"{started} with differing arguments; give all the same, {_OR_APART}")
    return world
