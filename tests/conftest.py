import json
import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings
from threadpoolctl import threadpool_limits

from anchorpca_native import _core

settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True, scope="session")
def limit_blas_threads():
    """The spinning BLAS threads of parallel workers slow the reference down many times over."""
    with threadpool_limits(1, user_api="blas"):
        yield


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def data_directory():
    """The directory of real data sets, named by ANCHORPCA_TEST_DATA."""
    directory = os.environ.get("ANCHORPCA_TEST_DATA")
    if directory is None:
        pytest.skip("set ANCHORPCA_TEST_DATA to run the tests on real data")
    assert Path(directory).is_dir(), f"ANCHORPCA_TEST_DATA names no directory: {directory}"
    return Path(directory)


@pytest.fixture(scope="session")
def gas(data_directory):
    with np.load(data_directory / "gas_sensor_drift.npz") as archive:
        return dict(archive)


@pytest.fixture(scope="session")
def expected(data_directory):
    return json.loads((data_directory / "expected.json").read_text())


@pytest.fixture(scope="session")
def demo(data_directory):
    with np.load(data_directory / "sir_demo.npz") as archive:
        return dict(archive)


@pytest.fixture(params=_core.get_supported_instruction_sets())
def each_instruction_set(request, monkeypatch):
    """Runs a test once on each compiled module that this processor supports."""
    for name, call in vars(_core.load_extension(request.param)).items():
        if not name.startswith("_"):
            monkeypatch.setattr(_core, name, call)
