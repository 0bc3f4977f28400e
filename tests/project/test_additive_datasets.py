import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from anchorpca_native.datasets import make_surface, make_translated_circles


def test_surface_follows_its_formula():
    X, clean, latents = make_surface(5000, random_state=0)
    u, v = latents.T
    assert_allclose(clean.T, [2 * u, 1.5 * v, 0.6 * (np.sin(3 * u) + np.cos(3 * v))], atol=1e-15)
    assert_allclose([latents.min(), latents.max()], [-1, 1], atol=0.01)
    assert np.std(X - clean) == pytest.approx(0.05, rel=0.03)


def test_discs_have_a_logistic_edge_around_their_centres():
    X, clean, centers = make_translated_circles(500, random_state=0)
    rows, columns = np.mgrid[:16, :16]
    distance = np.hypot(rows - centers[7, 0], columns - centers[7, 1])
    assert_allclose(clean[7].reshape(16, 16), 1 / (1 + np.exp((distance - 3.5) / 0.7)), atol=1e-15)
    assert_allclose([centers.min(), centers.max()], [4.5, 10.5], atol=0.05)
    assert np.std(X - clean) == pytest.approx(0.1, rel=0.02)


@pytest.mark.parametrize("make_dataset", [make_surface, make_translated_circles])
def test_seed_fixes_the_sample(make_dataset):
    assert_array_equal(make_dataset(5, random_state=3).X, make_dataset(5, random_state=3).X)
    assert not np.array_equal(make_dataset(5, random_state=3).X, make_dataset(5, random_state=4).X)


@pytest.mark.parametrize(
    ("make_dataset", "options", "cause"),
    [
        (make_surface, {"n_samples": 0}, "n_samples"),
        (make_surface, {"noise": -1}, "noise"),
        (make_surface, {"noise": np.nan}, "noise must be finite"),
        (make_translated_circles, {"size": 10}, "size must exceed"),
        (make_translated_circles, {"edge_width": 0}, "edge_width"),
    ],
)
def test_errors_name_the_invalid_parameter(make_dataset, options, cause):
    with pytest.raises(ValueError, match=cause):
        make_dataset(**options)
