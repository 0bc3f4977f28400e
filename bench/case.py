"""A benchmark case: its inputs, our call, and its baselines."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

Call = Callable[[Any], Any]


class MissingDataError(Exception):
    """A case needs a real data set that is not on this machine."""


@dataclass(frozen=True)
class Baseline:
    """An alternative implementation. Of several `calls`, the fastest counts.

    `difference` takes our result and the baseline's, and must be at most `tolerance`.
    """

    name: str
    calls: Sequence[Call]
    difference: Callable[[Any, Any], float] | None = None
    tolerance: float = 1e-6


@dataclass(frozen=True)
class Workload:
    """The floating-point operations of a call, and the dtype of the GEMM to compare it with."""

    flops: float
    dtype: str


@dataclass(frozen=True)
class Case:
    """Every call takes what `inputs` returns. Building the inputs is not timed."""

    name: str
    inputs: Callable[[], Any]
    ours: Call
    baselines: Sequence[Baseline]
    workload: Workload | None = None


def compute_subspace_difference(ours: Any, expected: Any) -> float:
    """The sine of the largest angle between two fits, or two matrices of components."""
    A, B = (np.linalg.qr(_get_result_attribute(fit, "components").T)[0] for fit in (ours, expected))
    return float(np.linalg.norm(A - B @ (B.T @ A), 2)) if A.shape == B.shape else 1.0


def make_relative_difference(name: str | None = None) -> Callable[[Any, Any], float]:
    """Compare two arrays, or the attribute `name` of two results, relative to the largest entry."""

    def compute_difference(ours: Any, expected: Any) -> float:
        A, B = (np.asarray(_get_result_attribute(r, name) if name else r) for r in (ours, expected))
        return float(np.abs(A - B).max() / (np.abs(B).max() or 1.0))

    return compute_difference


def _get_result_attribute(result: Any, name: str) -> Any:
    """An estimator's `name_`, a reference result's `name`, or a bare array."""
    return getattr(result, f"{name}_", getattr(result, name, result))
