"""Launching kernels and moving points. All of it acts on CuPy's current device."""

import functools
import struct
from typing import Any

import cupy
import numpy as np

from shapewatch.kernels.arrays import Floats, Span
from shapewatch.kernels.cpu.pool import parallel_map
from shapewatch.kernels.cuda.sources import OPTIONS, source

DeviceArray = Any

WARP, BLOCK = 32, 128  # threads, as in windows.cuh
_NEVER_SPILLED = 1 << 20  # bytes
_STAGED_POINTS = 1 << 19
_STAGING_THREADS = 8


@functools.cache
def _module(name: str, **constants: int) -> Any:
    return cupy.RawModule(code=source(name, **constants), options=OPTIONS)


class Kernels:
    """The kernels of one .cu file, compiled on first use into CuPy's disk cache."""

    def __init__(self, name: str, **constants: int) -> None:
        self._find = functools.cache(_module(name, **constants).get_function)

    def launch(self, name: str, threads: int, *arguments: Any, layers: int = 1) -> None:
        """Run at least `threads` threads, for each of `layers` values of blockIdx.y."""
        if threads > 0:
            self._find(name)((-(-threads // BLOCK), layers), (BLOCK,), arguments)


def as_struct(*members: DeviceArray | int | float) -> Any:
    """Pack a kernel's struct of pointers, 64-bit integers and doubles. Keep its arrays alive."""
    layout = "".join("d" if isinstance(member, float) else "q" for member in members)
    numbers = (item.data.ptr if isinstance(item, cupy.ndarray) else item for item in members)
    return np.frombuffer(struct.pack(layout, *numbers), [("members", "i8", len(members))])


def free_bytes() -> int:
    """Return how much more this process may allocate, within CuPy's limit if one is set."""
    pool = cupy.get_default_memory_pool()
    free = cupy.cuda.runtime.memGetInfo()[0] + pool.free_bytes()
    return int(min(free, pool.get_limit() - pool.used_bytes()) if pool.get_limit() else free)


def resident_warps(per_processor: int) -> int:
    return int(per_processor * cupy.cuda.Device().attributes["MultiProcessorCount"])


def spillable(count: int, dtype: type[np.generic]) -> DeviceArray:
    """Allocate on the GPU, or else in pinned host memory, which kernels read a tile at a time."""
    size = count * np.dtype(dtype).itemsize
    if size < _NEVER_SPILLED or 2 * size <= free_bytes():
        return cupy.empty(count, dtype)
    pinned = cupy.cuda.alloc_pinned_memory(size)
    memory = cupy.cuda.UnownedMemory(pinned.ptr, size, pinned, cupy.cuda.Device().id)
    return cupy.ndarray(count, dtype, cupy.cuda.MemoryPointer(memory, 0))


def upload(values: Floats, target: DeviceArray, threads: int) -> None:
    """Copy points to the GPU. One thread cannot fill the bus, so several stage large copies."""
    if len(values) <= _STAGED_POINTS or threads == 1:
        target.set(values)
        return
    device, threads = cupy.cuda.Device().id, min(threads, _STAGING_THREADS)
    cupy.cuda.get_current_stream().synchronize()  # earlier kernels may still use the memory
    stream = cupy.cuda.Stream.ptds  # a stream of each thread's own

    def copy_share(share: int) -> None:
        with cupy.cuda.Device(device):
            pinned = np.frombuffer(cupy.cuda.alloc_pinned_memory(8 * _STAGED_POINTS), np.float64)
            for first in range(share * _STAGED_POINTS, len(values), threads * _STAGED_POINTS):
                part = values[first : first + _STAGED_POINTS]
                pinned[: len(part)] = part
                target[first : first + len(part)].set(pinned[: len(part)], stream)
                stream.synchronize()

    parallel_map(copy_share, range(threads), threads)


class Mirror:
    """A ring's points on the GPU. Each point crosses the bus once."""

    def __init__(self, threads: int) -> None:
        self._threads = threads
        self._start, self._points = 0, cupy.empty(0)

    def update(self, points: Span) -> DeviceArray:
        """Return the span on the GPU. Neither of its ends may have moved backward."""
        known = self._points[points.start - self._start :]
        whole = spillable(len(points.values), np.float64)
        whole[: len(known)] = known
        if len(known) < len(whole):
            upload(points.values[len(known) :], whole[len(known) :], self._threads)
        self._start, self._points = points.start, whole  # last, in case of Ctrl-C
        return whole
