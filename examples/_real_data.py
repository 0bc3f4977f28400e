"""The real data sets of the examples. docs/results.md describes their files and gives credit."""

import sys

import numpy as np
import scipy.sparse
from _shared import load_gas


def load_arrays(data_directory, name):
    path = data_directory / f"{name}.npz"
    if not path.is_file():
        sys.exit(f"{path} does not exist. docs/results.md lists the files of the data directory.")
    with np.load(path) as archive:
        return dict(archive)


def load_gas_arrays(data_directory):
    """Read gas_sensor_drift.npz, or else the published files, downloading them if necessary."""
    if (data_directory / "gas_sensor_drift.npz").is_file():
        return load_arrays(data_directory, "gas_sensor_drift")
    return load_gas(data_directory)._asdict()


def load_cell_lines(data_directory):
    """Return log-normalised CSR counts and the batch of each row."""
    arrays = load_arrays(data_directory, "cell_lines")
    counts = scipy.sparse.csr_array(
        (arrays["data"].astype(float), arrays["indices"], arrays["indptr"]), tuple(arrays["shape"])
    )
    X = scipy.sparse.csr_array(counts * (1e4 / arrays["total_counts"])[:, None]).log1p()
    return X, arrays["batch"]
