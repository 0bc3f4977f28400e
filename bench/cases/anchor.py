"""Anchor PCA: fitting, input layouts, streaming and projection."""

from collections.abc import Callable
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd

import anchorpca_native as ap
from anchorpca_native import reference as ref

from ..baselines import (
    compute_anchor_from_gram,
    fit_scikit_learn_pca,
    make_eigensolver_variants,
    project_rows,
)
from ..case import Baseline, Case, compute_subspace_difference, make_relative_difference
from ..inputs import Data, Shape, load_gas_sources

PENALTIES = {"inf": np.inf, "finite": 1.0}
NARROW, TALL = (
    Shape.from_equal_domains(8, 250_000, 32, 8),
    Shape.from_equal_domains(8, 50_000, 128, 20),
)
WIDE = Shape.from_equal_domains(6, 200, 4096, 10)
FIT_SHAPES = [
    Shape.from_equal_domains(5, 500, 10, 5),
    Shape.from_equal_domains(6, 1000, 128, 20),
    NARROW,
    TALL,
    Shape.from_equal_domains(8, 10_000, 512, 20),
    Shape.from_equal_domains(4, 5000, 2048, 20),
    Shape.from_equal_domains(200, 500, 64, 8),
    WIDE,
]
LAYOUTS: dict[str, Callable[[Data], Data]] = {
    "shuffled": Data.shuffle_rows,
    "float32": lambda data: replace(data, X=data.X.astype(np.float32)),
    "fortran": lambda data: replace(data, X=np.asfortranarray(data.X)),
    "dataframe": lambda data: Data(
        pd.DataFrame(data.X).add_prefix("x"), pd.Series(data.labels), data.k
    ),
}
POOLED_PCA = Baseline("scikit-learn PCA", [fit_scikit_learn_pca])
CHUNK_ROWS = 10_000


def fit_anchor(data: Data, **options: Any) -> Any:
    return ap.AnchorPCA(data.k, **options).fit(data.X, domains=data.labels)


def stream_moments(data: Data, chunk_rows: int = CHUNK_ROWS) -> Any:
    """Accumulate the moments chunk by chunk."""
    moments = ap.DomainMoments()
    for start in range(0, len(data.X), chunk_rows):
        rows = slice(start, start + chunk_rows)
        moments.update(data.X[rows], data.labels[rows])
    return moments


def make_numpy_baseline(p: int, **options: Any) -> Baseline:
    def call(data: Data) -> np.ndarray:
        return ref.anchor_components(data.get_domain_views(), data.k, **options)[0]

    return Baseline("NumPy", make_eigensolver_variants(call, p), compute_subspace_difference)


def make_gram_baseline(shape: Shape, penalty: float) -> Baseline:
    def call(data: Data) -> np.ndarray:
        return compute_anchor_from_gram(data.get_domain_views(), data.k, penalty)

    calls = make_eigensolver_variants(call, sum(shape.counts))
    return Baseline("NumPy, Gram matrix", calls, compute_subspace_difference)


def _make_fit_case(shape: Shape, kind: str) -> Case:
    penalty = PENALTIES[kind]
    baselines = [make_numpy_baseline(shape.p, penalty=penalty), POOLED_PCA]
    if shape == WIDE:
        baselines.append(make_gram_baseline(shape, penalty))
    return Case(
        f"anchor/{shape}/{kind}", shape, lambda d: fit_anchor(d, penalty=penalty), baselines
    )


def _make_gas_case(kind: str) -> Case:
    options = {"penalty": PENALTIES[kind], "scale": True}
    baselines = [make_numpy_baseline(128, **options), POOLED_PCA]
    return Case(
        f"anchor/gas/{kind}", load_gas_sources, lambda d: fit_anchor(d, **options), baselines
    )


def _make_layout_case(shape: Shape, layout: str) -> Case:
    def make_inputs() -> SimpleNamespace:
        data = shape()
        return SimpleNamespace(
            original=data, views=data.get_domain_views(), converted=LAYOUTS[layout](data)
        )

    best = [lambda d: fit_anchor(d.original), lambda d: ap.AnchorPCA(shape.k).fit(d.views)]
    baseline = Baseline("our best layout", best, compute_subspace_difference)
    return Case(
        f"layout/{shape}/{layout}", make_inputs, lambda d: fit_anchor(d.converted), [baseline]
    )


def _make_stream_case(shape: Shape) -> Case:
    baseline = Baseline("our fit", [fit_anchor], compute_subspace_difference)
    return Case(
        f"stream/{shape}", shape, lambda d: ap.AnchorPCA(d.k).fit(stream_moments(d)), [baseline]
    )


def _make_fitted_inputs(rows: int) -> SimpleNamespace:
    data = TALL()
    return SimpleNamespace(
        X=data.X[:rows], ours=fit_anchor(data), sklearn_model=fit_scikit_learn_pca(data)
    )


CASES = [
    *(_make_fit_case(shape, kind) for shape in FIT_SHAPES for kind in PENALTIES),
    *map(_make_gas_case, PENALTIES),
    *(_make_layout_case(shape, layout) for shape in (NARROW, TALL) for layout in LAYOUTS),
    *map(_make_stream_case, (NARROW, TALL)),
    Case(
        "transform/400000x128",
        lambda: _make_fitted_inputs(400_000),
        lambda d: d.ours.transform(d.X),
        [Baseline("NumPy", [lambda d: project_rows(d.X, d.ours)], make_relative_difference())],
    ),
    Case(
        "transform/1x128",
        lambda: _make_fitted_inputs(1),
        lambda d: d.ours.transform(d.X),
        [Baseline("scikit-learn PCA", [lambda d: d.sklearn_model.transform(d.X)])],
    ),
]
