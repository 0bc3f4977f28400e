"""Worst-case PCA."""

import warnings
from typing import Any

from sklearn.exceptions import ConvergenceWarning

from . import _core
from ._base.multi_domain import LoadInput, MultiDomainReduction
from ._base.reduction import name_attributes
from ._base.types import Array
from ._input.component_count import check_count_or_fraction
from ._input.parameters import check_boolean, check_choice
from ._moments import GroupMoments, compute_moments

_OBJECTIVES = ("variance", "reconstruction", "regret")
# The check of single precision repeats the iterative solver twice.
_CHECK_SOLVE_COUNT = 50


class WorstCasePCA(MultiDomainReduction):
    """The subspace that minimises the largest loss among the domains.

    Parameters
    ----------
    n_components : int or float
        The number of directions; or a fraction between 0 and 1, for the smallest number whose fit
        explains that fraction of the pooled variance.
    objective : {"regret", "reconstruction", "variance"}
        A domain's loss: its unexplained variance minus that of its own best subspace, its
        unexplained variance, or minus its explained variance.
    normalize : bool
        Divide each loss by the domain's total variance.
    weighting : {"uniform", "observations"}
        How domains count in `mean_` and in the order of the components; the subspace is the same.
    center, scale, whiten, trim_outliers, precision
        As for `AnchorPCA`.

    Attributes
    ----------
    n_components_ : int
        The number of directions.
    loss_ : float
        The largest of the domains' losses.
    lower_bound_ : float
        No subspace has a lower loss. Usually it equals `loss_`, which proves the answer optimal;
        a gap can remain even at the optimum.
    domain_weights_ : ndarray of shape (n_domains,)
        The mixture of domains that gives the bound.
    components_, mean_, scale_, explained_variance_, explained_variance_ratio_, domains_
        As for `AnchorPCA`, with components in order of pooled variance.

    Examples
    --------
    >>> import numpy as np, anchorpca_native as ap
    >>> moments = ap.DomainMoments.from_covariances([np.diag([4, 1]), np.diag([1, 2])])
    >>> model = ap.WorstCasePCA(n_components=1, normalize=False).fit(moments)
    >>> round(model.loss_, 6), round(model.lower_bound_, 6)
    (0.75, 0.75)
    """

    n_components_: int
    loss_: float
    lower_bound_: float
    domain_weights_: Array

    def __init__(
        self,
        n_components: float = 2,
        *,
        objective: str = "regret",
        normalize: bool = True,
        weighting: str = "uniform",
        center: bool = True,
        scale: bool = False,
        whiten: bool = False,
        trim_outliers: bool | float = False,
        precision: str = "auto",
    ) -> None:
        self.n_components = n_components
        self.objective = objective
        self.normalize = normalize
        self.weighting = weighting
        self.center = center
        self.scale = scale
        self.whiten = whiten
        self.trim_outliers = trim_outliers
        self.precision = precision

    def _solve(
        self, load_input: LoadInput, domains: Any, options: _core.DomainOptions, precision: str
    ) -> tuple[GroupMoments, dict[str, Any]]:
        count_options = check_count_or_fraction(self.n_components)
        objective = check_choice("objective", self.objective, _OBJECTIVES)
        normalize = check_boolean("normalize", self.normalize)
        data = compute_moments(
            load_input(), precision=precision, check_solve_count=_CHECK_SOLVE_COUNT
        )
        with data.translate_errors():
            fields = _core.fit_worst_case_pca(
                data.moments,
                objective=objective,
                normalize=normalize,
                domains=options,
                precision=precision,
                **count_options,
            )
        if not fields.pop("has_converged"):
            warnings.warn(
                "WorstCasePCA reached its iteration limit. The minimum loss lies between "
                f"lower_bound_={fields['lower_bound']:.6g} and loss_={fields['loss']:.6g}.",
                ConvergenceWarning,
                stacklevel=3,
            )
        fields["n_components"] = len(fields["components"])
        return data, name_attributes(fields)

    def _migrate_from_0_1(self, state: dict[str, Any]) -> dict[str, Any]:
        state["n_components_"] = len(state["components_"])
        return super()._migrate_from_0_1(state)
