import pickle

import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

import anchorpca_native as ap
from helpers import make_random_domains, stack_domains

MULTI_DOMAIN = [ap.AnchorPCA, ap.AnchorPCACV, ap.WorstCasePCA]
LINEAR = [*MULTI_DOMAIN, ap.PCA, ap.PCR, ap.PCRCV, ap.SIR, ap.SAVE, ap.DirectionalRegression]

# The checks give no domain labels, and use responses with two classes.
expected_warnings = pytest.mark.filterwarnings(
    "ignore::anchorpca_native.SingleDomainWarning", "ignore::anchorpca_native.LowRankWarning"
)


class AnchorPCACVWithoutCvParameter(ap.AnchorPCACV):
    """The weight checks set any `cv` parameter to row splits, but this one splits domains."""

    def __init__(self):
        super().__init__()


@expected_warnings
@estimator_checks.parametrize_with_checks(
    [estimator() for estimator in LINEAR]
    + [ap.AnchorPCA(penalty=1.0, scale=True), ap.PCA(solver="alternating")]
)
def test_estimator_checks(estimator, check):
    if isinstance(estimator, ap.AnchorPCACV) and "weight_equivalence" in check.func.__name__:
        estimator = AnchorPCACVWithoutCvParameter()
    check(estimator)


@expected_warnings
@pytest.mark.filterwarnings(
    "ignore:X does not have valid feature names", "ignore:X has feature names"
)
@pytest.mark.parametrize("estimator", [*LINEAR, ap.DomainCenterer, ap.GaussianImputer])
@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_dataframe_column_names_consistency,
        estimator_checks.check_get_feature_names_out_error,
        estimator_checks.check_transformer_get_feature_names_out_pandas,
        estimator_checks.check_set_output_transform_pandas,
        estimator_checks.check_global_set_output_transform_polars,
    ],
)
def test_data_frame_checks(estimator, check):
    check(estimator.__name__, estimator())


@pytest.mark.parametrize("estimator", MULTI_DOMAIN)
def test_domains_are_routed_through_a_pipeline_under_grid_search(rng, estimator):
    X, labels = stack_domains(make_random_domains(rng, [40] * 6, 8))
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(StandardScaler(), estimator())
        grid = {f"{estimator.__name__.lower()}__n_components": [2, 3]}
        search = GridSearchCV(pipeline, grid, cv=GroupKFold(3), error_score="raise")
        search.fit(X, groups=labels, domains=labels)
        regression = make_pipeline(estimator(), LinearRegression()).fit(X, X[:, 0], domains=labels)
    train, test = next(GroupKFold(3).split(X, groups=labels))
    scaler = StandardScaler().fit(X[train])
    model = estimator(2).fit(scaler.transform(X[train]), domains=labels[train])
    score = model.score(scaler.transform(X[test]), domains=labels[test])
    assert search.cv_results_["split0_test_score"][0] == pytest.approx(score)
    assert_array_equal(regression[0].domains_, range(6))


def test_routed_pipeline_scores_aca_and_passes_groups_to_pcrcv(rng):
    X, labels = stack_domains(make_random_domains(rng, [40] * 6, 8))
    with sklearn.config_context(enable_metadata_routing=True):
        assert make_pipeline(ap.ACA()).fit(X).score(X) == ap.ACA().fit(X).score(X)
        pipeline = make_pipeline(ap.PCRCV()).fit(X, X[:, 0], groups=labels)
    assert_array_equal(pipeline[0].cv_rmse_, ap.PCRCV().fit(X, X[:, 0], groups=labels).cv_rmse_)


def test_without_routing_a_search_warns_that_scores_have_no_labels(rng):
    X, labels = stack_domains(make_random_domains(rng, [40] * 6, 8))
    with pytest.warns(ap.SingleDomainWarning, match="enable_metadata_routing"):
        GridSearchCV(ap.AnchorPCA(), {"penalty": [0, 1]}, cv=2).fit(X, domains=labels)


@pytest.mark.parametrize("estimator", LINEAR)
def test_a_pickle_holds_no_rows_and_no_square_matrix(rng, estimator):
    X, labels = stack_domains(make_random_domains(rng, [400] * 3, 200))
    model = estimator(2).fit(
        X, X[:, 0], **({"domains": labels} if estimator in MULTI_DOMAIN else {})
    )
    stored = pickle.dumps(model)
    assert len(stored) < 16 * 200 * 8
    assert b"anchorpca_native._core" not in stored
    assert_array_equal(pickle.loads(stored).transform(X), model.transform(X))


def test_a_mean_given_as_a_series_is_checked_by_name(rng):
    X, labels = stack_domains(make_random_domains(rng, [20] * 2, 3))
    frame = pd.DataFrame(X, columns=list("abc"))
    model = ap.AnchorPCA().fit(frame, domains=labels)
    assert_allclose(model.transform(frame, mean=frame.mean()).mean(axis=0), 0, atol=1e-12)
    with pytest.raises(ValueError, match="another order"):
        model.transform(frame, mean=frame.mean()[::-1])
