"""The search for one length's discords: which windows to examine next, and which win.

MERLIN and PALMAD guess a threshold and start afresh at every length. Here the winners so far set
a floor, the backend names the windows that its witnesses cannot put under that floor, and those
are searched until none is left. The last length's winners seed the floor, and the last pass's
winners need to be compared with new windows only.
"""

import bisect
import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from shapewatch.kernels.arrays import Floats, Ints, Span
from shapewatch.kernels.protocol.neighbors import NO_NEIGHBOR, Floor, Neighbors, NeighborSearch

_LARGEST_BATCH = 1 << 16
_SEED_REACH = 2  # a discord rarely moves farther than this from one length to the next
_HALF_A_RANK = 2.0**-33  # distances are rounded to 32 bits


class Discord(NamedTuple):
    start: int
    distance: float
    neighbor: int


class Found(NamedTuple):
    discords: list[Discord]
    missing: int
    flat: int


class DiscordSearch:
    def __init__(self, neighbors: NeighborSearch, top: int, threshold: float | None) -> None:
        self._neighbors, self._top, self._threshold = neighbors, top, threshold
        # For each length: the first window that the last pass did not have, and its winners.
        self._proved: dict[int, tuple[int, list[Discord]]] = {}

    def begin(self, points: Span, again: bool) -> None:
        """Start a pass, in which `run` is called for ascending lengths."""
        self._points = points
        self._previous: list[Discord] = []
        self._neighbors.begin(points, again)

    def run(self, length: int) -> Found:
        missing, flat = self._neighbors.focus(length)
        settled = self._update_proofs(length) or self._seed()
        winners = self._pick(settled, length)
        floor = self._floor(winners, length)
        # A survivor costs a full scan, which a higher floor might have spared. So while the floor
        # is a poor one, the likeliest suspects go first in small groups.
        is_trusted, width = bool(settled) or self._threshold is not None, self._neighbors.width
        batch = width * (128 if is_trusted else 1)
        while len(starts := self._neighbors.suspects(floor, batch)):
            before, group = len(settled), batch if is_trusted else 8 * width
            while len(starts):
                survivors = self._settle(starts[:group], floor)
                settled += survivors
                if survivors and self._threshold is None:
                    winners = self._pick(settled, length)
                    floor = self._floor(winners, length)
                starts, group = starts[group:], 2 * group
            floor_can_rise = self._threshold is None and len(winners) == self._top
            if 16 * (len(settled) - before) < batch or not floor_can_rise:
                batch = min(2 * batch, _LARGEST_BATCH)
        self._previous = winners = self._pick(settled, length)
        self._proved[length] = self._points.stop - length + 1, winners
        return Found(winners, missing, flat)

    def _update_proofs(self, length: int) -> list[Discord]:
        """Compare the last pass's winners, where their neighbours remain, with new windows."""
        since, winners = self._proved.get(length, (0, []))
        kept = [old for old in winners if min(old.start, old.neighbor) >= self._points.start]
        if not kept:
            return []
        starts = np.array([old.start for old in kept])
        neighbors, distances = self._nearest(starts, np.zeros(len(kept)), since)
        return [
            Discord(old.start, distance, neighbor) if distance < old.distance else old
            for old, distance, neighbor in zip(
                kept, distances.tolist(), neighbors.tolist(), strict=True
            )
        ]

    def _seed(self) -> list[Discord]:
        """Settle the most promising window beside each winner of the last length."""
        if not self._previous or self._threshold is not None:
            return []
        starts = [winner.start for winner in self._previous]
        edges = sorted(start + step for start in starts for step in (-_SEED_REACH, 1))
        nearby = Floor(np.array(edges), np.array([math.inf, 0] * len(starts) + [math.inf]))
        seeds = self._neighbors.suspects(nearby, len(starts))
        return self._settle(seeds, nearby) if len(seeds) else []

    def _settle(self, starts: Ints, floor: Floor) -> list[Discord]:
        """Search for the windows' neighbours, and return those that stay above the floor."""
        levels = floor.at(starts)
        neighbors, distances = self._nearest(starts, levels, 0)
        return [
            Discord(starts.item(k), distances.item(k), neighbors.item(k))
            for k in (distances >= levels).nonzero()[0].tolist()
            if neighbors.item(k) != NO_NEIGHBOR
        ]

    def _nearest(self, starts: Ints, levels: Floats, since: int) -> Neighbors:
        found = self._neighbors.nearest(starts, levels, since)
        self._neighbors.adopt(starts, levels, found)
        return found

    def _pick(self, settled: list[Discord], length: int) -> list[Discord]:
        """Return the answer, if the settled windows were all there is."""
        settled.sort(key=lambda discord: (-discord.distance, discord.start))
        if self._threshold is not None:
            least = self._floor([], length).levels[0]
            return [discord for discord in settled if discord.distance >= least]
        spans = ((discord.start, length) for discord in settled)
        return [settled[index] for index in spaced(spans, self._top)]

    def _floor(self, winners: list[Discord], length: int) -> Floor:
        """Return the distance that a window at each position needs to change the answer.

        It must beat the last winner, and any winner that it overlaps. A tie is enough only
        for a window that starts earlier.
        """
        if self._threshold is not None:
            least = self._threshold * (1 - 2 * _HALF_A_RANK)
            return Floor(np.empty(0, np.int64), np.array([least]))

        def level(rival: Discord, position: int) -> float:
            return (
                rival.distance
                if position < rival.start
                else math.nextafter(rival.distance, math.inf)
            )

        last = winners[-1:] if len(winners) == self._top else []
        ordered = sorted(winners)
        starts = [winner.start for winner in ordered]
        edges = sorted({start + step for start in starts for step in (1 - length, 0, length)})
        levels = []
        for position in [-2 * length, *edges]:
            first = bisect.bisect_right(starts, position - length)
            overlapped = ordered[first : bisect.bisect_left(starts, position + length)]
            levels.append(max((level(rival, position) for rival in overlapped + last), default=0.0))
        return Floor(np.array(edges, np.int64), np.array(levels))


def spaced(spans: Iterable[tuple[int, int]], count: int) -> list[int]:
    """Return the indices of the first `count` spans (start, length) to overlap none taken."""
    indices: list[int] = []
    taken: list[tuple[int, int]] = []  # by start
    for index, (start, length) in enumerate(spans):
        place = bisect.bisect(taken, (start, length))
        clear_before = place == 0 or sum(taken[place - 1]) <= start
        if clear_before and (place == len(taken) or start + length <= taken[place][0]):
            taken.insert(place, (start, length))
            indices.append(index)
            if len(indices) == count:
                break
    return indices
