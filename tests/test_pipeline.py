"""The pipeline, embedded, over sockets on loopback."""

import contextlib
import json
import logging
import signal
import tempfile
import threading
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import zmq
from zmq.auth import create_certificates, load_certificate

import shapewatch as sw
from feeds import Running, Sender, free_address, free_port, native, wait_until
from shapewatch.connectors import Pipeline
from shapewatch.connectors.pipeline import engine, source
from shapewatch.connectors.zeromq import receiver
from shapewatch.connectors.zeromq.choices import Receiving
from shapewatch.connectors.zeromq.endpoint import Endpoint
from shapewatch.connectors.zeromq.sender import sending
from support import json_rows, machine

ALERTS = {"kind": "alerts"}


@pytest.fixture
def sender():
    with Sender() as sender:
        yield sender


@pytest.fixture(autouse=True)
def _prompt_timers(monkeypatch):
    monkeypatch.setattr(engine, "_TEND_EVERY", 0.02)


def spiky(count, seed=0):
    values = machine(count, seed)
    values[count * 3 // 4] = 9
    return values


def all_events(operator, values):
    return operator.push(values) + operator.finish()


def test_every_operator_gives_what_it_gives_alone(sender, tmp_path):
    a, b = spiky(3000, 1), machine(3000, 2)
    np.savetxt(tmp_path / "query.txt", a[100:140])
    operators = [
        {"kind": "alerts", "sensors": "a"},
        {"kind": "discords", "sensors": ["a*"], "lengths": "20:24"},
        {"kind": "snippets", "sensors": "b", "length": 50, "top": 2},
        {"kind": "match", "sensors": "a", "query": tmp_path / "query.txt", "threshold": 2},
        {"kind": "join", "sensors": ["a", "b"], "threshold": 0.4, "warmup": 500},
    ]
    with Running(sender, *operators) as pipeline:
        for name, values in {"a": a, "b": b, "unwanted": b[:100]}.items():
            sender.series(name, values)
        wait_until(lambda: pipeline.metric("ignored_messages_total"))

    assert pipeline.of("alerts") == all_events(sw.AlertOperator(), a) != []
    assert pipeline.of("match") == all_events(sw.MatchOperator(a[100:140], threshold=2), a) != []
    join = sw.JoinOperator(threshold=0.4, warmup=500)
    pairs = join.push_a(a) + join.push_b(b) + join.finish()
    assert sorted(pipeline.of("join"), key=repr) == sorted(pairs, key=repr) != []
    results = {refresh.operator: refresh.result for refresh in pipeline.results}
    assert results.keys() == {"discords", "snippets"}
    assert results["discords"].to_frame().equals(sw.discords(a, range(20, 25)).to_frame())
    assert results["snippets"].start.tolist() == sw.snippets(b, 50, top=2).start.tolist()
    assert len({report.id for report in pipeline.events}) == len(pipeline.events)


def test_lost_samples_become_missing_points(sender, caplog):
    values = spiky(4000)
    with Running(sender) as pipeline:
        sender.series("a", values[:1000], first=70)
        sender.series("a", values[900:1050], first=970, batch=150)
        sender.series("a", values[1300:2000], first=1370)
        sender.series("a", values[2000:], first=0)
        pipeline.await_points(3750)
    values[1050:1300] = np.nan
    assert pipeline.of("alerts") == all_events(sw.AlertOperator(), values) != []
    assert [event.to_dict() for event in pipeline.of(None)] == [
        {"event": "loss", "at": 1050, "count": 250, "seq": 1120}
    ]
    counters = ("lost_points_total", "repeated_points_total", "restarts_total")
    assert [pipeline.metric(name) for name in counters] == [250, 100, 1]
    assert "repeats" in caplog.text
    assert "restarted" in caplog.text


BAD_MESSAGES = {
    "native": [
        [b"a"],
        [b"a", b"{", b""],
        [b"a", b"[" * 900, b""],
        [b"a", b'{"dtype": "object"}', bytes(8)],
        [b"a", b'{"dtype": "float64"}', bytes(7)],
        [b"\xff", b'{"dtype": "float64"}', bytes(8)],
        native("a", [1], -1),
        native("a", [1], 2**70),
        native("a", [1], times=[1, 2]),
        native("a", [1], time="yesterday"),
        native("a", [1], time="0001-01-01T00:00+05:00"),
        native("a", [1, 2], times=["2024-01-01", 5]),
        native("a", [1], time=10**30),
        native("a", [1], time=0.5, clock="unix_ns"),
        native("a" * 300, [1]),
        native("a", np.zeros(200)),
        [b"a"] + [bytes(100)] * 20,
    ],
    "json": [[b""], [b"[1]"], [b"{}"], [b'{"value": "1"}'], [b'{"sensor": "\\ud800", "value": 1}']],
    "text": [[b""], [b"a"], [b"a 1,5"], [b"\xff 1"]],
    "f32": [[bytes(3)], [b"a", b"b", bytes(4)]],
}
GOOD_MESSAGES = {
    "native": native("a", [1]),
    "json": [b'{"value": 1}'],
    "text": [b"a 1"],
    "f32": [bytes(4)],
}


@pytest.mark.parametrize("wire", BAD_MESSAGES)
def test_bad_messages_are_counted_and_the_feed_goes_on(sender, wire, caplog):
    with Running(sender, source={"wire": wire, "max_message": 1000}) as pipeline:
        for frames in [*BAD_MESSAGES[wire], GOOD_MESSAGES[wire]]:
            sender.send(*frames)
        wait_until(lambda: pipeline.metric("messages_total") > len(BAD_MESSAGES[wire]))
    assert pipeline.metric("bad_messages_total") == len(BAD_MESSAGES[wire])
    assert pipeline.metric("points_total") == 1
    assert 1 <= len(caplog.records) <= 4


def test_a_frame_that_zeromq_hangs_up_on_does_not_end_the_feed(sender, monkeypatch):
    monkeypatch.setattr(receiver, "MAX_MESSAGE", 1000)
    with Running(sender, source={"max_message": 1000}) as pipeline:
        sender.send(*native("a", np.zeros(100_000)))
        wait_until(lambda: pipeline.metric("bad_messages_total") == 1)
        # What is sent just as the old connection closes is lost with it.
        wait_until(lambda: sender.send(*native("a", [1])) or pipeline.metric("points_total"))


def test_huge_values_count_as_missing(sender, caplog):
    with Running(sender) as pipeline:
        sender.send(*native("a", [1, 1e300, np.inf]))
        pipeline.await_points(3)
    assert "count as missing" in caplog.text
    assert not pipeline.metric("failed_operators")


def test_points_outlive_a_change_in_their_kind_of_times(sender, caplog):
    with Running(sender) as pipeline:
        sender.send(*native("a", [1], 0, time=5.0))
        sender.send(*native("a", [2, 3], 1, time="2024-05-01", step=1))
        wait_until(lambda: pipeline.metric("messages_total") == 2)
    assert (pipeline.metric("points_total"), pipeline.metric("failed_operators")) == (3, 0)
    assert "changed its kind of times" in caplog.text


def test_silence_counts_from_the_last_message_even_while_points_wait(sender):
    with Running(sender, limits={"max_wait": 3600}) as pipeline:
        for count in (1, 2):
            sender.send(*native("a", [1]))
            wait_until(lambda count=count: pipeline.metric("messages_total") == count)
            pipeline.await_points(1)
        time.sleep(0.1)
        sent = time.monotonic()
        sender.send(*native("a", [1]))
        wait_until(lambda: pipeline.metric("messages_total") == 3)
    assert pipeline.metric("quiet_seconds") <= time.monotonic() - sent


def test_sensors_past_the_limit_are_refused(sender, caplog):
    with Running(sender, limits={"max_sensors": 2}) as pipeline:
        for name in "abca":
            sender.send(*native(name, [1]))
        pipeline.await_points(3)
    assert pipeline.metric("bad_messages_total") == 1
    assert "'c' would pass the limit of 2" in caplog.text


def test_a_silent_sensor_ends_its_stream_and_gives_way_to_a_new_one(sender, caplog):
    values = machine(300)
    match = {"kind": "match", "query": values[-40:], "threshold": 0.1, "sensors": ["named", "s*"]}
    limits = {"max_sensors": 2, "silent_after": 0.01, "retire_after": 0.01}
    caplog.set_level("INFO", "shapewatch")
    with Running(sender, match, limits=limits) as pipeline:
        for count, name in enumerate(["s1", "s2", "s1"], 1):
            sender.send(*native(name, values, 0))
            wait_until(lambda count=count: pipeline.metric("messages_total") == count)
            wait_until(lambda name=name: [each.name for each in pipeline._engine._silent] == [name])
    assert [each.sensor for each in pipeline.events if each.operator].count("s1") == 2
    assert [event.start for event in pipeline.of("match")] == [260] * 3
    assert (pipeline.metric("retired_sensors_total"), pipeline.metric("bad_messages_total")) == (
        2,
        0,
    )
    assert "'s1' retires; if it returns it starts afresh" in caplog.text
    assert len({each.id for each in pipeline.events}) == len(pipeline.events)
    assert "points: 900" in caplog.text


def test_a_slow_sensor_keeps_its_place_if_nothing_would_keep_its_state(sender):
    values = machine(300)
    match = {"kind": "match", "query": values[130:170], "threshold": 0.1}
    with Running(sender, match, limits={"max_sensors": 1, "silent_after": 0.01}) as pipeline:
        for count, (name, first) in enumerate([("a", 0), ("b", 0), ("a", 150)], 1):
            sender.send(*native(name, values[first:][:150], first))
            wait_until(lambda count=count: pipeline.metric("messages_total") == count)
            wait_until(lambda: pipeline._engine._silent)
    assert [event.start for event in pipeline.of("match")] == [130]
    assert pipeline.metric("bad_messages_total") == 1


def test_each_silence_is_reported_once_even_of_a_sensor_never_heard(sender):
    operator = {**ALERTS, "sensors": ["a", "never"]}
    with Running(sender, operator, limits={"silent_after": 0.2}) as pipeline:
        wait_until(lambda: len(pipeline.events) == 2)
        sender.send(*native("a", [1, 2]))
        wait_until(lambda: len(pipeline.events) == 3)
        time.sleep(0.3)
    found = [(each.sensor, each.event.event, each.event.at) for each in pipeline.events]
    assert found == [("a", "silent", 0), ("never", "silent", 0), ("a", "silent", 2)]


@contextlib.contextmanager
def snippets_held_up(monkeypatch):
    entered, released = threading.Event(), threading.Event()
    real = sw.SnippetOperator.result

    def result(self):
        entered.set()
        released.wait()
        return real(self)

    monkeypatch.setattr(sw.SnippetOperator, "result", result)
    try:
        yield entered
    finally:
        released.set()


SLOW = {"kind": "snippets", "sensors": "slow", "length": 50, "every": 0.01}


def test_a_slow_refresh_holds_up_no_alert(sender, monkeypatch):
    with Running(sender, SLOW, ALERTS) as pipeline, snippets_held_up(monkeypatch) as entered:
        sender.series("slow", machine(500))
        wait_until(entered.is_set)
        sender.series("other", spiky(3000))
        wait_until(lambda: pipeline.of("alerts"))
        assert not pipeline.results
    assert pipeline.results


def test_overload_is_visible_and_pull_loses_nothing(sender, monkeypatch, caplog):
    with Running(sender, SLOW, limits={"max_backlog": 300}) as pipeline:
        with snippets_held_up(monkeypatch) as entered:
            sender.series("slow", machine(100))
            wait_until(entered.is_set)
            sender.series("slow", machine(3000), first=100, batch=1)
            wait_until(lambda: pipeline.metric("overloaded_seconds_total"))
            wait_until(lambda: pipeline.metric("lag_seconds") > 0.2)
            assert 300 <= pipeline.metric("backlog_points") < 3000
        pipeline.await_points(3100)
    assert "overloaded" in caplog.text
    assert (pipeline.results[-1].points, pipeline.metric("backlog_points")) == (3100, 0)


def test_a_stop_takes_in_all_that_has_arrived_however_slow_the_operator(sender, monkeypatch):
    monkeypatch.setattr(engine, "_LONGEST_DRAIN", 0)
    monkeypatch.setattr(engine, "_IN_FLIGHT", 0.5)
    monkeypatch.setattr(receiver, "_MESSAGES_AT_ONCE", 2)
    pipeline = Running(sender, SLOW, limits={"max_backlog": 300})
    with pipeline, snippets_held_up(monkeypatch) as entered:
        sender.series("slow", machine(100))
        wait_until(entered.is_set)
        sender.series("slow", machine(3000), first=100)
        wait_until(lambda: pipeline.metric("overloaded_seconds_total"))
        pipeline.stop()
        pipeline.await_points(3100)
    assert pipeline.results[-1].points == 3100


def test_a_flood_cannot_put_off_a_stop(sender, monkeypatch, caplog):
    monkeypatch.setattr(engine, "_LONGEST_DRAIN", 0)
    monkeypatch.setattr(source, "QUEUED_MESSAGES", 10)
    monkeypatch.setattr(receiver.Receiver, "_drain", lambda _, to: to.append(native("a", [1])))
    with Running(sender) as pipeline:
        pipeline.await_points(1)
    assert "stopping with messages unread" in caplog.text


def test_a_join_waits_for_its_late_side_and_then_says_it_gave_up(sender):
    join = {"kind": "join", "sensors": ["a", "b"], "threshold": 0.1, "max_lead": 1000}
    with Running(sender, {**join, "warmup": 200}, limits={"silent_after": 0.5}) as pipeline:
        sender.series("b", machine(500))
        sender.series("a", machine(4000), batch=4000)
        wait_until(lambda: any(event.event == "loss" for event in pipeline.of("join")))
    (loss,) = (report for report in pipeline.events if report.event.event == "loss")
    assert (loss.sensor, loss.event.at, loss.event.count) == ("b", 500, 3500)
    assert not pipeline.metric("failed_operators")


def test_a_join_outlasts_a_side_that_is_flat_at_first(sender, monkeypatch, caplog):
    monkeypatch.setattr("shapewatch.connectors.pipeline.job._CHECKUP_SECONDS", 0.05)
    join = {"kind": "join", "sensors": ["a", "b"], "threshold": 0.4, "within": 200, "batch": 100}
    with Running(sender, join | {"warmup": 200, "max_lead": 500}) as pipeline:
        sender.series("a", np.r_[np.zeros(3000), machine(1000)], batch=1000)
        sender.series("b", machine(4000, 1), batch=1000)
        wait_until(lambda: pipeline.of("join") and "of both series were left out" in caplog.text)
    assert {event.event for event in pipeline.of("join")} == {"pair"}
    assert not pipeline.metric("failed_operators")


def test_a_join_goes_on_after_too_many_pairs(sender, monkeypatch):
    monkeypatch.setattr("shapewatch.operators.join.MOST_PAIRS", 1000)
    join = {"kind": "join", "sensors": ["a", "b"], "threshold": 9, "warmup": 300, "batch": 300}
    with Running(sender, join | {"top": 3, "spacing": 1}) as pipeline:
        for name in "ab":
            sender.series(name, machine(1000, ord(name)), batch=1000)
        pipeline.await_points(2000)
    assert {event.event for event in pipeline.of("join")} == {"pair", "overflow"}
    assert max(event.b_at for event in pipeline.of("join") if event.event == "overflow") == 1000
    assert len({report.id for report in pipeline.events}) == len(pipeline.events)
    assert not pipeline.metric("failed_operators")


def test_a_failing_operator_stops_alone(sender, monkeypatch, caplog):
    monkeypatch.setattr(sw.SnippetOperator, "push", lambda *_: 1 / 0)
    with Running(sender, SLOW, ALERTS) as pipeline:
        sender.series("slow", spiky(3000))
        pipeline.await_points(3000)
    assert pipeline.of("alerts")
    assert (pipeline.metric("failed_operators"), pipeline.metric("backlog_points")) == (1, 0)
    assert "ZeroDivisionError" in caplog.text


def test_sinks_and_metrics(sender, tmp_path):
    address, port, name = free_address(), free_port(), '../<b>"\n\x1b'
    sinks = [{"path": tmp_path / "events.jsonl"}, {"address": address}]
    with (
        zmq.Context() as context,
        context.socket(zmq.SUB) as subscriber,
        Running(sender, sink=sinks, metrics={"port": port}) as pipeline,
    ):
        subscriber.subscribe("loss/")
        subscriber.connect(address)
        seq = 0
        while not subscriber.poll(50):  # a subscriber misses what comes before it has joined
            sender.send(*native(name, [1], seq := seq + 2))
        topic, record = subscriber.recv_multipart()
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(f"http://127.0.0.1:{port}/metrics") as response:
            page = response.read().decode()
    assert topic == f"loss/{name}".encode()
    written = json_rows((tmp_path / "events.jsonl").read_text())
    assert json.loads(record) in written
    assert written == [report.to_dict() for report in pipeline.events]
    assert [path.name for path in tmp_path.iterdir()] == ["events.jsonl"]
    assert 'shapewatch_events_total{event="loss",operator=""}' in page
    assert "\x1b" not in page


def test_curve_admits_only_the_listed_keys(tmp_path, caplog):
    keys = {name: create_certificates(tmp_path, name) for name in ("server", "friend", "other")}
    address, events = free_address(), []
    server = {"address": address, "socket": "pull", "bind": True, "key": keys["server"][1]}
    config = {"source": [{**server, "client_keys": [keys["friend"][0]]}], "operator": [ALERTS]}
    caplog.set_level(logging.INFO, "shapewatch")
    with zmq.Context() as context, contextlib.ExitStack() as stack:
        stack.enter_context(Pipeline(config, on_event=events.append))
        for name in ("plain", "other", "friend"):
            client = stack.enter_context(context.socket(zmq.PUSH))
            client.linger = 0
            if name in keys:
                client.curve_publickey, client.curve_secretkey = load_certificate(keys[name][1])
                client.curve_serverkey = load_certificate(keys["server"][0])[0]
            client.connect(address)
            with contextlib.suppress(zmq.Again):
                for seq in (0, 2):
                    client.send_multipart(native(name, [1], seq), zmq.NOBLOCK)
        wait_until(lambda: events and "handshake failed" in caplog.text)
    assert [report.sensor for report in events] == ["friend"]


def test_a_callback_that_raises_ends_the_pipeline_with_its_error(sender):
    config = {"source": [{"address": sender.address, "socket": "pull"}], "operator": [ALERTS]}
    called = threading.Event()

    def run():
        with Pipeline(config, on_event=lambda _: called.set() or 1 / 0):
            sender.send(*native("a", [1], 0))
            sender.send(*native("a", [1], 5))
            wait_until(called.is_set)

    with pytest.raises(ZeroDivisionError):
        run()


SOURCE = '[[source]]\naddress = "tcp://127.0.0.1:5556"\n'
OPERATOR = '[[operator]]\nkind = "alerts"\n'


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("[[source", r"pipeline.toml: .*line|end of document"),
        (OPERATOR, "missing required field `source`"),
        (SOURCE + OPERATOR + "[[sinks]]", "unknown key 'sinks'; did you mean 'sink'"),
        (SOURCE + 'wire = "xml"\n' + OPERATOR, r"source\[0\].wire: .*xml"),
        (SOURCE + 'bind = "yes"\n' + OPERATOR, r"source\[0\].bind: Expected `bool`"),
        (SOURCE + OPERATOR + "margni = 2", r"operator\[0\]: unknown key 'margni'.*'margin'"),
        (SOURCE + OPERATOR + "history = -1", r"operator\[0\]: history must be"),
        (SOURCE + OPERATOR + OPERATOR, r"operator\[1\]: name 'alerts' is taken"),
        (SOURCE + '[[operator]]\nkind = "motifs"', r"operator\[0\]: kind must be one of"),
        (SOURCE + '[[operator]]\nkind = "discords"', "needs the key 'lengths'"),
        (
            SOURCE + '[[operator]]\nkind = "match"\nquery = "no.csv"',
            r"operator\[0\]: query.*no.csv",
        ),
        (SOURCE + '[[operator]]\nkind = "join"\nthreshold = 1', "two sensors"),
        (SOURCE + OPERATOR + '[[sink]]\npath = "no/events"', r"sink\[0\]: path"),
        (
            SOURCE + OPERATOR + '[[sink]]\npath = "out"\n[checkpoint]\npath = "./out"',
            "checkpoint: path .* is already a sink's",
        ),
        (SOURCE + OPERATOR + '[[sink]]\naddress = "tcp://*:5557"', r"sink\[0\]: binding"),
        (SOURCE + OPERATOR + '[metrics]\nport = 9464\nhost = "0.0.0.0"', "metrics: host"),
        (SOURCE + OPERATOR + '[checkpoint]\npath = "c"\nevery = 0', "checkpoint.every"),
    ],
)
def test_a_mistake_is_reported_by_its_key_before_anything_opens(tmp_path, text, complaint):
    (tmp_path / "pipeline.toml").write_text(text)
    with pytest.raises(ValueError, match=complaint):
        Pipeline(tmp_path / "pipeline.toml")
    assert len(list(tmp_path.iterdir())) == 1


def _json(**fields):
    return json.dumps(fields).encode()


@pytest.mark.parametrize(
    ("wire", "usual", "with_topic", "unusual", "bad"),
    [
        ("json", _json(value=1), _json(value=1), _json(values=[1, None]), _json(value=1, seq=-1)),
        ("text", b"signal 1", b"1", b"signal\t1 2", b"signal x"),
        ("f32", b"\xff" * 4, bytes(4), bytes(8), b"\xff" * 5),
    ],
)
def test_odd_messages_among_tiny_ones_are_read_as_they_are_alone(
    sender, wire, usual, with_topic, unusual, bad
):
    with Running(sender, source={"wire": wire, "max_message": 100}) as pipeline:
        for frames in ([b"pump", with_topic], [unusual], [bad], [usual * 50], [usual]):
            sender.send(usual)
            wait_until(lambda: pipeline._engine.sources[0].receiver._is_tiny)
            for message in ([usual], frames, [usual]):
                sender.send(*message)
        wait_until(lambda: pipeline.metric("messages_total") == 20)
    sensors = pipeline._engine.roster.sensors
    assert {name: each.position for name, each in sensors.items()} == {"signal": 18, "pump": 1}
    assert pipeline.metric("bad_messages_total") == 2


@pytest.mark.parametrize("kind", ["sub", "pull"])
def test_a_replay_that_ends_ahead_of_its_receiver_loses_nothing(kind, monkeypatch):
    monkeypatch.setattr(receiver, "QUEUED_MESSAGES", 5)
    monkeypatch.setattr(receiver, "_MESSAGES_AT_ONCE", 2)

    def send():
        with sending(Endpoint(address, bind=True), push=kind == "pull") as send_message:
            for seq in range(0, 8000, 100):
                send_message(native("a", np.zeros(100), seq))

    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor() as pool:
        address = f"ipc://{folder}/feed"
        sent, slow = pool.submit(send), receiver.Receiver(Endpoint(address), Receiving(kind))
        with slow.opened():
            wait_until(lambda: slow.receive() and slow.messages == 80)
        sent.result()


def test_a_crowd_of_sensors_gives_what_each_gives_alone(sender, monkeypatch):
    monkeypatch.setattr(engine, "_BUNDLE", 4)
    monkeypatch.setattr(engine, "_LATE", -1)  # so that turns are always shared out
    series = {str(seed): spiky(2000, seed) for seed in range(30)}
    with Running(sender, limits={"max_wait": 0}) as pipeline:
        for at in range(0, 2000, 100):
            for name, values in series.items():
                sender.send(*native(name, values[at : at + 100], at))
            pipeline.await_points(30 * (at + 100))
    assert pipeline._engine._shared
    for name, values in series.items():
        found = [report.event for report in pipeline.events if report.sensor == name]
        assert found == all_events(sw.AlertOperator(), values) != []


def test_a_signal_that_outlasts_the_engines_wait_does_not_make_it_endless(sender):
    with Running(sender) as pipeline:
        pass
    alarms = []

    def on_alarm(*_):
        alarms.append(time.sleep(0.2))
        assert len(alarms) == 1, "the wait went on"

    before = signal.signal(signal.SIGALRM, on_alarm)
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.02, 10)
        pipeline._engine._collect(0.1)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)
