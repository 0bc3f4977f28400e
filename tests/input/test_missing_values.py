"""GaussianImputer's containers, errors and composition, and the errors of other estimators."""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

import anchorpca_native as ap
from containers import LAZY_MATRICES, MATRICES, make_names, to_pandas
from incomplete_data import make_factor_rows, remove_values

_rng = np.random.default_rng(0)
COMPLETE, CODES = make_factor_rows(_rng, [30, 20, 40], 6)
COMPLETE = (10 * COMPLETE).round()
X = remove_values(_rng, COMPLETE)
SITES = np.array(["a", "b", "c"])[CODES]
MISSING = np.isnan(X)
MASKED = np.ma.masked_array(COMPLETE.astype(np.int32), MISSING)
ARROW = pa.table([pa.array(column) for column in MASKED.T], make_names(X))
NULLS = {
    "masked integers": MASKED,
    "masked infinity": np.ma.masked_invalid(np.where(MISSING, np.inf, X)),
    "masked rows": list(MASKED),
    "None": np.where(MISSING, None, X).tolist(),
    "pandas NA objects": pd.DataFrame(np.where(MISSING, pd.NA, X)),
    "pandas integers": to_pandas(X).astype("Int64"),
    "arrow integers": ARROW,
    "polars integers": pl.from_arrow(ARROW),
    "polars floats": pl.from_arrow(ARROW).cast(pl.Float64),
}


def impute(X, domains=SITES):
    return ap.GaussianImputer().fit_transform(X, domains=domains)


@estimator_checks.parametrize_with_checks([ap.GaussianImputer()])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("name", [*NULLS, *MATRICES])
def test_every_container_and_missing_marker_gives_the_same_bits(name):
    assert_array_equal(impute(NULLS[name] if name in NULLS else MATRICES[name](X)), impute(X))


def test_a_dict_of_matrices_gives_the_fit_of_labelled_rows():
    model = ap.GaussianImputer().fit({site: MASKED[site == SITES] for site in "cab"})
    assert_array_equal(model.transform(X, domains=SITES), impute(X))


def test_float32_names_and_index_are_kept():
    frame = to_pandas(X.astype(np.float32)).set_axis(range(100, 190))
    result = ap.GaussianImputer().set_output(transform="pandas").fit_transform(frame, domains=SITES)
    expected = to_pandas(impute(X).astype(np.float32)).set_axis(frame.index)
    pd.testing.assert_frame_equal(result, expected, check_exact=True)
    assert impute(MASKED.astype(np.float32)).dtype == np.float32


@pytest.mark.parametrize("name", [*LAZY_MATRICES, "dask masked"])
def test_dask_input_gives_the_result_in_memory(name):
    lazy = da.from_array(MASKED, chunks=25) if name == "dask masked" else LAZY_MATRICES[name](X)
    assert_array_equal(impute(lazy).compute(), impute(X))


def test_dask_labels_stay_with_their_rows():
    frame = dd.from_pandas(to_pandas(X).assign(site=SITES), npartitions=4)
    assert_array_equal(impute(frame[make_names(X)], frame["site"]).compute(), impute(X))
    lazy_sites = da.from_array(SITES, chunks=7)
    assert_array_equal(impute(da.from_array(X, chunks=40), lazy_sites).compute(), impute(X))


def test_transform_of_dask_input_computes_nothing():
    def fail_to_schedule(*_, **__):
        raise AssertionError("transform computed a block")

    model = ap.GaussianImputer().fit(X, domains=SITES)
    with dask.config.set(scheduler=fail_to_schedule):
        result = model.transform(da.from_array(X, chunks=((50, 0, 40), 6)), domains=SITES)
    assert result.shape == X.shape
    assert_array_equal(result.compute(), impute(X))


@pytest.mark.parametrize(
    "estimator",
    [
        *(kind(2) for kind in (ap.AnchorPCA, ap.AnchorPCACV, ap.WorstCasePCA, ap.PCA, ap.PCR)),
        *(kind(2) for kind in (ap.PCRCV, ap.SIR, ap.SAVE, ap.DirectionalRegression)),
        ap.ACA(1, tol=0, max_iter=2),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_a_pipeline_routes_domains_to_the_imputer(estimator):
    y, imputed = COMPLETE[:, 0], impute(X)
    labels = {"domains": SITES} if hasattr(estimator, "evaluate") else {}
    expected = sklearn.clone(estimator).fit(imputed, y, **labels).transform(imputed)
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(ap.GaussianImputer(), sklearn.clone(estimator))
        if isinstance(estimator, ap.ACA):
            pipeline[-1].set_params(random_state=0)
        assert_allclose(pipeline.fit_transform(X, y, domains=SITES), expected, atol=1e-9)
        assert_allclose(pipeline.transform(X, domains=SITES), expected, atol=1e-9)
    with pytest.raises(ValueError, match=r"contains NaN \(row \d+, column \d\).*GaussianImputer"):
        pipeline[-1].transform(X)
    with pytest.raises(ValueError, match=r"contains NaN \(row \d+, column \d\).*GaussianImputer"):
        pipeline[-1].fit(X, y, **labels)


def test_a_search_routes_domains_to_fit_and_score():
    folds = KFold(3, shuffle=True, random_state=0)
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(ap.GaussianImputer(), ap.AnchorPCA(2))
        grid = {"gaussianimputer__shrinkage": ["auto", 1.0]}
        search = GridSearchCV(pipeline, grid, cv=folds, error_score="raise").fit(X, domains=SITES)
    train, test = next(folds.split(X))
    rows = ap.GaussianImputer().fit(X[train], domains=SITES[train]).transform(X, domains=SITES)
    model = ap.AnchorPCA(2).fit(rows[train], domains=SITES[train])
    expected = model.score(rows[test], domains=SITES[test])
    assert search.cv_results_["split0_test_score"][0] == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("name", [*NULLS, "sparse", "dask"])
def test_other_estimators_name_the_imputer_for_every_missing_marker(name):
    matrix = {"sparse": scipy.sparse.csr_array(X), "dask": da.from_array(X), **NULLS}[name]
    with pytest.raises(ValueError, match=r"row \d+, column .*GaussianImputer"):
        ap.AnchorPCA(2).fit(matrix, domains=SITES)


def test_infinity_is_an_error_with_its_location():
    frame = to_pandas(X.copy())
    model = ap.GaussianImputer().fit(frame, domains=SITES)
    expected = model.transform(frame)
    frame.iloc[35, 4] = -np.inf
    with pytest.raises(
        ValueError, match=r"^Domain 'b' contains infinity \(row 35, column 'x4'\).$"
    ):
        model.fit(frame, domains=SITES)
    with pytest.raises(ValueError, match=r"^Input X contains infinity \(row 35, column 'x4'\).$"):
        model.transform(frame, domains=SITES)
    assert_array_equal(model.transform(to_pandas(X)), expected)


def test_a_feature_without_observed_values_is_an_error():
    with pytest.raises(ValueError, match=r"no observed value \(column 'x2'\)"):
        impute(to_pandas(X).assign(x2=np.nan))
    with pytest.raises(ValueError, match=r"no observed value \(column 0\)"):
        impute(np.full_like(X, np.nan))


def test_an_overflowing_conditional_mean_is_an_error():
    model = ap.GaussianImputer().fit(np.outer(np.arange(30), [1, 1e30]))
    with pytest.raises(ValueError, match=r"overflows.*\(row 0, column 1\)"):
        model.transform(np.array([[1e20, np.nan]], np.float32))


def test_sparse_input_is_an_error():
    with pytest.raises(TypeError, match="requires dense data"):
        impute(scipy.sparse.csr_array(X))


@pytest.mark.parametrize(
    "matrix", [np.broadcast_to(X[0], (10**12, 6)), da.zeros((10**12, 6), chunks=(10**11, 6))]
)
def test_input_beyond_memory_raises_before_it_is_read(matrix):
    with pytest.raises(MemoryError, match="imputer"):
        ap.GaussianImputer().fit(matrix)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("shrinkage", -1),
        ("shrinkage", "best"),
        ("max_iter", 0),
        ("tol", np.nan),
        ("random_state", -1),
    ],
)
def test_an_invalid_parameter_is_named_with_its_value(name, value):
    with pytest.raises(ValueError, match=f"{name} must .* got {value!r}"):
        ap.GaussianImputer(**{name: value}).fit(X)
