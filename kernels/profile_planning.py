"""What every profile engine works out on the host before it sweeps."""

import math

import numpy as np

from shapewatch.kernels.arrays import Floats, Ints
from shapewatch.kernels.protocol.profiles import ZERO_DISTANCE, ProfileSettings

_TOP_EXPONENT = 400  # squares of such values still add up without overflow
_LEAST_FALL = 2.0  # at less, ordinary signals would restart all the time


def rescaling(values: Floats) -> float:
    """Return a power of two to multiply the values by, which keeps squares from underflowing."""
    largest = max(np.fmax.reduce(values, initial=0), -np.fmin.reduce(values, initial=0))
    return math.ldexp(1, min(_TOP_EXPONENT - math.frexp(largest)[1], 1023))


def sound_runs(values: Floats, length: int) -> Ints:
    """Return the [first, stop) of each run of windows that are not missing, as rows."""
    holes = np.concatenate(([-1], np.flatnonzero(np.isnan(values)), [len(values)]))
    runs = np.column_stack((holes[:-1] + 1, holes[1:] - length + 1))
    return runs[runs[:, 0] < runs[:, 1]]


def zero_distance(settings: ProfileSettings) -> float:
    """Return the distance up to which an engine reports 0, so that exact repeats tie exactly.

    It passes `ZERO_DISTANCE` only for windows of thousands of points, where float64 runs out.
    """
    return max(ZERO_DISTANCE, _LEAST_FALL * _rounding(settings))


def greatest_fall(settings: ProfileSettings) -> float:
    """Return how far a window's norm may fall below an earlier one's before a diagonal restarts."""
    return zero_distance(settings) / _rounding(settings)


def _rounding(settings: ProfileSettings) -> float:
    """Estimate the distance computed for equal windows. It grows in step with a fall in norm.

    A float64 recurrence of `width` steps errs in a correlation by about 2⁻⁵³·√width, and a squared
    distance is 2·inner times that.
    """
    return math.sqrt(2 * settings.inner * 2.0**-53 * math.sqrt(settings.width))
