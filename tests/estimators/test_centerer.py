import copy
import datetime
import pickle

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import sklearn
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from sklearn.model_selection import GridSearchCV, KFold, LeaveOneGroupOut, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks
from threadpoolctl import threadpool_limits

import anchorpca_native as ap
from anchorpca_native import reference as ref
from containers import CATEGORICALS, LAZY_MATRICES, MATRICES, VECTORS, to_pandas
from helpers import assert_same_results, make_random_domains, stack_domains

X, DOMAINS = stack_domains(make_random_domains(np.random.default_rng(0), [30, 11, 19], 5))
ORDER = np.random.default_rng(1).permutation(len(X))
X, DOMAINS = X[ORDER], DOMAINS[ORDER]
EXPECTED = ref.center_domains(ref.fit_domain_means(X, DOMAINS), X, DOMAINS)
IS_SEEN = DOMAINS < 2

without_labels = pytest.mark.filterwarnings("ignore::anchorpca_native.SingleDomainWarning")


def fit_seen_domains(**options):
    return ap.DomainCenterer(**options).fit(X[IS_SEEN], domains=DOMAINS[IS_SEEN])


@without_labels
@estimator_checks.parametrize_with_checks(
    [ap.DomainCenterer(), ap.DomainCenterer(unseen="estimate")]
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.usefixtures("each_instruction_set")
@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int16])
@pytest.mark.parametrize("shape", [(700, 1), (700, 8), (2100, 19), (9, 300)])
def test_result_equals_the_reference_in_every_memory_layout(rng, dtype, shape):
    labels = np.arange(shape[0]) % 3
    rows = (rng.normal(size=shape) * 9 + 100 * labels[:, None]).astype(dtype)
    fit = ref.fit_domain_means(rows, labels)
    expected = ref.center_domains(fit, rows, labels)
    is_float32 = dtype == np.float32
    reversed_view, strided_view = rows[::-1].copy()[::-1], np.repeat(rows, 2, axis=1)[:, ::2]
    for matrix in (rows, np.asfortranarray(rows), reversed_view, strided_view):
        model = ap.DomainCenterer()
        result = model.fit_transform(matrix, domains=labels)
        assert_same_results(model, fit, 1e-12)
        assert result.dtype == (np.float32 if is_float32 else np.float64)
        assert_allclose(result, expected, rtol=6e-8 if is_float32 else 1e-12)
        assert_allclose(model.inverse_transform(result, domains=labels), rows, atol=2e-5)


def test_result_is_bit_identical_at_any_thread_count(rng):
    rows, labels = rng.normal(size=(70_000, 9)), rng.integers(300, size=70_000)
    result = ap.DomainCenterer().fit_transform(rows, domains=labels)
    with threadpool_limits(1):
        assert_array_equal(ap.DomainCenterer().fit_transform(rows, domains=labels), result)
    means = ref.fit_domain_means(result, labels).domain_means
    assert_allclose(means - rows.mean(axis=0), 0, atol=1e-14)


SPARSE = {"csr": scipy.sparse.csr_array, "csc": scipy.sparse.csc_matrix}


@pytest.mark.parametrize("convert", (MATRICES | SPARSE).values(), ids=MATRICES | SPARSE)
def test_result_is_independent_of_the_container_of_x(convert):
    assert_allclose(ap.DomainCenterer().fit_transform(convert(X), domains=DOMAINS), EXPECTED)


@pytest.mark.parametrize("convert", (VECTORS | CATEGORICALS).values(), ids=VECTORS | CATEGORICALS)
def test_labels_match_across_containers(convert):
    labels = np.array(["b", "c", "a"])[DOMAINS]
    model = ap.DomainCenterer().fit(X, domains=labels)
    assert_allclose(model.transform(X, domains=convert(labels)), EXPECTED)


def test_a_date_matches_its_midnight():
    dates = [datetime.date(2024, 1, 1 + index) for index in DOMAINS]
    model = ap.DomainCenterer().fit(X, domains=dates).partial_fit(X, domains=pd.to_datetime(dates))
    assert_array_equal(model.domain_counts_, [60, 22, 38])
    assert_allclose(model.transform(X, domains=pd.to_datetime(dates)), EXPECTED)


def test_a_dict_of_matrices_and_moments_give_the_same_fit():
    matrices = {label: X[label == DOMAINS] for label in range(3)}
    for source in (matrices, ap.DomainMoments.from_data(matrices)):
        assert_allclose(ap.DomainCenterer().fit(source).transform(X, domains=DOMAINS), EXPECTED)
    with pytest.raises(ValueError, match="counts are None"):
        ap.DomainCenterer().fit(ap.DomainMoments.from_covariances([np.eye(2)]))


@pytest.mark.parametrize("convert", LAZY_MATRICES.values(), ids=LAZY_MATRICES)
def test_dask_input_gives_a_lazy_result(convert):
    matrix, model = convert(X), ap.DomainCenterer()
    result = model.fit_transform(matrix, domains=DOMAINS)
    assert isinstance(result, da.Array)
    assert_allclose(result.compute(), EXPECTED)
    assert_allclose(model.inverse_transform(result, domains=DOMAINS).compute(), X)


def test_an_unseen_domain_is_estimated_over_all_dask_blocks():
    frame = dd.from_pandas(pd.DataFrame(X).assign(site=DOMAINS), npartitions=4)
    model = fit_seen_domains(unseen="estimate")
    result = model.transform(frame[list(range(5))], domains=frame.site)
    assert_allclose(result.compute(), model.transform(X, domains=DOMAINS))
    with pytest.raises(ValueError, match=r"Block \d: domains has the label 2"):
        fit_seen_domains().transform(frame[list(range(5))], domains=frame.site).compute()


def test_pandas_output_keeps_the_index_and_the_column_names():
    frame = to_pandas(X).set_axis(ORDER)
    result = (
        ap.DomainCenterer().set_output(transform="pandas").fit_transform(frame, domains=DOMAINS)
    )
    pd.testing.assert_frame_equal(result, to_pandas(EXPECTED).set_axis(ORDER))


def test_partial_fit_registers_a_domain_and_keeps_the_training_mean():
    model = fit_seen_domains()
    fit = ref.fit_domain_means(X[IS_SEEN], DOMAINS[IS_SEEN])
    mean = model.mean_.copy()
    for rows in np.array_split(X[~IS_SEEN], 4):
        model.partial_fit(rows, domains=[2] * len(rows))
    assert_array_equal(model.mean_, mean)
    assert_array_equal(model.domain_counts_, [30, 11, 19])
    assert_allclose(model.transform(X, domains=DOMAINS), ref.center_domains(fit, X, DOMAINS))


def test_streamed_means_stay_exact_under_a_large_offset(rng):
    deviations = rng.integers(-1000, 1000, size=(300, 1, 4)) / 1024
    model = ap.DomainCenterer().fit(np.zeros((2, 4)), domains=["old", "old"])
    for row in deviations:
        model.partial_fit(row + 2.0**40, domains=["new"])
    assert_array_equal(model.domain_means_[0], deviations.mean(axis=0)[0] + 2.0**40)


def test_unseen_estimate_uses_the_transformed_rows_and_stores_nothing():
    model = fit_seen_domains(unseen="estimate")
    stored, fit = pickle.dumps(model), ref.fit_domain_means(X[IS_SEEN], DOMAINS[IS_SEEN])
    expected = ref.center_domains(fit, X[:40], DOMAINS[:40])
    assert_allclose(model.transform(X[:40], domains=DOMAINS[:40]), expected)
    with pytest.warns(ap.SingleDomainWarning, match="one unseen domain") as records:
        assert_allclose(model.transform(X), X - X.mean(axis=0) + fit.mean)
    assert records[0].filename == __file__
    assert pickle.dumps(model) == stored


def test_set_params_after_fit_changes_no_output():
    with pytest.raises(ValueError, match="label 2, which is not registered"):
        fit_seen_domains().set_params(unseen="estimate").transform(X, domains=DOMAINS)


def replace_value(matrix, value):
    matrix = matrix.copy()
    matrix[41, 4] = value
    return matrix


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.transform(X[:1], domains=["new"]), "domain 'new' has 1 sample"),
        (lambda m: m.inverse_transform(X, domains=DOMAINS), "label 2, which is not registered"),
        (lambda m: m.inverse_transform(X), "inverse_transform got domains=None"),
        (lambda m: m.partial_fit(X), "partial_fit got domains=None"),
        (lambda m: m.partial_fit(X[:, :4], domains=DOMAINS), "X has 4 features"),
        (lambda m: m.partial_fit({5: X[:, :4]}), "X has 4 features"),
        (lambda m: m.partial_fit(replace_value(X, np.nan), domains=DOMAINS), "NaN .row 41"),
        (lambda m: m.transform(X, domains=DOMAINS[1:]), "59 labels, but X has 60"),
        (lambda m: m.transform(replace_value(X, np.nan), domains=[0] * 60), "row 41, column 4"),
        (lambda m: m.transform(replace_value(X, 1e200), domains=[0] * 60), "above 1e150"),
        (lambda m: copy.copy(m).set_params(unseen="skip").fit(X), "unseen must be one of"),
    ],
)
def test_bad_input_raises_and_leaves_the_estimator_unchanged(call, message):
    model = fit_seen_domains(unseen="estimate")
    state = copy.deepcopy(vars(model))
    with pytest.raises(ValueError, match=message):
        call(model)
    assert_equal(vars(model), state)


def test_float32_overflow_raises():
    model = ap.DomainCenterer().fit([[-2e38], [2e38]], domains=["low", "high"])
    with pytest.raises(ValueError, match=r"overflows float32 .*row 1, column 0"):
        model.transform(np.float32([[0], [2e38]]), domains=["low", "low"])


def test_a_pipeline_without_routing_names_the_setting():
    pipeline = make_pipeline(ap.DomainCenterer(), ap.PCR())
    pipeline.fit(X, X[:, 0], domaincenterer__domains=DOMAINS)
    with pytest.raises(ValueError, match="enable_metadata_routing=True"):
        pipeline.predict(X)


def test_domains_are_routed_through_every_pipeline_method():
    y = EXPECTED @ np.arange(5)
    with sklearn.config_context(enable_metadata_routing=True):
        regression = make_pipeline(ap.DomainCenterer(), ap.PCR()).fit(X, y, domains=DOMAINS)
        assert_allclose(regression.predict(X, domains=DOMAINS), y)
        scores = regression.transform(X, domains=DOMAINS)
        assert_allclose(regression.inverse_transform(scores, domains=DOMAINS), X)
        reduction = make_pipeline(ap.DomainCenterer(), ap.AnchorPCA(2))
        scores = reduction.fit_transform(X, domains=DOMAINS)
    assert_allclose(scores, ap.AnchorPCA(2).fit_transform(EXPECTED, domains=DOMAINS))


def test_domains_are_routed_through_cross_validation():
    y = EXPECTED @ np.arange(5)
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(ap.DomainCenterer(unseen="estimate"), ap.PCR())
        metadata = {"domains": DOMAINS, "groups": DOMAINS}
        scores = cross_val_score(pipeline, X, y, cv=LeaveOneGroupOut(), params=metadata)
        search = GridSearchCV(pipeline, {"pcr__n_components": [5]}, cv=KFold(2))
        search.fit(X, y, domains=DOMAINS)
    assert_allclose(scores, 1)
    centered = ref.center_domains(ref.fit_domain_means(X[30:], DOMAINS[30:]), X, DOMAINS)
    expected = ap.PCR().fit(centered[30:], y[30:]).score(centered[:30], y[:30])
    assert search.cv_results_["split0_test_score"][0] == pytest.approx(expected)


def test_own_means_lower_the_accuracy_on_gas_batches(gas):
    rows, batch, is_source = gas["X"], gas["batch"], gas["batch"] <= 6

    def compute_accuracy(source_scores, transform_batch):
        classifier = KNeighborsClassifier(5, algorithm="kd_tree").fit(
            source_scores, gas["gas"][is_source]
        )
        masks = [batch == label for label in range(7, 11)]
        return np.mean([classifier.score(transform_batch(m), gas["gas"][m]) for m in masks])

    model = ap.AnchorPCA(20, scale=True)
    scores = model.fit_transform(rows[is_source], domains=batch[is_source])
    plain = compute_accuracy(scores, lambda m: model.transform(rows[m]))
    own = compute_accuracy(scores, lambda m: model.transform(rows[m], mean=rows[m].mean(axis=0)))
    centerer = ap.DomainCenterer(unseen="estimate").fit(rows[is_source], domains=batch[is_source])
    centered = centerer.transform(rows, domains=batch)
    scores = model.fit_transform(centered[is_source], domains=batch[is_source])
    all_centered = compute_accuracy(scores, lambda m: model.transform(centered[m]))
    assert [plain, own, all_centered] == pytest.approx([0.70, 0.50, 0.48], abs=0.005)


@pytest.mark.parametrize("seed", range(8))
def test_feature_that_is_constant_within_domains_becomes_exactly_constant(seed):
    constants, labels = np.random.default_rng(seed).normal(size=4), np.arange(120) % 4
    X = np.column_stack([np.arange(120), (constants - constants[:3].mean())[labels]])
    centerer = ap.DomainCenterer(unseen="estimate").fit(X[labels < 3], domains=labels[labels < 3])
    assert set(centerer.transform(X, domains=labels)[:, 1]) == {centerer.mean_[1]}
