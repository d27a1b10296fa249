"""The four searches on a GPU, and on 1, 4 and 16 CPU cores of the same machine.

Transfers are timed, and compiling is not. Without a GPU this suite says so and times nothing.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

import shapewatch as sw
from harness import random_walk, real_series, show, wall_seconds, white_noise
from shapewatch.kernels.cuda.probe import why_unusable

LENGTHS = range(64, 129)
Job = Callable[..., Any]


def on_gpu(label: str, job: Job, at_most: float | None = None, repeats: int = 3) -> float:
    if repeats > 1:  # the long jobs come after others that compile their kernels
        job(device="cuda")
    seconds = wall_seconds(lambda: job(device="cuda"), repeats)
    show(f"{label}: GPU", 1000 * seconds, "ms", at_most=at_most and 1000 * at_most)
    return seconds


def on_cores(job: Job, counts: tuple[int, ...] = (16, 4, 1)) -> float:
    """Show the CPU's times, and return the one on most cores."""
    seconds = {}
    for count in counts:
        repeats = 3 if count == counts[0] else 1
        seconds[count] = wall_seconds(functools.partial(job, device="cpu", threads=count), repeats)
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
        job = functools.partial(sw.discords, series, LENGTHS)
        on_gpu(label, job, target, repeats=3 if target else 1)
        if cores:
            on_cores(job, cores)


def match() -> None:
    """the best match in a random walk."""
    series = random_walk(100_000_000)
    job = functools.partial(sw.match, series, random_walk(128, seed=1), band=0.1)
    on_gpu("100,000,000 points, m = 128, band 0.1", job, 0.15)
    on_cores(job)
    job = functools.partial(sw.match, series[:10_000_000], random_walk(512, seed=1), band=0.5)
    gpu = on_gpu("10,000,000 points, m = 512, band 0.5", job)
    show("  GPU against 16 cores", on_cores(job) / gpu, at_least=3)


def snippets() -> None:
    """m = 240, ECG."""
    ecg = real_series("series/koski_ecg.txt")
    job = functools.partial(sw.snippets, ecg, 240)
    on_gpu("100,000 points", job, 0.05)
    on_cores(job)
    on_gpu("1,000,000 points", functools.partial(sw.snippets, long_ecg(10**6), 240), 6, repeats=1)


def join() -> None:
    """ECG of 50,000 points against 50,000, with a threshold that keeps 1,000 pairs."""
    a, b = real_series("series/koski_ecg.txt").reshape(2, -1)
    threshold = np.sort(sw.join(a, b, top=3000, device="cuda").distance)[999]
    job = functools.partial(sw.join, a, b, threshold=threshold)
    on_gpu(f"{len(job(device='cuda')):,} pairs", job, 0.05)
    on_cores(job)


def absent() -> None:
    """not timed."""
    print(why_unusable(0))


PARTS = [absent] if why_unusable(0) else [discords, match, snippets, join]
