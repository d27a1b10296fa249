"""Snippets by brute force."""

import math

import numpy as np

from oracles.windows import is_flat, is_missing, normalized, windows


def profiles(series, length, inner=None, quantile=0.05, segments=None):
    """Return each segment's MPdist to every window; NaN where either is missing."""
    inner = inner or math.ceil(length / 2)
    width = length - inner + 1
    rank = min(math.ceil(quantile * 2 * length), 2 * width - 1)
    pieces = windows(series, inner)
    shapes = normalized(pieces)
    shapes[is_flat(pieces) | is_missing(pieces)] = 0
    missing = is_missing(windows(series, length))
    rows = []
    for start in range(0, len(missing), length) if segments is None else segments:
        own = shapes[start : start + width]
        distances = np.array([np.linalg.norm(shapes - shape, axis=1) for shape in own])
        squares = np.lib.stride_tricks.sliding_window_view(distances, width, axis=1)
        minima = np.hstack([squares.min(axis=2).T, windows(distances.min(axis=0), width)])
        rows.append(np.where(missing | missing[start], np.nan, np.sort(minima)[:, rank]))
    return np.array(rows)


def mean_areas(matrix, picked):
    """Return the mean height that each further segment would leave; inf if it cannot be picked."""
    sound = ~np.isnan(matrix).all(axis=0)
    cover = matrix[picked][:, sound].min(axis=0, initial=np.inf)
    areas = np.minimum(matrix[:, sound], cover).mean(axis=1)
    areas[picked] = np.inf
    return np.where(np.isnan(areas), np.inf, areas)
