"""What the benchmarks share: data, timing, and a line for each figure beside its target."""

import os
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

SHARED = Path(os.environ.get("SHAPEWATCH_SHARED", Path(__file__).parents[2] / "shared"))

missed: list[str] = []


def real_series(name: str) -> np.ndarray:
    """Read a recording from the data folder, such as "series/eeg.txt"."""
    return np.array((SHARED / "data" / name).read_text().split(), float)


def white_noise(count: int, seed: int = 0) -> np.ndarray:
    return np.random.default_rng(seed).standard_normal(count)


def random_walk(count: int, seed: int = 0) -> np.ndarray:
    return white_noise(count, seed).cumsum()


def cpu_seconds(job: Callable[[], object], repeats: int = 3) -> float:
    """Time a one-thread job by its best CPU time, which other programs barely disturb."""
    return _best(job, repeats, time.process_time)


def wall_seconds(job: Callable[[], object], repeats: int = 3) -> float:
    """Time a job by its best elapsed time. This needs a quiet machine."""
    return _best(job, repeats, time.perf_counter)


def _best(job: Callable[[], object], repeats: int, clock: Callable[[], float]) -> float:
    def once() -> float:
        began = clock()
        job()
        return clock() - began

    return min(once() for _ in range(repeats))


def geometric_mean(ratios: list[float]) -> float:
    return float(np.exp(np.mean(np.log(ratios))))


def show(
    label: str,
    figure: float,
    unit: str = "×",
    *,
    at_least: float | None = None,
    at_most: float | None = None,
) -> None:
    """Print a figure, and whether it meets its target if it has one."""
    line = f"{label:<66}{figure:>12,.{0 if figure >= 100 else 2 if figure >= 1 else 3}f} {unit:<6}"
    if at_least is not None or at_most is not None:
        met = (at_least is None or figure >= at_least) and (at_most is None or figure <= at_most)
        target = f">= {at_least:,g}" if at_least is not None else f"<= {at_most:,g}"
        line += f" target {target:<10}{'met' if met else 'MISSED'}"
        if not met:
            missed.append(label)
    print(line.rstrip(), flush=True)
