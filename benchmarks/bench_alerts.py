"""Alerts: their quality on labelled recordings and on a long cycle, and their speed.

The UCR anomaly series are not redistributed; name their folder in $SHAPEWATCH_UCR.
"""

import os
import runpy
import tracemalloc
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import shapewatch as sw
from harness import SHARED, cpu_seconds, random_walk, real_series, show, white_noise

CYCLE = 100_000
POINTS = 200_000


def quality() -> None:
    """anomalies caught and false alerts, at the defaults"""
    scorer = runpy.run_path(str(SHARED / "score_alerts.py"))
    archives = [("NAB", scorer["nab_cases"](), 70, 30)]
    if folder := os.environ.get("SHAPEWATCH_UCR"):
        archives.append(("UCR", scorer["ucr_cases"](Path(folder)), 76, 60))
    else:
        print("UCR skipped: $SHAPEWATCH_UCR is not set")
    for name, cases, caught, false in archives:
        total = scorer["score"](lambda series: sw.alerts(series).at, cases)
        show(f"{name}: caught of {total['anomalies']}", total["caught"], "", at_least=caught)
        show(f"{name}: false alerts", total["false"], "", at_most=false)


def machine_days(count: int) -> np.ndarray:
    """Return a machine that idles, starts with a surge, and works at three loads, every cycle."""
    t = np.arange(count)
    hour = t % CYCLE
    mode = np.searchsorted([15_000, 40_000, 65_000, 90_000], hour, "right")
    load = np.array([0, 1, 1.6, 0.7, 0])[mode]
    phase = 2 * np.pi * np.cumsum(1 / np.array([90, 90, 61, 140, 90])[mode])
    surge = 3 * np.exp(-np.abs(hour - 15_000) / 80) * (hour >= 15_000)
    warmth = 0.5 * np.sin(2 * np.pi * t / CYCLE)
    stroke = np.sin(phase) + 0.4 * np.sin(2 * phase + 1)
    return np.asarray(load * (2 + stroke) + surge + warmth + 0.1 * white_noise(count))


def long_cycle() -> None:
    """10,000,000 points of a noisy machine whose cycle is 100,000 long, and a late fault"""
    series, fault = machine_days(100 * CYCLE), 97 * CYCLE + 30_000
    series[fault:][:200] += 0.8 * np.sin(np.arange(200) * 1.3)  # a rattle, inside the usual range
    at = sw.alerts(series).at
    in_fault = (fault <= at) & (at < fault + 400)
    show("alerts in the first three cycles", np.sum(at < 3 * CYCLE), "")
    show("false alerts after them", np.sum((at >= 3 * CYCLE) & ~in_fault), "", at_most=1)
    show("alerts for the fault", in_fault.sum(), "", at_least=1)


def signals() -> Iterator[tuple[str, np.ndarray]]:
    yield "ECG", real_series("series/ecg_mitdb100_650k.txt")[:POINTS]
    yield "EEG", real_series("series/eeg.txt")
    yield "power demand", real_series("series/power_demand.txt")
    yield "machine", machine_days(POINTS)
    yield "white noise", white_noise(POINTS)
    yield "random walk", random_walk(POINTS)
    yield "coarse integers", np.round(0.4 * white_noise(POINTS))
    yield "rare pulses", (white_noise(POINTS) > 3) * 1.0
    yield "gappy", np.where(white_noise(POINTS, 1) > 2.6, np.nan, machine_days(POINTS))
    yield "short noise", white_noise(10_000)
    yield "counter", np.abs(white_noise(POINTS)).cumsum()
    yield "flat", np.full(POINTS, 20.5)
    yield "exact repeats", np.resize(white_noise(97), POINTS)


def stumpi_rate() -> float:
    """Return stumpy.stumpi's points a second at one length, which the data barely changes."""
    import stumpy

    series = real_series("series/koski_ecg.txt")
    stream = stumpy.stumpi(series[:4096], 128, egress=True)
    stream.update(series[4096])
    parts = iter(series[4097:][:3000].reshape(3, -1))
    return 1000 / cpu_seconds(lambda: list(map(stream.update, next(parts))))


def speed() -> None:
    """points a second at all lengths, one thread, history 4,096, against stumpy.stumpi at one"""
    sw.alerts(white_noise(1000))
    peer = stumpi_rate()
    show("stumpy.stumpi", peer, "/s")
    for name, series in signals():
        rate = len(series) / cpu_seconds(lambda series=series: sw.alerts(series, threads=1), 2)
        show(f"{name} ({rate:,.0f} points a second)", rate / peer, at_least=100)

    numbers, operator = machine_days(POINTS).tolist(), sw.AlertOperator(threads=1)
    rate = POINTS / cpu_seconds(lambda: list(map(operator.push, numbers)), 1)
    show(f"machine, pushed one at a time ({rate:,.0f} a second)", rate / peer, at_least=100)


def many_sensors() -> None:
    """a push of 12 points and a poll, taking 200 operators in turn"""
    series = machine_days(40_000)[20_000:]
    sw.alerts(series[:1000])
    tracemalloc.start()
    operators = [sw.AlertOperator() for _ in range(200)]
    for operator in operators:
        for part in series[:6000].reshape(-1, 1000):
            operator.push(part)
    show("memory for each", tracemalloc.get_traced_memory()[0] / len(operators) / 1e3, "kB")
    tracemalloc.stop()

    def take_turns() -> None:
        for part in series[6000:9600].reshape(-1, 12):
            for operator in operators:
                operator.push(part)
                operator.poll()

    show("time for each", cpu_seconds(take_turns, 1) / 300 / len(operators) * 1e6, "µs")


PARTS = [quality, long_cycle, speed, many_sensors]
