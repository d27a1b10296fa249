"""The four searches on a GPU, and on 1, 4 and 16 CPU cores of the same machine.

Transfers are timed, and compiling is not. Without a GPU this suite says so and times nothing.
"""

import math
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import shapewatch as sw
from harness import random_walk, real_series, show, wall_seconds, white_noise
from shapewatch.kernels import auto
from shapewatch.kernels.cuda.probe import why_unusable

LENGTHS = range(64, 129)
Job = Callable[..., Any]

_MATCH = partial(sw.match, query=random_walk(1024, seed=1), band=0.5)
_SNIPPETS = partial(sw.snippets, length=240)
# By name: the job, its series, the points from which `auto` takes the GPU, and the CPU's threads.
_FIRST_JOBS: dict[str, tuple[Job, Callable[[int], np.ndarray], int, tuple[int, ...]]] = {
    "discords": (partial(sw.discords, lengths=LENGTHS), random_walk, auto.DISCORD_POINTS, (16, 4)),
    "match, walk": (_MATCH, random_walk, auto.DTW_CELLS // 1024**2, (16, 4)),
    "match, noise": (_MATCH, white_noise, auto.DTW_CELLS // 1024**2, (16,)),
    "snippets": (_SNIPPETS, random_walk, math.isqrt(2 * auto.PROFILE_CELLS), (16, 4)),
}


def on_gpu(label: str, job: Job, at_most: float | None = None, repeats: int = 3) -> float:
    if repeats > 1:  # the long jobs come after others that compile their kernels
        job(device="cuda")
    seconds = wall_seconds(lambda: job(device="cuda"), repeats)
    show(f"{label}: GPU", 1000 * seconds, "ms", at_most=at_most and 1000 * at_most)
    return seconds


def on_cores(job: Job, counts: tuple[int, ...] = (16, 4, 1), repeats: int = 3) -> float:
    """Show the CPU's times, and return the one on most cores."""
    seconds = {}
    for count in counts:
        on_cpu = partial(job, device="cpu", threads=count)
        seconds[count] = wall_seconds(on_cpu, repeats if count == counts[0] else 1)
        show(f"  {count} CPU cores", 1000 * seconds[count], "ms")
    if 1 in seconds:
        show(f"  {counts[0]} cores against 1", seconds[1] / seconds[counts[0]])
    return seconds[counts[0]]


def long_ecg(count: int) -> np.ndarray:
    """Return the 650,000-point ECG, resampled: repeating it would leave no discord to find."""
    ecg = real_series("series/ecg_mitdb100_650k.txt")
    return np.interp(np.linspace(0, len(ecg) - 1, count), np.arange(len(ecg)), ecg)


def discords() -> None:
    """lengths 64:128."""
    cases = [
        ("EEG, 180,204 points", real_series("series/eeg.txt"), 0.15, (16, 4, 1)),
        ("random walk, 2,000,000", random_walk(2_000_000), 0.5, (16, 4, 1)),
        ("ECG, 650,000", real_series("series/ecg_mitdb100_650k.txt"), None, (16,)),
        ("ECG resampled to 2,000,000", long_ecg(2_000_000), 0.5, ()),
        ("white noise, 200,000", white_noise(200_000), None, (16,)),
        ("white noise, 2,000,000", white_noise(2_000_000), None, ()),
    ]
    for label, series, target, cores in cases:
        job = partial(sw.discords, series, LENGTHS)
        on_gpu(label, job, target, repeats=3 if target else 1)
        if cores:
            on_cores(job, cores)


def match() -> None:
    """the best match in a random walk."""
    series = random_walk(100_000_000)
    job = partial(sw.match, series, random_walk(128, seed=1), band=0.1)
    on_gpu("100,000,000 points, m = 128, band 0.1", job, 0.15)
    on_cores(job)
    for seed in range(1, 5):  # the kernel was tuned on the first and the last
        query = random_walk(512, seed)
        job = partial(sw.match, series[:10_000_000], query, band=0.5)
        gpu = on_gpu(f"10,000,000 points, m = 512, band 0.5, query {seed}", job, repeats=7)
        cores = on_cores(job, (16, 4, 1) if seed == 1 else (16,), repeats=7)
        show("  GPU against 16 cores", cores / gpu, at_least=3)


def snippets() -> None:
    """m = 240, ECG."""
    ecg = real_series("series/koski_ecg.txt")
    job = partial(sw.snippets, ecg, 240)
    on_gpu("100,000 points", job, 0.05)
    on_cores(job)
    on_gpu("1,000,000 points", partial(sw.snippets, long_ecg(10**6), 240), 6, repeats=1)


def join() -> None:
    """ECG of 50,000 points against 50,000, with a threshold that keeps 1,000 pairs."""
    a, b = real_series("series/koski_ecg.txt").reshape(2, -1)
    threshold = np.sort(sw.join(a, b, top=3000, device="cuda").distance)[999]
    job = partial(sw.join, a, b, threshold=threshold)
    on_gpu(f"{len(job(device='cuda')):,} pairs", job, 0.05)
    on_cores(job)


def thresholds() -> None:
    """the smallest jobs that `auto` gives the GPU, each as the first job of a process."""
    for search, (*_, counts) in _FIRST_JOBS.items():
        for device, threads in ("cuda", 16), *(("cpu", count) for count in counts):
            command = [sys.executable, __file__, search, device, str(threads)]
            seconds = float(subprocess.check_output(command))
            show(f"{search}: {device}, {threads} threads", 1000 * seconds, "ms")


def first_job(search: str, device: str, threads: int) -> float:
    job, make, size, _ = _FIRST_JOBS[search]
    series = make(size)
    job(series[:2000], device="cpu")  # numba starts in any case
    return wall_seconds(lambda: job(series, device=device, threads=threads), 1)


def absent() -> None:
    """not timed."""
    print(why_unusable(0))


if __name__ == "__main__":
    print(first_job(sys.argv[1], sys.argv[2], int(sys.argv[3])))
else:
    PARTS = [absent] if why_unusable(0) else [discords, match, snippets, join, thresholds]
