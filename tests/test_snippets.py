import itertools
import tracemalloc

import numpy as np
import pandas as pd
import pytest

import shapewatch as sw
from contract.case import dirty_series
from oracles import snippets as oracle
from shapewatch.kernels import progress
from shapewatch.kernels.arrays import Span
from shapewatch.kernels.devices import open_backend
from shapewatch.kernels.protocol.profiles import ProfileSettings
from support import answers, every_hard_series, hard_series, machine, real_series

TOLERANCE = 1e-5


def assert_exact(found, matrix, length):
    picks = ((found.start - found.first) // length).tolist()
    assert len(set(picks)) == len(picks) > 0
    np.testing.assert_allclose(found.profiles, matrix[picks], rtol=0, atol=TOLERANCE)
    for number, pick in enumerate(picks):
        areas = oracle.mean_areas(matrix, picks[:number])
        assert areas[pick] <= areas.min() + TOLERANCE
    sound = ~np.isnan(matrix[picks[0]])
    np.testing.assert_array_equal(found.labels, np.where(sound, found.profiles.argmin(axis=0), -1))
    shares = [np.mean(found.labels[sound] == number) for number in range(len(picks))]
    np.testing.assert_allclose(found.fraction, shares)
    assert (found.windows, found.missing) == (len(sound), np.count_nonzero(~sound))


def store_of(series, device, length, inner, rank, memory=None, **share):
    settings = ProfileSettings(length, inner, rank, None, memory, **share)
    store = open_backend(device, 2, None).profile_store(settings)
    store.update(Span(np.where(np.isfinite(series), series, np.nan), 0))
    return store


@pytest.mark.parametrize("number", range(4))
def test_known_answers(device, number):
    known = answers("snippets")[number]
    found = sw.snippets(real_series(known["file"]), known["length"], device=device)
    assert found.start.tolist() == known["start"]
    np.testing.assert_allclose(found.fraction, known["fraction"], atol=1e-6)


@every_hard_series
def test_every_profile_of_hard_series(device, hard):
    series = hard_series(hard)
    matrix = oracle.profiles(series, 40)
    top = np.count_nonzero(~np.isnan(matrix).all(axis=1))
    assert_exact(sw.snippets(series, 40, top=top, device=device), matrix, 40)
    assert_exact(sw.snippets(series, 40, top=5, memory="100kB", device=device), matrix, 40)


@pytest.mark.parametrize("seed", range(40))
def test_random_options(device, seed):
    rng = np.random.default_rng(seed)
    length = int(rng.integers(3, 70))
    options = {"inner": int(rng.integers(3, length + 1)), "quantile": rng.choice([0, 0.05, 0.3, 1])}
    series = rng.standard_normal(int(rng.integers(6 * length, 9 * length)))
    series = [series, series.cumsum(), series.round(), series * np.exp(6 * series)][seed % 4]
    series[rng.integers(len(series), size=seed % 3)] = np.nan
    series[rng.integers(len(series)) :][: seed % 5 * length // 2] = 3
    found = sw.snippets(series, length, top=4, device=device, **options)
    assert_exact(found, oracle.profiles(series, length, **options), length)


@pytest.mark.parametrize("unit", [1e-300, 1e-170, 1e99])
def test_units_do_not_matter(device, unit):
    series = machine(600)
    assert_exact(sw.snippets(series * unit, 30, device=device), oracle.profiles(series, 30), 30)


@pytest.mark.parametrize("length", [240, 2000])
@pytest.mark.parametrize("kind", ["bursts", "steps", "ramp"])
def test_exact_repeats_are_at_distance_zero(device, kind, length):
    t = np.arange(length)
    cycle = {
        "bursts": machine(length) * np.exp(-12 * t / length),
        "steps": t % 5 * 0.1 + 1e6,
        "ramp": t * 0.1,
    }[kind]
    found = sw.snippets(np.tile(cycle, 4), length, quantile=1, device=device)
    assert found.start.tolist() == [0, length, 2 * length]
    assert not found.profiles[:, ::length].any()
    assert found.fraction.tolist() == [1, 0, 0]


def test_a_long_repeat_is_at_distance_zero(device):
    cycle = np.random.default_rng(0).standard_normal(8000).cumsum()
    found = sw.snippets(np.tile(cycle, 2), 8000, top=1, quantile=1, device=device)
    assert found.profiles[0, ::8000].tolist() == [0, 0]


def test_an_idle_machine_is_a_regime(device):
    found = sw.snippets(np.r_[machine(1000), np.full(600, 7.0)], 50, top=2, device=device)
    assert found.start[1] > 950
    assert set(found.labels[:900]) == {0}
    assert set(found.labels[1000:]) == {1}


@pytest.mark.parametrize("memory", [None, "400kB", "100kB"])
@pytest.mark.parametrize("history", [None, 1100])
def test_a_stream_is_exact_as_the_matrix_grows_and_wraps(device, history, memory):
    series = dirty_series(3000, seed=3)
    operator = sw.SnippetOperator(20, history=history, memory=memory, batch=50, device=device)
    for first, stop in itertools.pairwise([0, 90, 91, 200, 333, 700, 1190, 1207, 1300, 2800, 3000]):
        for at in range(first, stop, 97):
            operator.push(series[at : min(at + 97, stop)])
        found = operator.result()
        expected = sw.snippets(series[found.first : stop], 20)
        np.testing.assert_array_equal(found.start, expected.start + found.first)
        np.testing.assert_allclose(found.profiles, expected.profiles, rtol=0, atol=TOLERANCE)
    assert found.first == (1900 if history else 0)
    assert_exact(found, oracle.profiles(series[found.first :], 20), 20)


def entries_computed(job, task):
    totals = []
    with progress.listening(lambda name, done, total: totals.append((name, done, total))):
        job()
    return sum(total for name, done, total in totals if name == task and done == total)


def test_new_points_compute_only_their_own_entries(device):
    series = machine(2200)
    operator = sw.SnippetOperator(20, history=2000, batch=1, device=device)
    assert entries_computed(lambda: operator.push(series[:2000]), "profiles") == 100 * 1981
    new = entries_computed(lambda: operator.push(series[2000:]), "profiles")
    assert new == 90 * 200 + 10 * 1981
    assert entries_computed(operator.result, "profiles") == 0


def test_an_interrupted_update_is_made_good(device):
    def interrupt(task, done, total):
        if done:
            raise KeyboardInterrupt

    series = machine(2000)
    operator = sw.SnippetOperator(20, history=None, memory="200kB", device=device)
    for stop in (1500, 1600, 1703):
        operator.push(series[operator.kept()[1].values.size : stop])
        with pytest.raises(KeyboardInterrupt), progress.listening(interrupt):
            operator.result()
        assert operator.result().start.tolist() == sw.snippets(series[:stop], 20).start.tolist()


@pytest.mark.parametrize("memory", [None, 200_000, 40_000])
def test_floors_bound_areas_and_parts_add_up(device, memory):
    series = dirty_series(2000, seed=1)
    matrix = oracle.profiles(series, 20)
    cover = matrix[[3, 70]].min(axis=0).astype(np.float32)
    expected = oracle.mean_areas(matrix, [3, 70]) * np.count_nonzero(~np.isnan(cover))
    usable = np.flatnonzero(np.isfinite(expected))
    parts = [store_of(series, device, 20, 10, 2, memory, part=part, parts=3) for part in range(3)]
    floors = np.min([store.floors(cover) for store in parts], axis=0)[usable]
    areas = np.min([store.areas(usable * 20, cover) for store in parts], axis=0)
    np.testing.assert_allclose(areas, expected[usable], rtol=1e-6)
    assert (floors <= areas * (1 + 1e-12)).all()
    assert (floors >= areas * (0.1 if memory else 1 - 1e-12)).all()


def test_memory_obeys_the_budget():
    series = machine(12_000)  # whole profiles would take 14 MB
    expected = sw.snippets(series, 40)
    sw.snippets(series[:3000], 40, memory="200kB")  # compiles
    tracemalloc.start()
    try:
        found = sw.snippets(series, 40, memory="3MB")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 3e6 + 100 * len(series)
    np.testing.assert_array_equal(found.start, expected.start)
    np.testing.assert_array_equal(found.labels, expected.labels)


def labelled(text):
    labels = np.array([-1 if mark == "." else int(mark) for mark in text])
    nothing = np.empty(0)
    return sw.Snippets(
        start=nothing, fraction=nothing, shapes=nothing, profiles=nothing, labels=labels, first=100
    )


@pytest.mark.parametrize(
    ("labels", "shortest", "runs"),
    [
        ("0011..10", 1, [(0, 0, 2), (1, 2, 4), (1, 6, 7), (0, 7, 8)]),
        ("0000100011111", 3, [(0, 0, 8), (1, 8, 13)]),
        ("000211111", 3, [(0, 0, 3), (1, 3, 9)]),
        ("0000.1.0000", 3, [(0, 0, 4), (1, 5, 6), (0, 7, 11)]),
        ("010101", 9, [(1, 0, 6)]),
        ("...", 2, []),
    ],
)
def test_regimes_are_runs_of_labels(labels, shortest, runs):
    found = labelled(labels).regimes(shortest)
    assert list(zip(found.snippet, found.start - 100, found.end - 100, strict=True)) == runs


def test_snippets_and_regimes_carry_times_and_shapes():
    values = np.r_[machine(600), np.arange(600) % 9]
    index = pd.date_range("2024-01-01", periods=1200, freq="s")
    found = sw.snippets(pd.Series(values, index), 40, top=2)
    runs = found.regimes()
    np.testing.assert_array_equal(found.shapes, [values[at : at + 40] for at in found.start])
    np.testing.assert_array_equal(found.time, index[found.start])
    np.testing.assert_array_equal(runs.time, index[runs.start])
    np.testing.assert_array_equal(runs.last_time, index[runs.end - 1])
    assert len(runs) == 2
    assert abs(runs.start[1] - 580) <= 20


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"top": 11}, "top=11 needs .* has 10;"),
        ({"top": 10}, "no missing point, and the series has 9"),
        ({"top": 0}, "top"),
        ({"length": 2}, "length"),
        ({"length": 10**6}, "has only 300 points"),
        ({"inner": 2}, "inner must be at least 3"),
        ({"inner": 31}, "inner must be at most 30"),
        ({"inner": 0.5}, "inner must be a whole number"),
        ({"quantile": 1.5}, "quantile"),
        ({"memory": "lots"}, "memory"),
        ({"memory": 100}, "memory must be at least"),
    ],
)
def test_bad_arguments_are_named(options, message):
    series = machine(300)
    series[40] = np.nan
    with pytest.raises((TypeError, ValueError), match=message):
        sw.snippets(series, **{"length": 30, **options})


def test_an_operator_waits_for_enough_segments():
    with pytest.raises(ValueError, match="history must be at least 119"):
        sw.SnippetOperator(30, history=100)
    with pytest.raises(ValueError, match="memory"):
        sw.SnippetOperator(10**9, history=None)
    operator = sw.SnippetOperator(30, history=119, fill=500)
    operator.push(machine(89))
    assert len(operator.result()) == len(operator.result().regimes()) == 0
    operator.push(1.0)
    assert sorted(operator.result().start) == [0, 30, 60]
    operator.push(np.full(400, np.nan))
    assert "missing" in operator.result().reason
    operator.push(machine(50))
    assert len(operator.result()) == 3


def test_a_huge_push_computes_only_its_last_history():
    series, started = machine(3_200_000).astype(np.float32), []
    operator = sw.SnippetOperator(20, history=400)
    with progress.listening(lambda task, done, _: started.append((task, done))):
        operator.push(series)
    assert started.count(("profiles", 0)) == 1
    expected = sw.snippets(series[-400:], 20).start + len(series) - 400
    assert operator.result().start.tolist() == expected.tolist()
