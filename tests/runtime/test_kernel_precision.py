"""The float32 products of the scatter and the projection, and their thread independence."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from threadpoolctl import threadpool_limits

from anchorpca_native import _core
from anchorpca_native._input.groups import check_groups
from anchorpca_native._input.matrix import check_training_matrix

pytestmark = pytest.mark.usefixtures("each_instruction_set")

TRANSFORMS = {
    "gaussian": lambda X: X,
    "offset": lambda X: X + 1e4,
    "outlying_first_rows": lambda X: X + 1e4 * (np.arange(len(X)) < 16)[:, None],
    "drift": lambda X: X + np.linspace(0, 100, len(X))[:, None],
    "mixed_units": lambda X: X * np.logspace(-6, 6, X.shape[1]),
    "collinear": lambda X: X[:, :1] + 1e-3 * X,
    "binary": lambda X: 0.3 * (X > 0),
    "rare_ones": lambda X: 1.0 * (X > 2.5),
    "heavy_tails": lambda X: np.exp(2 * X),
}
LAYOUTS = {
    "c": np.ascontiguousarray,
    "fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "reversed": lambda X: X[:, ::-1].copy()[:, ::-1],
}


def accumulate(X, precision, domains=None):
    groups = check_groups([X] if domains is None else X, domains)
    return _core.accumulate(groups.blocks, precision=precision)


def measure_scatter_error(actual, expected):
    deviations = np.sqrt(np.diag(expected.storage[2:]))
    difference = np.abs(actual.storage[2:] - expected.storage[2:])
    return (difference / np.outer(deviations, deviations)).max()


def project(X, components, mean, precision):
    blocks = check_training_matrix(X).blocks
    return _core.project(blocks, components, mean, np.empty(0), False, precision=precision)


@pytest.mark.parametrize("kind", TRANSFORMS)
@pytest.mark.parametrize("shape", [(3000, 5), (9000, 37), (1500, 270)])
def test_relative_error_bounds_the_single_precision_scatter(rng, kind, shape):
    X = TRANSFORMS[kind](rng.standard_normal(shape)).astype(np.float32)
    (single,), (double,) = accumulate(X, "single"), accumulate(X, "double")
    assert double.relative_error == 0
    assert 0 < measure_scatter_error(single, double) <= single.relative_error < 1e-4
    assert_allclose(single.storage[0], double.storage[0], rtol=1e-13, atol=1e-13 * X.std())


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int16])
def test_single_precision_scatter_is_independent_of_the_layout(rng, layout, dtype):
    X = (100 * rng.standard_normal((701, 43))).astype(dtype)
    (actual,), (expected,) = accumulate(LAYOUTS[layout](X), "single"), accumulate(X, "single")
    assert_array_equal(actual.storage, expected.storage)


@pytest.mark.parametrize(
    ("dtype", "shape", "is_single"),
    [
        (np.float32, (500, 64), True),
        (np.uint8, (500, 64), True),
        (np.float64, (500, 64), False),
        (np.int32, (500, 64), False),
        (np.float32, (500, 4), False),
        (np.float32, (50, 64), False),
    ],
)
def test_auto_selects_single_by_dtype_and_shape(rng, dtype, shape, is_single):
    (moments,) = accumulate(rng.uniform(0, 200, shape).astype(dtype), "auto")
    assert (moments.relative_error > 0) == is_single


@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_values_near_the_float32_limits_are_recomputed_in_double(rng, scale):
    X = rng.standard_normal((500, 40)).astype(np.float32)
    X[:, 7] *= scale
    (single,), (double,) = accumulate(X, "single"), accumulate(X, "double")
    assert single.relative_error == 0
    assert_array_equal(single.storage, double.storage)


def test_combine_keeps_the_largest_relative_error(rng):
    X = rng.standard_normal((500, 40))
    (single,), (double,) = accumulate(X, "single"), accumulate(X, "double")
    assert _core.combine_each([[double, single]])[0].relative_error == single.relative_error > 0


@pytest.mark.parametrize("precision", ["single", "double"])
@pytest.mark.parametrize("shape", [(9000, 130), (1300, 301)])
def test_moments_are_bit_identical_at_any_thread_count(rng, precision, shape):
    X = rng.standard_normal(shape).astype(np.float32)
    domains = rng.choice(3, len(X), p=[0.6, 0.39, 0.01])
    results = []
    original_limit = _core.limit_threads(64)
    try:
        for thread_count in (1, 2, 3, 16, 64):
            with threadpool_limits(thread_count, user_api="openmp"):
                results.append(accumulate(X, precision, domains))
    finally:
        _core.limit_threads(original_limit)
    for worker_count in (16, 64):  # A CPU quota cannot reduce these counts.
        _core.start_task_recording(worker_count)
        try:
            results.append(accumulate(X, precision, domains))
        finally:
            loops = _core.stop_task_recording()
        assert max(map(len, loops)) > 3
    for result in results[1:]:
        for actual, expected in zip(result, results[0], strict=True):
            assert_array_equal(actual.storage, expected.storage)
            assert actual.relative_error == expected.relative_error


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("p", "k"), [(21, 1), (7, 3), (43, 9), (300, 50)])
@pytest.mark.parametrize(("precision", "tolerance"), [("auto", 2e-6), ("double", 1e-13)])
def test_projection_keeps_the_low_bits_of_the_mean(rng, layout, p, k, precision, tolerance):
    X = (rng.standard_normal((333, p)) + 1e4).astype(np.float32)
    components, mean = rng.standard_normal((k, p)), X.mean(axis=0, dtype=np.float64)
    expected = (X - mean) @ components.T
    actual = project(LAYOUTS[layout](X), components, mean, precision)
    assert_allclose(actual, expected, rtol=0, atol=tolerance * np.abs(expected).max())


@pytest.mark.parametrize("scale", [1e-42, 5e37])
def test_projection_near_the_float32_limits_uses_double(rng, scale):
    X = (scale * rng.standard_normal((200, 40))).astype(np.float32)
    arguments = X, rng.standard_normal((9, 40)), np.zeros(40)
    assert_array_equal(project(*arguments, "single"), project(*arguments, "double"))


def test_single_precision_reconstruction_matches_double(rng):
    scores = rng.standard_normal((200, 9)).astype(np.float32)
    components, mean = rng.standard_normal((9, 45)), rng.standard_normal(45) + 1e4
    blocks = check_training_matrix(scores).blocks
    actual = _core.reconstruct(blocks, components, mean, np.empty(0), False, precision="single")
    assert 0 < np.abs(actual - (scores @ components + mean)).max() < 1e-5


def test_single_precision_reports_the_index_of_nan(rng):
    X = rng.standard_normal((200, 40)).astype(np.float32)
    X[150, 3] = np.nan
    for call in (
        lambda: accumulate(X, "single"),
        lambda: project(X, np.zeros((9, 40)), np.zeros(40), "single"),
    ):
        with pytest.raises(_core.InputFault, match="NaN") as error:
            call()
        assert (error.value.row, error.value.column) == (150, 3)


def test_unknown_precision_is_named_in_the_error():
    with pytest.raises(ValueError, match=r"precision must be .* got 'half'"):
        accumulate(np.eye(3), "half")
