"""Worst-case PCA (Fries, Reichstein, Blei and Peters, arXiv 2603.11304), through its dual."""

import contextlib
from dataclasses import dataclass

import numpy as np
import scipy.optimize

from .fraction import fit_count_or_fraction
from .linalg import EPS, Array, compute_top_eigenpairs, fix_signs
from .moments import DomainFit, Domains, PreprocessedDomains, make_domain_fit, preprocess_domains

GAP_TOLERANCE = 1e-7  # Relative to the loss.
MAX_STARTS = 8


@dataclass(frozen=True)
class WorstCaseFit(DomainFit):
    """Components in order of pooled variance. `domain_weights` certify `lower_bound`."""

    n_components: int
    loss: float
    lower_bound: float
    domain_weights: Array


class _MinimaxProblem:
    """Minimise max over e of offsets[e] - tr(W' matrices[e] W), recording the best points."""

    def __init__(self, offsets: Array, matrices: Array, n_components: int) -> None:
        self.offsets, self.matrices, self.n_components = offsets, matrices, n_components
        self.best_loss, self.best_basis = np.inf, np.eye(matrices.shape[1], n_components)
        self.best_bound, self.best_weights = -np.inf, np.full(len(offsets), 1 / len(offsets))
        self.traces = np.trace(matrices, axis1=1, axis2=2)

    def get_rounding_error(self) -> float:
        """Return the absolute rounding error of `best_loss` and `best_bound`."""
        return float(np.sqrt(sum(self.best_basis.shape)) * EPS * (self.traces @ self.best_weights))

    def get_loss_scale(self) -> float:
        """Return the magnitude of the part of `best_loss` that depends on the basis."""
        full_space_loss = float((self.offsets - self.traces).max())
        return max(
            min(abs(self.best_loss), self.best_loss - full_space_loss), self.get_rounding_error()
        )

    def is_solved(self) -> bool:
        tolerance = max(GAP_TOLERANCE * self.get_loss_scale(), 4 * self.get_rounding_error())
        return self.best_loss - self.best_bound <= tolerance

    def evaluate_primal(self, basis: Array) -> tuple[Array, Array]:
        """Return each domain's loss, and the product of its matrix with `basis`."""
        products = self.matrices @ basis
        losses = self.offsets - np.einsum("eij,ij->e", products, basis)
        if losses.max() < self.best_loss:
            self.best_loss, self.best_basis = losses.max(), basis
        return losses, products

    def evaluate_dual(self, weights: Array) -> tuple[float, Array]:
        """Return the lower bound at `weights`, and its gradient."""
        weights = np.maximum(weights, 0) / np.maximum(weights, 0).sum()
        mixture = np.tensordot(weights, self.matrices, axes=1)
        losses, _ = self.evaluate_primal(
            np.ascontiguousarray(compute_top_eigenpairs(mixture, self.n_components)[1])
        )
        bound = float(weights @ losses)
        if bound > self.best_bound:
            self.best_bound, self.best_weights = bound, weights
        return bound, losses


def worst_case_pca(
    domains: Domains,
    n_components: float = 2,
    *,
    objective: str = "regret",
    normalize: bool = True,
    center: bool = True,
    scale: bool = False,
) -> WorstCaseFit:
    """Minimise the largest of the domains' losses over orthonormal bases."""
    data = preprocess_domains(domains, center=center, scale=scale)
    return fit_count_or_fraction(
        lambda k: _fit_worst_case_pca(data, k, objective, normalize), n_components, data
    )


def _fit_worst_case_pca(
    data: PreprocessedDomains, n_components: int, objective: str, normalize: bool
) -> WorstCaseFit:
    traces = np.trace(data.covariances, axis1=1, axis2=2)
    if objective == "regret":
        offsets = np.linalg.eigvalsh(data.covariances)[:, -n_components:].sum(axis=1)
    else:
        offsets = {"variance": 0 * traces, "reconstruction": traces}[objective]
    loss_unit = 1.0 if normalize else traces.max()
    divisors = traces if normalize else np.full_like(traces, loss_unit)
    problem = _MinimaxProblem(
        offsets / divisors, data.covariances / divisors[:, None, None], n_components
    )

    problem.evaluate_dual(problem.best_weights)
    if not problem.is_solved():
        _maximize_dual(problem)
    rng = np.random.default_rng(0)
    for start in range(MAX_STARTS):
        if problem.is_solved():
            break
        noise = rng.standard_normal(problem.best_basis.shape) / np.sqrt(len(problem.best_basis))
        _minimize_primal(problem, problem.best_basis + noise * (start + 1) / 4)

    span = problem.best_basis
    basis = (
        span
        @ compute_top_eigenpairs(span.T @ data.compute_pooled_covariance() @ span, n_components)[1]
    )
    return WorstCaseFit(
        **vars(make_domain_fit(fix_signs(basis.T), data)),
        n_components=n_components,
        loss=float(problem.best_loss * loss_unit),
        lower_bound=float(problem.best_bound * loss_unit),
        domain_weights=problem.best_weights,
    )


def _maximize_dual(problem: _MinimaxProblem) -> None:
    """Maximise the concave lower bound over the simplex."""

    def compute_negative_bound(weights: Array) -> tuple[float, Array]:
        bound, losses = problem.evaluate_dual(weights)
        if problem.is_solved():
            raise StopIteration
        return (initial_bound - bound) / loss_scale, (initial_bound - losses) / loss_scale

    # SLSQP's tolerances are absolute, so the objective is shifted and scaled to order one.
    initial_bound, loss_scale = problem.best_bound, problem.get_loss_scale()
    n_domains = len(problem.best_weights)
    with contextlib.suppress(StopIteration):
        scipy.optimize.minimize(
            compute_negative_bound,
            problem.best_weights,
            jac=True,
            method="SLSQP",
            bounds=scipy.optimize.Bounds(0, 1),
            constraints=scipy.optimize.LinearConstraint(np.ones((1, n_domains)), 1, 1),
            options={"ftol": 1e-20, "maxiter": 200},
        )


def _minimize_primal(problem: _MinimaxProblem, initial_basis: Array) -> None:
    """Minimise the loss from `initial_basis`, by the exponential method of multipliers."""
    initial_bound, loss_scale = problem.best_bound, problem.get_loss_scale()
    # The basis spans preconditioner @ Z. Stretching the dominant directions equalizes curvatures.
    values, vectors = compute_top_eigenpairs(
        np.tensordot(problem.best_weights, problem.matrices, axes=1), len(initial_basis)
    )
    values = np.maximum(values, max(values[problem.n_components - 1], loss_scale))
    preconditioner = (vectors * np.sqrt(values / values[-1])) @ vectors.T

    def compute_soft_maximum(
        parameters: Array, prior: Array, temperature: float
    ) -> tuple[float, Array, Array]:
        basis, triangular_factor = np.linalg.qr(
            preconditioner @ parameters.reshape(initial_basis.shape)
        )
        losses, products = problem.evaluate_primal(basis)
        losses = (losses - initial_bound) / loss_scale
        weights = prior * np.exp((losses - losses.max()) / temperature)
        value = losses.max() + temperature * np.log(weights.sum())
        weights /= weights.sum()
        mixture_product = np.tensordot(weights, products, axes=1)
        gradient = (
            -2
            * (mixture_product - basis @ (basis.T @ mixture_product))
            @ np.linalg.inv(triangular_factor).T
        )
        return value, (preconditioner @ gradient).ravel() / loss_scale, weights

    parameters = initial_basis.ravel()
    prior = np.full(len(problem.best_weights), 1 / len(problem.best_weights))
    for temperature in np.geomspace(1e-1, 1e-4, 10):
        parameters = scipy.optimize.minimize(
            lambda *arguments: compute_soft_maximum(*arguments)[:2],
            np.linalg.qr(parameters.reshape(initial_basis.shape))[0].ravel(),
            args=(prior, temperature),
            jac=True,
            method="L-BFGS-B",
            options={"ftol": 1e-15, "gtol": 1e-10, "maxiter": 200},
        ).x
        prior = np.maximum(compute_soft_maximum(parameters, prior, temperature)[2], 1e-8)
        problem.evaluate_dual(prior)
        if problem.is_solved():
            return
