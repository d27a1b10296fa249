import numpy as np
import pandas as pd
import pytest

import shapewatch as sw
from support import json_rows, machine, run_program

SERIES = np.r_[machine(600), np.arange(600) % 9]


@pytest.fixture
def recording(tmp_path):
    times = pd.date_range("2024-01-01", periods=len(SERIES), freq="min")
    pd.DataFrame({"time": times, "load": SERIES}).to_csv(tmp_path / "load.csv", index=False)
    return tmp_path / "load.csv"


def test_people_see_shapes_shares_and_regimes(recording):
    expected = sw.snippets(SERIES, 40, top=2)
    change = pd.Timestamp("2024-01-01") + pd.Timedelta(minutes=expected.regimes(40).start[1])
    shapes, when, regimes = run_program(
        "snippets", recording, "--length", 40, "--top", 2
    ).stdout.split("\n\n")
    assert all(f"{fraction:.1%}" in shapes for fraction in expected.fraction)
    assert when.count("█" * 25) == 2
    assert regimes.count(str(change)) == 1


def test_programs_get_the_rows_of_the_history(recording):
    options = ["--length", 40, "--inner", 9, "--quantile", 0.2, "--history", 800, "--memory", "1MB"]
    rows = json_rows(run_program("snippets", recording, *options, "--format", "json").stdout)
    expected = sw.snippets(SERIES[400:], 40, inner=9, quantile=0.2)
    assert [row["start"] - 400 for row in rows] == expected.start.tolist()
    assert [row["fraction"] for row in rows] == expected.fraction.tolist()


def test_programs_can_ask_for_the_regimes(recording):
    ended = run_program("snippets", recording, "--length", 40, "--regimes", "--format", "json")
    expected = sw.snippets(SERIES, 40).regimes(shortest=40).to_frame()
    assert pd.DataFrame(json_rows(ended.stdout))[expected.columns].equals(expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [(["--length", 500], "top=3 needs"), (["--length", 40, "--inner", 41], "inner must be")],
)
def test_a_search_that_cannot_be_done_is_refused(recording, options, message):
    ended = run_program("snippets", recording, *options)
    assert (ended.returncode, ended.stdout) == (2, "")
    assert message in ended.stderr
