"""The Gaussian model of probabilistic PCA (Tipping and Bishop 1999)."""

from typing import NamedTuple

import numpy as np

from . import _core
from ._base.types import Array
from ._input.matrix import MatrixView


class GaussianModel(NamedTuple):
    """In scaled units, `variances` along the components and `noise_variance` across them."""

    components: Array
    mean: Array
    scale: Array
    variances: Array
    noise_variance: float

    def compute_covariance(self) -> Array:
        """Return the covariance in the original units."""
        return self._compose_matrix(self.variances, self.noise_variance, self.scale)

    def compute_precision(self) -> Array:
        """Return the inverse of the covariance."""
        self.require_full_rank()
        noise_precision = 1 / self.noise_variance if self._noise_dim else 0.0
        return self._compose_matrix(1 / self.variances, noise_precision, 1 / self.scale)

    def compute_log_densities(self, X: MatrixView) -> Array:
        """Return the log-likelihood of each row. The model must have full rank."""
        whitening = self.components / np.sqrt(self.variances)[:, None]
        log_determinant = np.log(self.variances).sum() + 2 * np.log(self.scale).sum()
        with X.translate_errors(), np.errstate(over="ignore"):
            scores = _core.project(X.blocks, whitening, self.mean, self.scale, False)
            squares = np.einsum("ij,ij->i", scores, scores)
            if self._noise_dim:
                errors = _core.compute_reconstruction_errors(X.blocks, *self[:3])
                squares += errors / self.noise_variance
                log_determinant += self._noise_dim * np.log(self.noise_variance)
        densities: Array = -0.5 * (squares + log_determinant + len(self.mean) * np.log(2 * np.pi))
        return densities

    def require_full_rank(self) -> None:
        """Raise `ValueError` if the covariance is singular."""
        rank = np.count_nonzero(self.variances)
        if rank < len(self.mean) and self.noise_variance == 0:
            raise ValueError(
                f"The training rows vary in only {rank} of {len(self.mean)} directions, and "
                f"n_components_={len(self.components)} leaves noise_variance_=0, so the model has "
                f"no density and no precision matrix. Use fewer than {rank} components."
            )

    @property
    def _noise_dim(self) -> int:
        return len(self.mean) - len(self.components)

    def _compose_matrix(self, eigenvalues: Array, remaining_value: float, factors: Array) -> Array:
        _core.require_memory(len(factors) ** 2, "an n_features x n_features matrix")
        loadings = self.components * factors
        matrix: Array = (loadings.T * (eigenvalues - remaining_value)) @ loadings
        matrix.flat[:: len(factors) + 1] += remaining_value * factors**2
        return matrix
