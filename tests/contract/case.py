"""What the contract suite needs to know about an operator."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from support import machine


def dirty_series(count, seed):
    """Return a signal with a burst, a level shift, a stuck stretch and missing points."""
    series = machine(count, seed)
    series[count // 2 :][:25] *= 4
    series[2 * count // 3 :] += 50
    series[count // 4 :][:90] = 0.25
    series[[count // 5, count // 3, count // 3 + 1]] = np.nan, np.inf, np.nan
    series[4 * count // 5 :][:7] = np.nan
    return series


def push_one_stream(operator, values, times):
    return operator.push(values, times)


@dataclass(frozen=True)
class Case:
    name: str
    # Takes fill, batch, device and threads. Must give rows, and have bounded memory.
    operator: Callable
    # The one-call answer that result() must equal after these points. Takes fill and device.
    # Returns it with the stream position of the first point it was given.
    one_call: Callable
    positions: tuple[str, ...] = ("start",)  # the columns that hold stream positions
    emits: bool = False  # whether it has events of its own on `series`
    tolerance: float = 0  # of float columns
    series: Callable = dirty_series
    count: int = 1500
    push: Callable = push_one_stream
    sides: int = 1  # how many streams `push` feeds
