import datetime
import json
import os
import pickle
import uuid

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import anchorpca_native as ap
from helpers import assert_same_moments, make_random_rotation

LABELS = [
    "1",
    1,
    2.5,
    b"\xff",
    ("site", 2),
    datetime.date(2020, 1, 2),
    datetime.datetime(2020, 1, 2, 3),
    uuid.UUID(int=5),
    10**30,
    "é\n\0",
]


@pytest.fixture
def moments(rng):
    counts = [1, 2, 3, 5, 6, 40, 4, 4, 4, 4]
    columns = list("abcde")
    frames = [pd.DataFrame(rng.normal(1e9, 1, (n, 5)), columns=columns) for n in counts]
    return ap.DomainMoments.from_data(dict(zip(LABELS, frames, strict=True)))


@pytest.fixture
def archive_path(tmp_path, moments):
    moments.save(tmp_path / "site.moments")
    return tmp_path / "site.moments"


def replace_arrays(path, **changes):
    with np.load(path) as archive:
        arrays = {**archive, **changes}
    with path.open("wb") as file:
        np.savez(file, **arrays)


def test_loaded_moments_keep_their_labels_and_can_be_merged(archive_path, moments):
    loaded = ap.DomainMoments.load(str(archive_path))
    assert_same_moments(loaded, moments)
    assert list(map(type, loaded.labels)) == list(map(type, LABELS))
    assert loaded.feature_names.tolist() == list("abcde")
    assert_same_moments(loaded + moments, moments + moments)
    assert os.listdir(archive_path.parent) == [archive_path.name]


@pytest.mark.parametrize(
    "moments", [ap.DomainMoments(), ap.DomainMoments.from_covariances([np.eye(2)])]
)
def test_moments_without_rows_or_counts_round_trip(archive_path, moments):
    assert repr(ap.DomainMoments.load(archive_path)) == repr(moments)


def test_rows_with_equal_moments_give_equal_files_and_pickles(rng, tmp_path):
    X = rng.normal(size=(6, 20))
    centring = np.linalg.qr(np.column_stack([np.ones(6), rng.normal(size=(6, 5))]))[0][:, 1:]
    other = X.mean(axis=0) + centring @ make_random_rotation(rng, 5) @ centring.T @ X
    stored = []
    for rows in (X, other):
        ap.DomainMoments.from_data(rows).save(tmp_path / "m.npz")
        with np.load(tmp_path / "m.npz") as archive:
            stored.append(archive["values"])
        assert stored[-1].tobytes() in pickle.dumps(ap.DomainMoments.from_data(rows))
    assert_allclose(*stored, atol=1e-12)


def test_file_truncated_at_any_length_raises(archive_path):
    original_bytes = archive_path.read_bytes()
    for length in [0, 2, *range(4, len(original_bytes), 97), len(original_bytes) - 1]:
        archive_path.write_bytes(original_bytes[:length])
        with pytest.raises(ValueError, match="truncated or damaged"):
            ap.DomainMoments.load(archive_path)


def test_corrupted_byte_raises_or_leaves_the_moments_unchanged(archive_path, moments):
    original_bytes = archive_path.read_bytes()
    error_count = 0
    for offset in range(0, len(original_bytes), 3):
        archive_path.write_bytes(
            original_bytes[:offset]
            + bytes([original_bytes[offset] ^ 0x11])
            + original_bytes[offset + 1 :]
        )
        try:
            loaded = ap.DomainMoments.load(archive_path)
        except ValueError:
            error_count += 1
        else:
            assert_same_moments(loaded, moments)
    assert error_count > len(original_bytes) // 4


@pytest.mark.parametrize(
    "change", [{"lengths": np.full(10, 2)}, {"counts": -np.ones(10, int)}, {"values": np.zeros(3)}]
)
def test_inconsistent_arrays_raise(archive_path, change):
    replace_arrays(archive_path, **change)
    with pytest.raises(ValueError, match="damaged"):
        ap.DomainMoments.load(archive_path)


@pytest.mark.parametrize(
    "write",
    [
        lambda file: file.write(b"a,b\n1,2\n"),
        lambda file: np.save(file, np.eye(2)),
        lambda file: np.savez(file, X=np.eye(2)),
        lambda file: np.savez(file, header=np.array([{}], dtype=object)),
        lambda file: pickle.dump({}, file),
    ],
)
def test_file_of_another_format_raises(archive_path, write):
    with archive_path.open("wb") as file:
        write(file)
    with pytest.raises(ValueError, match="not a moments file"):
        ap.DomainMoments.load(archive_path)


def test_newer_format_version_raises(archive_path):
    replace_arrays(
        archive_path, header=json.dumps({"format": "anchorpca-native moments", "version": 3})
    )
    with pytest.raises(ValueError, match="version 3, which is newer"):
        ap.DomainMoments.load(archive_path)


def test_failed_save_leaves_the_existing_file_intact(archive_path, moments, monkeypatch):
    original_bytes = archive_path.read_bytes()
    with pytest.raises(TypeError, match="cannot be saved"):
        ap.DomainMoments.from_data({frozenset(): np.eye(2)}).save(archive_path)

    def raise_disk_full(file, **arrays):
        file.write(b"PK")
        raise OSError("No space left on device")

    monkeypatch.setattr(np, "savez", raise_disk_full)
    with pytest.raises(OSError, match="No space"):
        moments.save(archive_path)
    assert archive_path.read_bytes() == original_bytes
    assert os.listdir(archive_path.parent) == [archive_path.name]


@pytest.mark.skipif(os.name == "nt", reason="POSIX permissions")
def test_overwriting_a_file_keeps_its_permissions(archive_path, moments):
    archive_path.chmod(0o600)
    moments.save(archive_path)
    assert archive_path.stat().st_mode & 0o777 == 0o600
