import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import model_selection as splitters
from sklearn.decomposition import PCA
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.pipeline import make_pipeline

import anchorpca_native as ap
from anchorpca_native import reference
from helpers import (
    assert_same_results,
    make_random_domains,
    make_rows_with_singular_values,
    read_table,
)

OPTIONS = [{}, {"scale": True}, {"center": False}, {"alpha": 30.0, "scale": True, "center": False}]


def make_regression_problem(rng, n, p, responses=()):
    (X,) = make_random_domains(rng, [n], p)
    return X, X @ rng.normal(size=(p, *responses)) + rng.normal(3, 2, size=(n, *responses))


@pytest.mark.parametrize("shape", [(200, 13), (13, 13), (14, 13), (20, 150)])
@pytest.mark.parametrize("responses", [(), (1,), (30,)])
@pytest.mark.parametrize("options", OPTIONS)
def test_pcr_matches_the_reference_and_its_own_coefficients(rng, shape, responses, options):
    X, y = make_regression_problem(rng, *shape, responses)
    for k in (4, None):
        model = ap.PCR(k, **options).fit(X, y)
        assert_same_results(model, reference.pcr(X, y, k, **options), 1e-7)
        assert_allclose(model.predict(X), X @ model.coef_.T + model.intercept_, atol=1e-9)


@pytest.mark.parametrize("shape", [(200, 13), (20, 150)])
def test_pcr_matches_scikit_learn(rng, shape):
    X, y = make_regression_problem(rng, *shape)
    pipeline = make_pipeline(PCA(5, svd_solver="full"), LinearRegression()).fit(X, y)
    assert_allclose(ap.PCR(5).fit(X, y).predict(X), pipeline.predict(X))
    assert_allclose(ap.PCR(alpha=7).fit(X, y).coef_, Ridge(7).fit(X, y).coef_, atol=1e-9)


@pytest.mark.parametrize("offset", [0, 1e6])
@pytest.mark.parametrize("shape", [(200, 4), (12, 4)])
def test_collinear_columns_give_the_minimum_norm_solution(rng, shape, offset):
    base, y = make_regression_problem(rng, *shape)
    X = np.column_stack([base @ rng.normal(size=(4, 20)), np.full(len(y), 14.62)])
    expected = np.linalg.lstsq(X - X.mean(axis=0), y - y.mean(), rcond=1e-10)[0]
    model = ap.PCR().fit(X + offset, y)
    assert model.n_components_ == 4
    assert_allclose(model.coef_, expected, atol=1e-8)


@pytest.mark.usefixtures("each_instruction_set")
@pytest.mark.parametrize("shape", [(500, 30), (31, 200)])
@pytest.mark.parametrize("condition", [9e3, 1e5, 1e7])
@pytest.mark.parametrize("noise", [0, 0.1])
def test_ill_conditioned_coefficients_match_an_svd(rng, shape, condition, noise):
    X = make_rows_with_singular_values(rng, shape, np.geomspace(1, 1 / condition, 30))
    y = X @ rng.normal(size=shape[1]) + noise * rng.normal(size=shape[0])
    actual, expected = ap.PCR(30).fit(X, y).coef_path_, reference.pcr(X, y, 30).coef_path
    assert (
        np.linalg.norm(actual - expected, axis=1) <= 1e-6 * np.linalg.norm(expected, axis=1)
    ).all()


@pytest.mark.parametrize("shape", [(300, 5), (300, 70), (30, 900)])
@pytest.mark.parametrize("offset", [0, 100])
def test_float32_rounding_adds_no_rank(rng, shape, offset):
    X = (
        rng.dirichlet(np.ones(5), shape[0]) @ np.linalg.qr(rng.normal(size=(shape[1], 5)))[0].T
        + offset
    )
    y = X[:, 0] + 0.1 * rng.normal(size=len(X))
    model = ap.PCR().fit(X.astype(np.float32), y)
    assert model.n_components_ == 4
    assert_allclose(model.coef_, ap.PCR().fit(X, y).coef_, atol=1e-3)
    assert len(ap.PCRCV().fit(X.astype(np.float32), y).cv_rmse_) == 5


def test_a_large_offset_in_one_column_preserves_the_others_in_wide_data(rng):
    X, y = make_regression_problem(rng, 30, 60)
    X[:, 0] = 1.7e18 + 6e10 * np.arange(30)
    assert_allclose(ap.PCR().fit(X, y).predict(X), y, atol=1e-3)
    X[:, 0] = 1.7e18
    actual, expected = (ap.PCRCV(scale=True).fit(Z, y).cv_rmse_ for Z in (X, X[:, 1:]))
    assert_allclose(actual, expected)


def test_leave_one_out_on_collinear_data_matches_the_reference(rng):
    X, y = make_regression_problem(rng, 40, 3)
    X = np.column_stack([X, np.ones(40), X[:, 0] - X[:, 1]])
    assert_allclose(ap.PCRCV(cv=40).fit(X, y).cv_rmse_, reference.pcr_cv(X, y, cv=40).cv_rmse)


def test_tied_and_collinear_indicator_columns_predict_the_group_means(rng):
    groups = np.arange(120) % 6
    y = rng.normal(size=120)
    for X in (np.eye(6)[groups], np.repeat(np.eye(6)[groups], 30, axis=1)):
        assert_allclose(ap.PCR().fit(X, y).predict(X), (np.bincount(groups, y) / 20)[groups])


def make_bootstrap_splits(n):
    samples = np.random.default_rng(1).integers(0, n, (3, n))
    return [(rows, np.setdiff1d(np.arange(n), rows)) for rows in samples]


@pytest.mark.parametrize("shape", [(90, 11), (40, 35), (30, 80)])
@pytest.mark.parametrize("options", [*OPTIONS, {"selection": "one-se"}])
@pytest.mark.parametrize(
    "cv",
    [
        4,
        splitters.KFold(3, shuffle=True, random_state=0),
        splitters.LeaveOneOut(),
        splitters.TimeSeriesSplit(3),
        splitters.RepeatedKFold(n_splits=2, n_repeats=2, random_state=0),
        make_bootstrap_splits,
    ],
)
def test_cross_validation_matches_the_reference(rng, shape, options, cv):
    X, y = make_regression_problem(rng, *shape, (2,))
    cv = cv(len(X)) if callable(cv) else cv
    splits = cv.split(X) if hasattr(cv, "split") else cv
    expected = reference.pcr_cv(X, y, cv=splits, **options)
    assert_same_results(ap.PCRCV(cv=cv, **options).fit(X, y), expected, 1e-6)


def test_ill_conditioned_cross_validation_matches_the_reference(rng):
    X = make_rows_with_singular_values(rng, (300, 12), np.geomspace(1, 1e-7, 12))
    y = X @ np.linalg.pinv(X) @ rng.normal(size=300) + 0.01 * rng.normal(size=300)
    assert_allclose(ap.PCRCV().fit(X, y).cv_rmse_, reference.pcr_cv(X, y).cv_rmse, rtol=1e-6)


def test_integer_cv_with_groups_equals_group_k_fold(rng):
    X, y = make_regression_problem(rng, 60, 5)
    groups = np.arange(60) % 6
    expected = reference.pcr_cv(X, y, cv=splitters.GroupKFold(3).split(X, y, groups))
    for cv in (3, splitters.GroupKFold(3)):
        assert_allclose(ap.PCRCV(cv=cv).fit(X, y, groups=groups).cv_rmse_, expected.cv_rmse)


@pytest.mark.parametrize("shape", [(90, 11), (40, 35), (30, 80)])
@pytest.mark.parametrize("cv", [splitters.KFold(4), splitters.TimeSeriesSplit(3)])
def test_folds_that_lack_no_direction_use_each_count_unchanged(rng, shape, cv):
    X, y = make_regression_problem(rng, *shape)
    model = ap.PCRCV(cv=cv).fit(X, y)
    assert len(model.cv_rmse_) == ap.PCR().fit(X, y).n_components_ + 1
    for k in range(1, len(model.cv_rmse_)):
        residuals = [
            y[test] - ap.PCR(k).fit(X[train], y[train]).predict(X[test])
            for train, test in cv.split(X)
        ]
        assert_allclose(model.cv_rmse_[k], np.sqrt(np.mean(np.concatenate(residuals) ** 2)))


@pytest.mark.parametrize("encoding", ["one-hot", "drop-first", "rotated", "noisy"])
@pytest.mark.parametrize("cv", [5, splitters.GroupKFold(4), splitters.TimeSeriesSplit(4)])
@pytest.mark.filterwarnings("ignore:The groups parameter is ignored")
def test_the_selected_count_includes_site_directions_that_folds_lack(rng, encoding, cv):
    sites = np.arange(1000) // 50
    indicators = np.eye(20)[sites][:, 1 if encoding == "drop-first" else 0 :]
    signal, noise = rng.normal(size=(1000, 3)), rng.normal(size=(1000, 6))
    X = np.column_stack([indicators, 0.02 * signal, 0.002 * noise])
    if encoding == "rotated":
        X = X @ np.linalg.qr(rng.normal(size=(29, 29)))[0]
    if encoding == "noisy":
        X += 1e-4 * rng.normal(size=X.shape)
    y = signal.sum(axis=1) + 0.1 * rng.normal(size=1000)
    groups = None if cv == 5 else sites
    model = ap.PCRCV(cv=cv, selection="one-se").fit(X, y, groups=groups)
    assert model.n_components_ == 19 + 3
    assert model.score(X, y) > 0.99
    assert model.cv_rmse_[19] > 1.5
    splits = cv if cv == 5 else cv.split(X, y, groups)
    expected = reference.pcr_cv(X, y, cv=splits).cv_rmse
    assert_allclose(model.cv_rmse_[19:], expected[19:], rtol=1e-6)  # Earlier components are tied.


@pytest.mark.parametrize("scale", [False, True])
@pytest.mark.parametrize("n_signals", [3, 300])
@pytest.mark.parametrize("cv", [splitters.KFold(5), splitters.TimeSeriesSplit(4)])
def test_the_refit_is_as_accurate_as_cross_validation_reports(rng, scale, n_signals, cv):
    latents = rng.normal(size=(200, 3))
    signal = np.tile(latents, n_signals // 3) + 0.01 * rng.normal(size=(200, n_signals))
    X = np.column_stack([np.eye(20)[np.arange(200) // 10], 0.05 * signal / np.sqrt(n_signals)])
    y = latents.sum(axis=1) + 0.1 * rng.normal(size=200)
    model = ap.PCRCV(cv=cv, scale=scale).fit(X, y)
    assert np.std(y - model.predict(X)) < model.cv_rmse_[model.n_components_] < 0.15
    expected = reference.pcr_cv(X, y, cv=cv.split(X), scale=scale)
    assert model.n_components_ == expected.n_components


def test_a_trend_is_not_missing_from_a_short_fold(rng):
    X = np.column_stack([np.arange(600.0), rng.normal(size=(600, 3)) * [3, 1, 0.3]])
    y = X[:, 0] + X[:, 1] + 0.01 * rng.normal(size=600)
    cv = splitters.TimeSeriesSplit(11)
    errors = splitters.cross_val_score(ap.PCR(2), X, y, cv=cv, scoring="neg_mean_squared_error")
    assert_allclose(ap.PCRCV(cv=cv).fit(X, y).cv_rmse_[2], np.sqrt(-errors.mean()))


def test_pure_noise_can_select_zero_components(rng):
    X, y = rng.normal(size=(60, 5)), rng.normal(size=60)
    model = ap.PCRCV(selection="one-se").fit(X, y)
    assert model.n_components_ == 0
    assert_allclose(model.predict(X), y.mean())
    assert model.transform(X).shape == (60, 0)
    assert_array_equal(model.inverse_transform(model.transform(X)), np.tile(model.mean_, (60, 1)))


def test_gasoline_leave_one_out_errors_are_reproduced(data_directory, expected):
    table = read_table(data_directory / "gasoline.csv")[:50]
    model = ap.PCRCV(10, cv=splitters.LeaveOneOut()).fit(table[:, 1:], table[:, 0])
    published = expected["gasoline_first_50_rows_pcr_leave_one_out_rmse_k=1..10"]
    assert_allclose(model.cv_rmse_[1:], published, rtol=0, atol=1e-6)


@pytest.mark.parametrize("shape", [(40, 6), (5, 9)])
def test_excess_risk_matches_the_reference_and_simulation(rng, shape):
    X, coef = rng.normal(1, 1, shape) / np.arange(1, shape[1] + 1), rng.normal(size=shape[1])
    exact = ap.pcr_excess_risk(X, coef, 0.25)
    for name, curve in vars(reference.pcr_excess_risk(X, coef, 0.25)).items():
        assert_allclose(getattr(exact, name), curve, atol=1e-12, err_msg=name)
    responses = (X @ coef)[:, None] + rng.normal(0, 0.5, (len(X), 20_000))
    path = ap.PCR(center=False).fit(X, responses).coef_path_
    simulated = np.mean(((path - coef) @ X.T) ** 2, axis=(1, 2))
    assert_allclose(simulated, exact.risk[1 : len(path) + 1], rtol=0.02)
