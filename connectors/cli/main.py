"""The `shapewatch` program: its commands, and how it ends."""

import importlib
import os
import sys

from shapewatch.connectors.cli.app import app
from shapewatch.connectors.cli.console import say
from shapewatch.connectors.cli.ranks import run_on_ranks

_COMMANDS = ["demo", "discords", "match", "snippets", "join", "watch", "replay", "run"]
_BAD_INPUT = (
    ValueError,
    TypeError,
    FileNotFoundError,
    IsADirectoryError,
    NotADirectoryError,
    PermissionError,
)


def main() -> None:
    """Exit 0 when done, 2 for bad arguments or input and 1 for the rest, with one clear line."""
    for name in _COMMANDS:  # in the order of --help
        importlib.import_module(f"{__package__}.{name}")
    try:
        run_on_ranks(lambda: app(prog_name="shapewatch"))
    except Exception as error:
        if os.environ.get("SHAPEWATCH_TRACEBACK"):
            raise
        say(f"error: {describe(error)}", style="red")
        sys.exit(2 if isinstance(error, _BAD_INPUT) else 1)


def describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return " ".join(str(error).split()) or type(error).__name__
