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
FIRST_EPOCH = 128  # points; the next are half as long as all before them,
LONGEST_EPOCH = 32_768  # up to this
RECENT = 65_536  # points for which a peak counts though it was reached only once
DELAY = 4  # samples by which the level lags, so that a fault's onset does not raise its own bar
GLITCH = 3.0  # times the level; such a score is remembered only briefly, once in `RECENT`
GLITCH_MEMORY = 1024  # points
YOUTH = 6  # scores against a part-filled history run high; they lapse at this many times their age

Gauge = Any  # a record of `GAUGE`
GAUGE = np.dtype(
    [
        ("cause", "i8"),
        ("length", "i8"),  # of its windows
        ("stride", "i8"),  # points from one sample, which it learns from, to the next
        ("warmup", "i8"),  # the age at which it may first fire
        ("due", "i8"),  # position of the next sample
        ("lag", "i8"),  # where to look first for a neighbour
        ("age", "i8"),  # samples × stride
        ("level", "f8"),
        ("lagging", "f8", DELAY),  # the level after each of the last samples, oldest first
        ("epoch", "i8"),  # the current one's place in the rings below
        ("glitch", "f8"),  # the peak since a glitch began
        ("glitch_end", "i8"),  # the age at which that is forgotten
        ("ends", "i8", EPOCHS),  # the age at which each epoch ends
        ("peaks", "f8", EPOCHS),
        ("usual_peaks", "f8", EPOCHS),  # without glitches
    ],
    align=True,
)


def new_gauges(count: int) -> np.ndarray:
    """Return gauges that have learned nothing."""
    gauges = np.zeros(count, GAUGE)
    for name in ("level", "lagging", "glitch", "peaks", "usual_peaks"):
        gauges[name] = -math.inf
    gauges["ends"][:, 0] = FIRST_EPOCH
    gauges["glitch_end"] = -RECENT
    return gauges


@kernel(inner=True)
def least_of_interest(gauge: Gauge) -> float:
    """Return the score up to which all samples teach the same."""
    return float(gauge.usual_peaks[gauge.epoch])


@kernel(inner=True)
def learn(gauge: Gauge, score: float, base: float, history: int) -> None:
    """Take in a sample. Scores are measured from `base`."""
    gauge.age += gauge.stride
    glitch_lapses = gauge.glitch > -math.inf and gauge.age >= gauge.glitch_end
    if score > least_of_interest(gauge) or gauge.age >= gauge.ends[gauge.epoch] or glitch_lapses:
        _record(gauge, score, base)
        gauge.level = _level(gauge, history)
    for k in range(DELAY - 1):
        gauge.lagging[k] = gauge.lagging[k + 1]
    gauge.lagging[DELAY - 1] = gauge.level


@kernel(inner=True)
def _record(gauge: Gauge, score: float, base: float) -> None:
    age, epoch = gauge.age, gauge.epoch
    may_excuse = age > gauge.warmup and age >= gauge.glitch_end + RECENT
    if may_excuse and score - base > GLITCH * (gauge.level - base):
        gauge.glitch_end = age + GLITCH_MEMORY
    if age < gauge.glitch_end:
        gauge.glitch = max(gauge.glitch, score)
    else:
        gauge.glitch = -math.inf
        gauge.usual_peaks[epoch] = max(gauge.usual_peaks[epoch], score)
    gauge.peaks[epoch] = max(gauge.peaks[epoch], score)
    if age >= gauge.ends[epoch]:
        gauge.epoch = epoch = (epoch + 1) % EPOCHS
        gauge.ends[epoch] = age + min(age // 2, LONGEST_EPOCH)
        gauge.peaks[epoch] = gauge.usual_peaks[epoch] = -math.inf


@kernel(inner=True)
def _level(gauge: Gauge, history: int) -> float:
    level = gauge.glitch
    began = gauge.ends[(gauge.epoch - 1) % EPOCHS]  # so that peaks lapse only between epochs
    later = next_peak = -math.inf  # the highest peak two or more epochs on, and that of the next
    for back in range(EPOCHS):
        epoch = (gauge.epoch - back) % EPOCHS
        end, peak = gauge.ends[epoch], gauge.peaks[epoch]
        if end <= history and end * YOUTH <= began:
            break
        if end > began - RECENT:
            level = max(level, gauge.usual_peaks[epoch])
        level = max(level, min(peak, later))
        later, next_peak = max(later, next_peak), peak
    return float(level)
