"""Fits with `sample_weight`, against the same fits without it."""

from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np

import anchorpca_native as ap

from ..case import Baseline, Case
from ..inputs import Shape

NARROW = Shape.from_equal_domains(8, 250_000, 32, 8)
MEDIUM = Shape.from_equal_domains(8, 50_000, 128, 20)


def _make_weighted_inputs(shape: Shape, dtype: str) -> SimpleNamespace:
    data = shape()
    rng = np.random.default_rng(3)
    weights = rng.exponential(size=len(data.X)) * (rng.random(len(data.X)) > 0.02)
    X = data.X.astype(dtype, copy=False)
    return SimpleNamespace(X=X, y=data.y, labels=data.labels, k=data.k, weights=weights)


def _fit_anchor(data: SimpleNamespace, weights: Any) -> Any:
    return ap.AnchorPCA(data.k).fit(data.X, domains=data.labels, sample_weight=weights)


def _fit_supervised(estimator: Any, data: SimpleNamespace, weights: Any) -> Any:
    return estimator(data.k).fit(data.X, data.y, sample_weight=weights)


def _make_case(name: str, fit: Callable[..., Any], shape: Shape, dtype: str = "float64") -> Case:
    return Case(
        f"other/weighted-{name}/{shape}/{dtype}",
        partial(_make_weighted_inputs, shape, dtype),
        lambda d: fit(d, d.weights),
        [Baseline("our unweighted fit", [lambda d: fit(d, None)])],
    )


CASES = [
    *(
        _make_case("anchor", _fit_anchor, shape, dtype)
        for shape in (NARROW, MEDIUM)
        for dtype in ("float64", "float32")
    ),
    _make_case("pcr-cv", partial(_fit_supervised, ap.PCRCV), MEDIUM),
    _make_case("sir", partial(_fit_supervised, lambda _: ap.SIR(5)), MEDIUM),
]
