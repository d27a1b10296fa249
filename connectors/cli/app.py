"""The Typer application, and commands that share groups of options."""

import dataclasses
import functools
import inspect
from collections.abc import Callable, Iterable
from typing import Any

import typer

app = typer.Typer(
    help="Find shapes in sensor data, exactly and live.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


@app.callback()
def _no_global_options() -> None:
    pass


def command(function: Callable[..., None]) -> Callable[..., None]:
    """Register a command. A parameter whose type is a dataclass stands for its fields."""

    @functools.wraps(function)
    def run(**given: Any) -> None:
        _call(function, given)

    parameters = list(_flatten(function))
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    app.command(function.__name__)(run)
    return function


def _flatten(target: Any) -> Iterable[inspect.Parameter]:
    for parameter in inspect.signature(target).parameters.values():
        if dataclasses.is_dataclass(parameter.annotation):
            yield from _flatten(parameter.annotation)
        else:
            yield parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY)


def _call(target: Any, given: dict[str, Any]) -> Any:
    arguments = {}
    for name, parameter in inspect.signature(target).parameters.items():
        is_group = dataclasses.is_dataclass(parameter.annotation)
        arguments[name] = _call(parameter.annotation, given) if is_group else given[name]
    return target(**arguments)
