"""Whether a GPU can be used, and if not, what to install or free."""

import functools
import os

_LEAST_FREE = 256 * 2**20


@functools.cache
def _count() -> tuple[int, str]:
    try:
        import cupy
    except ImportError:
        return 0, "CuPy is not installed; install shapewatch with its cuda12 or cuda13 extra"
    try:
        return cupy.cuda.runtime.getDeviceCount(), ""
    except RuntimeError as error:
        return 0, f"CUDA finds no usable GPU ({error}); check the NVIDIA driver with nvidia-smi"


if hasattr(os, "register_at_fork"):  # a child cannot use the CUDA that its parent started
    os.register_at_fork(after_in_child=_count.cache_clear)


def gpu_count() -> int:
    return _count()[0]


def why_unusable(number: int) -> str:
    """Start CUDA on a GPU, and return what stands in the way of using it, if anything."""
    count, reason = _count()
    if number >= count:
        return reason or f"there is no GPU {number}: CUDA finds {count}, numbered from 0"
    import cupy

    from shapewatch.kernels.cuda.gpu import free_bytes

    try:
        with cupy.cuda.Device(number):
            cupy.cuda.nvrtc.getVersion()
            free = free_bytes()
    except (RuntimeError, ImportError, OSError) as error:
        return f"GPU {number} cannot start ({error}); free its memory, or mend the CUDA install"
    if free < _LEAST_FREE:
        return f"GPU {number} has only {free >> 20} MiB free; free at least {_LEAST_FREE >> 20} MiB"
    return ""
