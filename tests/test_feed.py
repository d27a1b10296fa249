"""The way into an operator: the ring, fill, times and the kinds of input."""

import datetime
import itertools

import numpy as np
import pandas as pd
import pytest

import shapewatch as sw
from shapewatch.ring import Ring
from support import machine


def fed(*pushes, **options):
    """Return the events of some pushes, and the points and times that the operator then holds."""
    operator = sw.DiscordOperator(4, history=None, **options)
    events = [event for push in pushes for event in operator.push(*push)] + operator.finish()
    return events, operator.kept()[1], operator.result()


def pieces(rng, *columns):
    edges = [0, *np.sort(rng.integers(len(columns[0]), size=30)), len(columns[0])]
    return [[column[a:b] for column in columns] for a, b in itertools.pairwise(edges)]


@pytest.mark.parametrize("seed", range(5))
def test_the_ring_holds_what_a_list_would(seed):
    rng, ring = np.random.default_rng(seed), Ring(np.int64)
    for _ in range(300):
        ring.append(np.arange(ring.stop, ring.stop + rng.choice([0, 1, 1, 9, 400])))
        ring.release(ring.stop - rng.choice([0, 3, 1000]))
        np.testing.assert_array_equal(ring.view(), np.arange(ring.start, ring.stop))


@pytest.mark.parametrize("limit", [0, 1, 3])
@pytest.mark.parametrize("seed", range(5))
def test_fill_bridges_short_inner_runs_only(seed, limit):
    rng = np.random.default_rng(seed)
    series = np.where(rng.random(200) < 0.45, rng.choice([np.nan, -np.inf], 200), machine(200))
    expected = np.where(np.isfinite(series), series, np.nan)
    for left, right in itertools.pairwise(np.flatnonzero(np.isfinite(series))):
        if right - left - 1 <= limit:
            expected[left : right + 1] = np.linspace(series[left], series[right], right - left + 1)
    _, kept, result = fed(*pieces(rng, series), fill=limit, batch=1)
    np.testing.assert_allclose(kept.values, expected, atol=1e-14)
    assert result.filled == np.isfinite(expected).sum() - np.isfinite(series).sum()


@pytest.mark.parametrize("seed", range(5))
def test_gaps_follow_the_median_of_recent_steps(seed):
    rng = np.random.default_rng(seed)
    steps = rng.choice([-1, 0, 1, 2, 15, 30], 900, p=[0.02, 0.05, 0.45, 0.42, 0.03, 0.03])
    expected, positive = [], []
    for at, step in enumerate(steps[1:], 1):
        if positive and step > 10 * np.median(positive[-64:]):
            expected.append((at, step))
        positive += [step] * int(step > 0)
    events, _, result = fed(*pieces(rng, machine(900), steps.cumsum()), batch=1)
    assert [(event.at, event.step) for event in events] == expected
    assert result.disordered == (steps[1:] <= 0).sum()


@pytest.mark.parametrize("seed", range(5))
def test_small_pushes_of_jittery_times_find_the_gaps_of_one_large_push(seed):
    rng = np.random.default_rng(seed)
    times, values = rng.lognormal(0, 0.9, 3000).cumsum(), machine(3000)
    times[[1000, 2000]] = np.nan, 0
    cuts = [(values[at : at + 5], times[at : at + 5]) for at in range(0, 3000, 5)]
    (events, _, result), (expected, _, _) = fed(*cuts, batch=1), fed((values, times))
    assert events == expected != []
    assert result.disordered == 1


@pytest.mark.parametrize(
    "time",
    [
        np.datetime64("2024-05-01T10:00"),
        datetime.datetime(2024, 5, 1, 10),
        datetime.datetime(2024, 5, 1, 12, tzinfo=datetime.timezone(datetime.timedelta(hours=2))),
        pd.Timestamp("2024-05-01 12:00", tz="Europe/Paris"),
        pd.DatetimeIndex(["2024-05-01 12:00"], tz="Europe/Paris"),
    ],
)
def test_dates_of_every_type_are_kept_in_utc(time):
    times = fed((1.0,), (2.0, time), (3.0,))[1].times
    np.testing.assert_array_equal(times, np.array(["NaT", "2024-05-01T10:00", "NaT"], "M8[ns]"))


@pytest.mark.parametrize(
    ("times", "words"),
    [
        (["2024-01-01"], "dates, durations or numbers"),
        ([2**60], "would be rounded"),
        (np.array(["3000-01-01"], "M8[s]"), "between the years"),
        (np.array(["2024-01-01"], "M8[s]"), "must be float64 as before"),
    ],
)
def test_bad_times_are_refused(times, words):
    with pytest.raises((TypeError, ValueError), match=words):
        fed((1.0, 5), ([2.0], times))


@pytest.mark.parametrize(
    "values",
    [
        [1, None, 3],
        (1.0, np.inf, 3.0),
        np.array([1, 0, np.nan, 0, 3], ">f4")[::2],
        np.ma.masked_equal([1, -200, 3], -200),
        pd.Series([1, pd.NA, 3], dtype="Int64"),
    ],
)
def test_every_way_to_write_a_missing_point(values):
    np.testing.assert_array_equal(fed((values,))[1].values, [1, np.nan, 3])


@pytest.mark.parametrize("history", [None, 40])
@pytest.mark.parametrize("lead", [0, 3])
@pytest.mark.parametrize("size", [64, 1000])
def test_a_large_push_is_sliced_and_not_held_on_to(monkeypatch, size, lead, history):
    monkeypatch.setattr("shapewatch.feed.SLICE", size)
    monkeypatch.setattr(sw.DiscordOperator, "_slice", 100)
    series, operator = machine(303), sw.DiscordOperator(4, history=history, batch=10, fill=1)
    large = series[lead:300].copy()
    operator.push(series[:lead], np.arange(lead))
    operator.push(large, np.arange(lead, 300))
    large[:], series[300] = 0, (series[299] + series[301]) / 2
    operator.push([np.nan, *series[301:]], [300, 301, 302])
    first, kept = operator.kept()
    assert first == 303 - (history or 303)
    np.testing.assert_allclose(kept, (series[first:], np.arange(first, 303)), atol=1e-15)


@pytest.mark.parametrize("dtype", ["f4", "i2", ">f8"])
def test_a_large_array_of_another_type_settles_the_points_around_it(dtype, monkeypatch):
    monkeypatch.setattr("shapewatch.feed.SLICE", 16)
    monkeypatch.setattr(sw.DiscordOperator, "_slice", 100)
    operator = sw.DiscordOperator(4, history=None, batch=2, fill=1)
    for part in [0, np.nan], np.arange(2, 300).astype(dtype), [np.nan, 301]:
        operator.push(part)
    assert operator.kept()[1].values.tolist() == list(range(302))


@pytest.mark.parametrize(
    ("kind", "shape"),
    [(sw.MatchOperator, machine(30, 1)), (sw.DiscordOperator, 20), (sw.SnippetOperator, 20)],
)
def test_a_read_only_array_is_borrowed_and_never_written_to(kind, shape, monkeypatch, tmp_path):
    monkeypatch.setattr("shapewatch.feed.SLICE", 64)
    monkeypatch.setattr("shapewatch.arguments._CHECKED_AT_ONCE", 70)
    borrowed, borrow = [], Ring.borrow
    monkeypatch.setattr(Ring, "borrow", lambda *call: borrowed.append(1) or borrow(*call))
    series, lent, copied = machine(700), kind(shape, batch=10), kind(shape, batch=1000)
    series[300] = np.nan
    np.save(tmp_path / "series.npy", series)
    lent.push(np.load(tmp_path / "series.npy", mmap_mode="r"))  # a write would be fatal
    copied.push(series)
    assert borrowed
    assert lent.result().to_frame().equals(copied.result().to_frame())


SIGNALLING_NAN = np.array(0x7FF00000000007A2).view(np.float64)  # R's NA


@pytest.mark.parametrize("fill", [0, 1])
@pytest.mark.parametrize("hole", [np.nan, -np.nan, SIGNALLING_NAN, np.inf, -np.inf])
def test_a_large_push_is_borrowed_only_if_its_holes_need_no_change(monkeypatch, hole, fill):
    monkeypatch.setattr("shapewatch.feed.SLICE", 64)
    monkeypatch.setattr("shapewatch.arguments._CHECKED_AT_ONCE", 70)
    borrowed, borrow = [], Ring.borrow
    monkeypatch.setattr(Ring, "borrow", lambda *call: borrowed.append(1) or borrow(*call))
    series, expected = machine(300), machine(300)
    series[[200, 299]], expected[[200, 299]] = hole, np.nan
    if fill:
        expected[200] = (series[199] + series[201]) / 2
    kept = fed((series,), fill=fill, batch=10)[1].values
    np.testing.assert_allclose(kept, expected, atol=1e-15)
    assert kept[299].tobytes() == np.float64(np.nan).tobytes()
    assert bool(borrowed) == (hole is np.nan and not fill)


@pytest.mark.parametrize("index", [20_002, 39_998])
@pytest.mark.parametrize("hole", [0, np.nan, SIGNALLING_NAN, np.inf])
@pytest.mark.parametrize("huge", [1.1e100, -1e308])
def test_a_huge_value_among_holes_is_refused_by_index(monkeypatch, hole, huge, index):
    monkeypatch.setattr("shapewatch.arguments._CHECKED_AT_ONCE", 20_000)
    series, operator = np.ones(40_000), sw.DiscordOperator(4, threads=2)
    series[::3], series[index] = hole, huge
    with pytest.raises(ValueError, match=f"at index {index},"):
        operator.push(series)
    assert repr(operator) == "<DiscordOperator, points pushed: 0>"


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.longdouble])
def test_floats_of_other_sizes_may_be_large_or_missing(dtype):
    values = np.resize(np.array([6e4, np.inf, np.nan], dtype), 18_000)
    np.testing.assert_array_equal(fed((values,))[1].values, [6e4, np.nan, np.nan] * 6000)


def test_an_integer_too_large_for_a_float_is_refused_by_name():
    with pytest.raises(TypeError, match="values"):
        sw.DiscordOperator(4).push(10**400)


@pytest.mark.parametrize(
    "times",
    [
        list(range(0, 600, 3)),
        np.arange(200) / 7,
        pd.date_range("2024-03-31", periods=200, freq="min", tz="Europe/Paris"),
        pd.date_range("2024-03-31", periods=200, freq="7ms", tz="Asia/Tokyo").to_pydatetime(),
        np.arange(200).astype("datetime64[ns]"),
        np.arange(200).astype("datetime64[s]"),
        np.arange(200).astype("timedelta64[ns]"),
    ],
    ids=lambda times: type(times[0]).__name__,
)
def test_single_points_keep_their_times_as_arrays_do(times):
    values = machine(200)
    values[::17] = np.nan
    timed = np.random.default_rng(0).random(200) < 0.8
    _, single, _ = fed(*((values[k], times[k] if timed[k] else None) for k in range(200)))
    _, whole, _ = fed((values, times))
    np.testing.assert_array_equal(single.values, values)
    np.testing.assert_array_equal(single.times[timed], whole.times[timed])
    assert np.isnan(single.times[~timed]).all()


@pytest.mark.parametrize(
    "time", [3.5, datetime.datetime(3000, 1, 1), np.datetime64("3000"), np.timedelta64(1, "ns")]
)
def test_a_single_point_with_an_unfit_time_is_refused(time):
    operator = sw.DiscordOperator(4)
    operator.push(1.0, datetime.datetime(2024, 1, 1))
    with pytest.raises((TypeError, ValueError), match="times"):
        operator.push(2.0, time)
    assert repr(operator) == "<DiscordOperator, points pushed: 1>"
