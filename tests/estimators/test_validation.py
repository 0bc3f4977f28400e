"""Cross-validation of the penalty, scores and reports."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import anchorpca_native as ap
from anchorpca_native import reference
from anchorpca_native._anchor import _select_penalty
from helpers import assert_same_results, make_diagonal_moments, make_random_domains, stack_domains


@pytest.mark.parametrize("cv", ["leave-one-out", "forward"])
@pytest.mark.parametrize("p", [10, 130])
@pytest.mark.parametrize(
    "options",
    [{}, {"scale": True}, {"center": False, "weighting": "observations"}, {"penalties": [3, 0]}],
)
def test_cross_validation_equals_a_refit_loop(rng, cv, p, options):
    domains = make_random_domains(rng, [30, 50, 20, 25], p)
    expected = reference.anchor_pca_cv(domains, 4, cv=cv, **options)
    model = ap.AnchorPCACV(4, cv=cv, **options).fit(domains)
    assert_same_results(model, expected, skip=["agreement_spectrum"])


def compute_refit_scores(domains, k, penalties, **options):
    """The leave-one-out scores from `AnchorPCA`, which works in the feature space."""
    return [
        [
            ap.AnchorPCA(k, penalty=penalty, **options)
            .fit(domains[:e] + domains[e + 1 :])
            .score([held_out])
            for e, held_out in enumerate(domains)
        ]
        for penalty in penalties
    ]


def make_axis_domains(p, axes_by_domain):
    """Domains with equal variances along the given coordinate axes."""
    return [np.vstack([np.eye(p)[axes], -np.eye(p)[axes]]) for axes in axes_by_domain]


WIDE_DOMAINS = {
    "lanczos": lambda rng: make_random_domains(rng, [40] * 5, 500),
    "flat_spectrum": lambda rng: list(rng.normal(size=(5, 40, 500))),
    "duplicate_domains": lambda rng: make_random_domains(rng, [8, 9], 200) * 2,
    "common_low_rank": lambda rng: list(rng.normal(size=(4, 8, 5)) @ rng.normal(size=(5, 200))),
    "unequal_scales": lambda rng: [
        X * 100.0**e for e, X in enumerate(make_random_domains(rng, [8] * 3, 200))
    ],
    "ties": lambda _: make_axis_domains(200, [[7, 2], [5, 1], [0, 9], [3, 4]]),
    "rank_below_k": lambda _: make_axis_domains(200, [[7], [5], [0], [5, 7, 1, 3, 9]]),
}


@pytest.mark.filterwarnings("ignore::anchorpca_native.LowRankWarning")
@pytest.mark.parametrize("scale", [False, True])
@pytest.mark.parametrize("name", WIDE_DOMAINS)
def test_wide_cross_validation_equals_refits_in_the_feature_space(rng, name, scale):
    domains, penalties = WIDE_DOMAINS[name](rng), [0, 5, 1e30, np.inf]
    k = 4 if name == "rank_below_k" else 3
    model = ap.AnchorPCACV(k, penalties=penalties, scale=scale).fit(domains)
    expected = compute_refit_scores(domains, k, penalties, scale=scale)
    assert_allclose(model.cv_scores_, expected, rtol=0, atol=1e-9)


@pytest.mark.parametrize("cv", ["leave-one-out", "forward"])
@pytest.mark.parametrize("seed", range(3))
def test_one_se_selection_matches_the_reference(seed, cv):
    domains = make_random_domains(np.random.default_rng(seed), [30] * 5, 10)
    model = ap.AnchorPCACV(4, cv=cv, selection="one-se").fit(domains)
    expected = reference.anchor_pca_cv(domains, 4, cv=cv, selection="one-se")
    assert_same_results(model, expected, skip=["agreement_spectrum"])


@pytest.mark.parametrize(
    ("differences", "expected"),
    [
        ([0.01, 0.01, 0.01], 1),  # Far below the spread of the scores, but the same in every fold.
        ([0.1, 0.1, -0.05], 9),  # The mean 0.05 equals the standard error.
        ([0.1, 0.1, -0.04], 1),
        ([0.01], 1),  # One fold gives no standard error.
    ],
)
def test_one_se_uses_the_error_of_the_paired_differences(differences, expected):
    best_scores = np.array([0.2, 0.9, 0.5])[: len(differences)]
    scores = np.array([best_scores - differences, best_scores])
    assert _select_penalty(np.array([9.0, 1.0]), scores, "one-se") == expected
    assert _select_penalty(np.array([9.0, 1.0]), scores, "best") == 1


def test_unknown_selection_raises():
    with pytest.raises(ValueError, match="selection must be one of 'best', 'one-se', got 'min'"):
        ap.AnchorPCACV(selection="min").fit(make_diagonal_moments(*[[3, 2, 1]] * 3))


def test_default_grid_scales_with_the_data(rng):
    domains = make_random_domains(rng, [60] * 5, 12)
    model, scaled = (ap.AnchorPCACV(4).fit([X * unit for X in domains]) for unit in (1, 1000))
    assert_allclose(scaled.components_, model.components_, atol=1e-9)
    assert_allclose(scaled.penalties_, 1e6 * model.penalties_)


def test_tie_selects_the_larger_penalty():
    moments = make_diagonal_moments(*[[3, 2, 1]] * 3)
    assert ap.AnchorPCACV(1, penalties=[1, 5, 0]).fit(moments).penalty_ == 5


def test_two_domains_raise_and_one_gives_pca(rng):
    domains = make_random_domains(rng, [30, 30], 5)
    with pytest.raises(ValueError, match="at least 3 domains, but got 2"):
        ap.AnchorPCACV().fit(domains)
    with pytest.warns(ap.SingleDomainWarning):
        model = ap.AnchorPCACV().fit(domains[0])
    assert_allclose(model.components_, reference.pca(domains[0], 2).components, atol=1e-10)


def test_selected_penalty_generalises_to_gas_targets_and_the_report_finds_the_outlier(gas):
    X, batch = gas["X"], gas["batch"]
    model = ap.AnchorPCACV(20, scale=True).fit(X[batch <= 6], domains=batch[batch <= 6])
    assert model.score(X[batch > 6], domains=batch[batch > 6]) >= 0.86
    report = model.evaluate(X, domains=batch).to_frame()
    assert report.largest_row[9] == 9871
    assert report.largest_row_share[9] == pytest.approx(0.93, abs=0.005)


@pytest.mark.parametrize("estimator", [ap.AnchorPCA, ap.AnchorPCACV, ap.WorstCasePCA])
@pytest.mark.parametrize("options", [{}, {"scale": True}, {"center": False}])
@pytest.mark.parametrize("p", [14, 90])
def test_reports_and_scores_match_the_reference_on_unseen_domains(rng, estimator, options, p):
    domains = make_random_domains(rng, [40, 50, 60, 3000, 10], p)
    model = estimator(4, **options).fit(domains[:3])
    fit = reference.moments.DomainFit(
        model.components_, model.mean_, model.scale_, None, None, None
    )
    expected = reference.evaluate(fit, domains[3:], center=model.center)
    report = model.evaluate(domains[3:])
    for name, column in vars(expected).items():
        assert_allclose(getattr(report, name), column, rtol=1e-9, err_msg=name)
    X, labels = stack_domains(domains[3:])
    moments = ap.DomainMoments.from_data(X, labels)
    scores = [model.score(X, domains=labels), model.score(domains[3:]), model.score(moments)]
    assert_allclose(scores, expected.explained_variance_ratio.mean())
    assert model.evaluate(moments).largest_row is None
    assert_array_equal(
        model.evaluate(X, domains=labels).largest_row, expected.largest_row + np.array([0, 3000])
    )


def test_scoring_without_labels_warns(rng):
    domains = make_random_domains(rng, [30, 30], 5)
    with pytest.warns(ap.SingleDomainWarning, match="no domain labels"):
        ap.AnchorPCA().fit(domains).score(np.vstack(domains))


def test_report_prints_as_a_table_and_escapes_labels(rng):
    domains = dict(
        zip(["<script>", "two\nlines"], make_random_domains(rng, [30, 41], 5), strict=True)
    )
    report = ap.AnchorPCA().fit(domains).evaluate(domains)
    header, first, second = str(report).splitlines()
    assert header.split()[:3] == ["domain", "rows", "explained_variance_ratio"]
    assert first.split()[:3] == ["<script>", "30", f"{report.explained_variance_ratio[0]:.4f}"]
    assert len(second) == len(header)
    assert "<td>&lt;script&gt;</td>" in report._repr_html_()
    assert report.to_frame().rows.to_dict() == {"<script>": 30, "two\nlines": 41}
