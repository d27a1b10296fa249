"""An operator in your own loop, with no sockets, saved and resumed along the way."""

import tempfile
from pathlib import Path

import numpy as np

import shapewatch as sw

readings = np.sin(np.arange(10_000) / 8) + np.random.default_rng(0).normal(0, 0.05, 10_000)
readings[7000:7040] *= 0.2  # the machine stumbles

operator = sw.AlertOperator()
operator.push(readings[:5000])  # its past, all at once

with tempfile.TemporaryDirectory() as folder:
    sw.save(operator, Path(folder, "pump.checkpoint"))
    operator = sw.load(Path(folder, "pump.checkpoint"))

for reading in readings[5000:]:
    for event in operator.push(reading):
        print(event)
for event in operator.finish():
    print(event)
