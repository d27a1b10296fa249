"""The DTW scan on the GPU."""

import cupy
import numpy as np

from shapewatch.kernels import progress
from shapewatch.kernels.arrays import Ints, Span
from shapewatch.kernels.cpu.dtw.pieces import BEGIN, END, Candidates, Cutoffs
from shapewatch.kernels.cpu.dtw.plan import Plan
from shapewatch.kernels.cpu.dtw.rounds import SiftingScan
from shapewatch.kernels.cpu.dtw.settle import Job
from shapewatch.kernels.cuda.gpu import (
    BLOCK,
    WARP,
    DeviceArray,
    Kernels,
    as_struct,
    free_bytes,
    resident_warps,
    spillable,
    upload,
    upload_together,
)
from shapewatch.kernels.protocol.dtw import Hits, Queries, Request, ScanSettings

_WARPS_A_PROCESSOR = 16
_USUAL_CANDIDATES = 1 << 18
_CELLS_A_LAUNCH = 1 << 42  # were none pruned; so that Ctrl-C is prompt
_MOST_SETTLERS = 3  # waking more takes longer than a batch's confirmations
_PLACE_BITS = 40
_TALLY = 3  # words
_COLUMNS = 4  # to a step, as in dtw.cu


class CudaDtwScan(SiftingScan):
    first_batch = 32  # fewer would leave most of the GPU idle
    batch_windows = 1 << 25

    def __init__(self, settings: ScanSettings, threads: int) -> None:
        super().__init__(settings)
        self._threads, self.settlers = threads, min(threads, _MOST_SETTLERS)
        self._kernels = Kernels("dtw")
        self._warps = resident_warps(_WARPS_A_PROCESSOR)
        self._uploaded: tuple[Plan, DeviceArray, list[int]] | None = None

    def scan(self, points: Span, queries: Queries, request: Request) -> Hits:
        self._points: DeviceArray = None
        try:
            return super().scan(points, queries, request)
        finally:
            self._points = None

    def sift(self, job: Job, pieces: Ints, cutoffs: Cutoffs) -> Candidates:
        turns, room = pieces[:, END].argsort(kind="stable"), _USUAL_CANDIDATES
        while True:
            found = spillable(2 * room, np.int64)
            count, missing, flat = self._filter(job, pieces[turns], cutoffs, found)
            if count <= room:
                break
            room = count
        places, estimates = found[: 2 * count].get().reshape(-1, 2).T
        turn, index = np.divmod(places, 1 << _PLACE_BITS)
        order = np.argsort(turns[turn] << _PLACE_BITS | index)
        estimate = estimates[order].view(np.float64).astype(np.float32)
        return Candidates(turns[turn[order]], index[order], estimate, missing, flat)

    def _filter(self, job: Job, pieces: Ints, cutoffs: Cutoffs, found: DeviceArray) -> list[int]:
        """Count the candidates, missing and flat windows, and list the first as far as they fit.

        Pieces are in order of their end, so that the first can start while points are on their way.
        """
        if is_first := self._points is None:
            self._points = spillable(len(job.points), np.float64)
        longest = int(job.queries.lengths.max())
        groups = -(-int((pieces[:, END] - pieces[:, BEGIN]).max()) // WARP)  # of a piece
        steps = -(-longest // _COLUMNS)
        warps = min(self._warps, groups * len(pieces), free_bytes() // (16 * WARP * longest))
        threads = max(warps * WARP // BLOCK, 1) * BLOCK
        at_once = max(_CELLS_A_LAUNCH // (WARP * int(job.queries.cells.max())), warps, 1)

        state, addresses = upload_together(np.zeros(_TALLY, np.int64), cutoffs.distance, pieces)
        work = self._points, *addresses, job.normalize, cutoffs.best_only
        scan = as_struct(*work, *self._plan(job), found, len(found) // 2, steps)
        is_open, begun = cutoffs.best_only and cutoffs.distance.max() == np.inf, 0

        def start_on(points: int) -> None:
            nonlocal begun
            is_all = points == len(job.points)
            ready = len(pieces) if is_all else int(pieces[:, END].searchsorted(points - longest))
            count = ready - begun
            scratch = cupy.empty((threads * steps + WARP) * _COLUMNS, np.float32)
            for first in range(0, count * groups, at_once):
                if first:
                    cupy.cuda.get_current_stream().synchronize()
                    progress.check()
                scratch.data.memset_async(0, 8)
                batch = begun, count, first, min(first + at_once, count * groups)
                opens = int(is_open and not begun and not first)
                self._kernels.launch("sift", threads, scan, scratch, *batch, opens)
            begun = ready

        if is_first:
            upload(job.points, self._points, self._threads, start_on)
        else:
            start_on(len(job.points))
        words = state[: 8 * (_TALLY + len(cutoffs.distance))].get().view(np.int64)
        np.minimum(cutoffs.distance, words[_TALLY:].view(np.float64), out=cutoffs.distance)
        return [int(word) for word in words[:_TALLY]]

    def _plan(self, job: Job) -> list[int]:
        """Return the addresses on the GPU of what the kernel needs to know of the queries."""
        if not self._uploaded or self._uploaded[0] is not job.plan:
            plan, queries = job.plan, job.queries
            shapes = queries.offsets, queries.radius, plan.shape, plan.lower, plan.upper
            bounds = plan.probe_start, plan.probe_size, plan.corner
            units = plan.center, plan.scale, plan.slack, plan.margin
            self._uploaded = plan, *upload_together(*shapes, *bounds, *units)
        return self._uploaded[2]
