"""Launching kernels and moving points. All of it acts on CuPy's current device."""

import functools
import itertools
import struct
from collections.abc import Callable
from typing import Any

import cupy
import numpy as np
from numpy.typing import NDArray

from shapewatch.kernels.arrays import Floats, Span
from shapewatch.kernels.cpu.bulk import copy_points
from shapewatch.kernels.cuda.sources import OPTIONS, source

DeviceArray = Any

WARP, BLOCK = 32, 128  # threads, as in windows.cuh
_NEVER_SPILLED = 1 << 23  # bytes
_STAGED_POINTS = 1 << 20


@functools.cache
def _module(name: str, **constants: int) -> Any:
    return cupy.RawModule(code=source(name, **constants), options=OPTIONS)


@functools.cache
def _kernel(file: str, name: str, **constants: int) -> Any:
    return _module(file, **constants).get_function(name)


class Kernels:
    """The kernels of one .cu file, compiled on first use into CuPy's disk cache."""

    def __init__(self, file: str, **constants: int) -> None:
        self._find = functools.partial(_kernel, file, **constants)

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


def upload_together(*arrays: NDArray[Any]) -> tuple[DeviceArray, list[int]]:
    """Send small arrays in one copy. Return their bytes, to keep alive, and each one's address."""
    *offsets, size = itertools.accumulate((-(-each.nbytes // 8) * 8 for each in arrays), initial=0)
    packed = np.empty(size, np.uint8)
    for offset, array in zip(offsets, arrays, strict=True):
        packed[offset : offset + array.nbytes] = array.ravel().view(np.uint8)
    on_device = cupy.asarray(packed)
    return on_device, [on_device.data.ptr + offset for offset in offsets]


@functools.cache
def _side_streams(device: int) -> list[Any]:
    """These last, since CuPy reuses memory only on the stream that it was allocated for."""
    return [cupy.cuda.Stream(non_blocking=True) for _ in range(3)]


def upload(
    values: Floats,
    target: DeviceArray,
    threads: int,
    start_on: Callable[[int], None] = lambda sent: None,
) -> None:
    """Copy points to the GPU. Threads fill half of a pinned buffer while the other half is sent.

    `start_on` is told now and then how many are sent, lastly all, and may launch kernels that read
    those. They run beside the copy and each other.
    """
    if len(values) <= _STAGED_POINTS:
        target.set(values)
        start_on(len(values))
        return
    bus, *streams = _side_streams(cupy.cuda.Device().id)
    lanes = itertools.cycle(streams)
    pinned = np.frombuffer(cupy.cuda.alloc_pinned_memory(16 * _STAGED_POINTS), np.float64)
    sent = cupy.cuda.get_current_stream().record()
    bus.wait_event(sent)  # earlier kernels may still use the memory
    try:
        for turn, first in enumerate(range(0, len(values), _STAGED_POINTS)):
            part = values[first : first + _STAGED_POINTS]
            staged = pinned[turn % 2 * _STAGED_POINTS :][: len(part)]
            copy_points(part, staged, threads)
            target[first : first + len(part)].set(staged, bus)
            sent, other_half = bus.record(), sent
            if turn % 2 == 0 or first + len(part) == len(values):
                with next(lanes) as lane:
                    lane.wait_event(sent)
                    start_on(first + len(part))
            other_half.synchronize()
    finally:
        cupy.cuda.Device().synchronize()  # in one call, which Ctrl-C cannot cut short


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
