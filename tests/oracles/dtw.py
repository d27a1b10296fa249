"""Match and join by brute force."""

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


def profile(series, query, band=0.1, normalize=True):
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
    return ranked(distances)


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
