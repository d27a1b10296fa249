"""Bytes as blocks of whole lines, handed on as soon as they arrive."""

import codecs
import io
import time
from collections.abc import Iterator

import chardet

LONGEST_LINE = 1 << 27  # characters; room for millions of numbers in one row

_BLOCK = 1 << 18  # bytes
_PATIENCE = 2.0  # seconds
_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]


class Lines:
    """Iterates over blocks of text, in which every line ends with a newline."""

    def __init__(self, file: io.BufferedIOBase, *, is_pipe: bool) -> None:
        self.is_pipe = is_pipe
        self._file = file
        self._waited = 0.0
        self._blocks = self._read()

    def __iter__(self) -> Iterator[str]:
        return self._blocks

    @property
    def is_live(self) -> bool:
        """Whether lines come as they are measured, so that waiting for more could take days."""
        return self.is_pipe and self._waited > _PATIENCE

    def _read(self) -> Iterator[str]:
        # A file's first block must be whole, to show the encoding; a pipe's cannot wait.
        data = self._file.read1(_BLOCK) if self.is_pipe else self._file.read(_BLOCK)
        found = chardet.detect(data, max_bytes=_BLOCK, include_encodings=_ENCODINGS)["encoding"]
        encoding = found if found and found != "ascii" else "utf-8"
        characters = codecs.getincrementaldecoder(encoding)("replace")
        decoder = io.IncrementalNewlineDecoder(characters, translate=True)
        unfinished = io.StringIO()
        while True:
            whole, newline, rest = decoder.decode(data, final=not data).rpartition("\n")
            if newline:
                yield unfinished.getvalue() + whole + newline
                unfinished = io.StringIO()
            unfinished.write(rest)
            if unfinished.tell() > LONGEST_LINE:
                raise ValueError(f"a line is longer than {LONGEST_LINE:,} characters")
            if not data:
                break
            began = time.monotonic()
            data = self._file.read1(_BLOCK)
            self._waited += time.monotonic() - began
        if unfinished.tell():
            yield unfinished.getvalue() + "\n"
