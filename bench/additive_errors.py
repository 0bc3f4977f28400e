"""Measure ACA's held-out error: by default, when run ten times longer, and in batches."""

import argparse
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn.datasets import load_digits
from tabulate import tabulate

import anchorpca_native as ap
from anchorpca_native.datasets import ManifoldSample, make_surface, make_translated_circles

from .case import MissingDataError
from .cases.additive import BATCH_SIZE, MANY_ROWS
from .inputs import real_data

Split = tuple[np.ndarray, np.ndarray, np.ndarray]  # X_train, X_test and noise-free X_test.
MAX_ERROR_INCREASE, MAX_MINIBATCH_EXCESS = 0.15, 0.10


def make_simulated_split(
    make_dataset: Callable[..., ManifoldSample], seed: int, rows: int = 2000
) -> Split:
    X, clean, _ = make_dataset(rows + 2000, random_state=seed)
    return X[:rows], X[rows:], clean[rows:].copy()


def load_digits_split(seed: int) -> Split:
    X_train, X_test = np.split(np.random.default_rng(seed).permutation(load_digits().data), [1300])
    return X_train, X_test, X_test


def load_usps_split(_seed: int) -> Split:
    data = real_data("usps")
    X_test = data["X"][~data["train"]]
    return data["X"][data["train"]], X_test, X_test


make_surface_split, make_discs_split = (
    partial(make_simulated_split, make_surface),
    partial(make_simulated_split, make_translated_circles),
)
LIMITS = [
    ("Surface", make_surface_split, (2,), 0.04),
    ("Digits", load_digits_split, (5,), 0.58),
    ("USPS", load_usps_split, (5,), 0.71),
    ("Discs", make_discs_split, (2,), 0.23),
    ("Discs", make_discs_split, (2, 6), 0.07),
]


def compute_error(model: Any, split: Split) -> float:
    X_train, X_test, X_clean = split
    model.fit(X_train)
    return float(np.mean((model.inverse_transform(model.transform(X_test)) - X_clean) ** 2))


def compare_default_and_long_fits(widths: tuple[int, ...], split: Split) -> tuple[float, float]:
    model = ap.ACA(widths)
    default = compute_error(model, split)
    longer = compute_error(ap.ACA(widths, max_iter=10 * model.n_iter_, tol=0), split)
    return default / compute_error(ap.PCA(widths[0]), split), longer / default - 1


def format_range(values: Any, format_spec: str) -> str:
    return " to ".join(
        dict.fromkeys(format(value, format_spec) for value in (min(values), max(values)))
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10, help="number of random seeds")
    seeds = range(max(parser.parse_args().seeds, 1))

    rows = []
    for name, make_split, widths, limit in LIMITS:
        try:
            splits = [
                make_split(seed) for seed in (seeds[:1] if make_split is load_usps_split else seeds)
            ]
        except MissingDataError as reason:
            print(f"Skipped {name}: {reason}.")
            continue
        error_ratios, error_increases = zip(
            *(compare_default_and_long_fits(widths, split) for split in splits), strict=True
        )
        is_within_limits = max(error_ratios) <= limit and max(error_increases) <= MAX_ERROR_INCREASE
        rows.append(
            [
                name,
                widths,
                format_range(error_ratios, ".3f"),
                limit,
                format_range(error_increases, "+.0%"),
                is_within_limits,
            ]
        )
    _print_table(rows, ["Ratio to PCA's error", "Limit", "Ten times longer"])

    batched = []
    for name, make_split, widths, _ in LIMITS:
        if isinstance(make_split, partial):
            split = make_split(0, MANY_ROWS)
            full = compute_error(ap.ACA(widths), split)
            models = (ap.ACA(widths, batch_size=BATCH_SIZE, random_state=seed) for seed in seeds)
            excess = [compute_error(model, split) / full - 1 for model in models]
            batched.append(
                [name, widths, format_range(excess, "+.0%"), max(excess) <= MAX_MINIBATCH_EXCESS]
            )
    _print_table(batched, [f"Batches against the full fit, {MANY_ROWS:,} rows"])
    return int(not all(row[-1] for row in rows + batched))


def _print_table(rows: list[list[Any]], columns: list[str]) -> None:
    cells = [[*row[:-1], "met" if row[-1] else "MISSED"] for row in rows]
    header = ["Data", "Components", *columns, "Verdict"]
    print(tabulate(cells, header, "github", disable_numparse=True), end="\n\n", flush=True)


if __name__ == "__main__":
    sys.exit(main())
