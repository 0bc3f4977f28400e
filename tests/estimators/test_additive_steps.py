"""Additive component analysis against the reference. Single steps are tested in cpp/tests."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from anchorpca_native import ACA
from anchorpca_native.reference import additive as ref
from anchorpca_native.reference import splines

SETTINGS = ref.Settings()


def make_curved_data(rng, n, d, m):
    latents = rng.normal(size=(n, m)) * np.linspace(1, 0.5, m)
    nonlinear_terms = np.sin(latents @ rng.normal(size=(m, d)) / np.sqrt(m))
    return 5 + latents @ rng.normal(size=(m, d)) + nonlinear_terms + rng.normal(0, 0.1, (n, d))


def pack_layer(layer):
    return {
        "mean": layer.mean,
        "scales": layer.scales,
        "knots": np.concatenate(layer.knots),
        "knot_counts": np.array([len(knots) for knots in layer.knots]),
        "coefficients": np.vstack(layer.coefficients),
    }


def make_initial_state(rng, n, d, m):
    """Rows, their principal scores, and a layer with knots on those and random curves."""
    X = make_curved_data(rng, n, d, m)
    U, s, _ = np.linalg.svd(X - X.mean(axis=0), full_matrices=False)
    latents = U[:, :m] * s[:m]
    knots = [splines.compute_quantiles(w, 6 + j) for j, w in enumerate(latents.T)]
    coefficients = [rng.normal(size=(len(t) + 2, d)) for t in knots]
    return X, latents, ref.Layer(X[0], knots, coefficients, latents.std(axis=0))


def assert_same_layers(actual, expected_layers, atol):
    for layer, expected in zip(actual, expected_layers, strict=True):
        for name, values in pack_layer(expected).items():
            assert_allclose(pack_layer(layer)[name], values, rtol=0, atol=atol, err_msg=name)


def test_reference_backfitting_converges_to_the_joint_solution(rng):
    X, latents, layer = make_initial_state(rng, 300, 5, 3)
    solved = ref.solve_all_curves(X, latents, layer.knots, layer.scales, SETTINGS.smoothing)
    for _ in range(250):
        layer = ref.run_backfitting_step(layer, X, latents, SETTINGS.smoothing)
    for j, knots in enumerate(layer.knots):
        # The paper's step leaves each curve's constant free; the joint solve gives it mean zero.
        mean = splines.basis(knots, latents[:, j]).mean(axis=0) @ layer.coefficients[j]
        assert_allclose(layer.coefficients[j] - mean, solved.coefficients[j], atol=1e-7)
    assert_allclose(ref.decode([layer], latents), ref.decode([solved], latents), atol=1e-7)


@pytest.mark.parametrize(
    ("n", "d", "widths"),
    [(300, 3, (1,)), (2100, 40, (3,)), (400, 37, (9,)), (400, 40, (2, 5)), (400, 9, (1, 3, 4))],
)
def test_whole_fit_matches_the_reference(n, d, widths, rng):
    X, X_test = np.split(make_curved_data(rng, n + 50, d, widths[-1]), [n])
    model = ACA(widths, max_iter=5, tol=0).fit(X)
    penalty = ref.scale_latent_penalty(X, widths[-1], 0.01)
    layers, losses = ref.fit(X, widths, ref.Settings(latent_penalty=penalty, max_iter=5, tol=0))
    assert_allclose(model.loss_curve_, losses, rtol=1e-7)
    assert_same_layers(ref.from_arrays(model.layers_), layers, 1e-5)

    layers = ref.from_arrays(model.layers_)
    Z, expected = model.transform(X_test), ref.transform(layers, X_test, penalty)
    # A few rows amplify rounding error by 1e8, so the reference itself is not reproducible there.
    is_stable = (
        np.abs(ref.transform(layers, X_test * (1 + 1e-13), penalty) - expected).max(axis=1) < 1e-7
    )
    assert np.count_nonzero(~is_stable) <= 2
    assert_allclose(Z[is_stable], expected[is_stable], atol=1e-6)
    assert_allclose(model.inverse_transform(3 * Z), ref.decode(layers, 3 * Z), atol=1e-9)
    assert_allclose(model.tangents(3 * Z), ref.tangents(layers, 3 * Z), atol=1e-9)


@pytest.mark.parametrize("rows", [1, 10, 200])
@pytest.mark.parametrize("widths", [(2,), (2, 4)])
def test_batch_step_matches_the_reference(widths, rows, rng):
    first, batch = np.split(make_curved_data(rng, 300 + rows, 12, 4), [300])
    model = ACA(widths).partial_fit(first)
    layers = ref.from_arrays(model.layers_)
    settings = SETTINGS._replace(latent_penalty=model.latent_penalty_)
    expected = ref.batch_step(layers, batch, rows / (300 + rows), settings)
    assert_same_layers(ref.from_arrays(model.partial_fit(batch).layers_), expected, 1e-6)


@pytest.mark.parametrize("widths", [(2,), (2, 4)])
def test_update_after_drift_matches_the_reference(widths, rng, monkeypatch):
    X = make_curved_data(rng, 700, 12, 4)
    first, batch = np.split(X[np.argsort(X[:, 0])], [501])
    model = ACA(widths).partial_fit(first)
    layers = ref.from_arrays(model.layers_)
    latents = model.transform(batch)
    assert ref.detect_drift(latents, layers[0].scales)
    # Encoding is ill-conditioned far from the training rows, so both updates get the same latents.
    monkeypatch.setattr(ref, "transform", lambda *_: latents)
    settings = SETTINGS._replace(latent_penalty=model.latent_penalty_)
    expected = ref.batch_step(layers, batch, len(batch) / len(X), settings)
    assert_same_layers(ref.from_arrays(model.partial_fit(batch).layers_), expected, 1e-6)
    assert_allclose(model.mean_, X.mean(axis=0))
