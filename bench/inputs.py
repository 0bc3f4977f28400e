"""Data for the benchmarks."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from anchorpca_native.datasets import fetch_gas_sensor_drift

from .case import MissingDataError


@dataclass(frozen=True)
class Data:
    """Rows, one domain label per row, and the number of components to find."""

    X: Any
    labels: Any
    k: int

    @cached_property
    def y(self) -> np.ndarray:
        """A noisy response that depends on the first two features."""
        X = np.asarray(self.X)
        return X[:, 0] + np.sin(X[:, 1]) + np.random.default_rng(1).normal(0, 0.5, len(X))

    def get_domain_views(self) -> list[np.ndarray]:
        """Each domain's rows without a copy, for labels that are contiguous."""
        starts = [0, *(np.flatnonzero(self.labels[1:] != self.labels[:-1]) + 1).tolist()]
        return [self.X[a:b] for a, b in zip(starts, [*starts[1:], None], strict=True)]

    def shuffle_rows(self) -> Data:
        order = np.random.default_rng(2).permutation(len(self.X))
        return replace(self, X=self.X[order], labels=self.labels[order])


@dataclass(frozen=True)
class Shape:
    """Simulated domains: 3k factors whose variances decay as 1/j, plus noise and an offset.

    Every other factor is common to all domains, and the spectrum has no gap at k. With `flat`
    there are no factors, which is the hardest case for an iterative eigensolver.
    """

    counts: Sequence[int]
    p: int
    k: int
    flat: bool = False

    @classmethod
    def from_equal_domains(
        cls, n_domains: int, rows: int, p: int, k: int, *, flat: bool = False
    ) -> Shape:
        return cls((rows,) * n_domains, p, k, flat)

    def __str__(self) -> str:
        rows = f"{self.counts[0]}x{self.p}"
        return rows if len(self.counts) == 1 else f"{len(self.counts)}x{rows}"

    def __call__(self) -> Data:
        return _simulate_domains(self)


@lru_cache(maxsize=1)
def _simulate_domains(shape: Shape) -> Data:
    rng = np.random.default_rng(0)
    n_factors = 0 if shape.flat else min(shape.p, 3 * shape.k)
    factor_scales = np.arange(1.0, n_factors + 1)[:, None] ** -0.5
    loadings = rng.standard_normal((n_factors, shape.p))
    labels = np.repeat(np.arange(len(shape.counts)), shape.counts)
    data = Data(rng.normal(0, 0.5, (len(labels), shape.p)), labels, shape.k)
    for rows in data.get_domain_views():
        loadings[1::2] = rng.standard_normal(loadings[1::2].shape)
        rows += rng.standard_normal((len(rows), n_factors)) @ (factor_scales * loadings)
        rows += rng.normal(0, 0.5, shape.p)
    return data


def real_data(name: str) -> dict[str, np.ndarray]:
    """The arrays of `name`.npz, in the directory that ANCHORPCA_TEST_DATA names."""
    data_directory = os.environ.get("ANCHORPCA_TEST_DATA")
    if data_directory is None:
        raise MissingDataError(f"set ANCHORPCA_TEST_DATA to a directory with {name}.npz")
    with np.load(Path(data_directory) / f"{name}.npz") as archive:
        return dict(archive)


def load_gas_sources() -> Data:
    """Batches 1 to 6 of the gas sensor data. A benchmark never starts a download."""
    if "ANCHORPCA_TEST_DATA" in os.environ:
        gas = real_data("gas_sensor_drift")
    else:
        try:
            gas = fetch_gas_sensor_drift(download_if_missing=False)._asdict()
        except FileNotFoundError as error:
            raise MissingDataError("call datasets.fetch_gas_sensor_drift() once first") from error
    sources = gas["batch"] <= 6
    return Data(gas["X"][sources], gas["batch"][sources], 20)
