"""The value at a rank, found from a near guess instead of by sorting."""

import numpy as np

from shapewatch.kernels.arrays import Floats32
from shapewatch.kernels.cpu.jit import kernel
from shapewatch.kernels.cpu.lanes import (
    LANES,
    count_bits,
    greatest,
    if_less,
    least,
    load,
    maximum,
    minimum,
    spread,
)


@kernel(inner=True)
def step_up(values: Floats32, rank: int, guess: np.float32) -> np.float32:
    """Return the value at `rank`, or `guess` if that is greater. One pass a distinct value."""
    while True:
        above, nearest = 0, spread(np.float32(np.inf))
        for at in range(0, len(values), LANES):
            vector = load(values, at)
            above += count_bits(guess < vector)
            nearest = minimum(nearest, if_less(guess, vector, vector, np.inf))
        short = rank + 1 - (len(values) - above)
        if short <= 0:
            return guess
        guess = np.float32(least(nearest))
        if short <= count_bits(nearest <= guess):
            return guess


@kernel(inner=True)
def step_down(values: Floats32, rank: int, guess: np.float32) -> np.float32:
    """Return the value at `rank`, or `guess` if that is less. All must be positive."""
    while True:
        below, nearest = 0, spread(np.float32(0))
        for at in range(0, len(values), LANES):
            vector = load(values, at)
            below += count_bits(vector < guess)
            nearest = maximum(nearest, if_less(vector, guess, vector, 0))
        excess = below - rank
        if excess <= 0:
            return guess
        guess = np.float32(greatest(nearest))
        if excess <= count_bits(nearest >= guess):
            return guess
