"""Calls whose cost is mostly overhead or memory access."""

from functools import partial
from types import SimpleNamespace

import numpy as np

import anchorpca_native as ap

from ..baselines import project_rows, project_without_centering
from ..case import Baseline, Case, make_relative_difference
from ..inputs import Shape
from .anchor import fit_anchor

SMALL_DOMAINS = Shape.from_equal_domains(30, 10, 3000, 5)
N_FEATURES = 100


def _make_labelled_chunks() -> SimpleNamespace:
    X = np.random.default_rng(0).standard_normal((10_000, 20, 8))
    chunks = [(rows, np.full(len(rows), label)) for label, rows in enumerate(X)]
    parts = [ap.DomainMoments().update(*chunk) for chunk in chunks]
    return SimpleNamespace(chunks=chunks, parts=parts)


def _make_fitted_inputs(n_rows: int, column_step: int) -> SimpleNamespace:
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((500, N_FEATURES)), rng.standard_normal(500)
    return SimpleNamespace(
        X=rng.standard_normal((n_rows, N_FEATURES * column_step))[:, ::column_step],
        pca=ap.PCA(10).fit(X),
        pcr=ap.PCR(10).fit(X, y),
    )


def _make_prediction_cases(n_rows: int) -> list[Case]:
    predictions = [lambda d: d.X @ d.pcr.coef_ + d.pcr.intercept_]
    projections = [
        lambda d: project_rows(d.X, d.pca),
        lambda d: project_without_centering(d.X, d.pca),
    ]
    return [
        Case(
            f"other/pcr-predict/{n_rows}x{N_FEATURES}",
            partial(_make_fitted_inputs, n_rows, 1),
            lambda d: d.pcr.predict(d.X),
            [Baseline("NumPy", predictions, make_relative_difference())],
        ),
        Case(
            f"other/strided-transform/{n_rows}x{N_FEATURES}",
            partial(_make_fitted_inputs, n_rows, 2),
            lambda d: d.pca.transform(d.X),
            [Baseline("NumPy", projections, make_relative_difference())],
        ),
    ]


CASES = [
    Case(
        f"other/anchor-cv/{SMALL_DOMAINS}",
        SMALL_DOMAINS,
        lambda d: ap.AnchorPCACV(d.k).fit(d.X, domains=d.labels),
        [Baseline("our fit", [fit_anchor])],
    ),
    Case(
        "other/sum/10000x20x8",
        _make_labelled_chunks,
        lambda d: sum(d.parts),
        [Baseline("our from_chunks", [lambda d: ap.DomainMoments.from_chunks(d.chunks)])],
    ),
    *(case for n_rows in (100, 1000, 100_000) for case in _make_prediction_cases(n_rows)),
]
