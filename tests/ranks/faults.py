"""Whatever goes wrong in a collective call is raised on every rank, and the ranks stay usable."""

import os
import signal
import threading
import time

import numpy as np
import pytest
from setting import WORLD, on_rank_0, use_small_fragments

import shapewatch as sw
from shapewatch.kernels import progress
from shapewatch.kernels.cluster import dtw, fragments, neighbors, node, profiles, team_of
from shapewatch.kernels.cpu.neighbors import search as search_on_cpu
from shapewatch.kernels.cpu.pool import usable_cores
from shapewatch.operators import join

SERIES = np.random.default_rng(0).standard_normal(3000).cumsum()
GIVEN, HOW = on_rank_0(SERIES), {"comm": WORLD, "device": "cpu"}
SEARCHES = {
    (neighbors.NeighborShard, "nearest"): lambda **how: sw.discords(GIVEN, 30, **how),
    (dtw.DtwShard, "scan"): lambda **how: sw.match(GIVEN, SERIES[:30] ** 2, top=3, **how),
    (profiles.ProfileShard, "floors"): lambda **how: sw.snippets(GIVEN, 30, **how),
}


def assert_usable():
    for search in SEARCHES.values():
        found = search(**HOW)
        assert WORLD.rank or found.start.tolist() == search(device="cpu").start.tolist()


def bad_input():
    with pytest.raises(ValueError, match="too short"):
        sw.discords(on_rank_0(SERIES[:10]), 30, **HOW)
    with pytest.raises(TypeError, match="series"):
        sw.snippets(None, 30, **HOW)
    with pytest.raises(ValueError, match="flat"):
        sw.MatchOperator(on_rank_0(np.ones(30)), **HOW)
    with pytest.raises(ValueError, match="device"):
        sw.DiscordOperator(30, comm=WORLD, device="abacus")
    with pytest.raises(FileNotFoundError):
        sw.load("no such checkpoint", **HOW)
    operator = sw.DiscordOperator(30, **HOW)
    with pytest.raises(TypeError, match="values"):
        operator.push(on_rank_0(["a"]))
    operator.push(GIVEN)
    found = operator.result()
    assert WORLD.rank or found.start == sw.discords(SERIES, 30, device="cpu").start


def too_many_pairs():
    for most in (10, 3000):  # passed within one fragment, and only by all of them together
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(join, "MOST_PAIRS", most)
            with pytest.raises(ValueError, match="threshold"):
                sw.join(GIVEN, GIVEN, threshold=100, spacing=1, prominence=0.05, **HOW)


def failing(*_):
    raise MemoryError("planted")


def an_exception_on_each_rank():
    for (shard, method), search in SEARCHES.items():
        for rank in range(WORLD.size):
            with pytest.MonkeyPatch.context() as patch:
                if WORLD.rank == rank:
                    patch.setattr(shard, method, failing)
                with pytest.raises(
                    MemoryError, match=f"rank {rank}: planted" if rank else "planted"
                ):
                    search(**HOW)
        assert_usable()


def a_failure_leaves_no_large_fragment_waiting():
    series, scan = on_rank_0(np.tile(SERIES, 1000)), dtw.DtwShard.scan
    for rank in range(WORLD.size):
        scans = iter([scan, scan, failing]) if WORLD.rank == rank else iter([])

        def slowly(*call, scans=scans):
            time.sleep(0.01)
            return next(scans, scan)(*call)

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(dtw, "FEWEST_WINDOWS", 10_000)
            patch.setattr(fragments, "STRIPE", 20_000)
            patch.setattr(dtw.DtwShard, "scan", slowly)
            with pytest.raises(MemoryError, match="planted"):
                sw.match(series, SERIES[:30], **HOW)
    assert_usable()


def a_second_ctrl_c_leaves_no_large_reply_waiting():
    series, team = on_rank_0(np.tile(SERIES, 1000)), team_of(WORLD)
    take, await_cancel = dtw._Dealer.take, team._await_cancel
    taken = []

    def first(dealer, rank, *reply):
        if rank and rank in taken:  # so it has another fragment in hand
            patch.setattr(team, "_await_cancel", second)
            raise KeyboardInterrupt
        taken.append(rank)
        take(dealer, rank, *reply)

    def second():
        patch.setattr(team, "_await_cancel", await_cancel)
        raise KeyboardInterrupt

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(dtw, "FEWEST_WINDOWS", 10_000)
        patch.setattr(dtw, "_BRIEF_SECONDS", 60)
        patch.setattr(fragments, "STRIPE", 20_000)
        patch.setattr(dtw._Dealer, "take", first)
        patch.setattr(team, "_notice_cancel", lambda: None)  # as if it came after the last check
        with pytest.raises(KeyboardInterrupt):
            sw.match(series, SERIES[:30], threshold=99, spacing=1, **HOW)
    WORLD.Barrier()


def a_failure_stops_endless_work_elsewhere():
    def endless(*_):
        while True:
            progress.report("nothing", 0, 1)
            time.sleep(0.01)

    for rank in (0, WORLD.size - 1):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(
                profiles.ProfileShard, "update", failing if WORLD.rank == rank else endless
            )
            with pytest.raises(MemoryError, match="planted"):
                sw.snippets(GIVEN, 30, **HOW)


def a_failure_stops_a_long_search_for_neighbours():
    def stuck(*_):
        time.sleep(0.01)
        return 0  # no query is done

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(search_on_cpu, "scan_tiles", failing if WORLD.rank == 1 else stuck)
        with pytest.raises(MemoryError, match="planted"):
            sw.discords(GIVEN, 30, **HOW)


def a_caught_ctrl_c_leaves_the_ranks_in_step():
    focus = neighbors.NeighborShard.focus

    def interrupted(*call):
        if WORLD.rank:  # it arrives once this rank has replied, and waits
            threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
        else:
            time.sleep(0.5)
            signal.raise_signal(signal.SIGINT)
        return focus(*call)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(neighbors.NeighborShard, "focus", interrupted)
        with pytest.raises(KeyboardInterrupt):
            sw.discords(GIVEN, 30, **HOW)
    WORLD.Barrier()


def a_freed_communicator_takes_ours_with_it():
    comm = WORLD.Dup()
    operator, team = sw.DiscordOperator(30, comm=comm), team_of(comm)
    comm.Free()
    assert not team.mail._comm
    assert not team.node.leaders
    with pytest.raises(ValueError, match="freed"):
        operator.poll()


def a_wide_spacing_makes_wide_fragments():
    sent = team_of(WORLD).mail.messages_sent
    sw.match(GIVEN, SERIES[:30], top=2, spacing=1000, **HOW)
    assert team_of(WORLD).mail.messages_sent - sent <= 3 * WORLD.size


def a_slice_grows_with_the_ranks():
    stops, scan = [], dtw.ClusterDtwScan.scan

    def noting(scanner, points, *rest):
        stops.append(points.stop)
        return scan(scanner, points, *rest)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("shapewatch.feed.SLICE", 100)
        patch.setattr(sw.MatchOperator, "_slice", 500)
        patch.setattr(dtw.ClusterDtwScan, "scan", noting)
        sw.MatchOperator(SERIES[:30], batch=1, **HOW).push(GIVEN)
    assert WORLD.rank or stops == [1500, 3000]


def no_room_for_the_points():
    def full(*_):
        raise OSError(28, "No space left on device")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(node.os, "posix_fallocate", full, raising=False)
        with pytest.raises(MemoryError, match="no room"):
            sw.discords(GIVEN, 30, **HOW)


def waiting_ranks_sleep():
    operator = sw.DiscordOperator(30, **HOW)
    began = time.process_time()
    time.sleep(0 if WORLD.rank else 1)
    operator.poll()
    assert time.process_time() - began < 0.25


def ranks_share_the_cores_and_take_turns_at_the_gpus():
    ours = team_of(WORLD).node
    assert ours.open_backend("cpu", None).threads == max(usable_cores() // ours.ranks, 1)
    assert ours.open_backend("cpu", 3).threads == 3
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(node, "gpu_count", lambda: 2)
        patch.setattr(node, "open_local", lambda device, _: device)
        assert ours.open_backend("cuda", None) == ("cuda", "cuda:1", "cuda:0")[WORLD.rank]
        assert ours.open_backend("cuda:1", None) == "cuda:1"


def a_rank_that_exits_ends_the_call_on_the_others():
    if WORLD.rank != 1:
        with pytest.raises(RuntimeError, match="rank 1 has exited"):
            sw.discords(GIVEN, 30, **HOW)


use_small_fragments()
for check in (
    assert_usable,
    bad_input,
    too_many_pairs,
    an_exception_on_each_rank,
    a_failure_leaves_no_large_fragment_waiting,
    a_second_ctrl_c_leaves_no_large_reply_waiting,
    a_failure_stops_endless_work_elsewhere,
    a_failure_stops_a_long_search_for_neighbours,
    a_caught_ctrl_c_leaves_the_ranks_in_step,
    a_freed_communicator_takes_ours_with_it,
    a_wide_spacing_makes_wide_fragments,
    a_slice_grows_with_the_ranks,
    no_room_for_the_points,
    waiting_ranks_sleep,
    ranks_share_the_cores_and_take_turns_at_the_gpus,
    assert_usable,
    a_rank_that_exits_ends_the_call_on_the_others,
):
    check()
print(f"rank {WORLD.rank} agrees")
