"""The DTW scan on the GPU."""

import cupy
import numpy as np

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
)
from shapewatch.kernels.protocol.dtw import Hits, Queries, Request, ScanSettings

_WARPS_A_PROCESSOR = 16
_USUAL_CANDIDATES = 1 << 18
_CELLS_A_LAUNCH = 1 << 42  # were none pruned; so that Ctrl-C is prompt
_MOST_SETTLERS = 3  # waking more takes longer than a batch's confirmations
_PLACE_BITS = 40
_TALLY = 4  # words


class CudaDtwScan(SiftingScan):
    first_batch = 32  # fewer would leave most of the GPU idle
    batch_windows = 1 << 25

    def __init__(self, settings: ScanSettings, threads: int) -> None:
        super().__init__(settings)
        self._threads, self.settlers = threads, min(threads, _MOST_SETTLERS)
        self._kernels = Kernels("dtw")
        self._warps = resident_warps(_WARPS_A_PROCESSOR)
        self._uploaded: tuple[Plan, list[DeviceArray]] | None = None

    def scan(self, points: Span, queries: Queries, request: Request) -> Hits:
        self._points: DeviceArray = None
        try:
            return super().scan(points, queries, request)
        finally:
            self._points = None

    def sift(self, job: Job, pieces: Ints, cutoffs: Cutoffs) -> Candidates:
        if self._points is None:
            self._points = spillable(len(job.points), np.float64)
            upload(job.points, self._points, self._threads)
        longest = int(job.queries.lengths.max())
        groups = len(pieces) * -(-int((pieces[:, END] - pieces[:, BEGIN]).max()) // WARP)
        warps = min(self._warps, groups, free_bytes() // (16 * WARP * longest))
        threads = max(warps * WARP // BLOCK, 1) * BLOCK
        rows, table = cupy.empty(threads * longest, np.float32), cupy.asarray(pieces)
        at_once = max(_CELLS_A_LAUNCH // (WARP * int(job.queries.cells.max())), warps, 1)

        room = count = _USUAL_CANDIDATES
        while True:
            found, tally = spillable(2 * room, np.int64), cupy.zeros(_TALLY, np.int64)
            limits = cupy.asarray(cutoffs.distance)
            work = self._points, table, len(pieces), job.normalize, cutoffs.best_only
            scan = as_struct(*work, *self._plan(job), limits, tally, found, room, rows, longest)
            for first in range(0, groups, at_once):
                tally.data.memset_async(0, 8)  # the next group
                self._kernels.launch("sift", threads, scan, first, min(first + at_once, groups))
                _, count, missing, flat = tally.get().tolist()
            if cutoffs.best_only:
                np.minimum(cutoffs.distance, limits.get(), out=cutoffs.distance)
            if count <= room:
                break
            room = count

        places, estimates = found[: 2 * count].get().reshape(-1, 2).T
        order = np.argsort(places)
        piece, index = np.divmod(places[order], 1 << _PLACE_BITS)
        estimate = estimates[order].view(np.float64).astype(np.float32)
        return Candidates(piece, index, estimate, missing, flat)

    def _plan(self, job: Job) -> list[DeviceArray]:
        if not self._uploaded or self._uploaded[0] is not job.plan:
            plan, queries = job.plan, job.queries
            lengths = queries.lengths
            keys = np.arange(len(lengths)).repeat(lengths) + plan.dullness
            order = keys.argsort() - queries.offsets[:-1].repeat(lengths)  # for LB_Keogh
            by_point = plan.shape, plan.lower, plan.upper, order
            by_query = plan.center, plan.scale, plan.slack, plan.margin
            arrays = queries.offsets, queries.radius, *by_point, *by_query
            self._uploaded = plan, [cupy.asarray(array) for array in arrays]
        return self._uploaded[1]
