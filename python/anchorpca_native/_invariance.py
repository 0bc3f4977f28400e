"""FindS⋆: how many directions the domains really share."""

import warnings
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import chdtrc, stdtr
from sklearn.exceptions import ConvergenceWarning

from . import _core
from ._base.errors import SingleDomainWarning
from ._base.types import Array
from ._input.groups import Groups
from ._input.label_values import match_label
from ._input.parameters import check_boolean, check_integer, check_nonnegative
from ._moments import DomainMoments, GroupMoments, check_groups_or_moments, compute_moments
lazy from ._io.dask import map_reduce_groups


class DimensionTest(NamedTuple):
    """One test of the hypothesis that a subspace has dimension `dim`."""

    dim: int
    statistic: float
    df: int
    p_value: float


@dataclass(frozen=True, eq=False)
class InvariantSubspace:
    """The estimate of `find_invariant_subspace`.

    Attributes
    ----------
    dim : int
        The first dimension that was not rejected.
    components : ndarray of shape (dim, n_features)
        An orthonormal basis, in the scaled space if `scale=True`.
    tests : list of DimensionTest
        From `n_components` downward.
    kurtosis : ndarray of shape (n_domains,)
        Each domain's heavy-tail factor, which is 1 for Gaussian rows.
    assumed_gaussian : bool
        The value of `assume_gaussian`. If it is True, `kurtosis` is 1.
    """

    dim: int
    components: Array
    tests: list[DimensionTest]
    kurtosis: Array
    assumed_gaussian: bool


def find_invariant_subspace(
    X: Any,
    n_components: int,
    *,
    domains: Any = None,
    sample_weight: Any = None,
    alpha: float = 0.05,
    scale: bool = False,
    n_draws: int = 19,
    random_state: Any = 0,
    assume_gaussian: bool = False,
) -> InvariantSubspace:
    """Test how many dimensions lie in every domain's top `n_components` principal directions.

    Parameters
    ----------
    X : matrix, list or dict of matrices, or DomainMoments with counts
        Each domain needs more rows than features, full rank, and no tie at `n_components`.
    n_components : int
        The size of each domain's top subspace.
    domains : array-like of shape (n_samples,), optional
        One label per row, if `X` is a single matrix.
    sample_weight : array-like of shape (n_samples,), or a list or dict like X, optional
        The frequency of each row. The test takes a domain's weight sum as its sample size.
    alpha : float
        The level of each test.
    scale : bool
        First divide each feature by its standard deviation over all rows.
    n_draws : int
        Bootstrap draws for each test, at least 2. With 0 the χ² distribution is used, which
        rejects far too often unless there are many rows per feature.
    random_state : int, Generator, RandomState or None
        Seeds the draws.
    assume_gaussian : bool
        Set the heavy-tail factor to 1 instead of estimating it in a second pass over the rows.
        `DomainMoments` hold no rows, so they require True.

    Examples
    --------
    >>> import anchorpca_native as ap
    >>> data = ap.datasets.make_domains(2000, n_components=5, n_shared=2, random_state=0)
    >>> ap.find_invariant_subspace(data.X, 5, domains=data.domains).dim
    2
    """
    n_components = check_integer("n_components", n_components)
    scale = check_boolean("scale", scale)
    assume_gaussian = check_boolean("assume_gaussian", assume_gaussian)
    if not 0 < check_nonnegative("alpha", alpha) < 1:
        raise ValueError(f"alpha must lie between 0 and 1, got {alpha!r}.")
    if check_integer("n_draws", n_draws, min_value=0) == 1:
        raise ValueError("n_draws must be 0 or at least 2, got 1.")
    if isinstance(X, DomainMoments) and X.counts is not None and not assume_gaussian:
        raise ValueError(
            "The test corrects for heavy tails from the rows, which DomainMoments do not hold. "
            "Pass the rows, or pass assume_gaussian=True if they are Gaussian."
        )
    seed = int(np.random.default_rng(random_state).integers(2**63))

    def compute_p_value(statistic: float, df: int, score: float | None) -> float:
        return float(chdtrc(df, statistic) if score is None else stdtr(n_draws - 1, -score))

    data = compute_moments(check_groups_or_moments(X, domains, sample_weight))
    sum_products = partial(_sum_score_products, X, domains, sample_weight, data, n_components)
    with data.translate_errors():
        fields = _core.find_invariant_subspace(
            data.moments,
            sum_score_products=None if assume_gaussian else sum_products,
            compute_p_value=compute_p_value,
            n_components=n_components,
            alpha=alpha,
            scale=scale,
            draws=n_draws,
            seed=seed,
        )
    if len(data.labels) == 1:
        message = "One domain shares every direction with itself. Pass domains=."
        warnings.warn(message, SingleDomainWarning, stacklevel=2)
    if not fields["has_converged"]:
        message = "A test statistic did not converge, and may be too large."
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    return InvariantSubspace(
        len(fields["components"]),
        fields["components"],
        [DimensionTest(*test) for test in fields["tests"]],
        np.ones(len(data.labels)) if assume_gaussian else fields["kurtosis"],
        assumed_gaussian=assume_gaussian,
    )


def _sum_score_products(
    X: Any,
    domains: Any,
    sample_weight: Any,
    data: GroupMoments,
    n_components: int,
    whitening_matrices: list[Array],
) -> Array:
    """The second pass over the rows, from which the core estimates the heavy-tail factors."""
    index_of_label = {label: index for index, label in enumerate(data.labels)}
    means = _core.stack_means(data.moments)
    sum_groups = partial(_sum_over_groups, index_of_label, means, whitening_matrices, n_components)
    if data.groups is not None:
        return sum_groups(data.groups)
    sums: Array = map_reduce_groups(X, domains, sum_groups, np.add.reduce, sample_weight)
    return sums


def _sum_over_groups(
    index_of_label: dict[Any, int],
    means: Array,
    whitening_matrices: list[Array],
    n_components: int,
    groups: Groups,
) -> Array:
    sums = np.zeros(len(means))
    # A label is unknown only if it has no rows of positive weight.
    indices = [index_of_label.get(match_label(key, index_of_label), 0) for key in groups.labels]
    if indices:
        matrices = [whitening_matrices[index] for index in indices]
        own_sums = _core.sum_score_products(
            groups.blocks, means[indices], matrices, n_components=n_components
        )
        np.add.at(sums, indices, own_sums)
    return sums
