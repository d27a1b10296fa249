"""The CPU's profile store: workspaces, and work cut up for threads."""

import math
from collections.abc import Iterator
from types import ModuleType
from typing import Any

import numpy as np

from shapewatch.kernels.arrays import Floats, Floats32, Ints, Span
from shapewatch.kernels.cpu.lanes import LANES
from shapewatch.kernels.cpu.pool import parallel_map
from shapewatch.kernels.cpu.profiles.reductions import sum_areas, summarize_blocks
from shapewatch.kernels.cpu.profiles.sweep import SEEDS, Shape, Workspace, sweep
from shapewatch.kernels.cpu.profiles.windows import Windows, describe
from shapewatch.kernels.profile_matrix import ProfileMatrix
from shapewatch.kernels.profile_planning import (
    greatest_fall,
    rescaling,
    sound_runs,
    zero_distance,
)
from shapewatch.kernels.protocol.profiles import ProfileSettings

DEFAULT_MEMORY = 10**9

_CELLS_A_THREAD = 1 << 28  # in one call
_CELLS_A_TASK = 1 << 18  # fewer are not worth another thread
_TASKS_A_THREAD = 16
_WIDTHS_A_TASK = 8  # a shorter sweep spends too much of its time warming up
_CACHE_LINE = 64


class CpuProfileStore(ProfileMatrix):
    def __init__(self, settings: ProfileSettings, threads: int) -> None:
        super().__init__(settings, CpuProfileEngine(settings, threads))


class CpuProfileEngine:
    arrays: ModuleType = np

    def __init__(self, settings: ProfileSettings, threads: int) -> None:
        inner, width = settings.inner, settings.width
        height = -(-width // LANES) * LANES
        zero = zero_distance(settings) ** 2 / (2 * inner)
        self._shape = Shape(inner, width, height, settings.rank, greatest_fall(settings), zero)
        self._length = settings.length

        memory = settings.memory or DEFAULT_MEMORY
        workspace = 4 * height * (width + 32) + 8 * (width * SEEDS + inner)
        if 2 * workspace > memory:
            raise ValueError(
                f"memory must be at least {2 * workspace:,} bytes for length {settings.length:,} "
                f"and inner {inner:,}, not {memory:,}; raise memory or inner, or downsample"
            )
        self._threads = min(threads, memory // (2 * workspace))
        self.budget = memory - self._threads * workspace
        self.cells_at_once = self._threads * _CELLS_A_THREAD
        self._idle: list[Workspace] = []
        self._history = Span(np.empty(0), 0)

    def to_host(self, array: Any) -> Any:
        return array

    def load(self, points: Span) -> None:
        padded = np.zeros(len(points.values) + 2 * LANES)
        np.multiply(points.values, rescaling(points.values), out=padded[: len(points.values)])
        self._history = Span(padded, points.start)

    def compute(
        self, segments: Ints, windows: range, out: Floats32, rows: Ints, column: int
    ) -> None:
        history, shape, count = self._history.values, self._shape, len(windows)
        points = history[windows.start - self._history.start :]
        runs = sound_runs(points[: count + self._length - 1], self._length)
        if runs.tolist() != [[0, count]]:
            out[rows, column : column + count] = np.nan
        columns = self._describe(points, count + shape.width - 1)
        starts, places = segments - self._history.start, rows * out.shape[1] + column
        flat = out.reshape(-1)

        def run(task: tuple[slice, range]) -> None:
            group, part = task
            try:
                work = self._idle.pop()
            except IndexError:
                work = _new_workspace(shape)
            mine = starts[group], places[group], part.start, part.stop
            sweep(history, points, columns, runs, shape, work, flat, *mine)
            self._idle.append(work)

        parallel_map(run, list(self._tasks(len(segments), count)), self._threads)

    def areas(self, profiles: Floats32, cover: Floats32) -> Floats:
        areas = np.empty(len(profiles))

        def run(rows: range) -> None:
            sum_areas(profiles[rows.start : rows.stop], cover, areas[rows.start :])

        parallel_map(run, _split(len(profiles), self._task_count(profiles.size)), self._threads)
        return areas

    def summarize(self, profiles: Floats32, block: int) -> Floats32:
        summary = np.empty((3, profiles.size // block), np.float32)
        summarize_blocks(profiles, block, summary)
        return summary.reshape(3, len(profiles), -1)

    def _describe(self, points: Floats, count: int) -> Windows:
        windows, inner = Windows.empty(count), self._shape.inner

        def run(vectors: range) -> None:
            first = vectors.start * LANES
            part = Windows(*(field[first:] for field in windows))
            describe(points[first:], inner, len(vectors) * LANES, part)

        parallel_map(
            run, _split(-(-count // LANES), self._task_count(count * inner)), self._threads
        )
        return windows

    def _tasks(self, segments: int, windows: int) -> Iterator[tuple[slice, range]]:
        """Cut a sweep into ever smaller tasks, so that they are few and yet end together."""
        width, first = self._shape.width, 0
        shares = 2 * self._threads if self._threads > 1 else 1
        while first < segments:
            size = max((segments - first) / shares, _CELLS_A_TASK / (windows * width))  # segments
            group = slice(first, first + max(int(size), 1))
            for part in _split(windows, min(int(1 / size), windows // (_WIDTHS_A_TASK * width))):
                yield group, part
            first = group.stop

    def _task_count(self, cells: int) -> int:
        if self._threads == 1:
            return 1
        return min(cells // _CELLS_A_TASK, self._threads * _TASKS_A_THREAD)


def _split(count: int, parts: int) -> list[range]:
    """Cut `range(count)` into about `parts` even pieces, none of them empty."""
    parts = max(min(parts, count), 1)
    return [range(count * part // parts, count * (part + 1) // parts) for part in range(parts)]


def _new_workspace(shape: Shape) -> Workspace:
    width, height = shape.width, shape.height
    lane, vector = np.divmod(np.arange(width, dtype=np.uint32), height // LANES)
    return Workspace(
        rows=Windows.empty(width),
        slots=vector * LANES + lane,
        direct=np.empty(width, np.uint32),
        f=_aligned(height, np.float64, 0),
        g=_aligned(height, np.float64, 0),
        scale=_aligned(height, np.float64, math.nan),
        flatness=_aligned(height, np.float32, 0),
        covariance=_aligned(LANES + height, np.float64, 0),
        seeds=_aligned(width * SEEDS, np.float64, 0),
        deviations=np.empty(shape.inner),
        gaps=_aligned((width + 1) * height, np.float32, math.inf),
        prefix=_aligned(height, np.float32, 0),
        minima=_aligned(2 * height, np.float32, 0),
    )


def _aligned(count: int, dtype: type[np.floating], value: float) -> Any:
    """Return a full array whose vectors do not straddle cache lines."""
    spare = np.full(count + _CACHE_LINE, value, dtype)
    return spare[-spare.ctypes.data % _CACHE_LINE // spare.itemsize :][:count]
