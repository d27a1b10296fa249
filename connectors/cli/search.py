"""Running a search over a source, as every one-series command does."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from shapewatch.connectors.cli.console import announce_compiling, showing_progress
from shapewatch.connectors.cli.live import Live, follow
from shapewatch.connectors.cli.options import Engine, Format, Output
from shapewatch.connectors.cli.picture import Picture
from shapewatch.connectors.cli.printing import View, print_result
from shapewatch.connectors.cli.reading import Reading
from shapewatch.feed import Chunk
from shapewatch.operators.base import SeriesOperator
from shapewatch.results import Result


@dataclass(frozen=True)
class Common:
    """The options of every search command."""

    reading: Reading
    engine: Engine
    output: Output
    live: Live


@dataclass(frozen=True)
class Search:
    """What is particular to one command."""

    # Given whether the source is endless, so that memory must be bounded. Called once a sensor.
    operator: Callable[[bool], SeriesOperator[Any]]
    # Given a result, which may be empty, and its operator.
    view: Callable[[Any, Any], View]
    # Given the number of points in a file; raises if the search makes no sense on it.
    check_size: Callable[[int], None] = lambda points: None
    # Given a result; returns the rows that csv and json print.
    rows: Callable[[Any], Result] = lambda result: result


def run_search(source: str, search: Search, common: Common) -> None:
    announce_compiling()
    picture = Picture(common.output.plot)
    recorded = picture.recording(common, source)
    if not common.live.applies_to(source):
        picture.save(search_chunks(recorded.reading.chunks(source), search, recorded.output))
    elif (operator := follow(source, search, recorded)) and common.output.plot:
        picture.save(operator.result())


def search_chunks(chunks: Iterable[Chunk], search: Search, output: Output) -> Result:
    """Replay points through a new operator, and print, draw and return its result."""
    picture = Picture(output.plot)
    operator = search.operator(False)
    with showing_progress():
        points = 0
        for chunk in picture.record(chunks):
            operator.push(*chunk)
            points += len(chunk.values)
        search.check_size(points)
        operator.finish()
        result: Result = operator.result()
        view = list(search.view(result, operator)) if output.format is Format.TABLE else []
    print_result(search.rows(result), view, output.format)
    picture.save(result)
    return result
