"""What the tests share: data from outside the repository, and running the program."""

import json
import os
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[1]
SHARED = Path(os.environ.get("SHAPEWATCH_SHARED", ROOT.parent / "shared"))
PROGRAM = [sys.executable, "-m", "shapewatch.connectors.cli"]


def shared(name):
    """Return the path of a shared file, or skip the test."""
    if not (SHARED / name).exists():
        pytest.skip(f"needs {name} in the data folder (../shared, or $SHAPEWATCH_SHARED)")
    return SHARED / name


def real_series(name):
    return np.array(shared(f"data/{name}").read_text().split(), float)


def answers(search):
    return json.loads(shared("data/answers.json").read_text())[search]


def hard_series(name, **options):
    return runpy.run_path(shared("hard_inputs.py"))["hard_series"](**options)[name]


def _hard_names():
    if (SHARED / "hard_inputs.py").exists():
        return list(runpy.run_path(SHARED / "hard_inputs.py")["hard_series"]())
    return ["absent"]  # one case, which skips and says why


every_hard_series = pytest.mark.parametrize("hard", _hard_names())


def machine(count, seed=0):
    """Return a noisy periodic signal."""
    t = np.arange(count)
    noise = np.random.default_rng(seed).standard_normal(count)
    return np.sin(t / 6) + 0.5 * np.sin(t / 2.7) + 0.2 * noise


def run_program(*arguments, **options):
    command = [*PROGRAM, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=300, **options)


def json_rows(text):
    return [json.loads(line) for line in text.splitlines()]
