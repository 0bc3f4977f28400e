"""The number and labels of a matrix's columns, and their comparison between inputs."""

import warnings
from collections.abc import Hashable
from pathlib import Path
from typing import Any, NamedTuple

from .label_values import PLAIN_TYPES, get_comparison_key, normalize_label

_MAX_LISTED_LABELS = 5
_PACKAGE_DIRECTORY = str(Path(__file__).parents[1])


class Columns(NamedTuple):
    """`labels` is None unless the matrix came from a data frame or a labelled array."""

    n_features: int
    labels: list[Hashable] | None = None

    def has_names(self) -> bool:
        """Whether all labels are strings, which scikit-learn calls feature names."""
        return self.labels is not None and set(map(type, self.labels)) == {str}

    def describe_column(self, index: int, input_name: str = "X") -> str:
        """Return the subject of an error message about one column."""
        return f"Column {index if self.labels is None else self.labels[index]!r} of {input_name}"


def normalize_column_labels(labels: list[Any]) -> list[Hashable]:
    """Return labels that are equal across containers."""
    if PLAIN_TYPES.issuperset(map(type, labels)):
        return labels
    return [str(label) if isinstance(label, str) else normalize_label(label) for label in labels]


def _find_label_mismatch(expected: Columns, actual: Columns) -> tuple[list[Any], list[Any]] | None:
    """Return the unexpected and the missing labels, both empty if only the order differs."""
    if expected.labels is None or actual.labels is None or expected.labels == actual.labels:
        return None
    for named, other in ((expected, actual), (actual, expected)):
        # Beside names, pandas' default labels mean that a frame has none, as in scikit-learn.
        if named.has_names() and other.labels == list(range(other.n_features)):
            return None
    expected_keys = list(map(get_comparison_key, expected.labels))
    actual_keys = list(map(get_comparison_key, actual.labels))
    if expected_keys == actual_keys:
        return None
    unexpected = sorted(set(actual_keys) - set(expected_keys), key=str)
    return unexpected, sorted(set(expected_keys) - set(actual_keys), key=str)


def _describe_mismatch(subject: str, unexpected: list[Any], missing: list[Any]) -> str:
    detail = "another order"
    if unexpected or missing:
        detail = (
            f"unexpected {unexpected[:_MAX_LISTED_LABELS]}, missing {missing[:_MAX_LISTED_LABELS]}"
        )
    return f"{subject} has other feature names than expected: {detail}."


def merge_columns(expected: Columns, actual: Columns, subject: str) -> Columns:
    """Raise `ValueError` unless both have the same columns. Return the better labelled one."""
    if expected == actual:
        return expected
    if mismatch := _find_label_mismatch(expected, actual):
        raise ValueError(_describe_mismatch(subject, *mismatch))
    if expected.n_features != actual.n_features:
        raise ValueError(
            f"{subject} has {actual.n_features} features, but {expected.n_features} are expected."
        )
    return actual if expected.labels is None or actual.has_names() else expected


def check_fitted_columns(fitted: Columns, actual: Columns, estimator_name: str) -> None:
    """Compare new columns with those of `fit`, in words that scikit-learn's checks match."""
    if mismatch := _find_label_mismatch(fitted, actual):
        lines = [
            _describe_mismatch("X", *mismatch),
            "The feature names should match those that were passed during fit.",
        ]
        titles = ("unseen at fit time:", "seen at fit time, yet now missing:")
        for title, labels in zip(titles, mismatch, strict=True):
            if labels:
                lines.append(f"Feature names {title}")
                lines += [f"- {label}" for label in labels[:_MAX_LISTED_LABELS]]
        if not any(mismatch):
            lines.append("Feature names must be in the same order as they were in fit.")
        raise ValueError("\n".join(lines) + "\n")
    if fitted.n_features != actual.n_features:
        raise ValueError(
            f"X has {actual.n_features} features, but {estimator_name} is expecting "
            f"{fitted.n_features} features as input."
        )
    if fitted.has_names() != actual.has_names():
        message = (
            f"X has feature names, but {estimator_name} was fitted without feature names"
            if actual.has_names()
            else f"X does not have valid feature names, but {estimator_name} was fitted with "
            "feature names"
        )
        warnings.warn(message, skip_file_prefixes=(_PACKAGE_DIRECTORY,), stacklevel=2)
