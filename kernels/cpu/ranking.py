"""The rounding that makes mathematical ties equal, so that they go to the earliest start."""

import numpy as np

from shapewatch.kernels.cpu.jit import kernel


@kernel()
def rank_value(distance: float) -> float:
    """Round a distance (not negative; may be infinite) to 32 significant bits."""
    bits = np.float64(distance).view(np.int64)
    return np.int64((bits + (1 << 20)) & -(1 << 21)).view(np.float64)
