"""Snippets beside `stumpy.snippets`, on threads, on a stream and past the memory budget."""

import contextlib
import functools
import itertools
import sys
import time
import tracemalloc
from unittest import mock

import numpy as np

import shapewatch as sw
from harness import cpu_seconds, random_walk, real_series, show, wall_seconds, white_noise

HISTORY, LENGTH = 100_000, 240
POINT_BYTES = 50 + 8 * 3  # beside the budget, for the points and three snippets
PEER_SECONDS = 10  # for each size; STUMPY would take a quarter of an hour on the largest

PAPER_SIZES = [
    ("regimes/GreatBarbet.txt", 150),
    ("regimes/WildVTrainedBird.txt", 900),
    ("regimes/PAMAP_RopeJumping_NormalWalk.txt", 600),
    ("regimes/TiltABP.txt", 630),
    (None, 240),  # a random walk of 100,000 points
]
REGIMES = {  # the length, and where the regime changes
    "GreatBarbet": (150, [1800]),
    "WildVTrainedBird": (900, [10001]),
    "PAMAP_RopeJumping_NormalWalk": (600, [9001]),
    "WalkRun": (240, [3800]),
    "WalkJogRun": (300, [3800, 6800]),
    "TiltABP": (630, [25000]),
}

find = functools.partial(sw.snippets, device="cpu", threads=1)


def _paper_series() -> list[tuple[np.ndarray, int]]:
    find(white_noise(1000), 50)  # compiles
    return [(real_series(name) if name else random_walk(HISTORY), m) for name, m in PAPER_SIZES]


def _stumpy_seconds(series: np.ndarray, length: int) -> tuple[float, int]:
    """Return STUMPY's time and how many profiles were timed. It does the same work for each."""
    import stumpy

    module = sys.modules["stumpy.snippets"]
    one_profile, spent = module._mpdist_vect, []

    def timed(*arguments: object, **options: object) -> np.ndarray:
        if sum(spent) > PEER_SECONDS:
            raise TimeoutError
        began = time.process_time()
        profile = one_profile(*arguments, **options)
        spent.append(time.process_time() - began)
        return profile

    with mock.patch.object(module, "_mpdist_vect", timed), contextlib.suppress(TimeoutError):
        stumpy.snippets(series, length, 3, percentage=0.5)
    return float(np.mean(spent)) * (len(series) // length), len(spent)


def against_stumpy() -> None:
    """one thread on the paper's sizes; STUMPY is charged for its profiles only"""
    _stumpy_seconds(white_noise(200), 20)  # compiles
    for series, length in _paper_series():
        job = functools.partial(find, series, length)
        repeats = 5 if len(series) < 10_000 else 1
        ours = cpu_seconds(job, repeats)
        theirs, timed = min(_stumpy_seconds(series, length) for _ in range(repeats))
        size, segments = f"{len(series)}/{length}", len(series) // length
        basis = f", scaled from {timed} of {segments} profiles" * (timed < segments)
        show(f"{size}: shapewatch", 1000 * ours, "ms")
        show(f"{size}: STUMPY{basis}", theirs, "s")
        show(f"{size}: speed-up", theirs / ours, at_least=100)


def two_threads() -> None:
    """two threads against one; needs a quiet machine"""
    for series, length in _paper_series():
        jobs = (functools.partial(find, series, length, threads=n) for n in (1, 2))
        one, two = (wall_seconds(job, 3 if len(series) < HISTORY else 1) for job in jobs)
        show(f"{len(series)}/{length}", one / two, at_least=1.7)


def streaming() -> None:
    """ECG at a history of 100,000 and a length of 240, against one call on the same history"""
    series, pushed = real_series("series/ecg_mitdb100_650k.txt"), 20 * 1024
    find(series[:1000], 50)
    one_call = cpu_seconds(lambda: find(series[:HISTORY], LENGTH), 1)
    operator = sw.SnippetOperator(LENGTH, history=HISTORY, device="cpu", threads=1)
    operator.push(series[:HISTORY])
    numbers = series[HISTORY:][:pushed].tolist()
    a_point = cpu_seconds(lambda: [operator.push(number) for number in numbers], 1) / pushed
    current = cpu_seconds(operator.result)
    operator.push(series[HISTORY + pushed :][: operator.options["batch"] - 1])
    behind = cpu_seconds(operator.result, 1)
    show("a point, pushed singly", 1e6 * a_point, "µs")
    show("a point, against its share of one call", a_point * HISTORY / one_call, at_most=3)
    show("result()", 1000 * current, "ms")
    show("one call against result()", one_call / current, at_least=20)
    show("one call against result() with a whole batch waiting", one_call / behind, at_least=20)


def small_budget() -> None:
    """300,000 points of ECG in 20 MB, where whole profiles would take 1,500 MB"""
    series, budget = real_series("series/ecg_mitdb100_650k.txt")[:300_000], 20e6
    find(series[:5000], 20, memory="200kB")
    tracemalloc.start()
    seconds = cpu_seconds(lambda: find(series, LENGTH, memory=budget), 1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    show("time", seconds, "s")
    show("peak memory", peak / 1e6, "MB", at_most=(budget + POINT_BYTES * len(series)) / 1e6)


def other_inputs() -> None:
    """distances a second on one thread, 20,000 points"""
    noise = white_noise(20_000)
    inputs = {
        "ECG": real_series("series/koski_ecg.txt")[: len(noise)],
        "white noise": noise,
        "coarse integers": noise.round(),
        "a point in 500 missing": np.where(np.arange(len(noise)) % 500, noise, np.nan),
        "flat": np.zeros(len(noise)),
        "exact repeats": np.resize(noise[:97], len(noise)),
    }
    find(noise[:1000], 50)
    for name, series in inputs.items():
        for length in (32, LENGTH):
            seconds = cpu_seconds(functools.partial(find, series, length), 2)
            show(f"{name}, length {length}", len(series) ** 2 / 2e9 / seconds, "G/s")


def regimes() -> None:
    """agreement with the known changes, with a snippet for each true regime"""
    for name, (length, changes) in REGIMES.items():
        top = len(changes) + 1
        found = find(real_series(f"regimes/{name}.txt"), length, top=top)
        truth = np.searchsorted(changes, np.arange(found.windows) + length // 2, side="right")
        pairings = map(np.array, itertools.permutations(range(top)))
        agreement = max(np.mean(pairing[found.labels] == truth) for pairing in pairings)
        borders = found.regimes(length).start[1:] + length // 2
        print(f"{name:<30}{agreement:7.1%} of windows; known {changes}, found {borders.tolist()}")


PARTS = [against_stumpy, two_threads, streaming, small_budget, other_inputs, regimes]
