"""Fit on the first six batches of drifting gas sensors, and evaluate the fit on the last four.

The data are by Vergara et al. (2012) and Rodriguez-Lujan et al. (2014), from the UCI Machine
Learning Repository (doi:10.24432/C5MK6M, CC BY 4.0). The first run downloads them.
"""

import numpy as np
from _shared import (
    create_figure,
    load_gas,
    make_estimators,
    parse_options,
    print_table,
    save_figure,
)

import anchorpca_native as ap
from anchorpca_native import plot

options = parse_options(__doc__, gas=True)
X, batch, gas, _ = load_gas(options.data_home)
is_source = batch <= 6

models = make_estimators(20, penalty=1, scale=True)
compared_names, cv_name = list(models), "Anchor PCA, λ by cross-validation"
models[cv_name] = ap.AnchorPCACV(20, scale=True)
models["Anchor PCA, softness 0.5"] = ap.AnchorPCA(20, softness=0.5, scale=True)
for model in models.values():
    model.fit(X[is_source], domains=batch[is_source])

# The report identifies each domain's largest outlier, which here distorts a whole batch.
report = models["Pooled PCA"].evaluate(X, domains=batch)
worst_index = np.argmax(report.largest_row_share)
outlier = report.largest_row[worst_index]
is_clean_target = ~is_source & (np.arange(len(X)) != outlier)
print(
    f"Row {outlier} holds {report.largest_row_share[worst_index]:.0%} "
    f"of the variance of batch {report.domain[worst_index]}.\n"
)


def format_explained_variance(model):
    ratios = model.evaluate(X, domains=batch).explained_variance_ratio
    without_outlier = model.score(X[is_clean_target], domains=batch[is_clean_target])
    reported_ratios = [ratios[:6].mean(), ratios[6:].mean(), ratios[8], without_outlier]
    return [f"{100 * ratio:.2f}" for ratio in reported_ratios]


print_table(
    "Explained variance in percent, with 20 components",
    ["Method", "Batches 1–6", "Batches 7–10", "Batch 9", f"7–10 without row {outlier}"],
    [[name, *format_explained_variance(model)] for name, model in models.items()],
)


def count_lost_dimensions(components, other_components):
    """Return how much of the first subspace lies outside the second, in dimensions."""
    return len(components) - np.sum((components @ other_components.T) ** 2)


def format_instability(softness):
    def fit_components(k, moments):
        return ap.AnchorPCA(k, softness=softness).fit(moments).components_

    components = fit_components(20, source_moments)
    losses = [count_lost_dimensions(components, fit_components(20, m)) for m in resampled_moments]
    next_loss = count_lost_dimensions(components, fit_components(21, source_moments))
    return [f"{np.mean(losses):.1f}", f"{next_loss:.2f}"]


# The scales stay fixed, so that all components are in the same space.
sources = [X[batch == b] / models["Pooled PCA"].scale_ for b in range(1, 7)]
source_moments = ap.DomainMoments.from_data(sources)
rng = np.random.default_rng(0)
resampled_moments = [
    ap.DomainMoments.from_data([rng.choice(rows, len(rows)) for rows in sources]) for _ in range(20)
]
print_table(
    "Dimensions of the 20 components that are lost",
    ["Softness", "In a bootstrap resample", "From k = 20 to 21"],
    [[softness, *format_instability(softness)] for softness in (0, 0.25, 0.5, 1)],
)

figure, axes = create_figure(2, 2)
plot.explained_variance({n: models[n] for n in compared_names}, X, domains=batch, ax=axes[0, 0])
axes[0, 0].set_xlabel("Batch")
plot.penalty_path(models[cv_name], ax=axes[0, 1])
plot.agreement_spectrum(models["Anchor PCA, λ = ∞"], ax=axes[1, 0])
plot.loadings(models["Anchor PCA, λ = ∞"], ax=axes[1, 1])
save_figure(figure, options.figure)
