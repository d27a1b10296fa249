"""The CPU's `NoveltyScan`: which gauges there are, and their state."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from shapewatch.kernels import progress
from shapewatch.kernels.arrays import Span
from shapewatch.kernels.cpu.lanes import LANES
from shapewatch.kernels.cpu.novelty import rule
from shapewatch.kernels.cpu.novelty.levels import DELAY, new_gauges
from shapewatch.kernels.protocol.novelty import Freeze, Novelty, NoveltySettings

_CAUSES = {
    rule.HIGH: "high",
    rule.LOW: "low",
    rule.ROUGH: "rough",
    rule.RAW: "raw",
    rule.SHAPE: "shape",
}
_SHORTEST_SHAPE = 64  # normalised, a shorter window is too often blown-up noise
_WARMUP_POINTS, _WARMUP_LENGTHS = 256, 6  # a gauge is silent for the greater
_WARMUP_RUNS = 16
_NEVER = -(2**62)
_WORK_AT_ONCE = 1 << 35  # points × history × summed lengths, so that Ctrl-C is prompt


class CpuNoveltyScan:
    """Runs on one thread: each point's decision rests on the points before it."""

    def __init__(self, settings: NoveltySettings, threads: int) -> None:
        self._gauges = _gauges(settings)
        self._margins = np.array(
            [(margin - 1, _NEVER, 0, _NEVER) for margin in settings.margins], rule.MARGIN
        )
        self._streams = np.zeros(1, rule.STREAM)
        self._streams["history"], self._streams["value"] = settings.history, math.nan
        self._position = 0
        self._step = max(_WORK_AT_ONCE // (settings.history * sum(settings.lengths)), 1)

    def advance(self, points: Span) -> Iterator[Novelty | Freeze]:
        first, last = self._position, points.stop
        while self._position < last:
            stop = min(self._position + self._step, last)
            while rule.follow(*points, stop, self._streams, self._gauges, self._margins):
                yield from self._findings()
            self._position = stop
            if last - first > self._step:
                progress.report("watching", stop - first, last - first)

    def _findings(self) -> Iterator[Novelty | Freeze]:
        stream = self._streams[0]
        end = int(stream["position"])
        if stream["opener"]:
            gauge = self._gauges[stream["opener"]]
            start = end - int(gauge["length"])
            yield Novelty(start, end, float(stream["score"]), _CAUSES[gauge["cause"]])
            stream["opener"] = 0
        if stream["froze"]:
            yield Freeze(int(stream["run_start"]), end, float(stream["value"]))
            stream["froze"] = 0

    def alert_counts(self) -> list[int]:
        return list(map(int, self._margins["alerts"]))

    def warmup(self) -> int:
        return int((self._gauges["warmup"] + 2 * self._gauges["length"]).max()) + LANES

    def whole_windows(self) -> int:
        return int(self._streams["whole"][0])

    def state(self) -> dict[str, Any]:
        # Every field has 8 bytes, so integers hold the records and keep their byte order known.
        return {name: records.view(np.int64) for name, records in self._records().items()}

    def restore(self, state: dict[str, Any]) -> None:
        for name, records in self._records().items():
            saved = state[name].reshape(len(records), -1)  # older checkpoints lack the last fields
            records.view(np.int64).reshape(len(records), -1)[:, : saved.shape[1]] = saved
        self._position = int(self._streams["position"][0])

    def _records(self) -> dict[str, np.ndarray]:
        return {"stream": self._streams, "gauges": self._gauges, "margins": self._margins}


def _gauges(settings: NoveltySettings) -> np.ndarray:
    lengths = settings.lengths
    shapes = [length for length in lengths if length >= min(_SHORTEST_SHAPE, lengths[-1])]
    kinds = [(cause, lengths[0]) for cause in (rule.FROZEN, rule.HIGH, rule.LOW)]
    kinds += [(rule.RAW, length) for length in lengths]
    kinds += [(rule.SHAPE, length) for length in shapes]
    kinds += [(rule.ROUGH, length) for length in sorted({lengths[0], lengths[-1]})]
    gauges = new_gauges(len(kinds))
    gauges["cause"], gauges["length"] = zip(*kinds, strict=True)
    gauges["lag"] = gauges["length"]
    gauges["youth"] = np.where(gauges["cause"] >= rule.RAW, settings.history, 0)
    windowed = gauges["cause"] >= rule.ROUGH
    gauges["stride"] = np.where(windowed, gauges["length"] // DELAY, 1)
    gauges["warmup"] = np.maximum(_WARMUP_POINTS, _WARMUP_LENGTHS * gauges["length"] * windowed)
    gauges["warmup"][rule.FROZEN] = _WARMUP_RUNS
    return gauges
