"""Match beside wildboar's DTW search, and its streaming, threads and memory."""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import shapewatch as sw
from harness import cpu_seconds, geometric_mean, random_walk, real_series, show, wall_seconds

BANDS = (0.05, 0.1, 0.5, 1)


def workloads() -> dict[str, tuple[np.ndarray, np.ndarray]]:
    ecg, eeg = real_series("series/koski_ecg.txt"), real_series("series/eeg.txt")
    return {
        "walk, m = 128": (random_walk(1_000_000), random_walk(128, seed=1)),
        "walk, m = 512": (random_walk(100_000), random_walk(512, seed=2)),
        "ECG, m = 360": (ecg[:90_000], ecg[95_000:95_360]),
        "EEG, m = 128": (eeg[:170_000], eeg[175_000:175_128]),
    }


def peer() -> None:
    """the best match on one thread, times wildboar's speed"""
    from wildboar.distance import pairwise_subsequence_distance

    def wildboar(series: np.ndarray, query: np.ndarray, band: float, found: list[float]) -> None:
        options = {"metric": "scaled_dtw", "metric_params": {"r": band}}
        found.append(float(pairwise_subsequence_distance(query, series, **options)))

    ratios = []
    for name, (series, query) in workloads().items():
        for band in BANDS:
            ours = partial(sw.match, series, query, band=band, threads=1, device="cpu")
            found = [ours().distance[0]]
            seconds = cpu_seconds(ours)
            ratios.append(cpu_seconds(partial(wildboar, series, query, band, found), 1) / seconds)
            np.testing.assert_allclose(*found, rtol=1e-5)
            show(f"{name}, band {band:.0%}, in {1000 * seconds:.1f} ms", ratios[-1])
    show("geometric mean", geometric_mean(ratios), at_least=50)


def pushes() -> None:
    """pushes of 1,000 points, as a share of one call's throughput"""

    def stream(series: np.ndarray, query: np.ndarray) -> None:
        operator = sw.MatchOperator(query, threads=1, device="cpu")
        for first in range(0, len(series), 1000):
            operator.push(series[first : first + 1000])
        operator.result()

    for name, (series, query) in workloads().items():
        whole = cpu_seconds(partial(sw.match, series, query, threads=1, device="cpu"))
        show(name, whole / cpu_seconds(partial(stream, series, query)), at_least=0.5)


def threads() -> None:
    """a walk of 10,000,000 points, times one thread's speed; needs a quiet machine"""
    from shapewatch.kernels.cpu.pool import usable_cores

    search = partial(sw.match, random_walk(10_000_000), random_walk(512, seed=2), device="cpu")
    alone = wall_seconds(partial(search, threads=1))
    for count, target in ((2, 1.7), (16, 12)):
        if count <= usable_cores():
            show(
                f"{count} threads",
                alone / wall_seconds(partial(search, threads=count)),
                at_least=target,
            )


_MAPPED_SEARCH = """
import re, sys, threading, time
import numpy as np, shapewatch as sw
series = np.load(sys.argv[1], mmap_mode="r")
search = threading.Thread(target=lambda: sw.match(series, series[:128] ** 2, device="cpu"))
search.start()
peak = 0
while search.is_alive():
    peak = max(peak, int(re.search(r"RssAnon:\\s*(\\d+)", open("/proc/self/status").read())[1]))
    time.sleep(0.005)
print(peak / 1000)
"""


def memory() -> None:
    """the process's own memory while it searches a mapped file of 100,000,000 points (Linux)"""
    sw.match(random_walk(1000), random_walk(128), device="cpu")  # compiles
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "walk.npy"
        rows = np.lib.format.open_memmap(path, "w+", np.float64, (10**8,)).reshape(100, -1)
        for seed, row in enumerate(rows):
            row[:] = random_walk(len(row), seed)
        peak = subprocess.check_output([sys.executable, "-c", _MAPPED_SEARCH, path])
    show("peak", float(peak), "MB", at_most=300)


PARTS = [peer, pushes, threads, memory]
