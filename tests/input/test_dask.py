import os
import signal
from pathlib import Path

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose

import anchorpca_native as ap
from helpers import assert_same_moments, make_random_domains, stack_domains


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster) as client,
    ):
        yield client


pytestmark = pytest.mark.usefixtures("client")


@pytest.fixture
def rows(rng):
    X, labels = stack_domains(make_random_domains(rng, [300, 200, 8, 92], 12))
    order = rng.permutation(600)
    return X[order] + 1e9 + np.linspace(0, 3, 600)[:, None], labels[order]


def test_arrays_give_the_in_memory_moments_however_they_are_cut(rows):
    X, labels = rows
    expected = ap.DomainMoments.from_data(X, labels)
    lazy = da.from_array(X, chunks=((1, 0, 99, *[25] * 20), (5, 7)))
    for given in (labels, labels.tolist(), pd.Series(labels), da.from_array(labels, chunks=77)):
        assert_same_moments(ap.DomainMoments.from_data(lazy, given), expected, 1e-10)
    lazy_labels = da.from_array(labels, chunks=lazy.chunks[:1])
    by_domain = {e: lazy[lazy_labels == e] for e in range(4)}
    assert_same_moments(ap.DomainMoments.from_data(by_domain), expected, 1e-10)
    kept = lazy_labels > 0
    assert_same_moments(
        ap.DomainMoments.from_data(lazy[kept], lazy_labels[kept]), expected.select([1, 2, 3]), 1e-10
    )


@pytest.mark.parametrize("estimator", [ap.AnchorPCA, ap.AnchorPCACV, ap.WorstCasePCA])
def test_a_parquet_frame_gives_the_in_memory_fit(rows, tmp_path, estimator):
    X, labels = rows
    names = [f"x{j}" for j in range(12)]
    frame = pd.DataFrame(X, columns=names).assign(site=[f"s{label}" for label in labels])
    dd.from_pandas(frame, npartitions=12).to_parquet(tmp_path)
    lazy = dd.read_parquet(tmp_path)
    expected = estimator(3).fit(frame[names], domains=frame.site)
    model = estimator(3).fit(lazy[names], domains=lazy.site)
    assert model.feature_names_in_.tolist() == names
    assert_allclose(model.components_, expected.components_, atol=1e-10)
    assert model.score(lazy[names], domains=frame.site) == pytest.approx(
        expected.score(frame[names], domains=frame.site)
    )
    assert_allclose(
        model.transform(lazy[names]).compute(), model.transform(frame[names]), atol=1e-12
    )
    with pytest.raises(ValueError, match="same order"):
        model.transform(lazy[names[::-1]])


def test_rows_never_reach_the_client_and_results_stay_lazy(rows, tmp_path):
    X, labels = rows

    def leave_trace(block):
        (tmp_path / str(os.getpid())).touch()
        return block

    def readers():
        return {int(path.name) for path in tmp_path.iterdir()}

    lazy = da.from_array(X, chunks=(100, 12)).map_blocks(leave_trace, meta=X[:0])
    model = ap.AnchorPCA(3).fit(X, domains=labels)
    scores = model.transform(lazy)
    results = [scores, model.inverse_transform(scores), model.reconstruction_error(lazy)]
    expected = [
        model.transform(X),
        model.inverse_transform(model.transform(X)),
        model.reconstruction_error(X),
    ]
    assert not readers()
    assert_allclose(ap.PCA(3).fit(lazy).components_, ap.PCA(3).fit(X).components_, atol=1e-10)
    assert readers()
    assert os.getpid() not in readers()
    model.set_params(n_components=1).fit(X, domains=labels)
    for result, wanted in zip(results, expected, strict=True):
        assert result.shape == wanted.shape
        assert_allclose(result.compute(), wanted, atol=1e-12)


def test_errors_name_the_block_and_the_cause(rows):
    X, labels = rows
    X[250, 3] = np.nan
    lazy = da.from_array(X, chunks=(100, 12))
    with pytest.raises(ValueError, match=r"Block 2: Domain \d contains NaN \(row 50, column 3\)"):
        ap.AnchorPCA().fit(lazy, domains=labels)
    with pytest.raises(ValueError, match="599 labels, but X has 600 rows"):
        ap.AnchorPCA().fit(lazy, domains=labels[1:])
    with pytest.raises(ValueError, match=r"Block 2: Input X contains NaN \(row 50, column 3\)"):
        ap.SIR().fit(lazy, labels)


def test_a_killed_worker_leaves_the_answer_unchanged(rows, tmp_path):
    X, labels = rows
    mark = str(tmp_path / "killed")

    def die_once(block, block_id=None):
        if block_id[0] == 11 and not Path(mark).exists():
            Path(mark).touch()
            os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))
        return block

    lazy = da.from_array(X, chunks=(30, 12)).map_blocks(die_once, meta=X[:0])
    found = ap.AnchorPCA(3).fit(lazy, domains=labels)
    assert Path(mark).exists()
    assert_allclose(
        found.components_, ap.AnchorPCA(3).fit(X, domains=labels).components_, atol=1e-10
    )
