"""Measure what `import anchorpca_native` adds to the import time of its dependencies."""

import argparse
import json
import subprocess
import sys

MAX_RATIO = 0.15
OPTIONAL_PACKAGES = ("matplotlib", "dask", "tqdm")
TIMING_SCRIPT = """
import json, sys, time
start = time.perf_counter()
import numpy, scipy, sklearn.base
middle = time.perf_counter()
import anchorpca_native
print(json.dumps([middle - start, time.perf_counter() - middle, list(sys.modules)]))
"""


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=7, help="number of interpreter runs")
    runs = [
        json.loads(subprocess.check_output([sys.executable, "-c", TIMING_SCRIPT]))
        for _ in range(max(parser.parse_args().runs, 1))
    ]
    dependencies, ours, modules = zip(*runs, strict=True)
    overhead_ratio = min(ours) / min(dependencies)
    loaded = [name for name in OPTIONAL_PACKAGES if name in modules[0]]
    print(f"numpy, scipy and sklearn.base: {1e3 * min(dependencies):.0f} ms")
    print(
        f"anchorpca_native after them: {1e3 * min(ours):.1f} ms, "
        f"{overhead_ratio:.1%} (limit {MAX_RATIO:.0%})"
    )
    print(f"Optional packages loaded: {', '.join(loaded) or 'none'}")
    return int(overhead_ratio > MAX_RATIO or bool(loaded))


if __name__ == "__main__":
    sys.exit(main())
