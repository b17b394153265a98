"""LearnedShift against the fixed assumptions, on real groups and on simulated ones.

Run as ``python -m benchmarks.drift FOLDER``. Only ``real`` and ``plan`` read the folder.
"""

import argparse
import time
import warnings

import numpy as np
from scipy.special import expit, logit, softmax

import skquant as sq
from benchmarks.common import geometric_mean, load_table, print_table

TABLES = ("adult", "bank_marketing", "electricity", "llmjudge_relevance", "vader_sentiment")
SETTINGS = {
    "all": "Every group can get labels",
    "random": "Groups with no labels: a random quarter",
    "last": "Groups with no labels: the last quarter, in the order of the keys",
}
N_LABELS = 1000


def estimate(scores, labels, groups, picked, in_base, seed, weight=None):
    """The results of LearnedShift, a stable curve and stable densities, for every group."""
    data = scores[picked], labels[picked], scores[in_base]
    keys = {"sample_groups": groups[picked], "base_groups": groups[in_base]}
    fitted = (
        sq.LearnedShift().fit(*data, sample_weight=weight, **keys),
        sq.CalibratedCount().fit(*data, sample_weight=weight),
        sq.MaximumLikelihood().fit(*data, sample_weight=weight),
    )
    options = {"n_resamples": 400, "random_state": seed}
    return fitted[0], [sq.estimate_by_group(q, scores, groups, **options) for q in fitted]


def true_shares(labels, codes):
    counts = np.zeros((codes.max() + 1, labels.max() + 1))
    np.add.at(counts, (codes, labels), 1)
    return counts / counts.sum(axis=1, keepdims=True)


def judge(prevalence, low, high, truth):
    """Mean absolute error, coverage and width."""
    covers = (low <= truth + 1e-9) & (truth - 1e-9 <= high)
    return np.abs(prevalence - truth).mean(), covers.mean(), (high - low).mean()


def judge_all(results, truth, rows):
    return [judge(r.prevalence[rows], r.low[rows], r.high[rows], truth[rows]) for r in results]


def ppi_by_group(scores, labels, codes, picked, truth):
    """PPI++ on each group's own labels. It gets the group's mean score if it has under two."""
    from ppi_py import ppi_mean_ci, ppi_mean_pointestimate

    rows = []
    for group in range(len(truth)):
        own = picked[codes[picked] == group]
        rest = scores[np.setdiff1d(np.flatnonzero(codes == group), own)]
        data = labels[own].astype(float), scores[own], rest
        if len(own) < 2:
            rows.append([rest.mean(), 0, 1])
        else:
            rows.append(np.ravel([ppi_mean_pointestimate(*data), *ppi_mean_ci(*data, alpha=0.05)]))
    return judge(*np.clip(rows, 0, 1).T, truth[:, 1])


def real_run(table, setting, repeat, seed):
    scores, labels, groups = table
    keys, codes = np.unique(groups, return_inverse=True)
    truth, is_held = true_shares(labels, codes), np.zeros(len(keys), dtype=bool)
    if setting == "random":  # four repeats in a row hold out every group once
        order = np.random.default_rng([seed, repeat // 4]).permutation(len(keys))
        is_held[order[repeat % 4 :: 4]] = True
    elif setting == "last":
        is_held[-(len(keys) // 4) :] = True
    in_base = np.flatnonzero(~is_held[codes])
    picked = np.random.default_rng([seed, repeat, 1]).choice(in_base, N_LABELS, replace=False)
    results = estimate(scores, labels, groups, picked, in_base, repeat)[1]
    if setting != "all":
        return judge_all(results, truth, is_held)
    has_labels = np.unique(codes[picked])
    ppi = ppi_by_group(scores, labels, codes, picked, truth)
    return [*judge_all(results, truth, has_labels), ppi]


def load(arguments):
    tables = []
    for name in TABLES:
        table = load_table(arguments.folder, name, arguments.score)
        _, codes, counts = np.unique(table.groups, return_inverse=True, return_counts=True)
        tables.append([column[counts[codes] >= 100] for column in table])
    return tables


def real(arguments):
    tables = load(arguments)
    for setting, title in SETTINGS.items():
        repeats = range(arguments.repeats)
        figures = np.array(
            [np.mean([real_run(t, setting, r, arguments.seed) for r in repeats], 0) for t in tables]
        )
        overall = np.column_stack([geometric_mean(figures[..., 0], 0), figures.mean(axis=0)[:, 1:]])
        names = ["learned", "stable curve", "stable densities", "ppi-python"][: len(overall)]
        ratios = figures[:, 0, 0] / figures[:, 1:3, 0].min(axis=1)
        rows = zip(
            (*TABLES, "all"), (*figures, overall), (*ratios, geometric_mean(ratios)), strict=True
        )
        print(f"{title}\n")
        print_table(
            ["table", *names, "error ratio"],
            ([name, *map(cell, row), f"{ratio:.2f}"] for name, row, ratio in rows),
        )


def plan(arguments):
    """Half the labels at random, and the other half at random or by ``select_next``."""

    def error(scores, labels, groups, picked, weight=None):
        keys = {"sample_groups": groups[picked], "base_groups": groups, "sample_weight": weight}
        q = sq.LearnedShift().fit(scores[picked], labels[picked], scores, **keys)
        truth = true_shares(labels, np.unique(groups, return_inverse=True)[1])
        estimates = sq.estimate_by_group(q, scores, groups, n_resamples=0).prevalence
        return q, np.abs(estimates - truth).mean()

    def run(table, repeat):
        rng = np.random.default_rng([arguments.seed, repeat])
        picked = rng.choice(len(table[0]), N_LABELS, replace=False)
        first = picked[: N_LABELS // 2]
        q = error(*table, first)[0]
        more = q.select_next(table[0], table[2], len(first), labeled=first, random_state=rng)
        return error(*table, picked)[1], error(*table, more.all_indices, more.sample_weight)[1]

    errors = [
        np.mean([run(table, r) for r in range(arguments.repeats)], 0) for table in load(arguments)
    ]
    rows = zip((*TABLES, "all"), (*errors, geometric_mean(errors, 0)), strict=True)
    print_table(
        ["table", "random", "select_next", "error ratio"],
        ([name, f"{100 * a:.2f}", f"{100 * b:.2f}", f"{b / a:.2f}"] for name, (a, b) in rows),
    )


def cell(figures):
    error, coverage, width = figures
    return f"{100 * error:.2f} / {coverage:.0%} / {100 * width:.1f}"


def label_shift(rng, separation, n_classes=2, share=0.3, n_groups=24, size=2000):
    """Stable class densities: normal features with a fixed mean for each class."""
    codes = np.arange(n_groups).repeat(size)
    if n_classes == 2:
        labels = rng.random(len(codes)) < expit(logit(share) + rng.normal(0, 0.8, n_groups))[codes]
        scores = expit(rng.normal(separation * (labels - 0.5)))
        return scores, labels.astype(int), codes
    labels = (
        rng.normal(0, 0.6, (n_groups, n_classes))[codes] + gumbel(rng, codes, n_classes)
    ).argmax(1)
    features = rng.normal(separation * np.eye(n_classes)[labels])
    return softmax(features, axis=1), labels, codes


def gumbel(rng, codes, n_classes):
    return rng.gumbel(size=(len(codes), n_classes))


def score_shift(
    rng, slope, effects=0.0, slopes=0.0, level=-0.8, spread=0.6, n_groups=24, size=2000
):
    """A stable curve, unless each group gets ``effects`` on its level or ``slopes`` of its own."""
    codes = np.arange(n_groups).repeat(size)
    features = rng.normal((spread * rng.normal(size=n_groups))[codes])
    own_slopes = slope * np.exp(rng.normal(0, slopes, n_groups))
    log_odds = own_slopes[codes] * features + (level + effects + np.zeros(n_groups))[codes]
    return expit(features), (rng.random(len(codes)) < expit(log_odds)).astype(int), codes


def many_class_drift(rng, n_classes, effect, n_groups=24, size=1000):
    codes = np.arange(n_groups).repeat(size)
    features = rng.normal(rng.normal(0, 0.3, (n_groups, n_classes))[codes])
    log_odds = 2.5 * features + rng.normal(0, effect, (n_groups, n_classes))[codes]
    labels = (log_odds + gumbel(rng, codes, n_classes)).argmax(axis=1)
    return softmax(features, axis=1), labels, codes


def far_out(rng):
    """The groups without labels lie far beyond the others, and each group follows its own mix."""
    codes = np.arange(24).repeat(2000)
    centers = np.where(np.arange(24) % 4 == 3, 2.0, 0) + rng.normal(0, 0.3, 24)
    features = rng.normal(centers[codes])
    effects = rng.normal(rng.normal(0.3, 0.5), 0.3, 24) * centers + rng.normal(0, 0.2, 24)
    labels = rng.random(len(codes)) < expit(1.5 * features - 2 + effects[codes])
    return expit(features), labels.astype(int), codes


def crossed(rng):
    """Three platforms over 40 weeks: a level for each, a shared wandering, and one of its own."""
    walks = rng.normal(0, 0.15, (4, 40)).cumsum(axis=1)
    effects = rng.normal(0, 0.5, (3, 1)) + walks[0] + walks[1:] / 2
    scores, labels, codes = score_shift(rng, 2, effects.ravel(), spread=0.3, n_groups=120, size=400)
    weeks = np.datetime64("2024-01-01") + 7 * (codes % 40)
    return scores, labels, codes, np.column_stack([codes // 40, weeks.astype(object)])


EXACT = {
    "stable curve, strong classifier": (lambda rng: score_shift(rng, 3), 1),
    "stable curve, weak classifier": (lambda rng: score_shift(rng, 0.8), 1),
    "stable curve, 5 classes": (lambda rng: many_class_drift(rng, 5, 0), 1),
    "stable densities, strong classifier": (lambda rng: label_shift(rng, 2.5), 2),
    "stable densities, weak classifier": (lambda rng: label_shift(rng, 0.8), 2),
    "stable densities, 5 classes": (lambda rng: label_shift(rng, 2, 5, size=1000), 2),
}
HARD = {
    "normal effects": (lambda rng: score_shift(rng, 2, rng.normal(0, 0.5, 24)), "random"),
    "small effects": (lambda rng: score_shift(rng, 2, rng.normal(0, 0.2, 24)), "random"),
    "heavy-tailed effects": (
        lambda rng: score_shift(rng, 2, 0.3 * rng.standard_t(2, 24)),
        "random",
    ),
    "own slopes, labels by decile": (
        lambda rng: score_shift(rng, 1.5, rng.normal(0, 0.5, 24), 0.3, -2.5),
        "equal",
    ),
    "a share near 1%": (lambda rng: score_shift(rng, 1.5, rng.normal(0, 0.6, 24), 0, -6), "auto"),
    "groups of 80, mostly labeled": (
        lambda rng: score_shift(rng, 2, rng.normal(0, 0.5, 24), size=80),
        "equal",
    ),
    "new groups far out": (far_out, "random"),
    "3 platforms by 40 weeks": (crossed, "random"),
    "3 classes": (lambda rng: many_class_drift(rng, 3, 0.5), "auto"),
    "20 classes": (lambda rng: many_class_drift(rng, 20, 0.5), "random"),
}


def simulate(make, method, arguments):
    """Figures (with labels or not, techniques, 3), and the mean chance of each assumption."""
    figures, chances = [], []
    for repeat in range(arguments.repeats):
        rng = np.random.default_rng([arguments.seed, repeat])
        scores, labels, codes, *keys = make(rng)
        is_held = np.arange(codes.max() + 1) % 4 == 3
        in_base = np.flatnonzero(~is_held[codes])
        sample = sq.select_calibration_sample(
            scores[in_base], N_LABELS, method=method, random_state=rng
        )
        groups = keys[0] if keys else codes
        q, results = estimate(scores, labels, groups, in_base[sample.indices], in_base, repeat)
        truth = true_shares(labels, codes)
        figures.append([judge_all(results, truth, rows) for rows in (~is_held, is_held)])
        chances.append([q.shift_.stable_curve, q.shift_.stable_densities])
    return np.mean(figures, axis=0), np.mean(chances, axis=0)


def exact(arguments):
    def rows():
        for name, (make, matching) in EXACT.items():
            figures, chances = simulate(make, "random", arguments)
            for groups, row in zip(("some", "none"), figures, strict=True):
                cost, chance = row[0, 0] / row[matching, 0], chances[matching - 1]
                yield (
                    name,
                    groups,
                    f"{chance:.0%}",
                    cell(row[0]),
                    cell(row[matching]),
                    f"{cost:.2f}",
                )

    header = ["truth", "labels", "chance given to it", "learned", "matching", "error ratio"]
    print_table(header, rows())


def hard(arguments):
    def rows():
        for name, (make, method) in HARD.items():
            figures = simulate(make, method, arguments)[0]
            ratios = figures[:, 0, 0] / figures[:, 1:, 0].min(axis=1)
            yield name, *(f for k in (0, 1) for f in (cell(figures[k, 0]), f"{ratios[k]:.2f}"))

    print_table(["case", "some labels", "error ratio", "no labels", "error ratio"], rows())


def scale(arguments):
    def rows():
        rng = np.random.default_rng(arguments.seed)
        for n_groups, n_labels in ((250, 2500), (1000, 2500), (1000, 10_000), (4000, 40_000)):
            effects = rng.normal(0, 0.1, n_groups).cumsum() / 3 + rng.normal(0, 0.3, n_groups)
            scores, labels, codes = score_shift(rng, 2, effects, n_groups=n_groups, size=250)
            picked = rng.choice(len(codes), n_labels, replace=False)
            for kind, groups in (("ids", codes), ("dates", np.datetime64("2015-01-01") + codes)):
                start = time.process_time()
                keys = {"sample_groups": groups[picked], "base_groups": groups}
                q = sq.LearnedShift().fit(scores[picked], labels[picked], scores, **keys)
                middle = time.process_time()
                result = sq.estimate_by_group(q, scores, groups, random_state=0)
                seconds = middle - start, time.process_time() - middle
                (figures,) = judge_all([result], true_shares(labels, codes), slice(None))
                yield n_groups, n_labels, kind, *(f"{s:.2f}" for s in seconds), cell(figures)

    print_table(["groups", "labels", "keys", "fit, CPU s", "intervals, CPU s", "learned"], rows())


def main():
    parts = {part.__name__: part for part in (real, plan, exact, hard, scale)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help="holds NAME.csv.gz with label, score and group")
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--score", default="score", help="the column of scores")
    parser.add_argument("--repeats", type=int, default=40)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", sq.PrevalenceWarning)
    print("Cells: mean absolute error / coverage of 95% intervals / mean width, in points.\n")
    for name in arguments.parts:
        parts[name](arguments)


if __name__ == "__main__":
    main()
