"""`shapewatch demo`."""

from dataclasses import replace
from typing import Any

import numpy as np

from shapewatch.connectors.cli.app import command
from shapewatch.connectors.cli.console import announce_compiling
from shapewatch.connectors.cli.discords import discord_search
from shapewatch.connectors.cli.options import Engine, Output
from shapewatch.connectors.cli.printing import View, table
from shapewatch.connectors.cli.search import search_chunks
from shapewatch.feed import Chunk
from shapewatch.kernels.arrays import Floats
from shapewatch.operators.discords import Discords

_POINTS, _CYCLE = 30_000, 120
_LENGTHS = range(60, 121)
_FAULTS = {"bearing rattles": (7_300, 70), "stroke stalls": (16_140, 60), "die jams": (24_030, 40)}


def press_signal() -> Floats:
    """Return the force on a press whose speed wanders, with the three planted faults."""
    rng = np.random.default_rng(7)
    t = np.arange(_POINTS)
    phase = 2 * np.pi * np.cumsum(1 + 0.05 * np.sin(t / 900)) / _CYCLE
    force = np.sin(phase) + 0.5 * np.sin(2 * phase + 1) + 0.9 * np.exp(6 * (np.cos(phase) - 1))
    rattle, stall, jolt = (force[start:][:length] for start, length in _FAULTS.values())
    rattle += 0.7 * np.sin(1.1 * t[: len(rattle)]) * np.hanning(len(rattle))
    stall[:] = np.linspace(stall[0], stall[-1], len(stall))
    jolt += 1.2 * np.hanning(len(jolt)) * np.sign(np.sin(t[: len(jolt)] / 5))
    return np.asarray(50 + 10 * force + 0.4 * rng.standard_normal(_POINTS))


@command
def demo(engine: Engine, output: Output) -> None:
    """Find the faults planted in a generated machine signal."""
    search = discord_search(_LENGTHS, None, {"top": 3}, engine)

    def view(result: Discords, operator: Any) -> View:
        yield (
            f"The force on a press: {_POINTS:,} generated points with three faults, searched at "
            f"every length from {_LENGTHS[0]} to {_LENGTHS[-1]}.\n"
        )
        yield from search.view(result, operator)
        yield ""
        yield from _verdicts(result.best(len(_FAULTS)))
        yield "\nNow on your own data: shapewatch discords FILE --lengths 64:128"

    announce_compiling()
    search_chunks([Chunk(press_signal())], replace(search, view=view), output)


def _verdicts(best: Discords) -> View:
    starts, lengths = zip(*_FAULTS.values(), strict=True)
    overlaps = [
        np.flatnonzero((best.start < start + length) & (start < best.start + best.length))
        for start, length in _FAULTS.values()
    ]
    found = [f"shape {ranks[0] + 1}" if len(ranks) else "missed" for ranks in overlaps]
    columns = {"fault": list(_FAULTS), "start": starts, "length": lengths, "found as": found}
    return table("What was planted", columns)
