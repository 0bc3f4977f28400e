import copy
import pickle

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import scipy.stats
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import GridSearchCV, KFold, LeaveOneGroupOut, TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

import anchorpca_native as ap
from anchorpca_native import reference as ref
from containers import LAZY_MATRICES, MATRICES, to_pandas
from helpers import make_random_domains, stack_domains

X, DOMAINS = stack_domains(make_random_domains(np.random.default_rng(0), [40, 23, 37], 8))
Y = X[:, 0] - X[:, 1]


def fit_monitor(estimator=None, matrix=X, y=None, domains=DOMAINS, **options):
    estimator = ap.AnchorPCA(3, scale=True) if estimator is None else estimator
    return ap.DriftMonitor(estimator, **{"alpha": 0.1, **options}).fit(matrix, y, domains=domains)


def get_limits(monitor):
    return monitor.t2_limit_, monitor.q_limit_


@pytest.fixture(scope="module")
def monitor():
    return fit_monitor()


# The checks fit as few as 10 rows, and give no domain labels.
@pytest.mark.filterwarnings("ignore::anchorpca_native.SingleDomainWarning")
@estimator_checks.parametrize_with_checks(
    [ap.DriftMonitor(estimator, alpha=0.2, cv=2) for estimator in (ap.PCA(1), ap.AnchorPCA(1))]
)
def test_estimator_checks(estimator, check):
    check(estimator)


def test_column_names_are_checked():
    estimator = ap.DriftMonitor(ap.PCA(1), alpha=0.2)
    estimator_checks.check_dataframe_column_names_consistency("DriftMonitor", estimator)
    with pytest.raises(ValueError, match="another order"):
        estimator.fit(to_pandas(X)).evaluate({"site": to_pandas(X).iloc[:, ::-1]})


@pytest.mark.usefixtures("each_instruction_set")
@pytest.mark.parametrize(
    ("estimator", "fit_subspace"),
    [
        (ap.PCA(3), lambda rows, _: ref.pca(rows, 3)),
        (ap.PCA(3, whiten=True), lambda rows, _: ref.pca(rows, 3)),
        (ap.PCA(2, center=False), lambda rows, _: ref.pca(rows, 2, center=False)),
        (ap.PCR(3, scale=True), lambda rows, _: ref.pca(rows, 3, scale=True)),
        (
            ap.AnchorPCA(3, scale=True),
            lambda rows, labels: ref.anchor_pca(ref.split_domains(rows, labels), 3, scale=True),
        ),
    ],
)
@pytest.mark.parametrize("cv", [4, 13], ids=["merged moments", "copied rows"])
def test_limits_and_statistics_equal_the_reference(estimator, fit_subspace, cv):
    model = fit_monitor(estimator, y=Y, cv=cv, random_state=3)
    limits = ref.fit_control_limits(fit_subspace, X, DOMAINS, alpha=0.1, cv=cv, random_state=3)
    assert_allclose(get_limits(model), [limits.t2_limit, limits.q_limit], rtol=1e-8)
    expected = ref.compute_control_statistics(fit_subspace(X, DOMAINS), X, 2 * X)
    assert_allclose(model.compute_statistics(2 * X), expected, rtol=1e-8)


def test_q_is_accurate_at_any_distance_from_the_subspace(monitor):
    estimator = monitor.estimator_
    projected = estimator.inverse_transform(estimator.transform(X))
    rows = projected + (X - projected) * np.logspace(-5, 0, len(X))[:, None]
    assert_allclose(monitor.compute_statistics(rows).q, estimator.reconstruction_error(rows), 1e-9)


@pytest.mark.parametrize(
    ("estimator", "make_fixed"),
    [
        (ap.PCA(0.8), lambda fitted: ap.PCA(fitted.n_components_)),
        (ap.PCRCV(4, scale=True), lambda fitted: ap.PCR(fitted.n_components_, scale=True)),
        (ap.AnchorPCACV(3), lambda fitted: ap.AnchorPCA(3, penalty=fitted.penalty_)),
        (ap.WorstCasePCA(3), lambda _: ap.WorstCasePCA(3)),
    ],
)
def test_folds_use_the_count_and_penalty_of_the_final_fit(estimator, make_fixed):
    model = fit_monitor(estimator, y=Y)
    assert_allclose(get_limits(model), get_limits(fit_monitor(make_fixed(model.estimator_), y=Y)))
    assert not hasattr(estimator, "components_")


@pytest.mark.parametrize("degrees_of_freedom", [None, 8])
@pytest.mark.parametrize("shape", [(1000, 20), (200, 600)], ids=["tall", "wide"])
@pytest.mark.parametrize("factor_count", [0, 5])
def test_false_alarm_rate_is_near_alpha_and_a_shift_is_flagged(
    rng, degrees_of_freedom, shape, factor_count
):
    (n, p), rates = shape, []
    for _ in range(4):
        rows = rng.standard_normal((n + 400, p))
        rows += rng.standard_normal((len(rows), factor_count)) @ rng.normal(size=(factor_count, p))
        if degrees_of_freedom:
            rows *= np.sqrt(degrees_of_freedom / rng.chisquare(degrees_of_freedom, (len(rows), 1)))
        model = ap.DriftMonitor(ap.PCA(5), alpha=0.05).fit(rows[:n])
        rates.append(np.mean(model.predict(rows[n:]) == -1))
    assert 0.02 <= np.mean(rates) <= 0.08
    components = model.estimator_.components_
    shift = rng.standard_normal(p)
    shift -= shift @ components.T @ components
    report = model.evaluate([rows[n:], rows[n:] + 3 * shift])
    assert report.q_alarm_rate[1] > 0.95
    assert report.t2_alarm_rate[1] == report.t2_alarm_rate[0]
    assert report.p_value[1] < 1e-100


def test_a_shift_inside_the_subspace_raises_only_t2(monitor):
    shift = 50 * monitor.estimator_.components_[0] * monitor.estimator_.scale_
    report = monitor.evaluate([X, X + shift])
    assert report.t2_alarm_rate[1] == 1
    assert report.q_alarm_rate[1] == report.q_alarm_rate[0]


@pytest.mark.parametrize(
    "cv", [KFold(3), LeaveOneGroupOut(), TimeSeriesSplit(3), [(range(60), range(60, 100))]]
)
def test_a_splitter_keeps_held_out_rows_out_of_the_covariance(cv):
    groups = DOMAINS if isinstance(cv, LeaveOneGroupOut) else None
    statistics = [
        ref.compute_control_statistics(ref.pca(X[train], 3), X[train], X[test])
        for train, test in (cv if isinstance(cv, list) else cv.split(X, groups=groups))
    ]
    ordered = np.sort(np.hstack(statistics))
    expected = ordered[:, -((ordered.shape[1] + 1) // 20)]
    assert_allclose(get_limits(fit_monitor(ap.PCA(3), cv=cv)), expected)


def test_limits_are_independent_of_row_order_offset_and_input_form(rng, monitor):
    order = rng.permutation(len(X))
    for other in (
        fit_monitor(matrix=X[order], domains=DOMAINS[order]),
        fit_monitor(matrix=X + 1e9),
        fit_monitor(domains=iter(DOMAINS)),
        fit_monitor(
            matrix={(label, "site"): X[label == DOMAINS] for label in range(3)}, domains=None
        ),
    ):
        assert_allclose(get_limits(other), get_limits(monitor), rtol=1e-5)
    assert get_limits(fit_monitor(random_state=1)) != get_limits(monitor)


CONTAINERS = {
    **MATRICES,
    **LAZY_MATRICES,
    "csr": scipy.sparse.csr_array,
    "coo": scipy.sparse.coo_matrix,
    "dask csr": lambda rows: da.from_array(rows, (40, -1)).map_blocks(scipy.sparse.csr_array),
}


@pytest.mark.parametrize(
    ("name", "row_count"),
    # The folds of 72 rows are too small to merge as moments.
    [*((name, 100) for name in CONTAINERS), ("coo", 72), ("dask csr", 72), ("polars", 72)],
)
def test_results_are_independent_of_the_container(name, row_count):
    convert, rows = CONTAINERS[name], np.where(np.abs(X) > 2, X, 0)[-row_count:]
    options = {"domains": DOMAINS[-row_count:], "cv": 4}
    matrix, expected = convert(rows), fit_monitor(matrix=rows, **options)
    model = fit_monitor(matrix=matrix, **options)
    assert_allclose(get_limits(model), get_limits(expected))
    assert_array_equal(np.asarray(model.predict(matrix)), expected.predict(rows))
    pd.testing.assert_frame_equal(
        model.evaluate(matrix, domains=options["domains"]).to_frame(),
        expected.evaluate(rows, domains=options["domains"]).to_frame(),
    )


def test_dask_columns_serve_as_labels_and_responses_and_results_stay_lazy():
    frame = dd.from_pandas(pd.DataFrame(X).assign(site=DOMAINS, y=Y), npartitions=3)
    features = frame[list(range(8))]
    model = fit_monitor(ap.PCR(3), features, frame.y, frame.site, cv=2)
    expected = fit_monitor(ap.PCR(3), y=Y, cv=2)
    assert_allclose(get_limits(model), get_limits(expected))
    for result in (*model.compute_statistics(features), model.predict(features)):
        assert isinstance(result, da.Array)
    assert_allclose(model.decision_function(features).compute(), expected.decision_function(X))


def test_float32_rows_give_the_statistics_of_their_values(monitor):
    rows = X.astype(np.float32)
    expected = monitor.compute_statistics(rows.astype(np.float64))
    assert_allclose(monitor.compute_statistics(rows), expected, rtol=1e-12)
    assert_allclose(get_limits(fit_monitor(matrix=rows)), get_limits(monitor), rtol=1e-3)


def test_single_precision_noise_raises_no_q_alarm(rng):
    rows = (rng.normal(size=(3000, 3)) @ rng.normal(size=(3, 40))).astype(np.float32)
    model = ap.DriftMonitor(ap.PCA(3, precision="single")).fit(rows[:2000])
    assert model.estimator_.precision_ == "single"
    report = model.evaluate([rows[2000:], rows[2000:] + 0.01])
    assert_array_equal(report.q_alarm_rate, [0, 1])


@pytest.mark.parametrize("offset", [0, 1e9])
@pytest.mark.parametrize("n_components", [3, 5, None])
def test_rounding_noise_raises_no_alarm_but_a_new_direction_does(rng, n_components, offset):
    loadings = rng.normal(size=(3, 6))
    rows = rng.normal(size=(3000, 3)) @ loadings + offset
    model = ap.DriftMonitor(ap.PCA(n_components), alpha=0.05).fit(rows[:1000])
    report = model.evaluate(rows[1000:])
    assert report.q_alarm_rate[0] == 0
    assert 0.01 < report.t2_alarm_rate[0] < 0.04
    for direction in np.linalg.svd(loadings)[2][3:]:
        assert (model.predict(rows[1000:] + 0.01 * direction) == -1).all()


def test_report_counts_the_alarms_and_gives_a_binomial_p_value(monitor):
    rows = X * np.array([0.5, 1.5, 3])[DOMAINS, None]
    report = monitor.evaluate(rows, domains=np.array(["c", "a", "b"])[DOMAINS])
    t2, q = monitor.compute_statistics(rows)
    assert report.domain.tolist() == ["a", "b", "c"]
    for index, label in enumerate([1, 2, 0]):
        mask = label == DOMAINS
        is_alarm = monitor.predict(rows[mask]) == -1
        assert report.rows[index] == mask.sum()
        assert report.t2_alarm_rate[index] == np.mean(t2[mask] > monitor.t2_limit_)
        assert report.q_alarm_rate[index] == np.mean(q[mask] > monitor.q_limit_)
        assert report.alarm_rate[index] == is_alarm.mean()
        expected = scipy.stats.binomtest(is_alarm.sum(), mask.sum(), 0.1, "greater").pvalue
        assert report.p_value[index] == pytest.approx(expected, rel=1e-9, abs=0)


def test_report_shows_labels_as_text(monitor):
    report = monitor.evaluate({"<b>$x$</b>": X, "two\nlines": X})
    assert "<td>&lt;b&gt;$x$&lt;/b&gt;</td>" in report._repr_html_()
    assert len(repr(report).splitlines()) == 3


def test_domains_are_routed_through_a_pipeline_under_grid_search():
    def compute_mean_score(pipeline, rows, y=None):
        return pipeline.score_samples(rows).mean()

    with sklearn.config_context(enable_metadata_routing=True):
        step = ap.DriftMonitor(ap.AnchorPCA(3), alpha=0.1)
        pipeline = make_pipeline(ap.DomainCenterer(), step).fit(X, domains=DOMAINS)
        predictions = pipeline.predict(X, domains=DOMAINS)
        grid = {"estimator__n_components": [2, 3]}
        cv = KFold(2, shuffle=True, random_state=0)
        search = GridSearchCV(step, grid, scoring=compute_mean_score, cv=cv, error_score="raise")
        search.fit(X, domains=DOMAINS)
    centered = ap.DomainCenterer().fit_transform(X, domains=DOMAINS)
    assert_array_equal(predictions, fit_monitor(ap.AnchorPCA(3), centered).predict(centered))
    assert_array_equal(search.best_estimator_.estimator_.domains_, range(3))


def test_a_warning_of_the_estimator_is_given_once():
    with pytest.warns(ap.SingleDomainWarning) as records:
        fit_monitor(domains=None)
    assert len(records) == 1


def test_set_params_after_fit_and_pickling_change_no_output(monitor):
    model = pickle.loads(pickle.dumps(monitor)).set_params(estimator=None, alpha=0.9, cv=None)
    assert repr(model.evaluate(2 * X)) == repr(monitor.evaluate(2 * X))


@pytest.mark.parametrize(("alpha", "min_row_count"), [(0.1, 19), (0.05, 39), (0.03, 66)])
def test_too_few_rows_for_the_quantile_raise(alpha, min_row_count):
    model = ap.DriftMonitor(ap.PCA(2), alpha=alpha).fit(X[:min_row_count])
    with pytest.raises(ValueError, match=f"at least {min_row_count} held-out rows"):
        model.fit(X[: min_row_count - 1])


@pytest.mark.parametrize(
    ("parameters", "arguments", "error", "message"),
    [
        ({"estimator": ap.SIR()}, {}, TypeError, "estimator must be .* got SIR"),
        ({"alpha": 1}, {}, ValueError, "alpha must be between 0 and 1"),
        ({"alpha": "0.1"}, {}, TypeError, "alpha must be a number"),
        ({"cv": 1}, {}, ValueError, "cv must be at least 2"),
        ({"cv": 101}, {}, ValueError, "cv=101 must not exceed n_samples=100"),
        ({"cv": "forward"}, {}, TypeError, "cv must be an integer"),
        ({"random_state": -1}, {}, ValueError, "random_state=-1"),
        ({"estimator": ap.PCR()}, {}, ValueError, "requires y to be passed"),
        ({}, {"X": ap.DomainMoments.from_data(X)}, TypeError, "cannot be a DomainMoments"),
        ({}, {"domains": np.r_[DOMAINS[2:], 9, 9]}, ValueError, r"Fold \d: Domain 9"),
        ({}, {"X": np.where(X[77, 2] == X, np.nan, X)}, ValueError, "row 77, column 2"),
        ({"estimator": ap.PCA()}, {"X": np.eye(100)}, ValueError, "80 rows for n_components=100"),
    ],
)
@pytest.mark.filterwarnings("ignore::anchorpca_native.LowRankWarning")
def test_bad_input_raises_and_leaves_the_fit_unchanged(
    monitor, parameters, arguments, error, message
):
    model = copy.copy(monitor).set_params(**parameters)
    with pytest.raises(error, match=message):
        model.fit(**{"X": X, "domains": DOMAINS, **arguments})
    assert model.estimator_ is monitor.estimator_
    assert get_limits(model) == get_limits(monitor)


def test_bad_new_rows_raise_with_their_location(monitor):
    with pytest.raises(ValueError, match=r"Domain 'b': Input X contains NaN \(row 0, column 0"):
        monitor.evaluate({"a": X, "b": X * np.nan})
    with pytest.raises(ValueError, match=r"scores contains a value above 1e150 .*row 0"):
        fit_monitor(matrix=X * 1e-9).predict(X * 1e145)
    with pytest.raises(TypeError, match="DriftMonitor takes one matrix"):
        monitor.predict([X, X])


def test_gas_batch_10_raises_alarms_and_batch_9_does_not(gas):
    rows, batch = gas["X"], gas["batch"]
    model = fit_monitor(
        ap.AnchorPCA(20, scale=True), rows[batch <= 6], None, batch[batch <= 6], alpha=0.01
    )
    report = model.evaluate(rows[batch >= 9], domains=batch[batch >= 9])
    assert report.alarm_rate == pytest.approx([0.002, 0.054], abs=0.0005)


@pytest.fixture
def graded_rows(rng):
    return rng.normal(size=(900, 8)) * np.arange(8, 0, -1)


def compute_alarm_rate(estimator, X, new_rows):
    return np.mean(ap.DriftMonitor(estimator).fit(X).predict(new_rows) == -1)


@pytest.mark.parametrize(("time_step", "n_components"), [(0, 3), (1e12, 4)])
@pytest.mark.parametrize(("column", "factor"), [(7, 30), (0, 5)])
def test_timestamp_column_masks_no_alarms(graded_rows, time_step, n_components, column, factor):
    times = 1.7e18 + time_step * np.arange(900)
    drifted = graded_rows * np.where(np.arange(8) == column, factor, 1)
    expected = compute_alarm_rate(ap.PCA(3), graded_rows, drifted)
    rate = compute_alarm_rate(
        ap.PCA(n_components), np.c_[graded_rows, times], np.c_[drifted, times]
    )
    assert expected > 0.3
    assert rate == pytest.approx(expected, abs=0.06)


def test_trimmed_rows_do_not_raise_the_limits(graded_rows):
    X = np.r_[graded_rows, 50 * graded_rows[:10]]
    assert compute_alarm_rate(ap.PCA(2, trim_outliers=True), X, 5 * graded_rows) > 0.99


@pytest.mark.parametrize("n_components", [8, 9])
@pytest.mark.parametrize("offset", [0, 100])
def test_rounding_to_float32_raises_no_alarms(graded_rows, n_components, offset):
    X = np.c_[graded_rows, graded_rows[:, 0] + graded_rows[:, 1]] + offset
    assert compute_alarm_rate(ap.PCA(n_components), X, X.astype(np.float32)) < 0.02
    assert (
        compute_alarm_rate(ap.PCA(n_components), X, (X + 1e-3 * np.eye(9)[8]).astype(np.float32))
        == 1
    )
