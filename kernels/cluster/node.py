"""What the ranks on one machine share: its cores, its GPUs, and one copy of the points."""

import mmap
import os
import tempfile
from pathlib import Path
from typing import IO

import numpy as np
from mpi4py import MPI

from shapewatch.kernels.arrays import Floats
from shapewatch.kernels.cpu.pool import usable_cores
from shapewatch.kernels.devices import gpu_count, open_local
from shapewatch.kernels.protocol import Backend

_MEMORY_FOLDER = Path("/dev/shm")


class Node:
    """This rank's machine. Making one is collective."""

    def __init__(self, comm: MPI.Intracomm) -> None:
        local = comm.Split_type(MPI.COMM_TYPE_SHARED, comm.rank)
        self.place, self.ranks = local.rank, local.size
        # The first rank of each node takes in points for all of it.
        self.leaders = comm.Split(MPI.UNDEFINED if self.place else 0, comm.rank)

        # Ranks that may run on the same cores start their lists of cores alike.
        lowest = min(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 0
        gathered = np.empty((local.size, 2), np.int64)
        local.Allgather(np.array([comm.rank, lowest], np.int64), gathered)
        local.Free()
        self.leader = int(gathered[0, 0])
        self.cores = max(usable_cores() // int(np.count_nonzero(gathered[:, 1] == lowest)), 1)

    def open_backend(self, device: str, threads: int | None) -> Backend:
        """Return a backend on this rank's share of the cores, and on its GPU."""
        if device == "auto":
            device = f"auto:{self.place}"  # counting the GPUs would start CUDA, perhaps in vain
        elif device == "cuda" and self.place:
            device = f"cuda:{self.place % max(gpu_count(), 1)}"
        return open_local(device, threads or self.cores)


class SharedArray:
    """An array that all ranks of a node map. Each step must be done on all before the next.

    MPI's shared windows would do, but are freed only collectively, and running out of them or of
    memory kills the job. This is a file without a name, which goes with its last user.
    """

    def __init__(self) -> None:
        self.values: Floats = np.empty(0)
        self._file: IO[bytes] | None = None

    def create(self, count: int) -> str:
        """On the node's leader, make the file and return its name."""
        folder = _MEMORY_FOLDER if _MEMORY_FOLDER.is_dir() else None
        self._file = tempfile.NamedTemporaryFile(prefix="shapewatch-", dir=folder)  # noqa: SIM115
        self._file.truncate(8 * count)
        return self._file.name

    def attach(self, name: str) -> None:
        with Path(name).open("r+b") as file:
            self.values = np.frombuffer(mmap.mmap(file.fileno(), 0))

    def commit(self) -> None:
        """Drop the name, and claim the memory now: to run out on a write would be a bus error."""
        if not self._file:
            return
        file, self._file = self._file, None
        with os.fdopen(os.dup(file.fileno())) as nameless:
            file.close()
            try:
                if hasattr(os, "posix_fallocate"):
                    os.posix_fallocate(nameless.fileno(), 0, self.values.nbytes)
            except OSError as error:
                raise MemoryError(
                    f"{Path(file.name).parent} has no room for the {self.values.nbytes / 1e6:,.0f} "
                    "MB of points that the ranks share; enlarge it (docker: --shm-size)"
                ) from error
