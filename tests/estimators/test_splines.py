"""The reference's splines against SciPy. The tests of the compiled ones are in cpp/tests."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.integrate import quad_vec
from scipy.interpolate import BSpline

from anchorpca_native.reference import splines

knot_sets = st.lists(st.floats(0.01, 3), min_size=1, max_size=25).map(
    lambda gaps: np.cumsum([-4, *gaps])
)


def make_scipy_basis(knots):
    return BSpline(np.pad(knots, 3, mode="edge"), np.eye(len(knots) + 2), 3)


def compute_greville_abscissae(knots):
    return np.convolve(np.pad(knots, 2, mode="edge"), np.ones(3) / 3, mode="valid")


@given(knots=knot_sets)
def test_values_and_derivatives_match_scipy(knots):
    points = np.concatenate([knots, np.linspace(knots[0], knots[-1], 57)])
    for derivative in (0, 1):
        expected = make_scipy_basis(knots)(points, derivative)
        assert_allclose(splines.basis(knots, points, derivative), expected, atol=1e-11)


@given(knots=knot_sets)
def test_basis_is_linear_beyond_the_end_knots(knots):
    inside = make_scipy_basis(knots)
    for end, distances in ((knots[0], [-0.1, -50]), (knots[-1], [0.1, 50])):
        points = end + np.array(distances)
        line = inside(end) + np.outer(distances, inside(end, 1))
        assert_allclose(splines.basis(knots, points), line, rtol=1e-10, atol=1e-9)
        assert_allclose(splines.basis(knots, points, 1), [inside(end, 1)] * 2, atol=1e-11)


@pytest.mark.parametrize("count", [2, 3, 5, 20])
def test_roughness_matches_numerical_integration(count, rng):
    knots = np.cumsum(rng.uniform(0.05, 2, count))
    second = make_scipy_basis(knots).derivative(2)
    expected = quad_vec(lambda w: np.outer(second(w), second(w)), *knots[[0, -1]], points=knots)[0]
    assert_allclose(splines.compute_roughness_matrix(knots), expected, atol=1e-11 * expected.max())


@given(old=knot_sets, new=knot_sets)
def test_knot_transfer_preserves_linear_functions(old, new):
    line = np.column_stack([2 - 3 * compute_greville_abscissae(old), np.ones(len(old) + 2)])
    expected = np.column_stack([2 - 3 * new, np.ones(len(new))])
    assert_allclose(
        make_scipy_basis(new)(new) @ splines.transfer_to_knots(old, line, new),
        expected,
        atol=1e-8,
    )


def test_knot_transfer_evaluates_the_control_polygon(rng):
    old, curve = np.sort(rng.uniform(0, 1, 12)), rng.normal(size=(14, 1))
    new = np.sort(rng.uniform(old[0], old[-1], 7))
    expected = np.interp(
        compute_greville_abscissae(new), compute_greville_abscissae(old), curve[:, 0]
    )
    assert_allclose(splines.transfer_to_knots(old, curve, new)[:, 0], expected, atol=1e-12)
    assert_allclose(splines.transfer_to_knots(old, curve, old), curve, atol=1e-12)


def test_tied_candidates_give_distinct_knots():
    assert_array_equal(
        splines.select_distinct_knots(np.array([0, 0, 1e-9, 1, 1, 2.0]), 1.0), [0, 1, 2]
    )
    assert_array_equal(splines.select_distinct_knots(np.zeros(5), 0.0), [0, 1])
