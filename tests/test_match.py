import select
import subprocess

import numpy as np
import pandas as pd
import pytest

import shapewatch as sw
from oracles import dtw
from oracles.windows import is_flat, is_missing, normalized, windows
from shapewatch.kernels.cpu.dtw import seeds
from support import (
    PROGRAM,
    answers,
    every_hard_series,
    hard_series,
    json_rows,
    machine,
    real_series,
    run_program,
)


def assert_exact(series, query, device, distances=None, band=0.1, normalize=True, **options):
    if distances is None:
        distances = dtw.profile(series, query, band, normalize)
    spacing = options.get("spacing") or (len(query) + 1) // 2
    starts = dtw.best(distances, spacing, options.get("top"), options.get("threshold"))
    found = sw.match(series, query, band=band, normalize=normalize, device=device, **options)
    np.testing.assert_array_equal(found.start, starts)
    np.testing.assert_allclose(found.distance, distances[starts], 1e-8, 1e-8 * normalize)
    rows = windows(series, len(query))
    counts = len(rows), is_missing(rows).sum(), normalize * is_flat(rows).sum()
    assert (found.windows, found.missing, found.flat) == counts


@pytest.mark.parametrize("number", range(6))
def test_known_answers(number, device):
    known = answers("match")[number]
    series = real_series(known["file"])
    query = series[slice(*known["query"])]
    found = sw.match(series[: known["first_points"]], query, band=known["band"], device=device)
    assert found.start.tolist() == [known["start"]]
    assert found.distance[0] == pytest.approx(known["distance"], abs=1e-6)


@every_hard_series
@pytest.mark.parametrize("normalize", [True, False])
def test_hard_series(hard, normalize, device):
    series = hard_series(hard)
    for length, band in [(4, 0), (4, 1), (5, 0.3), (7, 1), (22, 0), (25, 1), (63, 0.1)]:
        query = hard_series(hard, seed=1)[900:][:length]
        if is_flat(query[None])[0]:
            query = query + np.arange(length)
        distances = dtw.profile(series, query, band, normalize)
        threshold = np.nanquantile(distances, 0.1, method="lower")
        for options in [{}, {"top": 5}, {"threshold": threshold, "spacing": 1}, {"top": 10**4}]:
            assert_exact(series, query, device, distances, band, normalize, **options)


def hazardous(rng, count):
    """Return stretches of very different kinds, levels and sizes, end to end."""
    parts = []
    while sum(map(len, parts)) < count:
        size = int(rng.integers(1, count // 2))
        noise = rng.standard_normal(size)
        kinds = [noise, noise.cumsum(), machine(size, size), np.round(noise), 0 * noise]
        part = kinds[rng.integers(5)] + rng.choice([0, 0, 30, 90, 300, 1e4, 1e9])
        part[rng.integers(size)] += rng.choice([0, 0, 100, 1e5, 1e30, np.nan])
        parts.append(part * rng.choice([1, 1, 1, 1e-3, 1e3]))
    return np.concatenate(parts)[:count] * 10.0 ** rng.choice([0, 0, -60, 60])


@pytest.mark.parametrize("seed", range(60))
def test_filters_keep_a_window_that_lies_on_the_threshold(seed, device):
    """A filter whose slack is too small loses the very window that sets the threshold."""
    rng = np.random.default_rng(seed)
    series, length = hazardous(rng, 5000), int(rng.choice([4, 6, 9, 16, 19, 34, 45]))
    rows = windows(series, length)
    query = rng.choice(rows[~is_missing(rows) & ~is_flat(rows)])
    query = query + rng.choice([0, 1e-6, 1e-3, 0.3]) * query.std() * rng.standard_normal(length)
    band, normalize = rng.choice([0, 0.05, 0.1, 0.3, 1]), bool(seed % 3)
    distances = dtw.profile(series, query, band, normalize)
    for place in (0, 1, 7, 100):
        threshold = np.sort(distances)[place]
        found = sw.match(
            series,
            query,
            band=band,
            normalize=normalize,
            threshold=threshold * (1 + 1e-8) + 1e-13 * normalize,
            spacing=1,
            device=device,
        )
        assert set(np.flatnonzero(distances <= threshold)) <= set(found.start)
        np.testing.assert_allclose(found.distance, distances[found.start], 1e-8, 1e-8 * normalize)
    assert_exact(series, query, device, distances, band, normalize)


@pytest.mark.parametrize("seed", range(24))
def test_coarse_bounds_keep_a_window_that_lies_on_the_threshold(seed, device):
    """Between staircases, bounds over blocks of points are nearly the distance itself."""
    rng = np.random.default_rng(seed)
    length, radius = int(rng.integers(50, 110)) << seed % 5, int(rng.integers(0, 14))
    edges = np.sort(rng.integers(0, length + 600, 9))
    levels = rng.standard_normal(10) * 30

    def stairs(edges):
        return levels[np.searchsorted(edges, np.arange(length + 600))]

    # Each step of the query is as far off as the band allows, and one more would be a cliff.
    series = stairs(edges) + rng.choice([0, 1e-3]) * np.arange(length + 600)
    moved = np.sort(edges + rng.choice([-radius, radius], 9))
    query = stairs(moved)[300:][:length] + rng.standard_normal(3).repeat(length)[::3]
    options = {"band": radius / length, "normalize": bool(seed % 2)}
    distances = dtw.profile(series, query, **options)
    for threshold in np.sort(distances)[[0, 3, 40]]:
        found = sw.match(
            series, query, threshold=threshold * (1 + 1e-8), spacing=1, device=device, **options
        )
        assert set(np.flatnonzero(distances <= threshold)) <= set(found.start)


def test_a_window_may_start_anywhere_in_a_grain(device):
    query = np.repeat([0.0, 50], 400)
    for ones in range(1, 20):  # in the last window, which is the best
        series = np.repeat([1.0, 0, 50], [100, 400 - ones, 400])
        found = sw.match(
            series, query, threshold=(ones + 0.1) ** 0.5, normalize=False, device=device
        )
        assert found.start.tolist() == [100 - ones]


@pytest.mark.parametrize("seed", range(12))
def test_seeds_change_no_answer(seed, monkeypatch):
    monkeypatch.setattr("shapewatch.kernels.cpu.dtw.scan._CELLS_WORTH_SEEDS", 0)
    monkeypatch.setattr("shapewatch.kernels.cpu.dtw.rounds._SEEDED_WINDOWS", 3000)
    rng = np.random.default_rng(seed)
    series = hazardous(rng, 9000) if seed % 4 else np.linspace(0, 9, 9000) ** 2  # one occurrence
    query, normalize = machine(int(rng.choice([4, 17, 50])), seed), bool(seed % 3)
    distances = dtw.profile(series, query, 0.1, normalize)
    for top in (1, 2, 40):
        assert_exact(series, query, "cpu", distances, normalize=normalize, top=top)
    assert all(pieces.layout == "C" for _, pieces, *_ in seeds._nominate.signatures)  # one compile


@pytest.mark.parametrize("spacing", [None, 1, 3, 700, 10**9])
@pytest.mark.parametrize("threads", [1, 3])
def test_occurrences_agree_across_pieces(spacing, threads, device):
    series = np.random.default_rng(0).standard_normal(20_000).cumsum()
    query = machine(20)
    distances = dtw.profile(series, query)
    for options in [{"top": 12}, {"threshold": np.quantile(distances, 0.3)}, {"threshold": np.inf}]:
        assert_exact(series, query, device, distances, spacing=spacing, threads=threads, **options)


def test_good_windows_on_one_slope_are_one_occurrence(device):
    series = np.concatenate([np.linspace(0, 9, 9000), 50 + machine(3000)])
    assert_exact(series, [0, 0.1, 0, 0.1], device, normalize=False, top=3)


@pytest.mark.parametrize("unit", [1e-300, 1e-200, 1e-100, 1e99])
@pytest.mark.parametrize("normalize", [True, False])
def test_extreme_units(unit, normalize, device):
    series, query = machine(900), machine(30, 1)
    expected = sw.match(series, query, top=4, normalize=normalize)
    found = sw.match(series * unit, query * unit, top=4, normalize=normalize, device=device)
    np.testing.assert_array_equal(found.start, expected.start)
    np.testing.assert_allclose(found.distance, expected.distance * (1 if normalize else unit), 1e-8)


def test_named_queries_each_have_their_top(device):
    series = machine(6000)
    queries = {"short": machine(9, 1), "long": machine(70, 2), "too long": machine(6001)}
    for top in (1, 3):
        found = sw.match(series, queries, top=top, device=device)
        assert found.query.tolist() == ["short"] * top + ["long"] * top
        for name in ("short", "long"):
            alone = sw.match(series, queries[name], top=top)
            np.testing.assert_array_equal(found.start[found.query == name], alone.start)


def test_an_event_comes_as_soon_as_it_is_final(device):
    series, query = machine(400), machine(20, 1)
    operator = sw.MatchOperator(query, threshold=3, batch=1, device=device)
    delays = {at - event.start for at, x in enumerate(series) for event in operator.push(x)}
    assert delays == {20 - 1 + 10 - 1}


def test_events_ignore_top_and_history(device):
    series, query = machine(3000), machine(20, 1)
    operator = sw.MatchOperator(query, threshold=3, top=1, history=100, device=device)
    events = operator.push(series) + operator.finish()
    assert [event.start for event in events] == sorted(sw.match(series, query, threshold=3).start)


def test_an_operator_keeps_its_best_rows_and_says_so():
    series, options = machine(10_500), {"threshold": np.inf, "spacing": 1}
    operator = sw.MatchOperator(machine(8, 1), **options)
    operator.push(series)
    everything = sw.match(series, machine(8, 1), **options)
    assert (len(everything), everything.notes()) == (10_493, [])
    np.testing.assert_array_equal(operator.result().start, everything.start[:10_000])
    assert "best 10,000" in repr(operator.result())


def test_rows_keep_their_times_after_the_points_are_gone():
    series = pd.Series(machine(5000), pd.date_range("2024-01-01", periods=5000, freq="s"))
    operator = sw.MatchOperator({"early": series[10:40], "late": series[3000:3030]}, batch=100)
    operator.push(series.to_numpy()[:1000])
    operator.push(series[1000:])
    assert operator.result().start.tolist() == [10, 3000]
    assert np.isnat(operator.result().time[0])
    assert operator.result().time[1] == series.index[3000]
    assert sw.match(series, machine(30, 1), threshold=0, top=3).time.tolist() == []


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"query": [1, 2, 3]}, "3 points; it needs 4"),
        ({"query": [2.5] * 9}, "flat"),
        ({"query": [1, 2, np.nan, 4]}, "missing point .* index 2"),
        ({"query": {"door": [1, 2, np.inf, 4]}}, "query 'door'"),
        ({"query": {}}, "empty"),
        ({"query": {1: [1, 2, 3, 4]}}, "names"),
        ({"band": 1.5}, "band must be from 0 to 1"),
        ({"band": -0.1}, "band must be from 0 to 1"),
        ({"threshold": np.nan}, "threshold"),
        ({"top": 0}, "top"),
        ({"spacing": 0}, "spacing"),
        ({"history": 3}, "history must be at least 4"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        sw.MatchOperator(**{"query": [1, 2, 3, 5], **options})


def test_an_empty_result_says_why():
    query = [1, 2, 3, 5]
    assert "fewer than the query's 4" in sw.match([1, 2], query).reason
    assert "flat" in sw.match(np.ones(50), query).reason
    assert "within 1e-09" in sw.match(machine(50), query, threshold=1e-9).reason


@pytest.mark.parametrize(("band", "normalize"), [(0, True), (0.2, True), (1, True), (0.2, False)])
def test_the_path_is_legal_and_costs_the_distance(band, normalize):
    series, query = machine(500) + 3, machine(30, 1)
    found = sw.match(series, {"q": query}, band=band, normalize=normalize, top=2)
    rows, columns = (found.path(series, row=1) - [0, found.start[1]]).T
    assert (rows[0], columns[0], rows[-1], columns[-1]) == (0, 0, 29, 29)
    assert set(zip(np.diff(rows), np.diff(columns), strict=True)) <= {(0, 1), (1, 0), (1, 1)}
    assert abs(rows - columns).max() <= band * 30
    shapes = np.array([query, series[found.start[1] :][:30]])
    shapes = normalized(shapes) if normalize else shapes
    cost = np.linalg.norm(shapes[0, rows] - shapes[1, columns])
    assert cost == pytest.approx(found.distance[1], rel=1e-9)


def test_the_path_of_a_filled_window():
    series = np.array([9, 0, 1, np.nan, 3, 1, 7, 7])
    found = sw.match(series, [0, 1, 2, 3, 1], fill=1)
    assert found.path(series).tolist() == [[k, k + 1] for k in range(5)]


def test_command(tmp_path):
    series, source, query = machine(2000), tmp_path / "log.csv", tmp_path / "door.txt"
    pd.DataFrame({"other": -series, "signal": series}).to_csv(source, index=False)
    np.savetxt(query, machine(30, 1))
    options = ["--column", "signal", "--top", 2, "--format", "json"]
    done = run_program("match", source, "--query", query, "--query-range", "50:90", *options)
    expected = sw.match(series, {"door": machine(30, 1), "50:90": series[50:90]}, top=2)
    rows = [(row["query"], row["start"]) for row in json_rows(done.stdout)]
    assert rows == list(zip(expected.query, expected.start, strict=True))

    refused = run_program("match", source, "--query-range", "1990:2010", *options)
    assert refused.returncode == 2
    assert "within 0:2000" in refused.stderr


@pytest.mark.parametrize("kind", ["walk", "repeats", "gappy"])
@pytest.mark.parametrize("normalize", [True, False])
def test_a_search_by_blocks_finds_the_same(kind, normalize, monkeypatch):
    monkeypatch.setattr("shapewatch.kernels.cpu.dtw.blocks._CELLS_A_BLOCK", 0)
    series = np.random.default_rng(1).standard_normal(6000).cumsum()
    series = np.tile(series[:150], 40) if kind == "repeats" else series
    if kind == "gappy":
        series[1000:1400], series[3000:3500] = np.nan, 1
    distances = dtw.profile(series, query := series[40:70] + machine(30), 0.2, normalize)
    for options in [
        {"top": 4, "spacing": 100},
        {"top": 99, "spacing": 200},
        {"top": 2, "spacing": 2500},
    ]:
        assert_exact(series, query, "cpu", distances, 0.2, normalize, threads=2, **options)
    for spacing in (1, 2, 3, 19):
        assert_exact(
            series[:129], query, "cpu", distances[:100], 0.2, normalize, top=99, spacing=spacing
        )


@pytest.mark.parametrize("normalize", [True, False])
def test_a_very_long_query(normalize, device):
    series, query = np.random.default_rng(2).standard_normal((2, 2600)).cumsum(axis=1)
    distances = dtw.profile(series, query[:2101], 0.004, normalize)
    for options in [{}, {"threshold": np.quantile(distances, 0.2), "spacing": 1}]:
        assert_exact(series, query[:2101], device, distances, 0.004, normalize, **options)


def test_a_pipe_gives_events_before_it_ends(tmp_path):
    np.savetxt(query := tmp_path / "query.txt", machine(300)[100:130])
    command = [*PROGRAM, "match", "-", "--query", query, "--threshold", "0.01", "--format", "json"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as program:
        np.savetxt(program.stdin, machine(300))
        program.stdin.flush()
        assert select.select([program.stdout], [], [], 120)[0]
        (event,) = json_rows(program.stdout.readline())
        program.communicate()
    assert (event["event"], event["start"]) == ("match", 100)
