"""Checkpoint files. That a loaded operator goes on unchanged is in the contract suite."""

import errno
import json
import zipfile

import numpy as np
import pytest

import shapewatch as sw
from support import machine


@pytest.fixture
def saved(tmp_path):
    operator = sw.DiscordOperator(8)
    operator.push(machine(60))
    sw.save(operator, tmp_path / "state")
    return tmp_path / "state"


def rewrite(path, change):
    with zipfile.ZipFile(path) as archive:
        text, blob = archive.read("state.json").decode(), archive.read("arrays.bin")
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("state.json", change(text))
        archive.writestr("arrays.bin", blob)


def test_damage_is_refused_or_harmless(saved):
    whole, expected, refusals = saved.read_bytes(), sw.load(saved).kept()[1].values, 0
    cut = [whole[:size] for size in range(0, len(whole), 97)]
    flipped = [
        whole[:at] + bytes([whole[at] ^ 16]) + whole[at + 1 :] for at in range(0, len(whole), 7)
    ]
    for damaged in cut + flipped:
        saved.write_bytes(damaged)
        try:
            np.testing.assert_array_equal(sw.load(saved).kept()[1].values, expected)
        except ValueError as error:
            refusals += "is damaged" in str(error)
    assert refusals > 0.8 * len(cut + flipped)


def test_a_newer_format_asks_for_an_upgrade(saved):
    rewrite(saved, lambda text: json.dumps({**json.loads(text), "shapewatch": 99}))
    with pytest.raises(ValueError, match=r"format 99.*upgrade"):
        sw.load(saved)


def test_arrays_of_objects_are_never_loaded(saved):
    rewrite(saved, lambda text: text.replace("<f8", "|O"))
    with pytest.raises(ValueError, match="damaged"):
        sw.load(saved)


def test_a_full_disk_keeps_the_old_checkpoint(saved, monkeypatch):
    def no_space(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    before = saved.read_bytes()
    monkeypatch.setattr("os.fsync", no_space)
    with pytest.raises(OSError, match="No space"):
        sw.save(sw.DiscordOperator(9), saved)
    assert list(saved.parent.iterdir()) == [saved]
    assert saved.read_bytes() == before
