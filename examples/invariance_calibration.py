"""How often FindS⋆ rejects the true invariant dimension, and one that is too high, at α = 0.05.

Every draw is a new population of five domains, from the easy regime of `make_domains`.
"""

from typing import NamedTuple

import numpy as np
from _shared import create_figure, parse_options, print_table, save_figure

import anchorpca_native as ap
from anchorpca_native.datasets import make_domains

ALPHA = 0.05


class Setting(NamedTuple):
    p: int
    k: int
    shared: int
    n: int
    heavy_tails: bool = False

    def __str__(self):
        return f"p = {self.p}, n = {self.n}" + ", t₈ rows" * self.heavy_tails


SETTINGS = [
    Setting(10, 5, 2, 50),
    Setting(10, 5, 2, 2000),
    Setting(10, 5, 2, 2000, heavy_tails=True),
    Setting(32, 8, 3, 200),
    Setting(32, 8, 3, 500),
    Setting(64, 10, 3, 500),
]


def compute_p_values(setting, seed):
    """Test the true dimension by the bootstrap and by χ², and one higher by the bootstrap."""
    rng = np.random.default_rng(seed)
    p, k, shared, n, heavy_tails = setting
    X, domains, *_ = make_domains(
        n, n_features=p, n_components=k, n_shared=shared, random_state=rng
    )
    if heavy_tails:
        X /= np.sqrt(rng.chisquare(8, (len(X), 1)) / 8)

    def test_dimensions(**options):
        # A level close to 1 keeps the sequence from stopping above the true dimension.
        result = ap.find_invariant_subspace(X, k, domains=domains, alpha=1 - 1e-12, **options)
        return {test.dim: test.p_value for test in result.tests}

    bootstrap, chi_squared = test_dimensions(random_state=seed), test_dimensions(n_draws=0)
    return bootstrap[shared], chi_squared[shared], bootstrap[shared + 1]


options = parse_options(__doc__, draws=400)
results = {
    s: np.array([compute_p_values(s, seed) for seed in range(options.draws)]) for s in SETTINGS
}

print_table(
    f"Rejections in percent of {options.draws} draws",
    ["Setting", "k", "Shared", "True dimension", "True dimension, by χ²", "One too high"],
    [
        [s, s.k, s.shared, *(f"{rate:.1f}" for rate in 100 * (values < ALPHA).mean(axis=0))]
        for s, values in results.items()
    ],
)

figure, axes = create_figure(1, 2, sharey=True)
levels = np.linspace(0, 1, 51)
for column, (ax, title) in enumerate(
    zip(axes, ["Bootstrap (default)", "χ² distribution"], strict=True)
):
    for setting, values in results.items():
        ax.plot(levels, (values[:, [column]] < levels).mean(axis=0), label=str(setting))
    ax.plot([0, 1], [0, 1], "k:", linewidth=1)
    ax.set(title=title, xlabel="Level α")
axes[0].set_ylabel("Fraction of true dimensions rejected")
axes[0].legend(fontsize="small")
save_figure(figure, options.figure)
