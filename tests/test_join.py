import gc
import os
import tracemalloc
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest

import shapewatch as sw
from oracles import dtw
from support import (
    answers,
    every_hard_series,
    hard_series,
    json_rows,
    machine,
    real_series,
    run_program,
)

FIXED = {"ranges": ((-2, 2), (-2, 2)), "prominence": 0.3}


def keys(pairs):
    return list(zip(pairs.side, pairs.a_start, pairs.b_start, pairs.length, strict=True))


def event_keys(events):
    return sorted((e.side, e.a_start, e.b_start, e.length) for e in events)


def assert_exact(a, b, device):
    profiles = dtw.join_profiles(a, b)
    everything = dtw.pairs(profiles)
    threshold = 1.0001 * np.quantile([row[4] for row in everything] or [1], 0.05)
    for options in [
        {},
        {"threshold": threshold},
        {"threshold": threshold, "spacing": 1},
        {"within": 40, "max_length": 50},
    ]:
        rows = dtw.pairs(profiles, **options)[: None if "threshold" in options else 10]
        found = sw.join(a, b, device=device, **options)
        assert keys(found) == [row[:4] for row in rows]
        np.testing.assert_allclose(found.distance, [row[4] for row in rows], 1e-9)
    assert sum(found.segments) + found.skipped == len(profiles)


def test_known_answer(device):
    (known,) = answers("join")
    series = real_series(known["file"])
    a, b = series[slice(*known["a"])], series[slice(*known["b"])]
    found = sw.join(a, b, threshold=known["threshold"], spacing=known["spacing"], device=device)
    assert (len(found), list(found.segments)) == (known["pairs"], known["segments"])
    assert found.distance.min() == pytest.approx(known["least_distance"], abs=1e-6)


@every_hard_series
def test_hard_series(hard, device):
    assert_exact(hard_series(hard, n=600), hard_series(hard, n=600, seed=1), device)


@pytest.mark.parametrize("name", ["power_demand", "eeg"])
def test_real_series(name, device):
    series = real_series(f"series/{name}.txt")
    assert_exact(series[:700], series[20_000:20_600], device)


@pytest.mark.parametrize("seed", range(20))
def test_extrema(seed):
    rng = np.random.default_rng(seed)
    series, prominence = rng.integers(-2, 3, 200).cumsum() * 1.0, int(rng.integers(1, 7))
    series[90] = np.inf
    after = [91 + at for at in dtw.extrema(series[91:], prominence)]
    assert sw.extrema(series, prominence).tolist() == dtw.extrema(series[:90], prominence) + after


def test_extrema_default_to_those_of_the_join():
    series = machine(400)
    assert sw.extrema(series).tolist() == dtw.extrema(*dtw.mapped(series))


def moody(count, seed):
    """Return a signal that now and then rests, drifts or drops out."""
    rng, series = np.random.default_rng(seed), machine(count, seed)
    for at in range(100, count, 400):
        at += rng.integers(100)
        series[at : at + 200] = (
            series[at] + np.linspace(0, rng.choice([0, 0, -3, 3]), 200)[: count - at]
        )
        series[at + rng.integers(200) :][: rng.choice([0, 0, 0, 1])] = np.nan
    return series


def interleave(operator, a, b, seed):
    rng, events = np.random.default_rng(seed), []
    left = {operator.push_a: a, operator.push_b: b}
    while any(map(len, left.values())):
        push, size = list(left)[rng.integers(2)], rng.choice([1, 7, 40, 40, 500])
        events += push(left[push][:size])
        left[push] = left[push][size:]
    return events + operator.finish()


@pytest.mark.parametrize("seed", range(8))
def test_any_interleaving_gives_each_pair_once(seed, device):
    a, b = moody(4000, seed), moody(3500, seed + 100)
    options = {"threshold": 0.6, "within": 150, "max_length": 45, "spacing": seed % 2 or None}
    expected = sw.join(a, b, **options, **FIXED)
    operator = sw.JoinOperator(batch=1, device=device, **options, **FIXED)
    assert event_keys(interleave(operator, a, b, seed)) == sorted(keys(expected))
    found = operator.result()
    assert keys(found) == keys(expected)
    assert (found.windows, found.missing) == (expected.windows, expected.missing)
    assert found.skipped == expected.skipped > 0


@pytest.mark.parametrize("idle", [0, 700])
def test_the_scale_freezes_after_the_warmup(idle):
    a, b = np.append(np.zeros(idle), machine(2000)), 5 * machine(2000, 1)
    measured = sw.join(a[max(idle - 1, 0) :][:300], b[:300])
    expected = sw.join(a, b, threshold=0.3, ranges=measured.ranges, prominence=measured.prominence)
    for seed in range(2):
        operator = sw.JoinOperator(threshold=0.3, warmup=300, batch=1)
        assert event_keys(interleave(operator, a, b, seed)) == sorted(keys(expected)) != []


def test_a_result_during_the_warmup_is_provisional():
    a, b = machine(900), machine(900, 1)
    operator = sw.JoinOperator(threshold=0.3)
    operator.push_a(a[:500]), operator.push_b(b[:400])
    assert keys(operator.result()) == keys(sw.join(a[:500], b[:400], threshold=0.3)) != []
    events = operator.push_a(a[500:]) + operator.push_b(b[400:]) + operator.finish()
    assert event_keys(events) == sorted(keys(sw.join(a, b, threshold=0.3)))


def test_a_stalled_side_refuses_the_other_and_loses_nothing():
    a, b = machine(900), machine(900, 1)
    operator = sw.JoinOperator(threshold=0.3, max_lead=500, **FIXED)
    events = operator.push_a(a[:500])
    with pytest.raises(ValueError, match="a would lead b by 501 points"):
        operator.push_a(a[500])
    events += operator.push_b(b) + operator.push_a(a[500:]) + operator.finish()
    assert event_keys(events) == sorted(keys(sw.join(a, b, threshold=0.3, **FIXED)))


@pytest.mark.parametrize("level", [0.3, np.nan])
@pytest.mark.parametrize("b_idle", [0, 150, 2900])
def test_a_side_that_is_long_flat_moves_the_beginning(level, b_idle, tmp_path):
    a = np.r_[np.full(3000, level), machine(900)]
    b = np.r_[np.zeros(b_idle), 5 * machine(3900 - b_idle, 1)]
    changes = 3000 + np.isnan(level)
    a_warmup, b_warmup = a[changes - 1 :][:200], b[b_idle - 1 if b_idle > 200 else 0 :][:200]
    measured, beginning = sw.join(a_warmup, b_warmup), changes - (200 + 300 + 100)
    options = {"threshold": 1.5, "within": 100, "max_length": 80}
    expected = sw.join(
        *(np.where(np.arange(3900) < beginning, np.nan, series) for series in (a, b)),
        ranges=measured.ranges,
        prominence=measured.prominence,
        **options,
    )
    for step, batch in ((300, 4096), (130, 1)):
        operator = sw.JoinOperator(warmup=200, max_lead=300, batch=batch, **options)
        events = []
        for first in range(0, 3900, step):
            events += operator.push_a(a[first:][:step]) + operator.push_b(b[first:][:step])
            if first % 1300 == 0:
                operator.result(), sw.save(operator, tmp_path / "state")
                operator = sw.load(tmp_path / "state")
        assert event_keys(events + operator.finish()) == sorted(keys(expected)) != []
        assert f"the first {beginning:,} of both series were left out" in repr(operator.result())


def test_a_side_that_never_varies_holds_no_memory():
    operator = sw.JoinOperator(threshold=0.3, warmup=100, max_lead=1000, within=200)
    for seed in range(30):
        operator.push_a(np.ones(1000)), operator.push_b(machine(1000, seed)), operator.poll()
    assert [len(feed["points"]) for feed in operator.state()["feeds"]] == [1300, 1300]
    assert "a was flat or missing for its first 30,000 points" in repr(operator.result())


def test_a_segment_that_never_ends_holds_no_memory():
    operator = sw.JoinOperator(threshold=0.3, within=200, max_length=60, **FIXED)
    operator.push_a(machine(500)), operator.push_b(machine(500, 1))
    tracemalloc.start()
    sizes = []
    for seed in range(40):
        operator.push_a(np.full(2000, machine(500)[-1])), operator.push_b(machine(2000, seed))
        operator.poll(), gc.collect(0)
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert sizes[-1] - sizes[10] < 100_000
    assert "a has had no extremum for 80," in repr(operator.result())


def test_too_many_pairs_are_refused_early(monkeypatch):
    noise = np.random.default_rng(0).standard_normal((2, 100_000))
    with pytest.raises(ValueError, match="more than 10,000,000 pairs; lower it"):
        sw.join(*noise, threshold=10, spacing=1)
    monkeypatch.setattr("shapewatch.operators.join.MOST_PAIRS", 100)
    with pytest.raises(ValueError, match="more than 100 pairs"):
        sw.join(*noise[:, :50], threshold=10, spacing=1)


def test_a_push_with_too_many_pairs_is_refused_whole_and_can_be_made_in_parts(monkeypatch):
    a, b, options = machine(400), machine(400, 1), {"threshold": 10, "spacing": 1, **FIXED}
    expected = sw.join(a, b, **options)
    monkeypatch.setattr("shapewatch.operators.join.MOST_PAIRS", 2000)
    operator = sw.JoinOperator(max_lead=400, batch=20, **options)
    events = operator.push_a(a) + operator.push_b(b[:5])
    for _ in range(2):
        with pytest.raises(ValueError, match="more than 2,000 pairs at once; nothing was added"):
            operator.push_b(b[5:], times=np.arange(395))
    assert repr(operator) == "<JoinOperator, points pushed: 400 and 5>"
    for part in np.array_split(b[5:], 15):
        events += operator.push_b(part)
    assert event_keys(events + operator.finish()) == sorted(keys(expected))
    assert operator.result().b_time is None


@pytest.mark.parametrize("tied", [False, True])
def test_accepted_points_with_too_many_pairs_give_an_overflow_and_no_error(
    tied, monkeypatch, tmp_path
):
    a, b = [np.arange(900.0) % 3] * 2 if tied else [machine(900), machine(900, 1)]
    options = {"threshold": 10, "top": 5, "spacing": 1, **FIXED}
    expected = sw.join(a, b, **options)
    monkeypatch.setattr("shapewatch.operators.join.MOST_PAIRS", 10_000)
    operator = sw.JoinOperator(**options)
    operator.push_a(a[:895]), operator.push_b(b[:895])
    overflows = [event for event in operator.poll() if event.event == "overflow"]
    assert overflows == [sw.Overflow(side=side, at=895, b_at=895) for side in "ab"]
    sw.save(operator, tmp_path / "state")
    operator = sw.load(tmp_path / "state")
    events = operator.push_a(a[895:]) + operator.push_b(b[895:]) + operator.finish()
    assert {event.event for event in events} == {"pair"}
    assert "some were left out" in repr(operator.result())
    assert tied or keys(operator.result()) == keys(expected)


def test_points_count_toward_the_lead_even_if_their_work_is_interrupted(monkeypatch):
    operator = sw.JoinOperator(threshold=10, max_lead=200, batch=1, **FIXED)
    operator.push_a(machine(200))
    with pytest.raises(ValueError, match="times"):
        operator.push_b(machine(50), times=[1, 2])
    monkeypatch.setattr(operator, "_advance", Mock(side_effect=KeyboardInterrupt))
    with pytest.raises(KeyboardInterrupt):
        operator.push_b(machine(300))
    with pytest.raises(ValueError, match="b would lead a by 201 points"):
        operator.push_b(machine(101))


def test_no_segments_suggests_a_prominence_that_works():
    series = np.linspace(0, 30, 600) + machine(600)
    found = sw.join(series, series[::-1])
    assert len(found) == 0
    assert "a has no segments" in found.reason
    assert len(sw.join(series, series[::-1], prominence=float(found.reason.split()[-1])))
    assert "b is flat" in sw.join(machine(300), np.ones(300)).reason
    assert "b has no points" in sw.join(machine(300), []).reason


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"threshold": None}, "needs a threshold"),
        ({"prominence": 0}, "above 0"),
        ({"prominence": (1, 2, 3)}, "pair"),
        ({"ranges": (0, 1)}, "low, high"),
        ({"ranges": ((0, 1), (1, 1))}, "low < high"),
        ({"band": 2}, "band"),
        ({"within": -1}, "within"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(ValueError, match=message):
        sw.JoinOperator(**{"threshold": 1, **options})


def test_command(tmp_path):
    times = pd.date_range("2024-01-01", periods=600, freq="min")
    a, b = (pd.Series(machine(600, seed), times, name=f"s{seed}") for seed in (0, 1))
    pd.concat([a, b], axis=1).to_csv(path := tmp_path / "log.csv", index_label="time")
    options = ["--column", "s0", "--b-column", "s1", "--ranges", "-2:2,-3:3", "--format", "json"]
    rows = json_rows(run_program("join", path, path, *options).stdout)
    expected = sw.join(a, b, ranges=((-2, 2), (-3, 3)))
    assert [tuple(row.values())[:4] for row in rows] == keys(expected)
    assert [np.datetime64(row["b_time"]) for row in rows] == list(times[expected.b_start])

    narrow = os.environ | {"COLUMNS": "80"}
    lines = run_program("join", path, path, *options[:-2], env=narrow).stdout.splitlines()
    for line, start in zip(lines[3:5], (expected.a_start[0], expected.b_start[0]), strict=True):
        assert line.split()[-3:] == [str(start), *str(times[start]).split()]
