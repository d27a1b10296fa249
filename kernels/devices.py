"""Choosing the backend for an operator's `device`, `threads` and `comm`."""

import re
from typing import Any

from shapewatch.kernels.auto import AutoBackend
from shapewatch.kernels.cluster import find_team
from shapewatch.kernels.cpu.backend import CpuBackend
from shapewatch.kernels.cuda.probe import gpu_count, why_unusable
from shapewatch.kernels.protocol import Backend

__all__ = ["gpu_count", "open_backend", "open_local"]


def open_backend(device: str, threads: int | None, comm: Any) -> Backend:
    """Return the backend to compute on. Nothing is compiled until it is used."""
    team = find_team(comm)
    if team is None or team.size == 1:
        return open_local(device, threads)
    from shapewatch.kernels.cluster.backend import ClusterBackend

    return ClusterBackend(team, device, threads)


def open_local(device: str, threads: int | None) -> Backend:
    if device == "cpu":
        return CpuBackend(threads)
    if not (named := re.fullmatch(r"(auto|cuda)(?::(\d{1,4}))?", str(device))):
        raise ValueError(f"device must be 'auto', 'cpu', 'cuda' or 'cuda:N', not {device!r}")
    number = int(named[2] or 0)
    if named[1] == "auto":
        return AutoBackend(threads, number)
    if reason := why_unusable(number):
        raise ValueError(f"device {device!r} cannot be used: {reason}")
    from shapewatch.kernels.cuda.backend import CudaBackend

    return CudaBackend(number, threads)
