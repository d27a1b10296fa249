"""The `shapewatch` program: start-up, output and exit status, through `discords` and `demo`."""

import itertools
import os
import signal
import subprocess
import sys

import numpy as np
import pytest

import shapewatch as sw
from support import PROGRAM, json_rows, machine, run_program


def modules_after(code):
    job = f"import sys\ntry:\n    {code}\nfinally:\n    print(*sys.modules, file=sys.stderr)"
    done = subprocess.run([sys.executable, "-c", job, "--help"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return set(done.stderr.split())


@pytest.mark.parametrize(
    "code", ["import shapewatch", "from shapewatch.connectors.cli.main import main; main()"]
)
def test_importing_and_help_load_nothing_heavy(code):
    heavy = {"numba", "pandas", "zmq", "matplotlib", "cupy", "mpi4py"}
    assert not modules_after(code) & heavy


@pytest.fixture
def recording(tmp_path):
    np.save(tmp_path / "machine.npy", machine(900))
    return tmp_path / "machine.npy"


def test_rows_for_programs_are_the_functions(recording):
    expected = sw.discords(machine(900), range(20, 31, 5), top=2).to_frame()
    arguments = "discords", recording, "--lengths", "20:30:5", "--top", 2, "--format"
    assert json_rows(run_program(*arguments, "json").stdout) == expected.to_dict("records")
    assert run_program(*arguments, "csv").stdout == expected.to_csv(index=False)


def test_the_table_for_people_shows_few_rows_both_ways(recording):
    lines = run_program("discords", recording, "--lengths", "20:80").stdout.splitlines()
    rows = [line.split() for line in lines if line.strip()[:1].isdigit()]
    raw = sw.discords(machine(900), range(20, 81), normalize=False).best(1)
    window = machine(900)[raw.start[0] :][: raw.length[0]]
    assert 2 <= len(rows) <= 10
    assert [str(raw.start[0]), f"{window.std():.6g}"] in [[row[0], row[-1]] for row in rows]


def test_the_demo_finds_every_planted_fault():
    done = run_program("demo")
    assert done.returncode == 0
    assert "What was planted" in done.stdout
    assert "missed" not in done.stdout


@pytest.mark.parametrize(
    ("name", "lengths", "words"),
    [
        ("machine.npy", "64-128", "lengths must be like"),
        ("machine.npy", "4:99999999999999", "too short"),
        ("machine.npy", "451", "too short: it has 900 points"),
        ("absent.npy", "64", "absent.npy: No such file"),
    ],
)
def test_bad_input_is_one_line_and_status_2(recording, name, lengths, words):
    done = run_program("discords", recording.with_name(name), "--lengths", lengths)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert words in done.stderr


def heed_ctrl_c():
    """A shell's background jobs ignore it, and their children with them."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


@pytest.mark.parametrize("awaited", ["%", "compiling"])
def test_ctrl_c_ends_a_long_search_quietly(tmp_path, awaited):
    np.save(tmp_path / "noise.npy", np.random.default_rng(0).standard_normal(2_000_000))
    command = [*PROGRAM, "discords", tmp_path / "noise.npy", "--lengths", "64:9000"]
    terminal = {**os.environ, "TTY_COMPATIBLE": "1", "TERM": "xterm"}
    if awaited == "compiling":
        terminal["NUMBA_CACHE_DIR"] = str(tmp_path / "cache")
    options = {"stderr": subprocess.PIPE, "text": True, "env": terminal, "preexec_fn": heed_ctrl_c}
    with subprocess.Popen(command, **options) as search:
        try:
            pieces = iter(lambda: search.stderr.read(20), "")
            assert any(awaited in shown for shown in itertools.accumulate(pieces))
            search.send_signal(signal.SIGINT)
            assert "Traceback" not in search.communicate(timeout=300)[1]
        finally:
            search.kill()
    assert search.returncode == 130


def test_kernels_compile_where_no_cache_can_be_written():
    job = (
        "from numba.core import caching\n"
        "def read_only(locator): raise PermissionError\n"
        "caching._CacheLocator.ensure_cache_path = read_only\n"
        "from shapewatch.kernels.cpu.ranking import rank_value\n"
        "print(rank_value(2.0))"
    )
    assert subprocess.check_output([sys.executable, "-c", job], text=True) == "2.0\n"
