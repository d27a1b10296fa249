"""`shapewatch run`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from shapewatch.connectors.cli.app import command
from shapewatch.connectors.cli.console import announce_compiling, say
from shapewatch.connectors.cli.running import until_signalled
from shapewatch.connectors.formats import json_line


@command
def run(
    file: Annotated[Path, Argument(metavar="FILE", help="The pipeline, in TOML.")],
    check: Annotated[bool, Option("--check", help="Only check the file.")] = False,
    sequences: Annotated[
        bool,
        Option("--sequences", help="Only print where to replay each sensor from after a crash."),
    ] = False,
) -> None:
    """Watch many sensors with many operators, as a daemon."""
    from shapewatch.connectors import Pipeline

    pipeline = Pipeline(file)
    if sequences:
        for sensor, seq in pipeline.sequences().items():
            sys.stdout.write(json_line({"sensor": sensor, "seq": seq}))
    elif check:
        say(f"{file} is a valid pipeline")
    else:
        with until_signalled(pipeline.stop):
            announce_compiling()
            pipeline.run()
