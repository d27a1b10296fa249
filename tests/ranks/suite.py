"""Run tests on rank 0, with every search spread over the ranks: `suite.py PYTEST-ARGUMENTS`."""

import sys

import pytest
from setting import WORLD, use_small_fragments

from shapewatch.kernels.cluster import drive

use_small_fragments()
sys.exit(drive(WORLD, lambda: int(pytest.main(["-p", "no:cacheprovider", *sys.argv[1:]]))))
