"""The commands on live sources."""

import csv
import functools
import io
import time

import numpy as np
import pytest
import zmq

import shapewatch as sw
from feeds import Program, Sender, free_address, native, output_of
from support import json_rows, machine


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    """A file with times, two gaps in them, a missing point, a spike and a frozen end."""
    values = machine(9000)
    values[[4000, 6000]] = np.nan, 9
    values[8000:] = 1
    seconds = np.arange(9000) + 500 * np.searchsorted([3000, 8999], np.arange(9000), "right")
    times = np.datetime64("2024-05-01") + seconds.astype("m8[s]")
    path = tmp_path_factory.mktemp("live") / "pump.csv"
    path.write_text(
        "time,flow\n" + "".join(f"{t},{v}\n" for t, v in zip(times, values, strict=True))
    )
    return path


@functools.cache
def output_on(file, *command):
    return output_of(*command, file)


@pytest.mark.parametrize(
    ("receiving", "sending"),
    [
        ([], []),
        (["--socket=pull", "--bind", "--wire=json"], ["--socket=push", "--connect", "--wire=json"]),
    ],
)
def test_a_replayed_file_gives_the_events_of_the_file(recording, receiving, sending):
    expected = json_rows(output_on(recording, "watch", "--format=json"))
    assert {row["event"] for row in expected} == {"gap", "alert", "stuck"}
    address = free_address()
    with Program("replay", recording, "--to", address, "--batch=7", *sending) as replay:
        replay.await_text("waiting")  # so the watcher is a late joiner
        with Program("watch", address, "--format=json", *receiving) as watch:
            assert replay.end(None) == 0
            watch.await_text('"at": 8999')
            assert watch.end() == 0
    assert json_rows(watch.out) == [{"sensor": "pump", **row} for row in expected]
    assert "points: 9,000" in watch.err


def test_a_file_replayed_twice_is_a_restart_and_loses_nothing(tmp_path):
    np.save(tmp_path / "short.npy", machine(50))
    address = free_address()
    options = ["--socket=pull", "--bind", "--lengths=20", "--every=0.1", "--format=json"]
    with Program("discords", address, *options) as program:
        for points in (50, 100):
            output_of(
                "replay", tmp_path / "short.npy", "--to", address, "--socket=push", "--connect"
            )
            program.await_text(f'"points": {points}')
        assert program.end() == 0
    assert "points: 100, restarts: 1" in program.err


def test_each_sensor_gets_its_own_results_on_a_timer_and_at_the_end():
    series = {"a1": machine(1500, 1), "a2\x1b[31m": machine(1500, 2), "b": machine(1500, 3)}
    options = ["--lengths=20:22", "--format=csv"]
    with (
        Sender(zmq.XPUB) as sender,
        Program("discords", sender.address, "--topic=a", "--every=0.1", *options) as program,
    ):
        assert sender.socket.recv() == b"\x01a"
        sender.series("a1", series["a1"][:1000], batch=1000)
        program.await_text(",1000,")
        for name, values in series.items():
            first = 200 * (name == "a1")
            sender.series(name, values[first:], first)
        program.await_all_from(sender)
        assert program.end() == 0
    rows = list(csv.DictReader(io.StringIO(program.out)))
    assert {row["sensor"] for row in rows} == {"a1", "a2\\x1b[31m"}
    last = [row for row in rows if row["sensor"] == "a1"][-3:]
    expected = sw.discords(series["a1"], range(20, 23))
    assert [float(row["distance"]) for row in last] == expected.distance.tolist()
    assert "repeated: 800" in program.err


def test_loss_and_silence_are_events_and_names_cannot_drive_the_terminal():
    with (
        Sender() as sender,
        Program("watch", sender.address, "--socket=pull", "--silent-after=0.3") as program,
    ):
        for seq in (0, 5):
            sender.send(*native("\x1b[2J[bold]", [1, 2], seq))
        program.await_text("silent  at 7")
        assert program.end() == 0
    *_, loss, silent = program.out.splitlines()
    assert loss.split() == ["\\x1b[2J[bold]", "loss", "at", "2", "count", "3", "seq", "2"]
    assert silent.split()[1:4] == ["silent", "at", "7"]
    assert "\x1b" not in program.err


def test_replay_keeps_the_pace_of_the_files_times_from_when_a_receiver_joins(tmp_path):
    (tmp_path / "slow.csv").write_text(
        "time,v\n" + "".join(f"2024-05-01 10:0{m},{m / 7}\n" for m in (0, 1, 2, 8))
    )
    address, options = free_address(), ["--socket=push", "--speed=840", "--start=1", "--batch=1"]
    with (
        zmq.Context() as context,
        context.socket(zmq.PULL) as pull,
        Program("replay", tmp_path / "slow.csv", "--to", address, *options) as replay,
    ):
        replay.await_text("waiting")
        time.sleep(0.3)  # which it must not make up for
        joined, pull.rcvtimeo = time.monotonic(), 60_000
        pull.connect(address)
        heard = [pull.recv_multipart() for _ in range(3)]
        assert time.monotonic() - joined >= 0.5  # the seven minutes
        assert replay.end(None) == 0
    assert [json_rows(frames[1].decode())[0]["seq"] for frames in heard] == [1, 2, 3]


@pytest.mark.parametrize("command", [["discords", "--lengths=30:32"], ["watch", "--format=json"]])
def test_a_piped_file_gives_what_the_file_gives(recording, command):
    piped = output_of(*command, "-", lines=[recording.read_text()])
    assert piped == output_on(recording, *command) != ""


def test_an_open_pipe_gets_events_results_and_a_clean_end(recording):
    options = ["--lengths=30", "--every=0.2", "--format=json"]
    with Program("discords", "-", *options, fresh=True) as program:
        lines = recording.read_text().splitlines(keepends=True)
        program.write(lines[:3002])
        program.await_text('"gap"')
        program.await_text('"points": 3001')
        program.write(lines[3002:3101])
        assert program.end() == 0
    assert json_rows(program.out)[-1]["points"] == 3100


def test_join_follows_two_feeds():
    a, b = machine(1500, 1), machine(1500, 2)
    options = ["--socket=pull", "--threshold=0.4", "--warmup=300", "--format=json"]
    with (
        Sender() as left,
        Sender() as right,
        Program("join", left.address, right.address, *options) as program,
    ):
        left.series("flow", a)
        right.series("flow", b)
        program.await_text('"pair"')
        program.await_all_from(left)
        program.await_all_from(right)
        assert program.end() == 0
    operator = sw.JoinOperator(threshold=0.4, warmup=300)
    expected = operator.push_a(a) + operator.push_b(b) + operator.finish()
    found = [row for row in json_rows(program.out) if row.pop("sensor") == "a,b" and "event" in row]
    assert sorted(found, key=repr) == sorted((pair.to_dict() for pair in expected), key=repr)


def test_a_pipe_gets_match_events_only_once_it_proves_to_be_live(recording, tmp_path):
    np.save(tmp_path / "query.npy", machine(9000)[100:150])
    command = ["match", f"--query={tmp_path}/query.npy", "--threshold=0.1", "--format=json"]
    (row,) = json_rows(output_of(*command, "-", lines=[recording.read_text()]))
    assert (row["start"], "event" in row) == (100, False)
    with Program(*command, "-") as program:
        program.write(recording.read_text().splitlines(keepends=True)[:500])
        program.await_text('"event": "match"')
        assert program.end() == 0
    assert json_rows(program.out) == [row | {"event": "match"}, row | {"points": 499}]
