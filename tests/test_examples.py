"""Every example runs, on ports of the test's choosing."""

import configparser
import os
import re
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from feeds import PATIENCE, Program, free_address, free_port, wait_until
from support import ROOT, json_rows, machine

EXAMPLES = ROOT / "examples"


def output_of(*command):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    return subprocess.check_output(
        command, text=True, timeout=PATIENCE, env=os.environ | {"PATH": path}
    )


def first_alert(text):
    return int(re.search(r"alert.*?\bat[= ](\d+)", text, re.IGNORECASE)[1])


@contextmanager
def sensor():
    address = free_address()
    with subprocess.Popen([sys.executable, EXAMPLES / "sensor.py", address]) as process:
        try:
            yield address
        finally:
            process.kill()


def test_sensor_and_watcher():
    with sensor() as address:
        printed = output_of(sys.executable, EXAMPLES / "watcher.py", address)
    assert 6000 <= first_alert(printed) < 6100


def test_embedded_operator():
    assert 7000 <= first_alert(output_of(sys.executable, EXAMPLES / "embedded.py")) < 7100


def test_replay(tmp_path):
    np.save(tmp_path / "pump.npy", np.append(machine(5000), [9] * 20))
    printed = output_of(EXAMPLES / "replay.sh", tmp_path / "pump.npy", free_address())
    assert 5000 <= first_alert(printed) < 5020


def test_pipeline_as_its_unit_starts_it(tmp_path):
    unit = configparser.ConfigParser()
    unit.read(EXAMPLES / "shapewatch.service")
    _, command, file = unit["Service"]["ExecStart"].split()
    file, events = tmp_path / Path(file).name, tmp_path / "events.jsonl"
    with sensor() as address:
        text = (EXAMPLES / file.name).read_text().replace("tcp://127.0.0.1:5556", address)
        text = text.replace("tcp://127.0.0.1:5557", free_address())
        file.write_text(text.replace("port = 9464", f"port = {free_port()}"))
        with Program(command, file) as program:
            program.await_text("connected")
            wait_until(lambda: '"alert"' in events.read_text())
            assert program.end() == 0
    *_, result = (row for row in json_rows(events.read_text()) if row["event"] == "result")
    assert [row["length"] for row in result["rows"]] == [32, 48, 64]
    assert (tmp_path / "pipeline.checkpoint").exists()
