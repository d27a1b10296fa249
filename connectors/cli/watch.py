"""`shapewatch watch`."""

from itertools import chain, islice
from typing import Annotated

from typer import Option

from shapewatch.arguments import parse_lengths
from shapewatch.connectors.cli.app import command
from shapewatch.connectors.cli.console import announce_compiling, say, showing_progress, warn
from shapewatch.connectors.cli.events import EventPrinter, event_columns
from shapewatch.connectors.cli.live import follow
from shapewatch.connectors.cli.options import Source
from shapewatch.connectors.cli.picture import Picture
from shapewatch.connectors.cli.search import Common, Search
from shapewatch.operators.alerts import HISTORY, KEEP, LENGTHS, MARGIN, AlertOperator, Alerts

_OTHER_MARGINS = (1.2, 1.4, MARGIN, 2.0, 3.0, 5.0)


@command
def watch(
    source: Source,
    common: Common,
    margin: Annotated[
        float, Option(help="How far a score must stand out, from 1 up. Higher gives fewer alerts.")
    ] = MARGIN,
    history: Annotated[int, Option(help="Points in which neighbours are sought.")] = HISTORY,
    lengths: Annotated[
        str | None, Option(help="Window lengths.", show_default=",".join(map(str, LENGTHS)))
    ] = None,
) -> None:
    """Raise an alert when something new happens."""
    parsed = None if lengths is None else parse_lengths(lengths)

    def operator(endless: bool) -> AlertOperator:
        return AlertOperator(
            history=history,
            lengths=parsed,
            margin=margin,
            other_margins=() if "://" in source else _OTHER_MARGINS,
            keep=KEEP if endless else None,
            **common.engine.keywords(),
        )

    announce_compiling()
    picture = Picture(common.output.plot)
    common = picture.recording(common, source)
    if not common.live.applies_to(source):
        result = _watch_file(source, operator(False), common)
    elif piped := follow(source, Search(operator, view=lambda result, watcher: ()), common):
        result = piped.result()
    else:
        return
    _sum_up(result, margin)
    picture.save(result)


def _watch_file(source: str, operator: AlertOperator, common: Common) -> Alerts:
    chunks = common.reading.chunks(source)
    first = list(islice(chunks, 1))  # an unreadable file prints no header
    printer = EventPrinter(common.output.format, event_columns(operator.kind))
    for chunk in chain(first, chunks):
        with showing_progress():  # the bar is gone before events are printed
            events = operator.push(*chunk)
        printer.print(events)
    printer.print(operator.finish())
    return operator.result()


def _sum_up(result: Alerts, margin: float) -> None:
    for note in result.notes():
        warn(note)
    others = (
        f"{each:g} gives {count:,}" for each, count in result.by_margin.items() if each != margin
    )
    count = result.by_margin[margin]
    say(f"{count:,} alert{'s' * (count != 1)} at --margin {margin:g}; {', '.join(others)}")
