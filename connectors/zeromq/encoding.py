"""From samples to a message's frames."""

from typing import Any

import msgspec
import numpy as np

from shapewatch.connectors.zeromq.choices import Wire
from shapewatch.feed import Chunk
from shapewatch.times import Times

_CLOCKS = {"M": "unix_ns", "m": "elapsed_ns"}


def encode(wire: Wire, sensor: str, chunk: Chunk, seq: int) -> list[bytes]:
    """Return the message for a chunk whose first sample has the number `seq`."""
    values = np.asarray(chunk.values, "<f4" if wire is Wire.F32 else "<f8")
    if wire is Wire.NATIVE:
        header = {"seq": seq, "dtype": "float64", **_stamps(chunk.times)}
        return [sensor.encode(), msgspec.json.encode(header), values.tobytes()]
    if wire is Wire.JSON:  # msgspec writes NaN as null
        reading = {"sensor": sensor, "seq": seq, "values": values.tolist(), **_stamps(chunk.times)}
        return [msgspec.json.encode(reading)]
    if wire is Wire.TEXT:
        return [" ".join([sensor, *map(repr, values.tolist())]).encode()]
    return [sensor.encode(), values.tobytes()] if sensor else [values.tobytes()]


def _stamps(times: Times | None) -> dict[str, Any]:
    if times is None:
        return {}
    if times.dtype.kind in _CLOCKS:  # nanoseconds become ints, and NaT None
        return {"clock": _CLOCKS[times.dtype.kind], "times": times.tolist()}
    return {"times": times.tolist()}
