"""The exact risk of principal component regression, beside that of ridge regression."""

from dataclasses import dataclass
from typing import Any

from numpy.typing import ArrayLike

from . import _core
from ._base.types import Array
from ._input.matrix import check_feature_vector, check_training_matrix
from ._input.parameters import check_nonnegative


@dataclass(frozen=True, eq=False)
class ExcessRisk:
    """Fixed-design excess risks. Entry k of each array is for k components, from 0.

    Attributes
    ----------
    risk, bias, variance : ndarray
        The exact risk of principal component regression, and its two parts.
    bound : ndarray
        σ²k/n + ‖θ‖² tr Σ / k, with Σ = X'X/n.
    best_bound_k : int
        The count that minimises the bound.
    ridge_penalty : ndarray
        tr Σ / k, the matching penalty on the mean squared error; scikit-learn's `alpha` is n
        times this.
    ridge_risk, ridge_bias, ridge_variance : ndarray
        The exact risk of ridge regression at that penalty, and its two parts.
    """

    risk: Array
    bias: Array
    variance: Array
    bound: Array
    best_bound_k: int
    ridge_penalty: Array
    ridge_risk: Array
    ridge_bias: Array
    ridge_variance: Array


def pcr_excess_risk(X: Any, coef: ArrayLike, noise_variance: float) -> ExcessRisk:
    """Return the risk at every count of components, for y = X @ coef + noise.

    Parameters
    ----------
    X : matrix of shape (n_samples, n_features)
        The design, which is not centred.
    coef : array-like of shape (n_features,)
        The true coefficients.
    noise_variance : float
        σ².

    Examples
    --------
    >>> import numpy as np, anchorpca_native as ap
    >>> ap.pcr_excess_risk(np.diag([4.0, 2.0]), [1, 1], noise_variance=1).risk
    array([10. ,  2.5,  1. ])
    """
    noise_variance = check_nonnegative("noise_variance", noise_variance)
    matrix = check_training_matrix(X)
    coef = check_feature_vector(coef, "coef", matrix.columns)
    with matrix.translate_errors():
        curves = _core.pcr_excess_risk(matrix.blocks, coef, noise_variance=noise_variance)
    return ExcessRisk(
        risk=curves["bias"] + curves["variance"],
        ridge_risk=curves["ridge_bias"] + curves["ridge_variance"],
        best_bound_k=int(curves["bound"].argmin()),
        **curves,
    )
