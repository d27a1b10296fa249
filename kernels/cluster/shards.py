"""Rank 0's hold on a primitive's shards, and the history that it keeps on every node."""

import weakref
from typing import Any, NamedTuple

from mpi4py import MPI

from shapewatch.kernels.arrays import Span
from shapewatch.kernels.cluster.interrupts import deferring_interrupts
from shapewatch.kernels.cluster.node import SharedArray
from shapewatch.kernels.cluster.team import Call, Shard, Team

_SPARE_POINTS = 1 << 16
_POINTS_A_BROADCAST = 1 << 27  # MPI counts in 32 bits


class Hardware(NamedTuple):
    device: str
    threads: int | None


class Shards:
    """One shard on each rank, for as long as this lives."""

    def __init__(self, team: Team, kind: type[Shard], *arguments: Any) -> None:
        self.team, self.number = team, team.create(kind, *arguments)
        self.own: Any = team.shards[self.number]
        self._deferred: list[Call] = []
        weakref.finalize(self, team.drop, self.number)

    def ask(self, method: str, *arguments: Any) -> list[Any]:
        """Call a method on every rank, and return the outcomes by rank. This is one *round*."""
        calls, self._deferred = [*self._deferred, (method, arguments)], []
        return self.team.round(self.number, calls)

    def tell(self, method: str, *arguments: Any) -> None:
        """Call a method on every rank at the start of the next round."""
        self._deferred.append((method, arguments))

    def retract(self) -> None:
        """Forget what was told since the last round."""
        self._deferred = []


class Place(NamedTuple):
    """Where a span lies in the shared array."""

    offset: int
    size: int
    start: int


class HistoryShard(Shard):
    """A shard that reads all the points: a node holds one copy, which its ranks map."""

    def __init__(self, team: Team) -> None:
        super().__init__(team)
        self.shared = SharedArray()

    def span(self, place: Place) -> Span:
        offset, size, start = place
        return Span(self.shared.values[offset : offset + size], start)

    def create_array(self, size: int) -> str | None:
        self.shared = SharedArray()
        return None if self.team.node.place else self.shared.create(size)

    def attach_array(self, names: list[str]) -> None:
        self.shared.attach(names[self.team.node.leader])

    def commit_array(self) -> None:
        self.shared.commit()

    def relay(self, first: int, stop: int) -> None:
        """Copy part of rank 0's array to the other nodes."""
        if (leaders := self.team.node.leaders) == MPI.COMM_NULL:
            return
        for at in range(first, stop, _POINTS_A_BROADCAST):
            leaders.Bcast(self.shared.values[at : min(at + _POINTS_A_BROADCAST, stop)])


class History:
    """Sends each point to the nodes once, and again only when the array has filled up."""

    def __init__(self, shards: Shards) -> None:
        self._shards = shards
        self._room = 0
        self._held = range(0)  # the stream positions in the array, from its first item

    def share(self, points: Span) -> Place:
        shards, held, size = self._shards, self._held, len(points.values)
        self._held = range(0)  # in case this is interrupted
        if not (held.start <= points.start <= held.stop and points.stop - held.start <= self._room):
            held = range(points.start, points.start)
            if size + size // 4 > self._room:
                self._grow(size + (size // 2 if self._room else 0) + _SPARE_POINTS)
        first, stop = len(held), points.stop - held.start
        if first < stop:
            shards.own.shared.values[first:stop] = points.values[held.stop - points.start :]
            if shards.team.node.ranks < shards.team.size:
                with deferring_interrupts():  # a broadcast cannot be cancelled
                    shards.ask("relay", first, stop)
        self._held = range(held.start, points.stop)
        return Place(points.start - held.start, size, points.start)

    def _grow(self, room: int) -> None:
        self._room = 0
        self._shards.ask("attach_array", self._shards.ask("create_array", room))
        self._shards.ask("commit_array")
        self._room = room
