"""The calls that read rows, on each kind of container and label."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
import polars as pl

import anchorpca_native as ap
from anchorpca_native import reference as ref

from ..baselines import compute_anchor_from_gram, fit_scikit_learn_pca, project_rows
from ..case import Baseline, Case, compute_subspace_difference
from ..cases import anchor
from ..inputs import Data, Shape
from .calls import SHAPES

Convert = Callable[[Data], Data]


def _make_string_labels(data: Data) -> np.ndarray:
    return np.char.add("site ", data.labels.astype(str))


def _convert_to_pandas(data: Data, dtype: str) -> Data:
    return Data(
        pd.DataFrame(data.X).add_prefix("x"),
        pd.Series(_make_string_labels(data), dtype=dtype),
        data.k,
    )


def _convert_to_polars(data: Data, dtype: Any) -> Data:
    return Data(
        pl.DataFrame(data.X, orient="row"), pl.Series(_make_string_labels(data)).cast(dtype), data.k
    )


MATRICES: dict[str, Convert] = {
    "float32": anchor.LAYOUTS["float32"],
    "fortran": anchor.LAYOUTS["fortran"],
    "strided": lambda d: replace(d, X=np.repeat(d.X, 2, axis=1)[:, ::2]),
    "pandas-strings": lambda d: _convert_to_pandas(d, "str"),
    "polars-strings": lambda d: _convert_to_polars(d, pl.String),
}
LABELS: dict[str, Convert] = {
    "shuffled": lambda d: d,
    "strings": lambda d: replace(d, labels=_make_string_labels(d)),
    "string-list": lambda d: replace(d, labels=_make_string_labels(d).tolist()),
    "pandas-categorical": lambda d: _convert_to_pandas(d, "category"),
    "polars-categorical": lambda d: _convert_to_polars(d, pl.Categorical),
}
COLLECTIONS: dict[str, Convert] = {
    "list": lambda d: Data(d.get_domain_views(), None, d.k),
    "dict": lambda d: Data(dict(enumerate(d.get_domain_views())), None, d.k),
}


def _split_domains(data: Data) -> list[np.ndarray]:
    """The domains, found by hashing the labels where they are not integers already."""
    if data.labels is None:
        return list(data.X.values() if isinstance(data.X, dict) else data.X)
    codes = data.labels
    if isinstance(codes, pl.Series):
        codes = codes.cast(pl.Categorical).to_physical()
    elif isinstance(codes, pd.Series):
        codes = pd.factorize(codes)[0]
    elif isinstance(codes[0], str):
        codes = pd.factorize(np.asarray(codes, dtype=object))[0]
    # NumPy sorts 16-bit integers by radix.
    return ref.split_domains(data.X, np.asarray(codes).astype(np.int16))


def _fit_with_numpy(data: Data) -> np.ndarray:
    domains = _split_domains(data)
    if sum(map(len, domains)) < domains[0].shape[1]:
        return compute_anchor_from_gram(
            [X.astype(float, copy=False) for X in domains], data.k, np.inf
        )
    return ref.anchor_components(domains, data.k)[0]


def _make_cases(shape: Shape, kind: str, convert: Convert) -> Iterator[Case]:
    def make_inputs() -> Data:
        return convert(shape() if kind in COLLECTIONS else shape().shuffle_rows())

    def make_fitted_inputs() -> SimpleNamespace:
        data = make_inputs()
        return SimpleNamespace(X=data.X, model=anchor.fit_anchor(data))

    yield Case(
        "anchor",
        make_inputs,
        anchor.fit_anchor,
        [Baseline("NumPy", [_fit_with_numpy], compute_subspace_difference)],
    )
    if kind in MATRICES:
        numpy = Baseline("NumPy", [lambda d: project_rows(d.X, d.model)])
        yield Case("transform", make_fitted_inputs, lambda d: d.model.transform(d.X), [numpy])
        pooled = Baseline("scikit-learn PCA", [fit_scikit_learn_pca])
        yield Case("pca", make_inputs, lambda d: ap.PCA(d.k).fit(d.X), [pooled])


CASES = [
    replace(case, name=f"{label}-{kind}/{case.name}")
    for label in ("tiny", "tall", "wide", "many")
    for kind, convert in (COLLECTIONS | LABELS | MATRICES).items()
    for case in _make_cases(SHAPES[label], kind, convert)
]
