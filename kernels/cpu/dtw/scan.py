"""The DTW scan on the CPU."""

import numpy as np

from shapewatch.kernels import progress
from shapewatch.kernels.arrays import Ints
from shapewatch.kernels.cpu.dtw.blocks import scan_blocks, suits_blocks
from shapewatch.kernels.cpu.dtw.pieces import Candidates, Cutoffs
from shapewatch.kernels.cpu.dtw.rounds import SiftingScan
from shapewatch.kernels.cpu.dtw.settle import Job
from shapewatch.kernels.cpu.dtw.sift import (
    FLAT,
    FOUND,
    MISSING,
    PIECE,
    Workspace,
    make_workspace,
    sift,
)
from shapewatch.kernels.protocol.dtw import Hits, Queries, Request, ScanSettings

# Workspaces outlive a scan, so that a thousand operators share a few and none pays for new pages.
# Unnormalised ones are kept apart, as they count on means of 0 and scales of 1.
_USUAL_LENGTH = 2048
_CELLS_WORTH_SEEDS = 2e8  # were none pruned
_idle: dict[bool, list[Workspace]] = {True: [], False: []}


class CpuDtwScan(SiftingScan):
    def __init__(self, settings: ScanSettings, threads: int) -> None:
        super().__init__(settings)
        self.workers = threads

    def _search(self, job: Job, request: Request) -> list[Hits]:
        if suits_blocks(job.queries, request):
            return scan_blocks(self, job, request)
        return super()._search(job, request)

    def _seeding_pays(self, queries: Queries, top: int, windows: int) -> bool:
        return bool(top * windows * float(queries.cells.max()) > _CELLS_WORTH_SEEDS)

    def sift(self, job: Job, pieces: Ints, cutoffs: Cutoffs) -> Candidates:
        longest = int(job.queries.lengths.max())
        idle = _idle[job.normalize] if longest <= _USUAL_LENGTH else []
        try:
            work = idle.pop()
        except IndexError:
            work = make_workspace(max(longest, _USUAL_LENGTH))

        state, places, estimates = work.state, [], []
        state.fill(0)
        work.stacks.credits.fill(0)
        while state[PIECE] < len(pieces):
            progress.check()
            sift(job, pieces, cutoffs, work)
            places.append(work.found[: state[FOUND]].copy())
            estimates.append(work.estimates[: state[FOUND]].copy())
        missing, flat = int(state[MISSING]), int(state[FLAT])
        idle.append(work)

        piece, start = np.concatenate(places).T
        order = (piece * len(job.points) + start).argsort(kind="stable")
        return Candidates(
            piece[order], start[order], np.concatenate(estimates)[order], missing, flat
        )
