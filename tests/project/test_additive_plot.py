import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.exceptions import NotFittedError

from anchorpca_native import ACA, PCA, plot
from anchorpca_native.datasets import make_surface, make_translated_circles

matplotlib.use("agg")

FRAME = pd.DataFrame(make_surface(300, random_state=0).X, columns=["east", "north", "_$height"])


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


def test_curves_draws_each_feature_and_the_knots():
    model = ACA().fit(FRAME)
    ax = plt.subplots()[1]
    assert plot.curves(model, 1, ax=ax) is ax
    *lines, ticks = ax.lines
    points, values = model.curves(200)
    assert_allclose(lines[0].get_xdata(), points[1])
    assert_allclose([line.get_ydata() for line in lines], values[1].T)
    assert_allclose(ticks.get_xdata(), model.layers_[0]["knots"][20:])
    assert [text.get_text() for text in ax.get_legend().get_texts()] == list(FRAME)


def test_surface_draws_the_rows_and_a_line_along_each_latent():
    model = ACA().fit(FRAME)
    ax = plot.surface(model, FRAME)
    assert_allclose(ax.collections[0].get_offsets(), FRAME.iloc[:, :2])
    for line, span, axis in zip(ax.lines, model.curves(33)[0], np.eye(2), strict=True):
        expected = model.inverse_transform(np.outer(span, axis))
        assert_allclose(np.transpose(line.get_data_3d()), expected)
    assert ax.get_zlabel() == "_$height"


def test_many_features_are_reduced_to_a_few():
    X = make_translated_circles(200, random_state=0).X
    model = ACA((2, 4)).fit(X)
    largest_ranges = np.sort(np.ptp(model.curves(200)[1][3], axis=0))[-6:]
    assert_allclose(
        sorted(np.ptp(a.get_ydata()) for a in plot.curves(model, 3).lines[:-1]), largest_ranges
    )
    assert len(plot.curves(model, layer=0).lines) == 4 + 1
    assert plot.surface(model, X).get_xlabel() == "Principal axis 1"
    assert plot.surface(model, features=(7, 8, 9)).get_xlabel() == "Feature 7"


def test_errors_name_the_invalid_argument():
    model = ACA().fit(FRAME)
    for plot_function in (plot.curves, plot.surface):
        with pytest.raises(NotFittedError):
            plot_function(ACA())
        with pytest.raises(TypeError, match="an ACA"):
            plot_function(PCA().fit(FRAME))
        with pytest.raises(ValueError, match="features"):
            plot_function(model, features=(0, 1, 3))
    with pytest.raises(ValueError, match="latents"):
        plot.surface(model, latents=(1, 1))
    with pytest.raises(ValueError, match="projection"):
        plot.surface(model, ax=plt.subplots()[1])
    with pytest.raises(ValueError, match="at least 2 components"):
        plot.surface(ACA(1).fit(FRAME))
