"""Ctrl-C in the middle of a call, and more use afterwards."""

import contextlib
import functools
import itertools
import signal
import threading
import time

import numpy as np
import pytest

import shapewatch as sw
from contract.case import dirty_series
from shapewatch import feed
from shapewatch.filling import Filler
from shapewatch.interrupts import interruptible_at_checks
from shapewatch.kernels import progress
from shapewatch.kernels.cpu import pool
from shapewatch.kernels.cpu.novelty import rule
from shapewatch.operators.base import Operator
from shapewatch.ring import Ring
from shapewatch.times import Clock
from support import machine


@pytest.fixture(autouse=True)
def usual_ctrl_c():
    """A job started in the background inherits a SIGINT that is ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


OPERATORS = {
    "alerts": lambda: sw.AlertOperator(history=200, lengths=[5, 37], margin=1.05, fill=3),
    "discords": lambda: sw.DiscordOperator([20, 21], top=2, history=700, fill=3, batch=64),
    "match": lambda: sw.MatchOperator(machine(30), threshold=3, fill=3, batch=64),
    "snippets": lambda: sw.SnippetOperator(40, history=700, fill=3, batch=64),
}
PLACES = [
    (Filler, "settle"),
    (Clock, "_find_gaps"),
    (Ring, "append"),
    (Ring, "borrow"),
    (feed.Feed, "put"),
    (feed.Feed, "span"),
    (progress, "report"),
    (rule, "follow"),
]


BETWEEN_ENTRIES = [(Ring, "view"), (feed.Feed, "time"), (Operator, "_emit")]  # only for Ctrl-C


def interrupt(patch, owner, name, call):
    """Interrupt as the function returns for the `call`-th time; list that it did."""
    real, calls, raised = getattr(owner, name), itertools.count(), []

    def interrupted(*arguments, **options):
        outcome = real(*arguments, **options)
        if next(calls) == call:
            raised.append(call)
            if (owner, name) in PLACES:
                raise KeyboardInterrupt  # as any error or a second Ctrl-C would
            signal.raise_signal(signal.SIGINT)
        return outcome

    patch.setattr(owner, name, interrupted)
    return raised


def outcome(operator, patch, checkpoint):
    values = dirty_series(1500, seed=0)
    times = np.arange(1500.0) // 1.01 + 500 * (np.arange(1500) > 750)
    parts = itertools.pairwise([0, 290, 300, 310, 700, 1500])
    calls = [("push", values[first:stop], times[first:stop]) for first, stop in parts]
    events = []
    calls[4:] = ("result",), calls[4], ("result",), ("finish",), ("result",)
    for name, *arguments in calls:
        before = repr(operator)
        try:
            returned = getattr(operator, name)(*arguments)
            events += returned if name != "result" else []
        except KeyboardInterrupt:
            if name == "push" and repr(operator) == before:
                events += operator.push(*arguments)
            for array in arguments:  # the caller may reuse them
                array[:] = 0
            if checkpoint:
                sw.save(operator, checkpoint)
                operator = sw.load(checkpoint)
    patch.undo()
    return events + operator.finish(), repr(operator), repr(operator.result())


@pytest.mark.parametrize("kind", OPERATORS)
@pytest.mark.parametrize("saved", [False, True])
def test_an_interrupted_operator_goes_on(kind, saved, monkeypatch, tmp_path):
    monkeypatch.setattr(feed, "SLICE", 256)
    patch = pytest.MonkeyPatch()
    expected, tried = outcome(OPERATORS[kind](), patch, None), 0
    assert expected[1] == f"<{type(OPERATORS[kind]()).__name__}, points pushed: 1,500, finished>"
    for (owner, name), call in itertools.product(PLACES + BETWEEN_ENTRIES, [0, 1, 2, 4, 7, 8, 9]):
        with patch.context() as patch:
            raised = interrupt(patch, owner, name, call)
            found = outcome(OPERATORS[kind](), patch, saved and tmp_path / "state")
        assert found == expected, (name, call)
        tried += len(raised)
    assert tried > 20


def test_ctrl_c_waits_for_a_check_unless_it_comes_twice():
    def work(*steps):
        for step in steps:
            step()
            done.append(step)

    def press():
        signal.raise_signal(signal.SIGINT)

    for steps in [(press, int, progress.check), (press, int, press), (press, int)]:
        done = []
        with pytest.raises(KeyboardInterrupt):
            interruptible_at_checks(functools.partial(work, *steps))
        assert done == [press, int]
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_no_thread_works_on_after_an_interrupt(monkeypatch):
    started, done = threading.Event(), []
    submit = pool._executor().submit

    def work(item):
        started.set()
        time.sleep(0.05)
        done.append(item)

    def interrupted(function):
        submit(function)
        started.wait()
        raise KeyboardInterrupt

    monkeypatch.setattr(pool._executor(), "submit", interrupted)
    with contextlib.suppress(KeyboardInterrupt):
        pool.parallel_map(work, range(50), threads=2)
    finished = list(done)
    time.sleep(0.2)
    assert done == finished != []


def test_an_error_on_any_thread_is_raised():
    caller, helped = threading.current_thread(), threading.Event()

    def work(_):
        if threading.current_thread() is not caller:
            helped.set()
            raise ZeroDivisionError
        helped.wait(60)

    with pytest.raises(ZeroDivisionError):
        pool.parallel_map(work, range(2), threads=2)


def test_an_operator_whose_step_keeps_failing_can_be_saved(monkeypatch, tmp_path):
    operator = sw.JoinOperator(threshold=10, warmup=100, batch=1)
    operator.push_a(machine(200))
    monkeypatch.setattr(operator, "_advance", lambda: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        operator.push_b(machine(300))
    sw.save(operator, tmp_path / "state")
    assert repr(sw.load(tmp_path / "state")) == "<JoinOperator, points pushed: 200 and 300>"
