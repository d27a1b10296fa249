"""Match and join by brute force."""

import itertools
import math

import numpy as np

from oracles.windows import is_flat, is_missing, normalized, ranked, windows


def warp(query, rows, band):
    """Return the DTW distance from the query to each row."""
    length = len(query)
    radius = math.floor(band * length + 1e-9)
    columns = np.ascontiguousarray(rows.T)
    above = np.full((length + 1, len(rows)), np.inf)
    above[0] = 0
    for i in range(length):
        costs = np.full_like(above, np.inf)
        for j in range(max(0, i - radius), min(length, i + radius + 1)):
            before = np.minimum(np.minimum(above[j], above[j + 1]), costs[j])
            costs[j + 1] = (query[i] - columns[j]) ** 2 + before
        above = costs
    return np.sqrt(above[-1])


def profile(series, query, band=0.1, normalize=True, rounded=True):
    """Return every window's distance; NaN for those that take no part."""
    if len(series) < len(query):
        return np.empty(0)
    rows, query = windows(series, len(query)), np.asarray(query, float)
    usable = ~is_missing(rows) & ~(normalize & is_flat(rows))
    rows = rows[usable]
    if normalize:
        rows, query = normalized(rows), normalized(query[None])[0]
    distances = np.full(len(usable), np.nan)
    distances[usable] = warp(query, rows, band)
    if normalize:
        distances[distances < 2.0**-25] = 0  # rounding noise, which must not decide ties
    return ranked(distances) if rounded else distances


def occurrences(distances, spacing):
    """Return the starts of the windows that beat all others less than `spacing` away."""
    standing = ~np.isnan(distances)
    for step in range(1, min(spacing, len(distances))):
        standing[step:] &= ~(distances[:-step] <= distances[step:])
        standing[:-step] &= ~(distances[step:] < distances[:-step])
    return np.flatnonzero(standing)


def best(distances, spacing, top=None, threshold=None):
    """Return the starts of a match's rows, given the profile."""
    starts = occurrences(distances, spacing)
    starts = starts[np.argsort(distances[starts], kind="stable")]
    if threshold is None:
        return starts[: top or 1]
    return starts[distances[starts] <= ranked(threshold)][:top]


def extrema(series, prominence):
    """Return the major extrema of a series without missing points, straight from the definition."""

    def rises_from(points, lowest, ties_stop):
        for value in points:
            if value < lowest or (ties_stop and value == lowest):
                return False
            if value - lowest >= prominence:
                return True
        return False

    return sorted(
        at
        for points in (series, -series)
        for at, value in enumerate(points)
        if rises_from(points[:at][::-1], value, True) and rises_from(points[at + 1 :], value, False)
    )


def segments(series, prominence):
    holes = [-1, *np.flatnonzero(~np.isfinite(series)), len(series)]
    for before, after in itertools.pairwise(holes):
        found = extrema(series[before + 1 : after], prominence)
        for first, last in zip(found, found[2:], strict=False):
            yield before + 1 + first, last - first + 1


def mapped(series):
    """Return a series mapped by its range, and its default prominence."""
    present = series[np.isfinite(series)]
    low, high = np.percentile(present, [1, 99])
    span = high - low
    sound = present[(present >= low - 3 * span) & (present <= high + 3 * span)] if span else present
    scaled = [(each - sound.min()) / np.ptp(sound) for each in (series, sound)]
    return scaled[0], 1.5 * scaled[1].std()


def join_profiles(a, b, band=0.1):
    """Return the side, start, length and distance profile of each segment."""
    (a, a_prominence), (b, b_prominence) = mapped(a), mapped(b)
    return [
        (side, start, length, profile(other, own[start:][:length], band, False, rounded=False))
        for side, own, other, prominence in (("a", a, b, a_prominence), ("b", b, a, b_prominence))
        for start, length in segments(own, prominence)
    ]


def pairs(profiles, threshold=np.inf, spacing=None, within=np.inf, max_length=np.inf):
    """Return the rows of a join, best first: side, a_start, b_start, length and distance."""
    rows = []
    for side, start, length, distances in profiles:
        for at in occurrences(ranked(distances), spacing or (length + 1) // 2):
            if distances[at] <= threshold and abs(at - start) <= within and length <= max_length:
                starts = (start, at) if side == "a" else (at, start)
                rows.append((side, *starts, length, distances[at]))
    return sorted(rows, key=lambda row: (ranked(row[4] / row[3] ** 0.5), row[1], row[2], row[0]))
