import os

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import KFold, LeaveOneGroupOut, LeaveOneOut, TimeSeriesSplit

import anchorpca_native as ap
from anchorpca_native._io import dask_samples

CHUNKS = ((1, 0, 3, 116, 60, 60), (2, 4))
NAMES = list("abcdef")
SLICED = [ap.SIR, ap.SAVE, ap.DirectionalRegression]


@pytest.fixture(scope="module", autouse=True)
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster) as client,
    ):
        yield client


@pytest.fixture
def data(rng):
    X = rng.normal(size=(240, 6)) * [9, 5, 3, 2, 1, 0.5]
    return X + 1e6, X[:, 0] + X[:, 1] ** 2 / 9 + rng.normal(size=240)


def assert_same_fit(model, expected, rtol=1e-9):
    assert vars(model).keys() == vars(expected).keys()
    for name, value in vars(expected).items():
        if name in ("feature_names_in_", "precision_"):
            assert_array_equal(getattr(model, name), value)
        elif name.endswith("_"):
            assert np.shape(getattr(model, name)) == np.shape(value), name
            atol = rtol * np.abs(value).max(initial=0)
            assert_allclose(getattr(model, name), value, rtol=0, atol=atol, err_msg=name)


@pytest.mark.parametrize("estimator", [ap.PCR, ap.PCRCV])
@pytest.mark.parametrize("options", [{}, {"scale": True, "alpha": 2.0}, {"center": False}])
def test_regression_equals_the_in_memory_fit(data, estimator, options):
    X, y = data
    X = X - 1e6 + 3 if "center" in options else X
    responses = np.column_stack([y, X[:, 2]])
    for values, given in [(y, y.tolist()), (responses, da.from_array(responses, (77, 1)))]:
        model = estimator(4, **options).fit(da.from_array(X, CHUNKS), given)
        assert_same_fit(model, estimator(4, **options).fit(X, values))


@pytest.mark.parametrize(
    ("cv", "has_groups"),
    [
        (3, True),
        (LeaveOneGroupOut(), True),
        (KFold(4, shuffle=True, random_state=0), False),
        (TimeSeriesSplit(3), False),
        ([(np.arange(200) // 2, np.arange(150, 240))], False),
        (70, False),
    ],
)
def test_splitters_give_the_in_memory_errors(data, cv, has_groups):
    X, y = data
    groups = np.array(list("vwxyz") * 48) if has_groups else None
    lazy_groups = da.from_array(groups, 100) if has_groups else None
    model = ap.PCRCV(cv=cv, selection="one-se")
    expected = clone(model).fit(X, y, groups)
    assert_same_fit(
        model.fit(da.from_array(X, CHUNKS), da.from_array(y, 50), lazy_groups), expected
    )


@pytest.mark.parametrize("estimator", [ap.PCR(), ap.PCRCV(cv=3)])
def test_ill_conditioned_columns_are_resolved_by_passes_on_the_workers(rng, estimator):
    left, right = (np.linalg.qr(rng.normal(size=(n, 6)))[0] for n in (240, 6))
    X, y = (left * np.logspace(0, -9, 6)) @ right, left.sum(axis=1)
    model = clone(estimator).fit(da.from_array(X, CHUNKS), y)
    assert model.n_components_ == 6
    assert_allclose(model.predict(X), y, atol=1e-6)
    # Either fit has the relative error epsilon * 1e9 of the condition number.
    assert_allclose(model.coef_, clone(estimator).fit(X, y).coef_, rtol=1e-5)


def test_float32_rounding_does_not_add_components(rng):
    X = (rng.normal(size=(240, 3)) @ rng.normal(size=(3, 6))).astype(np.float32)
    y = X[:, 0] + 5
    model = ap.PCR().fit(da.from_array(X, CHUNKS), y)
    assert model.n_components_ == 3
    assert_same_fit(model, ap.PCR().fit(X, y))


@pytest.mark.parametrize(
    "estimator",
    [ap.PCR(), ap.PCRCV(cv=LeaveOneOut(), scale=True), ap.SIR(n_slices=4), ap.SAVE(n_slices=3)],
)
def test_wide_data_equal_the_in_memory_fit(rng, estimator):
    X = rng.normal(size=(24, 50)) * np.logspace(0, -3, 50)
    y = X[:, 0] + X[:, 1]
    assert_same_fit(clone(estimator).fit(da.from_array(X, 7), y), clone(estimator).fit(X, y))


@pytest.mark.parametrize("estimator", SLICED)
def test_sliced_methods_take_numbers_labels_and_times(data, estimator):
    X, y = data
    labels = np.array(["low", "middle", "high"])[np.digitize(y, [-3, 6])]
    times = np.datetime64("2020-01-01", "ns") + (y * 1e9).astype("m8[ns]")
    for values in (y, labels, times):
        expected = estimator().fit(X, values)
        for given in (values, da.from_array(values, 100)):
            assert_same_fit(estimator().fit(da.from_array(X, CHUNKS), given), expected)


@pytest.mark.parametrize("estimator", [ap.PCR(3), ap.PCRCV(), ap.SIR("auto"), ap.SAVE()])
def test_unknown_chunk_sizes_and_empty_partitions_are_supported(data, estimator):
    frame = pd.DataFrame(data[0], columns=NAMES).assign(y=data[1], keep=np.arange(240) // 60 != 1)
    lazy = dd.from_pandas(frame, npartitions=4)
    lazy, frame = lazy[lazy.keep], frame[frame.keep]
    expected = clone(estimator).fit(frame[NAMES], frame.y)
    for y in (lazy.y, frame.y, lazy.y.to_dask_array()):
        assert_same_fit(clone(estimator).fit(lazy[NAMES], y), expected)
    assert_allclose(expected.transform(lazy[NAMES]).compute(), expected.transform(frame[NAMES]))


@pytest.mark.parametrize(("scheduler", "method"), [(None, "p2p"), ("threads", "disk")])
@pytest.mark.parametrize("as_arrays", [False, True])
def test_y_and_groups_stay_aligned_after_a_shuffle(data, rng, scheduler, method, as_arrays):
    frame = pd.DataFrame(data[0], columns=NAMES).assign(y=data[1], key=rng.permutation(240))
    frame["site"] = frame.key % 4
    with dask.config.set({"scheduler": scheduler} if scheduler else {}):
        lazy = dd.from_pandas(frame, npartitions=4).shuffle("key", shuffle_method=method)
        X, y, groups = lazy[NAMES], lazy.y, lazy.site
        expected_X = frame[NAMES]
        if as_arrays:
            X, expected_X = (
                ap.PCA(6).fit(expected_X).transform(X),
                ap.PCA(6).fit_transform(expected_X),
            )
        expected = ap.SIR().fit(expected_X, frame.y)
        assert_allclose(ap.SIR().fit(X, y).components_, expected.components_, atol=1e-9)
        expected = ap.PCRCV(cv=4).fit(expected_X, frame.y, frame.site)
        assert_allclose(ap.PCRCV(cv=4).fit(X, y, groups).cv_rmse_, expected.cv_rmse_, rtol=1e-9)
        assert expected.score(X, y) == pytest.approx(expected.score(expected_X, frame.y), abs=1e-9)


def test_integer_categories_of_a_dask_series_are_class_labels(data):
    frame = pd.DataFrame(data[0], columns=NAMES).assign(y=np.arange(240) // 20)
    lazy = dd.from_pandas(frame, npartitions=3)
    expected = ap.SIR().fit(frame[NAMES], frame.y.astype("category"))
    assert_same_fit(ap.SIR().fit(lazy[NAMES], lazy.y.astype("category")), expected)


def test_score_equals_the_in_memory_score(data, rng):
    X, y = data
    responses = np.column_stack([y + 1e6, X[:, 2], np.ones(240)])
    model, lazy = ap.PCR(2).fit(X, responses), da.from_array(X, CHUNKS)
    weights = rng.uniform(size=240) * (np.arange(240) > 3)
    assert model.score(lazy, responses) == pytest.approx(model.score(X, responses), abs=1e-9)
    model.fit(X, y)
    for given in (weights, da.from_array(weights, 100)):
        actual = model.score(lazy, da.from_array(y, 70), given)
        assert actual == pytest.approx(model.score(X, y, weights), abs=1e-12)


def test_only_workers_read_the_rows_and_predictions_are_lazy(data, tmp_path):
    X, y = data

    def record_process(block):
        (tmp_path / str(os.getpid())).touch()
        return block

    lazy = da.from_array(X, (60, 6)).map_blocks(record_process, meta=X[:0])
    model = ap.PCR().fit(X, y)
    predictions = model.predict(lazy)
    assert not list(tmp_path.iterdir())
    assert_allclose(predictions.compute(), model.predict(X))
    ap.PCRCV().fit(lazy, y).score(lazy, y)
    ap.SAVE().fit(lazy, y)
    process_ids = {int(path.name) for path in tmp_path.iterdir()}
    assert process_ids
    assert os.getpid() not in process_ids


@pytest.mark.parametrize("estimator", [ap.PCR(), ap.PCRCV(), ap.SAVE(), ap.ACA()])
def test_errors_name_the_block_and_the_cause(data, estimator):
    X, y = data
    with pytest.raises(ValueError, match="0 sample"):
        estimator.fit(da.from_array(X[:0]), y[:0])
    X[130, 3] = np.nan
    with pytest.raises(ValueError, match=r"Block 4: Input X contains NaN \(row 10, column 3\)"):
        estimator.fit(da.from_array(X, CHUNKS), y)
    assert not hasattr(estimator, "n_features_in_")


def test_invalid_responses_raise(data):
    X, y = data
    lazy = da.from_array(X, CHUNKS)
    with pytest.raises(ValueError, match="y is constant"):
        ap.PCR().fit(lazy, da.ones(240))
    with pytest.raises(ValueError, match="y has 239 rows, but X has 240"):
        ap.PCR().fit(lazy, y[1:])
    y[130] = np.nan
    with pytest.raises(ValueError, match=r"Block 4: Input y contains NaN \(row 10\)"):
        ap.PCR().fit(lazy, da.from_array(y, 100))


def test_aca_on_a_small_collection_equals_the_in_memory_fit():
    X = ap.datasets.make_surface(240, random_state=0)[0]
    lazy = da.from_array(X, (CHUNKS[0], 2))
    model, expected = ap.ACA().fit(lazy).partial_fit(lazy), ap.ACA().fit(X).partial_fit(X)
    latents = model.transform(lazy)
    assert isinstance(latents, da.Array)
    assert_allclose(latents.compute(), expected.transform(X), atol=1e-9)
    assert_allclose(
        model.reconstruction_error(lazy).compute(), expected.reconstruction_error(X), atol=1e-9
    )
    assert model.score(lazy) == pytest.approx(expected.score(X))


@pytest.mark.parametrize("max_sample_rows", [2500, 10_000])
def test_aca_on_samples_of_sorted_rows_is_within_10_percent(monkeypatch, max_sample_rows):
    monkeypatch.setattr(dask_samples, "_MAX_TOTAL_ROWS", 10_000)
    monkeypatch.setattr(dask_samples, "_MAX_SAMPLE_VALUES", 0)
    monkeypatch.setattr(dask_samples, "_MIN_SAMPLE_ROWS", max_sample_rows)
    X = ap.datasets.make_surface(30_000, random_state=0)[0]
    X = X[X[:, 0].argsort()]
    lazy = da.from_array(X, (5000, 3))
    limit = 1.1 * ap.ACA().fit(X).reconstruction_error(X).mean()
    model = ap.ACA(random_state=0).fit(lazy)
    assert model.batch_size is None
    assert model.reconstruction_error(X).mean() < limit
    rows_seen = model.n_samples_seen_
    assert model.partial_fit(lazy).reconstruction_error(X).mean() < limit
    assert model.n_samples_seen_ == rows_seen + 10_000


@pytest.mark.parametrize("estimator", [ap.AnchorPCA, ap.PCA, ap.PCR, ap.PCRCV, *SLICED])
def test_sparse_chunks_equal_the_dense_in_memory_fit(data, rng, estimator):
    X, y = data
    X = (X - 1e6) * (rng.random(X.shape) < 0.4)
    chunked = da.from_array(X, (50, -1)).map_blocks(scipy.sparse.csr_array)
    options = {"domains": np.arange(len(X)) % 3} if estimator is ap.AnchorPCA else {}
    model, expected = (estimator(2).fit(rows, y, **options) for rows in (chunked, X))
    assert_allclose(model.components_, expected.components_, atol=1e-9)
    assert_allclose(model.transform(chunked).compute(), expected.transform(X), atol=1e-9)
