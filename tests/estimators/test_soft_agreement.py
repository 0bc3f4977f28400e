"""`softness`: projector weights that fall smoothly around each domain's k-th eigenvalue."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from threadpoolctl import threadpool_limits

import anchorpca_native as ap
from anchorpca_native import reference
from anchorpca_native._input.groups import check_groups
from anchorpca_native._moments import compute_moments
from helpers import (
    assert_same_results,
    compute_subspace_distance,
    make_diagonal_moments,
    make_random_domains,
    make_random_rotation,
    stack_domains,
)


def compute_soft_weights(variances, k, softness, rotation=None):
    """The weights of one spectrum, which are the agreements of two equal domains."""
    moments = make_diagonal_moments(variances, variances, rotation=rotation)
    return ap.AnchorPCA(k, softness=softness).fit(moments).agreement_spectrum_


@pytest.mark.parametrize(
    "options",
    [
        {"softness": 0.5},
        {"softness": 0.2, "penalty": 0.7, "weighting": "observations"},
        {"softness": 3, "scale": True, "center": False},
        {"softness": 0.5, "block_tol": 0.2},
    ],
    ids=str,
)
@pytest.mark.parametrize(
    ("counts", "p", "k"),
    [([50, 60], 1, 1), ([500] * 5, 10, 5), ([200, 30, 70], 64, 8), ([20, 25, 30], 150, 6)],
)
def test_soft_fit_matches_the_reference(rng, counts, p, k, options):
    domains = make_random_domains(rng, counts, p)
    model = ap.AnchorPCA(k, **options).fit(domains)
    expected = reference.anchor_pca(domains, k, **options)
    assert_same_results(model, expected, 1e-7, skip=["agreement_spectrum"])
    spectrum = model.agreement_spectrum_
    assert_allclose(spectrum, expected.agreement_spectrum[: len(spectrum)], atol=1e-10)


@pytest.mark.usefixtures("each_instruction_set")
@pytest.mark.parametrize("unit", [1e-200, 1, 1e200])
def test_weights_have_the_closed_form_at_a_known_threshold(rng, unit):
    # By symmetry of the logarithms, the threshold is 1.
    variances = unit * np.array([4, 2, 1 / 2, 1 / 4])
    weights = compute_soft_weights(variances, 2, 0.5, make_random_rotation(rng, 4))
    assert_allclose(weights, [16 / 17, 4 / 5, 1 / 5, 1 / 17], rtol=1e-12)


@pytest.mark.parametrize(
    ("variances", "softness", "expected"),
    [
        ([5, 2, 2, 2], 1e-6, [1, 1 / 3, 1 / 3, 1 / 3]),
        ([5, 2, 2, 2], 5e-324, [1, 1 / 3, 1 / 3, 1 / 3]),
        ([5, 4, 2, 1], 5e-324, [1, 1, 0, 0]),
        ([2, 2, 2, 2], 0.5, [1 / 2] * 4),
        ([5, 4, 1, 0], 1e300, [2 / 3, 2 / 3, 2 / 3, 0]),
        ([5, 1e-3, 0, 0], 2, [1, 1, 0, 0]),
    ],
)
def test_ties_get_equal_weights_and_zero_eigenvalues_none(rng, variances, softness, expected):
    for rotation in (None, make_random_rotation(rng, 4)):
        assert_allclose(
            compute_soft_weights(variances, 2, softness, rotation), expected, atol=1e-12
        )


@pytest.mark.parametrize("penalty", [0.7, np.inf])
@pytest.mark.parametrize("p", [12, 90])
def test_tiny_softness_gives_the_exact_projectors(rng, p, penalty):
    domains = make_random_domains(rng, [40, 50, 30], p)
    expected = ap.AnchorPCA(4, penalty=penalty, block_tol=1e-8).fit(domains)
    model = ap.AnchorPCA(4, penalty=penalty, softness=1e-6).fit(domains)
    assert model.block_tol_ == 1e-8
    assert_allclose(model.components_, expected.components_, atol=1e-10)
    assert_allclose(model.agreement_spectrum_, expected.agreement_spectrum_, atol=1e-12)


def test_soft_fit_is_continuous_across_a_tie():
    def compute_agreement(offset, softness):
        moments = make_diagonal_moments([2 + offset, 2, 1], [4, 1, 2])
        return ap.AnchorPCA(1, penalty=0, softness=softness).fit(moments).agreement_[0]

    assert compute_agreement(1e-6, 0) - compute_agreement(-1e-6, 0) == pytest.approx(0.5)
    assert 0 < compute_agreement(1e-6, 0.5) - compute_agreement(-1e-6, 0.5) < 1e-6


def test_invariant_components_do_not_depend_on_softness():
    data = ap.datasets.make_domains(2000, n_components=5, n_shared=2, random_state=0)
    exact, soft = (ap.AnchorPCA(5, softness=s).fit(data.X, domains=data.domains) for s in (0, 1))
    assert soft.invariant_dim_ == 2
    assert soft.agreement_.max() < 0.95
    assert_allclose(soft.invariant_components_, exact.invariant_components_, atol=1e-10)


def test_domains_of_low_rank_or_without_variance_warn_and_match_the_reference(rng):
    domains = [*make_random_domains(rng, [100, 3, 100], 8), np.ones((20, 8))]
    with pytest.warns(ap.LowRankWarning, match="domain 1 has rank 2, domain 3 has rank 0"):
        model = ap.AnchorPCA(5, softness=0.5).fit(domains)
    expected = reference.anchor_pca(domains, 5, softness=0.5)
    assert_allclose(model.components_, expected.components, atol=1e-9)


@pytest.mark.parametrize("cv", ["leave-one-out", "forward"])
@pytest.mark.parametrize("scale", [False, True])
@pytest.mark.parametrize("p", [10, 70])
def test_soft_cross_validation_equals_a_refit_loop(rng, p, scale, cv):
    domains = make_random_domains(rng, [12, 15, 9, 11], p)
    options = {"softness": 0.5, "scale": scale, "cv": cv, "penalties": [0, 1, 30, np.inf]}
    expected = reference.anchor_pca_cv(domains, 4, **options)
    model = ap.AnchorPCACV(4, **options).fit(domains)
    assert_same_results(model, expected, skip=["agreement_spectrum"])


def test_sparse_rows_and_moments_give_the_dense_fit_instead_of_the_implicit_route(rng):
    X = scipy.sparse.random_array((300, 3000), density=0.01, format="csr", rng=rng)
    labels = np.arange(300) % 3
    assert compute_moments(check_groups(X, labels), 2).moments[0].storage.shape[0] == 2
    model = ap.AnchorPCA(2, softness=0.5)
    expected = model.fit(X.toarray(), domains=labels).components_
    assert_allclose(model.fit(X, domains=labels).components_, expected, atol=1e-9)
    moments = ap.DomainMoments.from_data(X, labels)
    assert_allclose(model.fit(moments).components_, expected, atol=1e-9)


@pytest.mark.parametrize("estimator", [ap.AnchorPCA(), ap.AnchorPCACV(penalties=[1])], ids=repr)
def test_softness_raises_if_the_scatters_do_not_fit_in_memory(estimator):
    size = 300_000  # The scatter factors would need 720 GB.
    X = scipy.sparse.eye_array(size, format="csr")
    with pytest.raises(ValueError, match=r"softness=0\.5 requires all .* n_features=300000"):
        estimator.set_params(softness=0.5).fit(X, domains=np.arange(size) % 3)


@pytest.mark.parametrize("estimator", [ap.AnchorPCA, ap.AnchorPCACV])
@pytest.mark.parametrize(
    ("softness", "error"),
    [(-1, ValueError), (np.inf, ValueError), (np.nan, ValueError), ("auto", TypeError)],
)
def test_invalid_softness_raises(estimator, softness, error):
    with pytest.raises(error, match=f"softness must be .* got {softness!r}"):
        estimator(softness=softness).fit(make_diagonal_moments(*[[3, 2, 1]] * 3))


def test_soft_fit_is_bit_identical_at_any_thread_count(rng):
    domains = make_random_domains(rng, [150] * 3, 100)
    fits = []
    for limit in (1, 2):
        with threadpool_limits(limit, user_api="openmp"):
            fits.append(ap.AnchorPCA(8, softness=0.5).fit(domains).components_)
    assert_array_equal(*fits)


@pytest.fixture(scope="module")
def tall_float32():
    rng = np.random.default_rng(0)
    shared = make_random_rotation(rng, 32)
    domains = []
    for _ in range(3):
        axes = shared.copy()
        axes[:, :8] = axes[:, :8] @ make_random_rotation(rng, 8)
        variances = 0.6 ** np.arange(32) + 0.01
        domains.append(rng.standard_normal((30_000, 32)) * np.sqrt(variances) @ axes.T)
    X, labels = stack_domains(domains)
    return X.astype(np.float32), labels


def test_auto_precision_keeps_single_for_a_well_conditioned_soft_fit(tall_float32):
    X, labels = tall_float32
    model, expected = (
        ap.AnchorPCA(4, softness=0.5, precision=name).fit(X, domains=labels)
        for name in ("auto", "double")
    )
    assert model.precision_ == "single"
    assert 0 < compute_subspace_distance(model.components_, expected.components_) < 1e-4


@pytest.mark.parametrize(("variance", "expected"), [(1.5, "single"), (1 + 1e-5, "double")])
def test_auto_precision_repeats_a_soft_fit_with_nearly_tied_agreements(rng, variance, expected):
    rows = rng.standard_normal((30_000, 32))
    rows -= rows.mean(axis=0)
    rows = rows @ np.linalg.inv(np.linalg.cholesky(np.cov(rows.T))).T
    rotation, tail = make_random_rotation(rng, 32), np.linspace(0.1, 0.05, 30)
    domains = [
        (rows * np.sqrt([*head, *tail]) @ rotation).astype(np.float32)
        for head in ([variance, 0.5], [0.5, 1])
    ]
    assert ap.AnchorPCA(1, softness=0.5).fit(domains).precision_ == expected


def test_single_precision_never_gives_weight_to_rounding_error(tall_float32):
    X, labels = tall_float32
    X = np.column_stack([X, X[:, :4] + X[:, 4:8]])
    for softness, expected in [(0.5, "single"), (4, "double")]:
        model = ap.AnchorPCA(4, softness=softness, precision="single").fit(X, domains=labels)
        assert model.precision_ == expected
