"""PCA and principal component regression on many correlated features and few rows."""

import numpy as np
from _shared import create_figure, parse_options, print_table, save_figure
from sklearn.metrics import root_mean_squared_error

import anchorpca_native as ap
from anchorpca_native import plot

N_ROWS, N_FEATURES, NOISE = 80, 50, 1.0

options = parse_options(__doc__)
rng = np.random.default_rng(0)
directions = np.linalg.qr(rng.normal(size=(N_FEATURES, N_FEATURES)))[0]
mixing = directions * 3 / np.arange(1, N_FEATURES + 1)
coef = directions @ np.arange(1, N_FEATURES + 1) ** -0.5 / 2  # Larger where X varies more.


def simulate_data(n):
    X = rng.normal(size=(n, N_FEATURES)) @ mixing.T
    return X, X @ coef + rng.normal(0, NOISE, n)


(X, y), (X_new, y_new) = simulate_data(N_ROWS), simulate_data(10_000)

# No approximation of rank k can do better than to drop the smallest singular values.
pca = ap.PCA(0.95).fit(X)
k = len(pca.components_)
solvers = {"PCA": pca, "PCA, alternating solver": ap.PCA(k, solver="alternating").fit(X)}
minimum_error = np.sum(np.linalg.svd(X - X.mean(axis=0), compute_uv=False)[k:] ** 2)
print_table(
    f"Squared reconstruction error with the {k} components that hold 95% of the variance",
    ["Method", "Error"],
    [
        *([name, f"{model.reconstruction_error(X).sum():.6f}"] for name, model in solvers.items()),
        ["Eckart–Young minimum", f"{minimum_error:.6f}"],
    ],
)

regressions = {
    "Least squares": ap.PCR().fit(X, y),
    "PCR, minimum cross-validated error": ap.PCRCV(cv=10).fit(X, y),
    "PCR, within one standard error": ap.PCRCV(cv=10, selection="one-se").fit(X, y),
}
print_table(
    f"Error on new rows, where the noise alone gives {NOISE}",
    ["Method", "Components", "RMSE"],
    [
        [
            name,
            len(model.components_),
            f"{root_mean_squared_error(y_new, model.predict(X_new)):.3f}",
        ]
        for name, model in regressions.items()
    ],
)

risk = ap.pcr_excess_risk(X, coef, NOISE**2)
print_table(
    "Exact excess risk on the training design, from the true coefficients",
    ["Choice of k", "k", "PCR", "Ridge at tr Σ / k", "Bound"],
    [
        [name, k, *(f"{curve[k]:.3f}" for curve in (risk.risk, risk.ridge_risk, risk.bound))]
        for name, k in [("Minimum risk", risk.risk.argmin()), ("Minimum bound", risk.best_bound_k)]
    ],
)

figure, axes = create_figure(1, 3)
plot.scree(pca, ax=axes[0])
plot.cv_curve(regressions["PCR, minimum cross-validated error"], ax=axes[1])
plot.excess_risk(risk, ax=axes[2])
save_figure(figure, options.figure)
