"""`shapewatch match`."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from shapewatch.connectors.cli.app import command
from shapewatch.connectors.cli.console import announce_compiling
from shapewatch.connectors.cli.options import Engine, Normalize, Source
from shapewatch.connectors.cli.printing import View, table
from shapewatch.connectors.cli.reading import Reading
from shapewatch.connectors.cli.search import Common, Search, run_search, search_chunks
from shapewatch.operators.match import (
    FiniteMatchOperator,
    Matches,
    MatchOperator,
    PipeMatchOperator,
)

Band = Annotated[
    float, Option(help="How far warping may stray, as a share of the length; 0 is Euclidean.")
]
Spacing = Annotated[
    int | None,
    Option(
        help="Keep only the best of the windows that start less than this far apart.",
        show_default="half the length",
    ),
]


@command
def match(
    source: Source,
    common: Common,
    query: Annotated[
        list[str] | None, Option(help="A file with the shape to find; repeatable.", metavar="FILE")
    ] = None,
    query_range: Annotated[
        list[str] | None,
        Option(help="Cut the shape from the source, up to END; repeatable.", metavar="START:END"),
    ] = None,
    query_column: Annotated[
        str | None, Option(help="The query's column, if not the source's.", metavar="NAME")
    ] = None,
    band: Band = 0.1,
    top: Annotated[
        int | None,
        Option(help="Occurrences to find of each query.", show_default="1, or all in --threshold"),
    ] = None,
    threshold: Annotated[
        float | None, Option(help="Find the occurrences within this distance; live, as events.")
    ] = None,
    spacing: Spacing = None,
    normalize: Normalize = True,
    history: Annotated[
        int | None, Option(help="Search the last points only.", show_default="all")
    ] = None,
) -> None:
    """Find where a shape occurs, even if stretched or squeezed."""
    files, ranges = query or [], query_range or []
    if not files and not ranges:
        raise ValueError("give the shape to find, with --query FILE or --query-range START:END")
    if ranges and common.live.applies_to(source):
        raise ValueError("--query-range needs a file as its source; on a live one use --query FILE")
    options = {"band": band, "top": top, "threshold": threshold, "spacing": spacing}
    options |= {"normalize": normalize, "history": history}
    queries = {
        name: _read_query(file, common.reading, query_column)
        for name, file in zip(_names(files), files, strict=True)
    }
    if not ranges:
        finite = PipeMatchOperator if common.live.applies_to(source) else FiniteMatchOperator
        run_search(source, match_search(queries, options, common.engine, finite=finite), common)
        return
    announce_compiling()
    points = common.reading.whole(source)
    cuts = {text: _parse_range(text, len(points.values)) for text in ranges}
    queries |= {text: points.values[cut] for text, cut in cuts.items()}
    search = match_search(queries, options, common.engine, [cut.start for cut in cuts.values()])
    search_chunks([points], search, common.output)


def match_search(
    queries: dict[str, Any],
    options: dict[str, Any],
    engine: Engine,
    cut_at: Iterable[int] = (),
    finite: type[MatchOperator] = FiniteMatchOperator,
) -> Search:
    query = queries if len(queries) > 1 else next(iter(queries.values()))

    def operator(endless: bool) -> MatchOperator:
        kind = MatchOperator if endless else finite
        return kind(query, **options, **engine.keywords())

    def check_size(points: int) -> None:
        if points < (shortest := min(map(len, queries.values()))):
            raise ValueError(f"the source has {points:,} points, and the query {shortest:,}")

    def view(result: Matches, _: MatchOperator) -> View:
        if len(result):
            yield from table("Best matches", result.columns())
        if len(result) and set(result.start) <= set(cut_at):
            yield "That is the query itself. --top 5 finds others too."

    return Search(operator=operator, view=view, check_size=check_size)


def _names(files: list[str]) -> list[str]:
    stems = [Path(file).stem for file in files]
    return stems if len(set(stems)) == len(stems) else files


def _read_query(file: str, reading: Reading, column: str | None) -> Any:
    """Read a query, which is either a bare column or a piece of a table like the source's."""
    reading = replace(reading, column=column or reading.column, time_column=None, sheet=None)
    try:
        return reading.whole(file).values
    except ValueError:
        if column or not reading.column:
            raise
    return replace(reading, column=None).whole(file).values


def _parse_range(text: str, points: int) -> slice:
    try:
        start, end = map(int, text.split(":"))
    except ValueError:
        raise ValueError(f"--query-range must be like 5000:5360, not {text!r}") from None
    if not 0 <= start < end <= points:
        raise ValueError(f"--query-range {text} must run forward, within 0:{points}")
    return slice(start, end)
