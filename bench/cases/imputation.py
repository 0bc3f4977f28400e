"""Imputation of values that are missing at random."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from sklearn.impute import KNNImputer

import anchorpca_native as ap

from ..case import Baseline, Case
from ..inputs import Data, Shape, load_gas_sources

WIDE = Shape.from_equal_domains(3, 80, 5000, 5)
TALL = Shape.from_equal_domains(4, 25_000, 32, 3)


def _make_incomplete_data(load_data: Callable[[], Data]) -> Data:
    """Standardised rows, of whose values 10% are NaN."""
    data = load_data()
    X = (data.X - data.X.mean(axis=0)) / data.X.std(axis=0)
    return replace(data, X=np.where(np.random.default_rng(0).random(X.shape) < 0.1, np.nan, X))


def _impute_rows(data: Data, row_step: int = 1) -> np.ndarray:
    return ap.GaussianImputer().fit_transform(data.X[::row_step], domains=data.labels[::row_step])


# IterativeImputer takes minutes on these inputs, so KNNImputer is the faster baseline.
_NEIGHBORS = Baseline("KNNImputer", [lambda d: KNNImputer().fit_transform(d.X)])

CASES = [
    Case(
        "other/imputer/gas",
        partial(_make_incomplete_data, load_gas_sources),
        _impute_rows,
        [_NEIGHBORS],
    ),
    Case(f"other/imputer/{WIDE}", partial(_make_incomplete_data, WIDE), _impute_rows, [_NEIGHBORS]),
    # If time is linear in the rows, the ratio is about 0.1.
    Case(
        f"other/imputer/{TALL}",
        partial(_make_incomplete_data, TALL),
        _impute_rows,
        [Baseline("our fit on 10% of the rows", [partial(_impute_rows, row_step=10)])],
    ),
]
