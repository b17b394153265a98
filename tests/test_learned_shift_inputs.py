"""LearnedShift as a technique like the others: its inputs, keys and fallback."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit, logit, softmax
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import skquant as sq


def make_data(n_classes=2, seed=0, size=400):
    rng, groups = np.random.default_rng(seed), np.arange(6).repeat(size)
    features = rng.normal(size=(len(groups), n_classes))
    log_odds = 2 * features + rng.normal(size=(6, n_classes))[groups]
    labels, scores = (log_odds + rng.gumbel(size=features.shape)).argmax(1), softmax(features, 1)
    at = rng.choice(len(groups), len(groups) // 4, replace=False)
    return scores[:, 1].round(3) if n_classes == 2 else scores, labels, groups, at


SCORES, LABELS, GROUPS, AT = make_data()
SAMPLE = SCORES[AT], LABELS[AT]
KEYS = {"sample_groups": GROUPS[AT], "base_groups": GROUPS}


def fit_keys(keys, **parameters):
    keys = pd.Series(keys) if isinstance(keys, list) else keys
    keys = getattr(keys, "iloc", keys)[GROUPS]
    sample_groups = getattr(keys, "iloc", keys)[AT]
    q = sq.LearnedShift(**parameters)
    return q.fit(*SAMPLE, SCORES, sample_groups=sample_groups, base_groups=keys)


def table(q, scores, groups, **options):
    result = sq.estimate_by_group(q, scores, groups, n_resamples=200, random_state=0, **options)
    return np.array([result.prevalence, result.low, result.high])


def as_chunks(values):
    return iter(np.array_split(values, 7))


def as_dask(values):
    return pytest.importorskip("dask.array").from_array(values, chunks=(500, -1)[: values.ndim])


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("form", [as_chunks, as_dask])
@pytest.mark.parametrize("n_groups", [2, 6])
def test_streamed_data_gives_the_same_result(form, n_classes, n_groups):
    scores, labels, groups, at = make_data(n_classes)
    groups, results = groups % n_groups, []
    for each in (np.asarray, form):
        keys = {"sample_groups": groups[at], "base_groups": each(groups)}
        q = sq.LearnedShift().fit(scores[at], labels[at], each(scores), **keys)
        results.append(table(q, each(scores), each(groups)))
    assert results[1] == pytest.approx(results[0], abs=1e-5)


def test_counted_scores_give_the_same_result():
    (scores, groups), counts = np.unique([SCORES, GROUPS], axis=1, return_counts=True)
    base = sq.ScoreCounts(scores, counts)
    q = sq.LearnedShift().fit(*SAMPLE, base, sample_groups=GROUPS[AT], base_groups=groups)
    expected = table(fit_keys(np.arange(6)), SCORES, GROUPS)
    assert table(q, base, groups) == pytest.approx(expected, abs=1e-6)


def test_a_group_does_not_depend_on_the_others_in_the_call_or_on_workers():
    q = pickle.loads(pickle.dumps(fit_keys(np.arange(6))))
    alone = table(q, SCORES[GROUPS == 3], GROUPS[GROUPS == 3])
    assert alone[:, 0] == pytest.approx(table(q, SCORES, GROUPS)[:, 3], abs=1e-6)
    many = np.arange(len(SCORES)) // 4 + 10
    one, two = (sq.estimate_by_group(q, SCORES, many, random_state=0, n_jobs=n) for n in (1, 2))
    assert np.array_equal(one.replicates, two.replicates)


def test_a_target_without_keys_is_a_new_group():
    q, scores = fit_keys(np.arange(6)), SCORES[:400]
    assert q.predict_prevalence(scores) == pytest.approx(table(q, scores, [99] * 400)[0, 0])
    assert q.predict_proba(scores).mean(axis=0) == pytest.approx(q.predict_prevalence(scores))


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_a_fully_labeled_group_is_exact(n_classes, is_weighted):
    scores, labels, groups, at = make_data(n_classes)
    at, views = np.union1d(at, np.arange(400)), 1.0 + is_weighted * (np.arange(2400) % 7)
    weights = {"base_weight": views, "exposure": views[at]} if is_weighted else {}
    q = sq.LearnedShift().fit(
        scores[at], labels[at], scores, sample_groups=groups[at], base_groups=groups, **weights
    )
    truth = np.bincount(labels[:400], views[:400]) / views[:400].sum()
    for figure in table(q, scores, groups, sample_weight=views, scope="batch"):
        assert figure[0] == pytest.approx(truth, abs=2e-3 if is_weighted else 1e-6)
    _, low, high = table(q, scores, groups, sample_weight=views, scope="population")
    assert (high - low)[0].min() > 0.03


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("has_groups", [False, True])
def test_too_few_groups_span_both_assumptions(n_classes, has_groups):
    scores, labels, groups, at = make_data(n_classes)
    data = scores[at], labels[at], scores
    keys = {"sample_groups": groups[at] % 2, "base_groups": groups % 2} if has_groups else {}
    q = sq.LearnedShift().fit(*data, **keys)
    target = scores[(scores if n_classes == 2 else scores[:, 0]) > 0.4]
    result = q.predict_interval(target, random_state=0)
    assert not q.is_learned_
    assert "Too few groups" in q.explain()
    for technique in (sq.CalibratedCount(), sq.MaximumLikelihood()):
        fixed = technique.fit(*data).predict_interval(target, random_state=0)
        assert (result.low <= fixed.low + 1e-6).all()
        assert (result.high >= fixed.high - 1e-6).all()


def test_labels_of_one_class_give_a_bound():
    q = sq.LearnedShift().fit(SAMPLE[0], 0 * AT, SCORES, **KEYS)
    share, low, high = table(q, SCORES, GROUPS)[..., 1]
    assert share.max() < 0.005
    assert low.max() == 0
    assert 0.002 < high.min() <= high.max() < 0.05


WEEKS = pd.Series(pd.date_range("2024-01-01", periods=6, freq="7D"))


@pytest.mark.parametrize(
    ("keys", "time", "is_ordered"),
    [
        (WEEKS, "auto", True),
        (WEEKS.dt.date, "auto", True),
        (WEEKS.dt.to_period("W"), "auto", True),
        (WEEKS.dt.tz_localize("UTC"), "auto", True),
        (WEEKS, None, False),
        ([f"2008-{month:02}" for month in range(5, 11)], "auto", True),
        ([f"2024-W{week:02}" for week in range(5, 11)], "auto", True),
        ([f"week{week}" for week in range(7, 13)], "auto", True),
        ([f"topic{k}" for k in range(6)], "auto", False),
        ([f"{year}-20" for year in range(2001, 2007)], "auto", False),
        (pd.Series(range(6), name="week"), "auto", True),
        (pd.Series(range(6), name="site"), "auto", False),
        (pd.Series(range(6), name="round"), "round", True),
        (np.arange(6), 0, True),
    ],
)
def test_which_keys_are_times(keys, time, is_ordered):
    assert (fit_keys(keys, time=time).shift_.time_order is not None) == is_ordered


def test_dates_match_whatever_their_type():
    q = fit_keys(WEEKS)
    expected = table(q, SCORES, WEEKS.to_numpy()[GROUPS])
    for days in (WEEKS.to_numpy().astype("M8[D]"), WEEKS.dt.date.to_numpy()):
        assert np.array_equal(table(q, SCORES, days[GROUPS]), expected)


@pytest.mark.parametrize("keys", [GROUPS.astype(str), (GROUPS, GROUPS)])
def test_keys_that_could_never_match_are_refused(keys):
    with pytest.raises(ValueError, match="none could match"):
        table(fit_keys(np.arange(6)), SCORES, keys)


@pytest.mark.parametrize(
    ("time", "sample_groups", "base_groups", "message"),
    [
        ("auto", GROUPS[AT], None, "needs base_groups"),
        ("auto", None, GROUPS, "base_groups needs"),
        ("auto", GROUPS[AT] + 1, GROUPS, "key 6, which base_groups lacks"),
        ("auto", GROUPS[AT][1:], GROUPS, "sample_groups"),
        ("auto", GROUPS[AT], (GROUPS, GROUPS), "same key columns"),
        ("month", GROUPS[AT], GROUPS, "time must be"),
        (0, ["a"] * len(AT), ["a"] * len(GROUPS), "place in time is unknown"),
    ],
)
def test_a_refused_fit_changes_nothing(time, sample_groups, base_groups, message):
    q = fit_keys(np.arange(6))
    before = table(q, SCORES, GROUPS)
    with pytest.raises(ValueError, match=message):
        q.set_params(time=time).fit(
            SAMPLE[0], 1 - SAMPLE[1], SCORES, sample_groups=sample_groups, base_groups=base_groups
        )
    assert np.array_equal(table(q, SCORES, GROUPS), before)


def test_other_refusals():
    with pytest.raises(NotFittedError):
        sq.LearnedShift().explain()
    with pytest.raises(ValueError, match="method='auto'"):
        fit_keys(np.arange(6)).predict_interval(SCORES, method="percentile")


def test_a_pipeline_routes_the_groups_and_a_source_scores_the_base_once():
    scored = []

    def classifier(items):
        scored.append(len(items))
        return np.asarray(items)[:, 0]

    items = SCORES[:, None]
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(sq.LearnedShift(source=sq.ScoreSource(classifier)))
        pipeline.fit(items[AT], LABELS[AT], base_scores=items, **KEYS)
    assert sum(scored) == len(AT) + len(items)
    expected = table(fit_keys(np.arange(6)), SCORES, GROUPS)
    assert table(pipeline, items, GROUPS) == pytest.approx(expected)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.integers(2, 60), st.floats(0, 30), st.booleans())
def test_results_are_ordered_shares_whatever_the_order_of_rows(seed, size, sharpness, has_base):
    rng, groups = np.random.default_rng(seed), np.arange(5).repeat(size)
    labels = rng.random(len(groups)) < rng.beta(0.5, 0.5, 5)[groups]
    scores, results = expit(sharpness * rng.normal(labels - 0.5)), []
    base = {"base_scores": scores, "base_groups": groups} if has_base else {}
    at = np.flatnonzero(np.arange(len(groups)) % 2)
    for rows in (at, rng.permutation(at)):
        q = sq.LearnedShift().fit(scores[rows], labels[rows], sample_groups=groups[rows], **base)
        results.append(table(q, scores, groups))
    share, low, high = results[0]
    assert ((low >= 0) & (low <= share) & (share <= high) & (high <= 1)).all()
    assert share.sum(axis=1) == pytest.approx(1)
    assert results[1][0] == pytest.approx(share, abs=1e-4)


@pytest.mark.parametrize(
    "form",
    [
        lambda s: logit(s.clip(1e-4, 1 - 1e-4)),
        lambda s: 1e8 * logit(s.clip(1e-4, 1 - 1e-4)),
        lambda s: np.ceil(5 * s),
        lambda s: s > 0.5,
        lambda s: 1 - s,
        lambda s: np.column_stack([1 - s, s]).astype(np.float32),
    ],
    ids=["margins", "huge margins", "ratings", "verdicts", "inverted", "two columns"],
)
def test_scores_of_any_kind_with_groups(form):
    scores, names = form(SCORES), np.array(["fine", "abusive"])[LABELS]
    q = sq.LearnedShift().fit(scores[AT], names[AT], scores, **KEYS)
    share, low, high = table(q, scores, GROUPS)[..., q.classes_.tolist().index("abusive")]
    truth = LABELS.reshape(6, -1).mean(axis=1)
    assert np.abs(share - truth).mean() < 0.03
    assert ((low < truth) & (truth < high)).all()


@pytest.mark.parametrize("library", [pd, pl])
def test_named_keys_in_another_order_are_refused(library):
    keys = library.DataFrame({"site": GROUPS % 2, "week": GROUPS // 2})
    swapped, own = keys[["week", "site"]], {"site": GROUPS[AT] % 2, "week": GROUPS[AT] // 2}
    q = sq.LearnedShift().fit(*SAMPLE, SCORES, sample_groups=own, base_groups=keys)
    for call in (
        lambda: table(q, SCORES, swapped),
        lambda: q.select_next(SCORES, swapped, 10, labeled=AT),
        lambda: q.fit(*SAMPLE, SCORES, sample_groups=own, base_groups=swapped),
    ):
        with pytest.raises(ValueError, match=r"\['site', 'week'\]. Pass them in that order"):
            call()


def test_series_in_another_order_are_refused():
    base, groups = pd.Series(SCORES), pd.Series(GROUPS)
    for name, own, every in (
        ("sample", groups[AT[::-1]], groups),
        ("base", groups[AT], groups[::-1]),
    ):
        with pytest.raises(ValueError, match=f"{name}_groups have the same index"):
            sq.LearnedShift().fit(base[AT], LABELS[AT], base, sample_groups=own, base_groups=every)


def test_target_rows_in_any_order_and_a_clone_give_the_same_result():
    q, order = fit_keys(np.arange(6)), np.random.default_rng(0).permutation(len(SCORES))
    again = sklearn.clone(q).fit(*SAMPLE, SCORES[order], **KEYS | {"base_groups": GROUPS[order]})
    assert table(again, SCORES[order], GROUPS[order]) == pytest.approx(table(q, SCORES, GROUPS))


def test_a_dask_data_frame_with_crossed_keys():
    frame = pd.DataFrame({"score": SCORES, "site": GROUPS % 2, "week": GROUPS // 2})
    keys, results = ["site", "week"], []
    for each in (frame, pytest.importorskip("dask.dataframe").from_pandas(frame, npartitions=3)):
        groups = {"sample_groups": frame.loc[AT, keys], "base_groups": each[keys]}
        q = sq.LearnedShift().fit(*SAMPLE, each["score"], **groups)
        results.append(table(q, each["score"], each[keys]))
    assert results[1] == pytest.approx(results[0], abs=1e-5)


def test_a_pipeline_transforms_the_base_and_a_search_slices_only_the_samples_groups():
    routed = {f"learnedshift__{name}": value for name, value in KEYS.items()}
    pipeline = make_pipeline(FunctionTransformer(np.sqrt), sq.LearnedShift())
    search = GridSearchCV(pipeline, {"learnedshift__time": [None]}, cv=2, error_score="raise")
    search.fit(SAMPLE[0] ** 2, SAMPLE[1], learnedshift__base_scores=SCORES**2, **routed)
    expected = table(fit_keys(np.arange(6)), SCORES, GROUPS)
    assert table(search, SCORES**2, GROUPS) == pytest.approx(expected, abs=1e-6)
