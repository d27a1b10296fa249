"""The streaming promises, for every operator on every backend."""

import gc
import importlib
import itertools
import multiprocessing
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import shapewatch as sw

CASES = [
    case
    for path in sorted(Path(__file__).parent.glob("cases_*.py"))
    for case in importlib.import_module(f"contract.{path.stem}").CASES
]
pytestmark = pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)


def stream(case, seed=0):
    """Return values, and times with one gap and one step back."""
    seconds = np.arange(case.count) + 500 * (np.arange(case.count) > case.count // 2)
    seconds[100] -= 2
    return case.series(case.count, seed), np.datetime64("2024-01-01", "ns") + seconds * 10**9


def random_cuts(count, seed):
    rng = np.random.default_rng(seed)
    edges = np.cumsum(rng.choice([0, 1, 1, 2, 17, 64, count // 6], count))
    return list(itertools.pairwise([0, *edges[edges < count], count]))


def play(case, operator, values, times, cuts):
    """Return the events of each push. A cut of one point is pushed as a number."""
    parts = [first if stop == first + 1 else slice(first, stop) for first, stop in cuts]
    return [case.push(operator, values[p], None if times is None else times[p]) for p in parts]


def outcome(case, cuts=None, timed=True, **options):
    values, times = stream(case)
    operator = case.operator(**options)
    pushes = play(case, operator, values, times if timed else None, cuts or [(0, case.count)])
    return [*itertools.chain(*pushes), *operator.finish()], operator.result()


def assert_same_events(case, found, expected):
    if case.sides > 1:  # the order then depends on how the sides interleave
        found, expected = sorted(found, key=repr), sorted(expected, key=repr)
    assert found == expected


def assert_same_rows(case, found, expected, offset=0):
    assert found.columns().keys() == expected.columns().keys()
    for name, column in expected.columns().items():
        if column.dtype.kind == "f":
            np.testing.assert_allclose(
                getattr(found, name), column, 0, case.tolerance, err_msg=name
            )
        else:
            shifted = column + offset if name in case.positions else column
            np.testing.assert_array_equal(getattr(found, name), shifted, err_msg=name)
    for count in ("windows", "missing", "flat"):
        assert getattr(found, count) == getattr(expected, count), count


@pytest.mark.parametrize("fill", [0, 3])
def test_result_is_the_one_call_answer(case, device, fill):
    values, _ = stream(case)
    operator = case.operator(device=device, fill=fill)
    inside_a_hole = case.count // 3 + 2
    stops = sorted([inside_a_hole, *np.linspace(0.3 * case.count, case.count, 7, dtype=int)])
    for first, stop in itertools.pairwise([0, *stops]):
        case.push(operator, values[first:stop], None)
        expected, offset = case.one_call(values[:stop], fill=fill, device="cpu")
        assert_same_rows(case, operator.result(), expected, offset)
    assert len(expected)


def test_result_changes_no_later_output(case, device):
    values, times = stream(case)
    asked, left_alone = (case.operator(device=device, fill=3, batch=50) for _ in range(2))
    for cut in random_cuts(case.count, seed=1):
        assert play(case, asked, values, times, [cut]) == play(
            case, left_alone, values, times, [cut]
        )
        asked.result()
    assert asked.finish() == left_alone.finish()
    assert_same_rows(case, asked.result(), left_alone.result())


@pytest.mark.parametrize(("batch", "threads", "timed"), [(1, 1, 1), (40, 3, 0), (10**6, 2, 1)])
def test_output_is_free_of_cuts_threads_and_device(case, device, batch, threads, timed):
    expected_events, expected = outcome(case, timed=timed, fill=3, device="cpu", threads=1)
    cuts = random_cuts(case.count, seed=batch)
    events, found = outcome(case, cuts, timed, fill=3, batch=batch, device=device, threads=threads)
    assert_same_events(case, events, expected_events)
    assert_same_rows(case, found, expected)
    kinds = [event.event for event in events]
    assert kinds.count("gap") == found.disordered == timed * case.sides
    assert bool(set(kinds) - {"gap"}) == case.emits
    assert found.filled > 0


def test_memory_is_level(case, device):
    operator = case.operator(device=device)

    def memory_after(seeds):
        for seed in seeds:
            values, times = stream(case, seed)
            case.push(operator, values, times + np.timedelta64(seed * (case.count + 500), "s"))
            operator.result()
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    memory_after(range(2))  # compiles
    tracemalloc.start()
    try:
        early, late = memory_after(range(2, 12)), memory_after(range(12, 52))
    finally:
        tracemalloc.stop()
    assert late - early < 40 * case.count * 8 / 2  # half of what keeping the points would take


def test_an_event_waits_for_at_most_one_batch(case, device):
    values, times = stream(case)
    singly = [(at, at + 1) for at in range(case.count)]

    def arrivals(batch):
        pushes = play(case, case.operator(device=device, batch=batch), values, times, singly)
        return np.array([at for at, events in enumerate(pushes) for _ in events])

    prompt, batched = arrivals(1), arrivals(32)
    assert len(batched) >= np.count_nonzero(prompt < case.count - 32) > 0
    delays = batched - prompt[: len(batched)]
    assert 0 <= delays.min() <= delays.max() <= 32


def test_saving_and_loading_changes_no_later_output(case, device, tmp_path):
    values, times = stream(case)
    steady, resumed = (case.operator(device=device, fill=9, batch=50) for _ in range(2))
    for number, cut in enumerate(random_cuts(case.count, seed=2)):
        assert play(case, resumed, values, times, [cut]) == play(case, steady, values, times, [cut])
        if number % 3 == 0:
            assert_same_rows(case, resumed.result(), steady.result())
        sw.save(resumed, tmp_path / "state")
        resumed = sw.load(tmp_path / "state", device="cpu" if number % 2 else device)
    assert resumed.finish() == steady.finish()
    assert_same_rows(case, resumed.result(), steady.result())


@pytest.mark.parametrize("bad", [["a"], [[1.0, 2.0]], [1.0, 1e101], 1e101, [1j], None])
def test_a_refused_push_changes_nothing(case, bad):
    values, times = stream(case)
    operator = case.operator()
    events = case.push(operator, values[:700], times[:700])
    with pytest.raises((TypeError, ValueError), match="values"):
        case.push(operator, bad, None)
    with pytest.raises(ValueError, match="times"):
        case.push(operator, values[:5], times[:4])
    events += case.push(operator, values[700:], times[700:]) + operator.finish()
    expected_events, expected = outcome(case)
    assert_same_events(case, events, expected_events)
    assert_same_rows(case, operator.result(), expected)


def test_inputs_are_neither_changed_nor_borrowed(case):
    values, _ = stream(case)
    values.flags.writeable = False
    operator, reused = case.operator(), np.empty(10)
    for part in values[: case.count // 20 * 10].reshape(-1, 10):
        reused[:] = part
        case.push(operator, reused, None)
    case.push(operator, values[case.count // 20 * 10 :], None)
    operator.finish()
    assert_same_rows(case, operator.result(), outcome(case, timed=False)[1])


def test_before_any_point_and_after_the_end(case, device):
    operator = case.operator(device=device)
    assert case.push(operator, [], None) == operator.poll() == []
    assert len(operator.result()) == len(operator.result().to_frame()) == 0
    assert operator.result().reason in repr(operator.result())
    assert operator.result().reason
    assert operator.finish() == operator.finish() == []
    with pytest.raises(ValueError, match="finish"):
        case.push(operator, 1.0, None)


def test_operators_run_in_several_threads_at_once(case, device):
    expected_events, expected = outcome(case, device=device)
    with ThreadPoolExecutor(4) as pool:
        for events, found in pool.map(
            lambda n: outcome(case, device=device, threads=n), [1, 2] * 3
        ):
            assert events == expected_events
            assert_same_rows(case, found, expected)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_operators_run_after_fork(case):
    expected = outcome(case, threads=2)[1]
    child = multiprocessing.get_context("fork").Process(
        target=lambda: assert_same_rows(case, outcome(case, threads=2)[1], expected), daemon=True
    )
    child.start()
    child.join(60)
    assert child.exitcode == 0
