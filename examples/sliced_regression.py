"""When the top principal direction is noise, PCA raises a regression's error and SIR lowers it.

Ten features mix two signals, which determine y, with a high-variance nuisance, which does not.
"""

import numpy as np
from _shared import create_figure, parse_options, print_table, save_figure
from scipy.linalg import subspace_angles
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline

import anchorpca_native as ap
from anchorpca_native import plot


def simulate_data(seed, *, noise=0.6, symmetric=False, n=1000):
    """X, y, and the two directions that carry the signals. Less noise makes X ill-conditioned."""
    rng = np.random.default_rng(seed)
    directions = np.linalg.qr(rng.normal(size=(10, 3)))[0]
    latents = rng.normal(size=(n, 3))
    X = (latents * [2, 1.5, 6]) @ directions.T + rng.normal(0, noise, (n, 10))
    first, second, _ = latents.T
    y = first**2 + second if symmetric else first / (0.5 + (second + 1.5) ** 2)
    return X, y + rng.normal(0, 0.1, n), directions[:, :2]


def compute_neighbour_error(reduction, X, y, _):
    pipeline = make_pipeline(reduction, KNeighborsRegressor(5))  # Refitted in each fold.
    return -cross_val_score(pipeline, X, y, scoring="neg_root_mean_squared_error").mean()


def compute_angle(model, X, y, signals):
    return np.degrees(subspace_angles(model.fit(X, y).components_.T, signals).max())


def compute_median(metric, model, **settings):
    return np.median([metric(model, *simulate_data(s, **settings)) for s in range(options.draws)])


options = parse_options(__doc__, draws=20)
print(f"Every entry is the median of {options.draws} simulated data sets.\n")

reductions = {"All ten features": "passthrough", "PCA": ap.PCA(2), "SIR": ap.SIR(2)}
print_table(
    "Cross-validated error of a five-neighbour regression",
    ["Input", "RMSE"],
    [
        [name, f"{compute_median(compute_neighbour_error, step):.3f}"]
        for name, step in reductions.items()
    ],
)

slice_counts = [3, 5, 10, 20, 50, 200]
print_table(
    "The slice count: largest angle to the signals, in degrees",
    ["Slices", *slice_counts],
    [["SIR", *(f"{compute_median(compute_angle, ap.SIR(n_slices=h)):.1f}" for h in slice_counts)]],
)

noise_levels = [0.6, 0.2, 0.05]
print_table(
    "Ill-conditioning: the same angle, as whitening amplifies low-variance directions",
    ["Feature noise", *noise_levels],
    [
        [
            f"SIR, ridge {r}",
            *(
                f"{compute_median(compute_angle, ap.SIR(ridge=r), noise=s):.1f}"
                for s in noise_levels
            ),
        ]
        for r in (0, 0.01, 0.1)
    ],
)

methods = {"SIR": ap.SIR(), "SAVE": ap.SAVE(), "Directional regression": ap.DirectionalRegression()}
print_table(
    "Symmetric dependence: the same angle, for signals a and b",
    ["Method", "y = a / (0.5 + (b + 1.5)²)", "y = a² + b"],
    [
        [name, *(f"{compute_median(compute_angle, model, symmetric=s):.1f}" for s in (False, True))]
        for name, model in methods.items()
    ],
)

X, y, _ = simulate_data(0, n=400)
sir = ap.SIR(2).fit(X, y)
figure, axes = create_figure(1, 3)
plot.response(ap.PCA(2).fit(X), X, y, ax=axes[0]).set_title("PCA")
plot.response(sir, X, y, ax=axes[1]).set_title("SIR")
plot.scree(sir, ax=axes[2]).set_title("SIR's eigenvalues")
save_figure(figure, options.figure)
