"""Discords against brute force and the known answers."""

import numpy as np
import pandas as pd
import pytest

import shapewatch as sw
from oracles import discords as oracle
from oracles import windows as w
from shapewatch.kernels.arrays import Span
from shapewatch.kernels.cpu.crew import muster
from shapewatch.kernels.cpu.neighbors.search import CpuNeighborSearch
from shapewatch.kernels.protocol.neighbors import NeighborSettings
from support import answers, every_hard_series, hard_series, machine, real_series

both_ways = pytest.mark.parametrize("normalize", [True, False], ids=["normalised", "raw"])


def assert_exact(found, series, lengths, offset=0, **options):
    for length in lengths:
        rows = found.length == length
        expected = np.array(oracle.discords(series, length, **options)).reshape(-1, 3)
        np.testing.assert_allclose(
            found.distance[rows], expected[:, 1], 1e-8, 1e-7 * options.get("normalize", True)
        )
        clear = expected[:, 1] > (1e-6 if options.get("normalize", True) else -1)
        np.testing.assert_array_equal(found.start[rows][clear] - offset, expected[clear, 0])
        np.testing.assert_array_equal(found.neighbor[rows][clear] - offset, expected[clear, 2])


def awkward_series(rng, count):
    """Return a random kind of signal with random hazards."""
    noise = rng.standard_normal(count)
    kinds = [
        noise,
        noise.cumsum(),
        machine(count, rng),
        np.round(noise),
        np.resize(noise[:37], count),
    ]
    series = kinds[rng.integers(len(kinds))].copy()
    for _ in range(rng.integers(4)):
        part = series[rng.integers(count) :][: rng.choice([1, 5, 60, count])]
        hazard = rng.integers(4)
        if hazard == 0:
            part[:60] = rng.choice([np.nan, np.inf, 0, 0.5])
        elif hazard == 1:
            part += 10.0 ** rng.integers(1, 12)
        else:
            part *= 10.0 ** rng.integers(-12, 12)
    return series * 10.0 ** rng.choice([0, -40, 40])


def test_known_answers(device):
    for known in answers("discords"):
        series = real_series(known["file"])[: known["first_points"]]
        found = sw.discords(series, range(64, known["length"] + 1, 11), top=3, device=device)
        if known["length"] not in found.length:
            found = sw.discords(series, known["length"], top=3, device=device)
        starts, distances = zip(*known["start_and_distance"], strict=True)
        assert tuple(found.start[-3:]) == starts
        np.testing.assert_allclose(found.distance[-3:], distances, atol=2e-6)


@both_ways
@every_hard_series
def test_hard_inputs(hard, normalize, device):
    series = hard_series(hard)
    found = sw.discords(series, range(8, 41), top=3, normalize=normalize, device=device)
    assert_exact(found, series, [8, 40], top=3, normalize=normalize)


@both_ways
@pytest.mark.parametrize("seed", range(20))
def test_random_series_and_options(seed, normalize, device):
    rng = np.random.default_rng(seed)
    series = awkward_series(rng, rng.integers(100, 800))
    lengths = sorted(set(rng.integers(3, 50, 2).tolist()))
    options = {"top": int(rng.choice([1, 4, 1000])), "normalize": normalize}
    assert_exact(sw.discords(series, lengths, device=device, **options), series, lengths, **options)


@both_ways
@pytest.mark.parametrize("seed", range(12))
def test_a_length_among_others_gives_what_it_gives_alone(seed, normalize):
    rng = np.random.default_rng(seed)
    series, lengths = awkward_series(rng, 6000), range(60, 72)
    options = {"top": 3, "normalize": normalize, "min_std": rng.choice([0, 0.9]), "device": "cpu"}
    together = sw.discords(series, lengths, **options).to_frame()
    alone = [sw.discords(series, length, **options).to_frame() for length in lengths]
    pd.testing.assert_frame_equal(together, pd.concat(alone, ignore_index=True), check_exact=True)


@pytest.mark.parametrize("hidden_by", ["a tile's edge", "flatness"])
def test_a_growing_discord_finds_the_neighbour_that_its_last_scan_could_not(hidden_by):
    rng = np.random.default_rng(0)
    series = np.resize(rng.standard_normal(50), 5000)
    shape = 3 * rng.standard_normal(201)
    shape[0] = 12  # so that the discord grows backwards
    twin = shape + 0.6 * rng.standard_normal(201)
    rival = np.r_[-12, shape[1:] + 0.8 * rng.standard_normal(200)]
    if hidden_by == "flatness":
        twin *= 0.98 / twin[1:].std()
    twin_start = 2047 if hidden_by == "a tile's edge" else 2300
    for start, part in ((500, shape), (twin_start, twin), (1100, rival)):
        series[start : start + 201] = part
    search = CpuNeighborSearch(NeighborSettings(True, 1.0 if hidden_by == "flatness" else 0.0), 1)
    search.begin(Span(series, 0), again=False)
    for start, length in ((501, 200), (500, 201)):
        search.focus(length)
        found = search.nearest(np.array([start]), np.zeros(1), 0)
    assert found.starts.tolist() == [twin_start]


@both_ways
@pytest.mark.parametrize("seed", range(6))
def test_every_refresh_is_a_fresh_answer(seed, normalize, device):
    rng = np.random.default_rng(seed)
    series, history = awkward_series(rng, 12_000), 3000
    options = {"top": 1 + seed % 3, "normalize": normalize}
    operator = sw.DiscordOperator(range(12, 18), history=history, device=device, **options)
    stop = 0
    while stop < len(series):
        first, stop = (
            stop,
            min(stop + rng.choice([40, 300, 700, 3500], p=[0.3, 0.4, 0.25, 0.05]), 12_000),
        )
        operator.push(series[first:stop])
        offset = max(stop - history, 0)
        found, fresh = operator.result(), sw.discords(series[offset:stop], range(12, 18), **options)
        np.testing.assert_array_equal(found.distance, fresh.distance)
        np.testing.assert_array_equal(found.start - offset, fresh.start)
        np.testing.assert_array_equal(found.neighbor - offset, fresh.neighbor)
        assert (found.missing, found.flat) == (fresh.missing, fresh.flat)


def test_refreshes_stay_exact_past_the_evidence_budget(monkeypatch):
    monkeypatch.setattr("shapewatch.kernels.cpu.neighbors.search.EVIDENCE_BUDGET", 13_000)
    series, operator = machine(2000), sw.DiscordOperator(range(10, 16), history=900, device="cpu")
    for first in range(0, 2000, 250):
        operator.push(series[first : first + 250])
        found = operator.result()
    assert_exact(found, series[1100:], range(10, 16), offset=1100)


@both_ways
def test_threads_change_nothing(normalize):
    series = np.round(3 * machine(60_000))
    one, many = (
        sw.discords(series, range(30, 36), top=4, normalize=normalize, threads=threads)
        for threads in (1, 5)
    )
    pd.testing.assert_frame_equal(one.to_frame(), many.to_frame(), check_exact=True)


@both_ways
@pytest.mark.parametrize("seed", range(5))
def test_refreshes_are_exact_with_every_step_shared(seed, normalize, monkeypatch):
    monkeypatch.setattr(
        "shapewatch.kernels.cpu.neighbors.search.muster", lambda _, most: muster(1, most)
    )
    series, options = awkward_series(np.random.default_rng(seed), 3000), {"normalize": normalize}
    operator = sw.DiscordOperator(
        range(12, 15), top=3, history=2000, device="cpu", threads=2 + seed, **options
    )
    for stop in range(600, 3001, 600):
        operator.push(series[stop - 600 : stop])
        found = operator.result()
    assert_exact(found, series[1000:], range(12, 15), offset=1000, top=3, **options)


@pytest.mark.parametrize("threshold", [0, 1.5, 100])
def test_range_discords(threshold, device):
    series = machine(700)
    found = sw.discords(series, [15, 16], threshold=threshold, top=2, device=device)
    assert_exact(found, series, [15, 16], threshold=threshold)
    assert len(found) or "no window is as far as 100" in found.reason


@pytest.mark.parametrize("options", [{"top": 2}, {"threshold": 125.00001}])
def test_neighbours_that_differ_in_the_seventh_digit(options, device):
    series = np.arange(900) + 1e-5 * np.random.default_rng(1).standard_normal(900)
    found = sw.discords(series, 25, normalize=False, device=device, **options)
    assert_exact(found, series, [25], normalize=False, **options)


def test_a_distance_equal_to_the_threshold_counts():
    series = np.r_[np.zeros(30), 0.3, np.zeros(30)]
    assert sw.discords(series, 4, threshold=0.3, normalize=False).start.tolist() == [27, 28, 29, 30]


@pytest.mark.parametrize("unit", [1e-310, 1e-200, 1e-140, 1e99])
@both_ways
def test_units_change_no_position(unit, normalize, device):
    series = np.round(1000 * machine(600)) / 1024
    plain = sw.discords(series, 20, top=2, normalize=normalize)
    scaled = sw.discords(series * unit, 20, top=2, normalize=normalize, device=device)
    np.testing.assert_array_equal(scaled.start, plain.start)
    np.testing.assert_allclose(
        scaled.distance,
        plain.distance * (1 if normalize else unit),
        1e-3 if unit < 1e-300 else 1e-8,
    )


def test_missing_and_flat_windows_are_counted(device):
    series = machine(600)
    series[100:200], series[300], series[400:500] = 7, np.nan, series[400:500] / 100
    found = sw.discords(series, 20, top=50, min_std=0.05, device=device)
    rows = w.windows(series, 20)
    assert (found.windows, found.missing, found.flat) == (581, 20, w.is_flat(rows, 0.05).sum())
    assert_exact(found, series, [20], top=50, min_std=0.05)


def test_windows_without_a_neighbour_are_left_out(device):
    series = machine(41)
    assert_exact(sw.discords(series, 20, threshold=0, device=device), series, [20], threshold=0)
    series[[5, 35]] = np.nan
    assert "no window has a neighbour" in sw.discords(series, 20, device=device).reason


def test_best_picks_distinct_anomalies_across_lengths():
    series = machine(3000)
    series[1000:1020], series[2000:2020] = np.resize([2, -2], 20), np.resize([2, 2, -2, -2], 20)
    found = sw.discords(series, range(20, 41), top=3)
    best = found.best(3)
    score = best.distance / np.sqrt(best.length)
    assert score[0] == (found.distance / np.sqrt(found.length)).max()
    assert score[0] >= score[1] >= score[2]
    assert sorted(np.round(best.start[:2], -3)) == [1000, 2000]
    order = np.argsort(best.start)
    assert (np.diff(best.start[order]) >= best.length[order][:-1]).all()


def test_a_time_index_labels_the_rows():
    series = pd.Series(machine(300), pd.date_range("2024-03-01", periods=300, freq="min"))
    found = sw.discords(series, 20, top=2)
    np.testing.assert_array_equal(found.time, series.index[found.start])
    assert list(found.to_frame()) == ["length", "start", "distance", "neighbor", "time"]


@pytest.mark.parametrize(("series", "why"), [([np.nan] * 50, "missing"), ([3] * 50, "flat")])
def test_an_empty_result_says_why(series, why, device):
    found = sw.discords(series, 10, device=device)
    assert len(found) == len(found.best(3)) == 0
    assert why in found.reason


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        ({"series": []}, ValueError, "too short"),
        ({"series": np.zeros((50, 2))}, ValueError, "series must be a 1-D"),
        ({"series": ["1"] * 50}, TypeError, "series must hold real numbers, not text"),
        ({"series": [1e101] * 50}, ValueError, "series holds 1e.101 at index 0"),
        ({"lengths": range(3, 10**30)}, ValueError, "too short"),
        ({"lengths": range(-(10**30), 9)}, ValueError, "lengths must hold"),
        ({"lengths": 26}, ValueError, "lengths up to 26 need 52"),
        ({"lengths": 2}, ValueError, "lengths must be at least 3"),
        ({"lengths": []}, ValueError, "lengths must hold"),
        ({"lengths": 8.5}, TypeError, "lengths must be a whole number"),
        ({"lengths": "8:9"}, TypeError, "lengths must be a number, a range or a list"),
        ({"top": 0}, ValueError, "top must be at least 1"),
        ({"threshold": np.nan}, ValueError, "threshold"),
        ({"normalize": "no"}, TypeError, "normalize"),
        ({"threads": 0}, ValueError, "threads"),
        ({"device": "tpu"}, ValueError, "device"),
    ],
)
def test_bad_arguments_are_named(arguments, error, words):
    with pytest.raises(error, match=words):
        sw.discords(**{"series": machine(50), "lengths": 8, **arguments})
