"""The gas sensor results that the authors of Anchor PCA publish, reproduced to 1e-8."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import anchorpca_native as ap


@pytest.fixture(scope="module")
def gas_moments(gas):
    return ap.DomainMoments.from_data(gas["X"], gas["batch"])


def fit_anchor_pca(moments, batches, n_components, two_e_lambda):
    """Fit with the paper's penalty, which is 2 * len(batches) * `penalty`."""
    model = ap.AnchorPCA(n_components, penalty=two_e_lambda / (2 * len(batches)), scale=True)
    return model.fit(moments.select(batches))


def test_explained_variance_of_each_batch_matches_the_paper(data_directory, gas_moments):
    table = pd.read_csv(data_directory / "paper/selected_ev_by_batch.csv")
    actual = pd.Series(np.nan, table.index)
    for (last_batch, k, two_e_lambda), rows in table.groupby(
        ["last_source_batch", "k", "method_two_e_lambda"]
    ):
        model = fit_anchor_pca(gas_moments, list(range(1, last_batch + 1)), k, two_e_lambda)
        actual[rows.index] = [100 * model.score(gas_moments.select([b])) for b in rows["batch"]]
    assert len(table) == 540
    assert_allclose(actual, table["percent_explained_variance"], rtol=0, atol=1e-8)


def test_cross_validation_scores_match_the_paper(data_directory, gas_moments):
    table = pd.read_csv(data_directory / "paper/penalty_validation_folds.csv")
    actual = pd.Series(np.nan, table.index)
    for (last_batch, k), rows in table.groupby(["last_source_batch", "k"]):
        # Each fold trains on last_batch - 1 batches.
        penalties = np.unique(rows["two_e_lambda"]) / (2 * (last_batch - 1))
        model = ap.AnchorPCACV(k, penalties=penalties, scale=True)
        model.fit(gas_moments.select(list(range(1, last_batch + 1))))
        fold_indices = rows["heldout_source_batch"] - 1
        actual[rows.index] = model.cv_scores_[rows["candidate_order"], fold_indices]
    assert len(table) == 891
    assert_allclose(actual, table["heldout_total_ev_fraction"], rtol=0, atol=1e-8)


@pytest.mark.parametrize(
    ("model", "expected"),
    [(ap.AnchorPCA(softness=0.5), 82.96), (ap.AnchorPCACV(selection="one-se"), 82.11)],
    ids=repr,
)
def test_mean_target_score_over_the_18_settings_of_the_paper(gas_moments, model, expected):
    """`expected` is from the NumPy reference. The paper's own selection gives 80.0."""
    batches = list(range(1, 11))
    scores = [
        model.set_params(n_components=k, scale=True)
        .fit(gas_moments.select(batches[:end]))
        .score(gas_moments.select(batches[end:]))
        for end in range(3, 9)
        for k in (10, 20, 30)
    ]
    assert 100 * np.mean(scores) == pytest.approx(expected, abs=0.005)
