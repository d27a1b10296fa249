"""The DTW scan on the CPU."""

import numpy as np

from shapewatch.kernels.arrays import Ints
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
from shapewatch.kernels.protocol.dtw import ScanSettings


class CpuDtwScan(SiftingScan):
    def __init__(self, settings: ScanSettings, threads: int) -> None:
        super().__init__(settings)
        self.workers = threads
        self._idle: list[tuple[int, Workspace]] = []  # with the longest query each has room for

    def sift(self, job: Job, pieces: Ints, cutoffs: Cutoffs) -> Candidates:
        longest = int(job.queries.lengths.max())
        try:
            room, work = self._idle.pop()
        except IndexError:
            room = 0
        if room < longest:
            room, work = longest, make_workspace(longest)

        state, places, estimates = work.state, [], []
        state.fill(0)
        while state[PIECE] < len(pieces):
            sift(job, pieces, cutoffs, work)
            places.append(work.found[: state[FOUND]].copy())
            estimates.append(work.estimates[: state[FOUND]].copy())
        missing, flat = int(state[MISSING]), int(state[FLAT])
        self._idle.append((room, work))

        piece, start = np.concatenate(places).T
        order = np.argsort(piece * len(job.points) + start, kind="stable")
        return Candidates(
            piece[order], start[order], np.concatenate(estimates)[order], missing, flat
        )
