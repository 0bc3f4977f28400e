import numpy as np
import pytest
from numpy.testing import assert_allclose

import anchorpca_native as ap
from anchorpca_native import reference
from anchorpca_native.datasets import make_domains
from helpers import (
    compute_subspace_distance,
    make_diagonal_moments,
    make_random_domains,
    make_random_rotation,
)


@pytest.mark.usefixtures("each_instruction_set")
def test_statistics_match_the_published_ones_under_any_rotation(rng, data_directory, expected):
    with np.load(data_directory / "invariance_test.npz") as archive:
        covariances, counts = archive["covariances"], archive["counts"]
    published = expected["invariance_test_k=5"][:4]
    for rotation_matrix in (np.eye(10), make_random_rotation(rng, 10)):
        moments = ap.DomainMoments.from_covariances(
            rotation_matrix @ covariances @ rotation_matrix.T, counts
        )
        result = ap.find_invariant_subspace(moments, 5, assume_gaussian=True)
        assert result.dim == 2
        assert result.assumed_gaussian
        assert [(t.dim, t.df) for t in result.tests] == [(t["dim"], t["df"]) for t in published]
        statistics = [test["statistic"] for test in published]
        assert_allclose([test.statistic for test in result.tests], statistics, rtol=0, atol=1e-6)


@pytest.mark.usefixtures("each_instruction_set")
@pytest.mark.parametrize("scale", [False, True])
@pytest.mark.parametrize(
    ("counts", "n_features", "n_components"),
    [([200, 90, 400], 9, 4), ([300] * 2, 8, 6), ([99] * 6, 33, 9)],
)
def test_chi_squared_tests_match_the_reference(rng, counts, n_features, n_components, scale):
    domains = make_random_domains(rng, counts, n_features)
    result = ap.find_invariant_subspace(domains, n_components, scale=scale, n_draws=0)
    expected = reference.find_invariant_subspace(domains, n_components, scale=scale, n_draws=0)
    assert result.dim == expected.dim
    assert not result.assumed_gaussian
    assert_allclose(
        result.tests, [list(vars(t).values()) for t in expected.tests], rtol=1e-7, atol=1e-12
    )
    assert_allclose(result.kurtosis, expected.kurtosis)
    if result.dim:
        assert compute_subspace_distance(result.components, expected.components) < 1e-7


def test_gas_statistics_match_the_reference_and_reject_every_dimension(gas):
    batches = reference.split_domains(gas["X"], gas["batch"])[:6]
    result = ap.find_invariant_subspace(batches, 8, scale=True)
    expected = reference.find_invariant_subspace(batches, 8, scale=True)
    assert result.dim == 0
    assert_allclose(
        [t.statistic for t in result.tests], [t.statistic for t in expected.tests], rtol=1e-7
    )


def compute_rejection_rate(dim, samples, **options):
    results = (ap.find_invariant_subspace(s.X, 5, domains=s.domains, **options) for s in samples)
    return np.mean([result.dim < dim for result in results])


def test_bootstrap_controls_type_i_error_and_chi_squared_does_not():
    samples = [make_domains(50, random_state=seed) for seed in range(200)]
    assert compute_rejection_rate(2, samples) <= 0.1
    assert compute_rejection_rate(2, samples, n_draws=0) > 0.4


def test_a_dimension_one_too_high_is_rejected():
    samples = [make_domains(500, n_features=32, random_state=seed) for seed in range(20)]
    assert compute_rejection_rate(3, samples) >= 0.95


def test_bootstrap_p_values_match_the_reference_within_monte_carlo_error():
    sample = make_domains(80, random_state=1)
    domains = reference.split_domains(sample.X, sample.domains)
    result = ap.find_invariant_subspace(domains, 5, n_draws=400)
    expected = reference.find_invariant_subspace(domains, 5, n_draws=400)
    assert_allclose(
        [t.p_value for t in result.tests], [t.p_value for t in expected.tests], atol=0.07
    )


def test_p_values_depend_on_the_seed_but_not_on_row_or_domain_order(rng):
    sample = make_domains(80, random_state=1)
    order = rng.permutation(len(sample.X))
    original = ap.find_invariant_subspace(sample.X, 5, domains=sample.domains)
    permuted = ap.find_invariant_subspace(sample.X[order], 5, domains=-sample.domains[order])
    reseeded = ap.find_invariant_subspace(sample.X, 5, domains=sample.domains, random_state=1)
    assert_allclose(permuted.tests, original.tests, rtol=1e-6)
    assert reseeded.tests[-1].p_value != original.tests[-1].p_value


@pytest.mark.usefixtures("each_instruction_set")
def test_bootstrap_p_value_is_the_same_on_every_platform():
    domains = np.sin(np.arange(720.0) ** 2).reshape(3, 60, 4) * [4, 3, 2, 1]
    (test,) = ap.find_invariant_subspace(list(domains), 2, random_state=0).tests
    assert test.p_value == pytest.approx(0.5373304568831261, rel=1e-9)


def test_exactly_shared_directions_are_kept_and_an_orthogonal_one_is_rejected():
    moments = make_diagonal_moments([9, 8, 2, 1], [9, 8, 2, 1], [9, 2, 8, 1], counts=[100] * 3)
    result = ap.find_invariant_subspace(moments, 2, assume_gaussian=True)
    assert [test.statistic for test in result.tests] == [np.inf, pytest.approx(0, abs=1e-20)]
    assert_allclose(result.components, [[1, 0, 0, 0]], atol=1e-12)


def test_invalid_domain_errors_name_the_domain_and_cause(rng):
    valid_rows = rng.normal(size=(50, 4))
    cases = {
        "n_samples > n_features, got n_samples=4 and n_features=4": valid_rows[:4],
        r"constant column \(column 2\)": valid_rows * [1, 1, 0, 1],
        "rank 3 with n_features=4; remove collinear columns": valid_rows[:, [0, 1, 2, 2]],
        "tied eigenvalues at n_components=2": np.vstack([np.eye(4), -np.eye(4)]),
    }
    for message, invalid_rows in cases.items():
        with pytest.raises(ValueError, match=f"Domain 'b' .*{message}"):
            ap.find_invariant_subspace({"a": valid_rows, "b": invalid_rows}, 2)
    with pytest.raises(ValueError, match="row count"):
        ap.find_invariant_subspace(make_diagonal_moments([2, 1], [3, 1]), 1)
    with pytest.warns(ap.SingleDomainWarning):
        assert ap.find_invariant_subspace(valid_rows, 2).dim == 2
