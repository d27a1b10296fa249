"""A shortcut for feeds of tiny one-frame messages, which are decoded by the thousand.

Asking pyzmq where a message ends costs five times as much as receiving it, so that is asked only
of a frame that might be a topic. A batch with anything unusual in it raises ValueError, and is
left to the decoders of single messages.
"""

import functools
from collections.abc import Callable
from typing import Annotated, NamedTuple

import msgspec
import numpy as np

from shapewatch.connectors.zeromq.choices import Wire
from shapewatch.connectors.zeromq.decoding import UNNAMED, Message, Number, samples

TINY = 256  # bytes

_BRACE, _SPACE = b"{ "


class Shortcut(NamedTuple):
    might_be_topic: Callable[[bytes], bool]
    decode: Callable[[list[bytes]], list[Message]]


class _Point(msgspec.Struct, gc=False):
    value: float
    sensor: str = ""
    seq: Number | None = None
    time: Annotated[float, msgspec.Meta(le=2**53)] | None = None
    values: None = None
    times: None = None
    clock: None = None


_decode_point = msgspec.json.Decoder(_Point).decode


def _json(frames: list[bytes]) -> list[Message]:
    points = map(_decode_point, frames)
    return [(point.sensor or UNNAMED, point.value, point.seq, point.time) for point in points]


def _text(frames: list[bytes]) -> list[Message]:
    return [(name.decode(), float(word), None, None) for name, word in map(bytes.split, frames)]


def _bare(dtype: str, frames: list[bytes]) -> list[Message]:
    if any(size % np.dtype(dtype).itemsize for size in set(map(len, frames))):
        raise ValueError("a message holds part of a sample")
    return [(UNNAMED, samples(b"".join(frames), dtype), None, None)]


SHORTCUTS = {
    Wire.JSON: Shortcut(lambda frame: _BRACE not in frame, _json),
    Wire.TEXT: Shortcut(lambda frame: _SPACE not in frame, _text),
    Wire.F32: Shortcut(bytes.isascii, functools.partial(_bare, "float32")),
    Wire.F64: Shortcut(bytes.isascii, functools.partial(_bare, "float64")),
}
