"""`shapewatch join`."""

from collections.abc import Callable
from dataclasses import replace
from typing import Annotated, Any, cast

from typer import Argument, Option

from shapewatch.connectors.cli.app import command
from shapewatch.connectors.cli.console import announce_compiling, showing_progress
from shapewatch.connectors.cli.live import follow_pair
from shapewatch.connectors.cli.match import Band, Spacing
from shapewatch.connectors.cli.picture import Picture
from shapewatch.connectors.cli.printing import View, print_result, table
from shapewatch.connectors.cli.search import Common, Search
from shapewatch.operators.join import (
    MAX_LEAD,
    MAX_LENGTH,
    TOP,
    WARMUP,
    WITHIN,
    FiniteJoinOperator,
    JoinOperator,
    Pairs,
)

_LIVE = "Live sources"


@command
def join(
    a: Annotated[str, Argument(help="A file, - for standard input, or a ZeroMQ address.")],
    b: Annotated[str, Argument(help="A second file, or a second address.")],
    common: Common,
    b_column: Annotated[
        str | None, Option(help="The signal's column in B, if not as in A.", metavar="NAME")
    ] = None,
    threshold: Annotated[
        float | None, Option(help="Find the pairs within this distance; live, as events.")
    ] = None,
    top: Annotated[
        int | None, Option(help="Pairs to find.", show_default=f"{TOP}, or all in --threshold")
    ] = None,
    band: Band = 0.1,
    prominence: Annotated[
        str | None,
        Option(
            help="How far a series must turn back from an extremum, as a share of its range.",
            metavar="P[,P]",
            show_default="1.5 standard deviations",
        ),
    ] = None,
    spacing: Spacing = None,
    ranges: Annotated[
        str | None,
        Option(
            help="What maps to 0 and 1.", metavar="LOW:HIGH[,LOW:HIGH]", show_default="measured"
        ),
    ] = None,
    within: Annotated[
        int | None,
        Option(help="Drop pairs whose starts differ by more.", show_default=f"{WITHIN:,} if live"),
    ] = None,
    max_length: Annotated[
        int | None, Option(help="Skip longer segments.", show_default=f"{MAX_LENGTH:,} if live")
    ] = None,
    warmup: Annotated[
        int, Option(help="Points on which to measure range and prominence.", rich_help_panel=_LIVE)
    ] = WARMUP,
    max_lead: Annotated[
        int, Option(help="Points by which one side may lead the other.", rich_help_panel=_LIVE)
    ] = MAX_LEAD,
) -> None:
    """Find the stretches that two signals share."""
    options: dict[str, Any] = {
        "threshold": threshold,
        "top": top,
        "band": band,
        "prominence": _for_both(prominence, float, "--prominence must be like 0.2 or 0.2,0.3"),
        "spacing": spacing,
        "ranges": _for_both(ranges, _parse_range, "--ranges must be like 0:5 or 0:5,-1:1"),
        "within": within,
        "max_length": max_length,
    }
    options = {name: value for name, value in options.items() if value is not None}
    options |= common.engine.keywords()
    announce_compiling()
    picture = Picture(common.output.plot)
    common = picture.recording(common, a, b)
    if "://" in a and "://" in b:
        options |= {"warmup": warmup, "max_lead": max_lead}
        follow_pair(a, b, Search(lambda endless: cast(Any, JoinOperator(**options)), _view), common)
        return
    if "://" in a + " " + b or a == b == "-":
        raise ValueError("join takes two files, of which one may be -, or two ZeroMQ addresses")

    operator = FiniteJoinOperator(**options)
    with showing_progress():
        for chunk in common.reading.chunks(a):
            operator.push_a(*chunk)
        for chunk in replace(common.reading, column=b_column or common.reading.column).chunks(b):
            operator.push_b(*chunk)
        operator.finish()
        result = operator.result()
    print_result(result, _view(result, operator), common.output.format)
    picture.save(result)


def _view(result: Pairs, _: JoinOperator) -> View:
    if len(result):
        columns: dict[str, Any] = result.columns()
        if result.time is not None and result.b_time is not None:  # too wide for one line
            columns = {name: columns[name] for name in ("side", "length", "distance")} | {
                "series": [("a", "b")] * len(result),
                "start": list(zip(result.a_start, result.b_start, strict=True)),
                "time": list(zip(result.time, result.b_time, strict=True)),
            }
        yield from table("Shared stretches, best first by distance/√length", columns)
        yield ""
        yield "side is the series that the segment was cut from:"
        for name, count, span, size in zip(
            "ab", result.segments, result.ranges, result.prominence, strict=True
        ):
            low, high = span or (0, 0)
            yield f"  {name}: {count:,} segments at prominence {size:.3g} of {low:.6g}:{high:.6g}"


def _for_both(text: str | None, parse: Callable[[str], Any], advice: str) -> list[Any] | None:
    """Parse a value for each series, or one for both."""
    if text is None:
        return None
    try:
        first, second = map(parse, text.split(",") if "," in text else [text] * 2)
    except ValueError:
        raise ValueError(f"{advice}, not {text!r}") from None
    return [first, second]


def _parse_range(text: str) -> tuple[float, float]:
    low, high = map(float, text.split(":"))
    return low, high
