"""Anchor PCA, with a given penalty or one chosen by cross-validation."""

import contextlib
import warnings
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from . import _core
from ._base.errors import LowRankWarning
from ._base.multi_domain import LoadInput, MultiDomainReduction
from ._base.reduction import name_attributes
from ._base.types import Array
from ._input.component_count import check_count_or_fraction
from ._input.groups import Groups
from ._input.parameters import (
    check_auto_or_nonnegative,
    check_choice,
    check_integer,
    check_nonnegative,
)
from ._input.time_order import get_time_order
from ._moments import GroupMoments, compute_moments

_MAX_LISTED_DOMAINS = 5
# Mean scores that differ by at most this are tied.
_SCORE_TOLERANCE = 1e-12
# A typical search for a variance fraction, for the cost model that selects the form of the moments.
_FRACTION_COMPONENT_COUNT = 64
_FRACTION_FIT_COUNT = 8


class _AnchorBase(MultiDomainReduction):
    softness: float
    block_tol: float | str
    n_components_: int
    agreement_: Array
    agreement_spectrum_: Array
    block_sizes_: Array
    block_tol_: float
    invariant_components_: Array
    invariant_dim_: int

    def _check_options(self, domain_options: _core.DomainOptions) -> dict[str, Any]:
        return {
            "softness": check_nonnegative("softness", self.softness),
            "block_tolerance": check_auto_or_nonnegative("block_tol", self.block_tol),
            "domains": domain_options,
        }

    def _migrate_from_0_1(self, state: dict[str, Any]) -> dict[str, Any]:
        state["n_components_"] = len(state["components_"])
        return super()._migrate_from_0_1(state)


def _compute_anchor_moments(
    source: Groups | GroupMoments, options: dict[str, Any], **workload: Any
) -> GroupMoments:
    """Return the moments in the fastest form that has the eigenpairs for `options`."""
    if options["softness"] > 0:
        # If the scatters do not fit in memory, the core raises ValueError for the implicit ones.
        with contextlib.suppress(MemoryError):
            return compute_moments(source, **workload)
    return compute_moments(source, options["n_components"] or _FRACTION_COMPONENT_COUNT, **workload)


def _fit_anchor_pca(
    data: GroupMoments, penalty: float, precision: str, options: dict[str, Any]
) -> dict[str, Any]:
    with data.translate_errors():
        fields = _core.fit_anchor_pca(data.moments, penalty=penalty, precision=precision, **options)
    ranks, n_components = fields.pop("local_ranks"), len(fields["components"])
    if min(ranks) < n_components:
        low_ranks = [
            f"domain {label!r} has rank {rank}"
            for label, rank in zip(data.labels, ranks, strict=True)
            if rank < n_components
        ]
        if len(low_ranks) > _MAX_LISTED_DOMAINS:
            low_ranks[_MAX_LISTED_DOMAINS:] = [f"and {len(low_ranks) - _MAX_LISTED_DOMAINS} more"]
        warnings.warn(
            f"Some domains vary in fewer than n_components={n_components} directions: "
            f"{', '.join(low_ranks)}. Directions without variance get no weight.",
            LowRankWarning,
            stacklevel=4,
        )
    fields["n_components"] = n_components
    fields["block_tol"] = fields.pop("block_tolerance")
    fields["invariant_dim"] = len(fields["invariant_components"])
    return name_attributes(fields)


class AnchorPCA(_AnchorBase):
    """Principal directions that several domains agree on, so that they hold on the next one.

    Parameters
    ----------
    n_components : int or float
        The number of directions, k; or a fraction between 0 and 1, for the smallest k whose fit
        explains that fraction of the pooled variance.
    penalty : float
        The weight of agreement against pooled variance, in units of variance. 0 is pooled PCA.
        Infinity takes directions by agreement, and lets variance break ties.
    softness : float
        0 counts each domain's top k directions fully and the others not at all, as the paper does.
        A positive value, such as 0.5, lets the weights fall smoothly with the eigenvalue, which
        makes the fit less sensitive to k and to sampling error.
    block_tol : float or "auto"
        Agreements this close count as tied. "auto" is min(0.05, 0.5 n^-0.4), with n the rows of
        the smallest domain, and 1e-8 without counts or if `softness` is positive.
    weighting : {"uniform", "observations"}
        Whether domains are weighted equally or by their row counts.
    center : bool
        Take each covariance about the domain's own mean, or else about zero.
    scale : bool
        First divide each feature by its standard deviation over all rows.
    whiten : bool
        Give the scores of the training rows unit variance and no correlation.
    trim_outliers : bool or float
        First remove the rows that lie far from the mean of their domain. A number is the cutoff in
        robust standard deviations, and True means 3.
    precision : {"auto", "double", "single"}
        The format of the products over dense rows. "auto" uses float32 for float32 input where
        that is faster and the result is estimated to be within 1e-4 of that in float64.

    Attributes
    ----------
    n_components_ : int
        The number of directions, k.
    components_ : ndarray of shape (n_components_, n_features)
        Orthonormal rows, in the scaled space if `scale=True`.
    mean_, scale_ : ndarray of shape (n_features,)
        The weighted mean of the domains' means, and the divisors (ones if `scale=False`).
    explained_variance_, explained_variance_ratio_ : ndarray of shape (n_components_,)
        Variance along each component under the weighted mean covariance, and its ratio.
    agreement_ : ndarray of shape (n_components_,)
        How far each component lies in the domains' own top-k subspaces, from 0 to 1.
    agreement_spectrum_ : ndarray
        The mean projector's leading eigenvalues: at least 2k of them, or all.
    block_sizes_ : ndarray
        The full sizes of the blocks of tied agreement that it takes to reach k directions.
    block_tol_ : float
        The tolerance that was used.
    invariant_components_ : ndarray of shape (invariant_dim_, n_features)
        A basis of the directions that lie in every domain's top-k subspace, at any `softness`.
    invariant_dim_ : int
        Their number. `find_invariant_subspace` tests it.
    domains_ : ndarray of shape (n_domains,)
        The labels.
    domain_means_ : ndarray of shape (n_domains, n_features)
        Each domain's mean.
    outlier_indices_ : ndarray
        The rows that `trim_outliers` removed. Those of a list or dict count through all matrices.
    precision_ : {"double", "single"}
        The precision that the fit used.

    Examples
    --------
    >>> import numpy as np, anchorpca_native as ap
    >>> sites = [np.diag([5, 9, 1, 0.1]), np.diag([5, 1, 7, 0.1])]
    >>> model = ap.AnchorPCA(n_components=2).fit(ap.DomainMoments.from_covariances(sites))
    >>> model.agreement_.round(2), model.invariant_dim_
    (array([1. , 0.5]), 1)
    """

    def __init__(
        self,
        n_components: float = 2,
        *,
        penalty: float = np.inf,
        softness: float = 0.0,
        block_tol: float | str = "auto",
        weighting: str = "uniform",
        center: bool = True,
        scale: bool = False,
        whiten: bool = False,
        trim_outliers: bool | float = False,
        precision: str = "auto",
    ) -> None:
        self.n_components = n_components
        self.penalty = penalty
        self.softness = softness
        self.block_tol = block_tol
        self.weighting = weighting
        self.center = center
        self.scale = scale
        self.whiten = whiten
        self.trim_outliers = trim_outliers
        self.precision = precision

    def _solve(
        self, load_input: LoadInput, domains: Any, options: _core.DomainOptions, precision: str
    ) -> tuple[GroupMoments, dict[str, Any]]:
        anchor_options = check_count_or_fraction(self.n_components) | self._check_options(options)
        penalty = check_nonnegative("penalty", self.penalty, allow_infinity=True)
        source = load_input()
        # The check repeats the pooled step, and needs a few more eigenpairs of each domain.
        check_solve_count = 1 + len(source.labels) / 3
        if anchor_options["softness"] > 0:  # It repeats the whole fit, with all eigenpairs.
            check_solve_count = 6 * (len(source.labels) + 1)
        pooled_solve_count, fit_count = int(penalty < np.inf), 1
        if anchor_options["variance_fraction"] > 0:
            fit_count = _FRACTION_FIT_COUNT
            pooled_solve_count += 1
        data = _compute_anchor_moments(
            source,
            anchor_options,
            pooled_solve_count=fit_count * pooled_solve_count,
            precision=precision,
            check_solve_count=fit_count * check_solve_count,
        )
        return data, _fit_anchor_pca(data, penalty, precision, anchor_options)


class AnchorPCACV(_AnchorBase):
    """Anchor PCA with the penalty that explains most variance in held-out domains.

    Rows are read once. It needs three domains or more; one domain gives PCA, with a warning.

    Parameters
    ----------
    n_components : int
        The number of directions.
    penalties : array-like, optional
        The candidates. By default 0, infinity, and nine values that follow the data's units.
    cv : {"leave-one-out", "forward"}
        Hold out each domain in turn; or each from the third on, after a fit on those before it
        in time. The labels must determine the time order.
    selection : {"best", "one-se"}
        Take the candidate with the best mean score, or the largest one within one standard error
        of it. The error is that of the per-fold differences from the best candidate.
    softness, block_tol, weighting, center, scale
        As for `AnchorPCA`. Scales are refitted in each fold.
    whiten, trim_outliers
        As for `AnchorPCA`. Rows are trimmed once, before the folds are formed.
    precision : {"auto", "double", "single"}
        As for `AnchorPCA`, except that "auto" fits in double precision.

    Attributes
    ----------
    penalty_ : float
        The selected candidate, and the larger one on a tie. All attributes of `AnchorPCA` describe
        the fit on all domains with this penalty.
    penalties_ : ndarray of shape (n_penalties,)
        The candidates.
    cv_scores_ : ndarray of shape (n_penalties, n_folds)
        The explained-variance ratio of each held-out domain.

    Examples
    --------
    >>> import numpy as np, anchorpca_native as ap
    >>> sites = [np.diag([5, 90, 1, 1]), np.diag([5, 1, 90, 1]), np.diag([5, 1, 1, 90])]
    >>> model = ap.AnchorPCACV(n_components=2).fit(ap.DomainMoments.from_covariances(sites))
    >>> model.penalty_, model.cv_scores_.shape
    (inf, (11, 3))
    """

    penalty_: float
    penalties_: Array
    cv_scores_: Array

    def __init__(
        self,
        n_components: int = 2,
        *,
        penalties: ArrayLike | None = None,
        cv: str = "leave-one-out",
        selection: str = "best",
        softness: float = 0.0,
        block_tol: float | str = "auto",
        weighting: str = "uniform",
        center: bool = True,
        scale: bool = False,
        whiten: bool = False,
        trim_outliers: bool | float = False,
        precision: str = "auto",
    ) -> None:
        self.n_components = n_components
        self.penalties = penalties
        self.cv = cv
        self.selection = selection
        self.softness = softness
        self.block_tol = block_tol
        self.weighting = weighting
        self.center = center
        self.scale = scale
        self.whiten = whiten
        self.trim_outliers = trim_outliers
        self.precision = precision

    def _solve(
        self, load_input: LoadInput, domains: Any, options: _core.DomainOptions, precision: str
    ) -> tuple[GroupMoments, dict[str, Any]]:
        n_components = check_integer("n_components", self.n_components)
        anchor_options = {"n_components": n_components, **self._check_options(options)}
        selection = check_choice("selection", self.selection, ("best", "one-se"))
        is_forward = check_choice("cv", self.cv, ("leave-one-out", "forward")) == "forward"
        penalties = None if self.penalties is None else _check_penalties(self.penalties)
        source = load_input()
        if len(source.labels) == 2:
            raise ValueError(
                "Cross-validation needs at least 3 domains, but got 2: with one held out, the "
                "penalty has no effect. Use AnchorPCA with a fixed penalty."
            )
        order = get_time_order(source.labels, domains) if is_forward else None
        fold_count = len(source.labels)
        data = _compute_anchor_moments(
            source,
            anchor_options,
            group_solve_count=1 + (fold_count if self.scale else 1),
            pooled_solve_count=fold_count * (10 if penalties is None else len(penalties)),
            # Checking every fold and penalty would take longer than float32 saves.
            precision="single" if precision == "single" else "double",
        )
        if penalties is None:
            with data.translate_errors():
                penalties = _core.compute_default_penalties(data.moments, domains=options)
        if len(data.labels) == 1:
            scores, penalty = np.empty((len(penalties), 0)), penalties.max()
        else:
            ordered = data if order is None else data.reorder(order)
            with ordered.translate_errors():
                scores = _core.cross_validate_anchor(
                    ordered.moments, penalties=penalties, forward=is_forward, **anchor_options
                )
            penalty = _select_penalty(penalties, scores, selection)
        attributes = _fit_anchor_pca(data, penalty, precision, anchor_options)
        attributes.update(penalty_=float(penalty), penalties_=penalties, cv_scores_=scores)
        return data, attributes


def _select_penalty(penalties: Array, scores: Array, selection: str) -> float:
    mean_scores, fold_count = scores.mean(axis=1), scores.shape[1]
    is_eligible = mean_scores >= mean_scores.max() - _SCORE_TOLERANCE
    if selection == "one-se" and fold_count > 1:
        differences = scores[np.argmax(np.where(is_eligible, penalties, -1))] - scores
        standard_errors = differences.std(axis=1, ddof=1) / np.sqrt(fold_count)
        is_eligible = differences.mean(axis=1) <= standard_errors + _SCORE_TOLERANCE
    return float(penalties[is_eligible].max())


def _check_penalties(penalties: Any) -> Array:
    if np.ndim(penalties) != 1 or len(penalties) == 0:
        raise ValueError(f"penalties must be a list of one or more numbers, got {penalties!r}.")
    return np.array([check_nonnegative("penalties", p, allow_infinity=True) for p in penalties])
