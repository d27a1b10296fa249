"""The backend for `device="auto"`: the CPU, until a job is large enough to pay for CUDA."""

import functools
from collections.abc import Callable
from typing import Generic, TypeVar

import numpy as np

from shapewatch.kernels.arrays import Floats, Floats32, Ints, Span
from shapewatch.kernels.cpu.backend import CpuBackend
from shapewatch.kernels.cuda.probe import gpu_count, why_unusable
from shapewatch.kernels.protocol import Backend
from shapewatch.kernels.protocol.dtw import DtwScan, Hits, Queries, Request, ScanSettings
from shapewatch.kernels.protocol.neighbors import Floor, Neighbors, NeighborSearch, NeighborSettings
from shapewatch.kernels.protocol.profiles import ProfileSettings, ProfileStore

Primitive = TypeVar("Primitive")
Outcome = TypeVar("Outcome")

# Sizes from which the GPU is likely to repay starting CUDA: docs/gpu.md.
DISCORD_POINTS = 500_000
DTW_CELLS = 10**12
PROFILE_CELLS = 10**10
WIDEST_PROFILE = 1024  # inner windows; more no longer fit a warp's registers


class AutoBackend(CpuBackend):
    def __init__(self, threads: int | None, number: int = 0) -> None:
        super().__init__(threads)
        self._number = number

    def neighbor_search(self, settings: NeighborSettings) -> NeighborSearch:
        return _AutoNeighborSearch(self, lambda backend: backend.neighbor_search(settings))

    def dtw_scan(self, settings: ScanSettings) -> DtwScan:
        return _AutoDtwScan(self, lambda backend: backend.dtw_scan(settings))

    def profile_store(self, settings: ProfileSettings) -> ProfileStore:
        if settings.width > WIDEST_PROFILE:
            return super().profile_store(settings)
        return _AutoProfileStore(self, settings)

    def gpu(self) -> Backend | None:
        number = self._number % max(gpu_count(), 1)  # ranks on a node take its GPUs in turn
        if why_unusable(number):
            return None
        from shapewatch.kernels.cuda.backend import CudaBackend

        return CudaBackend(number, self.threads)


class _Either(Generic[Primitive]):
    """A primitive on each side. Either can take over, as both hold only what the points rebuild."""

    def __init__(self, backend: AutoBackend, make: Callable[[Backend], Primitive]) -> None:
        self._backend, self._make = backend, make
        self._cpu = self._chosen = make(CpuBackend(backend.threads))

    @functools.cached_property
    def _gpu(self) -> Primitive | None:
        gpu = self._backend.gpu()
        return self._make(gpu) if gpu else None

    def _start(self, large: bool, call: Callable[[Primitive], Outcome]) -> Outcome:
        """Choose the side with a job's first call, which is the one that allocates."""
        try:
            if large and self._gpu:
                self._chosen = self._gpu
                return call(self._chosen)
        except (MemoryError, RuntimeError):  # CUDA's own errors are the latter
            self._gpu = None
        self._chosen = self._cpu
        return call(self._chosen)


class _AutoNeighborSearch(_Either[NeighborSearch]):
    width = 1

    def begin(self, points: Span, again: bool) -> None:
        self._start(len(points.values) >= DISCORD_POINTS, lambda side: side.begin(points, again))
        self.width = self._chosen.width

    def focus(self, length: int) -> tuple[int, int]:
        return self._chosen.focus(length)

    def suspects(self, floor: Floor, count: int) -> Ints:
        return self._chosen.suspects(floor, count)

    def nearest(self, starts: Ints, levels: Floats, since: int) -> Neighbors:
        return self._chosen.nearest(starts, levels, since)

    def adopt(self, starts: Ints, levels: Floats, found: Neighbors) -> None:
        self._chosen.adopt(starts, levels, found)


class _AutoDtwScan(_Either[DtwScan]):
    def scan(self, points: Span, queries: Queries, request: Request) -> Hits:
        windows = np.maximum(request.stop - request.first, 0).astype(np.float64)
        cells = (windows * queries.cells).sum()
        large = cells >= DTW_CELLS * request.share
        return self._start(large, lambda side: side.scan(points, queries, request))


class _AutoProfileStore(_Either[ProfileStore]):
    def __init__(self, backend: AutoBackend, settings: ProfileSettings) -> None:
        super().__init__(backend, lambda side: side.profile_store(settings))
        self._cells_a_pair = settings.width / settings.length
        self._most_points = 0  # a full history wavers by a segment; the side must not

    def update(self, points: Span) -> None:
        self._most_points = max(self._most_points, len(points.values))
        large = self._most_points**2 * self._cells_a_pair >= PROFILE_CELLS
        self._start(large, lambda side: side.update(points))

    def floors(self, cover: Floats32) -> Floats:
        return self._chosen.floors(cover)

    def areas(self, segments: Ints, cover: Floats32) -> Floats:
        return self._chosen.areas(segments, cover)

    def profile(self, segment: int) -> Floats32:
        return self._chosen.profile(segment)
