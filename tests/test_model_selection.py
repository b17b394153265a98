import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import kstest
from sklearn import config_context
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, GroupKFold, StratifiedKFold, cross_validate
from sklearn.pipeline import Pipeline

import skquant as sq
from skquant.model_selection import (
    BagProtocol,
    BagScorer,
    NaturalGroups,
    ScoreShift,
    ShareGrid,
    UniformShares,
    evaluate_bags,
)

PUBLIC = [getattr(sq, name) for name in sq.__all__ if name != "BaseQuantifier"]
TECHNIQUES = [c for c in PUBLIC if isinstance(c, type) and issubclass(c, sq.BaseQuantifier)]
DATA = {
    2: sq.datasets.make_intrinsic(20_000, 0.2, positive=(7, 6), noise=0.1, random_state=0),
    3: sq.datasets.make_intrinsic_multiclass(
        20_000, [0.6, 0.3, 0.1], separation=1.5, temperature=0.5, random_state=0
    ),
}
BASE, LABELS = DATA[2]
FOLDS = StratifiedKFold(3, shuffle=True, random_state=0)
FEW = UniformShares(n_bags=10, bag_size=100)


def stratified(n_classes=2, n=600, seed=0):
    base, labels = DATA[n_classes]
    picked = sq.select_calibration_sample(base, n, method="equal", random_state=seed)
    return base[picked.indices], labels[picked.indices], base, picked.sample_weight


def bag_shares(bags, labels):
    return bags @ np.eye(labels.max() + 1)[labels] / bags.sum(axis=1)[:, None]


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(2, 4), st.integers(2, 6), st.integers(1, 3))
def test_grid_holds_every_combination_once(n_classes, n_points, n_repeats):
    labels, steps = np.arange(12) % n_classes, n_points - 1
    bags = ShareGrid(n_points, n_repeats, 7 * steps).draw(np.zeros(12), labels, random_state=0)
    every = [cell for cell in np.ndindex(*[n_points] * n_classes) if sum(cell) == steps]
    found = (bags @ np.eye(n_classes)[labels] / 7).tolist()
    assert sorted(map(tuple, found)) == sorted(every * n_repeats)


def test_uniform_shares_are_uniform_on_the_simplex():
    scores, labels = DATA[3]
    shares = bag_shares(UniformShares(1000).draw(scores, labels, random_state=0), labels)
    assert all(kstest(column, "beta", (1, 2)).pvalue > 0.01 for column in shares.T)


def test_label_shift_keeps_the_weighted_class_densities():
    weights, labels = np.array([1, 3, 0, 2, 2, 4.0]), np.repeat([0, 1], 3)
    bags = UniformShares().draw(np.zeros(6), labels, sample_weight=weights, random_state=0)
    drawn = bags.sum(axis=0).reshape(2, 3)
    expected = [[0.25, 0.75, 0], [0.25, 0.25, 0.5]]
    assert_allclose(drawn / drawn.sum(axis=1, keepdims=True), expected, atol=0.01)


def test_each_bag_is_an_independent_draw_with_replacement():
    weights, labels = np.array([1, 5, 3, 5.0]), [0, 1, 0, 1]
    bags = ShareGrid(3, 2000, 40).draw(np.zeros(4), labels, sample_weight=weights, random_state=0)
    halves = bags.toarray()[2000:4000, :2]  # two binomials of 20, with chances 1/4 and 1/2
    assert_allclose(halves.mean(axis=0), [5, 10], atol=0.1)
    assert_allclose(np.cov(halves.T), [[3.75, 0], [0, 5]], atol=0.4)


@pytest.mark.parametrize("sign", [1, -1])
def test_score_shift_moves_the_shares_and_keeps_the_curve(sign):
    ratings = np.ceil(5 * BASE)
    bags = ScoreShift(bag_size=5000).draw(sign * ratings, LABELS, random_state=0)
    curve = pd.Series(LABELS).groupby(ratings).transform("mean").to_numpy()
    shares = bag_shares(bags, LABELS)[:, 1]
    assert_allclose(shares, bags @ curve / 5000, atol=0.025)
    assert np.ptp(shares) > 0.25


class Spy(BagProtocol):
    """One bag: the held-out items with their weights."""

    def _draw(self, scores, codes, weights, groups, rng):
        return NaturalGroups()._draw(scores, codes, weights, np.zeros(len(codes)), rng)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("known", ["base", "weights", "both"])
def test_held_out_items_are_reweighted_to_the_base(n_classes, known):
    scores, labels, base, weights = stratified(n_classes, 4000)
    fit, held = next(FOLDS.split(scores, labels))
    q = sq.CalibratedCount().fit(
        *(scores[fit], labels[fit], None if known == "weights" else base),
        sample_weight=None if known == "base" else weights[fit],
    )
    truth = np.bincount(labels[held], weights[held]) / weights[held].sum()
    assert np.abs(np.bincount(labels[held]) / len(held) - truth).max() > 0.05
    for passed in (None, None if known == "base" else weights[held]):
        bags = evaluate_bags(q, scores[held], labels[held], shift=Spy(), sample_weight=passed)
        assert_allclose(bags.true[0], truth, atol=0.015)


@pytest.mark.parametrize("argument", ["sample_weight", "exposure"])
def test_weights_that_depend_on_the_label_are_recovered(argument):
    weights = np.where(LABELS[:2000], 4.0, 1.0)
    q = sq.CalibratedCount().fit(BASE[:2000], LABELS[:2000], **{argument: weights})
    held = LABELS[2000:3000]
    bags = evaluate_bags(q, BASE[2000:3000], held, shift=Spy())
    assert bags.true[0, 1] == pytest.approx(np.average(held, weights=1 + 3 * held), abs=0.01)


@pytest.mark.parametrize("technique", TECHNIQUES)
@pytest.mark.parametrize("n_classes", [2, 3])
def test_one_pass_equals_a_call_for_each_bag(technique, n_classes):
    scores, codes = (each[:600] for each in DATA[n_classes])
    labels = np.array(["z", "y", "x"])[codes]
    q = technique().fit(scores[:300], labels[:300])
    result = evaluate_bags(q, scores[300:], labels[300:], shift=FEW, random_state=0)
    bags = FEW.draw(scores[300:], labels[300:], random_state=0).toarray().astype(int)
    for counts, true, estimated in zip(bags, result.true, result.estimated, strict=True):
        rows = np.arange(300, 600).repeat(counts)
        assert_allclose(true, (labels[rows, None] == q.classes_).mean(axis=0))
        assert_allclose(estimated, q.predict_prevalence(scores[rows]), atol=1e-5)


def test_bag_numbers_are_not_taken_for_labeled_groups():
    groups = np.where(LABELS[:600], 0, 1 + np.arange(600) % 3)
    q = sq.LearnedShift().fit(BASE[:600], LABELS[:600], sample_groups=groups)
    held = BASE[600:900], LABELS[600:900]
    bags = FEW.draw(*held, random_state=0).toarray().astype(int)
    expected = [q.predict_prevalence(held[0].repeat(counts)) for counts in bags]
    result = evaluate_bags(q, *held, shift=FEW, random_state=0)
    assert_allclose(result.estimated, expected, atol=1e-5)
    own = sq.estimate_by_group(q, BASE[:600], groups, n_resamples=0)
    assert own.prevalence[0, 1] > 0.9  # the technique itself still knows its groups


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("seed", range(3))
def test_the_shift_decides_the_winner(n_classes, seed):
    scores, labels, base, _ = stratified(n_classes, 1000, seed)
    candidates = [sq.ClassifyAndCount(), sq.CalibratedCount(), sq.MaximumLikelihood()]
    scoring = {shift: BagScorer(shift, random_state=seed) for shift in ("label", "score")}
    search = GridSearchCV(
        Pipeline([("q", candidates[0])]), {"q": candidates}, scoring=scoring, cv=FOLDS, refit=False
    )
    results = search.fit(scores, labels, q__base_scores=base).cv_results_
    assert results["mean_test_label"].argmax() == 2
    assert results["mean_test_score"].argmax() == 1


def test_search_from_text_is_the_same_on_two_workers():
    rng = np.random.default_rng(0)
    words = rng.binomial(9, BASE[:1000, None], (1000, 6))
    texts = [" ".join(f"w{k}" for k in row) for row in words]
    source = sq.ScoreSource(LogisticRegression(), n_folds=2)
    pipeline = Pipeline([("tfidf", TfidfVectorizer()), ("q", sq.CalibratedCount())])
    grid = {"q": [sq.CalibratedCount(source=source), sq.MaximumLikelihood(source=source)]}
    one, two = (
        GridSearchCV(pipeline, grid, scoring=BagScorer("label"), cv=FOLDS, n_jobs=n_jobs).fit(
            texts[:600], LABELS[:600], q__base_scores=texts
        )
        for n_jobs in (1, 2)
    )
    assert_allclose(one.cv_results_["mean_test_score"], two.cv_results_["mean_test_score"])
    assert isinstance(two.best_params_["q"], sq.MaximumLikelihood)
    restored = pickle.loads(pickle.dumps(two))
    assert sq.predict_prevalence(restored, texts)[1] == pytest.approx(0.2, abs=0.05)


def test_each_fold_is_fitted_once_and_its_items_scored_once():
    calls = []

    def paid(items):
        calls.append(len(items))
        return items

    q = sq.MaximumLikelihood(source=paid)
    cross_validate(q, BASE[:300], LABELS[:300], scoring=BagScorer("label"), cv=FOLDS)
    assert calls == [200, 100] * 3


def test_weights_are_routed_to_the_scorer():
    scores, labels, _, weights = stratified()
    scorer, q = BagScorer("score"), sq.CalibratedCount()
    with config_context(enable_metadata_routing=True):
        q.set_fit_request(sample_weight=True)
        options = {"scoring": scorer, "cv": FOLDS, "params": {"sample_weight": weights}}
        result = cross_validate(q, scores, labels, **options)
    fit, held = next(FOLDS.split(scores, labels))
    q.fit(scores[fit], labels[fit], sample_weight=weights[fit])
    assert result["test_score"][0] == scorer(q, scores[held], labels[held], weights[held])


def test_several_scorers_with_weights_and_no_routing():
    scores, labels, _, weights = stratified()
    scoring = {shift: BagScorer(shift) for shift in ("label", "score")}
    search = GridSearchCV(sq.CalibratedCount(), {}, scoring=scoring, cv=FOLDS, refit="score")
    assert -0.1 < search.fit(scores, labels, sample_weight=weights).best_score_ < 0


@pytest.mark.parametrize("routing", [False, True])
def test_natural_groups(routing):
    scores, labels = pd.Series(BASE[:605]), LABELS[:605]
    months = pd.Series([f"m{k // 100}" for k in range(605)])  # the last is too small
    shift = "groups" if routing else NaturalGroups(key=lambda X: months.loc[X.index])
    options = {"params": {"groups": months}} if routing else {"groups": months}
    with config_context(enable_metadata_routing=routing):
        result = cross_validate(
            sq.ProbabilisticCount(),
            scores,
            labels,
            scoring=BagScorer(shift),
            cv=GroupKFold(2),
            **options,
        )
    errors = (scores - labels).groupby(months).mean().abs()
    assert -result["test_score"].mean() == pytest.approx(errors.iloc[:6].mean())


def test_natural_groups_keep_their_keys():
    keys = pd.DataFrame({"site": np.where(LABELS[:900], "b", "a"), "arm": np.arange(900) % 3})
    q = sq.LearnedShift().fit(BASE[:600], LABELS[:600], sample_groups=keys[:600])
    result = evaluate_bags(q, BASE[600:900], LABELS[600:900], shift="groups", groups=keys[600:])
    expected = sq.estimate_by_group(q, BASE[600:900], keys[600:], n_resamples=0)
    assert_allclose(result.estimated, expected.prevalence)
    assert_array_equal(result.true[:, 1], [0, 0, 0, 1, 1, 1])


def test_metrics_and_fixed_bags():
    q, held = sq.MaximumLikelihood().fit(BASE[:500], LABELS[:500]), (BASE[500:900], LABELS[500:900])
    bags = evaluate_bags(q, *held, shift=FEW, random_state=0)
    expected = sq.metrics.relative_absolute_error(bags.true, bags.estimated, bag_size=100).mean()
    assert BagScorer(FEW, metric="relative_absolute_error")(q, *held) == -expected
    worst = BagScorer(FEW, metric=lambda true, estimated: np.abs(true - estimated).max())
    assert worst(q, *held) == -np.abs(bags.true - bags.estimated).max()
    unseeded = BagScorer(FEW, random_state=None)
    assert unseeded(q, *held) == unseeded(q, *held)


def test_errors():
    q, held = sq.CalibratedCount().fit(BASE[:300], LABELS[:300]), (BASE[300:400], LABELS[300:400])
    with pytest.raises(TypeError, match="shift"):
        BagScorer()
    failures = {
        "shift must be one of": lambda: BagScorer("prior"),
        "metric must be one of": lambda: BagScorer("label", metric="mae"),
        "n_bags must be": lambda: UniformShares(n_bags=0),
        "over the limit": lambda: ShareGrid().draw(np.zeros(100), np.arange(100)),
        "got no groups": lambda: BagScorer("groups")(q, *held),
        "No group has min_size": lambda: BagScorer("groups")(q, *held, groups=np.arange(100)),
        "all of one class": lambda: BagScorer("label")(q, held[0], np.zeros(100)),
        "all of one predicted": lambda: BagScorer("score")(q, np.full(100, 0.5), held[1]),
        "did not see": lambda: BagScorer("label")(q, held[0], held[1] + 1),
    }
    for message, call in failures.items():
        with pytest.raises(ValueError, match=message):
            call()
