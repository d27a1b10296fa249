"""Wire formats, sequence numbers and addresses, with no socket open."""

import json
import struct
from array import array

import numpy as np
import pytest
from zmq.auth import create_certificates

from shapewatch.connectors.pipeline.sequence import Sequence, Verdict
from shapewatch.connectors.zeromq.choices import Wire
from shapewatch.connectors.zeromq.decoding import DECODERS
from shapewatch.connectors.zeromq.encoding import encode
from shapewatch.connectors.zeromq.endpoint import Endpoint
from shapewatch.feed import Chunk

VALUES = np.array([1.5, np.nan, -2.25])


@pytest.mark.parametrize("wire", Wire)
def test_every_format_carries_its_samples(wire):
    sensor, values, seq, times = DECODERS[wire](encode(wire, "pump", Chunk(VALUES), 7))
    assert (sensor, seq, times) == ("pump", 7 if wire in ("native", "json") else None, None)
    np.testing.assert_array_equal(values, VALUES)


@pytest.mark.parametrize("wire", [Wire.NATIVE, Wire.JSON])
@pytest.mark.parametrize(
    "times",
    [
        np.array(["2024-05-01T10:00:00.123456789", "NaT", "1969-01-01"], "M8[ns]"),
        np.array([1, "NaT", 3], "m8[ns]"),
        np.array([0.1, np.nan, 1e18]),
    ],
)
def test_times_travel_exactly(wire, times):
    got = DECODERS[wire](encode(wire, "pump", Chunk(VALUES, times), 0))[3]
    np.testing.assert_array_equal(got, times, strict=True)


def dates(*texts):
    return np.array(texts, "M8[ns]")


@pytest.mark.parametrize(
    ("stamps", "expected"),
    [
        ({"time": 10, "step": 0.5}, [10, 10.5]),
        ({"time": 10.25, "step": 0.5}, [10.25, 10.75]),
        ({"time": "2024-05-01T12:00:00+02:00"}, dates("2024-05-01T10")),
        ({"time": "2024-05-01 10:00Z", "step": 60}, dates("2024-05-01T10", "2024-05-01T10:01")),
        ({"times": [None, "2024-05-01"]}, dates("NaT", "2024-05-01")),
        ({"time": 1714557600000000001}, dates("2024-05-01T10:00:00.000000001")),
    ],
)
def test_spellings_of_time(stamps, expected):
    times = DECODERS[Wire.JSON]([json.dumps({"values": [1, 2], **stamps}).encode()])[3]
    np.testing.assert_array_equal(times, expected)


@pytest.mark.parametrize(
    ("wire", "frames", "sensor", "values"),
    [
        ("native", [b"a", b'{"dtype":"int16"}', struct.pack("<2h", -3, 4)], "a", [-3, 4]),
        ("native", [b"a", b'{"dtype":"f32","unit":"V"}', struct.pack("<f", 2)], "a", [2]),
        ("json", [b'{"sensor": "a", "value": 1}'], "a", [1]),
        ("json", [b'{"value": null}'], "signal", [np.nan]),
        ("json", [b"a", b'{"values": [NaN, 2]}'], "a", [np.nan, 2]),
        ("text", [b"a 1.5\tnan 1e3\r\n"], "a", [1.5, np.nan, 1000]),
        ("text", [b"a", b"1 2"], "a", [1, 2]),
        ("f32", [struct.pack("<2f", 1, 2)], "signal", [1, 2]),
        ("f64", [b"8 bytes!", struct.pack("<d", 1)], "8 bytes!", [1]),
    ],
)
def test_messages_written_by_hand(wire, frames, sensor, values):
    message = DECODERS[Wire(wire)](frames)
    assert message[0] == sensor
    np.testing.assert_array_equal(message[1], values)


def judge(sequence, seq, values):
    return sequence.judge(seq, array("d", values))


def test_sequence_tells_loss_repeat_and_restart_apart():
    sequence, run = Sequence(), np.random.default_rng(0).random(100_000)
    assert judge(sequence, 0, run[:50_000]) == Verdict()
    assert judge(sequence, 50_010, run[50_010:60_000]) == Verdict(lost=10)
    assert judge(sequence, 59_990, run[59_990:60_005]) == Verdict(repeated=10)
    sequence.resumed_at = sequence.expected
    for first in range(0, 60_000, 100):  # replayed from the very start
        assert judge(sequence, first, run[first : first + 100]) == Verdict(repeated=100)
    assert judge(sequence, 60_005, run[60_005:]) == Verdict()
    assert judge(sequence, 0, run[::-1][:10]) == Verdict(restarted=True)
    assert judge(sequence, 10, run[:5]) == Verdict()


@pytest.mark.parametrize("first", [0, 1])
def test_a_sender_that_starts_over_has_restarted_even_with_the_same_samples(first):
    sequence = Sequence()
    sequence.resumed_at = sequence.expected = first
    assert judge(sequence, first, [1, 2]) == Verdict()
    assert judge(sequence, first, [1, 2]) == Verdict(repeated=2)
    assert judge(sequence, first + 2, [3, 4]) == Verdict()
    assert judge(sequence, first, [1, 2]) == Verdict(restarted=True)
    assert judge(sequence, first + 2, [3, 4]) == Verdict()


@pytest.mark.parametrize("missed", [0, 3, 5000])
def test_restart_is_found_soon_and_every_point_is_accounted_for(missed):
    sequence, (old, new) = Sequence(), np.random.default_rng(1).random((2, 20_000))
    new[:2] = old[:2]  # as when a sensor boots with zeros
    judge(sequence, 0, old)
    sequence.resumed_at = sequence.expected
    verdicts = [judge(sequence, seq, new[seq : seq + 1]) for seq in range(missed, 6000)]
    (found,) = [index for index, verdict in enumerate(verdicts) if verdict.restarted]
    assert found <= 2 + missed // 16
    assert verdicts[found].lost == found
    assert set(verdicts[found + 1 :]) == {Verdict()}


@pytest.mark.parametrize(("wakes", "found"), [(7003, 7003), (15_001, 9001)])
def test_a_restarted_sensor_that_is_mostly_idle_loses_no_active_sample(wakes, found):
    sequence, (old, new) = Sequence(), np.zeros((2, 20_000))
    old[9001] = new[wakes] = 1
    judge(sequence, 0, old)
    sequence.resumed_at = sequence.expected
    assert judge(sequence, 0, old) == Verdict(repeated=20_000)
    assert judge(sequence, 0, new[:found]) == Verdict(repeated=found)
    assert judge(sequence, found, new[found : found + 1]) == Verdict(lost=found, restarted=True)


def test_samples_lost_while_idle_need_not_be_idle_in_a_replay():
    sequence = Sequence()
    judge(sequence, 0, [0, 0])
    judge(sequence, 4, [0, 0])
    assert judge(sequence, 0, [0, 0, 1, 1, 0, 0, 0]) == Verdict(repeated=6)


def test_one_garbled_number_does_not_make_repeats_of_all_that_follows():
    sequence = Sequence()
    judge(sequence, 0, [1, 2])
    assert judge(sequence, 2**40, [3]) == Verdict(lost=2**40 - 2)
    assert judge(sequence, 3, [4]) == Verdict(restarted=True)
    assert judge(sequence, 4, [5]) == Verdict()


def test_numbers_before_the_first_heard_are_a_restart():
    sequence = Sequence()
    judge(sequence, 500, [0.0] * 10)
    assert judge(sequence, 0, [0.0] * 10).restarted


@pytest.mark.parametrize("host", ["*", "0.0.0.0", "[::]", "eth0", "192.0.2.1", "127.example.org"])
def test_binding_beyond_loopback_needs_keys_or_consent(host, tmp_path):
    address = f"tcp://{host}:5556"  # an Endpoint only checks; none of these is opened
    with pytest.raises(ValueError, match="anyone who can reach it"):
        Endpoint(address, bind=True)
    public, secret = create_certificates(tmp_path, "server")
    with pytest.raises(ValueError, match="client keys"):
        Endpoint(address, bind=True, key=secret)
    with pytest.raises(ValueError, match="holds no secret key"):
        Endpoint(address, bind=True, key=public, client_keys=(public,))
    assert Endpoint(address, bind=True, key=secret, client_keys=(public,)).bind
    assert Endpoint(address, bind=True, insecure=True).bind


@pytest.mark.parametrize(
    "address",
    [
        "tcp://:5556",
        "tcp://127.0.0.1",
        "tcp://127.0.0.1:70000",
        "tcp://lo:1;127.0.0.1:2",
        "udp://x:1",
    ],
)
def test_other_addresses_are_refused(address):
    with pytest.raises(ValueError, match="address must be"):
        Endpoint(address)


def test_binding_never_deletes_a_file(tmp_path):
    (tmp_path / "data.csv").touch()
    with pytest.raises(ValueError, match="would delete"):
        Endpoint(f"ipc://{tmp_path}/data.csv", bind=True)
