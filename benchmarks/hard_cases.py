"""Coverage where the assumption fails, labels are missing, or the design is only partly known.

python -m benchmarks.hard_cases TABLES [--parts misfit changed designs] [--repeats 400]
"""

import argparse

import numpy as np
from scipy.special import expit, logit, softmax

import skquant as sq
from benchmarks.common import draw_bag, load_table, print_table
from benchmarks.drift import TABLES, judge, load, true_shares
from benchmarks.drift_cases import score_shift

N_LABELS = 1000
BY_SCORE = (1, 1.12, 1.4)  # sampling rates of the favored scores, relative to the others


def cell(runs):
    _, coverage, width = np.mean(runs, axis=0)
    return f"{coverage:.1%} / {100 * width:.1f}"


def judge_result(result, truth):
    return judge(result.prevalence, result.low, result.high, truth)


def misfit(args):
    """Real groups; then label shift, to groups of the same sizes and shares and to any share."""

    def run(scores, labels, groups, rng):
        rows = rng.choice(len(labels), N_LABELS, replace=False)
        q = sq.MaximumLikelihood().fit(scores[rows], labels[rows], scores)
        codes = np.unique(groups, return_inverse=True)[1]
        alike = zip(true_shares(labels, codes), np.bincount(codes), strict=True)
        targets = (
            [np.flatnonzero(codes == code) for code in range(codes.max() + 1)],
            [draw_bag(labels, shares, size, rng) for shares, size in alike],
            [draw_bag(labels, shares, 1000, rng) for shares in rng.dirichlet([1, 1], 20)],
        )
        for bags in targets:
            items, own = np.concatenate(bags), np.arange(len(bags)).repeat([*map(len, bags)])
            result = sq.estimate_by_group(q, scores[items], own, random_state=rng)
            yield judge_result(result, true_shares(labels[items], own))

    rng = np.random.default_rng(args.seed)
    tables = load(args.tables, args.score)
    runs = np.array([[[*run(*table, rng)] for _ in range(args.repeats // 10)] for table in tables])
    by_table = zip((*TABLES, "all"), (*runs, np.concatenate(runs)), strict=True)
    print_table(
        [
            "table",
            "real groups",
            "the same shares, stable densities",
            "any share, stable densities",
        ],
        ([name, *map(cell, own.swapaxes(0, 1))] for name, own in by_table),
    )


def _changed_log_odds(change):
    def apply(scores):
        if scores.ndim == 1:
            return expit(change(logit(scores.clip(1e-6, 1 - 1e-6)), 1))
        return softmax(change(np.log(scores + 1e-6), np.arange(scores.shape[1]) == 0), axis=1)

    return apply


CHANGES = {
    "none": lambda scores: scores,
    "one class's log odds up by 2": _changed_log_odds(lambda x, one: x + 2 * one),
    "one class's log odds down by 2": _changed_log_odds(lambda x, one: x - 2 * one),
    "log odds halved": _changed_log_odds(lambda x, one: x / 2),
    "log odds doubled": _changed_log_odds(lambda x, one: x * 2),
}


def changed(args):
    """A classifier that has changed since the labels were made. Targets have any share."""
    names, rng = (
        ("adult", "perspective_tweets", "vader_sentiment", "cifar10"),
        np.random.default_rng(args.seed),
    )

    def run(scores, labels, change):
        rows = rng.choice(len(labels), N_LABELS, replace=False)
        q = sq.MaximumLikelihood().fit(scores[rows], labels[rows], scores)
        bag = draw_bag(labels, rng.dirichlet(np.full(labels.max() + 1, 2)), 5000, rng)
        truth = np.bincount(labels[bag], minlength=labels.max() + 1) / len(bag)
        return judge_result(q.predict_interval(change(scores[bag]), random_state=rng), truth)

    tables = [load_table(args.tables, name)[:2] for name in names]
    print_table(
        ["change", *names],
        (
            [title, *(cell([run(*t, change) for _ in range(args.repeats // 4)]) for t in tables)]
            for title, change in CHANGES.items()
        ),
    )


def _base_share(scores, labels, chances, rng, technique=sq.CalibratedCount, has_weights=False):
    rows = rng.choice(len(labels), N_LABELS, replace=False, p=chances / chances.sum())
    weights = 1 / chances[rows] if has_weights else None
    q = technique().fit(scores[rows], labels[rows], scores, sample_weight=weights)
    if technique is sq.CalibratedCount:
        return q.base_interval(random_state=rng), np.bincount(labels) / len(labels)
    bag = draw_bag(labels, rng.dirichlet(np.full(labels.max() + 1, 5)), 5000, rng)
    return q.predict_interval(scores[bag], random_state=rng), np.bincount(labels[bag]) / len(bag)


def _uneven_groups(rate, n_groups, rng):
    """Groups whose classes are commoner than their scores show get more of the labels."""
    effects = rng.normal(0, 1, n_groups)
    scores, labels, codes = score_shift(rng, 1, effects, n_groups=n_groups, size=24_000 // n_groups)
    chances = np.where(effects > np.median(effects), rate, 1)[codes]
    rows = rng.choice(len(codes), N_LABELS, replace=False, p=chances / chances.sum())
    keys = {"sample_groups": codes[rows], "base_groups": codes}
    q = sq.LearnedShift().fit(scores[rows], labels[rows], scores, **keys)
    return q.base_interval(random_state=rng), np.bincount(labels) / len(labels)


def designs(args):
    """Designs so mildly uneven that a test would notice only about half of the time."""
    rng = np.random.default_rng(args.seed)
    (scores, labels, _), (rows, classes, _) = (
        load_table(args.tables, n) for n in ("adult", "cifar10")
    )
    is_high, is_unsure = scores > 0.5, rows.max(axis=1) < 0.99

    def by_score(rate, *options):
        return _base_share(scores, labels, np.where(is_high, rate, 1.0), rng, *options)

    def by_confidence(rate, *options):
        return _base_share(rows, classes, np.where(is_unsure, rate, 1.0), rng, *options)

    def by_label(rate):
        chances = np.where(is_high, 3.0, 1.0) * np.where(labels, rate, 1.0)
        return _base_share(scores, labels, chances, rng, has_weights=True)

    jobs = {
        "high scores oversampled: base share": (by_score, BY_SCORE),
        "the same: AdjustedCount": (lambda r: by_score(r, sq.AdjustedCount), BY_SCORE),
        "the same: MaximumLikelihood": (
            lambda r: by_score(r, sq.MaximumLikelihood),
            BY_SCORE,
        ),
        "10 classes, unsure items oversampled": (
            lambda r: by_confidence(r, sq.MaximumLikelihood),
            BY_SCORE,
        ),
        "weights by score and by class: base share": (by_label, (1, 5.3, 8)),
        "LearnedShift's base share, 4 groups": (lambda r: _uneven_groups(r, 4, rng), (1, 1.25, 2)),
        "the same, 24 groups": (lambda r: _uneven_groups(r, 24, rng), (1, 1.35, 2)),
    }
    print_table(
        ["design", "rates", "even", "mild", "stronger"],
        (
            [title, ", ".join(map(str, rates))]
            + [cell([judge_result(*job(rate)) for _ in range(args.repeats)]) for rate in rates]
            for title, (job, rates) in jobs.items()
        ),
    )


def main():
    parts = {part.__name__: part for part in (misfit, changed, designs)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables")
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--repeats", type=int, default=400)
    parser.add_argument("--score", default="score", help="the column of two-class scores")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    print("Cells: coverage of 95% intervals / mean width, in points.\n")
    for name in args.parts:
        parts[name](args)


if __name__ == "__main__":
    main()
