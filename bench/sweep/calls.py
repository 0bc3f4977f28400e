"""Each public call on plain float64 arrays of many shapes."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from typing import Any

import numpy as np

import anchorpca_native as ap
from anchorpca_native import reference as ref

from ..baselines import project_rows
from ..case import Baseline, Call, Case, compute_subspace_difference, make_relative_difference
from ..cases import anchor, selection, supervised
from ..inputs import Shape

SHAPES = {
    "tiny": Shape.from_equal_domains(3, 20, 4, 2),
    "tall": Shape.from_equal_domains(4, 40_000, 24, 5),
    "wide": Shape.from_equal_domains(4, 30, 700, 5),
    "many": Shape.from_equal_domains(500, 40, 12, 3),
    "p7": Shape.from_equal_domains(5, 2000, 7, 3),
    "p100": Shape.from_equal_domains(4, 1500, 100, 12),
    "p300": Shape.from_equal_domains(4, 1000, 300, 15),
    "p1000": Shape.from_equal_domains(3, 1200, 1000, 15),
    "uneven": Shape((60, 30_000, 75, 900, 4000, 130), 48, 6),
    "k-near-p": Shape.from_equal_domains(5, 1000, 60, 57),
    "flat": Shape.from_equal_domains(4, 1500, 200, 10, flat=True),
}
# Baselines that would take many seconds, or that are undefined, on these shapes.
EXCLUDED_CASES = {
    "wide": {"anchor-cv", "worst-case", "invariance"},
    "many": {"anchor-cv", "worst-case"},
    "p300": {"invariance"},
    "p1000": {"anchor-cv", "invariance", "pca-alternating", "pcr-cv"},
    "flat": {"invariance", "pca-alternating"},
}
RELATIVE_DIFFERENCE = make_relative_difference()


def make_numpy_case(
    name: str,
    inputs: Callable[[], Any],
    ours: Call,
    reference: Call,
    difference: Callable[[Any, Any], float] | None = RELATIVE_DIFFERENCE,
) -> Case:
    return Case(name, inputs, ours, [Baseline("NumPy", [reference], difference)])


def _make_anchor_cases(shape: Shape) -> Iterator[Case]:
    variants = {
        "anchor-inf": {"penalty": np.inf},
        "anchor-finite": {"penalty": 1.0},
        "anchor-scaled": {"scale": True, "weighting": "observations"},
    }
    for name, options in variants.items():
        baseline = anchor.make_numpy_baseline(shape.p, **options)
        if sum(shape.counts) < shape.p and "penalty" in options:
            baseline = anchor.make_gram_baseline(shape, options["penalty"])
        yield Case(
            name, shape, lambda d, options=options: anchor.fit_anchor(d, **options), [baseline]
        )
    yield selection.make_cross_validation_case("anchor-cv", shape, shape.p)
    yield selection.make_worst_case_pca_case("worst-case", shape, shape.p)
    yield selection.make_invariance_case("invariance", shape)


def _make_moments_cases(shape: Shape) -> Iterator[Case]:
    def compute_covariance_difference(ours: Any, reference: ref.Moments) -> float:
        return RELATIVE_DIFFERENCE(ours.covariance(0), reference.covariances[0])

    def compute_reference_moments(data: Any) -> ref.Moments:
        return ref.domain_moments(data.get_domain_views(), detect_constants=False)

    def make_moments_inputs() -> SimpleNamespace:
        data = shape()
        ours = ap.DomainMoments.from_data(data.X, data.labels)
        return SimpleNamespace(
            ours=ours,
            reference=compute_reference_moments(data),
            output_directory=TemporaryDirectory(),
        )

    yield make_numpy_case(
        "from-data",
        shape,
        lambda d: ap.DomainMoments.from_data(d.X, d.labels),
        compute_reference_moments,
        compute_covariance_difference,
    )
    yield make_numpy_case(
        "from-chunks",
        shape,
        lambda d: ap.DomainMoments.from_chunks(
            (X, np.full(len(X), e)) for e, X in enumerate(d.get_domain_views())
        ),
        compute_reference_moments,
        compute_covariance_difference,
    )
    yield make_numpy_case(
        "from-covariances",
        make_moments_inputs,
        lambda d: ap.AnchorPCA(shape.k).fit(ap.DomainMoments.from_covariances(**vars(d.reference))),
        lambda d: ref.anchor_components(d.reference, shape.k)[0],
        compute_subspace_difference,
    )
    yield make_numpy_case(
        "add",
        make_moments_inputs,
        lambda d: d.ours + d.ours,
        lambda d: _merge_moments(d.reference, d.reference),
        compute_covariance_difference,
    )
    yield make_numpy_case(
        "save-load",
        make_moments_inputs,
        _save_and_load,
        _savez_and_load,
        compute_covariance_difference,
    )


def _merge_moments(a: ref.Moments, b: ref.Moments) -> ref.Moments:
    counts, shift = a.counts + b.counts, b.means - a.means
    scatter = np.einsum("ei,ej->eij", shift * (a.counts * b.counts / counts)[:, None], shift)
    for part in (a, b):
        scatter += (part.counts - 1)[:, None, None] * part.covariances
    scatter /= (counts - 1)[:, None, None]
    return ref.Moments(scatter, counts, a.means + shift * (b.counts / counts)[:, None])


def _save_and_load(data: SimpleNamespace) -> Any:
    path = Path(data.output_directory.name) / "ours.npz"
    data.ours.save(path)
    return ap.DomainMoments.load(path)


def _savez_and_load(data: SimpleNamespace) -> ref.Moments:
    path = Path(data.output_directory.name) / "theirs.npz"
    np.savez(path, **vars(data.reference))
    with np.load(path) as archive:
        return ref.Moments(**archive)


def _make_fitted_model_cases(shape: Shape) -> Iterator[Case]:
    def make_fitted_inputs() -> SimpleNamespace:
        data = shape()
        model = anchor.fit_anchor(data)
        W, mean = model.components_, model.mean_
        fit = SimpleNamespace(components=W, mean=mean, scale=np.ones(shape.p))
        return SimpleNamespace(
            **vars(data),
            get_domain_views=data.get_domain_views,
            model=model,
            fit=fit,
            Z=project_rows(data.X, model),
        )

    def compute_row_errors(d: SimpleNamespace) -> np.ndarray:
        residuals = d.X - d.fit.mean
        residuals -= (residuals @ d.fit.components.T) @ d.fit.components
        return np.einsum("ij,ij->i", residuals, residuals)

    def compute_score(d: SimpleNamespace) -> float:
        centred = (X - X.mean(axis=0) for X in d.get_domain_views())
        scores = ((C @ d.fit.components.T, C) for C in centred)
        return float(np.mean([np.vdot(Z, Z) / np.vdot(C, C) for Z, C in scores]))

    yield make_numpy_case(
        "transform",
        make_fitted_inputs,
        lambda d: d.model.transform(d.X),
        lambda d: project_rows(d.X, d.model),
    )
    yield make_numpy_case(
        "inverse-transform",
        make_fitted_inputs,
        lambda d: d.model.inverse_transform(d.Z),
        lambda d: d.Z @ d.fit.components + d.fit.mean,
    )
    yield make_numpy_case(
        "reconstruction-error",
        make_fitted_inputs,
        lambda d: d.model.reconstruction_error(d.X),
        compute_row_errors,
    )
    yield make_numpy_case(
        "score", make_fitted_inputs, lambda d: d.model.score(d.X, domains=d.labels), compute_score
    )
    yield make_numpy_case(
        "evaluate",
        make_fitted_inputs,
        lambda d: d.model.evaluate(d.X, domains=d.labels),
        lambda d: ref.evaluate(d.fit, d.get_domain_views()),
        make_relative_difference("best_ratio"),
    )


def _make_supervised_cases(shape: Shape) -> Iterator[Case]:
    def make_regression_inputs() -> SimpleNamespace:
        data = shape()
        return SimpleNamespace(X=data.X, model=ap.PCR(data.k).fit(data.X, data.y))

    yield supervised.make_pca_case("pca", shape)
    yield make_numpy_case(
        "pca-alternating",
        shape,
        lambda d: ap.PCA(d.k, solver="alternating").fit(d.X),
        lambda d: ref.alternating_pca(d.X, d.k),
        make_relative_difference("explained_variance"),
    )
    yield supervised.make_pcr_case("pcr", shape)
    yield make_numpy_case(
        "pcr-predict",
        make_regression_inputs,
        lambda d: d.model.predict(d.X),
        lambda d: d.X @ d.model.coef_ + d.model.intercept_,
    )
    yield supervised.make_pcr_cv_case("pcr-cv", shape, 5)
    yield make_numpy_case(
        "excess-risk",
        shape,
        lambda d: ap.pcr_excess_risk(d.X, d.X[0], 1.0),
        lambda d: ref.pcr_excess_risk(d.X, d.X[0], 1.0),
        make_relative_difference("risk"),
    )
    for method in supervised.SLICED_METHODS:
        yield supervised.make_sliced_case(method, shape, method)


CASES = [
    replace(case, name=f"{label}/{case.name}")
    for label, shape in SHAPES.items()
    for make_cases in (
        _make_anchor_cases,
        _make_moments_cases,
        _make_fitted_model_cases,
        _make_supervised_cases,
    )
    for case in make_cases(shape)
    if case.name not in EXCLUDED_CASES.get(label, ())
]
