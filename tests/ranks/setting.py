"""What the scripts that run under mpiexec share."""

import os

from mpi4py import MPI

from shapewatch.kernels.cluster import dtw, fragments, neighbors

WORLD = MPI.COMM_WORLD
DEVICE = os.environ.get("SHAPEWATCH_TEST_DEVICE", "cpu")
BLOCK, FRAGMENT = 512, 150


def use_small_fragments():
    """Spread even a small job, which rank 0 would otherwise do alone."""
    neighbors.BLOCK = BLOCK
    dtw.SHORTEST_SECONDS = dtw.LONGEST_SECONDS = 0
    dtw.FEWEST_WINDOWS = FRAGMENT
    fragments.STRIPE = 8 * FRAGMENT


def on_rank_0(value):
    return None if WORLD.rank else value
