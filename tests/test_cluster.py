"""Searches under a real `mpiexec`. The scripts in `ranks/` make many checks for each launch.

`SHAPEWATCH_TEST_DEVICE=cuda` puts every rank on a GPU.
"""

import contextlib
import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import shapewatch as sw
from feeds import Sender
from support import PROGRAM, ROOT, json_rows, machine, run_program

BESIDE_PYTHON = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
MPIEXEC = shutil.which("mpiexec", path=BESIDE_PYTHON)
SCRIPTS = Path(__file__).parent / "ranks"
PATIENCE = 600  # seconds, as a first run compiles

pytestmark = pytest.mark.skipif(not MPIEXEC, reason="needs mpiexec; the mpich wheel has one")


@contextlib.contextmanager
def launched(ranks, *command, **environment):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    command = [MPIEXEC, "-n", *map(str, (ranks, *command))]
    with subprocess.Popen(
        command, cwd=ROOT, env=os.environ | environment, text=True, **pipes
    ) as job:
        try:
            yield job
        except BaseException:
            job.kill()  # its proxy then kills the ranks
            raise


def launch(ranks, *command, given=None, **environment):
    with launched(ranks, *command, **environment) as job:
        output, errors = job.communicate(given, PATIENCE)
    return subprocess.CompletedProcess(job.args, job.returncode, output, errors)


def assert_script_passes(ranks, script, *arguments, **environment):
    command = sys.executable, "-m", "mpi4py", SCRIPTS / script, *arguments
    done = launch(ranks, *command, **environment)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("agrees") == ranks


@pytest.mark.parametrize("ranks", [1, 2, 3, 5])
def test_ranks_give_the_one_process_answers(ranks, tmp_path):
    in_a_container = {
        "MPIR_CVAR_CH4_CMA_ENABLE": "0"
    }  # where ranks cannot read each other's memory
    as_two_nodes = {"MPIR_CVAR_NUM_CLIQUES": "2"}
    setting = {2: in_a_container, 5: as_two_nodes}.get(ranks, {})
    assert_script_passes(ranks, "answers.py", tmp_path, **setting)


def test_faults_are_raised_on_every_rank():
    assert_script_passes(3, "faults.py")


def test_the_streaming_promises_hold_across_ranks():
    chosen = "not alerts and (one_call_answer and cpu-3 or several_threads and cpu)"
    done = launch(2, sys.executable, SCRIPTS / "suite.py", "-q", "tests/contract", "-k", chosen)
    assert done.returncode == 0, done.stdout + done.stderr


def test_a_live_pipe_prints_each_event_once_and_ends_cleanly_at_sigterm(tmp_path):
    series, query = machine(1500), tmp_path / "query.txt"
    np.savetxt(query, series[500:560])
    expected = sorted(sw.match(series, series[500:560], threshold=2, device="cpu").start)
    command = *PROGRAM, "match", "-", "--query", query, "--threshold", 2
    with launched(3, *command, "--format", "json") as job:
        job.stdin.write("".join(f"{value!r}\n" for value in series.tolist()))
        job.stdin.flush()
        first = job.stdout.readline()
        job.send_signal(signal.SIGTERM)
        rows = json_rows(first + job.stdout.read())
        assert job.wait(PATIENCE) == 0
    assert len(expected) > 1
    assert [row["start"] for row in rows if row.get("event") == "match"] == expected


def test_rank_0_reads_a_named_pipe_of_any_length(tmp_path):
    series, query, fifo = machine(20_000), tmp_path / "query.txt", tmp_path / "feed.fifo"
    np.savetxt(query, series[19_000:19_060])
    os.mkfifo(fifo)
    command = [*PROGRAM, "match", "-", "--query", str(query), "--format", "json"]
    on_rank_0 = "sh", "-c", f"exec {shlex.join(command)} < {shlex.quote(str(fifo))}"
    with launched(1, *on_rank_0, ":", "-n", 1, *command) as job:
        fifo.write_text("".join(f"{value!r}\n" for value in series.tolist()))
        rows = json_rows(job.communicate(timeout=PATIENCE)[0])
    assert (job.returncode, rows[-1]["start"]) == (0, 19_000)


def test_a_socket_with_two_sensors_gives_the_one_process_results():
    feeds = {"left": machine(7000, 1), "right": machine(7000, 2)}
    options = "--lengths=20:22", "--history=5000", "--every=0.1", "--socket=pull", "--format=json"
    with Sender() as sender, launched(2, *PROGRAM, "discords", sender.address, *options) as job:
        for sensor, series in feeds.items():
            sender.series(sensor, series)
        latest = {}
        while [row["points"] for row in latest.values()] != [7000] * 6:
            row = json.loads(job.stdout.readline())
            latest[row["sensor"], row["length"]] = row
        job.send_signal(signal.SIGTERM)
        job.communicate(timeout=PATIENCE)
    assert job.returncode == 0
    for sensor, series in feeds.items():
        expected = sw.discords(series[2000:], range(20, 23), device="cpu").start + 2000
        assert [latest[sensor, length]["start"] for length in range(20, 23)] == expected.tolist()


@pytest.fixture
def recording(tmp_path):
    np.save(tmp_path / "machine.npy", machine(9000))
    return tmp_path / "machine.npy"


def test_a_command_prints_its_result_once(recording):
    arguments = "discords", recording, "--lengths", "20:24", "--format", "csv"
    done = launch(2, *PROGRAM, *arguments)
    assert (done.returncode, done.stdout) == (0, run_program(*arguments).stdout)


def assert_one_line(done, status, words):
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (status, "", 1), done.stderr
    assert words in done.stderr


def test_bad_input_is_one_line_and_status_2(recording):
    done = launch(3, *PROGRAM, "discords", recording.with_name("absent.npy"), "--lengths", 20)
    assert_one_line(done, 2, "absent.npy: No such file")


def with_preamble(code):
    main = "from shapewatch.connectors.cli.main import main; main()"
    return sys.executable, "-c", f"import os, sys\n{code}\n{main}"


def test_an_exception_on_another_rank_is_one_line_and_status_1(recording):
    broken = with_preamble(
        "from shapewatch.kernels.cluster.neighbors import NeighborShard\n"
        "from mpi4py import MPI\n"
        "if MPI.COMM_WORLD.rank == 2: NeighborShard.begin = lambda *_: 1 / 0"
    )
    done = launch(3, *broken, "discords", recording, "--lengths", 20)
    assert_one_line(done, 1, "rank 2: division by zero")


def test_without_mpi4py_it_says_what_to_install():
    done = launch(3, *with_preamble("sys.modules['mpi4py'] = None"), "demo")
    assert_one_line(done, 2, "pip install 'shapewatch[mpi]'")


def test_ranks_with_differing_arguments_are_refused():
    done = launch(1, *PROGRAM, "demo", ":", "-n", 1, *PROGRAM, "demo", "--fill", 1)
    assert_one_line(done, 2, "differing arguments")


def test_a_launcher_that_mpi4py_does_not_know_is_refused():
    srun = {"SLURM_PROCID": "0", "SLURM_STEP_NUM_TASKS": "4"}
    assert_one_line(run_program("demo", env=os.environ | srun), 2, "started as 4 MPI ranks")
    assert run_program("--help", env=os.environ | srun | {"SHAPEWATCH_MPI": "0"}).returncode == 0


def test_comm_must_be_a_communicator():
    with pytest.raises(TypeError, match="comm must be an mpi4py communicator"):
        sw.discords(machine(100), 10, comm=4)


def is_running(pid):
    with contextlib.suppress(ProcessLookupError):
        os.kill(pid, 0)
        return True
    return False


@pytest.mark.parametrize("blow", ["Ctrl-C", "a killed rank"])
def test_a_long_search_ends_with_all_its_ranks(blow, tmp_path):
    np.save(tmp_path / "noise.npy", np.random.default_rng(0).standard_normal(20_000))
    telling = with_preamble(  # each rank gives its process id once it is searching
        "from shapewatch.kernels.cluster.neighbors import NeighborShard\n"
        "focus = NeighborShard.focus\n"
        "def tell(shard, length):\n"
        "    if length == 65: os.write(1, b'%d %d\\n' % (shard.team.rank, os.getpid()))\n"
        "    return focus(shard, length)\n"
        "NeighborShard.focus = tell"
    )
    with launched(2, *telling, "discords", tmp_path / "noise.npy", "--lengths", "64:9000") as job:
        pids = dict(map(int, job.stdout.readline().split()) for _ in range(2))
        if blow == "Ctrl-C":
            job.send_signal(signal.SIGINT)
        else:
            os.kill(pids[1], signal.SIGKILL)
        assert "Traceback" not in job.communicate(timeout=30)[1]
    assert job.returncode == 130 if blow == "Ctrl-C" else job.returncode != 0
    for _ in range(100):
        time.sleep(0.1 * any(map(is_running, pids.values())))
    assert not any(map(is_running, pids.values()))
