"""Trimming, whitening and the likelihood of probabilistic PCA."""

from types import SimpleNamespace

from sklearn.decomposition import PCA

import anchorpca_native as ap

from ..case import Baseline, Case, make_relative_difference
from ..inputs import Shape
from .anchor import fit_anchor

MEDIUM = Shape.from_equal_domains(8, 50_000, 128, 20)
SMALL = Shape.from_equal_domains(6, 1000, 128, 20)


def _make_fitted_inputs() -> SimpleNamespace:
    X = MEDIUM().X
    return SimpleNamespace(X=X, model=ap.PCA(20).fit(X[:5000]), baseline=PCA(20).fit(X[:5000]))


CASES = [
    *(
        Case(
            f"other/{name}/{shape}",
            shape,
            lambda d, option=option: ap.AnchorPCA(d.k, **option).fit(d.X, domains=d.labels),
            [Baseline("our plain fit", [fit_anchor])],
        )
        for shape in (SMALL, MEDIUM)
        for name, option in (("trim", {"trim_outliers": True}), ("whiten", {"whiten": True}))
    ),
    Case(
        f"other/pca-mle/{SMALL}",
        SMALL,
        lambda d: ap.PCA("mle").fit(d.X),
        [Baseline("scikit-learn PCA", [lambda d: PCA("mle").fit(d.X)])],
    ),
    Case(
        f"other/pca-score-samples/{MEDIUM}",
        _make_fitted_inputs,
        lambda d: d.model.score_samples(d.X),
        [
            Baseline(
                "scikit-learn PCA",
                [lambda d: d.baseline.score_samples(d.X)],
                make_relative_difference(),
            )
        ],
    ),
]
