"""From a message's frames to its samples. A malformed message raises ValueError."""

import datetime
import functools
import json
import math
from array import array
from collections.abc import Callable
from typing import Annotated, Any, Literal

import msgspec
import numpy as np

from shapewatch.connectors.zeromq.choices import Wire
from shapewatch.times import Times, as_times

UNNAMED = "signal"  # the sensor of a message that names none

# The sensor, its samples, the first one's sequence number, and the times of the first or of all.
# A plain tuple, since a feed of single points makes hundreds of thousands a second.
Message = tuple[str, "float | array[float]", int | None, float | Times | None]
Number = Annotated[int, msgspec.Meta(ge=0, le=2**62)]

_CODES = ("f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8")
_DTYPES = {np.dtype(code).name: np.dtype(f"<{code}") for code in _CODES}
_DTYPES |= {"f32": _DTYPES["float32"], "f64": _DTYPES["float64"]}
_CLOCKS = {"unix_ns": "datetime64[ns]", "elapsed_ns": "timedelta64[ns]"}


class _Stamped(msgspec.Struct, gc=False):
    seq: Number | None = None
    time: int | float | str | None = None
    step: Annotated[float, msgspec.Meta(gt=0, le=1e9)] | None = None
    times: list[int | float | str | None] | None = None
    clock: Literal["unix_ns", "elapsed_ns"] | None = None


class _Header(_Stamped, kw_only=True):
    dtype: str


class _Reading(_Stamped):
    sensor: str | None = None
    value: float | msgspec.UnsetType | None = msgspec.UNSET
    values: list[float | None] | None = None


_decode_header = msgspec.json.Decoder(_Header).decode
_decode_reading = msgspec.json.Decoder(_Reading).decode


def _native(frames: list[bytes]) -> Message:
    if len(frames) != 3:
        raise ValueError(f"a native message has 3 frames, not {len(frames)}")
    header = _decode_header(frames[1])
    values = samples(frames[2], header.dtype)
    return frames[0].decode() or UNNAMED, values, header.seq, _times(header, len(values))


def _json(frames: list[bytes]) -> Message:
    try:
        reading = _decode_reading(frames[-1])
    except msgspec.DecodeError:  # NaN is not JSON, but Python's senders write it
        reading = _decode_reading(msgspec.json.encode(json.loads(frames[-1])))
    if (reading.value is msgspec.UNSET) == (reading.values is None):
        raise ValueError('a JSON message holds either "value" or "values"')
    numbers: Any = (reading.value,) if reading.values is None else reading.values
    if None in numbers:
        numbers = [math.nan if number is None else number for number in numbers]
    topic = _topic(frames) if len(frames) > 1 else UNNAMED
    return reading.sensor or topic, array("d", numbers), reading.seq, _times(reading, len(numbers))


def _text(frames: list[bytes]) -> Message:
    words = (frames[0] if len(frames) == 1 else b" ".join(frames)).split()
    if len(words) < 2:
        raise ValueError("a text message is a topic and then numbers")
    return words[0].decode(), array("d", map(float, words[1:])), None, None


def _bare(dtype: str, frames: list[bytes]) -> Message:
    topic = _topic(frames) if len(frames) > 1 else UNNAMED
    if not topic.isascii():
        raise ValueError("the topic of bare samples must be ASCII")
    return topic, samples(frames[-1], dtype), None, None


DECODERS: dict[Wire, Callable[[list[bytes]], Message]] = {
    Wire.NATIVE: _native,
    Wire.JSON: _json,
    Wire.TEXT: _text,
    Wire.F32: functools.partial(_bare, "float32"),
    Wire.F64: functools.partial(_bare, "float64"),
}


def _topic(frames: list[bytes]) -> str:
    if len(frames) > 2:
        raise ValueError(f"this format has 1 frame, or 2 with a topic, not {len(frames)}")
    return frames[0].decode() or UNNAMED


def samples(data: bytes, dtype: str) -> "array[float]":
    if dtype == "float64":
        return array("d", data)
    if dtype not in _DTYPES:
        raise ValueError(f"dtype must be one of {', '.join(_DTYPES)}")
    return array("d", np.frombuffer(data, _DTYPES[dtype]).astype(np.float64).tobytes())


def _times(stamps: _Stamped, count: int) -> float | Times | None:
    if stamps.times is not None:
        if len(stamps.times) != count:
            raise ValueError(f"{len(stamps.times)} times came with {count} samples")
        return _parse_times(stamps.times, stamps.clock)
    if stamps.time is None:
        return None
    plain = type(stamps.time) is float and not stamps.clock
    first: Any = stamps.time if plain else _parse_times([stamps.time], stamps.clock)
    if stamps.step is None or count == 1:
        return first  # type: ignore[no-any-return]
    offsets = np.arange(count) * stamps.step
    if not plain and first.dtype.kind != "f":
        offsets = np.rint(offsets * 1e9).astype("timedelta64[ns]")
    return first + offsets  # type: ignore[no-any-return]


def _parse_times(times: list[Any], clock: str | None) -> Times | None:
    first = next((time for time in times if time is not None), None)
    if first is None:
        return None
    if isinstance(first, str):
        dates = [time and datetime.datetime.fromisoformat(time) for time in times]
        return as_times([date or np.datetime64("NaT") for date in dates], len(times))
    if clock or first > 2**53:  # a float would round those, and they can only be nanoseconds
        return np.array(times, _CLOCKS[clock or "unix_ns"])
    return np.array(times, np.float64)
