"""The eigensolvers, through a one-domain fit. Residuals ignore signs and rotations within ties."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import anchorpca_native as ap
from helpers import make_matrix_with_spectrum, make_rows_with_singular_values

pytestmark = pytest.mark.usefixtures("each_instruction_set")

SPECTRA = {
    "decaying": lambda p: 1 / np.arange(1, p + 1),
    "graded": lambda p: np.logspace(0, -20, p),
    "flat": lambda p: np.linspace(1.01, 1, p),
    "equal": np.ones,
    "clustered": lambda p: 1 / (1 + np.arange(p) // 5) + 1e-13 * np.arange(p)[::-1],
    "chained": lambda p: 1 + 3e-16 * np.arange(p)[::-1],
    "repeated": lambda p: np.where(np.arange(p) < 12, 3.0, 1 / np.arange(1, p + 1)),
    "low rank": lambda p: np.maximum(3.0 - np.arange(p), 0),
}


def assert_top_eigenpairs(model, covariance, values):
    V, actual_values = model.components_.T, model.explained_variance_
    atol = 40 * len(V) * np.finfo(float).eps * values.max()
    assert_allclose(V.T @ V, np.eye(len(actual_values)), atol=1e-12)
    assert_allclose(actual_values, np.sort(values)[::-1][: len(actual_values)], rtol=0, atol=atol)
    assert np.abs(covariance @ V - V * actual_values).max() <= max(atol, 1e-11 * (len(V) > 500))


def fit_pca(covariance, k):
    return ap.PCA(k).fit(ap.DomainMoments.from_covariances([covariance]))


@pytest.mark.parametrize("spectrum", SPECTRA)
@pytest.mark.parametrize("p", [1, 2, 3, 7, 8, 9, 16, 17, 33, 65, 130, 243])
def test_direct_solver_finds_the_top_eigenpairs(rng, spectrum, p):
    values = SPECTRA[spectrum](p)
    for covariance in (make_matrix_with_spectrum(rng, values), np.diag(rng.permutation(values))):
        for k in {1, (p + 2) // 3, p}:
            assert_top_eigenpairs(fit_pca(covariance, k), covariance, values)


@pytest.mark.parametrize("spectrum", SPECTRA)
def test_large_matrix_solver_finds_the_top_eigenpairs(rng, spectrum):
    values = SPECTRA[spectrum](705)
    covariance = make_matrix_with_spectrum(rng, values)
    assert_top_eigenpairs(fit_pca(covariance, 14), covariance, values)


@pytest.mark.parametrize("spectrum", SPECTRA)
def test_gram_solver_finds_the_top_eigenpairs(rng, spectrum):
    values = SPECTRA[spectrum](29)
    X = make_rows_with_singular_values(rng, (30, 101), np.sqrt(29 * values))
    assert_top_eigenpairs(ap.PCA(14).fit(ap.DomainMoments.from_data(X)), np.cov(X.T), values)


@pytest.mark.parametrize("unit", [1e-250, 1e250])
@pytest.mark.parametrize("p", [20, 705])
def test_extreme_scales_leave_the_components_unchanged(rng, unit, p):
    covariance = make_matrix_with_spectrum(rng, SPECTRA["decaying"](p))
    assert_allclose(
        fit_pca(covariance * unit, 5).components_, fit_pca(covariance, 5).components_, atol=1e-9
    )


def test_tied_directions_are_the_axes_in_order():
    assert_allclose(
        fit_pca(np.diag([1.0, 2, 2, 2, 0, 0]), 6).components_,
        np.eye(6)[[1, 2, 3, 0, 4, 5]],
        atol=1e-12,
    )
