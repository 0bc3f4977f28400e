"""Sparse input beside scikit-learn: `python -m bench.sparse [table|density|large]`.

Rows are log1p of Poisson counts with 40 latent factors, as float32 CSR.
"""

import argparse
import resource
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse
from sklearn import decomposition
from tabulate import tabulate

import anchorpca_native as ap

from .machine import print_machine

N_COMPONENTS = 50
N_FACTORS = 40
N_DOMAINS = 5
type Rows = Iterator[list[Any]]


def make_counts(n_samples: int, n_features: int, density: float, seed: int = 0) -> Any:
    """Return simulated single-cell data with about this fraction of nonzero entries."""
    rng = np.random.default_rng(seed)
    loadings = rng.normal(size=(N_FACTORS, n_features)) * np.geomspace(0.3, 0.1, N_FACTORS)[:, None]
    log_means = rng.normal(size=n_features)

    def draw_rates(row_count: int) -> Any:
        return np.exp(rng.normal(size=(row_count, N_FACTORS)) @ loadings + log_means)

    sample, scales = draw_rates(100), np.geomspace(1e-5, 100, 80)
    densities = [-np.expm1(-scale * sample).mean() for scale in scales]
    scale = np.interp(density, densities, scales)
    step = max(1, 10**7 // n_features)
    blocks = (
        scipy.sparse.csr_array(rng.poisson(scale * draw_rates(min(step, n_samples - first))))
        for first in range(0, n_samples, step)
    )
    return scipy.sparse.vstack([block.astype(np.float32) for block in blocks], "csr").log1p()


def measure_seconds(call: Callable[[], Any], budget_seconds: float = 2) -> float:
    """Return the best time of up to five calls, after a pause for idle threads to sleep."""
    time.sleep(0.2)
    times: list[float] = []
    while len(times) < 5 and sum(times) < budget_seconds:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def measure_scikit_learn(X: Any, n_components: int) -> float:
    """Return the time of the faster solver. The dense one is hopeless beyond a few thousand."""
    solvers = ["arpack", "covariance_eigh"][: 1 + (X.shape[1] <= 2000)]
    models = (decomposition.PCA(n_components, svd_solver=solver) for solver in solvers)
    return min(measure_seconds(partial(model.fit, X)) for model in models)


def measure_table() -> Rows:
    yield ["Rows × features, density", "Call", "Ours (s)", "scikit-learn (s)", "Ratio"]
    for n_samples, n_features, density in [(50_000, 2000, 0.07), (10_000, 15_000, 0.05)]:
        X = make_counts(n_samples, n_features, density)
        model, peer = ap.PCA(N_COMPONENTS).fit(X), decomposition.PCA(N_COMPONENTS).fit(X)
        fit_seconds = measure_scikit_learn(X, N_COMPONENTS)
        domains = np.arange(n_samples) % N_DOMAINS
        anchor_fit = partial(ap.AnchorPCA(N_COMPONENTS).fit, X, domains=domains)
        for name, call, peer_seconds in [
            ("PCA.fit", partial(model.fit, X), fit_seconds),
            (f"AnchorPCA.fit, {N_DOMAINS} domains", anchor_fit, fit_seconds),
            ("transform", partial(model.transform, X), measure_seconds(partial(peer.transform, X))),
        ]:
            seconds = measure_seconds(call)
            shape = f"{n_samples:,} × {n_features:,}, {density:.0%}"
            yield [shape, name, seconds, peer_seconds, peer_seconds / seconds]


def measure_densities() -> Rows:
    yield ["Rows × features", "Density", "PCA.fit (s)", "scikit-learn / ours", "Ours / densified"]
    for n_samples, n_features in [(100_000, 100), (20_000, 700), (4000, 4000), (700, 30_000)]:
        for density in (0.001, 0.03, 0.2, 0.6):
            X, model = make_counts(n_samples, n_features, density), ap.PCA(20)
            seconds = measure_seconds(partial(model.fit, X), 0.5)
            dense_seconds = measure_seconds(partial(model.fit, X.toarray()), 0.5)
            ratios = [measure_scikit_learn(X, 20) / seconds, seconds / dense_seconds]
            yield [f"{n_samples:,} × {n_features:,}", f"{density:.1%}", seconds, *ratios]


def measure_large_fit() -> Rows:
    yield ["AnchorPCA.fit, 10 domains", "X (GB)", "Extra peak memory (GB)", "Time (s)"]
    # One block is repeated with permuted values, so that X is built without a second copy.
    block, repeats = make_counts(5000, 30_000, 0.01), 200
    data, rng = np.tile(block.data, repeats), np.random.default_rng(0)
    for part in np.split(data, repeats):
        part *= rng.uniform(0.5, 1.5, block.nnz).astype(np.float32)
    indptr = np.r_[0, np.tile(np.diff(block.indptr), repeats).cumsum()].astype(np.int32)
    X = scipy.sparse.csr_array((data, np.tile(block.indices, repeats), indptr), (10**6, 30_000))
    peak_before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    model = ap.AnchorPCA(N_COMPONENTS)
    seconds = measure_seconds(partial(model.fit, X, domains=np.arange(10**6) // 10**5))
    extra_bytes = 1024 * (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - peak_before)
    yield ["1,000,000 × 30,000, 1%", 8 * X.nnz / 1e9, extra_bytes / 1e9, seconds]


def main() -> None:
    suites = {"table": measure_table, "density": measure_densities, "large": measure_large_fit}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", nargs="?", choices=suites, default="table")
    rows = suites[parser.parse_args().suite]()
    print_machine()
    print(tabulate(rows, "firstrow", "github", ".3g"))


if __name__ == "__main__":
    main()
