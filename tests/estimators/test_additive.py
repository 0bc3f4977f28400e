"""`ACA` as an estimator: its properties, its input, and its results on degenerate data."""

import copy
import pickle
import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import subspace_angles
from sklearn.decomposition import PCA
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.utils import estimator_checks
from threadpoolctl import threadpool_limits

from anchorpca_native import ACA
from anchorpca_native.datasets import make_surface, make_translated_circles

MODES = {
    "full": {"n_components": 2},
    "batches": {"n_components": 2, "batch_size": 64, "random_state": 0},
    "stack": {"n_components": (2, 3)},
    "stack-in-batches": {"n_components": (2, 3), "batch_size": 64, "random_state": 0},
}
each_mode = pytest.mark.parametrize("options", MODES.values(), ids=MODES)


@pytest.fixture
def X():
    return make_surface(400, random_state=0).X


def reconstruct(model, X):
    return model.inverse_transform(model.transform(X))


def assert_same_state(model, other):
    np.testing.assert_equal(vars(model), vars(other))


@estimator_checks.parametrize_with_checks([ACA(), ACA(batch_size=8), ACA((1, 2))])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore:X (does not have valid|has) feature names")
@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_dataframe_column_names_consistency,
        estimator_checks.check_get_feature_names_out_error,
        estimator_checks.check_transformer_get_feature_names_out_pandas,
        estimator_checks.check_set_output_transform_pandas,
    ],
)
def test_data_frame_checks(check):
    check("ACA", ACA())


@pytest.mark.parametrize("smoothing", [1e9, 1e30, np.inf])
def test_very_large_smoothing_gives_the_principal_subspace(smoothing):
    X = make_translated_circles(500, random_state=0).X
    model = ACA(4, smoothing=smoothing).fit(X)
    principal = PCA(4, svd_solver="full").fit(X).components_
    for tangents in model.tangents(model.transform(X[:5])):
        assert subspace_angles(tangents.T, principal.T).max() < 1e-6


@each_mode
@pytest.mark.parametrize("factor", [1000, 1e-100, 1e100])
def test_reconstruction_is_scale_equivariant(options, factor, X):
    expected = reconstruct(ACA(**options).fit(X), X)
    scaled = reconstruct(ACA(**options).fit(factor * X), factor * X)
    assert_allclose(scaled / factor, expected, atol=1e-7)


def test_large_offset_leaves_latents_unchanged(X):
    assert_allclose(ACA().fit_transform(X + 1e8), ACA().fit_transform(X), atol=1e-5)


def test_row_order_does_not_matter(X, rng):
    assert_allclose(ACA().fit(rng.permutation(X)).transform(X), ACA().fit_transform(X), atol=1e-8)


@each_mode
def test_results_are_bit_identical_at_any_thread_count(options):
    X = make_translated_circles(4500, random_state=0).X
    results = []
    for threads in (1, 2, 3):
        with threadpool_limits(threads, user_api="openmp"):
            model = ACA(**options, max_iter=3, tol=0).fit(X).partial_fit(X[:2100])
            results.append((vars(model), model.transform(X), model.score(X)))
    np.testing.assert_equal(results[1:], results[:2])


def test_random_state_determines_the_batches(X):
    first, second = (ACA(batch_size=64, random_state=seed).fit(X) for seed in (0, 1))
    assert first.loss_curve_ != second.loss_curve_


@each_mode
def test_containers_and_dtypes_give_the_same_fit(options):
    X = (100 * make_translated_circles(300, size=11, random_state=0).X[:, 40:61]).round()
    expected = ACA(**options).fit_transform(X)
    read_only = X.copy()
    read_only.flags.writeable = False
    frame = pd.DataFrame(X).astype({0: np.float32, 3: int})
    strided = np.repeat(X, 2, axis=1)[:, ::2]
    for container in (X.tolist(), X.astype(int), np.asfortranarray(X), strided, read_only, frame):
        assert_allclose(ACA(**options).fit_transform(container), expected, atol=1e-6)
    float32_model = ACA(**options).fit(X.astype(np.float32))
    Z = float32_model.transform(X.astype(np.float32))
    assert Z.dtype == float32_model.inverse_transform(Z).dtype == np.float32
    assert_allclose(Z, expected, atol=1e-3)


@each_mode
def test_errors_and_score_follow_from_the_reconstruction(options, X):
    model = ACA(**options).fit(X[:300])
    errors = np.sum((X - reconstruct(model, X)) ** 2, axis=1)
    assert_allclose(model.reconstruction_error(X), errors, rtol=1e-9)
    assert model.score(X) == pytest.approx(1 - errors.sum() / np.sum((X - model.mean_) ** 2))


@each_mode
def test_tangents_are_the_derivatives_of_the_reconstruction(options, X):
    model = ACA(**options).fit(X)
    Z = 1.5 * model.transform(X[:40])
    for j, step in enumerate(1e-6 * np.eye(2)):
        finite_difference = (
            model.inverse_transform(Z + step) - model.inverse_transform(Z - step)
        ) / 2e-6
        assert_allclose(model.tangents(Z)[:, j], finite_difference, atol=1e-6)


def test_curves_add_up_to_the_manifold(X):
    model = ACA().fit(X)
    points, values = model.curves(7)
    assert_allclose(model.mean_ + values.sum(axis=0), model.inverse_transform(points.T))
    assert_allclose(points[0, [0, -1]], model.layers_[0]["knots"][[0, 19]])
    assert_array_equal(model.curves(points[1])[1][1], values[1])


def test_curves_of_each_layer_have_its_sizes():
    model = ACA((2, 4)).fit(make_translated_circles(200, random_state=0).X)
    assert model.curves(5, layer=0)[1].shape == (2, 5, 4)
    assert model.curves(5)[1].shape == (4, 5, 256)
    with pytest.raises(ValueError, match="layer"):
        model.curves(layer=2)


def test_refinement_never_increases_the_loss(X):
    losses = ACA((2, 3), tol=0, max_iter=30).fit(X).loss_curve_
    assert np.all(np.diff(losses) <= 0)
    assert losses[-1] < losses[0]


def test_search_by_score_prefers_curves_to_a_plane(X):
    search = GridSearchCV(ACA(), {"smoothing": [1e3, 1e-4]}, cv=2).fit(X)
    assert search.best_params_ == {"smoothing": 1e-4}


def test_pickle_holds_plain_arrays_and_no_rows():
    small, large = (make_surface(n, random_state=0).X for n in (200, 20_000))
    model = ACA((2, 3), max_iter=3, tol=0).fit(large)
    stored = pickle.dumps(model)
    assert len(stored) < len(pickle.dumps(ACA((2, 3), max_iter=3, tol=0).fit(small))) + 50
    assert all(type(array) is np.ndarray for layer in model.layers_ for array in layer.values())
    assert_same_state(pickle.loads(stored).partial_fit(small), model.partial_fit(small))


def test_parameters_set_after_fitting_do_not_change_the_latents(X):
    model = ACA().fit(X)
    expected = model.transform(X)
    assert_array_equal(model.set_params(latent_penalty=5, n_components=1).transform(X), expected)


def test_columns_are_named_and_checked(X):
    frame = pd.DataFrame(X, columns=list("abc"))
    model = ACA().set_output(transform="pandas").fit(frame)
    assert list(model.transform(frame).columns) == ["aca0", "aca1"]
    assert model.inverse_transform(model.transform(frame)).shape == (400, 3)
    for method in (model.transform, model.score, model.reconstruction_error, model.partial_fit):
        with pytest.raises(ValueError, match="order"):
            method(frame[list("cba")])


def make_degenerate_datasets():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 4))
    return {
        "two rows": X[:2],
        "three rows": X[:3],
        "fewer rows than knots": X[:11],
        "repeated rows": np.tile(X[:4], (50, 1)),
        "one row repeated": np.tile(X[0], (100, 1)),
        "constant columns": X * [1, 0, 1, 0] + 14.62,
        "a line": np.outer(X[:, 0], [1, 2, 3, 4]),
        "binary": (X > 0).astype(float),
        "nearly all zero": X * (np.arange(200) < 3)[:, None],
        "an outlier": np.vstack([X, np.full(4, 1e9)]),
        "mixed units": X * [1e12, 1, 1e-12, 1],
    }


@each_mode
@pytest.mark.parametrize(
    "extra", [{}, {"smoothing": 0, "latent_penalty": 0}], ids=["default", "unregularized"]
)
@pytest.mark.parametrize("X", make_degenerate_datasets().values(), ids=make_degenerate_datasets())
def test_degenerate_data_give_finite_results(X, extra, options):
    model = ACA(**options, **extra, max_iter=8, tol=0).fit(X)
    if "batch_size" not in options and not extra:
        squares = np.linalg.svd(X - X.mean(axis=0), compute_uv=False) ** 2
        max_error = squares[2:].sum() + 0.01 * squares.sum() + 1e-20  # PCA's, and the penalty's.
        assert model.reconstruction_error(X).sum() <= max_error
    for rows in (X, X[:1], X + 1):
        Z = model.partial_fit(rows).transform(X)
        for values in (Z, model.inverse_transform(Z), model.tangents(Z), model.loss_curve_):
            assert np.isfinite(values).all()


def test_latent_without_variance_gets_a_zero_curve():
    X = make_degenerate_datasets()["a line"]
    model = ACA(3).fit(X)
    assert_array_equal(model.transform(X + 1)[:, 1:], 0)
    assert_array_equal(model.curves()[1][1:], 0)
    assert model.score(X) > 0.999


def test_batches_find_a_direction_that_few_rows_have(rng):
    X = np.outer(rng.normal(size=50_000), [1, 0, 0])
    X[777, 1] = 300
    model = ACA(batch_size=256, random_state=0).fit(X)
    assert np.all(model.layers_[0]["scales"] > 0)


def test_stream_recovers_from_a_first_batch_without_variance(X):
    model = ACA().partial_fit(np.ones((5, 3))).partial_fit(X)
    assert_array_equal(model.transform(X), ACA().fit_transform(X))


@each_mode
@pytest.mark.parametrize("distance", [1e3, 1e30, 1e140])
def test_rows_far_outside_are_reconstructed_no_worse_than_by_the_mean(distance, options, X):
    model = ACA(**options).fit(X)
    far = distance * X
    assert np.isfinite(reconstruct(model, far)).all()
    assert model.score(far) > 0


@each_mode
@pytest.mark.parametrize(
    ("value", "cause"), [(np.nan, "NaN"), (np.inf, "inf"), (1e200, "overflow")]
)
def test_invalid_value_is_located_and_leaves_the_model_unchanged(value, cause, options, X):
    model = ACA(**options).fit(X)
    before = copy.deepcopy(model)
    X[321, 2] = value
    for method in (model.fit, model.partial_fit, model.transform, model.score):
        with pytest.raises(ValueError, match=cause) as raised:
            method(X)
        assert re.search(r"row 321\b.*column 2\b", str(raised.value))
    for method in (model.inverse_transform, model.tangents):
        with pytest.raises(ValueError, match=cause):
            method(X[:, 1:])
    assert_same_state(model, before)


@pytest.mark.parametrize(
    "options",
    [
        *({"n_components": value} for value in (0, 4, 1.5, True, None, (), (3, 2), (1, 4), "2")),
        *({"smoothing": value} for value in (-1, np.nan, "auto")),
        *({"latent_penalty": value} for value in (-1, np.inf)),
        *({"n_knots": value} for value in (1, 2.5)),
        {"batch_size": 0},
        {"max_iter": 0},
        {"tol": -1},
    ],
    ids=str,
)
def test_error_names_the_invalid_parameter(options, X):
    model = ACA(**options)
    with pytest.raises((ValueError, TypeError), match=next(iter(options))):
        model.fit(X)
    with pytest.raises(NotFittedError):
        model.transform(X)


def test_invalid_shapes_raise_value_error(X):
    with pytest.raises(ValueError, match="1 sample"):
        ACA().partial_fit(X[:1])
    with pytest.raises(ValueError, match="below the minimum"):
        ACA().fit(X * 1e-170)
    model = ACA().fit(X)
    for method in (model.inverse_transform, model.tangents):
        with pytest.raises(ValueError, match=r"3 columns.*2 components"):
            method(X)
    with pytest.raises(ValueError, match="n_components"):
        model.set_params(n_components=3).partial_fit(X)


def test_inconsistent_layer_arrays_raise_value_error(X):
    model = ACA().fit(X)
    layer = model.layers_[0]
    for name, array in layer.items():
        model.layers_ = [{**layer, name: array[:-1]}]
        with pytest.raises(ValueError, match="inconsistent shapes"):
            model.transform(X)


def test_oversized_fit_raises_memory_error(X):
    with pytest.raises(MemoryError):
        ACA(n_knots=10**7).fit(X)


@each_mode
def test_reaching_max_iter_warns(options, X):
    with pytest.warns(ConvergenceWarning, match="max_iter=1"):
        model = ACA(**options, max_iter=1).fit(X)
    assert model.n_iter_ == len(model.loss_curve_) == 1


def test_verbose_shows_each_stage_and_changes_nothing(X, capsys):
    options = MODES["stack-in-batches"]
    silent_model = ACA(**options).fit(X)
    assert capsys.readouterr() == ("", "")
    assert ACA(**options, verbose=True).fit(X).loss_curve_ == silent_model.loss_curve_
    stderr = capsys.readouterr().err
    assert all(word in stderr for word in ("layer", "refinement", "batches", "loss="))


@pytest.mark.parametrize("options", [{}, {"batch_size": 200, "random_state": 0}])
def test_nearly_linear_data_are_reconstructed_as_well_as_by_pca(rng, options):
    X = rng.normal(size=(4000, 2)) @ rng.normal(size=(2, 10)) + 1e-3 * rng.normal(size=(4000, 10))
    model = ACA(2, **options).fit(X[:3000]).partial_fit(X[:500])
    X_test, models = X[3000:], (model, PCA(2).fit(X[:3000]))
    errors = [np.mean((m.inverse_transform(m.transform(X_test)) - X_test) ** 2) for m in models]
    assert errors[0] < 1.02 * errors[1]
    residual_ratio = 1 - PCA(2).fit(X[:3000]).explained_variance_ratio_.sum()
    assert model.latent_penalty_ == pytest.approx(residual_ratio, rel=0.15)
