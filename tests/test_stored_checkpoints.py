"""Checkpoints that released versions wrote must go on loading.

After raising the format's version, add its files with `python tests/test_stored_checkpoints.py`.
Never change those of a released format, nor the stream and options here that made them.
"""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import shapewatch as sw
from shapewatch.checkpoint import FORMAT_VERSION

FOLDER = Path(__file__).parent / "checkpoints"
COUNT, SAVED_AT = 1400, 803

_T = np.arange(COUNT)
VALUES = np.round(100 * np.sin(_T / 6) + 40 * np.sin(_T / 2.7)) + _T * _T % 17
VALUES[[300, 799, 800]] = np.nan
VALUES[[700, 1200]] = 900, -5000
TIMES = np.datetime64("2024-01-01", "s") + _T + 500 * (_T > 750)

OPTIONS = {
    "alerts": {"history": 256},
    "discords": {"lengths": [12, 20], "top": 2, "history": 300},
    "join": {"threshold": 0.3, "warmup": 200, "within": 150, "max_length": 100},
    "match": {"query": {"rise": VALUES[20:45], "fall": VALUES[50:62]}, "threshold": 0.6},
    "snippets": {"length": 30, "top": 2, "history": 300},
}


def push(operator, first, stop):
    values, times = VALUES[first:stop], TIMES[first:stop]
    if operator.kind == "join":
        return operator.push_a(values, times) + operator.push_b(-values, times)
    return operator.push(values, times)


def midway(kind):
    """Return an operator with points waiting, held back by `fill`, and events not yet taken."""
    operator = sw.Operator.kinds[kind](**OPTIONS[kind], fill=2, batch=500)
    push(operator, 0, 650)
    push(operator, 650, 801)
    operator.result()
    push(operator, 801, SAVED_AT)
    return operator


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
@pytest.mark.parametrize("kind", sorted(sw.Operator.kinds))
def test_a_stored_operator_goes_on_unchanged(kind, version):
    stored, steady = sw.load(FOLDER / f"{kind}-{version}.zip"), midway(kind)
    events = push(stored, SAVED_AT, COUNT) + stored.finish()
    assert events == push(steady, SAVED_AT, COUNT) + steady.finish()
    assert events
    assert len(stored.result())
    pd.testing.assert_frame_equal(stored.result().to_frame(), steady.result().to_frame())


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for name in OPTIONS:
        sw.save(midway(name), FOLDER / f"{name}-{FORMAT_VERSION}.zip")
