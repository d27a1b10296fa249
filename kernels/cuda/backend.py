"""The CUDA backend."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import cupy

from shapewatch.kernels.cpu.backend import CpuBackend
from shapewatch.kernels.profile_matrix import ProfileMatrix
from shapewatch.kernels.protocol.dtw import DtwScan, ScanSettings
from shapewatch.kernels.protocol.neighbors import NeighborSearch, NeighborSettings
from shapewatch.kernels.protocol.profiles import ProfileSettings, ProfileStore

Primitive = TypeVar("Primitive")


class CudaBackend(CpuBackend):
    """Alerts stay on the CPU, where a point costs less than launching a kernel would."""

    def __init__(self, number: int, threads: int | None) -> None:
        super().__init__(threads)
        self._number = number

    def neighbor_search(self, settings: NeighborSettings) -> NeighborSearch:
        from shapewatch.kernels.cuda.neighbors import CudaNeighborSearch

        return self._make(lambda: CudaNeighborSearch(settings, self.threads))

    def dtw_scan(self, settings: ScanSettings) -> DtwScan:
        from shapewatch.kernels.cuda.dtw import CudaDtwScan

        return self._make(lambda: CudaDtwScan(settings, self.threads))

    def profile_store(self, settings: ProfileSettings) -> ProfileStore:
        from shapewatch.kernels.cuda.profiles import CudaProfileEngine

        return self._make(
            lambda: ProfileMatrix(settings, CudaProfileEngine(settings, self.threads))
        )

    def _make(self, make: Callable[[], Primitive]) -> Primitive:
        return cast(Primitive, _OnGpu(_on_gpu(self._number, make), self._number))


class _OnGpu:
    """Runs a primitive's methods on its own GPU, whichever is current in the calling thread."""

    def __init__(self, primitive: Any, number: int) -> None:
        self._primitive, self._number = primitive, number

    def __getattr__(self, name: str) -> Any:
        member = getattr(self._primitive, name)
        return functools.partial(_on_gpu, self._number, member) if callable(member) else member


def _on_gpu(number: int, call: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    try:
        with cupy.cuda.Device(number):
            return call(*arguments, **keywords)
    except cupy.cuda.memory.OutOfMemoryError as error:
        raise MemoryError(f"GPU {number} is full; free its memory, or use device='cpu'") from error
    except cupy.cuda.compiler.CompileException as error:
        raise RuntimeError(f"CUDA cannot compile for GPU {number}: {error}") from error
