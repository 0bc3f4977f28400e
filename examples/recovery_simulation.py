"""How often Anchor PCA's first block and FindS⋆ recover a planted invariant subspace.

Five domains in ten dimensions share two of their top five directions. Every draw is a new
population.
"""

from itertools import product

import numpy as np
from _shared import create_figure, parse_options, print_table, save_figure

import anchorpca_native as ap
from anchorpca_native.datasets import make_domains

SIZES = [50, 150, 500, 1500, 5000]
SETTINGS = list(product(["easy", "hard"], ["gaussian", "mixture"]))
METHODS = ["First block", "FindS⋆"]


def evaluate_recovery(n, regime, distribution, seed):
    """For each method: whether the dimension is correct, and the error of the projector."""
    data = make_domains(n, regime=regime, distribution=distribution, random_state=seed)
    model = ap.AnchorPCA(5).fit(data.X, domains=data.domains)
    test_result = ap.find_invariant_subspace(data.X, 5, domains=data.domains, random_state=seed)
    true_components = data.invariant_components
    return [
        (
            len(W) == len(true_components),
            np.linalg.norm(W.T @ W - true_components.T @ true_components, 2),
        )
        for W in (model.components_[: model.block_sizes_[0]], test_result.components)
    ]


options = parse_options(__doc__, draws=500)
rates, errors = {}, {}
for setting in SETTINGS:
    outcomes = np.array(
        [[evaluate_recovery(n, *setting, s) for s in range(options.draws)] for n in SIZES]
    )
    for index, method in enumerate(METHODS):
        rates[*setting, method] = outcomes[:, :, index, 0].mean(axis=1)
        errors[*setting, method] = np.median(outcomes[:, :, index, 1], axis=1)

print_table(
    f"Fraction of {options.draws} draws with the correct dimension, by rows per domain",
    ["Setting", "Method", *(f"n = {n}" for n in SIZES), f"Median error, n = {SIZES[-1]}"],
    [
        [", ".join(key[:2]), key[2], *(f"{r:.2f}" for r in rates[key]), f"{errors[key][-1]:.3f}"]
        for key in rates
    ],
)

figure, axes = create_figure(2, 2, sharex=True, sharey="row")
for regime, distribution, method in rates:
    column = axes[:, int(regime == "hard")]
    style = f"C{METHODS.index(method)}" + ("o-" if distribution == "gaussian" else "s--")
    for ax, values in zip(column, (rates, errors), strict=True):
        curve = values[regime, distribution, method]
        ax.semilogx(SIZES, curve, style, markersize=4, label=f"{method}, {distribution}")
    column[0].set_title(regime.capitalize())
    column[1].set(xlabel="Rows per domain", yscale="log")
    column[1].set_xticks(SIZES, SIZES)
axes[0, 0].set(ylabel="Fraction with the correct dimension", ylim=(0, 1.05))
axes[1, 0].set(ylabel="Median operator-norm error")
axes[0, 0].legend()
save_figure(figure, options.figure)
