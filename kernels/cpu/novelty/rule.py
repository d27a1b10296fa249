"""The firing rule, point by point: scores against levels, episodes, and frozen sensors."""

import math
from typing import Any

import numpy as np

from shapewatch.kernels.arrays import Floats
from shapewatch.kernels.cpu.distance import standardize
from shapewatch.kernels.cpu.jit import kernel
from shapewatch.kernels.cpu.lanes import LANES
from shapewatch.kernels.cpu.novelty.levels import Gauge, known_score, learn
from shapewatch.kernels.cpu.novelty.nearest import has_shape, nearest, squared_bound

# What a gauge measures. The first three are also the places of those gauges, and the last gauge
# is the roughness of the longest window.
FROZEN, HIGH, LOW, ROUGH, RAW, SHAPE = range(6)

# A score fires when it passes its level by (margin − 1) leeways. A leeway is the level itself, or
# for scores that vary less, these shares of the level, of half the range, and of the noise.
SHAPE_SHARE, RANGE_SHARE, NOISE_SHARE = 1 / 3, 0.2, 0.5
# Leeways are wider before `MATURITY` points, while records are easily broken. That of the range,
# which rests on single points, widens again from `OLD_AGE`, as chance gets more and more tries.
MATURITY, OLD_AGE, WIDEST = 2048, 32_768, 2.5
EPISODE_GAP = 32  # points; a firing window that starts this soon after the last is no new episode,
ESCALATION = 3  # unless it starts later after the alert, and fires with this many leeways to spare
FREEZE_FACTOR = 4  # times the longest usual run of equal points,
SHORTEST_FREEZE = 32  # and at least this many
RESOLUTION = 1e-3  # of a window's spread; a nearer neighbour counts as the same window
ROUNDING = 2.0**-46  # of a value; so does one that differs by no more

Record = Any
MARGIN = np.dtype(
    [
        ("excess", "f8"),  # the margin, less 1
        ("fired", "i8"),  # position of the last firing
        ("alerts", "i8"),
        ("alerted", "i8"),  # position of the last alert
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

    `points[0]` is at position `start`, and `streams` holds one record. The caller clears `froze`
    and `opener` once it has reported them.
    """
    stream = streams[0]
    while stream.position < stop and not (stream.froze or stream.opener):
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
    return bool(stream.froze or stream.opener)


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
            learn(gauge, float(stream.run), 0.0, True)
        stream.value, stream.run, stream.run_start = value, 0, stream.position
    stream.run += 1
    too_long = max(FREEZE_FACTOR * gauge.level, SHORTEST_FREEZE)
    stream.froze = stream.run == too_long and gauge.age >= gauge.warmup


@kernel(inner=True)
def _judge(stream: Record, gauges: Any, margins: Any, history: Floats) -> None:
    """Let each gauge test the newest window, and learn from it."""
    middle = (gauges[HIGH].lagging[0] - gauges[LOW].lagging[0]) / 2
    seen = gauges[HIGH].age + 1
    caution = math.sqrt(math.sqrt(MATURITY / seen)) if seen < MATURITY else 1.0
    range_leeway = _range_leeway(gauges, seen)
    for index in range(HIGH, len(gauges)):
        gauge = gauges[index]
        whole = stream.present >= gauge.length
        level = gauge.lagging[0]
        if gauge.cause <= LOW:  # the range learns from every point
            base, leeway = middle if gauge.cause == HIGH else -middle, caution * range_leeway
        elif whole:
            base, leeway = 0.0, caution * level * (SHAPE_SHARE if gauge.cause == SHAPE else 1.0)
        else:
            continue
        watching = whole and gauge.age >= gauge.warmup
        sample = stream.position >= gauge.due
        quiet_since = stream.position - gauge.length - EPISODE_GAP

        # An open episode hears only of the samples that fire, as each costs a full search.
        enough = known_score(gauge, sample)
        for margin in margins:
            if watching and (sample or margin.fired <= quiet_since):
                enough = min(enough, level + margin.excess * leeway)
        score = _score(stream, gauge, history, enough)
        if math.isnan(score):
            continue

        for place in range(len(margins) if watching and score > enough else 0):
            margin = margins[place]
            opens = margin.fired <= quiet_since
            bar = level + margin.excess * leeway
            if (sample or opens) and score > bar:
                margin.fired = stream.position
                if opens or (margin.alerted <= quiet_since and score > bar + ESCALATION * leeway):
                    margin.alerted, margin.alerts = stream.position, margin.alerts + 1
                    if place == 0:
                        stream.opener, stream.score = index, _distance(gauge, history, score)
        if sample:
            gauge.due = stream.position + gauge.stride
        if sample or score > enough:
            learn(gauge, score, base, sample)


@kernel(inner=True)
def _range_leeway(gauges: Any, seen: int) -> float:
    high, low, rough = gauges[HIGH].lagging[0], -gauges[LOW].lagging[0], gauges[len(gauges) - 1]
    widening = min(math.sqrt(seen / OLD_AGE), WIDEST) if seen > OLD_AGE else 1.0
    noise = rough.lagging[0] / (rough.length - 2)
    leeway = max(RANGE_SHARE * widening * (high - low) / 2, NOISE_SHARE * noise)
    return float(leeway + ROUNDING * abs(high))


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
        return roughness if roughness > rounding * math.sqrt(length) else 0.0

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


@kernel("reassoc", inner=True)
def _roughness(window: Floats) -> float:
    """Sum the sizes of the second differences. Squared, one step would outweigh a long rattle."""
    sizes = 0.0
    for k in range(len(window) - 2):
        sizes += abs(window[k] + window[k + 2] - 2 * window[k + 1])
    return sizes
