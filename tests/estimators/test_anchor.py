import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import anchorpca_native as ap
from anchorpca_native import reference
from helpers import (
    compute_subspace_distance,
    make_diagonal_moments,
    make_random_domains,
    make_random_rotation,
    stack_domains,
)

PENALTIES = [0, 0.7, 1e18, np.inf]
seeds = st.integers(0, 2**32)


def assert_matches_reference(domains, k, **options):
    model = ap.AnchorPCA(k, **options).fit(domains)
    expected = reference.anchor_pca(domains, k, **options)
    for name, value in vars(expected).items():
        actual = getattr(model, f"{name}_")
        value = value[: len(actual)] if name == "agreement_spectrum" else value
        assert_allclose(actual, value, rtol=1e-7, atol=1e-7, err_msg=name)


@pytest.mark.usefixtures("each_instruction_set")
@pytest.mark.parametrize("penalty", PENALTIES)
@pytest.mark.parametrize(
    ("counts", "p", "k"),
    [
        ([50, 60], 1, 1),
        ([500] * 5, 10, 5),
        ([40, 300, 90], 17, 16),
        ([200, 30, 70], 64, 8),
        ([20, 25, 30], 150, 6),
        ([60] * 40, 24, 2),
    ],
)
def test_fit_matches_the_reference(rng, counts, p, k, penalty):
    assert_matches_reference(make_random_domains(rng, counts, p), k, penalty=penalty)


@pytest.mark.parametrize("penalty", [0.7, np.inf])
@pytest.mark.parametrize("p", [12, 90])
@pytest.mark.parametrize(
    "options",
    [
        {"center": False},
        {"scale": True},
        {"center": False, "scale": True},
        {"weighting": "observations"},
        {"block_tol": 0.0},
        {"block_tol": 0.4},
        {"block_tol": 2.0},
    ],
)
def test_options_match_the_reference(rng, options, p, penalty):
    assert_matches_reference(
        make_random_domains(rng, [20, 45, 30], p), 7, penalty=penalty, **options
    )


@pytest.mark.parametrize("k", [10, 20])
@pytest.mark.parametrize("penalty", ["0", "1", "10", "inf"])
def test_gas_sensor_figures_are_reproduced(expected, gas, k, penalty):
    expected = expected["gas_sources_1_to_6_scaled"][f"k={k}"]
    X, batch = gas["X"], gas["batch"]
    model = ap.AnchorPCA(k, penalty=float(penalty), scale=True)
    model.fit(X[batch <= 6], domains=batch[batch <= 6])
    ratios = model.evaluate(X, domains=batch).explained_variance_ratio
    expected_ratios = expected["explained_variance_ratio_by_batch"][f"penalty={penalty}"]
    assert_allclose(ratios, expected_ratios, rtol=0, atol=1e-8)
    assert model.block_sizes_.tolist() == expected["block_sizes"]


def test_four_dimensional_example_is_reproduced():
    covariances = ap.datasets.make_motivating_example().covariances
    projectors = [V[:, 1:] @ V[:, 1:].T for V in np.linalg.eigh(covariances)[1]]

    def compute_errors(penalty):
        model = ap.AnchorPCA(3, penalty=penalty).fit(ap.DomainMoments.from_covariances(covariances))
        residual_projector = np.eye(4) - model.components_.T @ model.components_
        return [
            np.mean([np.trace(residual_projector @ M) for M in parts])
            for parts in (covariances, projectors)
        ]

    for penalty, expected in [(0, [93.3, 243.3]), (25, [98.5, 163.4]), (np.inf, [113.8, 172.5])]:
        base, slope = compute_errors(penalty)
        assert_allclose([base, base + 150 * slope], expected, atol=0.05)
    base_difference, slope_difference = np.subtract(compute_errors(np.inf), compute_errors(25))
    assert -base_difference / slope_difference == pytest.approx(371.83, abs=0.005)


def test_tied_directions_get_equal_weights():
    model = ap.AnchorPCA(1, penalty=10).fit(make_diagonal_moments([1, 1, 1], [1, 1, 1], [3, 2, 1]))
    assert_allclose(model.components_, [[1, 0, 0]], atol=1e-12)
    assert_allclose(model.agreement_, [5 / 9])


def test_low_rank_domain_warns_and_the_fit_is_independent_of_row_order(rng):
    X, labels = stack_domains(make_random_domains(rng, [100, 3, 100], 8))
    fits = []
    for order in (np.arange(len(X)), rng.permutation(len(X))):
        with pytest.warns(ap.LowRankWarning, match="domain 1 has rank 2"):
            fits.append(ap.AnchorPCA(5).fit(X[order], domains=labels[order]).components_)
    assert_allclose(*fits, atol=1e-10)


@given(seeds)
def test_very_large_penalty_keeps_the_order_by_variance(seed):
    rotation = make_random_rotation(np.random.default_rng(seed), 4)
    moments = make_diagonal_moments([5, 9, 1, 0.1], [5, 1, 7, 0.1], rotation=rotation)
    model = ap.AnchorPCA(2, penalty=1e18).fit(moments)
    assert_allclose(np.abs(model.components_ @ rotation), np.eye(4)[:2], atol=1e-10)


@pytest.mark.parametrize("penalty", PENALTIES)
def test_one_domain_gives_pca_with_a_warning(rng, penalty):
    (X,) = make_random_domains(rng, [80], 9)
    with pytest.warns(ap.SingleDomainWarning, match="plain PCA"):
        model = ap.AnchorPCA(4, penalty=penalty).fit(X)
    assert_allclose(model.components_, reference.pca(X, 4).components, atol=1e-10)


def test_a_first_block_without_agreement_is_not_invariant():
    model = ap.AnchorPCA(1).fit(make_diagonal_moments([3, 1, 1], [1, 3, 1], [1, 1, 3]))
    assert model.invariant_dim_ == 0
    assert model.invariant_components_.shape == (0, 3)


def test_direction_outside_one_top_subspace_is_not_invariant():
    diagonals = [[5, 10, 1, 0.1]] * 49 + [[5, 0, 1, 0.1]]
    model = ap.AnchorPCA(2).fit(make_diagonal_moments(*diagonals, counts=[1000] * 50))
    assert model.block_sizes_.tolist() == [2]
    assert_allclose(model.invariant_components_, [[1, 0, 0, 0]], atol=1e-12)


def test_a_block_that_reaches_zero_includes_the_null_space():
    diagonals = [[9, 0, 0, 8, 0], [0, 9, 0, 8, 0], [0, 0, 9, 8, 0]]
    model = ap.AnchorPCA(1, block_tol=0.4).fit(make_diagonal_moments(*diagonals))
    assert model.block_sizes_.tolist() == [5]
    assert_allclose(model.components_, [[0, 0, 0, 1, 0]], atol=1e-12)


@pytest.mark.parametrize("penalty", PENALTIES)
def test_data_without_variance_give_the_axes(penalty):
    with pytest.warns(ap.LowRankWarning):
        model = ap.AnchorPCA(2, penalty=penalty).fit([np.ones((9, 3)), np.ones((2, 3))])
    assert_array_equal(model.components_, np.eye(3)[:2])
    assert_array_equal(model.explained_variance_ratio_, 0)


def test_only_a_constant_column_gets_scale_one(rng):
    domains = [
        np.column_stack([np.full(len(X), 14.62), X * 1e-12])
        for X in make_random_domains(rng, [70, 3, 91], 4)
    ]
    model = ap.AnchorPCA(2, scale=True).fit(domains)
    assert model.scale_[0] == 1
    assert_allclose(model.scale_[1:], np.vstack(domains)[:, 1:].std(axis=0, ddof=1))


@given(seeds, st.sampled_from(PENALTIES))
def test_a_common_rotation_rotates_the_components(seed, penalty):
    rng = np.random.default_rng(seed)
    domains, rotation = make_random_domains(rng, [40, 9, 60], 11), make_random_rotation(rng, 11)
    model = ap.AnchorPCA(4, penalty=penalty)
    expected = model.fit(domains).components_ @ rotation
    assert (
        compute_subspace_distance(model.fit([X @ rotation for X in domains]).components_, expected)
        < 1e-8
    )


@given(seeds, st.sampled_from(PENALTIES), st.sampled_from([1e-100, 1e-12, 1e3, 1e100]))
def test_fit_is_scale_invariant_if_the_penalty_is_rescaled(seed, penalty, unit):
    domains = make_random_domains(np.random.default_rng(seed), [40, 9, 60], 11)
    expected = ap.AnchorPCA(4, penalty=penalty).fit(domains).components_
    model = ap.AnchorPCA(4, penalty=penalty * unit**2).fit([X * unit for X in domains])
    assert_allclose(model.components_, expected, atol=1e-8)


@given(seeds, st.sampled_from(PENALTIES))
def test_fit_is_independent_of_row_and_domain_order(seed, penalty):
    rng = np.random.default_rng(seed)
    domains = make_random_domains(rng, [40, 9, 60], 11)
    X, labels = stack_domains(domains)
    order = rng.permutation(len(X))
    model = ap.AnchorPCA(4, penalty=penalty)
    expected = model.fit(domains).components_
    assert_allclose(model.fit(X[order], domains=-labels[order]).components_, expected, atol=1e-8)


def test_transform_subtracts_the_given_mean(rng):
    model = ap.AnchorPCA(3, scale=True).fit(make_random_domains(rng, [50, 50], 6))
    X = rng.normal(size=(40, 6)) + 100
    assert_allclose(model.transform(X, mean=X.mean(axis=0)).mean(axis=0), 0, atol=1e-12)
