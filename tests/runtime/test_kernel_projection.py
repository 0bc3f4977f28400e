import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import anchorpca_native as ap
from helpers import make_random_domains

pytestmark = pytest.mark.usefixtures("each_instruction_set")


@pytest.mark.parametrize(
    ("p", "k"),
    [
        (1, 1),
        (7, 3),
        (8, 8),
        (21, 1),
        (67, 2),
        (70, 5),
        (65, 6),
        (33, 25),
        (130, 97),
        (300, 9),
        (600, 120),
    ],
)
@pytest.mark.parametrize("scale", [False, True])
def test_projection_and_reconstruction_match_numpy(rng, p, k, scale):
    model = ap.AnchorPCA(k, scale=scale).fit(make_random_domains(rng, [k + 20] * 2, p))
    W = model.components_
    for n in [1, 7, 8, 31, 32, 33, 2100]:
        X = rng.normal(size=(n, p))
        scaled = (X - model.mean_) / model.scale_
        scores = scaled @ W.T
        assert_allclose(model.transform(X), scores, atol=1e-12)
        assert_allclose(model.transform(np.asfortranarray(X)), scores, atol=1e-12)
        X_float32 = X.astype(np.float32)
        for layout in (X_float32, np.asfortranarray(X_float32)):
            assert_allclose(model.transform(layout), scores, atol=1e-5)
        reconstructed = scores @ W * model.scale_ + model.mean_
        assert_allclose(model.inverse_transform(scores), reconstructed, atol=1e-12)
        errors = ((scaled - scores @ W) ** 2).sum(axis=1)
        assert_allclose(model.reconstruction_error(X), errors, atol=1e-11)


@pytest.mark.parametrize(("p", "k"), [(9, 1), (9, 3), (70, 3), (70, 9)])
def test_a_large_frame_of_mixed_columns_is_projected_and_checked(rng, p, k):
    X = rng.integers(0, 9, size=(10_001, p)).astype(float)
    frame = pd.DataFrame(X).astype({3: np.float32})
    model = ap.PCA(k).fit(X)
    assert_allclose(model.transform(frame), (X - model.mean_) @ model.components_.T, atol=1e-12)
    model.components_[:, 5] = 0
    frame.iloc[10_000, 5] = np.inf
    with pytest.raises(ValueError, match=r"infinity \(row 10000, column 5\)"):
        model.transform(frame)


def test_float32_stays_float32_and_is_centred_in_float64(rng):
    X = (rng.normal(size=(200, 9)) + 1e4).astype(np.float32)
    model = ap.AnchorPCA(3).fit(X, domains=np.arange(200) % 2)
    scores = model.transform(X)
    assert scores.dtype == model.inverse_transform(scores).dtype == np.float32
    assert_allclose(scores, model.transform(X.astype(np.float64)), rtol=1e-7)
