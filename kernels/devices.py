"""Choosing the backend for an operator's `device`, `threads` and `comm`."""

from typing import Any

from shapewatch.kernels.cpu.backend import CpuBackend
from shapewatch.kernels.protocol import Backend


def open_backend(device: str, threads: int | None, comm: Any) -> Backend:
    """Return the backend to compute on. Nothing is compiled or started until it is used."""
    if device not in ("auto", "cpu"):
        raise ValueError(f"device must be 'auto' or 'cpu', not {device!r}")
    if comm is not None:
        raise ValueError("comm must be None: searches run in one process")
    return CpuBackend(threads)
