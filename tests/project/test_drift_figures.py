"""The control chart, and the example of calibration transfer."""

import io
import re
import runpy
import sys
from pathlib import Path
from xml.etree import ElementTree

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pytest
import scipy.io
from numpy.testing import assert_allclose

import anchorpca_native as ap
from anchorpca_native import plot

matplotlib.use("agg")

EXAMPLES = Path(__file__).parents[2] / "examples"
X = np.random.default_rng(0).normal(size=(120, 6))


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def monitor():
    return ap.DriftMonitor(ap.PCA(3), alpha=0.1).fit(X)


def get_tick_labels(ax):
    return [label.get_text() for label in ax.get_xticklabels()]


def test_chart_draws_each_statistic_relative_to_its_limit(monitor):
    t2, q = monitor.compute_statistics(2 * X)
    t2_line, q_line, limit_line = plot.control_chart(monitor, 2 * X).lines
    assert_allclose(t2_line.get_ydata(), t2 / monitor.t2_limit_)
    assert_allclose(q_line.get_ydata(), q / monitor.q_limit_)
    assert_allclose(limit_line.get_ydata(), 1)
    ax = plt.subplots()[1]
    assert plot.control_chart(monitor, 2 * X, statistic="q", ax=ax) is ax
    legend = [text.get_text() for text in ax.get_legend().get_texts()]
    assert legend == [f"Q: {np.mean(q > monitor.q_limit_):.1%} above", "Limit"]


def test_chart_groups_rows_by_first_appearance_and_renders_labels_literally(monitor):
    labels = ["z", r"$\oops$", "_a"]
    ax = plot.control_chart(monitor, X, domains=labels * 40, statistic="q")
    ratios = monitor.compute_statistics(X).q / monitor.q_limit_
    assert_allclose(ax.lines[0].get_ydata(), ratios.reshape(40, 3).T.ravel())
    assert get_tick_labels(ax) == labels
    assert_allclose(ax.get_xticks(), [19.5, 59.5, 99.5])
    with plt.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(svg := io.BytesIO(), format="svg")
    assert {element.text for element in ElementTree.fromstring(svg.getvalue()).iter()} >= {*labels}


def test_chart_omits_the_smaller_of_two_overlapping_labels(monitor):
    ax = plot.control_chart(monitor, X, domains=np.repeat(list("abcd"), [60, 1, 2, 57]))
    assert get_tick_labels(ax) == ["a", "c", "d"]


def test_chart_rejects_bad_input(monitor):
    with pytest.raises(TypeError, match="needs a DriftMonitor, got PCA"):
        plot.control_chart(monitor.estimator_, X)
    with pytest.raises(ValueError, match="statistic must be one of"):
        plot.control_chart(monitor, X, statistic="spe")
    with pytest.raises(ValueError, match="2 labels, but X has 120 rows"):
        plot.control_chart(monitor, X, domains=[0, 1])


def test_calibration_transfers_to_the_unseen_corn_instrument(
    data_directory, tmp_path, monkeypatch, capsys
):
    with np.load(data_directory / "corn.npz") as corn:
        matrices = [*np.split(corn["X"], 3), corn["Y"][:80]]
    names = ["m5spec", "mp5spec", "mp6spec", "propvals"]
    variables = {name: {"data": matrix} for name, matrix in zip(names, matrices, strict=True)}
    scipy.io.savemat(tmp_path / "corn.mat", variables)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(EXAMPLES)
    monkeypatch.setattr(sys, "argv", ["calibration_transfer.py", "corn.mat"])
    runpy.run_path(str(EXAMPLES / "calibration_transfer.py"), run_name="__main__")
    plain, _, registered = np.float64(re.findall(r"\d\.\d{3}", capsys.readouterr().out)).reshape(
        3, 4
    )
    assert plain[-1] > 0.6
    assert registered.max() <= 0.15
    assert "</svg>" in Path("figures", "calibration_transfer.svg").read_text(encoding="utf-8")
