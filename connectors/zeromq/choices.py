"""The choices and limits of a live source, for code that must not load ZeroMQ."""

from enum import StrEnum

MAX_MESSAGE = 16 << 20  # bytes
MAX_SENSORS = 10_000


class Wire(StrEnum):
    NATIVE = "native"
    JSON = "json"
    TEXT = "text"
    F32 = "f32"
    F64 = "f64"


class Receiving(StrEnum):
    SUB = "sub"
    PULL = "pull"
