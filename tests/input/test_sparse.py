"""Sparse input gives the results of the same dense values, on every route."""

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from threadpoolctl import threadpool_limits

import anchorpca_native as ap
from helpers import assert_same_moments
from sparse_matrices import FORMS, make_sparse_values

# (n_samples, n_features, density)
SHAPES = {
    "sparse scatter": (900, 150, 0.04),
    "dense scatter": (400, 21, 0.7),
    "factor": (60, 90, 0.2),
}
ESTIMATORS = {
    "AnchorPCA": lambda scale: ap.AnchorPCA(3, scale=scale),
    "AnchorPCA finite": lambda scale: ap.AnchorPCA(3, penalty=0.1, scale=scale),
    "AnchorPCACV": lambda scale: ap.AnchorPCACV(3, scale=scale),
    "PCA": lambda scale: ap.PCA(3, scale=scale),
    "PCA alternating": lambda scale: ap.PCA(2, scale=scale, solver="alternating"),
    "PCR": lambda scale: ap.PCR(3, scale=scale),
    "PCRCV": lambda scale: ap.PCRCV(3, scale=scale),
    "SIR": lambda scale: ap.SIR(2),
    "SAVE": lambda scale: ap.SAVE(2, n_slices=3),
    "DirectionalRegression": lambda scale: ap.DirectionalRegression(2, n_slices=3),
}


def compute_outputs(model, X, y, domains):
    labels = {"domains": domains} if hasattr(model, "evaluate") else {}
    model.fit(X, y, **labels)
    outputs = {"components": model.components_, "transform": model.transform(X)}
    for name in {"predict", "reconstruction_error"} & set(dir(model)):
        outputs[name] = getattr(model, name)(X)
    if hasattr(model, "score"):
        outputs["score"] = model.score(X, y, **labels)
    if labels:
        outputs.update(vars(model.evaluate(X, **labels)))
    return outputs


def assert_same_outputs(actual, expected):
    for name, value in expected.items():
        atol = 1e-8 * np.abs(value).max()
        assert_allclose(actual[name], value, rtol=0, atol=atol, err_msg=name)


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize("shape", SHAPES)
@settings(max_examples=4)
@given(st.integers(0, 2**32 - 1), st.sampled_from(list(FORMS)), st.booleans())
def test_sparse_and_dense_input_agree(estimator, shape, seed, form, scale):
    rng = np.random.default_rng(seed)
    X, domains = make_sparse_values(rng, *SHAPES[shape])
    y = X[:, 2:9].sum(axis=1) + 0.1 * rng.normal(size=len(X))
    expected = compute_outputs(ESTIMATORS[estimator](scale), X, y, domains)
    actual = compute_outputs(ESTIMATORS[estimator](scale), FORMS[form](X), y, domains)
    assert_same_outputs(actual, expected)


@pytest.mark.usefixtures("each_instruction_set")
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("shape", SHAPES)
def test_every_sparse_form_gives_the_dense_moments(rng, form, shape):
    X, domains = make_sparse_values(rng, *SHAPES[shape])
    X[3, 0] = 0  # One missing entry must not cost the column with the large mean its accuracy.
    actual = ap.DomainMoments.from_data(FORMS[form](X), domains)
    expected = ap.DomainMoments.from_data(X, domains)
    assert_same_moments(actual, expected)
    for label in expected.labels:
        deviations = np.sqrt(np.diag(expected.covariance(label)))
        error = np.abs(actual.covariance(label) - expected.covariance(label))
        assert (error <= 1e-11 * np.outer(deviations, deviations)).all()


@pytest.mark.usefixtures("each_instruction_set")
@pytest.mark.parametrize("n_components", [1, 3, 4, 9, 33, 57, 120])
@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int32, bool])
def test_scores_of_any_width_have_the_dense_values_and_dtype(rng, n_components, dtype):
    X = (rng.poisson(0.2, (300, 130))).astype(dtype)
    model = ap.PCA(n_components).fit(X)
    actual, expected = model.transform(scipy.sparse.csr_array(X)), model.transform(X)
    assert actual.dtype == expected.dtype
    assert_allclose(actual, expected, atol=1e-5 if dtype == np.float32 else 1e-12)


def test_lists_dicts_and_chunks_may_mix_sparse_and_dense_matrices(rng):
    X, domains = make_sparse_values(rng, *SHAPES["sparse scatter"])
    parts = [X[domains == e] for e in range(3)]
    mixed = [scipy.sparse.csr_array(parts[0]), parts[1], scipy.sparse.csc_matrix(parts[2])]
    expected = ap.DomainMoments.from_data(parts)
    chunks = ((scipy.sparse.csr_array(X[i : i + 400]), domains[i : i + 400]) for i in (0, 400, 800))
    assert_same_moments(ap.DomainMoments.from_chunks(chunks), expected)
    for collection in (mixed, dict(enumerate(mixed))):
        assert_same_moments(ap.DomainMoments.from_data(collection), expected)
        model = ap.WorstCasePCA(2).fit(collection)
        assert model.score(collection) == pytest.approx(model.score(parts), rel=1e-10)
        assert model.loss_ == pytest.approx(ap.WorstCasePCA(2).fit(parts).loss_, rel=1e-7)


@pytest.mark.parametrize("form", ["csc", "int64 csc", "unsorted csc", "csr with duplicates"])
@pytest.mark.parametrize("is_shuffled", [False, True])
@pytest.mark.parametrize("shape", [(9000, 400, 0.06), (9000, 40, 0.7)])
def test_input_of_many_converted_blocks_equals_csr(rng, form, is_shuffled, shape):
    X, domains = make_sparse_values(rng, *shape)
    domains = domains if is_shuffled else np.sort(domains)
    with threadpool_limits(1):  # The cache then holds two of at least six blocks.
        actual, expected = (
            compute_outputs(ap.AnchorPCA(3), FORMS[name](X), None, domains)
            for name in (form, "csr")
        )
    assert_same_outputs(actual, expected)


def test_rows_in_the_subspace_have_no_reconstruction_error(rng):
    X = scipy.sparse.random_array((200, 3), density=0.3, rng=rng) @ scipy.sparse.random_array(
        (3, 40), density=0.3, rng=rng
    )
    assert ap.PCA(3).fit(X).reconstruction_error(X).max() < 1e-26


@pytest.mark.parametrize("form", FORMS)
def test_sparse_input_is_not_modified(rng, form):
    X = FORMS[form](make_sparse_values(rng, *SHAPES["sparse scatter"])[0])
    before = {name: np.copy(getattr(X, name)) for name in ("data", "indices") if hasattr(X, name)}
    ap.PCA(2).fit(X).transform(X)
    for name, array in before.items():
        assert_array_equal(getattr(X, name), array)


def test_csc_with_index_arrays_of_different_dtypes_gives_the_same_scores(rng):
    X, _ = make_sparse_values(rng, *SHAPES["sparse scatter"])
    csc, model = FORMS["csc"](X), ap.PCA(2).fit(X)
    csc.indices = csc.indices.astype(np.int64)  # The core then reads a temporary copy of indptr.
    assert_array_equal(model.transform(csc), model.transform(FORMS["csc"](X)))


def test_an_empty_matrix_has_no_variance_and_a_constant_column_has_none():
    assert ap.PCA(2).fit(scipy.sparse.csr_array((500, 40))).explained_variance_.tolist() == [0, 0]
    X = np.c_[np.full(500, 0.1), np.eye(500, 60)]
    assert not ap.DomainMoments.from_data(scipy.sparse.csr_array(X)).covariance(0)[0].any()


@pytest.mark.parametrize("container", [scipy.sparse.csr_array, scipy.sparse.csc_array])
@pytest.mark.parametrize(("value", "cause"), [(np.nan, "NaN"), (np.inf, "infinity")])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_an_invalid_stored_value_raises_with_its_location(container, value, cause, dtype):
    X = np.eye(9, 5, dtype=dtype) + np.eye(9, 5, -4, dtype=dtype)
    model = ap.PCA(2).fit(X)
    X[7, 4] = value
    for method in (model.fit, model.transform, model.reconstruction_error):
        with pytest.raises(ValueError, match=rf"contains {cause} \(row 7, column 4\)"):
            method(container(X))


@pytest.mark.parametrize(
    ("container", "axis"), [(scipy.sparse.csr_array, "row"), (scipy.sparse.csc_array, "column")]
)
@pytest.mark.parametrize(
    ("name", "index", "value", "message"),
    [
        ("indices", 3, 6, r"indices\[3\] is 6, but must be from 0 to 5 \({axis} 3\)"),
        ("indices", 2, -1, r"indices\[2\] is -1, but must be from 0 to 5 \({axis} 2\)"),
        ("indptr", 3, 1, r"indptr: the range from 2 to 1 .* \({axis} 2\)"),
        ("indptr", 6, 99, r"indptr: the range from 5 to 99 .* \({axis} 5\)"),
        ("indptr", 0, -1, r"indptr: the range from -1 to 1 .* \({axis} 0\)"),
    ],
)
def test_a_malformed_index_array_raises_with_its_location(
    container, axis, name, index, value, message
):
    X = container(np.eye(6))
    getattr(X, name)[index] = value
    with pytest.raises(ValueError, match=message.format(axis=axis)):
        ap.PCA(2).fit(X)


def test_arrays_of_the_wrong_length_raise():
    X = scipy.sparse.csr_array(np.eye(6))
    X.data = X.data[:4]
    with pytest.raises(ValueError, match="not within its 4 stored values"):
        ap.PCA(2).fit(X)
    X.indptr = X.indptr[:4]
    with pytest.raises(ValueError, match="4 entries, but 7 are expected"):
        ap.PCA(2).fit(X)


def test_sparse_integers_that_float64_cannot_distinguish_raise():
    with pytest.raises(ValueError, match=r"Column 1 .* differences are lost"):
        ap.PCA().fit(scipy.sparse.csr_array(np.arange(18).reshape(9, 2) + np.array([0, 2**60])))
