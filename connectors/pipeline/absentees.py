"""The sensors that a pipeline's checkpoint lacks, in a file each in two folders beside it."""

import hashlib
import json
import uuid
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from shapewatch.checkpoint import read_state, write_state
from shapewatch.connectors.notes import Notes

MOST_RETIREES = 100_000


class Newcomers:
    """Those first heard since the checkpoint, so that a restart knows what it has missed."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def add(self, name: str, seq: int | None) -> None:
        """Note a sensor's first number. It is not synced, since thousands may come at once."""
        self._folder.mkdir(exist_ok=True)
        with suppress(FileExistsError), _file(self._folder, name).open("x") as file:
            file.write(json.dumps({name: seq}))

    def remove(self, name: str) -> None:
        _file(self._folder, name).unlink(missing_ok=True)

    def files(self) -> list[Path]:
        return list(self._folder.glob("*"))

    def read(self) -> dict[str, int | None]:
        firsts: dict[str, int | None] = {}
        for path in self.files():
            with suppress(ValueError, FileNotFoundError):  # torn by a crash, or just cleared away
                firsts |= json.loads(path.read_text())
        return firsts


class Retirees:
    """Those that fell silent and gave up their place. Each is a checkpoint of one sensor."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._run = uuid.uuid4().hex
        self._notes = Notes()

    @cached_property
    def _by_age(self) -> dict[Path, None]:
        return dict.fromkeys(sorted(self._folder.iterdir(), key=lambda path: path.stat().st_mtime))

    def add(self, name: str, state: dict[str, Any]) -> None:
        self._folder.mkdir(exist_ok=True)
        write_state(state | {"run": self._run}, path := _file(self._folder, name))
        self._by_age.pop(path, None)
        self._by_age[path] = None
        while len(self._by_age) > MOST_RETIREES:
            oldest = next(iter(self._by_age))
            oldest.unlink(missing_ok=True)
            del self._by_age[oldest]
            self._notes.warn(
                "full", f"{self._folder} holds {MOST_RETIREES:,} sensors; the oldest is forgotten"
            )

    def clear_drafts(self) -> None:
        for draft in self._folder.glob("*.draft"):
            draft.unlink()

    def read(self, name: str) -> dict[str, Any] | None:
        """The file stays, as the pipeline may crash before its checkpoint has the sensor again."""
        if not (path := _file(self._folder, name)).exists():
            return None
        state = read_state(path)
        return state if state["run"] == self._run else state | {"heard": None}


def _file(folder: Path, name: str) -> Path:
    return folder / hashlib.sha256(name.encode()).hexdigest()
