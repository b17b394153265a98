"""What LearnedShift learns, on simulated groups whose truth is known."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit, softmax
from scipy.stats import beta

import skquant as sq


def drifting(rng, effects, size=500, centers=0.0, slopes=2.0):
    groups = np.arange(len(effects)).repeat(size)
    centers, slopes = (np.broadcast_to(each, len(effects))[groups] for each in (centers, slopes))
    features = rng.normal(centers)
    labels = rng.random(len(groups)) < expit(slopes * features - 1 + np.asarray(effects)[groups])
    return expit(features), labels.astype(int), groups


def label_shift(rng, shares, separation, size=2000):
    groups = np.arange(len(shares)).repeat(size)
    labels = (rng.random(len(groups)) < shares[groups]).astype(int)
    return expit(rng.normal(separation * (labels - 0.5))), labels, groups


def fit(scores, labels, groups, at, q=None, **options):
    sample_groups = getattr(groups, "iloc", groups)[at]
    return (q or sq.LearnedShift()).fit(
        scores[at], labels[at], scores, sample_groups=sample_groups, base_groups=groups, **options
    )


def shares(labels, groups, weights=1.0):
    return np.bincount(groups, labels * weights) / np.bincount(groups, weights + 0 * labels)


def error(q, scores, keys, truth, rows=slice(None), **options):
    result = sq.estimate_by_group(q, scores, keys, n_resamples=0, **options)
    return np.abs(result.prevalence[:, 1] - truth)[rows].mean()


def covers(result, truth):
    return (result.low[:, 1] <= truth + 1e-9) & (truth - 1e-9 <= result.high[:, 1])


def test_finds_a_stable_curve():
    rng = np.random.default_rng(0)
    scores, labels, groups = drifting(rng, np.zeros(20), 2000, np.linspace(-1, 1, 20))
    q = fit(scores, labels, groups, rng.choice(len(groups), 3000, replace=False))
    assert q.shift_.stable_curve > 0.5
    assert abs(q.shift_.position) < 0.1
    assert "mean the same in every group" in q.explain()
    assert error(q, scores, groups, shares(labels, groups)) < 0.015


@pytest.mark.parametrize("separation", [0.8, 2.0])
def test_finds_stable_densities(separation):
    figures = []
    for rng in np.random.default_rng(0).spawn(12):
        scores, labels, groups = label_shift(rng, np.linspace(0.1, 0.7, 20), separation)
        at = rng.choice(len(groups), 3000, replace=False)
        q = fit(scores, labels, groups, at)
        matching = sq.MaximumLikelihood().fit(scores[at], labels[at], scores)
        new, truth, _ = label_shift(rng, np.array([0.8]), separation, 20_000)
        errors = [abs(each.predict_prevalence(new)[1] - truth.mean()) for each in (q, matching)]
        figures.append([q.shift_.stable_densities, q.shift_.position, *errors])
    chance, position, own_error, matching_error = np.mean(figures, axis=0)
    assert chance > 0.7
    assert position == pytest.approx(1, abs=0.05)
    assert own_error < 1.3 * matching_error


def test_finds_scores_that_move_while_the_shares_stay():
    rng, centers = np.random.default_rng(0), np.linspace(-1, 1, 20)
    scores, labels, groups = drifting(rng, -2 * centers, 1000, centers)
    q = fit(scores, labels, groups, rng.choice(np.flatnonzero(groups % 2), 1500, replace=False))
    assert q.shift_.position_high < 0
    assert "Neither" in q.explain()
    assert error(q, scores, groups, shares(labels, groups), slice(0, None, 2)) < 0.03


@pytest.mark.parametrize("method", ["random", "equal"])
def test_intervals_cover_and_labels_narrow_them(method):
    covered, widths, differences = [], [], []
    for seed in range(12):
        rng = np.random.default_rng(seed)
        effects, slopes = rng.normal(0, 0.7, 30), rng.lognormal(0.6, 0.25, 30)
        scores, labels, groups = drifting(rng, effects, 500, rng.normal(-0.7, 0.4, 30), slopes)
        at = sq.select_calibration_sample(scores[:10_000], 800, method=method, random_state=rng)
        q, truth = fit(scores, labels, groups, at.indices), shares(labels, groups)
        result = sq.estimate_by_group(q, scores, groups, n_resamples=300, random_state=rng)
        covered.append(covers(result, truth))
        widths.append((result.high - result.low)[:, 1])
        for a in range(15):
            gap = result.difference(a, a + 15)
            differences.append(gap.low[1] <= truth[a] - truth[a + 15] <= gap.high[1])
    covered, widths = np.array(covered), np.array(widths)
    for each in (covered[:, :20], covered[:, 20:], differences):
        assert 0.89 < np.mean(each) < 0.995
    assert widths[:, :20].mean() < 0.7 * widths[:, 20:].mean()


def test_useless_scores_give_the_interval_of_the_labels_alone():
    hits = np.array([20, 100, 200, 330, 60, 270])
    labels, groups = (np.arange(400) < hits[:, None]).ravel(), np.arange(6).repeat(400)
    base, keys = sq.ScoreCounts([0.5] * 6, [10**6] * 6), np.arange(6)
    q = sq.LearnedShift().fit([0.5] * 2400, labels, base, sample_groups=groups, base_groups=keys)
    result = sq.estimate_by_group(q, base, keys, n_resamples=4000, random_state=0)
    jeffreys = beta(hits + 0.5, 400.5 - hits)
    assert result.low[:, 1] == pytest.approx(jeffreys.ppf(0.025), abs=0.008)
    assert result.high[:, 1] == pytest.approx(jeffreys.ppf(0.975), abs=0.008)


def test_one_outlier_among_like_groups_is_believed():
    rng = np.random.default_rng(0)
    scores, labels, groups = drifting(rng, np.append(3.0, np.zeros(59)))
    q = fit(scores, labels, groups, rng.choice(len(groups), 3600, replace=False))
    result = sq.estimate_by_group(q, scores, groups, random_state=0)
    assert covers(result, shares(labels, groups))[0]


def test_a_rare_class_keeps_its_total_and_its_upper_bounds():
    rng = np.random.default_rng(0)
    scores, labels, groups = drifting(rng, rng.normal(-4, 1, 400), 200, slopes=1.0)
    at = rng.choice(len(groups), 12_000, replace=False)
    q = fit(scores, labels, groups, at)
    result = sq.estimate_by_group(q, scores, groups, n_resamples=300, random_state=0)
    assert result.prevalence[:, 1].mean() == pytest.approx(labels[at].mean(), rel=0.08)
    assert covers(result, shares(labels, groups)).mean() > 0.93
    assert result.high[:, 1].min() > 0


def test_intervals_widen_far_from_the_scores_seen():
    rng = np.random.default_rng(0)
    scores, labels, groups = drifting(rng, rng.normal(-3, 0.3, 12), 1000, rng.normal(0, 0.2, 12))
    q = fit(scores, labels, groups, rng.choice(len(groups), 1500, replace=False))
    near, far = (q.predict_interval(expit(rng.normal(c, 1, 1000)), random_state=0) for c in (0, 2))
    assert far.high[1] - far.low[1] > 3 * (near.high[1] - near.low[1])


@pytest.mark.parametrize("is_smooth", [True, False])
def test_time_order_is_used_only_where_the_labels_show_it(is_smooth):
    rng, effects = np.random.default_rng(0), 1.2 * np.sin(np.arange(60) / 6)
    scores, labels, groups = drifting(rng, effects if is_smooth else rng.permutation(effects), 400)
    days, truth = np.datetime64("2024-01-01") + 7 * groups, shares(labels, groups)
    at = rng.choice(np.flatnonzero(groups % 4 != 2), 2000, replace=False)
    ordered = fit(scores, labels, days, at)
    unordered = fit(scores, labels, days, at, sq.LearnedShift(time=None))
    ratio = error(ordered, scores, days, truth) / error(unordered, scores, days, truth)
    assert (ordered.shift_.time_order > 0.75) == is_smooth
    assert unordered.shift_.time_order is None
    assert ratio < (0.6 if is_smooth else 1.05)


def test_crossed_keys_inform_a_pair_without_labels():
    rng = np.random.default_rng(0)
    effects = np.array([[-1.0], [0.0], [1.0]]) + rng.normal(0, 0.8, 12)
    scores, labels, groups = drifting(rng, effects.ravel(), 1000)
    keys = pd.DataFrame({"platform": groups // 12, "topic": groups % 12})
    is_held = np.arange(36) // 12 == np.arange(36) % 3
    at, truth = rng.choice(np.flatnonzero(~is_held[groups]), 4000), shares(labels, groups)
    q, flat = fit(scores, labels, keys, at), fit(scores, labels, groups, at)
    assert error(q, scores, keys, truth, is_held) < 0.4 * error(
        flat, scores, groups, truth, is_held
    )
    assert q.shift_.parts["single groups"] < 0.15
    assert "platform" in q.explain()


@pytest.mark.parametrize("n_classes", [3, 30])
def test_many_classes(n_classes):
    rng, groups = np.random.default_rng(0), np.arange(16).repeat(600)
    features = rng.normal(size=(len(groups), n_classes))
    effects = rng.normal(0, 1, (16, n_classes))[groups]
    labels = (2 * features + effects + rng.gumbel(size=features.shape)).argmax(axis=1)
    scores, at = softmax(features, axis=1), rng.choice(len(groups), 2000, replace=False)
    truth = np.eye(n_classes)[labels].reshape(16, 600, -1).mean(axis=1)
    options = {"n_resamples": 300, "random_state": 0}
    result = sq.estimate_by_group(fit(scores, labels, groups, at), scores, groups, **options)
    curve = sq.CalibratedCount().fit(scores[at], labels[at], scores)
    fixed = sq.estimate_by_group(curve, scores, groups, n_resamples=0)
    assert np.abs(result.prevalence - truth).mean() < 0.7 * np.abs(fixed.prevalence - truth).mean()
    assert ((result.low <= truth) & (truth <= result.high)).mean() > 0.9
    assert result.replicates.sum(axis=2) == pytest.approx(1, abs=1e-5)


def test_weights_undo_selection_on_something_else():
    rng = np.random.default_rng(0)
    scores, labels, groups = drifting(rng, rng.normal(0, 0.7, 8), 4000)
    chance = np.where(labels, 0.3, 0.06)
    at, truth = np.flatnonzero(rng.random(len(groups)) < chance), shares(labels, groups)
    weighted = fit(scores, labels, groups, at, sample_weight=1 / chance[at])
    assert error(weighted, scores, groups, truth) < 0.025
    assert error(fit(scores, labels, groups, at), scores, groups, truth) > 0.1


def test_shares_of_exposure():
    rng = np.random.default_rng(0)
    scores, labels, groups = drifting(rng, rng.normal(0, 0.7, 8), 4000)
    views, at = rng.gamma(3, 1 + 2 * labels), rng.choice(len(groups), 4000, replace=False)
    q = fit(scores, labels, groups, at, base_weight=views, exposure=views[at])
    assert error(q, scores, groups, shares(labels, groups, views), sample_weight=views) < 0.025


def test_copies_of_a_label_count_once():
    rng = np.random.default_rng(0)
    scores, labels, groups = drifting(rng, rng.normal(0, 1, 6), 5000)
    at, widths = rng.choice(len(groups), 300, replace=False), []
    for rows in (at, at.repeat(8)):
        q = fit(scores, labels, groups, rows, clusters=rows)
        result = sq.estimate_by_group(q, scores, groups, random_state=0)
        widths.append((result.high - result.low).mean())
    assert widths[1] == pytest.approx(widths[0], rel=0.1)


def test_a_known_key_with_other_items_keeps_its_effect():
    rng, effects = np.random.default_rng(0), np.linspace(-2, 2, 6)
    scores, labels, groups = drifting(rng, effects)
    q = fit(scores, labels, groups, np.arange(len(groups)))
    for center in (0.0, 0.7):
        later, truth, _ = drifting(rng, effects, centers=center)
        result = sq.estimate_by_group(q, later, groups, scope="batch", random_state=0)
        assert covers(result, shares(truth, groups)).all()
        assert (result.high - result.low).min() > 0.02
        assert error(q, later, groups, shares(truth, groups)) < 0.03 + 0.1 * center


def test_shared_error_cancels_in_a_difference():
    rng = np.random.default_rng(0)
    scores, labels, groups = drifting(rng, np.zeros(200), 2000)
    at = rng.choice(len(groups), 400, replace=False)
    q = fit(scores, labels, groups, at)
    result = sq.estimate_by_group(q, scores, groups, scope="batch", random_state=0)
    draws = result.replicates[:, :, 1]
    # Independent groups would leave their mean far surer than 400 labels can make it.
    chances = expit(2 * logit(scores) - 1)
    of_labels = np.sqrt(np.mean(chances * (1 - chances)) / 400)
    assert draws.mean(axis=1).std() == pytest.approx(of_labels, rel=0.15)
    gaps = [result.difference(a, a + 1).replicates[:, 1].var() for a in range(0, 200, 2)]
    own = draws.var(axis=0).mean() - draws.mean(axis=1).var()
    assert np.mean(gaps) == pytest.approx(2 * own, rel=0.03)


def test_next_labels_go_where_little_is_known():
    rng = np.random.default_rng(0)
    scores, labels, groups = drifting(rng, np.linspace(-1.5, 1.5, 6))
    at = np.append(np.arange(500), rng.choice(np.arange(500, 2500), 600, replace=False))
    q = fit(scores, labels, groups, at)
    plan = q.select_next(scores, groups, 200, labeled=at, random_state=0)
    assert len(np.unique(plan.all_indices)) == len(at) + 200
    assert plan.counts.tolist() == np.bincount(groups[plan.indices]).tolist()
    assert plan.counts[0] == 0
    assert plan.counts[5] > 100
    assert np.bincount(groups[plan.all_indices], plan.sample_weight) == pytest.approx(500)
    assert str(plan).splitlines()[1].split() == [str(plan.counts[5]), "5"]
    everything = q.select_next(scores, groups, 3000 - len(at), labeled=at, random_state=0)
    assert np.sort(everything.all_indices).tolist() == list(range(3000))
    with pytest.raises(ValueError, match="only 1,900 unlabeled"):
        q.select_next(scores, groups, 1901, labeled=at)
    with pytest.raises(ValueError, match="flatnonzero"):
        q.select_next(scores, groups, 10, labeled=groups == 0)
