"""`shapewatch replay`."""

import itertools
import math
import time
from collections.abc import Iterable, Iterator
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import numpy as np
from typer import Argument, Option

from shapewatch.connectors.cli.app import command
from shapewatch.connectors.cli.console import say
from shapewatch.connectors.cli.reading import Reading
from shapewatch.connectors.cli.security import Security
from shapewatch.connectors.zeromq.choices import Wire
from shapewatch.feed import Chunk
from shapewatch.kernels.arrays import Floats


class Sending(StrEnum):
    PUB = "pub"
    PUSH = "push"
    SUB = "sub"  # the receiver's name for the same pair of sockets
    PULL = "pull"


@command
def replay(
    file: Annotated[str, Argument(metavar="FILE", help="A file, or - for standard input.")],
    to: Annotated[str, Option(help="The address to bind, such as tcp://127.0.0.1:5556.")],
    reading: Reading,
    security: Security,
    rate: Annotated[float | None, Option(help="Points a second.", show_default="flat out")] = None,
    speed: Annotated[
        float | None, Option(help="Follow the file's own times, this many times faster.")
    ] = None,
    topic: Annotated[
        str | None, Option(help="The sensor's name.", show_default="the file's")
    ] = None,
    wire: Annotated[Wire, Option(help="The format of the messages.")] = Wire.NATIVE,
    socket: Annotated[
        Sending, Option(metavar="[pub|push]", help="pub feeds sub, and push feeds pull.")
    ] = Sending.PUB,
    connect: Annotated[
        bool, Option("--connect", help="Connect to a receiver that has --bind.")
    ] = False,
    subscribers: Annotated[
        int, Option(min=0, help="Subscriptions to wait for before the first message.")
    ] = 1,
    batch: Annotated[int, Option(min=1, max=100_000, help="Most points in a message.")] = 1000,
    start: Annotated[
        int, Option(min=0, help="Begin at this point, which is also its sequence number.")
    ] = 0,
) -> None:
    """Send a file over ZeroMQ, as a sensor would."""
    from shapewatch.connectors.zeromq.encoding import encode
    from shapewatch.connectors.zeromq.sender import sending

    if rate is not None and speed is not None:
        raise ValueError("give --rate or --speed, not both")
    if not all(pace is None or 0 < pace < math.inf for pace in (rate, speed)):
        raise ValueError(f"{'--speed' if rate is None else '--rate'} must be above 0")
    sensor = _sensor_name(file, topic, wire)
    endpoint = security.endpoint(to, bind=not connect)
    timed = _with_moments(_from(start, reading.chunks(file)), rate, speed)
    first = list(itertools.islice(timed, 1))  # a bad file is refused before any waiting

    say(f"waiting for a receiver at {to}")
    seq = start
    push = socket in (Sending.PUSH, Sending.PULL)
    with sending(endpoint, push=push, subscribers=subscribers) as send:
        for chunk in _when_due(itertools.chain(first, timed), batch):
            send(encode(wire, sensor, chunk, seq))
            seq += len(chunk.values)
    say(f"sent {seq - start:,} points")


def _sensor_name(file: str, topic: str | None, wire: Wire) -> str:
    if topic is None and wire in (Wire.F32, Wire.F64):
        return ""
    name = topic or ("signal" if file == "-" else "_".join(Path(file).stem.split()))
    if wire is Wire.TEXT and len(name.split()) != 1:
        raise ValueError("--topic cannot hold spaces with --wire text")
    return name


def _from(start: int, chunks: Iterable[Chunk]) -> Iterator[Chunk]:
    for whole in chunks:
        for chunk in whole.slices():
            if start < len(chunk.values):
                yield chunk.part(start, len(chunk.values))
            start = max(0, start - len(chunk.values))


def _with_moments(
    chunks: Iterable[Chunk], rate: float | None, speed: float | None
) -> Iterator[tuple[Chunk, Floats]]:
    """Add to each chunk the second, counted from the first point, at which each point is due."""
    sent, elapsed, last = 0, 0.0, None
    for chunk in chunks:
        if speed is None:
            yield chunk, (sent + np.arange(len(chunk.values))) / (rate or math.inf)
            sent += len(chunk.values)
            continue
        if chunk.times is None:
            raise ValueError("--speed needs a file with times; name --time-column, or use --rate")
        # An unknown or backward time is sent along with the latest one before it.
        before = chunk.times[:1] if last is None else last
        known = np.fmax.accumulate(np.concatenate((before, chunk.times)))
        steps = np.diff(known) / (1 if known.dtype.kind == "f" else np.timedelta64(1, "s"))
        moments = elapsed + np.nan_to_num(steps).cumsum() / speed
        elapsed, last = moments[-1], known[-1:]
        yield chunk, moments


def _when_due(timed: Iterable[tuple[Chunk, Floats]], batch: int) -> Iterator[Chunk]:
    """Yield points once their moment has come: one by one if they are slow, else in batches.

    The first goes alone, or a short file that is sent again would pass for a duplicate message.
    """
    began, size = time.monotonic(), 1
    for chunk, moments in timed:
        first = 0
        while first < len(moments):
            due = int(moments.searchsorted(time.monotonic() - began, "right"))
            while first < due:
                stop = min(first + size, due)
                yield chunk.part(first, stop)
                first, size = stop, batch
            if first < len(moments):
                time.sleep(max(0.001, began + moments[first] - time.monotonic()))
