"""Measure the peak memory growth of large jobs, each in a new process. Needs about 5 GB."""

import resource
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
import psutil
from tabulate import tabulate

import anchorpca_native as ap

from .command import format_seconds, make_filter_parser, select_names
from .inputs import Data
from .machine import print_machine

MB = 1e6


@dataclass(frozen=True)
class Job:
    """The limit is a growth of `max_growth_ratio` * X.nbytes, or else `max_peak_bytes`."""

    n_domains: int
    rows: int
    p: int
    call: Callable[[Data], Any]
    max_growth_ratio: float | None = None
    max_peak_bytes: float | None = None

    def make_inputs(self) -> Data:
        """Built without temporaries, which would hide growth under an earlier peak."""
        X = np.random.default_rng(0).random((self.n_domains * self.rows, self.p))
        X *= 1 / np.arange(1, self.p + 1)
        return Data(X, np.repeat(np.arange(self.n_domains), self.rows), 8)


def _fit_anchor(data: Data) -> Any:
    return ap.AnchorPCA(data.k).fit(data.X, domains=data.labels)


def _stream_100_million(data: Data) -> Any:
    """Every chunk is a new array, so a retained chunk would raise the peak."""
    n_chunks = 100_000_000 // len(data.X)
    chunks = ((data.X + drift, data.labels) for drift in np.linspace(0, 1, n_chunks))
    return ap.AnchorPCA(data.k).fit(ap.DomainMoments.from_chunks(chunks))


def _make_zero_copy_job(fit: Callable[[np.ndarray, np.ndarray], Any]) -> Job:
    return Job(1, 2_000_000, 64, lambda d: fit(d.X, d.X[:, 0] + d.X[:, 1]), max_growth_ratio=0.25)


def _fit_ill_conditioned_pcr(X: np.ndarray, y: np.ndarray) -> Any:
    X[:, -1] *= 1e-5  # Forces a second pass over the rows.
    return ap.PCR().fit(X, y)


JOBS = {
    "anchor/4GB": Job(8, 500_000, 128, _fit_anchor, max_growth_ratio=0.05),
    "stream/100000000x32": Job(8, 12_500, 32, _stream_100_million, max_peak_bytes=500 * MB),
    # A covariance for each domain would take 12.8 times the size of X.
    "anchor/10000x20x256": Job(10_000, 20, 256, _fit_anchor, max_growth_ratio=3),
    "pca/2000000x64": _make_zero_copy_job(lambda X, y: ap.PCA(10).fit(X)),
    "pcr/2000000x64": _make_zero_copy_job(lambda X, y: ap.PCR(10).fit(X, y)),
    "pcr-ill-conditioned/2000000x64": _make_zero_copy_job(_fit_ill_conditioned_pcr),
    "pcr-cv/2000000x64": _make_zero_copy_job(lambda X, y: ap.PCRCV(10).fit(X, y)),
    "sir/2000000x64": _make_zero_copy_job(lambda X, y: ap.SIR().fit(X, y)),
    "save/2000000x64": _make_zero_copy_job(lambda X, y: ap.SAVE().fit(X, y)),
    # Every row's tangents would take five times the size of X.
    "aca/2000000x64": _make_zero_copy_job(
        lambda X, y: ap.ACA(5, max_iter=3, tol=0).fit(X).score(X)
    ),
}


def measure_peak_memory(name: str) -> dict[str, Any]:
    """Growth is the process's peak after the call, minus its resident size before the call."""
    job = JOBS[name]
    data = job.make_inputs()
    initial_rss, start = psutil.Process().memory_info().rss, time.perf_counter()
    job.call(data)
    seconds = time.perf_counter() - start
    unit = 1 if sys.platform == "darwin" else 1024
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
    growth = max(peak - initial_rss, 0)
    if job.max_growth_ratio is None:
        limit, is_met = f"peak {job.max_peak_bytes / MB:.0f} MB", peak < job.max_peak_bytes
    else:
        limit, is_met = (
            f"growth {job.max_growth_ratio:.0%} of X",
            growth < job.max_growth_ratio * data.X.nbytes,
        )
    return {
        "Case": name,
        "X in memory": f"{data.X.nbytes / MB:,.0f} MB",
        "Peak": f"{peak / MB:,.0f} MB",
        "Growth": f"{growth / MB:,.0f} MB ({growth / data.X.nbytes:.1%})",
        "Time": format_seconds(seconds),
        "Limit": limit,
        "Verdict": "met" if is_met else "MISSED",
    }


def main() -> int:
    parser = make_filter_parser(__doc__)
    names = select_names(parser, JOBS, parser.parse_args().filters)
    print_machine()
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as processes:
        rows = list(processes.map(measure_peak_memory, names))
    print(tabulate(rows, "keys", "github"))
    return int(any(row["Verdict"] != "met" for row in rows))


if __name__ == "__main__":
    sys.exit(main())
