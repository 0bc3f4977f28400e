"""Soft agreement, and the search for a fraction of the variance."""

from collections.abc import Callable
from functools import partial

import anchorpca_native as ap
from anchorpca_native import reference as ref

from ..case import Baseline, Case, compute_subspace_difference
from ..inputs import Data, load_gas_sources
from .anchor import TALL, fit_anchor, make_numpy_baseline


def _make_soft_case(name: str, inputs: Callable[[], Data], scale: bool) -> Case:
    return Case(
        f"other/anchor-soft/{name}",
        inputs,
        partial(fit_anchor, softness=0.5, scale=scale),
        [make_numpy_baseline(128, softness=0.5, scale=scale)],
    )


CASES = [
    _make_soft_case(str(TALL), TALL, scale=False),
    _make_soft_case("gas", load_gas_sources, scale=True),
    Case(
        "other/anchor-fraction/gas",
        load_gas_sources,
        lambda d: ap.AnchorPCA(0.95, scale=True).fit(d.X, domains=d.labels),
        [
            Baseline(
                "NumPy",
                [lambda d: ref.anchor_pca(d.get_domain_views(), 0.95, scale=True)],
                compute_subspace_difference,
            )
        ],
    ),
]
