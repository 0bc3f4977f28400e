"""Time every case beside its baselines, in one process, and print the ratios."""

import sys

from .cases import CASES
from .command import run_cases
from .timing import TimingBudget

if __name__ == "__main__":
    sys.exit(
        run_cases(CASES, TimingBudget(rounds=3, round_seconds=0.3, total_seconds=10.0), __doc__)
    )
