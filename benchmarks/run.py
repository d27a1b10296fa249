"""Time shapewatch beside its peers: `uv run --group peers benchmarks/run.py [SUITE[.PART] ...]`.

Suite NAME is the file `bench_NAME.py`, and its parts are the functions in its `PARTS`.
"""

import importlib
import os
import sys
import warnings
from pathlib import Path

# Peers are timed on one thread, and read these settings when they are imported.
for setting in ("NUMBA_NUM_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
    os.environ[setting] = "1"


def main(names: list[str]) -> int:
    import harness

    warnings.simplefilter("ignore", FutureWarning)  # the peers' own
    files = sorted(Path(__file__).parent.glob("bench_*.py"))
    for name in names or [path.stem.removeprefix("bench_") for path in files]:
        suite, _, wanted = name.partition(".")
        module = importlib.import_module(f"bench_{suite}")
        for part in [getattr(module, wanted)] if wanted else module.PARTS:
            print(f"\n{suite}.{part.__name__}: {part.__doc__}", flush=True)
            part()
    print(f"\n{len(harness.missed)} targets missed")
    return bool(harness.missed)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
