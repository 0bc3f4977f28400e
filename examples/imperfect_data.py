"""Fit Anchor PCA on gas sensor data with missing values, a failed sensor and corrupted rows.

The data are by Vergara et al. (2012) and Rodriguez-Lujan et al. (2014), from the UCI Machine
Learning Repository (doi:10.24432/C5MK6M, CC BY 4.0). The first run downloads them.
"""

import warnings

import numpy as np
from _shared import create_figure, load_gas, parse_options, print_table, save_figure
from sklearn.impute import SimpleImputer
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import StandardScaler

import anchorpca_native as ap

N_COMPONENTS = 20
COLUMNS_PER_SENSOR = 8
OUTLIER_ROW = 9871  # It holds 93% of the variance of batch 9.

options = parse_options(__doc__, gas=True)
X, batch, gas, _ = load_gas(options.data_home)
is_source = batch <= 6
X = StandardScaler().fit(X[is_source]).transform(X)
source, source_batch, target = X[is_source], batch[is_source], X[~is_source]
rng = np.random.default_rng(0)
warnings.simplefilter("ignore", ap.OutlierWarning)  # Rows are corrupted on purpose.


def fit_anchor_pca(rows, **parameters):
    return ap.AnchorPCA(N_COMPONENTS, **parameters).fit(rows, domains=source_batch)


def print_results(title, name, settings, results, digits):
    rows = zip(settings, *results.values(), strict=True)
    formatted = [[setting, *(f"{v:.{digits}f}" for v in values)] for setting, *values in rows]
    print_table(title, [name, *results], formatted)


complete_model = fit_anchor_pca(source)

# Values of the training rows are missing at random.
missing_percentages = [5, 10, 30]
overlaps = {"Column means": [], "GaussianImputer": []}
for percentage in missing_percentages:
    incomplete = np.where(rng.random(source.shape) < percentage / 100, np.nan, source)
    imputed = {
        "Column means": SimpleImputer().fit_transform(incomplete),
        "GaussianImputer": ap.GaussianImputer().fit_transform(incomplete, domains=source_batch),
    }
    for name, rows in imputed.items():
        cosines = fit_anchor_pca(rows).components_ @ complete_model.components_.T
        overlaps[name].append(np.sum(cosines**2) / N_COMPONENTS)
print_results(
    "Overlap with the subspace of the complete rows",
    "Missing values",
    [f"{percentage}%" for percentage in missing_percentages],
    overlaps,
    digits=3,
)

# One sensor fails after training, so its columns are missing from every new row.
classifier = KNeighborsClassifier(5).fit(complete_model.transform(source), gas[is_source])
imputers = {
    "Column means": SimpleImputer().fit(source),
    "GaussianImputer": ap.GaussianImputer().fit(source, domains=source_batch),
}


def compute_accuracy(rows):
    return 100 * classifier.score(complete_model.transform(rows), gas[~is_source])


sensor_of_column = np.arange(X.shape[1]) // COLUMNS_PER_SENSOR + 1
sensors = np.unique(sensor_of_column)
complete_accuracy = compute_accuracy(target)
accuracies = {
    name: [
        compute_accuracy(imputer.transform(np.where(sensor_of_column == sensor, np.nan, target)))
        for sensor in sensors
    ]
    for name, imputer in imputers.items()
}
print_results(
    "Gases of batches 7–10 classified correctly by 5 nearest neighbours, in percent",
    "Failed sensor",
    ["None", "Mean over sensors", "Worst sensor"],
    {name: [complete_accuracy, np.mean(row), min(row)] for name, row in accuracies.items()},
    digits=1,
)

# Some training rows get noise of 30 standard deviations.
corrupted_percentages = [0, 1, 5, 15]
is_clean_target = ~is_source & (np.arange(len(X)) != OUTLIER_ROW)
explained_variances = {"AnchorPCA": [], "trim_outliers=True": []}
for percentage in corrupted_percentages:
    is_corrupted = rng.random((len(source), 1)) < percentage / 100
    corrupted = source + is_corrupted * rng.normal(0, 30, source.shape)
    for trim_outliers, values in zip((False, True), explained_variances.values(), strict=True):
        model = fit_anchor_pca(corrupted, trim_outliers=trim_outliers)
        values.append(100 * model.score(X[is_clean_target], domains=batch[is_clean_target]))
print_results(
    f"Explained variance of batches 7–10 without row {OUTLIER_ROW}, in percent",
    "Corrupted rows",
    [f"{percentage}%" for percentage in corrupted_percentages],
    explained_variances,
    digits=1,
)

figure, (missing_axes, sensor_axes, corrupted_axes) = create_figure(1, 3)
for name, values in overlaps.items():
    missing_axes.plot([0, *missing_percentages], [1, *values], marker="o", label=name)
missing_axes.set(
    title="Missing values in training",
    xlabel="Missing values (%)",
    ylabel="Subspace overlap",
)
for name, values in accuracies.items():
    sensor_axes.plot(sensors, values, "o", label=name)
sensor_axes.axhline(complete_accuracy, color="gray", linestyle="--", label="No failure", zorder=0)
sensor_axes.set(
    title="A failed sensor in new rows",
    xlabel="Failed sensor",
    ylabel="Accuracy (%)",
    xticks=sensors[::3],
)
for name, values in explained_variances.items():
    corrupted_axes.plot(corrupted_percentages, values, marker="o", label=name)
corrupted_axes.set(
    title="Corrupted rows in training",
    xlabel="Corrupted rows (%)",
    ylabel="Explained variance (%)",
    xticks=corrupted_percentages,
)
for axes in figure.axes:
    axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.2), ncols=2, frameon=False)
save_figure(figure, options.figure)
