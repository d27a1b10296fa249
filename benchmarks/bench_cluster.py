"""MPI ranks against one process. Each part runs this file again under `mpiexec`."""

import functools
import json
import shutil
import statistics
import subprocess
import sys
import time
import tracemalloc
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import shapewatch as sw
from harness import random_walk, show, wall_seconds, white_noise
from shapewatch.kernels.cluster import team_of
from shapewatch.kernels.cpu.pool import usable_cores

RANKS = max(usable_cores(), 2)
TARGET_RANKS = 16  # the targets are for this many
ONE_THREAD = {"device": "cpu", "threads": 1}


def cycles(count: int, seed: int) -> np.ndarray:
    """Return a noisy signal whose period and size wander, as the join's segments need."""
    rng = np.random.default_rng(seed)
    knots = np.linspace(0, count, count // 100)
    speed, size = (
        np.interp(np.arange(count), knots, rng.uniform(0.6, 1.4, len(knots))) for _ in range(2)
    )
    return size * np.sin(speed.cumsum() / 30) + 0.1 * rng.standard_normal(count)


def discords(count: int, longest: int = 128) -> Callable[..., Any]:
    series = random_walk(count)
    return lambda **how: sw.discords(series, range(64, longest + 1), **how)


def noise_match(count: int) -> Callable[..., Any]:
    series, query = white_noise(count), white_noise(256, seed=1)
    return lambda **how: sw.match(series, query, **how)


def match(count: int) -> Callable[..., Any]:
    series, query = cycles(count, 0), cycles(2000, 1)[:1024]
    return lambda **how: sw.match(series, query, **how)


def easy_match(count: int) -> Callable[..., Any]:
    series, query = random_walk(count), random_walk(512, seed=1)
    return lambda **how: sw.match(series, query, band=0.2, **how)


def snippets(count: int) -> Callable[..., Any]:
    series = cycles(count, 0)
    return lambda **how: sw.snippets(series, 240, **how)


def join(count: int) -> Callable[..., Any]:
    a, b = cycles(count, 0), cycles(count, 1)
    return lambda **how: sw.join(a, b, **how)


class Job(NamedTuple):
    make: Callable[[int], Callable[..., Any]]
    points: int
    points_a_rank: int  # for about a sixteenth of the work
    target: float


JOBS = {
    "discords, random walk, lengths 64:128": Job(discords, 2_000_000, 125_000, 8),
    "match, white noise, query 256": Job(noise_match, 8_000_000, 500_000, 12),
    "match, more white noise": Job(noise_match, 64_000_000, 4_000_000, 12),
    "match, noisy cycles, query 1,024": Job(match, 20_000_000, 1_250_000, 12),
    "match, random walk, query 512, band 0.2": Job(easy_match, 100_000_000, 6_250_000, 12),
    "snippets, length 240": Job(snippets, 120_000, 30_000, 12),
    "join, top 10": Job(join, 160_000, 40_000, 8),
}


def launch(ranks: int, measure: Callable[..., Any]) -> list[Any]:
    """Return what a function of this file reports from all ranks."""
    mpiexec = shutil.which("mpiexec", path=Path(sys.executable).parent) or "mpiexec"
    command = [mpiexec, "-n", str(ranks), sys.executable, "-m", "mpi4py", __file__]
    return json.loads(
        subprocess.check_output([*command, measure.__name__], stdin=subprocess.DEVNULL)
    )


def on_rank_0(make: Callable[[int], Callable[..., Any]], count: int, comm: Any) -> Any:
    """Return the job, with its data on rank 0 alone and its kernels loaded everywhere."""
    small = make(20_000)
    small(comm=comm, **ONE_THREAD)
    small(**ONE_THREAD)  # rank 0 does so small a match alone
    return make(2000 if comm.rank else count)


def time_job(comm: Any, job: Job) -> tuple[float, float, float]:
    """Return the seconds on one rank and on all, and what unrelated copies gain just then."""
    whole = on_rank_0(job.make, job.points, comm)
    copy = functools.partial(job.make(job.points_a_rank), **ONE_THREAD)
    copy_alone = 0 if comm.rank else wall_seconds(copy)
    alone = 0 if comm.rank else wall_seconds(lambda: whole(**ONE_THREAD), 1)
    spread = wall_seconds(lambda: whole(comm=comm, **ONE_THREAD))  # the others sleep here till then
    copies = comm.allgather(statistics.median(wall_seconds(copy, 1) for _ in range(3)))
    return alone, spread, sum(copy_alone / seconds for seconds in copies)


def time_jobs(comm: Any) -> Any:
    return {name: time_job(comm, job) for name, job in JOBS.items()}


def scaling() -> None:
    """one rank for each core against one rank, one thread each."""
    for name, (alone, spread, ceiling) in launch(RANKS, time_jobs)[0].items():
        target = JOBS[name].target if RANKS >= TARGET_RANKS else None
        show(f"{name}, {JOBS[name].points:,} points: 1 rank", alone, "s")
        show(f"  {RANKS} ranks", alone / spread, at_least=target)
        show(f"  the machine: {RANKS} unrelated small copies", ceiling)


def count_traffic(comm: Any) -> Any:
    mail, sent = team_of(comm).mail, {}
    for name, (make, count, *_) in JOBS.items():
        job = on_rank_0(make, count, comm)
        mail.messages_sent = mail.bytes_sent = 0
        job(comm=comm, **ONE_THREAD)
        sent[name] = mail.messages_sent, mail.bytes_sent
    return sent


def traffic() -> None:
    """the messages of the same jobs, on one rank for each core."""
    first, *others = launch(RANKS, count_traffic)
    for name, (_, sent) in first.items():
        replies, returned = np.sum([rank[name] for rank in others], axis=0)
        show(f"{name}: orders to each rank", replies / len(others), "")
        show("  from rank 0, in all", sent / 1e6, "MB")
        show("  to rank 0, in all", returned / 1e6, "MB")


def peak_memory(comm: Any) -> Any:
    peaks = {}
    for name, make, count in (
        ("discords", lambda count: discords(count, longest=65), 1_000_000),
        ("match", easy_match, 10_000_000),
        ("snippets", snippets, 60_000),
        ("join", join, 40_000),
    ):
        job = on_rank_0(make, count, comm)
        tracemalloc.start()
        job(comm=comm, **ONE_THREAD)
        peaks[f"{name}, {count:,} points"] = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    return peaks


def memory() -> None:
    """peak working memory: all allocations but the input and the node's shared copy of it."""
    peaks = {ranks: launch(ranks, peak_memory) for ranks in (1, 2, 4, 8)}
    for name, alone in peaks.pop(1)[0].items():
        show(f"{name}: 1 rank", alone / 1e6, "MB")
        for ranks, (first, *others) in peaks.items():
            show(f"  rank 0 of {ranks}", first[name] / 1e6, "MB")
            show("  the largest other rank", max(rank[name] for rank in others) / 1e6, "MB")


def time_calls(comm: Any) -> Any:
    operator = sw.DiscordOperator(range(64, 129), comm=comm, **ONE_THREAD)
    push = wall_seconds(lambda: [operator.push(1.0) for _ in range(1000)]) / 1000
    began = time.process_time()
    time.sleep(0 if comm.rank else 3)
    operator.poll()
    return push, (time.process_time() - began) / 3


def calls() -> None:
    """two ranks: the cost of a collective call, and of waiting for one."""
    (push, _), (_, idle) = launch(2, time_calls)
    show("collective push of one number", 1e6 * push, "µs")
    show("load of an idle rank", 100 * idle, "%", at_most=2)


PARTS = [scaling, traffic, memory, calls]

if __name__ == "__main__":
    from mpi4py import MPI

    report = globals()[sys.argv[1]](MPI.COMM_WORLD)
    if reports := MPI.COMM_WORLD.gather(report):
        print(json.dumps(reports))
