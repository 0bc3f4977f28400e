"""The gas sensor array drift data of the UCI Machine Learning Repository."""

import hashlib
import os
import zipfile
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

_URL = (
    "https://archive.ics.uci.edu/static/public/270/"
    "gas+sensor+array+drift+dataset+at+different+concentrations.zip"
)
_SHA256 = "98fe3a30981a222dd4518fbcc3dddd45d5c0ce9b03ef6dc6fe5cf7a04cfbff5e"
_ARCHIVE_NAME = "gas_sensor_drift.zip"
_BATCH_FILES = [f"batch{batch}.dat" for batch in range(1, 11)]
_N_FEATURES = 128


class GasSensorDrift(NamedTuple):
    """Readings of an array of chemical sensors, in ten batches.

    Attributes
    ----------
    X : ndarray of shape (13910, 128)
        The features as published. Their units differ widely, so fit with ``scale=True``.
    batch : ndarray of shape (13910,)
        From 1 to 10, in time order.
    gas : ndarray of shape (13910,)
        The class, from 1 to 6.
    concentration : ndarray of shape (13910,)
        NaN where a batch file comes from the older edition, which has none.
    """

    X: NDArray[np.float64]
    batch: NDArray[np.int64]
    gas: NDArray[np.int64]
    concentration: NDArray[np.float64]


def fetch_gas_sensor_drift(
    data_home: str | os.PathLike[str] | None = None, *, download_if_missing: bool = True
) -> GasSensorDrift:
    """Load the gas sensor drift data, downloading them on first use.

    The data are by Vergara et al. (2012) and Rodriguez-Lujan et al. (2014), published by the UCI
    Machine Learning Repository (doi:10.24432/C5MK6M) under CC BY 4.0.

    Parameters
    ----------
    data_home : path, default=None
        The directory that caches the archive, as ``gas_sensor_drift.zip``; scikit-learn's data
        directory by default. If it contains ``batch1.dat`` … ``batch10.dat``, they are read
        instead.
    download_if_missing : bool, default=True
        If False, raise `FileNotFoundError` rather than download.

    Returns
    -------
    GasSensorDrift
    """
    from sklearn.datasets import get_data_home  # Slow to import, and needed only here.

    data_directory = Path(get_data_home() if data_home is None else data_home).expanduser()
    missing_files = [name for name in _BATCH_FILES if not (data_directory / name).is_file()]
    if not missing_files:
        contents = [(data_directory / name).read_bytes() for name in _BATCH_FILES]
    elif len(missing_files) < len(_BATCH_FILES) and not (data_directory / _ARCHIVE_NAME).exists():
        raise FileNotFoundError(
            f"{data_directory} contains some batch files but not {', '.join(missing_files)}."
        )
    else:
        contents = _read_archive(data_directory, download_if_missing)

    tables = [
        _parse_batch_file(text, name) for text, name in zip(contents, _BATCH_FILES, strict=True)
    ]
    batch = np.repeat(np.arange(1, len(tables) + 1), [len(table) for table in tables])
    table = np.vstack(tables)
    return GasSensorDrift(
        table[:, 2:].copy(), batch, table[:, 0].astype(np.int64), table[:, 1].copy()
    )


def _read_archive(data_directory: Path, download_if_missing: bool) -> list[bytes]:
    from sklearn.datasets import fetch_file

    if not download_if_missing and not (data_directory / _ARCHIVE_NAME).exists():
        raise FileNotFoundError(
            f"{data_directory} contains neither {_ARCHIVE_NAME} nor the batch files."
        )
    data_directory.mkdir(parents=True, exist_ok=True)
    # fetch_file downloads again when the checksum is wrong, so it runs only where that is allowed.
    if not download_if_missing:
        _verify_checksum(data_directory / _ARCHIVE_NAME)
    else:
        try:
            fetch_file(_URL, data_directory, _ARCHIVE_NAME, sha256=_SHA256, n_retries=0)
        except OSError as error:
            raise OSError(
                f"Could not fetch the gas sensor data ({error}). "
                f"Download {_URL} and save it as {data_directory / _ARCHIVE_NAME}."
            ) from error
    with zipfile.ZipFile(data_directory / _ARCHIVE_NAME) as archive:
        members = {PurePosixPath(member).name: member for member in archive.namelist()}
        return [archive.read(members[name]) for name in _BATCH_FILES]


def _verify_checksum(archive: Path) -> None:
    with archive.open("rb") as file:
        if hashlib.file_digest(file, "sha256").hexdigest() != _SHA256:
            raise OSError(f"{archive} is corrupt: its SHA-256 checksum is not {_SHA256}.")


def _parse_batch_file(content: bytes, name: str) -> NDArray[np.float64]:
    """Return gas, concentration and features, from lines `gas[;concentration] 1:value …`."""
    if not content.strip():
        raise ValueError(f"{name} is empty.")
    try:
        fields = np.loadtxt(content.translate(bytes.maketrans(b";:", b"  ")).splitlines(), ndmin=2)
    except ValueError as error:
        raise ValueError(f"{name} is not a gas sensor batch file: {error}") from error
    if fields.shape[1] == 1 + 2 * _N_FEATURES:
        fields = np.insert(fields, 1, np.nan, axis=1)
    feature_numbers = np.arange(1, _N_FEATURES + 1)
    if fields.shape[1] != 2 + 2 * _N_FEATURES or np.any(fields[:, 2::2] != feature_numbers):
        raise ValueError(f"{name} does not list features 1 to {_N_FEATURES} on every line.")
    return np.hstack([fields[:, :2], fields[:, 3::2]])
