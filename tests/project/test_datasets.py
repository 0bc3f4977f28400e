"""The simulated domains, and the gas sensor loader on local files."""

import hashlib
import shutil
import zipfile

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import kurtosis

from anchorpca_native import reference as ref
from anchorpca_native.datasets import (
    _gas,
    fetch_gas_sensor_drift,
    make_domains,
    make_motivating_example,
)
from gas_files import format_batch_file


@pytest.mark.parametrize("regime", ["easy", "hard"])
def test_top_subspaces_share_exactly_the_planted_directions(regime):
    data = make_domains(regime=regime, random_state=1)
    fit = ref.anchor_pca(ref.Moments(data.covariances), 5)
    assert fit.invariant_dim == 2
    overlap = fit.invariant_components @ data.invariant_components.T
    assert_allclose(overlap @ overlap.T, np.eye(2), atol=1e-10)


def test_hard_regime_puts_the_shared_variances_in_the_middle():
    data = make_domains(regime="hard", n_domains=40, random_state=0)
    spectra = np.linalg.eigvalsh(data.covariances)
    shared = data.invariant_components @ data.covariances @ data.invariant_components.T
    assert_allclose(np.linalg.eigvalsh(shared), spectra[:, 5:7])
    blocks = np.hsplit(spectra, [5, 7])
    ranges = [(block.min(), block.max()) for block in blocks]
    assert_allclose(ranges, [(0.5, 2.5), (3.2, 4.2), (6, 9)], atol=0.1)


@pytest.mark.parametrize(
    ("distribution", "excess_kurtosis"), [("gaussian", 0), ("mixture", -1.125)]
)
def test_rows_follow_the_stated_covariances(distribution, excess_kurtosis):
    data = make_domains(100_000, n_domains=2, distribution=distribution, random_state=0)
    moments = ref.domain_moments(ref.split_domains(data.X, data.domains))
    assert_allclose(moments.covariances, data.covariances, atol=0.08)
    assert_allclose(moments.means, 0, atol=0.03)
    top = np.linalg.eigh(data.covariances[0])[1][:, -1]
    assert kurtosis(data.X[data.domains == 0] @ top) == pytest.approx(excess_kurtosis, abs=0.05)


def test_covariances_do_not_depend_on_n_samples_or_distribution():
    uneven = make_domains([3, 1, 4], n_domains=3, distribution="mixture", random_state=7)
    assert np.bincount(uneven.domains).tolist() == [3, 1, 4]
    assert_array_equal(uneven.covariances, make_domains(n_domains=3, random_state=7).covariances)


@pytest.mark.parametrize("n_shared", [0, 3])
def test_none_or_all_of_the_directions_may_be_shared(n_shared):
    data = make_domains(n_features=3, n_components=3, n_shared=n_shared, random_state=0)
    assert data.invariant_components.shape == (n_shared, 3)
    assert np.linalg.eigvalsh(data.covariances).min() > 5


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"n_samples": 0}, ValueError, "n_samples == 0"),
        ({"n_samples": 2.5}, TypeError, "n_samples must be an instance of int"),
        ({"n_samples": [5, 5]}, ValueError, "n_domains=5 entries, got 2"),
        ({"n_components": 11}, ValueError, "n_components == 11, must be <= 10"),
        ({"n_shared": 6}, ValueError, "n_shared == 6, must be <= 5"),
        ({"regime": "medium"}, ValueError, "'easy' or 'hard', got 'medium'"),
        ({"distribution": "t"}, ValueError, "'gaussian' or 'mixture', got 't'"),
    ],
)
def test_invalid_option_error_names_the_parameter(options, error, message):
    with pytest.raises(error, match=message):
        make_domains(**options)


@pytest.mark.parametrize(
    ("penalty", "errors"), [(0, [93.3, 243.3]), (25, [98.5, 163.4]), (np.inf, [113.8, 172.5])]
)
def test_motivating_example_has_the_published_errors(penalty, errors):
    covariances = make_motivating_example().covariances
    W = ref.anchor_pca(ref.Moments(covariances), 3, penalty=penalty).components
    top_eigenvectors = np.linalg.eigh(covariances)[1][:, :, 1:]
    residual = np.eye(4) - W.T @ W
    actual = [
        np.sum((covariances + rho * top_eigenvectors @ top_eigenvectors.mT) * residual) / 3
        for rho in (0, 150)
    ]
    assert_allclose(actual, errors, atol=0.05)


@pytest.fixture(autouse=True)
def source_path(tmp_path, monkeypatch):
    """A local file that replaces the published archive, so that no test uses the network."""
    path = tmp_path / "published.zip"
    monkeypatch.setattr(_gas, "_URL", path.as_uri().replace("file://", "file://localhost"))
    monkeypatch.setenv("SCIKIT_LEARN_DATA", str(tmp_path / "default"))
    return path


@pytest.fixture
def readings(rng):
    return rng.normal(size=(10, 3, 128))


@pytest.fixture
def batch_directory(tmp_path, readings):
    path = tmp_path / "batches"
    path.mkdir()
    for batch, X in enumerate(readings, 1):
        (path / f"batch{batch}.dat").write_text(format_batch_file(X, ["1;10.5", "6;200", "2;50"]))
    return path


@pytest.fixture
def published_archive(source_path, batch_directory, monkeypatch):
    with zipfile.ZipFile(source_path, "w") as archive:
        for path in sorted(batch_directory.iterdir()):
            archive.write(path, path.name)
    monkeypatch.setattr(_gas, "_SHA256", hashlib.sha256(source_path.read_bytes()).hexdigest())
    return source_path


def test_archive_is_downloaded_once_and_read_in_batch_order(published_archive, readings, tmp_path):
    data = fetch_gas_sensor_drift()
    assert_array_equal(data.X, np.vstack(readings))
    assert_array_equal(data.batch, np.repeat(np.arange(1, 11), 3))
    assert_array_equal(data.gas, [1, 6, 2] * 10)
    assert_array_equal(data.concentration, [10.5, 200, 50] * 10)
    published_archive.unlink()
    assert_array_equal(fetch_gas_sensor_drift(tmp_path / "default").X, data.X)
    assert_array_equal(fetch_gas_sensor_drift(download_if_missing=False).X, data.X)


def test_download_with_a_wrong_checksum_is_not_kept(published_archive, tmp_path):
    published_archive.write_bytes(published_archive.read_bytes()[:-1])
    with pytest.raises(OSError, match="checksum"):
        fetch_gas_sensor_drift(tmp_path / "cache")
    assert not list((tmp_path / "cache").iterdir())


def test_corrupt_cache_is_replaced_only_if_downloads_are_allowed(
    published_archive, readings, tmp_path
):
    (tmp_path / "gas_sensor_drift.zip").write_bytes(b"truncated")
    with pytest.raises(OSError, match="is corrupt"):
        fetch_gas_sensor_drift(tmp_path, download_if_missing=False)
    with pytest.warns(UserWarning, match="checksum"):
        assert_array_equal(fetch_gas_sensor_drift(tmp_path).X, np.vstack(readings))


def test_failed_download_error_gives_the_archive_path(tmp_path):
    with pytest.raises(OSError, match=r"save it as .*gas_sensor_drift\.zip"):
        fetch_gas_sensor_drift(tmp_path)
    with pytest.raises(FileNotFoundError, match="contains neither"):
        fetch_gas_sensor_drift(tmp_path, download_if_missing=False)


def test_older_edition_has_no_concentration(batch_directory, readings):
    (batch_directory / "batch10.dat").write_text(format_batch_file(readings[9], [3, 4, 5]))
    data = fetch_gas_sensor_drift(batch_directory)
    assert_array_equal(data.X, np.vstack(readings))
    assert_array_equal(data.gas[-3:], [3, 4, 5])
    assert_array_equal(np.isnan(data.concentration), data.batch == 10)


def test_published_batch_files_are_read_exactly(batch_directory, data_directory, gas):
    shutil.copytree(data_directory / "gas_text", batch_directory, dirs_exist_ok=True)
    data = fetch_gas_sensor_drift(batch_directory)
    actual_rows, expected_rows = np.isin(data.batch, [4, 5]), np.isin(gas["batch"], [4, 5])
    for name, values in data._asdict().items():
        assert_array_equal(values[actual_rows], gas[name][expected_rows])


def test_missing_batch_file_error_names_the_file(batch_directory):
    (batch_directory / "batch7.dat").unlink()
    with pytest.raises(FileNotFoundError, match=r"but not batch7\.dat"):
        fetch_gas_sensor_drift(batch_directory)


@pytest.mark.parametrize(
    ("text", "message"),
    [("", "is empty"), ("<html>", "is not a gas sensor"), ("1;5 1:0.5 2:0.1", "does not list")],
)
def test_invalid_batch_file_error_names_the_file(batch_directory, text, message):
    (batch_directory / "batch3.dat").write_text(text)
    with pytest.raises(ValueError, match=rf"batch3\.dat {message}"):
        fetch_gas_sensor_drift(batch_directory)
