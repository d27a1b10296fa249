"""The GPU's `NeighborSearch`."""

import cupy
import numpy as np

from shapewatch.kernels.arrays import Floats, Ints, Span
from shapewatch.kernels.cpu.distance import window_distance
from shapewatch.kernels.cuda.gpu import (
    BLOCK,
    WARP,
    DeviceArray,
    Kernels,
    Mirror,
    as_struct,
    free_bytes,
    spillable,
)
from shapewatch.kernels.protocol.neighbors import (
    EVIDENCE_BUDGET,
    NO_NEIGHBOR,
    Floor,
    Neighbors,
    NeighborSettings,
)

_TILE = 512
_QUERY = np.dtype([("window", "i8"), ("level", "f8"), ("distance", "f8"), ("neighbor", "i8")])
_NOTHING_FOUND = np.array(0x7FF << 53, np.uint64).view(np.float64)  # as_finding(infinity, 0)
_MOST_BLOCKS = 1 << 16  # in a scan; more would cost more to launch than to run
_DENSE_SUSPECTS = 1 << 15  # up to this many are all listed, since a round costs more than a scan
_FIRST_READ = 4096  # suspects fetched along with their count


class CudaNeighborSearch:
    width = 256

    def __init__(self, settings: NeighborSettings, threads: int) -> None:
        self._settings = settings
        self._kernels = Kernels("neighbors")
        self._mirror = Mirror(threads)
        self._kept: dict[int, tuple[int, DeviceArray]] = {}  # by length: first position, witnesses

    def begin(self, points: Span, again: bool) -> None:
        size = len(points.values)
        self._points, self._on_device = points, self._mirror.update(points)
        self._witnesses = spillable(size, np.uint64)
        self._witnesses.fill(0)
        self._shapes = spillable(4 * size, np.float64)
        self._suspects = spillable(2 + max(size // WARP + 1, _DENSE_SUSPECTS), np.uint64)
        affordable = min(EVIDENCE_BUDGET, free_bytes() // 4) // self._witnesses.nbytes
        self._kept = dict(list(self._kept.items())[:affordable])
        self._affordable = affordable if again else 0
        self._total = size  # suspects, when last counted

    def focus(self, length: int) -> tuple[int, int]:
        settings, start, shorter = self._settings, self._points.start, self._witnesses
        kept_start, kept = self._kept.pop(length, (start, shorter[:0]))
        kept = kept[start - kept_start :]
        self._length, self._count = length, len(self._points.values) - length + 1
        if self._affordable:
            self._witnesses = cupy.empty(self._count, np.uint64)
        if len(self._kept) < self._affordable:
            self._kept[length] = start, self._witnesses
        arrays = self._on_device, self._shapes, self._witnesses
        share = settings.part, settings.parts, settings.block
        self._search = as_struct(*arrays, self._count, length, settings.normalize, start, *share)

        left_out = cupy.zeros(2, np.uint64)
        launch = self._kernels.launch
        launch("describe_windows", self._count, self._search, settings.min_std, left_out)
        launch("carry_witnesses", self._count, self._search, shorter, kept, len(kept))
        missing, flat = left_out.get().tolist()
        return missing, flat

    def suspects(self, floor: Floor, count: int) -> Ints:
        start, room = self._points.start, len(self._suspects) - 2
        steps = cupy.asarray(np.concatenate((floor.edges - start, floor.levels.view(np.int64))))
        sparse = int(self._total > min(_DENSE_SUSPECTS, count))
        self._suspects.data.memset_async(0, 16)
        arguments = steps, len(floor.edges), sparse, self._suspects, room
        self._kernels.launch("find_suspects", self._count, self._search, *arguments)
        found = self._suspects[:_FIRST_READ].get()
        self._total, stop = int(found[0]), 2 + min(int(found[1]), room)
        found = found[2:stop] if stop <= _FIRST_READ else self._suspects[2:stop].get()
        if len(found) > count:  # the greatest bounds, and the earliest of equals
            found = found[np.argpartition(found ^ np.uint64(2**32 - 1), -count)[-count:]]
        windows: Ints = np.sort(found.astype(np.uint32)).astype(np.int64)
        return windows + start

    def nearest(self, starts: Ints, levels: Floats, since: int) -> Neighbors:
        start, launch = self._points.start, self._kernels.launch
        since = max(since - start, 0)
        queries = self._queries(starts, levels, _NOTHING_FOUND, NO_NEIGHBOR)
        tiles, warps = (self._count - since) // _TILE + 2, BLOCK // WARP
        each = warps * -(-tiles // (warps * max(min(_MOST_BLOCKS // len(starts), 65535), 1)))
        arguments = self._search, queries
        launch("scan_tiles", len(starts) * BLOCK, *arguments, since, each, layers=-(-tiles // each))
        launch("name_neighbors", len(starts) * WARP, *arguments, len(starts), since)
        found = queries.get().view(_QUERY)
        neighbors, distances = found["neighbor"].copy(), found["distance"].copy()

        # The host has the last word on what might win, short of undoing the search.
        points, length, normalize = self._points.values, self._length, self._settings.normalize
        for k in np.flatnonzero((distances >= levels) & (distances < np.inf)).tolist():
            a, b = points[starts[k] - start :][:length], points[neighbors[k] :][:length]
            distances[k] = max(window_distance(a, b, normalize), levels[k])
        return Neighbors(np.where(distances < np.inf, neighbors + start, NO_NEIGHBOR), distances)

    def adopt(self, starts: Ints, levels: Floats, found: Neighbors) -> None:
        queries = self._queries(starts, levels, found.distances, found.starts - self._points.start)
        threads = 2 * WARP * len(starts)
        self._kernels.launch("adopt_witnesses", threads, self._search, queries, len(starts))

    def _queries(
        self, starts: Ints, levels: Floats, distances: Floats, neighbors: Ints | int
    ) -> DeviceArray:
        queries = np.empty(len(starts), _QUERY)
        queries["window"], queries["level"] = starts - self._points.start, levels
        queries["distance"], queries["neighbor"] = distances, neighbors
        on_device = spillable(4 * len(starts), np.int64)
        on_device.set(queries.view(np.int64))
        return on_device
