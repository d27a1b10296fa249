"""What makes a call with `comm` collective: rank 0 runs it, and the other ranks serve meanwhile.

So operators know nothing of ranks, and a call without `comm` pays nothing.
"""

import functools
import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar, cast

from shapewatch.kernels.cluster import team_of

if TYPE_CHECKING:
    from shapewatch.kernels.cluster.team import Team

Function = TypeVar("Function", bound=Callable[..., Any])

_ON_RANK_0_ALONE = {"state", "from_state"}  # so that saving needs no other rank


def collective(function: Function) -> Function:
    """Mark a one-call function. Ranks other than 0 never enter it, and get None."""

    @functools.wraps(function)
    def call(*arguments: Any, **options: Any) -> Any:
        work = functools.partial(function, *arguments, **options)
        comm = options.get("comm")
        return work() if comm is None else team_of(comm).together(work)

    return cast(Function, call)


def collective_init(init: Function) -> Function:
    """Wrap an operator's `__init__`. With `comm`, its public methods become collective too."""
    shared_init = collective(init)

    @functools.wraps(init)
    def call(operator: Any, *arguments: Any, **options: Any) -> None:
        shared_init(operator, *arguments, **options)
        if (comm := options.get("comm")) is not None:
            _enlist(operator, team_of(comm))

    return cast(Function, call)


def stand_in(kind: type, team: "Team") -> Any:
    """Return what ranks other than 0 hold for an operator: its methods, and no state."""
    return _enlist(object.__new__(kind), team)


def is_stand_in(operator: Any) -> bool:
    return hasattr(operator, "_team") and operator._team.rank > 0


def _enlist(operator: Any, team: "Team") -> Any:
    if not hasattr(operator, "_team"):
        operator._team, operator.__class__ = team, _collective_class(operator.__class__)
    return operator


@functools.cache
def _collective_class(kind: type) -> type:
    methods = {
        name: _collective_method(method)
        for name, method in inspect.getmembers(kind, inspect.isfunction)
        if not name.startswith("_") and name not in _ON_RANK_0_ALONE
    }
    return type(kind.__name__, (kind,), {"__module__": kind.__module__, **methods})


def _collective_method(method: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(method)
    def call(operator: Any, *arguments: Any, **options: Any) -> Any:
        return operator._team.together(
            functools.partial(method, operator, *arguments, **options),
            lambda outcome: [] if isinstance(outcome, list) else None,  # no events, or no result
        )

    return call
