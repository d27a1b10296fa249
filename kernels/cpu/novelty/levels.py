"""A gauge's level: how high its scores usually go.

A gauge's life is cut into epochs, and it keeps the peak score of each. Its level is the highest
recent peak or, if higher, the highest that two separate epochs have reached. So a single fault is
forgotten, and what keeps coming back stays normal for as long as the epochs are kept.
"""

import math
from typing import Any

import numpy as np

from shapewatch.kernels.cpu.jit import kernel

EPOCHS = 64
FIRST_EPOCH = 128  # points; each of the next is half as long as all before it,
LONGEST_EPOCH = 32_768  # up to this
RECENT = 32_768  # points for which a peak counts though it was reached only once
DELAY = 4  # samples by which the level lags, so that a fault's onset does not raise its own bar
STEP = 1.05  # between samples, a score teaches only if it is this many times the level
YOUTH = 6  # scores against a part-filled history run high; they lapse at this many times their age

# A score this many times the level is a glitch. It counts only for this many points, so that it
# does not deafen the gauge, unless it lasts beyond `GLITCH_SPAN` or comes again within `RECENT`.
GLITCH, GLITCH_MEMORY = 3, 4096
WILD_GLITCH, WILD_GLITCH_MEMORY = 20, 1024
GLITCH_SPAN = 512  # or two lengths, if that is more

Gauge = Any  # a record of `GAUGE`
GAUGE = np.dtype(
    [
        ("cause", "i8"),
        ("length", "i8"),  # of its windows
        ("stride", "i8"),  # points from one sample to the next
        ("warmup", "i8"),  # the age at which it may first fire
        ("youth", "i8"),  # the age up to which its scores run high
        ("due", "i8"),  # position of the next sample
        ("lag", "i8"),  # where to look first for a neighbour
        ("age", "i8"),  # samples × stride
        ("level", "f8"),
        ("lagging", "f8", DELAY),  # the level after each of the last samples, oldest first
        ("glitch", "f8"),  # the peak of the last glitch,
        ("glitch_end", "i8"),  # the age at which its span ends,
        ("glitch_lapse", "i8"),  # and that at which it stops counting
        ("earlier_glitch", "f8"),  # the highest peak of the recent ones before it
        ("epoch", "i8"),  # the current one's place in the rings below
        ("ends", "i8", EPOCHS),  # the age at which each epoch ends
        ("peaks", "f8", EPOCHS),
        ("usual_peaks", "f8", EPOCHS),  # without glitches
    ]
)


def new_gauges(count: int) -> np.ndarray:
    """Return gauges that have learned nothing."""
    gauges = np.zeros(count, GAUGE)
    for name in ("level", "lagging", "glitch", "earlier_glitch", "peaks", "usual_peaks"):
        gauges[name] = -math.inf
    gauges["ends"][:, 0] = FIRST_EPOCH
    return gauges


@kernel(inner=True)
def known_score(gauge: Gauge, sample: bool) -> float:
    """Return the score up to which a window teaches nothing, so need not be worked out."""
    return float(gauge.usual_peaks[gauge.epoch] if sample else STEP * gauge.level)


@kernel(inner=True)
def learn(gauge: Gauge, score: float, base: float, sample: bool) -> None:
    """Take in a score, whose size is measured from `base`. A sample also ages the gauge."""
    news = score > known_score(gauge, sample)
    glitch_counted = gauge.age < gauge.glitch_lapse
    gauge.age += gauge.stride * sample
    glitch_lapses = glitch_counted and gauge.age >= gauge.glitch_lapse
    epoch_ends = gauge.age >= gauge.ends[gauge.epoch]
    if news:
        _record(gauge, score, base)
    if epoch_ends:
        gauge.epoch = (gauge.epoch + 1) % EPOCHS
        gauge.ends[gauge.epoch] = gauge.age + min(gauge.age // 2, LONGEST_EPOCH)
        gauge.peaks[gauge.epoch] = gauge.usual_peaks[gauge.epoch] = -math.inf
    if news or glitch_lapses or epoch_ends:
        gauge.level = _level(gauge)
    if sample:
        for k in range(DELAY - 1):
            gauge.lagging[k] = gauge.lagging[k + 1]
        gauge.lagging[DELAY - 1] = gauge.level


@kernel(inner=True)
def _record(gauge: Gauge, score: float, base: float) -> None:
    epoch, before = gauge.epoch, gauge.lagging[0]
    gauge.peaks[epoch] = max(gauge.peaks[epoch], score)
    if gauge.age > max(gauge.warmup, gauge.glitch_end) and score - base > GLITCH * (before - base):
        recent = gauge.age < gauge.glitch_end + RECENT
        gauge.earlier_glitch = max(gauge.earlier_glitch, gauge.glitch) if recent else -math.inf
        wild = score - base > WILD_GLITCH * (before - base)
        span = max(GLITCH_SPAN, 2 * gauge.length)
        gauge.glitch, gauge.glitch_end = score, gauge.age + span
        gauge.glitch_lapse = gauge.age + max(WILD_GLITCH_MEMORY if wild else GLITCH_MEMORY, span)
        gauge.usual_peaks[epoch] = min(gauge.usual_peaks[epoch], before)  # unlearn its onset
    if gauge.age <= gauge.glitch_end:
        gauge.glitch = max(gauge.glitch, score)
        score = min(score, gauge.earlier_glitch)
    gauge.usual_peaks[epoch] = max(gauge.usual_peaks[epoch], score)


@kernel(inner=True)
def _level(gauge: Gauge) -> float:
    level = gauge.glitch if gauge.age < gauge.glitch_lapse else -math.inf
    began = gauge.ends[(gauge.epoch - 1) % EPOCHS]  # so that peaks lapse only between epochs
    later = next_peak = -math.inf  # the highest peak two or more epochs on, and that of the next
    for back in range(EPOCHS):
        epoch = (gauge.epoch - back) % EPOCHS
        end, peak = gauge.ends[epoch], gauge.peaks[epoch]
        if end <= gauge.youth and end * YOUTH <= began:
            break
        if end > began - RECENT:
            level = max(level, gauge.usual_peaks[epoch])
        level = max(level, min(peak, later))
        later, next_peak = max(later, next_peak), peak
    return float(level)
