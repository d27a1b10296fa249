"""Kernels shared among threads."""

import multiprocessing
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import numpy as np
import pytest
from numba import njit

from shapewatch.kernels.cpu import crew as crews
from shapewatch.kernels.cpu.bulk import blocks_beyond, copy_points
from shapewatch.kernels.cpu.crew import ALL, muster, portion, share_out


@njit(nogil=True)
def add_to_each(share, crew, step, counts):
    if share == ALL:
        share_out(crew)
        return
    first, stop = portion(len(counts), share, crew)
    for k in range(first, stop):
        counts[k] += step


@njit(nogil=True)
def meet(share, crew, arrivals):
    """Wait for all the shares to arrive, so that no thread can do two."""
    if share == ALL:
        share_out(crew)
        return
    crews._change_state(arrivals[share], 0, 1)
    for other in arrivals:
        while not crews._change_state(other, 1, 1):
            crews._give_way()


def count_in_rounds(seed):
    rng = np.random.default_rng(seed)
    counts, expected = np.zeros((2, 5000), np.int64)
    for step in range(1500):
        size = rng.choice([0, 1, 3, 5000])
        add_to_each(ALL, muster(1, rng.integers(1, 7)), step, counts[:size])
        expected[:size] += step
        assert (counts == expected).all()
        if step % 20 == 0:  # about when helpers fall asleep
            time.sleep(rng.uniform(0, 1e-3))


def meet_awake_and_asleep():
    crew = muster(1, 4)
    for _ in range(2):
        meet(ALL, crew, np.zeros((4, 1), np.int64))
        while (crew[1:, crews._STATE] != crews._ASLEEP).any():
            time.sleep(0.001)


def test_every_share_is_done_once_before_the_call_returns():
    with ThreadPoolExecutor(3) as callers:
        list(callers.map(count_in_rounds, range(3)))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_helpers_work_sleep_and_wake_also_after_fork():
    add_to_each(ALL, muster(1, 4), 1, np.zeros(9, np.int64))
    child = multiprocessing.get_context("fork").Process(target=meet_awake_and_asleep, daemon=True)
    child.start()
    child.join(60)
    assert child.exitcode == 0


def test_a_caller_that_ends_leaves_its_helpers_to_the_next():
    def helpers_after_a_caller():
        caller = threading.Thread(target=muster, args=(1, 6))
        caller.start()
        caller.join()
        return sum(thread.name == "shapewatch-crew" for thread in threading.enumerate())

    assert len({helpers_after_a_caller() for _ in range(5)}) == 1


@pytest.mark.parametrize(
    "start",
    [Mock(side_effect=RuntimeError("can't start new thread")), threading.Thread.run],
    ids=["refused", "green"],
)
def test_the_caller_does_all_the_work_if_no_thread_starts(start, monkeypatch):
    monkeypatch.setattr(threading.Thread, "start", start)
    counts = np.zeros(9, np.int64)
    add_to_each(ALL, crews._Helpers().crew(4), 1, counts)
    assert counts.tolist() == [1] * 9


def test_an_exit_handler_gets_no_helpers_of_a_thread_that_still_runs():
    job = (
        "import atexit, threading\n"
        "atexit.register(lambda: print(muster(1, 2).base is theirs[0].base))\n"
        "from shapewatch.kernels.cpu.crew import muster\n"
        "theirs, ready = [], threading.Event()\n"
        "def work(): theirs.append(muster(1, 2)), ready.set(), threading.Event().wait()\n"
        "threading.Thread(target=work, daemon=True).start(), ready.wait()"
    )
    assert subprocess.check_output([sys.executable, "-c", job], text=True) == "False\n"


@pytest.mark.parametrize("threads", [1, 2, 7])
def test_bulk_passes(threads, monkeypatch):
    monkeypatch.setattr("shapewatch.kernels.cpu.bulk._SECONDS_A_POINT", 1)
    monkeypatch.setattr("shapewatch.kernels.cpu.bulk._POINTS_A_CALL", 300)
    points, copy = np.linspace(-1, 1, 1003), np.zeros(1003)
    points[[0, 199, 300, 750, 1002]] = np.nan, -1.5, np.inf, np.nextafter(1, 2), 2
    copy_points(points, copy, threads)
    np.testing.assert_array_equal(copy, points)
    assert blocks_beyond(points, 100, 1.0, threads) == [0, 100, 300, 700, 1000]
