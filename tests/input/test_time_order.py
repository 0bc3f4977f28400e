"""cv="forward" follows the time order of the labels, or raises if they do not determine it."""

import datetime

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import anchorpca_native as ap
from helpers import make_random_domains, stack_domains

X, PERIODS = stack_domains(make_random_domains(np.random.default_rng(0), [20] * 4, 5))
MONTHS = ["Jan", "Feb", "Mar", "Apr"]


def compute_forward_scores(X, domains):
    return ap.AnchorPCACV(cv="forward").fit(X, domains=domains).cv_scores_


def repeat_labels(labels):
    return [labels[period] for period in PERIODS]


@pytest.mark.parametrize(
    "labels",
    [
        [-1.5, 2, 10, 11],
        ["batch8", "batch9", "batch10", "batch11"],
        [b"b8", b"b9", b"b10", b"b11"],
        ["8", "9", "10", "11"],
        ["-10", "-2", "0", "3"],
        ["v2 run 9", "v2 run 10", "v2 run 11", "v2 run 100"],
        ["2023-11", "2023-12", "2024-1", "2024-2"],
        ["2023Q3", "2023Q4", "2024Q1", "2024Q2"],
        [(2023, 9), (2023, 10), (2024, 1), (2024, 2)],
        [("site", "b9"), ("site", "b10"), ("site", "b11"), ("site", "b12")],
        [datetime.date(2024, 1, 1), *pd.date_range("2024-01-01 06:00", periods=3, freq="ns")],
        list(pd.period_range("2023-11", periods=4, freq="M")),
        list(pd.to_timedelta([1, 2, 10, 20], unit="D")),
    ],
    ids=str,
)
def test_labels_with_a_certain_order_are_followed(labels):
    assert_allclose(
        compute_forward_scores(X[::-1], repeat_labels(labels)[::-1]),
        compute_forward_scores(X, PERIODS),
    )


@pytest.mark.parametrize(
    "domains",
    [
        pd.Categorical.from_codes(PERIODS, [*MONTHS, "May"], ordered=True),
        pd.Series(pd.Categorical.from_codes(PERIODS, [4, 3, 2, 1], ordered=True)),
        pl.Series(repeat_labels(MONTHS), dtype=pl.Enum(MONTHS)),
        pa.DictionaryArray.from_arrays(PERIODS, MONTHS, ordered=True),
    ],
)
def test_an_ordered_categorical_gives_the_order(domains):
    assert_allclose(compute_forward_scores(X, domains), compute_forward_scores(X, PERIODS))


def test_an_ordered_categorical_in_a_dask_frame_gives_the_order():
    months = pd.Categorical.from_codes(PERIODS, MONTHS, ordered=True)
    frame = dd.from_pandas(pd.DataFrame(X).add_prefix("x").assign(month=months), npartitions=3)
    actual = compute_forward_scores(frame.drop(columns="month"), frame.month)
    assert_allclose(actual, compute_forward_scores(X, PERIODS))


@pytest.mark.parametrize(
    "labels",
    [
        MONTHS,
        ["11/2023", "12/2023", "01/2024", "02/2024"],
        ["1.8", "1.9", "1.10", "1.11"],
        ["b1", "b01", "b2", "b3"],
        ["day1", "day2", "week1", "week2"],
        [(11, 2023), (12, 2023), (1, 2024), (2, 2024)],
        [1, 2, "3", "4"],
    ],
    ids=str,
)
def test_labels_without_a_certain_order_raise(labels):
    with pytest.raises(ValueError, match=r"time order .* ordered categorical"):
        compute_forward_scores(X, repeat_labels(labels))
    ap.AnchorPCACV(cv="leave-one-out").fit(X, domains=repeat_labels(labels))
