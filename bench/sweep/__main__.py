"""Time every public call beside a baseline, on many shapes and containers.

Cases are named input/call. OMP_NUM_THREADS sets the threads and ANCHORPCA_ISA the instruction set.
"""

import sys

from ..command import run_cases
from ..timing import TimingBudget
from . import CASES

if __name__ == "__main__":
    sys.exit(
        run_cases(CASES, TimingBudget(rounds=2, round_seconds=0.02, total_seconds=0.04), __doc__)
    )
