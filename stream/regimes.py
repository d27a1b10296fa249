"""The result of a snippet search, and the runs of its labels."""

from dataclasses import dataclass

import numpy as np

from shapewatch.arguments import whole
from shapewatch.kernels.arrays import Floats, Ints
from shapewatch.results import Result
from shapewatch.times import Times


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Regimes(Result):
    """Runs of windows that are nearest to the same snippet, in order of time."""

    COLUMNS = ("snippet", "start", "end", "time", "last_time")

    snippet: Ints  # its row among the snippets
    start: Ints  # where the run's first window starts
    end: Ints  # one past where its last window starts
    last_time: Times | None = None  # of its last window


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Snippets(Result):
    """The most typical segments, in the order in which they were picked."""

    COLUMNS = ("start", "time", "fraction")

    start: Ints
    fraction: Floats  # its share of the windows that are not missing
    shapes: Floats  # [snippets, length] its points
    profiles: Floats  # [snippets, windows] its distance to each window; NaN if that is missing
    labels: Ints  # [windows] the row of the nearest snippet; −1 if there is none
    first: int = 0  # where the first window starts
    window_times: Times | None = None

    def regimes(self, shortest: int = 1) -> Regimes:
        """Return the runs of `labels`, leaving out the missing windows.

        Labels flicker where two snippets are about as near. With `shortest`, a run of fewer
        windows than that is merged into its neighbours, shortest first, but never across a gap.
        """
        labels, sizes = _runs(self.labels, np.ones(len(self.labels), np.int64))
        labels, sizes = _merged(labels, sizes, whole("shortest", shortest))
        ends = sizes.cumsum()[labels >= 0]
        starts = ends - sizes[labels >= 0]
        times = self.window_times
        return Regimes(
            snippet=labels[labels >= 0],
            start=self.first + starts,
            end=self.first + ends,
            time=None if times is None else times[starts],
            last_time=None if times is None else times[ends - 1],
            windows=self.windows,
            missing=self.missing,
            filled=self.filled,
            disordered=self.disordered,
            reason=self.reason,
        )


def _runs(labels: Ints, sizes: Ints) -> tuple[Ints, Ints]:
    """Join neighbours of equal label, and add up their sizes."""
    firsts = np.flatnonzero(np.diff(labels, prepend=-2))
    return labels[firsts], np.add.reduceat(sizes, firsts)


def _merged(labels: Ints, sizes: Ints, shortest: int) -> tuple[Ints, Ints]:
    """Give each short run that is the least among its neighbours to the longer of them."""
    while len(labels) > 1:
        real = np.pad(np.where(labels >= 0, sizes, 0), 1)
        before, after = real[:-2], real[2:]
        least = ((before == 0) | (sizes <= before)) & ((after == 0) | (sizes <= after))
        chosen = np.flatnonzero(least & (sizes < shortest) & (labels >= 0) & (before + after > 0))
        if not len(chosen):
            break
        # Equal neighbours are all chosen; every other one of them goes, so that none swap.
        order = np.arange(len(chosen))
        heads = np.maximum.accumulate(np.where(np.diff(chosen, prepend=-2) > 1, order, 0))
        chosen = chosen[(order - heads) % 2 == 0]
        labels[chosen] = labels[np.where(before[chosen] >= after[chosen], chosen - 1, chosen + 1)]
        labels, sizes = _runs(labels, sizes)
    return labels, sizes
