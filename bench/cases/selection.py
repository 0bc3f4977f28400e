"""Choosing and testing a multi-domain fit: cross-validation, worst-case PCA and FindS⋆."""

from collections.abc import Callable
from typing import Any

import anchorpca_native as ap
from anchorpca_native import reference as ref
from anchorpca_native.datasets import make_domains

from ..baselines import make_eigensolver_variants
from ..case import Baseline, Case, make_relative_difference
from ..inputs import Data, Shape, load_gas_sources

Inputs = Callable[[], Data]


def make_cross_validation_case(name: str, inputs: Inputs, p: int) -> Case:
    refits = make_eigensolver_variants(lambda d: ref.anchor_pca_cv(d.get_domain_views(), d.k), p)
    return Case(
        name,
        inputs,
        lambda d: ap.AnchorPCACV(d.k).fit(d.X, domains=d.labels),
        [Baseline("NumPy refits", refits, make_relative_difference("cv_scores"))],
    )


def make_worst_case_pca_case(name: str, inputs: Inputs, p: int, **options: Any) -> Case:
    calls = make_eigensolver_variants(
        lambda d: ref.worst_case_pca(d.get_domain_views(), d.k, **options), p
    )
    return Case(
        name,
        inputs,
        lambda d: ap.WorstCasePCA(d.k, **options).fit(d.X, domains=d.labels),
        # The bound is unique where the subspace need not be.
        [Baseline("NumPy and SciPy", calls, lambda a, b: b.lower_bound - a.lower_bound_)],
    )


def make_invariance_case(name: str, inputs: Inputs, **options: Any) -> Case:
    def call(data: Data) -> Any:
        return ref.find_invariant_subspace(data.get_domain_views(), data.k, **options)

    def compute_difference(ours: Any, expected: Any) -> float:
        return abs(ours.tests[0].statistic / expected.tests[0].statistic - 1)

    return Case(
        name,
        inputs,
        lambda d: ap.find_invariant_subspace(d.X, d.k, domains=d.labels, **options),
        [Baseline("NumPy", [call], compute_difference)],
    )


def _make_half_shared_domains() -> Data:
    data = make_domains(
        1000, n_domains=4, n_features=64, n_components=10, n_shared=5, random_state=0
    )
    return Data(data.X, data.domains, 10)


CASES = [
    make_cross_validation_case(
        "anchor-cv/6x20000x128", Shape.from_equal_domains(6, 20_000, 128, 20), 128
    ),
    make_worst_case_pca_case("worst-case/gas", load_gas_sources, 128, scale=True),
    make_invariance_case("invariance/gas", load_gas_sources, scale=True),
    make_invariance_case("invariance/4x1000x64", _make_half_shared_domains),
]
