"""Classify the gases of batches 7–10 from scores, with all tuning done on batches 1–6.

The data's credit is in gas_sensor_drift.py.
"""

import argparse
from functools import cache
from pathlib import Path

import numpy as np
from _real_data import load_gas_arrays
from _shared import print_table
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import anchorpca_native as ap

SOURCES, TARGETS = (1, 2, 3, 4, 5, 6), (7, 8, 9, 10)
METHODS = {
    "Pooled PCA": {"penalty": 0},
    "Anchor PCA": {},
    "Anchor PCA, softness 0.5": {"softness": 0.5},
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data_directory", type=Path)
parser.add_argument("--components", type=int, nargs="+", default=[5, 10, 15, 20, 30, 40])
parser.add_argument("--alphas", type=float, nargs="+", default=[1000, 100, 10, 1, 0.1, 0.01])
parser.add_argument("--methods", choices=METHODS, nargs="+", default=list(METHODS))
options = parser.parse_args()

arrays = load_gas_arrays(options.data_directory)
X, batch, gas = arrays["X"], arrays["batch"], arrays["gas"]
moments = ap.DomainMoments.from_data(X, batch)


@cache
def compute_scores(method, n_components, training_batches):
    model = ap.AnchorPCA(n_components, scale=True, **METHODS[method])
    return model.fit(moments.select(list(training_batches))).transform(X)


def classify_rows(method, n_components, classifier, training_batches, is_test):
    """Fit the reduction and the classifier, and return whether each test row is correct."""
    scores = compute_scores(method, n_components, training_batches)
    is_training = np.isin(batch, training_batches)
    classifier.fit(scores[is_training], gas[is_training])
    return classifier.predict(scores[is_test]) == gas[is_test]


def compute_group_mean(values, groups):
    return np.mean([values[groups == group].mean() for group in np.unique(groups)])


def compute_validation_accuracy(method, n_components, classifier):
    """Return the class-balanced accuracy on each held-out source batch, averaged."""
    accuracies = []
    for held_out in SOURCES:
        training_batches = tuple(source for source in SOURCES if source != held_out)
        is_test = batch == held_out
        is_correct = classify_rows(method, n_components, classifier, training_batches, is_test)
        accuracies.append(compute_group_mean(is_correct, gas[is_test]))
    return np.mean(accuracies)


def make_table_row(method, candidates):
    """`candidates` maps each parameter value to a number of components and a classifier."""
    is_target = np.isin(batch, TARGETS)
    accuracies = {}
    for value, candidate in candidates.items():
        is_correct = classify_rows(method, *candidate, SOURCES, is_target)
        accuracies[value] = f"{100 * compute_group_mean(is_correct, batch[is_target]):.1f}"
    selected, *others = candidates
    if others:
        selected = max(
            candidates, key=lambda v: compute_validation_accuracy(method, *candidates[v])
        )
    return [method, *accuracies.values(), f"{selected:g}", accuracies[selected]]


def make_logistic_regression(alpha):
    classifier = LogisticRegression(alpha=alpha, class_weight="balanced", max_iter=2000)
    return make_pipeline(StandardScaler(), classifier)


neighbours = {k: (k, KNeighborsClassifier(5, algorithm="brute")) for k in options.components}
print_table(
    "Accuracy of 5 nearest neighbours in percent: mean over batches 7–10",
    ["Method", *(f"k = {k}" for k in neighbours), "Selected k", "Its accuracy"],
    [make_table_row(method, neighbours) for method in options.methods],
)
regressions = {alpha: (20, make_logistic_regression(alpha)) for alpha in options.alphas}
print_table(
    "Accuracy of logistic regression on 20 components in percent: mean over batches 7–10",
    ["Method", *(f"α = {alpha:g}" for alpha in regressions), "Selected α", "Its accuracy"],
    [make_table_row(method, regressions) for method in options.methods],
)
