"""Collective calls give the one-process answers: `answers.py FOLDER`, on any number of ranks."""

import contextlib
import functools
import gc
import io
import os
import sys
from pathlib import Path

import numpy as np
import pytest
from setting import BLOCK, DEVICE, FRAGMENT, WORLD, on_rank_0, use_small_fragments

import shapewatch as sw
from shapewatch.connectors.cli.main import main
from shapewatch.kernels.cluster import drive, dtw, fragments, team_of

FOLDER = Path(sys.argv[1])
SPREAD, ALONE = {"comm": WORLD, "device": DEVICE}, {"device": "cpu"}
EDGE = 2 * BLOCK - 10  # the odd window begins in one rank's block and ends in the next one's


def signal(count, seed=0):
    noise = np.random.default_rng(seed).standard_normal(count)
    return np.sin(np.arange(count) / 6) + 0.5 * np.sin(np.arange(count) / 2.7) + 0.1 * noise


ODD = 3 * np.sin(np.arange(32) ** 2 / 40)
PLANTED = signal(3300)
PLANTED[EDGE:][:32] = ODD
HOLED = PLANTED.copy()
HOLED[BLOCK - 40 : 2 * BLOCK + 40] = np.nan  # all of a block, and of several fragments
SERIES = {
    "across an edge": PLANTED,
    "a fragment of NaN": HOLED,
    "more ranks than work": signal(100),
    "ties": np.resize(signal(97), 2700),
}
OTHER = signal(700, seed=1)
JOIN = {"ranges": ((-3, 3), (-3, 3)), "prominence": 0.2}

SEARCHES = {
    "discords": lambda x, **how: sw.discords(x, range(28, 33), top=3, **how),
    "raw range discords": lambda x, **how: sw.discords(x, 20, threshold=1, normalize=False, **how),
    "best match": lambda x, **how: sw.match(x, ODD, **how),
    "matches": lambda x, **how: sw.match(x, {"odd": ODD, "usual": OTHER[:45]}, top=7, **how),
    "all matches": lambda x, **how: sw.match(x, OTHER[:45], threshold=3, **how),
    "snippets": lambda x, **how: sw.snippets(x, 32, top=2, **how),
    "snippets past budget": lambda x, **how: sw.snippets(x, 32, top=2, memory="400kB", **how),
    "join": lambda x, **how: sw.join(x, on_rank_0(OTHER), **JOIN, **how),
    "all pairs": lambda x, **how: sw.join(x, on_rank_0(OTHER), threshold=0.08, **JOIN, **how),
}
OPERATORS = {
    "discords": lambda **how: sw.DiscordOperator(range(28, 33), top=2, history=1800, **how),
    "match": lambda **how: sw.MatchOperator(on_rank_0(OTHER[:45]), threshold=3, batch=500, **how),
    "snippets": lambda **how: sw.SnippetOperator(32, history=1000, **how),
    "join": lambda **how: sw.JoinOperator(threshold=0.08, within=400, batch=500, **JOIN, **how),
    "alerts": lambda **how: sw.AlertOperator(history=256, **how),
}


def assert_same(found, expected, label):
    assert found.columns().keys() == expected.columns().keys(), label
    for name, column in expected.columns().items():
        np.testing.assert_array_equal(getattr(found, name), column, err_msg=f"{label}: {name}")
    for count in ("windows", "missing", "flat"):
        assert getattr(found, count) == getattr(expected, count), (label, count)


def one_call_functions():
    for name, search in SEARCHES.items():
        rows = 0
        for kind, series in SERIES.items():
            expected = (
                None if WORLD.rank else search(series, **ALONE)
            )  # first, so that one compiles
            found = search(on_rank_0(series), **SPREAD)
            if WORLD.rank:
                assert found is None
            else:
                assert_same(found, expected, f"{name}, {kind}")
                rows += len(found)
        assert WORLD.rank or rows >= len(SERIES), name


def winners_at_every_place_around_an_edge():
    for start in range(3 * FRAGMENT - 33, 3 * FRAGMENT + 3, 5):
        series = signal(1000)
        series[start:][:32] = ODD
        found = sw.match(on_rank_0(series), ODD, top=2, **SPREAD)
        assert WORLD.rank or (found.start[0], found.distance[0]) == (start, 0)
    found = sw.discords(on_rank_0(PLANTED), 32, normalize=False, **SPREAD)
    assert WORLD.rank or found.start[0] < 2 * BLOCK < found.start[0] + 32


def blocks_with_points_but_no_window():
    for count in (BLOCK, BLOCK + 1, BLOCK + 17, BLOCK + 33, 2 * BLOCK + 9):
        for normalize in (True, False):
            search = functools.partial(sw.discords, lengths=[8, 33], top=9, normalize=normalize)
            found = search(on_rank_0(PLANTED[:count]), **SPREAD)
            if not WORLD.rank:
                assert_same(found, search(PLANTED[:count], **ALONE), f"{count} points")


def push(operator, values):
    if isinstance(operator, sw.JoinOperator):
        return operator.push_a(values) + operator.push_b(values)
    return operator.push(values)


def follow(operator, parts, steady):
    """Push the parts, and compare all output with that of an operator on rank 0 alone."""
    for part in parts:
        expected = None if WORLD.rank else (push(steady, part) + steady.poll(), steady.result())
        events, result = push(operator, on_rank_0(part)) + operator.poll(), operator.result()
        if WORLD.rank:
            assert (events, result) == ([], None)
        else:
            assert events == expected[0]
            assert_same(result, expected[1], operator.kind)


def streams_and_checkpoints():
    """Go from all ranks to the first two, and back, by way of checkpoints."""
    stream = np.concatenate((HOLED, PLANTED))
    parts = [*np.split(stream[:-1], [7, 1200, 1230, 2500, 3400, 4000, 5900]), stream[-1]]
    fewer, path = WORLD.Split(WORLD.rank >= 2), FOLDER / "state"
    for make in OPERATORS.values():
        steady, operator = None if WORLD.rank else make(**ALONE), make(**SPREAD)
        follow(operator, parts[:4], steady)
        sw.save(operator, path)
        if WORLD.rank < 2:
            operator = sw.load(path, comm=fewer, device=DEVICE)
            follow(operator, parts[4:6], steady)
            sw.save(operator, path)
        operator = sw.load(path, **SPREAD)
        follow(operator, parts[6:], steady)
        assert operator.finish() == ([] if WORLD.rank else steady.finish())


def printed(*arguments):
    sys.argv[1:] = map(str, arguments)
    with contextlib.redirect_stdout(io.StringIO()) as output, pytest.raises(SystemExit, match="0"):
        main()
    return output.getvalue()


def commands_on_files():
    series, other, query = (FOLDER / name for name in ("series.npy", "other.txt", "query.txt"))
    if not WORLD.rank:
        np.save(series, HOLED), np.savetxt(other, OTHER), np.savetxt(query, ODD)
    for command in (
        ["discords", series, "--lengths", "28:32"],
        ["match", series, "--query", query, "--top", 3],
        ["snippets", series, "--length", 32],
        ["join", series, other],
    ):
        expected = None if WORLD.rank else printed(*command, "--device", "cpu")
        assert drive(WORLD, lambda: printed(*command, "--device", DEVICE)) == expected  # noqa: B023


def large_messages():
    """Large arrays travel apart from their message, in both directions."""
    series = signal(140_000)  # enough for a fragment to wait behind another
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(dtw, "FEWEST_WINDOWS", 10_000)
        patch.setattr(dtw, "_BRIEF_SECONDS", 60)
        patch.setattr(fragments, "STRIPE", 40_000)
        found = sw.match(on_rank_0(series), ODD, threshold=99, spacing=1, **SPREAD)
    if not WORLD.rank:
        assert_same(found, sw.match(series, ODD, threshold=99, spacing=1, **ALONE), "large")


def the_example_in_the_manual():
    page = (Path(__file__).parents[2] / "docs" / "mpi.md").read_text("utf-8")
    with contextlib.chdir(FOLDER), contextlib.redirect_stdout(io.StringIO()) as output:
        exec(page.split("```py\n")[1].split("```")[0], {})
    assert ("distance" in output.getvalue()) == (WORLD.rank == 0)


def every_rank_scans():
    scanned, scan = [], dtw.DtwShard.scan
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(dtw.DtwShard, "scan", lambda *call: scanned.append(1) or scan(*call))
        sw.match(on_rank_0(PLANTED), ODD, **SPREAD)
    assert scanned or not WORLD.rank


def shards_go_with_their_operators():
    gc.collect()
    drive(WORLD, lambda: None)
    assert not team_of(WORLD).shards


assert (team_of(WORLD).node.ranks < WORLD.size) == ("MPIR_CVAR_NUM_CLIQUES" in os.environ)
use_small_fragments()
with pytest.MonkeyPatch.context() as environment:
    environment.setenv("SHAPEWATCH_MPI", "0")  # this script, not the command line, drives the ranks
    for check in (
        one_call_functions,
        winners_at_every_place_around_an_edge,
        blocks_with_points_but_no_window,
        streams_and_checkpoints,
        commands_on_files,
        large_messages,
        *[the_example_in_the_manual] * (WORLD.size == 2),
        every_rank_scans,
        shards_go_with_their_operators,
    ):
        check()
print(f"rank {WORLD.rank} agrees")
