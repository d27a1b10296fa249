"""`shapewatch discords`."""

from typing import Annotated, Any

import numpy as np
from typer import Option

from shapewatch.arguments import parse_lengths
from shapewatch.connectors.cli.app import command
from shapewatch.connectors.cli.options import Engine, Normalize, Source
from shapewatch.connectors.cli.printing import View, table
from shapewatch.connectors.cli.search import Common, Search, run_search
from shapewatch.feed import Chunk
from shapewatch.operators.discords import HISTORY, DiscordOperator, Discords, fitting_lengths

_DISTINCT_ROWS = 5


@command
def discords(
    source: Source,
    lengths: Annotated[
        str, Option(help="64, 64:128 (both ends included), 64:512:8 (a step) or 32,64,128.")
    ],
    common: Common,
    top: Annotated[int, Option(help="Discords to find at each length.")] = 1,
    threshold: Annotated[
        float | None, Option(help="Instead, every window at least this far from its neighbour.")
    ] = None,
    normalize: Normalize = True,
    min_std: Annotated[float, Option(help="Leave out windows that vary less than this.")] = 0,
    history: Annotated[
        int | None,
        Option(help="Search the last points only.", show_default=f"all; {HISTORY:,} if live"),
    ] = None,
) -> None:
    """Find what is most unusual, at every length."""
    options = {"top": top, "threshold": threshold, "normalize": normalize, "min_std": min_std}
    run_search(
        source, discord_search(parse_lengths(lengths), history, options, common.engine), common
    )


def discord_search(
    lengths: range | list[int], history: int | None, options: dict[str, Any], engine: Engine
) -> Search:
    def operator(endless: bool) -> DiscordOperator:
        kept = HISTORY if endless and history is None else history
        return DiscordOperator(lengths, history=kept, **options, **engine.keywords())

    def check_size(points: int) -> None:
        fitting_lengths(lengths, points, "series")

    def view(result: Discords, searched: DiscordOperator) -> View:
        if not len(result):
            return
        first, points = searched.kept()
        count = max(_DISTINCT_ROWS, searched.options["top"])
        normalized = searched.options["normalize"]
        yield from _distinct(result.best(count), normalized, first, points)
        if normalized and searched.options["threshold"] is None:
            # Normalising hides changes of level and size, and blows up an idle machine's noise.
            keywords: dict[str, Any] = {**options, **engine.keywords(), "normalize": False}
            raw = DiscordOperator(lengths, history=None, **keywords)
            raw.push(*points)
            raw.finish()
            yield ""
            yield from _distinct(raw.result().best(count), False, first, points, offset=first)
        yield ""
        yield f"Ranked by distance/√length. --format csv gives all {len(result):,} rows."

    return Search(operator=operator, view=view, check_size=check_size)


def _distinct(best: Discords, normalized: bool, first: int, points: Chunk, offset: int = 0) -> View:
    starts = best.start + offset
    windows = (
        points.values[at:][:size] for at, size in zip(starts - first, best.length, strict=True)
    )
    title = (
        "Most unusual shapes (normalised)" if normalized else "Most unusual levels and sizes (raw)"
    )
    return table(
        title,
        {
            "start": starts,
            "time": best.time,
            "length": best.length,
            "distance": best.distance,
            "neighbor": best.neighbor + offset,
            "std": [np.std(window - window[0]) for window in windows],
        },
    )
