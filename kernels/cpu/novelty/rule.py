"""The firing rule, point by point: scores against levels, episodes, and frozen sensors."""

import math
from typing import Any

import numpy as np

from shapewatch.kernels.arrays import Floats
from shapewatch.kernels.cpu.distance import standardize
from shapewatch.kernels.cpu.jit import kernel
from shapewatch.kernels.cpu.lanes import LANES
from shapewatch.kernels.cpu.novelty.levels import Gauge, learn, least_of_interest
from shapewatch.kernels.cpu.novelty.nearest import has_shape, nearest, squared_bound

# What a gauge measures. The first three are also the places of those gauges.
FROZEN, HIGH, LOW, ROUGH, RAW, SHAPE = range(6)

EPISODE_GAP = 32  # points; a firing window that starts this soon after the last is no new episode
FREEZE_FACTOR = 4  # times the longest usual run of equal points,
SHORTEST_FREEZE = 32  # and at least this many
RESOLUTION = 1e-3  # of a window's spread; a nearer neighbour counts as the same window
ROUNDING = 2.0**-46  # of a value; so does one that differs by no more

Record = Any
MARGIN = np.dtype(
    [
        ("wide", "f8"),  # the margin, for scores without a ceiling
        ("narrow", "f8"),  # its cube root, for shapes and the range
        ("fired", "i8"),  # position of the last firing
        ("alerts", "i8"),
    ]
)
STREAM = np.dtype(
    [
        ("history", "i8"),
        ("position", "i8"),  # of the next point
        ("present", "i8"),  # points in a row, up to now, that are not missing
        ("absent", "i8"),  # or that are
        ("whole", "i8"),  # windows of the shortest length without a missing point
        ("rested", "i8"),  # position from which windows are compared again
        ("value", "f8"),  # the last that was not missing,
        ("run", "i8"),  # how often it has come in a row,
        ("run_start", "i8"),  # and since where
        ("froze", "i8"),  # whether that run became too long at the last point
        ("opener", "i8"),  # the gauge that raised an alert at the last point, or 0
        ("score", "f8"),  # that alert's
    ]
)


@kernel()
def follow(points: Floats, start: int, stop: int, streams: Any, gauges: Any, margins: Any) -> bool:
    """Go on to position `stop`, or only until a point gives something to report, and say so.

    `points[0]` is at position `start`, and `streams` holds one record.
    """
    stream = streams[0]
    stream.froze = stream.opener = 0
    while stream.position < stop:
        end = stream.position + 1 - start
        history = points[max(end - stream.history, 0) : end]
        if math.isnan(history[-1]):
            _miss(stream)
        else:
            stream.present, stream.absent = stream.present + 1, 0
            stream.whole += stream.present >= gauges[HIGH].length
            _time_run(stream, gauges[FROZEN], history[-1])
            _judge(stream, gauges, margins, history)
        stream.position += 1
        if stream.froze or stream.opener:
            return True
    return False


@kernel(inner=True)
def _miss(stream: Record) -> None:
    """Note a missing point. After an outage everything would look new, until history refills."""
    stream.present, stream.absent = 0, stream.absent + 1
    half = stream.history // 2
    if stream.absent >= half and stream.whole:
        stream.rested = stream.position + half


@kernel(inner=True)
def _time_run(stream: Record, gauge: Gauge, value: float) -> None:
    """Measure runs of equal points. Their gauge ages by one a run, so a constant never warms up."""
    if value != stream.value:
        if stream.run:
            learn(gauge, float(stream.run), 0.0, stream.history)
        stream.value, stream.run, stream.run_start = value, 0, stream.position
    stream.run += 1
    too_long = max(FREEZE_FACTOR * gauge.level, SHORTEST_FREEZE)
    stream.froze = stream.run == too_long and gauge.age >= gauge.warmup


@kernel(inner=True)
def _judge(stream: Record, gauges: Any, margins: Any, history: Floats) -> None:
    """Let each gauge test the newest window, and learn from it if a sample is due."""
    middle = (gauges[HIGH].lagging[0] - gauges[LOW].lagging[0]) / 2
    for index in range(HIGH, len(gauges)):
        gauge = gauges[index]
        if stream.present < gauge.length:
            continue
        base = middle if gauge.cause == HIGH else -middle if gauge.cause == LOW else 0.0
        sample = stream.position >= gauge.due
        quiet_since = stream.position - gauge.length - EPISODE_GAP

        # An open episode need not hear of every firing, each of which costs a full search.
        enough = least_of_interest(gauge) if sample else math.inf
        for margin in margins:
            if sample or margin.fired <= quiet_since:
                enough = min(enough, _bar(gauge, base, margin))
        score = _score(stream, gauge, history, enough) if enough < math.inf else math.nan
        if math.isnan(score):
            continue

        if score > enough:
            for place, margin in enumerate(margins):
                opens = margin.fired <= quiet_since
                if (sample or opens) and score > _bar(gauge, base, margin):
                    margin.fired = stream.position
                    margin.alerts += opens
                    if opens and place == 0:
                        stream.opener, stream.score = index, _distance(gauge, history, score)
        if sample:
            gauge.due = stream.position + gauge.stride
            learn(gauge, score, base, stream.history)


@kernel(inner=True)
def _bar(gauge: Gauge, base: float, margin: Record) -> float:
    """Return the score above which a gauge fires."""
    if gauge.age < gauge.warmup:
        return math.inf
    factor = margin.wide if gauge.cause == RAW or gauge.cause == ROUGH else margin.narrow
    return float(base + factor * (gauge.lagging[0] - base) + ROUNDING * abs(base))


@kernel(inner=True)
def _score(stream: Record, gauge: Gauge, history: Floats, enough: float) -> float:
    """Score the newest window; NaN if it has no score. A distance up to `enough` becomes 0."""
    if gauge.cause == HIGH:
        return float(history[-1])
    if gauge.cause == LOW:
        return float(-history[-1])
    length, normalize = gauge.length, gauge.cause == SHAPE
    window = history[-length:]
    rounding = ROUNDING * abs(window[-1]) * math.sqrt(length)
    if gauge.cause == ROUGH:
        roughness = _roughness(window)
        return roughness if roughness > rounding else 0.0

    if stream.position < stream.rested or not _has_neighbors(history, length):
        return math.nan
    if normalize and not has_shape(window):
        return math.nan
    enough = max(enough, RESOLUTION * math.sqrt(length) if normalize else rounding)
    bound = squared_bound(history, length, normalize, gauge.lag)
    if bound <= enough * enough:
        return 0.0
    if not normalize:
        scale, _, norm = standardize(window)
        enough = max(enough, RESOLUTION * norm / scale)
        if bound <= enough * enough:
            return 0.0
    distance, gauge.lag = nearest(history, length, normalize, enough, gauge.lag)
    return 0.0 if distance <= enough else distance if distance < math.inf else math.nan


@kernel(inner=True)
def _distance(gauge: Gauge, history: Floats, score: float) -> float:
    """Return the newest window's distance to its nearest neighbour, whichever gauge fired."""
    if gauge.cause >= RAW:
        return score
    if not _has_neighbors(history, gauge.length):
        return math.inf
    return nearest(history, gauge.length, gauge.cause == SHAPE, 0.0, gauge.lag)[0]


@kernel(inner=True)
def _has_neighbors(history: Floats, length: int) -> bool:
    return len(history) >= 2 * length + LANES - 1


@kernel(inner=True)
def _roughness(window: Floats) -> float:
    """Return the Euclidean norm of the second differences."""
    squares = 0.0
    for k in range(len(window) - 2):
        squares += ((window[k + 2] - window[k + 1]) - (window[k + 1] - window[k])) ** 2
    return math.sqrt(squares)
