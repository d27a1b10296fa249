"""Discords beside quickmp (the fastest matrix profile) and aeon's MADRID."""

import subprocess
import sys
import tracemalloc

import numpy as np

import shapewatch as sw
from harness import (
    cpu_seconds,
    geometric_mean,
    random_walk,
    real_series,
    show,
    wall_seconds,
    white_noise,
)

LENGTHS = range(64, 129)


def ours(
    series: np.ndarray, lengths: range = LENGTHS, repeats: int = 3, **options: object
) -> float:
    sw.discords(series[:1000], 64, device="cpu")
    return cpu_seconds(
        lambda: sw.discords(series, lengths, device="cpu", threads=1, **options), repeats
    )


def one_profile(series: np.ndarray, length: int = 96) -> float:
    import quickmp

    quickmp.initialize()
    try:
        return cpu_seconds(lambda: quickmp.selfjoin(series, length), repeats=1)
    finally:
        quickmp.finalize()


def real() -> None:
    """one thread, quickmp's time for ONE length over ours for all."""
    ratios = []
    for name in ("power_demand", "koski_ecg", "eeg"):
        series = real_series(f"series/{name}.txt")
        peer = one_profile(series)
        ratios.append(peer / ours(series))
        show(f"{name}, {len(series):,} points, lengths 64:128", ratios[-1])
        show("  raw", peer / ours(series, normalize=False))
        show("  top=10", peer / ours(series, repeats=1, top=10))
        show("  lengths 512:1024", peer / ours(series, range(512, 1025), repeats=1))
    show("geometric mean at 64:128", geometric_mean(ratios), at_least=10)


def madrid() -> None:
    """one thread, lengths 64:128, MADRID's time over ours."""
    from aeon.anomaly_detection.series.distance_based import MADRID

    def peer(series: np.ndarray) -> object:
        return MADRID(64, 128, step_size=1, train_test_split=128 * 2).fit_predict(series)

    peer(random_walk(1500))
    for name in ("power_demand", "koski_ecg"):
        series = real_series(f"series/{name}.txt")[:35_040]
        theirs = cpu_seconds(lambda series=series: peer(series), repeats=1)
        show(f"{name}, {len(series):,} points", theirs / ours(series), at_least=50)


def worst_cases() -> None:
    """one thread, 30,000 points, 65 quickmp profiles (one timed) over our 65 lengths."""
    noise = white_noise(30_000)
    cases = {
        "white noise": noise,
        "exact repeats": np.resize(noise[:97], len(noise)),
        "coarse integers": np.round(noise / 2),
    }
    for name, series in cases.items():
        peer = len(LENGTHS) * one_profile(series)
        show(name, peer / ours(series, repeats=1), at_least=1)
        show("  raw", peer / ours(series, repeats=1, normalize=False), at_least=1)


def memory() -> None:
    """peak memory of the process on 2,000,000 points of random walk, lengths 64:128."""
    job = (
        "import resource, numpy as np, shapewatch as sw\n"
        "operator = sw.DiscordOperator(range(64, 129), history=None, device='cpu')\n"
        "operator.push(np.random.default_rng(0).standard_normal(2_000_000).cumsum())\n"
        "operator.result()\n"
        "print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)"
    )
    kilobytes = int(subprocess.check_output([sys.executable, "-c", job]))
    show("operator, with its caches full", kilobytes / 1000, "MB", at_most=1000)


def threads() -> None:
    """2,000,000 points of random walk, lengths 64:128."""
    series = random_walk(2_000_000)
    ours(series[:1000])
    one, two = (
        wall_seconds(lambda n=n: sw.discords(series, LENGTHS, device="cpu", threads=n), 2)
        for n in (1, 2)
    )
    show("two threads against one", one / two, at_least=1.6)


def refresh() -> None:
    """history 100,000: a fresh search over the mean refresh after 1,000 new points."""
    streams = {
        "MIT-BIH ECG": real_series("series/ecg_mitdb100_650k.txt"),
        "EEG": real_series("series/eeg.txt"),
        "random walk": random_walk(130_000),
    }
    for name, series in streams.items():
        operator = sw.DiscordOperator(LENGTHS, device="cpu", threads=1)
        operator.push(series[:100_000])
        operator.result()
        costs = []
        for part in series[100_000:130_000].reshape(-1, 1000):
            operator.push(part)
            costs.append(cpu_seconds(operator.result, repeats=1))
        fresh = np.mean([ours(series[first:][:100_000], repeats=1) for first in (0, 30_000)])
        show(name, fresh / np.mean(costs), at_least=5)


def streaming() -> None:
    """the cost of a push, and memory over 100 histories of 10,000 points."""
    operator, numbers = sw.DiscordOperator(LENGTHS), white_noise(500_000).tolist()
    seconds = cpu_seconds(lambda: [operator.push(number) for number in numbers].clear())
    show("push of one number", 1e6 * seconds / len(numbers), "µs", at_most=2)

    operator, held = sw.DiscordOperator(range(64, 73), history=10_000), []
    tracemalloc.start()
    for part in random_walk(1_000_000).reshape(100, -1):
        operator.push(part)
        operator.result()
        held.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    show(
        "memory in the last ten histories over the second ten",
        max(held[90:]) / max(held[10:20]),
        at_most=1.05,
    )


PARTS = [real, madrid, worst_cases, memory, threads, refresh, streaming]
