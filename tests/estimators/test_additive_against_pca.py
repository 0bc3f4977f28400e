"""`ACA` is no worse than PCA: on its training rows, on small samples and on ordered streams."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from anchorpca_native import ACA, PCA
from anchorpca_native.datasets import make_surface

MODES = {
    "full": {"n_components": 2},
    "minibatch": {"n_components": 2, "batch_size": 64, "random_state": 0},
    "stack": {"n_components": (2, 3)},
    "stack-minibatch": {"n_components": (2, 3), "batch_size": 64, "random_state": 0},
}


def compute_error_ratio(model, X_train, X_test=None):
    X_test = X_train if X_test is None else X_test
    pca = PCA(model.n_components_).fit(X_train)
    return model.reconstruction_error(X_test).mean() / pca.reconstruction_error(X_test).mean()


def load_gas(data_directory, *, standardize):
    with np.load(data_directory / "gas_sensor_drift.npz") as archive:
        X = archive["X"]
    return (X - X.mean(axis=0)) / X.std(axis=0) if standardize else X


def make_difficult_datasets():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 5))
    return {
        "gaussian": X * [5, 4, 1, 1, 1],
        "cauchy": rng.standard_cauchy(X.shape),
        "lognormal": np.exp(2 * X),
        "outlier": np.vstack([X, np.full(5, 1e4)]),
        "nearly planar": X * [1, 1, 1e-6, 1e-6, 1e-6],
        "few rows": X[:7],
    }


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("options", MODES.values(), ids=MODES)
@pytest.mark.parametrize(
    "regularization", [{}, {"smoothing": 0}, {"smoothing": np.inf}, {"latent_penalty": 5}], ids=str
)
@pytest.mark.parametrize("X", make_difficult_datasets().values(), ids=make_difficult_datasets())
@pytest.mark.filterwarnings("ignore::anchorpca_native.OutlierWarning")
def test_training_error_is_at_most_that_of_pca(X, regularization, options):
    model = ACA(**options, **regularization, max_iter=20).fit(X)
    assert compute_error_ratio(model, X) <= 1 + 1e-9


@pytest.mark.parametrize("scale", [1e4, 1e8, 1e10])
def test_dominant_column_does_not_hide_the_curvature_of_the_others(scale, rng):
    X = np.c_[make_surface(2000, random_state=0).X, scale * rng.normal(size=2000)]
    assert compute_error_ratio(ACA(3).fit(X), X) < 0.5


@pytest.mark.parametrize(("standardize", "n_components"), [(False, 20), (True, 5)])
def test_transform_finds_the_latents_of_training_outliers(
    standardize, n_components, data_directory
):
    X = load_gas(data_directory, standardize=standardize)[::3]
    model = ACA(n_components).fit(X)
    assert compute_error_ratio(model, X) < 0.3
    del model.layers_[0]["principal_axes"]  # Disables the restart from principal scores.
    assert compute_error_ratio(model, X) > 1


@pytest.mark.parametrize("n_components", [3, (3, 3)])
def test_as_many_latents_as_features_reconstruct_exactly(n_components):
    X = make_surface(200, random_state=0).X
    model = ACA(n_components).fit(X)
    assert_allclose(model.inverse_transform(model.transform(X)), X, rtol=0, atol=1e-12)


@pytest.mark.parametrize("n_components", [10, 20])
@pytest.mark.parametrize("is_grouped", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_small_sample_of_spectra_is_not_overfitted(seed, is_grouped, n_components, data_directory):
    with np.load(data_directory / "corn.npz") as archive:
        X, samples = archive["X"], archive["sample"]
    groups = samples if is_grouped else np.arange(len(X))
    labels = np.random.default_rng(seed).permutation(np.unique(groups))
    is_test = np.isin(groups, labels[: len(labels) // 4])
    model = ACA(n_components).fit(X[~is_test])
    assert compute_error_ratio(model, X[~is_test], X[is_test]) <= 1.05


def test_small_sample_of_a_surface_is_not_oversmoothed():
    X_train, X_test = np.split(make_surface(1040, random_state=0).X, [40])
    assert compute_error_ratio(ACA(2).fit(X_train), X_train, X_test) < 0.2


@pytest.mark.parametrize("n_components", [2, 5, (2, 5)])
@pytest.mark.parametrize("chunk_count", [10, 50])
def test_stream_in_time_order_is_better_than_pca(chunk_count, n_components, data_directory):
    X = load_gas(data_directory, standardize=True)
    model = ACA(n_components)
    for chunk in np.array_split(X, chunk_count):
        model.partial_fit(chunk)
    assert compute_error_ratio(model, X) <= 1
    assert model.score(X) >= PCA(model.n_components_).fit(X).explained_variance_ratio_.sum()


def test_stream_sorted_by_a_feature_retains_its_first_rows():
    X = make_surface(6000, random_state=0).X
    X = X[np.argsort(X[:, 0])]
    model = ACA(2)
    for chunk in np.split(X, 6):
        model.partial_fit(chunk)
    assert compute_error_ratio(model, X) < 1
    assert compute_error_ratio(model, X, X[:1000]) < 1
