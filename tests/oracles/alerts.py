"""Alerts by the rule in docs/alerts.md, from every window's score worked out in full.

It covers lengths up to 256 and streams of under 30,000 points, in which no peak is yet too old.
"""

import math

import numpy as np

from oracles.windows import deviations, is_flat, is_missing, normalized, ranked, windows


def left_distances(series, length, history, normalize):
    """Return the score of the window that ends with each point; infinite if it has no neighbour."""
    rows = windows(series, length)
    unusable = is_missing(rows) | (normalize & is_flat(rows))
    rows = np.where(unusable[:, None], np.nan, normalized(rows) if normalize else rows)
    best = np.full(len(rows), np.inf)
    for lag in range(length, min(history - length + 1, len(rows))):
        gaps = rows[lag:] - rows[:-lag]
        best[lag:] = np.fmin(best[lag:], np.einsum("ij,ij->i", gaps, gaps))
    best[: length + 15] = np.inf  # too few neighbours yet
    return np.concatenate((np.full(length - 1, np.inf), ranked(np.sqrt(best))))


def scores(series, cause, length, history):
    """Return a gauge's score at each point, or NaN."""
    if cause in ("high", "low"):
        return series if cause == "high" else -series
    rows, padding = windows(series, length), np.full(length - 1, np.nan)
    rounding = 2.0**-46 * abs(series)
    if cause == "rough":
        found = np.concatenate((padding, abs(np.diff(rows, 2)).sum(axis=1)))
        return np.where(found <= rounding * length, 0, found)
    found = left_distances(series, length, history, cause == "shape")
    norms = np.concatenate((padding, np.sqrt((deviations(rows) ** 2).sum(axis=1))))
    raw_resolution = np.fmax(1e-3 * norms, rounding * length**0.5)
    found[found <= (1e-3 * length**0.5 if cause == "shape" else raw_resolution)] = 0
    half = history // 2
    for last in np.flatnonzero(np.isnan(windows(series, half)).all(axis=1)) + half - 1:
        if not is_missing(windows(series[: last + 1], 1)).all():
            found[last : last + half] = np.inf  # resting after an outage
    return np.where(np.isinf(found), np.nan, found)


class Gauge:
    def __init__(self, series, cause, length, history):
        self.cause, self.length = cause, length
        self.scores = scores(series, cause, length, history).tolist()
        pointwise = cause in ("high", "low")
        self.stride = 1 if pointwise else length // 4
        self.warmup = 256 if pointwise else max(256, 6 * length)
        self.youth = history if cause in ("raw", "shape") else 0
        self.age = self.due = 0
        self.levels = [-math.inf] * 4  # after each sample
        self.ends, self.peaks, self.usual = [128], [-math.inf], [-math.inf]
        self.glitches = []  # [age at its start, how long it counts, peak]

    def level(self):
        began = self.ends[-2] if len(self.ends) > 1 else 0
        lapsed = sum(end <= self.youth and 6 * end <= began for end in self.ends)
        peaks = self.peaks[lapsed:]
        twice = [min(peak, max(peaks[k + 2 :])) for k, peak in enumerate(peaks[:-2])]
        glitch = [peak for at, memory, peak in self.glitches[-1:] if self.age < at + memory]
        return max(self.usual[lapsed:] + twice + glitch)

    def learn(self, score, base, sample):
        news = score > (self.usual[-1] if sample else 1.05 * self.level())
        self.age += self.stride * sample
        if news:
            self.peaks[-1] = max(self.peaks[-1], score)
            before = self.levels[-4]
            in_glitch = self.glitches and self.age <= self.glitches[-1][0] + 512
            if self.age > self.warmup and not in_glitch and score - base > 3 * (before - base):
                wild = score - base > 20 * (before - base)
                self.glitches.append([self.age, 1024 if wild else 4096, score])
                self.usual[-1], in_glitch = min(self.usual[-1], before), True
            if in_glitch:
                self.glitches[-1][2] = max(self.glitches[-1][2], score)
                score = min(score, max((old[2] for old in self.glitches[:-1]), default=-math.inf))
            self.usual[-1] = max(self.usual[-1], score)
        if self.age >= self.ends[-1]:
            self.ends.append(self.age + self.age // 2)
            self.peaks.append(-math.inf)
            self.usual.append(-math.inf)
        if sample:
            self.levels.append(self.level())


def alerts(series, history, lengths, margin):
    """Return (at, start, cause) for each alert."""
    series = np.where(np.isfinite(series), series, np.nan)
    kinds = [("high", lengths[0]), ("low", lengths[0]), *(("raw", m) for m in lengths)]
    kinds += [("shape", m) for m in lengths if m >= 64 or m == lengths[-1]]
    kinds += [("rough", m) for m in sorted({lengths[0], lengths[-1]})]
    high, low, *_ = gauges = [Gauge(series, *kind, history) for kind in kinds]
    found, fired, alerted = [], -math.inf, -math.inf
    for at in range(len(series)):
        middle = (high.levels[-4] - low.levels[-4]) / 2
        excess = (margin - 1) * max(2048 / (high.age + 1), 1) ** 0.25
        top, noise = high.levels[-4], gauges[-1].levels[-4] / (lengths[-1] - 2)
        range_leeway = max(0.2 * (top - middle), 0.5 * noise) + 2.0**-46 * abs(top)
        for gauge in gauges:
            if math.isnan(score := gauge.scores[at]):
                continue
            base = {"high": middle, "low": -middle}.get(gauge.cause, 0)
            level, start, sample = gauge.levels[-4], at + 1 - gauge.length, at >= gauge.due
            leeway = {"raw": level, "rough": level, "shape": level / 3}.get(
                gauge.cause, range_leeway
            )
            fires = gauge.age >= gauge.warmup and score > level + excess * leeway
            if fires and not np.isnan(series[start : at + 1]).any():
                escalates = (
                    sample and start > alerted + 32 and score > level + (excess + 3) * leeway
                )
                if (opens := start > fired + 32) or escalates:
                    found.append((at, start, gauge.cause))
                    alerted = at
                if opens or sample:
                    fired = at
            if sample:
                gauge.due = at + gauge.stride
            gauge.learn(score, base, sample)
    return found
