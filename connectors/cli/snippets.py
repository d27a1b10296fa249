"""`shapewatch snippets`."""

from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
from typer import Option

from shapewatch.connectors.cli.app import command
from shapewatch.connectors.cli.options import Source
from shapewatch.connectors.cli.printing import TABLE_ROWS, View, table
from shapewatch.connectors.cli.search import Common, Search, run_search
from shapewatch.feed import SLICE
from shapewatch.kernels.arrays import Floats
from shapewatch.operators.snippets import HISTORY, SnippetOperator, Snippets
from shapewatch.results import Result

if TYPE_CHECKING:
    from rich.text import Text

_BARS = "▁▂▃▄▅▆▇█"
_SHAPE_WIDTH = 32
_TIMELINE_WIDTH = 64
_SHADES = " ░▒▓█"


@command
def snippets(
    source: Source,
    length: Annotated[int, Option(help="Points in a snippet: a few cycles of the signal.")],
    common: Common,
    top: Annotated[int, Option(help="Snippets to pick.")] = 3,
    inner: Annotated[
        int | None,
        Option(help="Points in the pieces that are compared.", show_default="half the length"),
    ] = None,
    quantile: Annotated[
        float, Option(help="Windows are as near as about this share of their pieces.")
    ] = 0.05,
    regimes: Annotated[
        bool,
        Option(
            "--regimes",
            help="In csv and json, a row for each regime instead of each snippet.",
            rich_help_panel="Output",
        ),
    ] = False,
    memory: Annotated[
        str | None,
        Option(
            help="Budget for profiles, such as 200MB. Past it they are computed again.",
            metavar="SIZE",
            show_default="1GB on the CPU",
            rich_help_panel="Hardware",
        ),
    ] = None,
    history: Annotated[
        int | None,
        Option(help="Search the last points only.", show_default=f"all; {HISTORY:,} if live"),
    ] = None,
) -> None:
    """Find the typical shapes, the share that each covers, and when."""
    keywords: dict[str, Any] = {"top": top, "inner": inner, "quantile": quantile, "memory": memory}
    keywords |= common.engine.keywords()
    on_files: list[SnippetOperator] = []

    def operator(endless: bool) -> SnippetOperator:
        if endless:
            kept = HISTORY if history is None else history
            return SnippetOperator(length, history=kept, **keywords)
        # Only the end of a file counts, so its points need not be worked off as they come.
        on_files.append(SnippetOperator(length, history=history, batch=SLICE, **keywords))
        return on_files[-1]

    def check_size(_: int) -> None:
        on_files[-1].check_segments()

    def rows(result: Snippets) -> Result:
        return result.regimes(shortest=length) if regimes else result

    run_search(source, Search(operator, _view, check_size, rows=rows), common)


def _view(result: Snippets, operator: SnippetOperator) -> View:
    if not len(result):
        return
    yield from table(
        "Typical shapes",
        {
            "snippet": range(len(result)),
            "start": result.start,
            "time": result.time,
            "share": [f"{fraction:.1%}" for fraction in result.fraction],
            "shape": [_sparkline(shape) for shape in result.shapes],
        },
    )
    yield ""
    yield from _timeline(result)

    shortest = operator.options["length"]
    runs = result.regimes(shortest)
    while len(runs) > TABLE_ROWS and 2 * shortest <= result.windows // TABLE_ROWS:
        runs = result.regimes(shortest := 2 * shortest)
    yield ""
    yield from table(
        f"Regimes (runs under {shortest:,} windows merged)",
        {name.replace("_", " "): column for name, column in runs.columns().items()},
    )


def _sparkline(shape: Floats) -> str:
    parts = np.array_split(shape - shape[0], min(len(shape), _SHAPE_WIDTH))
    levels = np.array([part.mean() for part in parts])
    heights = (levels - levels.min()) / (np.ptp(levels) or 1) * (len(_BARS) - 1)
    return "".join(_BARS[round(height)] for height in heights)


def _timeline(result: Snippets) -> list["Text | str"]:
    """Draw a strip for each snippet, darker where more of the windows are nearest to it."""
    from rich.text import Text

    parts = np.array_split(result.labels, min(result.windows, _TIMELINE_WIDTH))
    last = result.first + result.windows - 1
    lines: list[Text | str] = [Text(f"When (windows {result.first:,} to {last:,})", style="bold")]
    for number in range(min(len(result), TABLE_ROWS)):
        shades = (round(np.mean(part == number) * (len(_SHADES) - 1)) for part in parts)
        lines.append(f"{number:>8} │{''.join(_SHADES[shade] for shade in shades)}│")
    return lines
