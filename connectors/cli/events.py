"""What goes to standard output as it happens: events, a line each."""

import sys
from collections.abc import Iterable, Sequence
from dataclasses import fields

from shapewatch.connectors.cli.console import printable
from shapewatch.connectors.cli.options import Format
from shapewatch.connectors.formats import CsvWriter, Record, json_line
from shapewatch.events import Event
from shapewatch.results import format_cell

_KINDS_OF_OPERATOR = {"alerts": ["alert", "stuck"], "match": ["match"], "join": ["pair"]}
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


def _line_for_people(record: Record) -> str:
    cells = [format_cell(record[name]).ljust(5) for name in _UNLABELLED if name in record]
    for name, value in record.items():
        if name not in _UNLABELLED and value is not False:
            cells.append(name if value is True else f"{name} {format_cell(value)}")
    return printable("  ".join(cells)) + "\n"
