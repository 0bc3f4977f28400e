"""PCA, principal component regression and the sliced methods."""

from typing import Any

from sklearn.model_selection import GridSearchCV
from statsmodels.regression import dimred

import anchorpca_native as ap
from anchorpca_native import reference as ref

from ..baselines import fit_scikit_learn_pca, make_pcr_pipeline
from ..case import Baseline, Case, compute_subspace_difference, make_relative_difference
from ..inputs import Data, Shape

TALL, WIDE = (
    Shape.from_equal_domains(1, 1_000_000, 64, 10),
    Shape.from_equal_domains(1, 500, 20_000, 10),
)
CV_SHAPE, SLICED_SHAPE = (
    Shape.from_equal_domains(1, 20_000, 200, 50),
    Shape.from_equal_domains(1, 1_000_000, 50, 2),
)
N_FOLDS = N_SLICES = 10
SLICED_METHODS = {
    "sir": ("SIR", ref.sir),
    "save": ("SAVE", ref.save),
    "directional": ("DirectionalRegression", ref.directional_regression),
}


def make_pca_case(name: str, shape: Shape) -> Case:
    baselines = [
        Baseline("scikit-learn PCA", [fit_scikit_learn_pca]),
        Baseline("NumPy SVD", [lambda d: ref.pca(d.X, d.k)], compute_subspace_difference),
    ]
    return Case(name, shape, lambda d: ap.PCA(d.k).fit(d.X), baselines)


def make_pcr_case(name: str, shape: Shape) -> Case:
    baselines = [
        Baseline("scikit-learn", [lambda d: make_pcr_pipeline(d.k).fit(d.X, d.y)]),
        Baseline("NumPy SVD", [lambda d: ref.pcr(d.X, d.y, d.k)], make_relative_difference("coef")),
    ]
    return Case(name, shape, lambda d: ap.PCR(d.k).fit(d.X, d.y), baselines)


def make_pcr_cv_case(name: str, shape: Shape, n_folds: int, *others: Baseline) -> Case:
    def refit_folds(data: Data) -> Any:
        return ref.pcr_cv(data.X, data.y, data.k, cv=n_folds)

    baselines = [
        *others,
        Baseline("NumPy refits", [refit_folds], make_relative_difference("cv_rmse")),
    ]
    return Case(name, shape, lambda d: ap.PCRCV(d.k, cv=n_folds).fit(d.X, d.y), baselines)


def make_sliced_case(name: str, shape: Shape, method: str, *others: Baseline) -> Case:
    estimator, reference = SLICED_METHODS[method]
    numpy = Baseline("NumPy", [lambda d: reference(d.X, d.y)], compute_subspace_difference)
    return Case(name, shape, lambda d: getattr(ap, estimator)().fit(d.X, d.y), [numpy, *others])


def _make_statsmodels_baseline(model: type) -> Baseline:
    def call(data: Data) -> Any:
        return model(data.y, data.X).fit(slice_n=len(data.y) // N_SLICES)

    return Baseline("statsmodels", [call])


def _run_grid_search(data: Data) -> Any:
    grid = {"pca__n_components": range(1, data.k + 1)}
    search = GridSearchCV(make_pcr_pipeline(), grid, cv=N_FOLDS, scoring="neg_mean_squared_error")
    return search.fit(data.X, data.y)


CASES = [
    make_pca_case(f"pca/{TALL}", TALL),
    make_pcr_case(f"pcr/{TALL}", TALL),
    make_pca_case(f"pca/{WIDE}", WIDE),
    make_pcr_case(f"pcr/{WIDE}", WIDE),
    make_pcr_cv_case(
        f"pcr-cv/{CV_SHAPE}", CV_SHAPE, N_FOLDS, Baseline("GridSearchCV", [_run_grid_search])
    ),
    make_sliced_case(
        f"sir/{SLICED_SHAPE}",
        SLICED_SHAPE,
        "sir",
        _make_statsmodels_baseline(dimred.SlicedInverseReg),
    ),
    make_sliced_case(
        f"save/{SLICED_SHAPE}", SLICED_SHAPE, "save", _make_statsmodels_baseline(dimred.SAVE)
    ),
    make_sliced_case(f"directional/{SLICED_SHAPE}", SLICED_SHAPE, "directional"),
]
