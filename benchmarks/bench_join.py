"""The join at the paper's sizes, and beside a loop of wildboar's DTW search.

The paper gives no threshold, so its times (13 s to 10 minutes on a P100) are not like for like.
"""

from functools import partial

import numpy as np

import shapewatch as sw
from harness import cpu_seconds, random_walk, real_series, show

SIZES = [("power_demand", 10_000), ("power_demand", 35_040), ("koski_ecg", 50_000), ("eeg", 50_000)]
_SEGMENTS_TIMED = 20  # of the peer, whose time is then scaled to all of them

join = partial(sw.join, threads=1, device="cpu")


def two_series(name: str, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return two stretches of a recording; if it is too short, one and a noisy, rotated copy."""
    series = real_series(f"series/{name}.txt")
    if len(series) >= 2 * count:
        return series[:count], series[count : 2 * count]
    noise = 0.05 * series.std() * np.random.default_rng(0).standard_normal(count)
    return series[:count], np.roll(series[:count], count // 3) + noise


def threshold_for(a: np.ndarray, b: np.ndarray, pairs: int = 1000) -> float:
    """Return the threshold that keeps about this many pairs."""
    threshold = 0.004
    while len(found := join(a, b, threshold=threshold)) < pairs:
        threshold *= 1.3
    return float(np.sort(found.distance)[pairs - 1])


def paper() -> None:
    """one thread, with a threshold that keeps about 1,000 pairs; and times wildboar's speed"""
    from wildboar.distance import subsequence_match

    def wildboar(segments: list[tuple[np.ndarray, np.ndarray]], threshold: float) -> None:
        for segment, other in segments:
            subsequence_match(segment, other, threshold, metric="dtw", metric_params={"r": 0.1})

    for name, count in SIZES:
        a, b = two_series(name, count)
        threshold = threshold_for(a, b)
        found = join(a, b, threshold=threshold)
        seconds = cpu_seconds(partial(join, a, b, threshold=threshold))
        label = f"{name}, {count:,} points, {sum(found.segments):,} segments"
        show(f"{label}, {len(found):,} pairs", seconds, "s", at_most=1)

        mapped = [
            (x - low) / (high - low) for x, (low, high) in zip((a, b), found.ranges, strict=True)
        ]
        segments = []
        for own, other, prominence in zip(mapped, mapped[::-1], found.prominence, strict=True):
            ends = sw.extrema(own, prominence)
            segments += [(own[i : j + 1], other) for i, j in zip(ends, ends[2:], strict=False)]
        sample = segments[:: len(segments) // _SEGMENTS_TIMED]
        theirs = cpu_seconds(partial(wildboar, sample, threshold), 1) * len(segments) / len(sample)
        show("  times wildboar", theirs / seconds, at_least=30)
        show("  the best 10 instead", cpu_seconds(partial(join, a, b)), "s")


def walk() -> None:
    """the best 10 pairs of two random walks, whose few segments are very long"""
    for count in (10_000, 20_000):
        a, b = random_walk(count, seed=3), random_walk(count, seed=4)
        show(f"{count:,} points", cpu_seconds(partial(join, a, b), 1), "s")


def live() -> None:
    """two live streams of ECG in pushes of 1,000 points, as a share of one call's throughput"""
    a, b = two_series("koski_ecg", 50_000)
    threshold = threshold_for(a, b)

    def stream() -> None:
        operator = sw.JoinOperator(threshold=threshold, threads=1, device="cpu")
        for first in range(0, len(a), 1000):
            operator.push_a(a[first : first + 1000])
            operator.push_b(b[first : first + 1000])
        operator.finish()

    show("throughput", cpu_seconds(partial(join, a, b, threshold=threshold)) / cpu_seconds(stream))


PARTS = [paper, walk, live]
