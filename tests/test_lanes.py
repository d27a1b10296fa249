"""The vector type against NumPy."""

import numpy as np
import pytest
from numba import njit

from shapewatch.kernels.cpu import lanes
from shapewatch.kernels.cpu.ranking import rank_value


@njit
def exercise(x, out):
    a, b = lanes.load(x, 1), lanes.load(x, 17)
    lanes.store(out, 0, (a + b) * 2 - 1 / abs(-b))
    lanes.store(out, 16, lanes.muladd(a, 3, lanes.sqrt(abs(b))))
    lanes.store(out, 32, lanes.maximum(a, 0) + lanes.minimum(a, b))
    lanes.store(out, 48, lanes.select(a < b, a, 7) + lanes.if_less(a, 0, b, 1))
    lanes.store(out, 64, a + lanes.spread(x[0]))
    lanes.store(out, 80, lanes.load_padded(x, 35, 8) + lanes.load_padded(x, 24, 8))
    wide = lanes.convert(lanes.convert(a, np.float32), np.float64)
    folded = lanes.total(wide), lanes.least(wide), lanes.greatest(wide), lanes.lane(wide, 5)
    return folded, lanes.count_bits(a >= b), lanes.first_bit(a > 0)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_operations_agree_with_numpy(dtype):
    rng = np.random.default_rng(4)
    x = rng.standard_normal(40).astype(dtype)
    out = np.empty((6, 16), dtype)
    folded, count, first = exercise(x, out)
    a, b = x[1:17], x[17:33]
    expected = [
        (a + b) * 2 - 1 / abs(b),
        a * 3 + np.sqrt(abs(b)),
        np.maximum(a, 0) + np.minimum(a, b),
        np.where(a < b, a, 7) + np.where(a < 0, b, 1),
        a + x[0],
        np.r_[x[35:], [8] * 11] + x[24:],
    ]
    np.testing.assert_allclose(out, expected, rtol=1e-5, atol=1e-6)
    np.testing.assert_allclose(folded, [a.sum(), a.min(), a.max(), a[5]], rtol=1e-5)
    assert (count, first) == ((a >= b).sum(), np.argmax(a > 0))


def test_rank_value_keeps_32_bits():
    assert rank_value(0.1 + 0.2) == rank_value(0.3)
    assert rank_value(1 + 2**-31) == 1 + 2**-31
    assert rank_value(1 + 2**-33) == 1
    assert (rank_value(0.0), rank_value(np.inf)) == (0, np.inf)
