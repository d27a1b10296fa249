"""The GPU's `ProfileEngine`."""

from types import ModuleType
from typing import Any

import cupy
import numpy as np

from shapewatch.kernels.arrays import Ints, Span, ramps
from shapewatch.kernels.cuda.gpu import (
    BLOCK,
    WARP,
    DeviceArray,
    Kernels,
    Mirror,
    as_struct,
    free_bytes,
    resident_warps,
    spillable,
)
from shapewatch.kernels.profile_planning import (
    greatest_fall,
    rescaling,
    sound_runs,
    zero_distance,
)
from shapewatch.kernels.protocol.profiles import ProfileSettings

_SHARE_OF_FREE_MEMORY = 0.5
_WARPS_A_PROCESSOR = 24
_TASKS_A_WARP = 8
_STRIPE = 8
_COLUMNS_A_SHARE = 8192


class CudaProfileEngine:
    arrays: ModuleType = cupy
    cells_at_once = 1 << 35

    def __init__(self, settings: ProfileSettings, threads: int) -> None:
        rows = -(-settings.width // WARP)
        self._settings = settings
        self._kernels = Kernels("profiles", ROWS=rows)
        self._mirror = Mirror(threads)
        self._columns = settings.width + -(-settings.width // _STRIPE) + 2 * WARP
        self._floats_a_thread = rows * self._columns

        memory = settings.memory or int(_SHARE_OF_FREE_MEMORY * free_bytes())
        memory = min(memory, free_bytes())
        workspace = 4 * BLOCK * self._floats_a_thread
        # One block's workspace is taken in any case, so that a budget that suits the CPU will do.
        affordable = max(memory // (2 * workspace * settings.sharers), 1)
        blocks = min(resident_warps(_WARPS_A_PROCESSOR) * WARP // BLOCK, affordable)
        self._threads = blocks * BLOCK
        self.budget = max(memory - blocks * workspace * settings.sharers, memory // 2)

    def to_host(self, array: DeviceArray) -> Any:
        return array.get()

    def load(self, points: Span) -> None:
        size, inner = len(points.values), self._settings.inner
        self._start, self._runs = points.start, sound_runs(points.values, self._settings.length)
        self._points = spillable(size, np.float64)
        cupy.multiply(self._mirror.update(points), rescaling(points.values), out=self._points)
        count = size - inner + 1
        self._inners = spillable(6 * count, np.float64)
        for kernel in ("describe_inner", "slide_terms"):
            self._kernels.launch(kernel, count, self._points, count, inner, self._inners)

    def compute(
        self, segments: Ints, windows: range, out: DeviceArray, rows: Ints, column: int
    ) -> None:
        settings, first = self._settings, windows.start - self._start
        runs = self._runs.clip(first, first + len(windows))
        sizes = runs[:, 1] - runs[:, 0]
        if sizes.sum() < len(windows):
            out[rows, column : column + len(windows)] = np.nan
        # A task warms up for `width` columns, so it is as long as keeping all warps busy allows.
        tasks = _TASKS_A_WARP * self._threads // WARP
        longest = max(len(segments) * len(windows) // tasks, 2 * settings.width)
        counts = -(-sizes // longest)
        runs = np.repeat(runs, counts, axis=0)
        runs[:, 0] += longest * ramps(counts)
        runs[:, 1] = np.minimum(runs[:, 1], runs[:, 0] + longest)

        threads = min(self._threads, -(-len(segments) * len(runs) * WARP // BLOCK) * BLOCK)
        gaps = cupy.empty(threads * self._floats_a_thread, np.float32)
        starts = cupy.asarray(segments - self._start)
        places = cupy.asarray(rows * out.shape[1] + column - first)
        table, next_task = cupy.asarray(runs), cupy.zeros(1, np.uint64)
        zero = zero_distance(settings) ** 2 / (2 * settings.inner)
        shape = settings.inner, settings.width, settings.rank, greatest_fall(settings), zero
        work = starts, places, len(segments), table, len(runs), next_task
        sweep = as_struct(self._points, self._inners, *shape, *work, out, gaps, self._columns)
        self._kernels.launch("sweep", threads, sweep)
        cupy.cuda.get_current_stream().synchronize()  # so that progress and Ctrl-C keep up

    def areas(self, profiles: DeviceArray, cover: DeviceArray) -> DeviceArray:
        rows, columns = profiles.shape
        shares = -(-columns // _COLUMNS_A_SHARE)
        sums = cupy.empty((rows, shares))
        arguments = cupy.ascontiguousarray(profiles), rows, columns, cover, shares, sums
        self._kernels.launch("sum_areas", sums.size * WARP, *arguments)
        return sums.sum(axis=1)

    def summarize(self, profiles: DeviceArray, block: int) -> DeviceArray:
        summary = cupy.empty((3, len(profiles), profiles.shape[1] // block), np.float32)
        blocks = summary.size // 3
        self._kernels.launch("summarize", blocks, profiles, blocks, block, summary)
        return summary
