"""What every profile engine works out on the host before it sweeps."""

import math

import numpy as np

from shapewatch.kernels.arrays import Floats, Ints
from shapewatch.kernels.protocol.profiles import ZERO_DISTANCE, ProfileSettings

_TOP_EXPONENT = 400  # squares of such values still add up without overflow


def rescaled(values: Floats, padding: int = 0) -> Floats:
    """Return a copy times a power of two that keeps squares from underflowing, then zeros."""
    largest = max(np.fmax.reduce(values, initial=0), -np.fmin.reduce(values, initial=0))
    copy = np.zeros(len(values) + padding)
    power = min(_TOP_EXPONENT - math.frexp(largest)[1], 1023)
    np.multiply(values, 2.0**power, out=copy[: len(values)])
    return copy


def sound_runs(values: Floats, length: int) -> Ints:
    """Return the [first, stop) of each run of windows that are not missing, as rows."""
    holes = np.concatenate(([-1], np.flatnonzero(np.isnan(values)), [len(values)]))
    runs = np.column_stack((holes[:-1] + 1, holes[1:] - length + 1))
    return runs[runs[:, 0] < runs[:, 1]]


def greatest_fall(settings: ProfileSettings) -> float:
    """Return how far a window's norm may fall below an earlier one's before a diagonal restarts.

    A float64 recurrence of `width` steps errs in a correlation by about 2⁻⁵³·√width·fall², and a
    squared distance is 2·inner times that.
    """
    error = 2 * settings.inner * 2.0**-53 * math.sqrt(settings.width)
    return max(ZERO_DISTANCE / math.sqrt(error), 2.0)
