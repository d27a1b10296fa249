"""Discords across ranks, after Kraeva and Zymbler's PALMAD for clusters (section 3).

A rank's *fragment* is every N-th block of windows. It keeps their statistics and witnesses, and
reads any point from its node's copy, so a window may end, or have its witness, beyond the block.
Each rank picks candidates in its fragment and tries them there. Those that survive go to all
ranks, and stay candidates only if they survive every fragment.
"""

import time
from typing import Any

import numpy as np

from shapewatch.kernels.arrays import Floats, Ints, Span
from shapewatch.kernels.cluster.shards import Hardware, History, HistoryShard, Place, Shards
from shapewatch.kernels.cluster.team import Team
from shapewatch.kernels.protocol.neighbors import Floor, Neighbors, NeighborSettings, nearest_of

BLOCK = 2048  # windows

_LARGEST_BATCH = 512  # times a search's width
_SECONDS_A_ROUND = 0.01  # then a rank reports, as the others may be waiting with survivors


class ClusterNeighborSearch:
    width = 1

    def __init__(self, team: Team, hardware: Hardware, settings: NeighborSettings) -> None:
        self._shards = Shards(team, NeighborShard, hardware, settings._replace(block=BLOCK))
        self._history = History(self._shards)

    def begin(self, points: Span, again: bool) -> None:
        self._shards.retract()  # witnesses for points that may now move
        self.width = max(self._shards.ask("begin", self._history.share(points), again))

    def focus(self, length: int) -> tuple[int, int]:
        missing, flat = zip(*self._shards.ask("focus", length), strict=True)
        return sum(missing), sum(flat)

    def suspects(self, floor: Floor, count: int) -> Ints:
        # Windows whose level is 0 need no trial, so there is no work in them to share.
        quota = -(-count // self._shards.team.size) if floor.levels.min() > 0 else count
        while True:
            replies = self._shards.ask("candidates", floor, quota)
            starts, bounds, has_more = zip(*replies, strict=True)
            order = np.argsort(-np.concatenate(bounds), kind="stable")[:count]
            if len(order) or not any(has_more):
                return np.concatenate(starts, dtype=np.int64)[order]

    def nearest(self, starts: Ints, levels: Floats, since: int) -> Neighbors:
        replies = self._shards.ask("nearest", starts, levels, since)
        return nearest_of(*map(np.array, zip(*replies, strict=True)))

    def adopt(self, starts: Ints, levels: Floats, found: Neighbors) -> None:
        self._shards.tell("adopt", starts, levels, found)


class NeighborShard(HistoryShard):
    def open(self, hardware: Hardware, settings: list[Any]) -> None:
        mine = NeighborSettings(*settings)._replace(part=self.team.rank, parts=self.team.size)
        self._search = self.team.node.open_backend(*hardware).neighbor_search(mine)

    def begin(self, place: Place, again: bool) -> int:
        self._search.begin(self.span(place), again)
        return self._search.width

    def focus(self, length: int) -> tuple[int, int]:
        self._tried: dict[int, float] = {}  # survivors, with their nearest in this fragment
        self._batch = self._search.width  # it outlives a round, as each listing reads every bound
        return self._search.focus(length)

    def candidates(self, floor: Floor, quota: int) -> tuple[Ints, Floats, bool]:
        """Try suspects in this fragment until `quota` survive, or none is left.

        Return the survivors, their bounds, and whether there may be more.
        """
        floor, search = Floor(*floor), self._search
        batch, deadline = max(quota, self._batch), time.monotonic() + _SECONDS_A_ROUND
        while True:
            starts = search.suspects(floor, batch)
            levels = floor.at(starts)
            bounds = np.array([self._tried.get(start, 0.0) for start in starts.tolist()])
            if (doubtful := bounds < levels).any():
                bounds[doubtful] = self._try(starts[doubtful], levels[doubtful])
            survived = bounds >= levels
            is_done = len(starts) < batch and survived.all()
            if is_done or np.count_nonzero(survived) >= quota or time.monotonic() > deadline:
                return starts[survived], bounds[survived], not is_done
            batch = self._batch = min(
                batch * (2 if survived.any() else 6), max(_LARGEST_BATCH * search.width, quota)
            )

    def _try(self, starts: Ints, levels: Floats) -> Floats:
        found = self._search.nearest(starts, levels, 0)
        beaten = found.distances < levels
        witnesses = Neighbors(found.starts[beaten], found.distances[beaten])
        self._search.adopt(starts[beaten], levels[beaten], witnesses)
        self._tried.update(
            zip(starts[~beaten].tolist(), found.distances[~beaten].tolist(), strict=True)
        )
        return found.distances

    def nearest(self, starts: Ints, levels: Floats, since: int) -> Neighbors:
        return self._search.nearest(starts, levels, since)

    def adopt(self, starts: Ints, levels: Floats, found: Neighbors) -> None:
        self._search.adopt(starts, levels, Neighbors(*found))
