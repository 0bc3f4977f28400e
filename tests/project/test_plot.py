"""Each plot draws the model's values, and renders user labels literally."""

import io
from xml.etree import ElementTree

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError

import anchorpca_native as ap
from anchorpca_native import plot
from anchorpca_native.datasets import make_domains

matplotlib.use("agg")

X, DOMAINS, *_ = make_domains(200, random_state=0)
Y = X[:, 0] + X[:, 1] ** 2
SPECIAL_LABELS = np.array(["$5 to $10", "_hidden", r"$\oops$", r"a\$b", "z"])


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def anchor():
    return ap.AnchorPCA(5).fit(X, domains=DOMAINS)


def get_rendered_text(ax):
    """Return every string in the rendered SVG. Mathtext would be split into single glyphs."""
    with plt.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(svg := io.BytesIO(), format="svg")
    return {element.text for element in ElementTree.fromstring(svg.getvalue()).iter()}


def get_line(ax, label):
    (matching_line,) = (line for line in ax.lines if line.get_label().startswith(label))
    return matching_line


def get_tick_labels(axis):
    return [label.get_text() for label in axis.get_ticklabels()]


@pytest.mark.parametrize(
    "draw",
    [
        lambda model, ax: plot.explained_variance(model, X, domains=DOMAINS, ax=ax),
        lambda model, ax: plot.agreement_spectrum(model, ax=ax),
        lambda model, ax: plot.loadings(model, ax=ax),
        lambda model, ax: plot.scree(model, ax=ax),
        lambda model, ax: plot.scores(model, X, ax=ax),
        lambda model, ax: plot.response(model, X, Y, ax=ax),
        lambda _, ax: plot.penalty_path(ap.AnchorPCACV().fit(X, domains=DOMAINS), ax=ax),
        lambda _, ax: plot.cv_curve(ap.PCRCV().fit(X, Y), ax=ax),
        lambda _, ax: plot.excess_risk(ap.pcr_excess_risk(X, X[0], 1.0), ax=ax),
    ],
)
def test_plot_draws_on_the_given_axes_and_opens_no_figure(anchor, draw):
    ax = matplotlib.figure.Figure().subplots()
    assert draw(anchor, ax) is ax
    assert ax.has_data()
    assert ax.get_xlabel() in get_rendered_text(ax)
    assert not plt.get_fignums()


def test_explained_variance_shades_only_unseen_domains():
    seen = np.isin(DOMAINS, [0, 2])
    models = {p: ap.AnchorPCA(penalty=p).fit(X[seen], domains=DOMAINS[seen]) for p in (0, np.inf)}
    ax = plot.explained_variance(models, X, domains=DOMAINS)
    for curve, model in zip(ax.lines, models.values(), strict=True):
        assert_allclose(
            curve.get_ydata(), model.evaluate(X, domains=DOMAINS).explained_variance_ratio
        )
    spans = [patch.get_window_extent().transformed(ax.transData.inverted()) for patch in ax.patches]
    assert_allclose([span.intervalx for span in spans], [[0.5, 1.5], [2.5, 4.5]])


def test_agreement_spectrum_draws_a_box_per_block(anchor):
    ax = plot.agreement_spectrum(anchor)
    assert_allclose(get_line(ax, "Eigenvalues").get_ydata(), anchor.agreement_spectrum_)
    assert [box.get_width() for box in ax.patches] == list(anchor.block_sizes_)
    assert_allclose(ax.patches[1].get_xy(), [2.5, anchor.agreement_spectrum_[2]])


def test_penalty_path_sorts_the_grid_and_marks_the_choice():
    model = ap.AnchorPCACV(5, penalties=[np.inf, 0, 123.4]).fit(X, domains=DOMAINS)
    ax = plot.penalty_path(model)
    assert get_tick_labels(ax.xaxis) == ["0", "120", "∞"]
    means = get_line(ax, "Mean").get_ydata()
    assert_allclose(means, model.cv_scores_.mean(axis=1)[np.argsort(model.penalties_)])
    assert get_line(ax, "Chosen").get_xdata()[0] == means.argmax()


def test_loadings_colour_scale_is_centred_on_zero(anchor):
    (image,) = plot.loadings(anchor).images
    assert_array_equal(image.get_array(), anchor.components_)
    assert image.norm(0) == 0.5


def test_many_feature_names_are_subsampled_at_their_own_indices(rng):
    ax = plot.loadings(ap.PCA(2).fit(rng.normal(size=(9, 100))), feature_names=range(500, 600))
    assert get_tick_labels(ax.xaxis) == [str(500 + position) for position in ax.get_xticks()]
    assert len(ax.get_xticks()) <= 20


def test_scree_shows_all_eigenvalues_and_fills_those_kept():
    sir = ap.SIR(2).fit(X, Y)
    ax = plot.scree(sir)
    assert_allclose(get_line(ax, "Left out").get_ydata(), sir.eigenvalues_)
    assert_allclose(get_line(ax, "Kept").get_ydata(), sir.eigenvalues_[:2])


@pytest.mark.parametrize("container", [np.array, list, pd.Categorical, pl.Series])
def test_scores_group_rows_by_domain(anchor, container):
    labels = np.array(list("edcba"))[DOMAINS]
    ax = plot.scores(anchor, X, domains=container(labels), components=(3, 1))
    assert [text.get_text() for text in ax.get_legend().get_texts()] == list("abcde")
    assert_allclose(ax.collections[0].get_offsets(), anchor.transform(X)[labels == "a"][:, [3, 1]])
    assert ax.get_xlabel() == "Score 4"


def test_very_many_domains_get_no_legend(anchor):
    ax = plot.scores(anchor, X, domains=np.arange(len(X)) // 10)
    assert ax.get_legend() is None
    assert len(ax.collections[0].get_offsets()) == len(X)


def test_response_is_the_y_coordinate_or_the_colour(anchor):
    Z = anchor.transform(X)
    (points,) = plot.response(anchor, X, Y, components=2).collections
    assert_allclose(points.get_offsets(), np.column_stack([Z[:, 2], Y]))
    (points,) = plot.response(anchor, X, Y, components=(0, 1)).collections
    assert_allclose(points.get_offsets(), Z[:, :2])
    assert_allclose(points.get_array(), Y)


def test_categorical_response_gets_a_row_for_each_class(anchor):
    ax = plot.response(anchor, X, pd.Series(10 * DOMAINS, dtype="category"))
    assert get_tick_labels(ax.yaxis) == ["0", "10", "20", "30", "40"]
    assert_array_equal(ax.collections[0].get_offsets()[:, 1].round(), DOMAINS)


def test_cv_curve_starts_at_no_components():
    model = ap.PCRCV().fit(X, Y)
    ax = plot.cv_curve(model)
    assert_allclose(get_line(ax, "Held-out").get_xydata(), list(enumerate(model.cv_rmse_)))
    assert get_line(ax, "Chosen").get_xdata()[0] == model.n_components_


@pytest.mark.parametrize("size", [0, 1])
def test_excess_risk_shows_both_methods(size):
    risk = ap.pcr_excess_risk(X, size * X[0], 1.0)
    ax = plot.excess_risk(risk)
    assert_allclose(get_line(ax, "PCR bias").get_ydata(), risk.bias)
    assert_allclose(get_line(ax, "Ridge risk").get_ydata(), risk.ridge_risk)
    assert ax.get_ylim()[1] > risk.risk.max()


def test_labels_are_rendered_literally():
    labels, y = SPECIAL_LABELS[DOMAINS], pd.Series(Y, name="$y$")
    frame = pd.DataFrame(X[:, :5], columns=SPECIAL_LABELS.tolist())
    model = ap.AnchorPCA().fit(frame, domains=labels)
    for ax in [
        plot.explained_variance(model, frame, domains=labels),
        plot.explained_variance(dict.fromkeys(SPECIAL_LABELS, model), frame, domains=DOMAINS),
        plot.loadings(model),
        plot.scores(model, frame, domains=labels),
        plot.response(model, frame, labels),
    ]:
        assert get_rendered_text(ax) >= set(SPECIAL_LABELS)
    for values, components in [(y, 0), (y, (0, 1)), (pd.Series(labels, name="$y$"), (0, 1))]:
        assert "$y$" in get_rendered_text(
            plot.response(model, frame, values, components=components)
        )


@pytest.mark.parametrize(
    ("draw", "error", "message"),
    [
        (lambda m: plot.loadings(ap.PCA()), NotFittedError, "not fitted"),
        (plot.penalty_path, TypeError, "needs an AnchorPCACV, got AnchorPCA"),
        (plot.cv_curve, TypeError, "needs a PCRCV"),
        (plot.excess_risk, TypeError, "needs pcr_excess_risk's result"),
        (lambda m: plot.explained_variance({}, X), ValueError, "models is empty"),
        (lambda m: plot.loadings(m, feature_names=["a"]), ValueError, "1 entries for 10 features"),
        (lambda m: plot.scores(m, X, components=(0, 5)), ValueError, "the model has 5"),
        (lambda m: plot.scores(m, X, components=1), ValueError, "must be a pair"),
        (lambda m: plot.scores(m, X, domains=[0, 1]), ValueError, "domains has 2 labels"),
        (lambda m: plot.scores(m, X[:2], domains=["a", None]), ValueError, "missing label"),
        (
            lambda m: plot.response(m, X, Y, components=(0, 1, 2)),
            ValueError,
            "one column or a pair",
        ),
    ],
)
def test_invalid_input_error_gives_the_cause(anchor, draw, error, message):
    with pytest.raises(error, match=message):
        draw(anchor)
