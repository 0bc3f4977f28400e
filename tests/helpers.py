import numpy as np

import anchorpca_native as ap


def make_random_rotation(rng, p):
    return np.linalg.qr(rng.normal(size=(p, p)))[0]


def make_matrix_with_spectrum(rng, values):
    Q = make_random_rotation(rng, len(values))
    matrix = (Q * values) @ Q.T
    return (matrix + matrix.T) / 2


def make_random_domains(rng, counts, p):
    """Domains with some structure in common and some that is specific to each."""
    shared = rng.normal(size=(min(p, 3), p))
    domains = []
    for n in counts:
        domain_loadings = rng.normal(size=(min(p, 6), p)) * rng.uniform(0.3, 1, (min(p, 6), 1))
        signal = (
            2 * rng.normal(size=(n, len(shared))) @ shared
            + rng.normal(size=(n, len(domain_loadings))) @ domain_loadings
        )
        domains.append(
            signal + rng.normal(size=(n, p)) * rng.uniform(0.2, 1, p) + rng.normal(size=p)
        )
    return domains


def stack_domains(domains):
    return np.vstack(domains), np.repeat(np.arange(len(domains)), [len(X) for X in domains])


def make_diagonal_moments(*diagonals, rotation=None, counts=None):
    covariances = [np.diag(np.asarray(d, dtype=float)) for d in diagonals]
    if rotation is not None:
        covariances = [rotation @ S @ rotation.T for S in covariances]
    return ap.DomainMoments.from_covariances(covariances, counts=counts)


def compute_subspace_distance(A, B):
    """The sine of the largest angle between the spans of two sets of rows."""
    assert np.shape(A) == np.shape(B)
    A, B = np.linalg.qr(np.transpose(A))[0], np.linalg.qr(np.transpose(B))[0]
    return np.linalg.norm(A - B @ (B.T @ A), 2)


def assert_same_moments(actual, expected, tolerance=1e-12):
    assert actual.labels == expected.labels
    np.testing.assert_array_equal(actual.counts, expected.counts)
    np.testing.assert_allclose(actual.means, expected.means, rtol=tolerance, atol=tolerance)
    for label, count in zip(expected.labels, expected.counts, strict=True):
        if count > 1:
            expected_covariance = expected.covariance(label)
            atol = tolerance * np.abs(expected_covariance).max()
            np.testing.assert_allclose(
                actual.covariance(label), expected_covariance, rtol=0, atol=atol
            )


def compute_angle_in_degrees(components, loadings):
    return np.degrees(np.arcsin(compute_subspace_distance(components, loadings.T)))


def read_table(path):
    return np.loadtxt(path, delimiter=",", skiprows=1)


def assert_same_results(model, expected, tolerance=1e-8, skip=()):
    """Compares an estimator's attributes with every field of the reference's result."""
    for name, value in vars(expected).items():
        if name not in skip:
            actual = getattr(model, f"{name}_")
            assert np.shape(actual) == np.shape(value), name
            np.testing.assert_allclose(actual, value, tolerance, tolerance, err_msg=name)


def make_rows_with_singular_values(rng, shape, values):
    """Centred rows with exactly these singular values."""
    left = np.linalg.qr(
        np.column_stack([np.ones(shape[0]), rng.normal(size=(shape[0], len(values)))])
    )[0]
    return (left[:, 1:] * values) @ np.linalg.qr(rng.normal(size=(shape[1], len(values))))[0].T
