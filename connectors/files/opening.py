"""Opening a source, and telling its format by its first bytes."""

import bz2
import gzip
import io
import lzma
import sys
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from shapewatch.connectors.files.binary import read_array, read_parquet, read_workbook
from shapewatch.connectors.files.lines import Lines
from shapewatch.connectors.files.numbers import without_sentinels
from shapewatch.connectors.files.request import Request
from shapewatch.connectors.files.text import read_text
from shapewatch.feed import Chunk

_COMPRESSED: dict[bytes, Any] = {b"\x1f\x8b": gzip, b"BZh9": bz2, b"\xfd7zXZ": lzma}
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def read_source(source: str, request: Request) -> Iterator[Chunk]:
    # Not sys.stdin itself: a thread that waits on that would hold its lock as Python exits.
    is_input = source == "-"
    with open(sys.stdin.fileno() if is_input else source, "rb", closefd=not is_input) as file:
        mappable = None if is_input or not file.seekable() else Path(source)
        try:
            for chunk in _read(file, request, mappable, is_pipe=not file.seekable()):
                for values, times in chunk.slices() if request.missing else [chunk]:
                    yield Chunk(without_sentinels(values, request.missing), times)
        except (EOFError, zlib.error, lzma.LZMAError, gzip.BadGzipFile) as error:
            raise ValueError(f"the file is damaged: {error}") from None


def _read(file: Any, request: Request, path: Path | None, *, is_pipe: bool) -> Iterator[Chunk]:
    start = file.peek(8)
    if module := next((each for mark, each in _COMPRESSED.items() if start.startswith(mark)), None):
        with module.open(file) as unpacked:
            yield from _read_unpacked(unpacked, request, None, is_pipe=is_pipe)
    else:
        yield from _read_unpacked(file, request, path, is_pipe=is_pipe)


def _read_unpacked(
    file: Any, request: Request, path: Path | None, *, is_pipe: bool
) -> Iterator[Chunk]:
    start = file.peek(8)
    if start.startswith(b"\x93NUMPY"):
        array = np.load(path, mmap_mode="r") if path else np.load(io.BytesIO(file.read()))
        if not array.size:
            raise ValueError("found no numbers")
        return read_array(array, request)
    if start.startswith(b"PAR1\x15"):
        return read_parquet(file if path else io.BytesIO(file.read()), request)
    if start.startswith(_WORKBOOKS):
        return read_workbook(file, request)
    return read_text(Lines(file, is_pipe=is_pipe), request)
