import datetime
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import anchorpca_native as ap
from helpers import assert_same_moments, make_random_domains, stack_domains

CODES = np.arange(60) * 7 % 3


def make_site_labels(codes):
    return [f"site {code}" for code in codes]


@pytest.mark.parametrize(
    "labels",
    [
        CODES.tolist(),
        CODES.astype(np.int16),
        CODES.astype(">i4"),
        CODES[:, None],
        np.repeat(CODES, 2)[::2],
        CODES + 10**15,
        np.array([-0.0, 1, 2, 0.0, 1, 2] * 10),
        make_site_labels(CODES),
        iter(make_site_labels(CODES)),
        np.array(make_site_labels(CODES)),
        np.array(make_site_labels(CODES), dtype="S"),
        np.array(make_site_labels(CODES), dtype="T"),
        [("site", int(code)) for code in CODES],
        CODES.astype("M8[D]"),
        CODES.astype("M8[ns]"),
        pd.Series(CODES, index=np.arange(60)[::-1]),
        pd.Series(make_site_labels(CODES)),
        pd.Series(CODES, dtype="Int64"),
        pd.Categorical(make_site_labels(CODES), categories=make_site_labels([5, 2, 1, 0])),
        pd.Series(pd.to_datetime(CODES, unit="D", utc=True)),
        pd.MultiIndex.from_arrays([CODES, CODES]),
        pd.DataFrame({"site": make_site_labels(CODES)}),
        pl.Series(CODES),
        pl.Series(make_site_labels(CODES)),
        pl.Series(make_site_labels(CODES), dtype=pl.Categorical),
        pl.Series(make_site_labels(CODES), dtype=pl.Enum(make_site_labels([2, 1, 0]))),
    ],
    ids=lambda labels: type(labels).__name__,
)
def test_labels_in_any_container_give_the_same_domains(rng, labels):
    X = rng.normal(size=(60, 3))
    moments = ap.DomainMoments.from_data(X, labels)
    assert_allclose(moments.means, [X[code == CODES].mean(axis=0) for code in range(3)])


def test_long_polars_string_series_gives_the_same_moments_as_a_list(rng):
    X, labels = rng.normal(size=(3000, 2)), make_site_labels(np.tile(CODES, 50))
    assert_same_moments(
        ap.DomainMoments.from_data(X, pl.Series(labels)), ap.DomainMoments.from_data(X, labels)
    )
    with pytest.raises(ValueError, match=r"missing label .* row 2999"):
        ap.DomainMoments.from_data(X, pl.Series([*labels[:-1], None]))


@pytest.mark.parametrize("share_objects", [False, True])
def test_equal_objects_are_one_label_regardless_of_identity(rng, share_objects):
    codes = rng.permutation(np.arange(9000) % 3000)
    names = [f"{code:04}" for code in range(3000)]
    labels = [names[code] if share_objects else f"{code:04}" for code in codes]
    X = rng.normal(size=(9000, 2))
    moments = ap.DomainMoments.from_data(X, np.array(labels[::-1], dtype=object)[::-1])
    assert moments.labels == names
    assert_allclose(moments.means, X[np.argsort(codes)].reshape(3000, 3, 2).mean(axis=1))


def test_positive_and_negative_zero_are_one_label(rng):
    moments = ap.DomainMoments.from_data(rng.normal(size=(4, 2)), np.array([0.0, 1, -0.0, 0]))
    assert (moments.labels, moments.counts.tolist()) == ([0, 1], [3, 1])


def test_the_same_label_merges_across_containers(rng):
    X = rng.normal(size=(2, 3))
    noon = datetime.datetime(2020, 1, 1, 12)
    forms = [
        [noon] * 2,
        np.array([noon] * 2, "M8[ns]"),
        pd.Series([noon] * 2),
        pl.Series([noon] * 2),
    ]
    moments = ap.DomainMoments.from_chunks((X, labels) for labels in forms)
    assert (moments.labels, moments.counts.tolist()) == ([noon], [8])


def test_labels_that_cannot_be_sorted_keep_their_order_and_types(rng):
    model = ap.AnchorPCA(1).fit(rng.normal(size=(12, 3)), domains=["1", 1, (0, 2)] * 4)
    assert model.domains_.tolist() == ["1", 1, (0, 2)]


@pytest.mark.parametrize("estimator", [ap.AnchorPCA, ap.AnchorPCACV, ap.WorstCasePCA])
@pytest.mark.parametrize("p", [6, 50])
def test_every_form_of_input_gives_the_same_fit(rng, tmp_path, estimator, p):
    domains = make_random_domains(rng, [30, 45, 60], p)
    X, labels = stack_domains(domains)
    np.save(tmp_path / "rows.npy", X)
    memory_map = np.load(tmp_path / "rows.npy", mmap_mode="r")
    covariances, means = [np.cov(D.T) for D in domains], [D.mean(axis=0) for D in domains]
    model = estimator(3, scale=True, weighting="observations")
    expected = dict(vars(model.fit(memory_map, domains=labels)))
    for data in (
        domains,
        tuple(D.tolist() for D in domains),
        {2: domains[2], 0: domains[0], 1: domains[1]},
        ap.DomainMoments.from_covariances(covariances, [30, 45, 60], means),
        ap.DomainMoments.from_chunks((X[i : i + 1], labels[i : i + 1]) for i in range(len(X))),
    ):
        model.fit(data)
        for name in ("components_", "mean_", "scale_", "domains_", "domain_means_"):
            assert_allclose(
                getattr(model, name),
                expected[name],
                atol=1e-10 if estimator is not ap.WorstCasePCA else 1e-6,
            )


def test_pandas_summaries_are_matched_by_label(rng):
    frame = pd.DataFrame(rng.normal(size=(60, 3)), columns=list("abc"))
    sites = pd.Series(make_site_labels(CODES))[:50]
    groups = frame[:50].groupby(sites)
    covariances = {label: rows.cov() for label, rows in groups}
    moments = ap.DomainMoments.from_covariances(
        covariances, groups.size()[::-1], groups.mean()[::-1]
    )
    assert_same_moments(moments, ap.DomainMoments.from_data(frame[:50], sites))
    assert moments.feature_names.tolist() == list("abc")


def test_a_singular_float32_covariance_counts_as_semidefinite(rng):
    X = rng.normal(size=(5, 40)).astype(np.float32)
    moments = ap.DomainMoments.from_covariances([X.T @ X])
    assert moments.counts is None
    assert_allclose(moments.covariance(0), X.T @ X)


def test_moments_do_not_alias_their_inputs_or_results(rng):
    X = rng.normal(size=(60, 3))
    first = ap.DomainMoments.from_data(X, CODES)
    total, part = first + first, first.select([2, 0])
    expected = pickle.loads(pickle.dumps(first))
    total.update(X, CODES)
    part.update(X, CODES)
    first.covariance(0)[:] = first.means[:] = X[:] = 0
    assert_same_moments(first, expected)
    assert_array_equal(total.counts, [60, 60, 60])
    assert_array_equal(part.counts, [40, 20, 40])
    with pytest.raises(ValueError, match="no domain 7"):
        first.select([7])


def test_invalid_chunk_leaves_the_moments_unchanged(rng):
    frame = pd.DataFrame(rng.normal(size=(60, 3)), columns=list("abc"))
    moments = ap.DomainMoments.from_data(frame, CODES)
    for invalid_chunk, message in [
        (frame.mask(frame == frame.iloc[59, 2]), "NaN"),
        (frame[["b", "a", "c"]], "another order"),
        (frame.to_numpy()[:, :2], "2 features, but 3"),
    ]:
        with pytest.raises(ValueError, match=message):
            moments.update(invalid_chunk, CODES + 1)
    assert_same_moments(moments, ap.DomainMoments.from_data(frame, CODES), tolerance=0)
    with pytest.raises(ValueError, match=r"Chunk 1: .*2 features"):
        ap.DomainMoments.from_chunks([np.eye(3), np.eye(2)])


def test_moments_without_counts_can_be_added_only_with_distinct_labels():
    a, b = (ap.DomainMoments.from_covariances([np.eye(2)], labels=[label]) for label in "ab")
    assert (a + b).labels == ["a", "b"]
    with pytest.raises(ValueError, match="'a' cannot be merged without counts"):
        a + a
    with pytest.raises(ValueError, match="with counts cannot be merged"):
        a.update(np.eye(2))


def test_chunks_may_be_empty_unlabelled_or_dicts_and_show_progress(rng, capsys):
    X = rng.normal(size=(9, 3))
    chunks = [X[:0], X[:2].tolist(), (X[:0], []), {0: X[2:5], "new": X[5:]}]
    moments = ap.DomainMoments.from_chunks(chunks, progress=True)
    assert_same_moments(moments, ap.DomainMoments.from_data(X, [0] * 5 + ["new"] * 4))
    assert "4/4" in capsys.readouterr().err
    assert repr(moments) == "DomainMoments(2 domains, 9 rows, 3 features)"


def test_show_config_reports_the_version_and_instruction_set(capsys):
    config = ap.show_config()
    assert config["instruction_set"] in ("baseline", "avx2", "avx512")
    assert f"version: {ap.__version__}" in capsys.readouterr().out
