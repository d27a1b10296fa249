"""Snippets across ranks: each holds the profiles of every N-th segment, and areas are reduced."""

from typing import Any

import numpy as np

from shapewatch.kernels.arrays import Floats, Floats32, Ints, Span
from shapewatch.kernels.cluster.shards import Hardware, History, HistoryShard, Place, Shards
from shapewatch.kernels.cluster.team import Team
from shapewatch.kernels.protocol.profiles import ProfileSettings


class ClusterProfileStore:
    def __init__(self, team: Team, hardware: Hardware, settings: ProfileSettings) -> None:
        self._shards = Shards(team, ProfileShard, hardware, settings)
        self._history = History(self._shards)

    def update(self, points: Span) -> None:
        self._shards.ask("update", self._history.share(points))

    def floors(self, cover: Floats32) -> Floats:
        return self._least(self._shards.ask("floors", cover))

    def areas(self, segments: Ints, cover: Floats32) -> Floats:
        return self._least(self._shards.ask("areas", segments, cover))

    def profile(self, segment: int) -> Floats32:
        replies: list[Floats32 | None] = self._shards.ask("profile", segment)
        return next(profile for profile in replies if profile is not None)

    @staticmethod
    def _least(areas: list[Floats]) -> Floats:
        return np.asarray(np.minimum.reduce(areas))


class ProfileShard(HistoryShard):
    def open(self, hardware: Hardware, settings: list[Any]) -> None:
        team = self.team
        self._settings = ProfileSettings(*settings)._replace(
            part=team.rank, parts=team.size, sharers=team.node.ranks
        )
        self._store = team.node.open_backend(*hardware).profile_store(self._settings)

    def update(self, place: Place) -> None:
        self._store.update(self.span(place))

    def floors(self, cover: Floats32) -> Floats:
        return self._store.floors(cover)

    def areas(self, segments: Ints, cover: Floats32) -> Floats:
        return self._store.areas(segments, cover)

    def profile(self, segment: int) -> Floats32 | None:
        is_mine = segment // self._settings.length % self.team.size == self.team.rank
        return self._store.profile(segment) if is_mine else None
