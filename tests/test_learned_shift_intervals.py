"""LearnedShift's intervals under each design and option, against simulated groups' true shares."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy.special import expit, softmax

import skquant as sq

N_GROUPS, SIZE = 20, 600
GROUPS = np.arange(N_GROUPS).repeat(SIZE)


def world(seed, n_classes=2, effect=0.5):
    rng = np.random.default_rng(seed)
    features = rng.normal(rng.normal(0, 0.3, (N_GROUPS, n_classes))[GROUPS])
    effects = rng.normal(0, effect, (N_GROUPS, n_classes))[GROUPS]
    labels = (2 * features + effects + rng.gumbel(size=features.shape)).argmax(axis=1)
    scores = softmax(features, axis=1)
    return with_truth(rng, scores[:, 1] if n_classes == 2 else scores, labels)


def with_truth(rng, scores, labels):
    truth = np.eye(labels.max() + 1)[labels].reshape(N_GROUPS, SIZE, -1).mean(axis=1)
    return SimpleNamespace(rng=rng, scores=scores, labels=labels, truth=truth)


def fit(data, at, **options):
    keys = {"sample_groups": GROUPS[at], "base_groups": GROUPS}
    return sq.LearnedShift().fit(data.scores[at], data.labels[at], data.scores, **keys, **options)


def by_group(q, data, **options):
    options = {"n_resamples": 300, "random_state": data.rng} | options
    return sq.estimate_by_group(q, data.scores, GROUPS, **options)


def inside(result, truth):
    return (result.low <= truth + 1e-9) & (truth - 1e-9 <= result.high)


def test_one_sided_and_simultaneous_bounds_hold_their_level():
    rates = []
    for seed in range(15):
        data = world(seed, 4)
        q = fit(data, data.rng.choice(15 * SIZE, 900, replace=False))
        less, greater, each, together = (
            by_group(q, data, confidence_level=0.8, scope="batch", **option)
            for option in (
                {"alternative": "less"},
                {"alternative": "greater"},
                {},
                {"simultaneous": True},
            )
        )
        assert not less.low.any()
        assert greater.high.min() == 1
        rates.append([inside(r, data.truth).mean() for r in (less, greater, each)])
        rates[-1].append(inside(together, data.truth).all(axis=1).mean())
    assert np.mean(rates, axis=0) == pytest.approx(0.8, abs=0.07)


def test_labels_by_decile_when_groups_differ_only_at_low_scores():
    covered = []
    for rng in np.random.default_rng(0).spawn(15):
        features = rng.normal(-2.5, 1.5, len(GROUPS))
        effects = rng.normal(0, 1.2, N_GROUPS)[GROUPS] * expit(-4 * (features + 2))
        labels = rng.random(len(GROUPS)) < expit(0.5 * features + effects)
        data = with_truth(rng, expit(features), labels.astype(int))
        at = sq.select_calibration_sample(data.scores, 1000, method="equal", random_state=rng)
        covered.append(inside(by_group(fit(data, at.indices), data), data.truth))
    assert np.mean(covered) > 0.88


def test_scores_that_no_label_is_near_widen_the_interval():
    rng = np.random.default_rng(0)
    scores = rng.random(len(GROUPS))
    # The curve is flat where the labels are, which says nothing of the scores below.
    data = with_truth(rng, scores, (rng.random(len(GROUPS)) < 0.7 * (scores > 0.6)).astype(int))
    q = fit(data, rng.choice(np.flatnonzero(scores > 0.7), 1000, replace=False))
    result = by_group(q, data)
    assert inside(result, data.truth).all()
    flagged = q.predict_interval(scores[scores > 0.7], random_state=0)
    assert flagged.high[1] - flagged.low[1] < (result.high - result.low).mean() / 2


def test_without_a_base_a_groups_labels_still_narrow_its_interval():
    covered, widths = [], []
    for seed in range(10):
        data = world(seed)
        at = data.rng.choice(15 * SIZE, 450, replace=False)
        q = sq.LearnedShift().fit(data.scores[at], data.labels[at], sample_groups=GROUPS[at])
        result = by_group(q, data)
        covered.append(inside(result, data.truth))
        widths.append((result.high - result.low)[:, 1])
    assert np.mean(covered) > 0.9
    assert np.mean(widths, axis=0)[:15].mean() < 0.75 * np.mean(widths, axis=0)[15:].mean()


@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_bases_share_when_labels_favor_some_groups(n_classes):
    figures = []
    for seed in range(25):
        data = world(seed, n_classes, effect=0.8)
        chance = np.append([20, 20, 20], np.arange(N_GROUPS - 3) % 4 > 0)[GROUPS]
        at = data.rng.choice(len(GROUPS), 800, replace=False, p=chance / chance.sum())
        q, truth = fit(data, at), data.truth.mean(axis=0)
        result = q.base_interval(n_resamples=200, random_state=seed)
        assert np.array_equal(result.prevalence, q.base_prevalence_)
        pooled = sq.CalibratedCount().fit(data.scores[at], data.labels[at], data.scores)
        errors = [np.abs(each.base_prevalence_ - truth).mean() for each in (q, pooled)]
        figures.append([inside(result, truth).mean(), *errors])
    coverage, error, pooled_error = np.mean(figures, axis=0)
    assert coverage > 0.87
    assert error < 0.7 * pooled_error
    with pytest.raises(ValueError, match="method='auto'"):
        q.base_interval(method="percentile")


@pytest.mark.parametrize("first_rate", [0.05, 0.5])
def test_labels_that_stand_for_the_base_give_the_interval_of_their_design(first_rate):
    data, chance = world(0), np.where(GROUPS < 3, first_rate, 0.05)
    at = np.flatnonzero(data.rng.random(len(GROUPS)) < chance)
    weights = {"sample_weight": 1 / chance[at]}
    pooled = sq.CalibratedCount().fit(data.scores[at], data.labels[at], data.scores, **weights)
    own, expected = (q.base_interval(random_state=0) for q in (fit(data, at, **weights), pooled))
    assert np.array_equal([own.low, own.high], [expected.low, expected.high])


def test_too_few_groups_widen_differences_and_a_dict_of_techniques_too():
    shares = {"a": 0.05, "b": 0.9}
    base, labels = sq.datasets.make_intrinsic(3000, 0.4, noise=0.5, random_state=0)
    parts = [
        sq.datasets.make_intrinsic(5000, p, noise=0.5, random_state=1) for p in shares.values()
    ]
    scores, keys = np.concatenate([part[0] for part in parts]), np.repeat(list(shares), 5000)
    q = sq.LearnedShift().fit(base, labels)
    alone, in_dict = (
        sq.estimate_by_group(each, scores, keys, random_state=0) for each in (q, {"a": q, "b": q})
    )
    assert in_dict.low == pytest.approx(alone.low, abs=1e-6)
    assert in_dict.high == pytest.approx(alone.high, abs=1e-6)
    assert alone.replicates.sum(axis=2) == pytest.approx(1, abs=1e-6)
    gap = alone.difference("b", "a")
    for technique in (sq.CalibratedCount(), sq.MaximumLikelihood()):
        fixed = sq.estimate_by_group(technique.fit(base, labels), scores, keys, random_state=0)
        fixed_gap = fixed.difference("b", "a")
        assert inside(gap, np.array([fixed_gap.low, fixed_gap.high])).all()
        assert inside(alone, np.array([fixed.low, fixed.high])).all()


def test_a_later_period_borrows_from_the_last_ones_and_less_as_time_passes():
    rng = np.random.default_rng(0)
    features = rng.normal(size=len(GROUPS))
    labels = rng.random(len(GROUPS)) < expit(2 * features + np.linspace(-2, 2, N_GROUPS)[GROUPS])
    start, last = np.datetime64("2024-01-01"), GROUPS == N_GROUPS - 1
    at = rng.choice(np.flatnonzero(~last), 3000, replace=False)
    scores, days = expit(features), start + GROUPS
    q = sq.LearnedShift().fit(
        scores[at], labels[at], scores, sample_groups=days[at], base_groups=days
    )
    later = (start + np.array([N_GROUPS - 1, 365])).repeat(SIZE)
    result = sq.estimate_by_group(q, np.tile(scores[last], 2), later, random_state=0)
    (next_day, next_year), widths = result.prevalence[:, 1], (result.high - result.low)[:, 1]
    assert next_day == pytest.approx(labels[GROUPS == N_GROUPS - 2].mean(), abs=0.06)
    assert next_year == pytest.approx(labels.mean(), abs=0.06)
    assert widths[1] > 1.5 * widths[0]


def test_the_next_labels_cut_the_error_more_than_random_ones():
    errors = []
    for seed in range(30):
        data = world(seed)
        first = data.rng.choice(12 * SIZE, 1000, replace=False)
        plan = fit(data, first).select_next(
            data.scores, GROUPS, 300, labeled=first, random_state=seed
        )
        more = data.rng.choice(np.delete(np.arange(len(GROUPS)), first), 300, replace=False)
        both = (
            fit(data, plan.all_indices, sample_weight=plan.sample_weight),
            fit(data, np.append(first, more)),
        )
        errors.append(
            [(by_group(q, data, n_resamples=0).prevalence - data.truth) ** 2 for q in both]
        )
    planned, at_random = np.mean(errors, axis=(0, 2, 3))
    assert planned < 0.85 * at_random


def test_the_reported_spread_is_that_of_the_true_shares():
    ratios = []
    for rng in np.random.default_rng(0).spawn(8):
        features, effects = rng.normal(size=len(GROUPS)), rng.normal(0, 0.6, N_GROUPS)
        chances = expit(2 * features + effects[GROUPS])
        data = with_truth(rng, expit(features), (rng.random(len(GROUPS)) < chances).astype(int))
        q = fit(data, rng.choice(len(GROUPS), 3000, replace=False))
        assert f"about {100 * q.shift_.spread:.2g} percentage points" in q.explain()
        ratios.append(q.shift_.spread / chances.reshape(N_GROUPS, SIZE).mean(axis=1).std(ddof=1))
    assert np.mean(ratios) == pytest.approx(1, abs=0.15)
