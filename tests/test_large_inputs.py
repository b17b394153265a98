"""Chunks, counts, memory maps and Dask collections give the in-memory results."""

import os
import tracemalloc

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from dask.callbacks import Callback
from distributed import Client, LocalCluster
from joblib import parallel_config
from numpy.testing import assert_allclose

import skquant as sq


def chunks(array):
    return iter(np.array_split(array, 7))


def assert_same(first, second):
    for name in ("prevalence", "low", "high", "n_items"):
        assert_allclose(getattr(first, name), getattr(second, name), atol=1e-6)


def counted(scores):
    return sq.ScoreCounts(*np.unique(scores, axis=0, return_counts=True))


@pytest.mark.parametrize("form", [chunks, counted])
def test_forms_of_base_and_target(fitted, job, form):
    scores, labels, base, target = (each.round(2) for each in (*job.fit_args, job.target))
    expected = type(fitted)().fit(scores, labels, base).predict_interval(target, random_state=0)
    q = type(fitted)().fit(scores, labels, form(base))
    assert_same(q.predict_interval(form(target), random_state=0), expected)


def test_chunks_with_groups_and_weights(fitted, job):
    groups, views = np.arange(len(job.target))[::-1] // 1300, np.arange(len(job.target)) % 5
    whole, chunked = (
        sq.estimate_by_group(
            fitted, f(job.target), f(groups), sample_weight=f(views), random_state=0
        )
        for f in (np.asarray, chunks)
    )
    assert_same(chunked, whole)


def test_errors_in_chunks_give_the_position():
    q = sq.CalibratedCount().fit([0.1, 0.9], [0, 1])
    with pytest.raises(ValueError, match=r"1 NaN.*position 3"):
        q.predict_prevalence(iter([[0.1, 0.2], [], [0.3, np.nan]]))
    with pytest.raises(ValueError, match="same number of chunks"):
        q.predict_prevalence(iter([[0.1], [0.2]]), sample_weight=iter([[1]]))
    with pytest.raises(ValueError, match="empty"):
        q.predict_prevalence(iter([]))


def peak_bytes(run):
    tracemalloc.start()
    try:
        run()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("make", [sq.CalibratedCount, sq.MixtureModel, sq.MaximumLikelihood])
def test_a_memory_map_is_never_loaded(make, draw, tmp_path):
    scores, labels = draw(1000, [0.7, 0.3], 0)
    np.save(tmp_path / "scores.npy", np.tile(scores.astype("f4"), 8000))
    mapped = np.load(tmp_path / "scores.npy", mmap_mode="r")
    assert peak_bytes(lambda: make().fit(scores, labels, mapped).predict_interval(mapped)) < 12e6


@pytest.mark.parametrize("dtype", ["f8", "f4"])
def test_many_classes_take_less_memory_than_their_input(dtype, draw):
    scores, labels = draw(1000, np.full(10, 0.1), 0)
    target = np.tile(scores.astype(dtype), (1000, 1))
    q = sq.MaximumLikelihood().fit(scores, labels)
    assert peak_bytes(lambda: q.predict_prevalence(target)) < target.nbytes


@pytest.fixture
def table():
    """Each site has one score, so any row that is paired wrongly moves its group's mean."""
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=2000)
    columns = {"score": 0.2 + 0.6 * y, "site": np.array(["a", "b"])[y], "y": y, "text": "x" * 50}
    return dd.from_pandas(pd.DataFrame(columns | {"user": rng.integers(50, size=2000)}), 5)


def joined(frame):
    users = dd.from_pandas(pd.DataFrame({"user": range(50), "age": 1}), 3)
    return frame.merge(users, on="user", broadcast=False)


REORDERINGS = {
    "set_index": lambda frame: frame.set_index("user"),
    "sort_values": lambda frame: frame.sort_values("user"),
    "shuffle and filter": lambda frame: frame.shuffle("user").query("user > 9"),
    "merge": joined,
    "unseeded sample": lambda frame: frame.map_partitions(lambda part: part.sample(frac=0.5)),
}
MEAN_SCORE = sq.ProbabilisticCount().fit([0.1, 0.9], [0, 1])


def means_by_group(scores, groups, **options):
    return sq.estimate_by_group(MEAN_SCORE, scores, groups, n_resamples=0, **options).prevalence[
        :, 1
    ]


def assert_paired(frame):
    assert_allclose(means_by_group(frame.score, frame.site), [0.2, 0.8])
    whole_rows = frame.map_partitions(lambda part: part.score)
    assert_allclose(means_by_group(whole_rows, frame.site.str.upper()), [0.2, 0.8])
    assert_allclose(MEAN_SCORE.predict_prevalence(frame.score, sample_weight=frame.y), [0.2, 0.8])
    assert_allclose(MEAN_SCORE.predict_prevalence(sq.ScoreCounts(frame.score, frame.y)), [0.2, 0.8])
    q = sq.CalibratedCount().fit(frame.score, frame.y, sample_weight=frame.y + 1)
    assert_allclose(q.predict_prevalence([0.8]), [0, 1], atol=0.01)


@pytest.mark.parametrize("reorder", REORDERINGS.values(), ids=REORDERINGS)
def test_dask_columns_stay_paired(reorder, table):
    assert_paired(reorder(table))


def test_learned_shift_keeps_dask_columns_paired(table):
    def fit(frame):
        keys = {"user": frame.user % 3, "site": frame.site}
        q = sq.LearnedShift()
        q.fit(frame.score, frame.y, frame.score, sample_groups=keys, base_groups=keys)
        return sq.estimate_by_group(q, frame.score, keys, n_resamples=0).prevalence

    assert_allclose(fit(table.shuffle("user")), fit(table.compute()), atol=1e-6)


def test_parquet_is_read_with_only_the_columns_in_use(table, tmp_path):
    table.to_parquet(tmp_path)
    frame, widths = dd.read_parquet(tmp_path), []
    assert_paired(frame)

    def note_width(key, result, *_):
        widths.append(result.shape[1] if isinstance(result, pd.DataFrame) else 0)

    with dask.config.set(scheduler="sync"), Callback(posttask=note_width):
        assert_allclose(means_by_group(frame.score * 1, frame.site), [0.2, 0.8])
    assert max(widths) == 2


@pytest.mark.parametrize("reorder", [REORDERINGS["set_index"], joined])
def test_dask_columns_of_unknown_order_are_refused(reorder, table):
    frame = reorder(table)
    for scores, groups in [
        (frame.score.values, frame.y.values),
        (frame.score.values, frame.y),
        (frame.score, table.y),
        (frame.score.persist(), frame.y.persist()),
        (table.score.sample(frac=0.5), table.y.sample(frac=0.5)),
    ]:
        with pytest.raises(ValueError, match="columns of one Dask data frame"):
            means_by_group(scores, groups)
    with pytest.raises(ValueError, match="one run of a Dask shuffle"):
        sq.CalibratedCount().fit(frame.score, frame.y.compute())
    with pytest.raises(ValueError, match="shuffled Dask data frame"):
        sq.select_calibration_sample(frame.score, 50, groups=frame.site)
    kept, both = frame.persist(), frame[["score", "y"]].values
    assert_allclose(means_by_group(kept.score.values, kept.y.values), [0.2, 0.8])
    assert_allclose(means_by_group(both[:, 0], both[:, 1]), [0.2, 0.8])
    assert_allclose(means_by_group(table.score.persist(), table.y.persist()), [0.2, 0.8])


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=2, processes=True, **options) as cluster, Client(cluster) as client:
        yield client


@pytest.mark.xdist_group("dask")
@pytest.mark.usefixtures("client")
class TestCluster:
    def test_arrays(self, fitted, job):
        scores, labels, base = job.fit_args
        base, target = (
            da.from_array(each, chunks=(3000, 2)[: each.ndim]) for each in (base, job.target)
        )
        result = type(fitted)().fit(scores, labels, base).predict_interval(target, random_state=0)
        assert_same(result, fitted.predict_interval(job.target, random_state=0))

    @pytest.mark.parametrize("make", [sq.CalibratedCount, sq.MaximumLikelihood])
    def test_data_frames_by_group(self, make, job):
        rows = np.arange(len(job.target))
        frame = pd.DataFrame(job.target).rename(
            columns=lambda k: f"score_{k}" if job.target.ndim == 2 else "score"
        )
        columns = list(frame)
        frame = frame.assign(site=np.where(rows % 3, "a", "b"), week=rows // 2500, views=rows % 4)
        q = make().fit(*job.fit_args)
        local, spread = (
            sq.estimate_by_group(
                q, f[columns], f[["site", "week"]], sample_weight=f["views"], random_state=0
            )
            for f in (frame, dd.from_pandas(frame, npartitions=4))
        )
        assert spread.groups.tolist() == local.groups.tolist()
        assert_same(spread, local)

    @pytest.mark.parametrize("reorder", [REORDERINGS["set_index"], joined])
    def test_columns_stay_paired(self, reorder, table):
        assert_paired(reorder(table))

    def test_workers_score_their_own_items(self, draw, tmp_path):
        def classifier(items):
            (tmp_path / str(os.getpid())).touch()
            return np.asarray(items) / 100

        scores, labels = draw(500, [0.7, 0.3], 0)
        q = sq.MaximumLikelihood(source=sq.ScoreSource(classifier)).fit(100 * scores, labels)
        expected = q.predict_prevalence(100 * scores)
        (tmp_path / str(os.getpid())).unlink()
        assert_allclose(q.predict_prevalence(da.from_array(100 * scores, chunks=50)), expected)
        scorers = {path.name for path in tmp_path.iterdir()}
        assert scorers
        assert str(os.getpid()) not in scorers

    def test_the_bootstrap_runs_on_the_dask_backend(self, job):
        q = sq.MaximumLikelihood().fit(*job.fit_args)
        with parallel_config(backend="dask"):
            result = q.predict_interval(job.target, n_resamples=3000, n_jobs=2, random_state=0)
        assert_same(result, q.predict_interval(job.target, n_resamples=3000, random_state=0))

    def test_errors_reach_the_client(self):
        q = sq.CalibratedCount().fit([0.1, 0.9], [0, 1])
        target = da.from_array(np.array([0.1, 0.2, 0.3, np.nan]), chunks=2)
        with pytest.raises(ValueError, match=r"Partition 1 of target_scores has 1 NaN"):
            q.predict_prevalence(target)
        with pytest.raises(ValueError, match="same partitions"):
            q.predict_prevalence(target, sample_weight=np.ones(4))
