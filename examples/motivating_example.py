"""Anchor PCA's four-dimensional example: each method's error as the domains are perturbed.

A perturbation of strength ρ adds variance ρ along each of a domain's own top three directions.
"""

from itertools import pairwise

import numpy as np
from _shared import create_figure, make_estimators, parse_options, print_table, save_figure

import anchorpca_native as ap
from anchorpca_native.datasets import make_motivating_example

options = parse_options(__doc__)
covariances = make_motivating_example().covariances
top_eigenvectors = np.linalg.eigh(covariances)[1][:, :, 1:]
moments = ap.DomainMoments.from_covariances(covariances)

# The mean reconstruction error under Σ + ρΠ is a straight line in ρ.
errors = {}
for name, model in make_estimators(3, penalty=25).items():
    W = model.fit(moments).components_
    residual = np.eye(4) - W.T @ W
    line_coefficients = [
        np.vdot(residual, matrices.mean(axis=0))
        for matrices in (covariances, top_eigenvectors @ top_eigenvectors.mT)
    ]
    errors[name] = np.polynomial.Polynomial(line_coefficients)

lines = list(errors.values())
crossings = [rho for i, a in enumerate(lines) for b in lines[:i] for rho in (a - b).roots()]
edges = [0, *sorted(rho for rho in crossings if rho > 0), np.inf]
best_intervals = {}
for low, high in pairwise(edges):
    best = min(errors, key=lambda name: errors[name](min((low + high) / 2, low + 1)))
    best_intervals.setdefault(best, [low, high])[1] = high


def format_best_interval(name):
    if name not in best_intervals:
        return "never"
    return "{:.2f} to {:.2f}".format(*best_intervals[name]).replace("inf", "∞")


print_table(
    "Mean reconstruction error with three components",
    ["Method", "ρ = 0", "ρ = 150", "Best of the four for ρ from"],
    [
        [name, f"{e(0):.1f}", f"{e(150):.1f}", format_best_interval(name)]
        for name, e in errors.items()
    ],
)

figure, axes = create_figure(1, 2)
for ax, end in zip(axes, (500, 20), strict=True):
    strengths = np.array([0, end])
    for name, error in errors.items():
        ax.plot(strengths, error(strengths), label=name)
    ax.set(xlabel="Perturbation ρ", xlim=strengths)
axes[0].set(title="The whole path", ylabel="Mean reconstruction error")
axes[1].set(title="Small perturbations")
axes[0].legend()
save_figure(figure, options.figure)
