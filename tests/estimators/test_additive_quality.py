"""Held-out error as a fraction of PCA's with as many components."""

import numpy as np
import pytest
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA

from anchorpca_native import ACA
from anchorpca_native.datasets import make_surface, make_translated_circles


def make_split(make_dataset, n_train=2000, seed=0):
    X, clean, _ = make_dataset(n_train + 2000, random_state=seed)
    return X[:n_train], X[n_train:], clean[n_train:]


def compute_error(model, X_test, X_clean):
    return np.mean((model.inverse_transform(model.transform(X_test)) - X_clean) ** 2)


def check_default_and_long_fits(widths, max_error_ratio, X_train, X_test, X_clean):
    model = ACA(widths).fit(X_train)
    default = compute_error(model, X_test, X_clean)
    assert default <= max_error_ratio * compute_error(
        PCA(model.n_components_).fit(X_train), X_test, X_clean
    )
    longer = ACA(widths, max_iter=10 * model.n_iter_, tol=0).fit(X_train)
    assert longer.n_iter_ > model.n_iter_
    assert compute_error(longer, X_test, X_clean) <= 1.15 * default
    return default


def test_surface_error_is_below_that_of_pca():
    check_default_and_long_fits(2, 0.04, *make_split(make_surface))


def test_digits_error_is_below_that_of_pca(rng):
    X_train, X_test = np.split(rng.permutation(load_digits().data), [1300])
    check_default_and_long_fits(5, 0.58, X_train, X_test, X_test)


def test_usps_error_is_below_that_of_pca(data_directory):
    with np.load(data_directory / "usps.npz") as usps:
        X, is_train = usps["X"], usps["train"]
    check_default_and_long_fits(5, 0.71, X[is_train], X[~is_train], X[~is_train])


def test_stack_halves_the_error_on_discs():
    data = make_split(make_translated_circles)
    single = check_default_and_long_fits(2, 0.23, *data)
    assert check_default_and_long_fits((2, 6), 0.07, *data) <= single / 2


@pytest.mark.parametrize("make_dataset", [make_surface, make_translated_circles])
def test_batches_come_close_to_the_full_fit(make_dataset):
    X_train, X_test, X_clean = make_split(make_dataset, 200_000)
    batched = ACA(batch_size=512, random_state=0).fit(X_train)
    assert compute_error(batched, X_test, X_clean) <= 1.1 * compute_error(
        ACA().fit(X_train), X_test, X_clean
    )


@pytest.mark.parametrize("widths", [2, (2, 6)])
def test_stream_improves_on_its_first_batch(widths):
    X_train, X_test, X_clean = make_split(make_translated_circles, 20_000)
    first, *rest = np.split(X_train, 100)
    model = ACA(widths).partial_fit(first)
    initial_error = compute_error(model, X_test, X_clean)
    for batch in rest:
        model.partial_fit(batch)
    assert model.n_samples_seen_ == 20_000
    assert compute_error(model, X_test, X_clean) <= 0.7 * initial_error


def test_batches_cover_sorted_rows():
    X_train, X_test, X_clean = make_split(make_surface, 20_000)
    X_train = X_train[np.argsort(X_train[:, 0])]
    batched = ACA(batch_size=256, random_state=0).fit(X_train)
    assert compute_error(batched, X_test, X_clean) <= 1.1 * compute_error(
        ACA().fit(X_train), X_test, X_clean
    )
