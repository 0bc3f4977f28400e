"""Sparse test data, and every form in which SciPy can store it."""

import numpy as np
import scipy.sparse


def make_sparse_values(rng, n_samples, n_features, density):
    """Returns dense values and shuffled domains. Column 0 has mean 1e9; column 1 is empty."""
    domains = rng.permutation(np.arange(n_samples) % 3)
    signal = rng.normal(size=(n_samples, 4)) * [8, 5, 3, 2] @ rng.normal(size=(4, n_features))
    values = signal + rng.normal(size=signal.shape) * (
        1 + domains[:, None] * rng.random(n_features)
    )
    # Multiples of 1/64, so that duplicates add up exactly.
    X = np.round(64 * values) / 64 * (np.abs(values) > np.quantile(np.abs(values), 1 - density))
    X[::17] = 0
    X[:, 0] = 1e9 + np.round(64 * rng.normal(size=n_samples)) / 64
    X[:, 1] = 0
    return X, domains


def reverse_indices(matrix):
    slices = np.repeat(np.arange(len(matrix.indptr) - 1), np.diff(matrix.indptr))
    order = np.lexsort((-matrix.indices, slices))
    return type(matrix)((matrix.data[order], matrix.indices[order], matrix.indptr), matrix.shape)


def duplicate_entries(matrix):
    """Stores each value v as v - 1, 1 and an explicit 0."""
    data = np.c_[matrix.data - 1, np.ones(matrix.nnz), np.zeros(matrix.nnz)].ravel()
    return type(matrix)((data, matrix.indices.repeat(3), 3 * matrix.indptr), matrix.shape)


def widen_indices(matrix):
    matrix.indices, matrix.indptr = matrix.indices.astype(np.int64), matrix.indptr.astype(np.int64)
    return matrix


FORMS = {
    "csr": scipy.sparse.csr_array,
    "csr matrix": scipy.sparse.csr_matrix,
    "csc": scipy.sparse.csc_array,
    "coo": scipy.sparse.coo_array,
    "dok": scipy.sparse.dok_array,
    "unsorted csr": lambda X: reverse_indices(scipy.sparse.csr_array(X)),
    "unsorted csc": lambda X: reverse_indices(scipy.sparse.csc_array(X)),
    "csr with duplicates": lambda X: duplicate_entries(scipy.sparse.csr_array(X)),
    "csc with duplicates": lambda X: duplicate_entries(scipy.sparse.csc_array(X)),
    "int64 csr": lambda X: widen_indices(scipy.sparse.csr_array(X)),
    "int64 csc": lambda X: widen_indices(scipy.sparse.csc_array(X)),
}
