"""Windows, by the definitions that all searches share."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view


def windows(series, length):
    return sliding_window_view(np.asarray(series, float), length)


def is_missing(rows):
    return ~np.isfinite(rows).all(axis=1)


def deviations(rows):
    """Return each row minus its mean, in extended precision where the machine has it."""
    with np.errstate(invalid="ignore"):
        shifted = rows.astype(np.longdouble) - rows[:, :1]
        return shifted - shifted.mean(axis=1, keepdims=True)


def stds(rows):
    return np.sqrt((deviations(rows) ** 2).mean(axis=1))


def is_flat(rows, min_std=0):
    with np.errstate(invalid="ignore"):
        level = np.ptp(rows, axis=1) <= 4 * 2.0**-52 * abs(rows).max(axis=1)
        return (level | (stds(rows) < min_std)) & ~is_missing(rows)


def normalized(rows):
    with np.errstate(invalid="ignore", divide="ignore"):
        return (deviations(rows) / stds(rows)[:, None]).astype(float)


def ranked(distances):
    """Round to 32 significant bits, so that mathematical ties are equal."""
    mantissa, exponent = np.frexp(distances)
    return np.ldexp(np.floor(mantissa * 2.0**32 + 0.5), exponent - 32)
