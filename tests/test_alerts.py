import csv
import io

import numpy as np
import pandas as pd
import pytest

import shapewatch as sw
from oracles import alerts as oracle
from support import (
    every_hard_series,
    hard_series,
    json_rows,
    machine,
    real_series,
    run_program,
    shared,
)


def events_of(series, times=None, **options):
    operator = sw.AlertOperator(**options)
    return operator.push(series, times) + operator.finish()


def assert_follows_the_rule(series, history, lengths, margin):
    found = sw.alerts(series, history=history, lengths=lengths, margin=margin)
    rows = list(zip(found.at, found.start, found.cause, strict=True))
    assert rows == oracle.alerts(series, history, lengths, margin)
    np.testing.assert_array_equal(found.end, found.at + 1)
    for (at, start, cause), score in zip(rows, found.score, strict=True):
        past, length = series[max(at + 1 - history, 0) : at + 1], at + 1 - start
        expected = oracle.left_distances(past, length, history, cause == "shape")[-1]
        assert score == pytest.approx(expected, rel=1e-7, abs=1e-7 * (cause == "shape"))
    return found


@every_hard_series
def test_hard_series_follow_the_rule(hard):
    series = hard_series(hard)
    series[1000:1020] = series[1000:1020][::-1] + 3 * np.diff(series[1000:1021])
    assert len(assert_follows_the_rule(series, 200, [6, 21], 1.05))


@pytest.mark.parametrize("seed", range(8))
def test_eventful_series_follow_the_rule(seed):
    rng = np.random.default_rng(seed)
    series = machine(6000 if seed < 2 else 2500, seed)
    for at in rng.integers(200, len(series), 8):
        part = series[at:][: rng.choice([1, 20, 150, 600])]
        part[:] = [part * rng.choice([1.5, 6, 300]), part + 4, part * 0, part * np.nan][at % 4]
    lengths = sorted(set(rng.integers(4, 33, 2).tolist()))
    assert len(assert_follows_the_rule(series, 128 + seed, lengths, rng.choice([1.1, 1.6])))


def test_a_recording_follows_the_rule():
    series = real_series("series/space_shuttle.txt")
    assert len(assert_follows_the_rule(series, 512, [32, 64], 1.3))


def stall(part):
    return np.linspace(part[0], part[-1], len(part))


FAULTS = {
    "spike": (1, lambda part: part + 8),
    "sentinel": (1, lambda part: part - 9999),
    "overload": (150, lambda part: part * 2.5),
    "stall": (100, stall),
    "rattle": (300, lambda part: part + 0.9 * np.sin(2.5 * np.arange(len(part)))),
    "new rhythm": (200, lambda part: np.sin(np.arange(len(part)) / 15)),
    "lasting shift": (10_000, lambda part: part + 100),
    "lasting gain": (10_000, lambda part: part * 30),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_one_episode_is_one_early_alert(fault):
    length, spoil = FAULTS[fault]
    series = machine(16_000)
    series[6000:][:length] = spoil(series[6000:][:length])
    (at,) = sw.alerts(series).at
    assert 6000 <= at < 6000 + min(length, 64)


@pytest.mark.parametrize("later", [70, 142, 180])
def test_a_much_larger_fault_is_not_hidden_in_an_open_episode(later):
    series = machine(7000)
    series[5000] += 15
    series[5000 + later :][:100] += 100
    assert sw.alerts(series).at.tolist() == [5000, 5000 + later]


def test_a_server_that_dips_and_then_collapses_alerts_twice():
    path = shared("data/nab/realAWSCloudwatch/ec2_cpu_utilization_825cc2.csv")
    assert sw.alerts(pd.read_csv(path).value).at.tolist() == [1626, 1768]


@pytest.mark.parametrize(("scale", "offset"), [(1e-9, 0), (1e30, 0), (1, 1e9), (-1, 0)])
def test_units_do_not_matter(scale, offset):
    series = machine(9000)
    series[5000:5100] = stall(series[5000:5100])
    series[7000] += 9
    expected = sw.alerts(series).at
    assert len(expected) == 2
    np.testing.assert_array_equal(sw.alerts(series * scale + offset).at, expected)


def test_nothing_after_an_alert_affects_it():
    series = machine(8000)
    series[5000:5100] = stall(series[5000:5100])
    (alert,) = events_of(series)
    assert events_of(series[: alert.at + 1]) == [alert]
    assert events_of(series[: alert.at]) == []


HEALTHY = {
    "machine": machine,
    "noise": lambda count: np.random.default_rng(0).standard_normal(count),
    "constant": lambda count: np.full(count, 20.5),
    "ramp": lambda count: 0.1 * np.arange(count),
    "pure tone": lambda count: np.sin(np.arange(count) * np.pi / 25),
    "square wave": lambda count: np.arange(count) // 40 % 2,
}


@pytest.mark.parametrize("signal", HEALTHY)
def test_a_healthy_signal_is_quiet(signal):
    assert events_of(HEALTHY[signal](40_000)) == []


@pytest.mark.parametrize("glitch", [30, 1e12])
def test_a_glitch_does_not_deafen(glitch):
    series = machine(14_000)
    series[[5000, 11_000]] += glitch, 6
    assert sw.alerts(series).at.tolist() == [5000, 11_000]


def test_a_lone_fault_is_forgotten():
    series = machine(120_000)
    series[[10_000, 110_000]] = 5
    assert sw.alerts(series).at.tolist() == [10_000, 110_000]


@pytest.mark.parametrize("cycle", [7000, 100_000])
def test_what_keeps_coming_back_becomes_normal(cycle):
    series = machine(6 * cycle)
    series[5000::cycle] = 12
    series[-1000] = 40
    at = sw.alerts(series).at
    assert at[0] == 5000
    assert at[at > 3 * cycle].tolist() == [6 * cycle - 1000]


def test_the_end_of_an_outage_is_no_alert():
    series = machine(40_000)
    series[10_000:30_000] = np.nan
    series[36_000:36_100] = stall(series[36_000:36_100])
    found = sw.alerts(series)
    assert len(found) == 1
    assert 36_000 <= found.at[0] < 36_100
    assert found.missing == 20_000 + 31
    assert "most windows were left out" in repr(found)


def test_a_frozen_sensor_is_reported_once():
    series = machine(9000)
    series[3000:6000] = 0.5
    stuck = [event for event in events_of(series) if event.event == "stuck"]
    assert stuck == [sw.Stuck(at=3031, start=3000, value=0.5)]


def test_a_coarse_sensor_is_stuck_only_far_past_its_usual_runs():
    series = np.concatenate((np.arange(5000) // 50 % 2, np.zeros(300)))
    stuck = [event for event in events_of(series) if event.event == "stuck"]
    assert stuck == [sw.Stuck(at=5199, start=5000, value=0)]


@pytest.mark.parametrize(("gap", "spanned"), [(4969, False), (4970, True), (5000, True)])
def test_an_alert_says_if_it_spans_a_time_gap(gap, spanned):
    series = machine(6000)
    series[5000] = 9
    times = pd.to_datetime(np.arange(6000) + 900 * (np.arange(6000) >= gap), unit="s")
    (alert,) = (event for event in events_of(series, times) if event.event == "alert")
    assert (alert.start, alert.spans_gap, alert.time) == (4969, spanned, times[5000])
    found = sw.alerts(pd.Series(series, times))
    assert (found.spans_gap[0], found.time[0]) == (spanned, times[5000])


def test_other_margins_count_what_they_would_give():
    series, margins = np.random.default_rng(3).standard_t(3, 20_000), [1, 1.2, 3, 20]
    found = sw.alerts(series, other_margins=margins)
    alone = {margin: len(sw.alerts(series, margin=margin)) for margin in [*margins, 1.6]}
    assert found.by_margin == alone
    assert alone[1] > alone[1.2] > alone[1.6] > alone[20]
    np.testing.assert_array_equal(found.at, sw.alerts(series).at)


def test_the_operator_keeps_its_last_alerts():
    series = machine(9000)
    series[2000::1500] = 10 ** np.arange(1, 6)
    operator = sw.AlertOperator(keep=2)
    assert len(operator.push(series)) == len(sw.alerts(series)) == 5
    assert operator.result().at.tolist() == [6500, 8000]


def test_no_alerts_come_with_a_reason():
    assert "still learning" in sw.alerts(machine(500)).reason
    assert "nothing stood out" in sw.alerts(machine(5000)).reason
    assert "missing" in sw.alerts(np.full(5000, np.nan)).reason


@pytest.mark.parametrize(
    "options",
    [
        {"history": 100},
        {"history": None},
        {"lengths": 3},
        {"lengths": [32, 2000]},
        {"lengths": range(4, 1000)},
        {"margin": 0.5},
        {"margin": float("nan")},
        {"other_margins": 2},
        {"other_margins": range(1, 99)},
        {"keep": 0},
    ],
    ids=str,
)
def test_a_bad_option_is_named(options):
    with pytest.raises((TypeError, ValueError), match=next(iter(options))):
        sw.AlertOperator(**options)


def test_watch_prints_events_and_what_other_margins_would_give(tmp_path):
    series = machine(9000)
    series[5000], series[8000:] = 9, series[8000]
    np.savetxt(path := tmp_path / "pump.txt", series)
    expected = [event.to_dict() for event in events_of(series)]
    assert {"alert", "stuck"} == {event["event"] for event in expected}

    done = run_program("watch", path, "--format", "json", "--plot", tmp_path / "pump.svg")
    assert "alerts" in (tmp_path / "pump.svg").read_text()
    assert json_rows(done.stdout) == expected
    assert f"5 gives {len(sw.alerts(series, margin=5))}" in done.stderr

    piped = run_program("watch", "-", "--format", "csv", input=path.read_text())
    rows = csv.DictReader(io.StringIO(piped.stdout))
    assert [int(row["at"]) for row in rows] == [event["at"] for event in expected]
    assert done.stderr.splitlines()[-2] in piped.stderr


@pytest.mark.parametrize("batch", [1, 10_000])
def test_a_filled_point_is_decided_by_the_next_real_one(batch):
    series = machine(6000)
    series[4997:5001] = np.nan, np.nan, np.nan, 90
    operator = sw.AlertOperator(fill=3, batch=batch)
    (alert,) = [event for at in range(6000) for event in operator.push(series[at], at)] + (
        operator.finish()
    )
    assert (alert.at, alert.time, alert.end) == (5000, 5000, 4998)
    assert [len(sw.alerts(series[:stop], fill=3)) for stop in (5000, 5001)] == [0, 1]


def test_shapes_are_scored_however_small_the_units():
    series = machine(6000)
    series[5000:5100] = stall(series[5000:5100])
    usual, tiny = (sw.alerts(series * scale, lengths=64) for scale in (1, 2.0**-600))
    assert usual.cause.tolist() == tiny.cause.tolist() == ["shape"]
    assert (tiny.at, tiny.score) == (usual.at, pytest.approx(usual.score))


def test_an_event_shows_the_fields_that_are_set():
    assert repr(sw.Stuck(at=40, start=9, value=0.5)) == "Stuck(at=40, start=9, value=0.5)"
