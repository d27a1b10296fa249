"""Every operator through every interface, at three sizes, on five kinds of data; and start-up.

Times are CPU seconds with `threads=1`, so the cases run side by side. A command's time includes
its start-up, and reading text or a socket.
"""

import os
import signal
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

import shapewatch as sw
from harness import cpu_seconds, real_series, show, wall_seconds, white_noise
from shapewatch.kernels.cpu.pool import usable_cores

PROGRAM = [sys.executable, "-m", "shapewatch.connectors.cli"]
USUAL = {"discords": 20_000, "match": 200_000, "snippets": 10_000, "join": 5_000, "alerts": 100_000}
KINDS = ("ECG", "noise", "walk", "integers", "gappy")
INTERFACES = ("function", "push 1", "push 100", "push 100,000", "command", "socket")
_QUERY = 128


def series_of(kind: str, count: int) -> np.ndarray:
    if kind in ("ECG", "gappy"):
        series = np.resize(real_series("series/ecg_mitdb100_650k.txt"), count)
        series[white_noise(count) > (3.1 if kind == "gappy" else np.inf)] = np.nan  # 1 in 1,000
        return series
    noise = white_noise(count, seed=3)
    return {"noise": noise, "walk": noise.cumsum(), "integers": np.round(2 * noise)}[kind]


def command_seconds(arguments: list[Any], senders: list[list[Any]]) -> float:
    """Return a command's CPU time. If it has senders, it is stopped once they are done."""
    quiet: dict[str, Any] = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    command = subprocess.Popen([*PROGRAM, *map(str, arguments), "--threads", "1"], **quiet)
    if senders:
        for sender in [subprocess.Popen([*PROGRAM, *map(str, each)], **quiet) for each in senders]:
            sender.wait(600)
        command.send_signal(signal.SIGTERM)
    _, status, usage = os.wait4(command.pid, 0)
    command.returncode = os.waitstatus_to_exitcode(status)
    if command.returncode:
        raise subprocess.CalledProcessError(command.returncode, command.args)
    return usage.ru_utime + usage.ru_stime


def settings(name: str, kind: str, count: int, folder: Path) -> tuple[list, dict, list]:
    """Return a case's series, its options in Python, and the same on the command line."""
    series = series_of(kind, 2 * count)
    a, b = series[:count], series[count:]
    if name == "match":
        query = np.nan_to_num(b[:_QUERY], nan=b[-1] if np.isfinite(b[-1]) else 0)
        np.save(folder / "query.npy", query)
        return [a], {"query": query, "top": 5}, ["--query", folder / "query.npy", "--top", 5]
    if name == "join":
        best = sw.join(a, b, top=100, max_length=1000, within=2000, threads=1).distance
        threshold = float(np.median(best)) if len(best) else 0.0
        options = {"threshold": threshold, "max_length": 1000, "within": 2000}
        return [a, b], options, ["--threshold", threshold, "--max-length", 1000, "--within", 2000]
    if name == "discords":
        return [a], {"lengths": range(64, 73)}, ["--lengths", "64:72"]
    return ([a], {"length": 100}, ["--length", 100]) if name == "snippets" else ([a], {}, [])


def time_case(case: tuple[str, int, str]) -> list[float]:
    name, count, kind = case
    with tempfile.TemporaryDirectory() as folder_name:
        folder = Path(folder_name)
        sides, options, flags = settings(name, kind, count, folder)
        history = {"history": count} if name in ("discords", "snippets") else {}
        options |= {"threads": 1, "device": "cpu"}

        def stream(pushes: list[list[Any]]) -> None:
            operator = sw.Operator.kinds[name](**options, **history)
            if name == "join":
                for a, b in zip(*pushes, strict=True):
                    operator.push_a(a)
                    operator.push_b(b)
            else:
                for values in pushes[0]:
                    operator.push(values)
            operator.finish()
            operator.result()

        getattr(sw, name)(*(side[:1000] for side in sides), **options)  # loads the kernels
        seconds = [cpu_seconds(lambda: getattr(sw, name)(*sides, **options), repeats=1)]
        for size in (1, 100, 100_000):
            cuts = range(size, count, size)
            pushes = [side.tolist() if size == 1 else np.split(side, cuts) for side in sides]
            seconds.append(cpu_seconds(lambda pushes=pushes: stream(pushes), repeats=1))

        files = [folder / f"{number}.txt" for number in range(len(sides))]
        for file, side in zip(files, sides, strict=True):
            np.savetxt(file, side, "%.9g")
        verb, flags = name.replace("alerts", "watch"), [*flags, "--format=json", "--device=cpu"]
        seconds.append(command_seconds([verb, *files, *flags], []))
        addresses = [f"ipc://{file}.socket" for file in files]
        senders = [
            ["replay", file, "--to", address, "--socket", "push"]
            for file, address in zip(files, addresses, strict=True)
        ]
        flags += ["--socket", "pull", "--every", 3600, *["--history", count] * bool(history)]
        seconds.append(command_seconds([verb, *addresses, *flags], senders))
    return seconds


def table() -> None:
    """milliseconds: the median over the kinds of data, and the function's time on each."""
    rows = [(name, size) for name, usual in USUAL.items() for size in (1000, usual, 10 * usual)]
    cases = [(*row, kind) for row, kind in product(rows, KINDS)]
    with ProcessPoolExecutor(max(usable_cores() - 2, 1)) as pool:
        list(pool.map(time_case, [(*usual, "ECG") for usual in USUAL.items()]))  # compiles
        times = 1000 * np.array(list(pool.map(time_case, cases))).reshape(len(rows), len(KINDS), -1)

    for heads, cells in ((INTERFACES, np.median(times, axis=1)), (KINDS, times[:, :, 0])):
        print(f"\n| Operator | Points | {' | '.join(heads)} |\n|---|{'--:|' * (len(heads) + 1)}")
        for (name, size), row in zip(rows, cells, strict=True):
            figures = (f"{cell:,.{int(cell < 10)}f}" for cell in row)
            print(f"| {name} | {size:,} | {' | '.join(figures)} |")
    excess = times - np.median(times, axis=1, keepdims=True) - times[:, :, :1]
    row, kind, way = np.unravel_index(excess.argmax(), excess.shape)
    print(f"\nThe case that hides most behind a median: {rows[row]}, {KINDS[kind]}, ", end="")
    print(f"{INTERFACES[way]}, {times[row, kind, way]:,.0f} ms")


def start_up() -> None:
    """commands on a file of 2,000 lines, warm and with an empty kernel cache."""

    def run(command: list[Any], **environment: str) -> None:
        subprocess.run(command, check=True, capture_output=True, env=os.environ | environment)

    imports = wall_seconds(lambda: run([sys.executable, "-c", "import numba, pandas"]))
    with tempfile.TemporaryDirectory() as folder:
        np.savetxt(
            file := f"{folder}/sine.txt", np.sin(np.arange(2000) / 9) + white_noise(2000) / 9
        )
        for verb, *rest in (
            ["discords", "--lengths", "64:128"],
            ["match", "--query-range", "0:128"],
            ["snippets", "--length", "100"],
            ["join", file],
            ["watch"],
        ):

            def command(verb: str = verb, rest: list[str] = rest) -> None:
                run([*PROGRAM, verb, file, *rest], NUMBA_CACHE_DIR=f"{folder}/{verb}")

            show(f"{verb}: the first ever", wall_seconds(command, repeats=1), "s", at_most=20)
            show("  warm, over importing numba, pandas", wall_seconds(command) / imports, at_most=3)


PARTS = [table, start_up]
