"""Dense fits and projections against the fastest alternatives, in the dtype of the input."""

from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from types import SimpleNamespace
from typing import Any

import anchorpca_native as ap

from ..baselines import (
    compute_tuned_anchor,
    fit_faiss_pca,
    fit_scikit_learn_pca,
    project_rows,
    project_without_centering,
)
from ..case import Baseline, Case, Workload, compute_subspace_difference, make_relative_difference
from ..inputs import Data, Shape
from .anchor import fit_anchor

SHAPES = [
    Shape.from_equal_domains(*sizes)
    for sizes in (
        (6, 1000, 128, 20),
        (8, 250_000, 32, 8),
        (8, 50_000, 128, 20),
        (8, 10_000, 512, 20),
        (6, 15_000, 768, 50),
        (4, 5000, 2048, 20),
        (200, 500, 64, 8),
    )
]
# The float32 baselines accumulate in float32, so they are the less accurate side.
TOLERANCES = {"float64": 1e-6, "float32": 1e-2}


def fit_pca(data: Data) -> Any:
    return ap.PCA(data.k).fit(data.X)


def _fit_single_anchor(data: Data) -> Any:
    return ap.AnchorPCA(data.k, precision="single").fit(data.X, domains=data.labels)


FITS = {"anchor": fit_anchor, "pca": fit_pca}


def _make_data(shape: Shape, dtype: str) -> Data:
    data = shape()
    return replace(data, X=data.X.astype(dtype, copy=False))


def _make_transform_inputs(shape: Shape, dtype: str) -> SimpleNamespace:
    data = _make_data(shape, dtype)
    return SimpleNamespace(X=data.X, model=ap.PCA(data.k).fit(data.X[: 10 * data.k]))


def _make_cases(shape: Shape, dtype: str) -> list[Case]:
    prefix, inputs = f"dense/{shape}/{dtype}", partial(_make_data, shape, dtype)
    value_count = sum(shape.counts) * shape.p
    scatter = Workload(value_count * shape.p, dtype)
    tuned = Baseline(
        "tuned NumPy", [compute_tuned_anchor], compute_subspace_difference, TOLERANCES[dtype]
    )
    pca_baselines = [Baseline("scikit-learn PCA", [fit_scikit_learn_pca])]
    if dtype == "float32" and find_spec("faiss"):
        pca_baselines.append(Baseline("faiss PCAMatrix", [fit_faiss_pca]))
    projections = [
        lambda d: project_without_centering(d.X, d.model),
        lambda d: project_rows(d.X, d.model),
    ]
    single_cases = []
    if dtype == "float64":
        single = replace(tuned, tolerance=1e-4)
        single_cases.append(
            Case(
                f"{prefix}/anchor-single",
                inputs,
                _fit_single_anchor,
                [single],
                Workload(value_count * shape.p, "float32"),
            )
        )
    return [
        Case(f"{prefix}/anchor", inputs, fit_anchor, [tuned], scatter),
        *single_cases,
        Case(f"{prefix}/pca", inputs, fit_pca, pca_baselines, scatter),
        Case(
            f"{prefix}/transform",
            partial(_make_transform_inputs, shape, dtype),
            lambda d: d.model.transform(d.X),
            [Baseline("tuned NumPy", projections, make_relative_difference(), TOLERANCES[dtype])],
            Workload(2 * value_count * shape.k, dtype),
        ),
    ]


CASES = [case for shape in SHAPES for dtype in TOLERANCES for case in _make_cases(shape, dtype)]
