"""Files stored by earlier releases load completely.

`PYTHONPATH=tests python tests/stored/test_stored.py DIRECTORY` writes the files of a new release.
Existing files are never rewritten.
"""

import pickle
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.utils.validation import has_fit_parameter

import anchorpca_native as ap
from helpers import assert_same_moments

RELEASE_DIRECTORIES = sorted(Path(__file__).parent.glob("[0-9]*"))
ESTIMATORS = {
    "AnchorPCA": ap.AnchorPCA(scale=True),
    "AnchorPCACV": ap.AnchorPCACV(),
    "WorstCasePCA": ap.WorstCasePCA(),
    "PCA": ap.PCA(2),
    "PCR": ap.PCR(2, scale=True),
    "PCRCV": ap.PCRCV(),
    "SIR": ap.SIR(n_slices=4),
    "SAVE": ap.SAVE(n_slices=4),
    "DirectionalRegression": ap.DirectionalRegression(n_slices=4),
    "ACA": ap.ACA(n_knots=5),
    "ACA-stack": ap.ACA((1, 2), n_knots=5),
}
# These have no file in the first release's directory.
LATER_ESTIMATORS = {
    "AnchorPCA-options": ap.AnchorPCA(0.6, softness=0.5, whiten=True, trim_outliers=1.0),
    "PCA-options": ap.PCA(2, whiten=True, trim_outliers=1.0),
    "GaussianImputer": ap.GaussianImputer(),
    "DomainCenterer": ap.DomainCenterer(),
    "DriftMonitor": ap.DriftMonitor(ap.PCA(2), alpha=0.1),
}
STORED_FILES = [
    directory / f"{name}.pkl"
    for directory in RELEASE_DIRECTORIES
    for name in (ESTIMATORS if directory.name == "0.1.0" else ESTIMATORS | LATER_ESTIMATORS)
]
X = pd.DataFrame(
    np.sin(np.arange(240.0) ** 2).reshape(60, 4) * [4, 3, 2, 1] + 10, columns=list("abcd")
)
Y = X.a - X.c**2
LABELS = ["north"] * 30 + [("south", 2)] * 27 + [7] * 3
WEIGHTS = np.arange(60) % 7 / 2


def compute_outputs(model):
    if isinstance(model, ap.DriftMonitor):
        return {"score_samples": model.score_samples(X)}
    if isinstance(model, ap.GaussianImputer):
        return {"transform": model.transform(X.mask(X > 12), domains=LABELS)}
    if isinstance(model, ap.DomainCenterer):
        return {"transform": model.transform(X, domains=LABELS)}
    scores = model.transform(X)
    results = {"transform": scores}
    for name in ("predict", "reconstruction_error"):
        if hasattr(model, name):
            results[name] = getattr(model, name)(X)
    if hasattr(model, "inverse_transform"):
        results["inverse_transform"] = model.inverse_transform(scores)
    if hasattr(model, "evaluate"):
        results["evaluate"] = model.evaluate(X, domains=LABELS).agreement
    return results


def fit_estimator(name):
    model = (ESTIMATORS | LATER_ESTIMATORS)[name]
    return model.fit(X, domains=LABELS) if has_fit_parameter(model, "domains") else model.fit(X, Y)


@pytest.mark.parametrize("directory", RELEASE_DIRECTORIES, ids=lambda directory: directory.name)
def test_stored_moments_load_and_accept_more_rows(directory):
    expected = ap.DomainMoments.from_data(X, LABELS)
    unpickled = pickle.loads((directory / "moments.pkl").read_bytes())
    for moments in (ap.DomainMoments.load(directory / "moments.npz"), unpickled):
        assert moments.feature_names.tolist() == list("abcd")
        assert_same_moments(moments, expected)
        assert_same_moments(moments.update(X, LABELS), expected + expected)


@pytest.mark.parametrize("directory", RELEASE_DIRECTORIES, ids=lambda directory: directory.name)
def test_stored_moments_without_weights_migrate_to_format_version_2(directory, tmp_path):
    expected = ap.DomainMoments.from_data(pd.concat([X, X]), LABELS * 2, np.r_[[1] * 60, WEIGHTS])
    unpickled = pickle.loads((directory / "moments.pkl").read_bytes())
    for moments in (ap.DomainMoments.load(directory / "moments.npz"), unpickled):
        assert moments.counts.dtype == np.int64
        moments.update(X, LABELS, WEIGHTS).save(tmp_path / "moments.npz")
        assert_same_moments(ap.DomainMoments.load(tmp_path / "moments.npz"), expected)
        assert_same_moments(pickle.loads(pickle.dumps(moments)), expected)


@pytest.mark.parametrize("directory", RELEASE_DIRECTORIES[1:], ids=lambda directory: directory.name)
def test_stored_weighted_moments_load_and_accept_more_rows(directory):
    expected = ap.DomainMoments.from_data(X, LABELS, WEIGHTS)
    unpickled = pickle.loads((directory / "weighted_moments.pkl").read_bytes())
    for moments in (ap.DomainMoments.load(directory / "weighted_moments.npz"), unpickled):
        assert_same_moments(moments, expected)
        assert_same_moments(moments.update(X, LABELS, WEIGHTS), expected + expected)


@pytest.mark.parametrize("path", STORED_FILES, ids=lambda path: f"{path.stem}-{path.parent.name}")
def test_stored_estimator_has_every_attribute_and_gives_the_stored_outputs(path):
    model, expected = pickle.loads(path.read_bytes())
    assert set(vars(model)) == set(vars(fit_estimator(path.stem)))
    for call, result in compute_outputs(model).items():
        assert_allclose(result, expected[call], rtol=1e-7, atol=1e-9, err_msg=call)


@pytest.mark.parametrize("directory", RELEASE_DIRECTORIES, ids=lambda directory: directory.name)
@pytest.mark.parametrize("name", ["PCR", "PCRCV"])
def test_a_stored_regression_keeps_its_coefficient_path(directory, name):
    model, _ = pickle.loads((directory / f"{name}.pkl").read_bytes())
    expected = ap.PCR(model.n_components_, scale=model.scale).fit(X, Y)
    assert_allclose(model.coef_path_, expected.coef_path_, atol=1e-10)
    assert_allclose(model.intercept_path_, expected.intercept_path_, atol=1e-9)


def test_pca_of_the_first_release_gets_its_probabilistic_model():
    model, _ = pickle.loads((RELEASE_DIRECTORIES[0] / "PCA.pkl").read_bytes())
    assert model.n_samples_ == len(X)
    assert_allclose(model.score_samples(X), fit_estimator("PCA").score_samples(X), rtol=1e-10)


def write_moments_files(output_directory):
    for name, weights in (("moments", None), ("weighted_moments", WEIGHTS)):
        if not (output_directory / f"{name}.npz").exists():
            moments = ap.DomainMoments.from_data(X, LABELS, weights)
            moments.save(output_directory / f"{name}.npz")
            (output_directory / f"{name}.pkl").write_bytes(pickle.dumps(moments))


def write_release_files(output_directory):
    output_directory.mkdir(exist_ok=True)
    write_moments_files(output_directory)
    for name in ESTIMATORS | LATER_ESTIMATORS:
        model = fit_estimator(name)
        with (output_directory / f"{name}.pkl").open("xb") as file:
            pickle.dump((model, compute_outputs(model)), file)


if __name__ == "__main__":
    write_release_files(Path(sys.argv[1]))
