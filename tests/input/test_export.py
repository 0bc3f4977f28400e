"""ONNX models and skops files reproduce the output of the estimators."""

import datetime
import json
import sys

import numpy as np
import onnx
import pandas as pd
import pytest
import skops.io
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from onnx.reference import ReferenceEvaluator
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import has_fit_parameter

import anchorpca_native as ap
from containers import to_pandas
from helpers import make_random_domains, stack_domains

X, DOMAINS = stack_domains(make_random_domains(np.random.default_rng(0), [40] * 3, 6))
Y = X[:, 0] + X[:, 1] ** 2 / 9
LINEAR = [
    ap.AnchorPCA(3),
    ap.AnchorPCACV(2, scale=True),
    ap.WorstCasePCA(2),
    ap.PCA(3, scale=True),
    ap.PCA(3, whiten=True),
    ap.AnchorPCA(3, whiten=True, trim_outliers=True, scale=True),
    ap.PCR(3, scale=True),
    ap.PCRCV(),
    ap.SIR(2),
    ap.SAVE(2),
    ap.DirectionalRegression(2),
]
LABELS = {
    "string": (["north", "south", "west"], []),
    "tuple": ([("a", 1), ("a", 2), ("b", 1)], []),
    "date": ([datetime.date(2024, month, 1) for month in (1, 2, 3)], ["datetime.date"]),
}


def fit_clone(estimator, matrix, y=Y, domains=DOMAINS):
    options = {"domains": domains} if has_fit_parameter(estimator, "domains") else {}
    return clone(estimator).fit(matrix, y, **options)


def compute_output(model, matrix):
    return model.predict(matrix) if hasattr(model, "predict") else model.transform(matrix)


def run_onnx_model(model, matrix):
    model = onnx.load_from_string(model.SerializeToString())
    onnx.checker.check_model(model, full_check=True)
    (output,) = ReferenceEvaluator(model).run(None, {"X": matrix})
    return output


@pytest.mark.parametrize("estimator", LINEAR, ids=repr)
@pytest.mark.parametrize(
    ("dtype", "offset", "tolerance"), [("float64", 1e9, 1e-13), ("float32", 1e5, 1e-6)]
)
def test_onnx_model_reproduces_the_output_under_a_large_offset(estimator, dtype, offset, tolerance):
    model, rows = fit_clone(estimator, X + offset), (X + offset).astype(dtype)
    expected = compute_output(model, rows.astype(np.float64))
    output = run_onnx_model(ap.to_onnx(model, dtype=dtype), rows)
    assert (output.dtype, output.shape) == (dtype, expected.shape)
    assert_allclose(output, expected, rtol=0, atol=tolerance * np.abs(expected).max())


@pytest.mark.parametrize("y", [X[:, :1], X[:, :3]], ids=["one column", "three columns"])
def test_onnx_predictions_have_the_columns_of_y(y):
    model = ap.PCR(2, center=False).fit(X, y)
    assert_allclose(run_onnx_model(ap.to_onnx(model), X), model.predict(X), strict=True)


def test_onnx_model_without_components_predicts_the_mean(rng):
    model = ap.PCRCV(selection="one-se").fit(X, rng.normal(size=len(X)))
    assert model.n_components_ == 0
    assert_allclose(run_onnx_model(ap.to_onnx(model), X[:1]), [model.response_mean_])


def test_onnx_model_names_its_input_output_and_features():
    frame = to_pandas(X).rename(columns={"x0": 'a,"b"'})
    model = ap.to_onnx(ap.PCA(2).fit(frame))
    assert [value.name for value in (*model.graph.input, *model.graph.output)] == ["X", "scores"]
    (entry,) = model.metadata_props
    assert (entry.key, json.loads(entry.value)) == ("feature_names", frame.columns.tolist())
    assert ap.to_onnx(ap.PCR().fit(X, Y)).graph.output[0].name == "predictions"


@pytest.mark.parametrize(
    ("make_estimator", "dtype", "error", "message"),
    [
        (ap.ACA, "float64", TypeError, "linear estimator .* got ACA"),
        (ap.PCA, "float64", NotFittedError, "PCA"),
        (lambda: ap.PCA().fit(X), "int32", ValueError, "dtype must be .* got 'int32'"),
        (lambda: ap.PCA().fit(X), "text", ValueError, "dtype must be .* got 'text'"),
        (lambda: ap.PCA().fit(X * 1e60), "float32", ValueError, "in the mean is"),
        (lambda: ap.PCA(scale=True).fit(X * 1e-60), "float32", ValueError, "in the weights is"),
        (lambda: ap.PCR().fit(X, Y * 1e-60), "float32", ValueError, "in the weights is"),
    ],
)
def test_to_onnx_rejects_bad_input(make_estimator, dtype, error, message):
    estimator = make_estimator()
    with pytest.raises(error, match=message):
        ap.to_onnx(estimator, dtype=dtype)


def test_to_onnx_names_the_missing_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(ImportError, match=r"anchorpca-native\[onnx\]"):
        ap.to_onnx(ap.PCA().fit(X))


def get_type_name(value):
    return f"{type(value).__module__}.{type(value).__name__}"


def reload_with_skops(model, other_types=()):
    """Fails if the file needs any type but the estimator's class and `other_types`."""
    data, trusted = skops.io.dumps(model), {get_type_name(model), *other_types}
    assert set(skops.io.get_untrusted_types(data=data)) == trusted
    return skops.io.loads(data, trusted=list(trusted))


@pytest.mark.parametrize("estimator", LINEAR, ids=repr)
def test_skops_restores_the_state_and_the_column_names(estimator):
    frame = to_pandas(X)
    model = fit_clone(estimator, frame)
    is_sir = isinstance(model, ap.SIR)
    restored = reload_with_skops(model, ["anchorpca_native._invariance.DimensionTest"] * is_sir)
    assert_equal(vars(restored), vars(model))
    assert_array_equal(compute_output(restored, frame), compute_output(model, frame))
    with pytest.raises(ValueError, match="another order"):
        restored.transform(frame.iloc[:, ::-1])


@pytest.mark.parametrize(("labels", "label_types"), LABELS.values(), ids=LABELS)
def test_skops_restores_domain_and_column_labels(labels, label_types):
    domains = [labels[index] for index in DOMAINS]
    frame = pd.DataFrame(X[:, :3], columns=labels)
    for estimator in LINEAR[:3]:
        model = fit_clone(clone(estimator).set_params(n_components=1), frame, domains=domains)
        restored = reload_with_skops(model, label_types)
        assert restored.domains_.tolist() == labels
        assert_array_equal(restored.transform(frame), model.transform(frame))

    centerer = ap.DomainCenterer().fit(frame, domains=domains)
    restored = reload_with_skops(centerer, label_types)
    for model in (centerer, restored):
        model.partial_fit(frame[:50] + 1, domains=domains[:50])
    expected = centerer.transform(frame, domains=domains)
    assert_array_equal(restored.transform(frame, domains=domains), expected)

    monitor = ap.DriftMonitor(ap.AnchorPCA(1), alpha=0.1).fit(frame, domains=domains)
    restored = reload_with_skops(monitor, [get_type_name(monitor.estimator), *label_types])
    assert_array_equal(restored.decision_function(frame), monitor.decision_function(frame))
    assert_equal(*(vars(model.evaluate(frame, domains=domains)) for model in (restored, monitor)))
