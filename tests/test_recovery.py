"""Stopping, crashing and resuming."""

import errno
import os
import random
import shutil
import signal
import time

import numpy as np
import pytest

import shapewatch as sw
from feeds import NEVER, Program, Running, Sender, native, output_of, wait_until
from shapewatch.connectors import Pipeline, Report
from shapewatch.connectors.formats import json_line
from shapewatch.connectors.pipeline import absentees
from shapewatch.connectors.pipeline.checkpoints import Checkpoints
from shapewatch.connectors.sinks import JsonLinesFile
from support import ROOT, json_rows, machine

# Each kill costs a start of the program; SHAPEWATCH_KILLS=20 makes a thorough run.
KILLS = int(os.environ.get("SHAPEWATCH_KILLS", 3))
EAGER = {"margin": 1.0, "history": 512, "lengths": [8, 16]}  # many alerts, cheaply
OPERATOR = {"kind": "alerts", **EAGER}


def restless(count, seed):
    """A signal that keeps growing, and so keeps alerting."""
    return machine(count, seed) * 1.02 ** (np.arange(count) // 300)


def expected_lines(series):
    reports = (
        Report(name, "alerts", event)
        for name, values in series.items()
        for operator in [sw.AlertOperator(**EAGER)]
        for event in operator.push(values) + operator.poll()
    )
    return {json_line(report.to_dict()) for report in reports}


def test_no_event_is_lost_to_kills_and_repeats_are_identical(tmp_path):
    share, chance = 6000, random.Random(0)
    series = {f"s{index}": restless(share * (KILLS + 1), index) for index in range(8)}
    file = tmp_path / "pipeline.toml"
    for life in range(KILLS + 1):
        with Sender() as sender:
            file.write_text(
                f'source = [{{address = "{sender.address}", socket = "pull"}}]\n'
                'operator = [{kind = "alerts", margin = 1.0, history = 512, lengths = [8, 16]}]\n'
                'sink = [{path = "events.jsonl"}]\n'
                'checkpoint = {path = "state", every = 0.02}\n'
                f"limits = {{max_wait = 0.005, silent_after = {NEVER}}}\n"
            )
            reached = Pipeline(file).sequences()
            with Program("run", file) as program:
                program.await_text("connected")
                first = min(reached.get(name, 0) for name in series)
                stop = share * (life + 1) - (life < KILLS) * chance.randrange(share // 2)
                for at in range(first, stop, 50):
                    for name, values in series.items():
                        sender.send(*native(name, values[at:stop][:50], at))
                    time.sleep(0.004)
                until = time.monotonic() + 30 * (life % 2)  # try to kill it as it writes
                while time.monotonic() < until and not list(tmp_path.glob("*.draft")):
                    assert program.process.poll() is None
                if life == KILLS:
                    program.await_all_from(sender)
                how = signal.SIGKILL if life < KILLS else signal.SIGTERM
                assert program.end(how) == (-how if life < KILLS else 0)

    expected = expected_lines(series)
    assert len(expected) > 50
    assert set((tmp_path / "events.jsonl").read_text().splitlines(keepends=True)) == expected
    assert not list(tmp_path.glob("*.draft"))
    assert json_rows(output_of("run", file, "--sequences")) == [
        {"sensor": name, "seq": len(values)} for name, values in series.items()
    ]


def run_once(tmp_path, values, first, operator=OPERATOR):
    with (
        Sender() as sender,
        Running(sender, operator, checkpoint={"path": tmp_path / "state"}) as pipeline,
    ):
        before = pipeline.metric("messages_total")
        sender.send(*native("a", values, first))
        wait_until(lambda: pipeline.metric("messages_total") > before)
    return pipeline


@pytest.mark.parametrize("replay_from", [3000, 0])
def test_a_resumed_pipeline_goes_on_as_if_it_had_never_stopped(tmp_path, replay_from):
    values = restless(6000, 0)
    first = run_once(tmp_path, values[:3000], 0)
    assert first.sequences() == {"a": 3000}
    second = run_once(tmp_path, values[replay_from:], replay_from)
    lines = [json_line(report.to_dict()) for report in first.events + second.events]
    assert sorted(lines) == sorted(expected_lines({"a": values}))


@pytest.mark.parametrize(("seqs", "count"), [((0, 450), 350), ((None, None), None)])
def test_what_came_while_it_was_down_is_a_loss(tmp_path, seqs, count):
    run_once(tmp_path, machine(100), seqs[0])
    (loss,) = run_once(tmp_path, machine(100), seqs[1]).of(None)
    assert (loss.event, loss.at, loss.count) == ("loss", 100, count)


def crash(tmp_path, values, first, operator=OPERATOR):
    """Take in a message, and end with no checkpoint."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Checkpoints, "write_now", lambda *_: None)
        patch.setattr(Checkpoints, "step", lambda *_: None)
        return run_once(tmp_path, values, first, operator)


@pytest.mark.parametrize("named_before", [False, True])
@pytest.mark.parametrize(("seqs", "count"), [((70, 450), 380), ((None, None), None)])
def test_a_crash_before_a_sensors_first_checkpoint_is_a_loss(tmp_path, named_before, seqs, count):
    operator = {**OPERATOR, "sensors": "a" if named_before else "*"}
    if named_before:
        run_once(tmp_path, [], None, operator)
    crash(tmp_path, machine(100), seqs[0], operator)
    for run in (crash, run_once):
        (loss,) = run(tmp_path, machine(100), seqs[1], operator).of(None)
        assert (loss.event, loss.at, loss.count, loss.seq) == ("loss", 0, count, seqs[0])
    assert not list((tmp_path / "state.new").iterdir())


def test_a_sensor_with_no_checkpoint_yet_can_be_replayed(tmp_path):
    values = restless(6000, 0)
    crashed = crash(tmp_path, values[:3000], 70)
    with Sender() as sender:
        assert Running(sender, checkpoint={"path": tmp_path / "state"}).sequences() == {"a": 70}
    replayed = run_once(tmp_path, values, 70)
    lines = {json_line(report.to_dict()) for report in crashed.events + replayed.events}
    assert lines == expected_lines({"a": values})


@pytest.mark.parametrize("numbered", [False, True])
def test_a_retired_sensor_resumes_as_if_it_had_never_left(tmp_path, numbered, caplog):
    caplog.set_level("INFO", "shapewatch")
    values, checkpoint = restless(6000, 0), {"path": tmp_path / "state"}
    limits = {"silent_after": 0.01, "retire_after": 0.01, "max_sensors": 1}
    with (
        Sender() as sender,
        Running(sender, OPERATOR, checkpoint=checkpoint, limits=limits) as pipeline,
    ):
        for count, (name, first) in enumerate([("a", 0), ("../b", 0), ("a", 2000)], 1):
            sender.send(*native(name, values[first:][:2000], first if numbered else None))
            wait_until(lambda count=count: pipeline.metric("retired_sensors_total") == count)
    assert pipeline.sequences() == {}
    assert "points: 6,000" in caplog.text
    assert {event.event for event in pipeline.of(None)} == {"silent"}
    later = run_once(tmp_path, values[4000:], 4000 if numbered else None)
    assert [event.to_dict() for event in later.of(None)] == [{"event": "loss", "at": 4000}] * (
        not numbered
    )
    reports = [report for report in pipeline.events + later.events if report.operator]
    expected = expected_lines({"a": values, "../b": values[:2000]})
    assert sorted(json_line(report.to_dict()) for report in reports) == sorted(expected)


def test_the_oldest_retiree_is_forgotten_past_the_limit(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(absentees, "MOST_RETIREES", 2)
    retirees = absentees.Retirees(tmp_path)
    for name in "abac":
        retirees.add(name, {})
    assert [name for name in "abc" if retirees.read(name)] == ["a", "c"]
    assert "the oldest is forgotten" in caplog.text


def test_a_sensor_that_cannot_be_saved_does_not_retire(tmp_path, caplog):
    (tmp_path / "state.retired").touch()
    tables = {"limits": {"silent_after": 0.01, "retire_after": 0.01}}
    with (
        Sender() as sender,
        Running(sender, OPERATOR, checkpoint={"path": tmp_path / "state"}, **tables) as pipeline,
    ):
        sender.send(*native("a", [1, 2], 0))
        wait_until(lambda: "'a' was not saved" in caplog.text)
    assert pipeline.sequences() == {"a": 2}


def test_changed_options_take_effect_and_are_reported(tmp_path, caplog):
    discords = {"kind": "discords", "lengths": 20}
    run_once(tmp_path, machine(100), 0, discords)
    assert run_once(tmp_path, machine(100), 100, discords).results[-1].points == 200
    assert not caplog.text
    refresh = run_once(tmp_path, machine(100), 200, {**discords, "lengths": 30}).results[-1]
    assert (refresh.points, refresh.result.length.tolist()) == (100, [30])
    assert "'discords' starts afresh" in caplog.text


def test_an_operator_that_the_checkpoint_lacks_is_reported(tmp_path, caplog):
    run_once(tmp_path, machine(100), 0)
    run_once(tmp_path, machine(100), 100, {**OPERATOR, "name": "renamed"})
    assert "'renamed' starts afresh: the checkpoint has none for 'a'" in caplog.text


def test_a_checkpoint_of_the_first_format_still_resumes(tmp_path):
    """It was left by `run_once(folder, restless(6000, 0)[:3000], 0)`."""
    shutil.copy(ROOT / "tests/checkpoints/pipeline-1.zip", tmp_path / "state")
    values, operator = restless(6000, 0), sw.AlertOperator(**EAGER)
    operator.push(values[:3000])
    operator.poll()
    resumed = run_once(tmp_path, values[2900:], 2900)
    expected = operator.push(values[3000:]) + operator.poll()
    assert [event.at for event in resumed.of("alerts")] == [event.at for event in expected] != []
    assert (resumed.sequences(), resumed.metric("repeated_points_total")) == ({"a": 6000}, 100)


def test_only_its_own_drafts_are_cleared_away(tmp_path):
    for name in ("state.x1y2.draft", "state.2.x1y2.draft"):
        (tmp_path / name).touch()
    run_once(tmp_path, machine(100), 0)
    assert [path.name for path in tmp_path.glob("*.draft")] == ["state.2.x1y2.draft"]


def no_space(*_):
    raise OSError(errno.ENOSPC, "No space left on device")


def test_a_last_checkpoint_that_fails_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "fsync", no_space)
    with pytest.raises(OSError, match=r"checkpoint .*state was not written.*No space"):
        run_once(tmp_path, machine(100), 0)


@pytest.mark.parametrize("failing", [(os, "fsync"), (JsonLinesFile, "_append")])
def test_a_full_disk_keeps_the_last_checkpoint_and_loses_no_event(tmp_path, monkeypatch, failing):
    values, events = restless(6000, 0), tmp_path / "events.jsonl"
    tables = {"checkpoint": {"path": tmp_path / "state", "every": 0.02}, "sink": [{"path": events}]}
    with Sender() as sender, Running(sender, OPERATOR, **tables) as pipeline:
        sender.send(*native("a", values[:3000], 0))
        wait_until(lambda: pipeline.sequences() == {"a": 3000})
        with monkeypatch.context() as full:
            full.setattr(*failing, no_space)
            wait_until(lambda: pipeline.metric("checkpoint_failures_total"))
            good = (tmp_path / "state").read_bytes()
            sender.send(*native("a", values[3000:], 3000))
            pipeline.await_points(6000)
            failures = pipeline.metric("checkpoint_failures_total")
            wait_until(lambda: pipeline.metric("checkpoint_failures_total") > failures + 2)
            assert (tmp_path / "state").read_bytes() == good
        wait_until(lambda: pipeline.sequences() == {"a": 6000})
    assert sorted(events.read_text().splitlines(True)) == sorted(expected_lines({"a": values}))


@pytest.mark.parametrize(
    ("found", "kept"),
    [('{"id": "1"}\n{"id": "2', '{"id": "1"}\n'), ('{"i', ""), ("my notes", "my notes\n")],
)
def test_a_torn_line_is_cut_off_but_a_strangers_is_not(tmp_path, found, kept):
    (tmp_path / "events").write_text(found)
    with JsonLinesFile(tmp_path / "events").opened():
        assert (tmp_path / "events").read_text() == kept


def test_a_checkpoint_in_use_or_damaged_is_refused_and_left_alone(tmp_path):
    checkpoint = {"path": tmp_path / "state"}
    with Sender() as sender:
        with Running(sender, checkpoint=checkpoint), pytest.raises(ValueError, match="another"):
            Running(sender, checkpoint=checkpoint).run()
        (tmp_path / "state").write_text("damaged")
        with pytest.raises(ValueError, match="damaged"):
            Running(sender, checkpoint=checkpoint).run()
    assert (tmp_path / "state").read_text() == "damaged"
