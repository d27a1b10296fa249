"""Opening a source, and telling its format by its first bytes."""

import bz2
import gzip
import io
import lzma
import sys
import zipfile
import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shapewatch.connectors.files.binary import read_array, read_parquet, read_workbook
from shapewatch.connectors.files.lines import Lines
from shapewatch.connectors.files.numbers import without_sentinels
from shapewatch.connectors.files.request import Request, listed
from shapewatch.connectors.files.text import read_text
from shapewatch.feed import Chunk

_BUFFER = 1 << 16  # bytes; all that a pipe holds, as its first read must show the encoding
_COMPRESSED: dict[bytes, Any] = {b"\x1f\x8b": gzip, b"BZh9": bz2, b"\xfd7zXZ": lzma}
_DAMAGE = (EOFError, zlib.error, lzma.LZMAError, gzip.BadGzipFile, zipfile.BadZipFile)
_ZIP, _XLS = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_WORKBOOK_PARTS = {"[Content_Types].xml", "content.xml"}  # of xlsx and of ods
_FOREIGN = (
    b"MATLAB 5",
    b"MATLAB 7",
    b"\x89HDF",
    b"RIFF",
    b"TDSm",
    b"ARROW1",
    b"\x80\x04",
    b"\x80\x05",
)


def read_source(source: str, request: Request) -> Iterator[Chunk]:
    # Not sys.stdin itself: a thread that waits on that would hold its lock as Python exits.
    is_input = source == "-"
    with open(
        sys.stdin.fileno() if is_input else source, "rb", _BUFFER, closefd=not is_input
    ) as file:
        is_pipe = not file.seekable()
        try:
            content = _unpacked(file)
            path = source if content is file and not is_input and not is_pipe else None
            for chunk in _read(content, request, path, is_pipe):
                for values, times in chunk.slices() if request.missing else [chunk]:
                    yield Chunk(without_sentinels(values, request.missing), times)
        except _DAMAGE as error:
            raise ValueError(f"the file is damaged: {error}") from None


def _unpacked(file: Any) -> Any:
    """Return what a compressed file or an archive of one file holds; any other file as it is."""
    start = file.peek(8)
    for mark, module in _COMPRESSED.items():
        if start.startswith(mark):
            return module.open(file)
    if not start.startswith(_ZIP):
        return file
    if not file.seekable():
        file = io.BufferedReader(io.BytesIO(file.read()))
    archive = zipfile.ZipFile(file)
    names = [
        name for name in archive.namelist() if not name.endswith("/") and "__MACOSX" not in name
    ]
    if _WORKBOOK_PARTS.intersection(names):
        file.seek(0)
        return file
    if len(names) != 1:
        raise ValueError(f"an archive must hold one file, not {listed(map(repr, names))}")
    try:
        return archive.open(names[0])
    except RuntimeError as error:  # a password, or a method that Python lacks
        raise ValueError(f"unpack the archive first: {error}") from None


def _read(file: Any, request: Request, path: str | None, is_pipe: bool) -> Iterator[Chunk]:
    """`path` is given if the file can be mapped and read in any order."""
    start = file.peek(8)
    if start.startswith(b"\x93NUMPY"):
        return read_array(_mapped(path) if path else np.load(io.BytesIO(file.read())), request)
    if start.startswith(b"PAR1\x15"):
        return read_parquet(file if path else io.BytesIO(file.read()), request)
    if start.startswith((_ZIP, _XLS)):
        return read_workbook(file, request)
    if start.startswith(_FOREIGN):
        raise ValueError("this format is not read; save the series as CSV, xlsx, Parquet or .npy")
    return read_text(Lines(file, is_pipe=is_pipe), request)


def _mapped(path: str) -> NDArray[Any]:
    """Map an array copy-on-write, so that the caller may change it but not the file."""
    try:
        return np.asarray(np.load(path, mmap_mode="c"))
    except OSError:  # the system grants such a map only up to the size of its memory
        return np.asarray(np.load(path, mmap_mode="r"))
