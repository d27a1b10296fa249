"""Interpolation over short runs of missing points."""

import math
from dataclasses import dataclass

import numpy as np

from shapewatch.kernels.arrays import Floats, ramps


@dataclass
class Filler:
    """Fills runs of up to `limit` missing points, holding a run back until its end is known."""

    limit: int
    filled: int = 0
    held: int = 0  # missing points at the stream's end that may yet be filled
    anchor: float = math.nan  # the last point passed on

    def settle(self, values: Floats, final: bool) -> Floats:
        """Return the points that can no longer change, with NaN for every kind of missing."""
        if not self.held and np.count_nonzero(np.isfinite(values)) == len(values):
            self.anchor = float(values[-1]) if len(values) else self.anchor
            return values

        points = np.concatenate(([self.anchor], np.full(self.held, np.nan), values))
        present = np.isfinite(points)
        points[~present] = np.nan
        self.held = 0
        if self.limit and present.any():
            known = np.flatnonzero(present)
            self._interpolate(points, known)
            trailing = len(points) - 1 - int(known[-1])
            if trailing <= self.limit and not final:
                self.held = trailing
        self.anchor = float(points[-1 - self.held])
        return points[1 : len(points) - self.held]

    def _interpolate(self, points: Floats, known: np.ndarray) -> None:
        run_sizes = np.diff(known) - 1
        short = (run_sizes > 0) & (run_sizes <= self.limit)
        sizes = run_sizes[short]
        before = np.repeat(known[:-1][short], sizes)
        holes = before + 1 + ramps(sizes)
        if len(holes):
            points[holes] = np.interp(holes, known, points[known])
            self.filled += len(holes)
