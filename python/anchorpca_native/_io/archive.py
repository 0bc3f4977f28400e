"""The `.npz` file of `DomainMoments.save`. docs/large-data.md describes the format."""

import json
import os
import secrets
import shutil
from collections.abc import Hashable, Iterable
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .._base.types import Array
from .._input.columns import Columns
from .._input.label_values import get_comparison_key
from .label_codec import decode_label, encode_label

FORMAT = "anchorpca-native moments"
# Version 2 adds the array "weight_sums".
VERSION = 2


class StoredMoments(NamedTuple):
    """One domain's moments, as files and pickles hold them."""

    # The rows of positive weight, or 0 if their number is unknown.
    row_count: int
    # Its rows are the mean, the mean's rounding error, and then the scatter or its factor.
    storage: Array
    is_factored: bool
    # None if no row came with a weight.
    weight_sum: float | None = None


type Contents = tuple[dict[Hashable, StoredMoments], list[Hashable] | None]


def write_archive(
    path: str | os.PathLike[str], domains: dict[Hashable, StoredMoments], columns: Columns
) -> None:
    """Write a temporary file and rename it, so that readers see the old file or the new one."""
    weight_sums = np.array([part.weight_sum or 0.0 for part in domains.values()])
    header = {
        "format": FORMAT,
        # The earliest version that holds the contents, so that earlier releases can read the file.
        "version": 2 if weight_sums.any() else 1,
        "labels": _encode_labels(domains),
        "feature_names": columns.labels if columns.has_names() else None,
    }
    if columns.labels is not None and not columns.has_names():
        header["column_labels"] = _encode_labels(columns.labels)
    parts = list(domains.values())
    arrays: dict[str, Any] = {
        "header": np.array(json.dumps(header)),
        "counts": np.array([part.row_count for part in parts], dtype=np.int64),
        "is_factored": np.array([part.is_factored for part in parts], dtype=bool),
        "lengths": np.array([len(part.storage) for part in parts], dtype=np.int64),
        "values": np.concatenate([part.storage for part in parts] or [np.empty((0, 0))]),
    }
    if weight_sums.any():
        arrays["weight_sums"] = weight_sums
    target_path = Path(path).resolve()
    temporary_path = target_path.with_name(f".{secrets.token_hex(8)}.tmp")
    try:
        with temporary_path.open("xb") as file:
            if target_path.exists():
                shutil.copymode(target_path, temporary_path)
            np.savez(file, **arrays)
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(target_path)
    finally:
        temporary_path.unlink(missing_ok=True)


def _encode_labels(labels: Iterable[Hashable]) -> list[Any]:
    encoded = list(map(encode_label, labels))
    for label, decoded in zip(labels, decode_label(encoded), strict=True):
        if decoded != label and get_comparison_key(label) is not None:
            raise ValueError(f"The label {label!r} would be loaded as {decoded!r}; use a string.")
    return encoded


def read_archive(path: str | os.PathLike[str]) -> Contents:
    """Return the moments of each label, and the column labels."""
    format_error = ValueError(f"{path} is not a moments file: DomainMoments.save did not write it.")
    with open(path, "rb") as file:
        if not b"PK\x03\x04".startswith(file.read(4)):
            raise format_error
        file.seek(0)
        try:
            with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
                header = _read_header(archive)
                if header is not None and header["version"] <= VERSION:
                    return _read_contents(archive, header)
        except MemoryError:
            raise
        except Exception as error:  # zipfile, zlib, NumPy and json each raise their own types.
            raise ValueError(f"{path} is truncated or damaged: {error}") from error
    if header is None:
        raise format_error
    raise ValueError(
        f"{path} has format version {header['version']}, which is newer than this release reads "
        f"({VERSION}). Upgrade anchorpca-native."
    )


def _read_header(archive: Any) -> dict[str, Any] | None:
    try:
        header = json.loads(str(archive["header"]))
    except KeyError, ValueError:
        return None
    return header if isinstance(header, dict) and header.get("format") == FORMAT else None


def _read_contents(archive: Any, header: dict[str, Any]) -> Contents:
    labels = decode_label(header["labels"])
    counts, lengths = (
        archive[name].astype(np.int64, casting="safe") for name in ("counts", "lengths")
    )
    is_factored = archive["is_factored"].astype(bool)
    weight_sums = np.zeros(len(labels))
    if header["version"] >= 2:
        weight_sums = archive["weight_sums"].astype(np.float64, casting="safe")
    values = np.ascontiguousarray(archive["values"], dtype=np.float64)
    column_labels = decode_label(header.get("column_labels", header["feature_names"]))
    total_length, n_features = values.shape
    max_length = n_features + 2
    is_consistent = (
        counts.shape == lengths.shape == is_factored.shape == weight_sums.shape == (len(labels),)
        and lengths.sum() == total_length
        and np.where(
            is_factored, (lengths >= 2) & (lengths <= max_length), lengths == max_length
        ).all()
        and ((counts > 0).all() or not counts.any())
        and (np.isfinite(weight_sums) & (weight_sums >= 0)).all()
        and (counts.all() or not weight_sums.any())
        and (column_labels is None or len(column_labels) == n_features or total_length == 0)
        and (n_features > 0 or total_length == 0)
        and np.isfinite(values).all()
        and len(set(labels)) == len(labels)
    )
    if not is_consistent:
        raise ValueError("its arrays are inconsistent")
    storages = [values[start:end] for start, end in pairwise([0, *np.cumsum(lengths).tolist()])]
    sums = [weight_sum or None for weight_sum in weight_sums.tolist()]
    parts = map(StoredMoments, counts.tolist(), storages, is_factored.tolist(), sums, strict=True)
    domains = dict(zip(labels, parts, strict=True))
    return domains, None if column_labels is None else list(column_labels)
