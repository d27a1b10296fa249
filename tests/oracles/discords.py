"""Discords by comparing every pair of windows."""

import numpy as np

from oracles import windows as w


def nearest_neighbors(series, length, normalize=True, min_std=0):
    """Return each window's distance (NaN if it has none) and earliest nearest neighbour."""
    rows = w.windows(series, length)
    usable = ~(w.is_missing(rows) | (normalize & w.is_flat(rows, min_std)))
    rows = np.where(usable[:, None], w.normalized(rows) if normalize else rows, 0)
    distances, neighbors = np.full(len(rows), np.nan), np.full(len(rows), -1)
    for i in np.flatnonzero(usable):
        gaps = rows - rows[i]
        to_others = w.ranked(np.sqrt(np.einsum("ij,ij->i", gaps, gaps)))
        to_others[~usable | (abs(np.arange(len(rows)) - i) < length)] = np.inf
        if to_others.min() < np.inf:
            distances[i], neighbors[i] = to_others.min(), to_others.argmin()
    return distances, neighbors


def discords(series, length, top=1, threshold=None, **options):
    """Return rows of start, distance and neighbour."""
    distances, neighbors = nearest_neighbors(series, length, **options)
    rows = []
    for start in sorted(np.flatnonzero(distances >= 0), key=lambda i: (-distances[i], i)):
        if threshold is None:
            wanted = len(rows) < top and all(abs(start - row[0]) >= length for row in rows)
        else:
            wanted = distances[start] >= threshold
        if wanted:
            rows.append((start, distances[start], neighbors[start]))
    return rows
