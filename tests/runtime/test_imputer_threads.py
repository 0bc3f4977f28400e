"""GaussianImputer under several thread counts, and under SIGINT."""

import os
import subprocess
import sys
from pathlib import Path

SCRIPT = """
import os, pickle, signal, threading
import numpy as np, anchorpca_native as ap
from incomplete_data import make_factor_rows, remove_values

rng = np.random.default_rng(0)
for counts, n_features in (([1300, 40, 600], 48), ([70, 40], 300)):
    X, labels = make_factor_rows(rng, counts, n_features, specificity=0.3)
    X = remove_values(rng, X)
    X[labels == 1, 0] = np.nan
    results = set()
    for thread_count in (1, 2, 5):
        ap._core.limit_threads(thread_count)
        assert ap._core.thread_count() == thread_count
        model = ap.GaussianImputer(max_iter=2).fit(X, domains=labels)
        results.add(pickle.dumps([model, model.transform(X, domains=labels), model.transform(X)]))
    print(len(results))

signal.signal(signal.SIGINT, signal.default_int_handler)
threading.Timer(0.1, signal.raise_signal, [signal.SIGINT]).start()
try:
    ap.GaussianImputer(max_iter=10**9, tol=0).fit(X, domains=labels)
except KeyboardInterrupt:
    print("interrupted")
"""


def test_results_are_bit_identical_at_any_thread_count_and_sigint_interrupts_a_fit():
    paths = [str(Path(__file__).parents[1]), *sys.path]
    environment = os.environ | {"OMP_NUM_THREADS": "5", "PYTHONPATH": os.pathsep.join(paths)}
    result = subprocess.run(
        [sys.executable, "-c", SCRIPT], env=environment, capture_output=True, text=True, timeout=120
    )
    assert result.stdout.split() == ["1", "1", "interrupted"], result.stderr
