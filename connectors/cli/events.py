"""What goes to standard output as it happens: events, a line each."""

import sys
from collections.abc import Iterable, Sequence
from dataclasses import fields
from typing import TYPE_CHECKING, Any

from shapewatch.connectors.cli.options import Format
from shapewatch.connectors.cli.printing import print_view
from shapewatch.connectors.formats import CsvWriter, Record, json_line, printable, records
from shapewatch.events import Event
from shapewatch.results import Result, format_cell

if TYPE_CHECKING:
    from shapewatch.connectors.cli.search import Search

_KINDS_OF_OPERATOR = {
    "alerts": ["alert", "stuck"],
    "match": ["match"],
    "join": ["pair", "overflow"],
}
_UNLABELLED = ("time", "sensor", "event")  # what a line for people starts with


def event_columns(operator: str, *more_kinds: str) -> list[str]:
    """Name the fields of all the events that a kind of operator can emit."""
    kinds = [*_KINDS_OF_OPERATOR.get(operator, []), "gap", *more_kinds]
    names = dict.fromkeys(item.name for kind in kinds for item in fields(Event._kinds[kind]))
    return [name for name in names if name != "side" or operator == "join"]


class EventPrinter:
    """Prints events at once. In CSV they share one header, `columns`, and leave cells empty."""

    def __init__(self, style: Format, columns: Sequence[str]) -> None:
        self._style = style
        self._csv = CsvWriter(sys.stdout, columns) if style is Format.CSV else None

    def print(self, events: Iterable[Event]) -> None:
        self.print_records(event.to_dict() for event in events)

    def print_records(self, records: Iterable[Record]) -> None:
        if self._csv:
            self._csv.write(records)
        else:
            line = json_line if self._style is Format.JSON else _line_for_people
            sys.stdout.writelines(map(line, records))
        sys.stdout.flush()


class LivePrinter:
    """Prints a command's events and its results so far, which in CSV share the header too."""

    def __init__(self, style: Format, search: "Search", sample: Any, *, sensors: bool) -> None:
        self.has_results = sample.kind != "alerts"  # whose result only repeats its events
        self._style, self._search, self._sample, self._sensors = style, search, sample, sensors
        self._printer: EventPrinter | None = None

    @property
    def has_printed(self) -> bool:
        return self._printer is not None

    def print(self, events: Sequence[Event], sensor: str | None = None) -> None:
        if events or not self.has_results:
            origin = _origin(sensor)
            self._print(origin | event.to_dict() for event in events)

    def print_result(
        self, result: Result, operator: Any, points: int, sensor: str | None = None
    ) -> None:
        if self._style is Format.TABLE:
            of_sensor = "" if sensor is None else f"{printable(sensor)} "
            print_view(["", f"== {of_sensor}after {points:,} points"])
            print_view(self._search.view(result, operator))
            self._print([])
        else:
            origin = _origin(sensor) | {"points": points}
            self._print(origin | row for row in records(self._search.rows(result)))

    def _print(self, rows: Iterable[Record]) -> None:
        if not self._printer:
            columns = self._columns() if self._style is Format.CSV else []
            self._printer = EventPrinter(self._style, columns)
        self._printer.print_records(rows)

    def _columns(self) -> list[str]:
        kind = self._sample.kind
        names = event_columns(kind)
        if self._sensors:
            names = ["sensor", *event_columns(kind, "loss", "silent")]
        if self.has_results:
            names += ["points", *self._search.rows(self._sample.result()).COLUMNS]
        return list(dict.fromkeys(names))


def _origin(sensor: str | None) -> Record:
    return {} if sensor is None else {"sensor": sensor}


def _line_for_people(record: Record) -> str:
    cells = [format_cell(record[name]).ljust(5) for name in _UNLABELLED if name in record]
    for name, value in record.items():
        if name not in _UNLABELLED and value is not False:
            cells.append(name if value is True else f"{name} {format_cell(value)}")
    return printable("  ".join(cells)) + "\n"
