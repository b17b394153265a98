"""LearnedShift against the fixed assumptions, on real groups and on simulated ones.

Run as ``python -m benchmarks.drift FOLDER``. The parts ``exact``, ``hard`` and ``scale`` use
simulated groups only.
"""

import argparse
import time
import warnings
from typing import NamedTuple
from zlib import crc32

import numpy as np

import skquant as sq
from benchmarks.common import geometric_mean, load_table, print_table
from benchmarks.drift_cases import EXACT, HARD, score_shift

TABLES = ("adult", "bank_marketing", "electricity", "llmjudge_relevance", "vader_sentiment")
N_LABELS = 1000


class Design(NamedTuple):
    held_out: int = 0  # one group in this many is left out of the base, and only those are judged
    is_last: bool = False  # the last groups in the order of the keys, not random ones
    method: str = "random"
    score: str = "score"
    has_base: bool = True


SETTINGS = {"Groups with some labels": Design(), "Groups with no labels": Design(4)}
VARIANTS = {
    "default sampler, some labels": Design(method="auto"),
    "default sampler, no labels": Design(4, method="auto"),
    "equal labels by decile, some labels": Design(method="equal"),
    "second classifier, some labels": Design(score="score_b"),
    "second classifier, no labels": Design(4, score="score_b"),
    "no base scores, some labels": Design(has_base=False),
    "half the groups have no labels": Design(2),
    "the last quarter has no labels": Design(4, is_last=True),
}


def estimate(scores, labels, groups, picked, in_base, rng):
    """The results of LearnedShift, a stable curve and stable densities, for every group."""
    data, keys = [scores[picked], labels[picked]], {"sample_groups": groups[picked]}
    if in_base is not None:
        data.append(scores[in_base])
        keys["base_groups"] = groups[in_base]
    learned = sq.LearnedShift().fit(*data, **keys)
    fitted = learned, sq.CalibratedCount().fit(*data), sq.MaximumLikelihood().fit(*data)
    return learned, [sq.estimate_by_group(q, scores, groups, random_state=rng) for q in fitted]


def pick(scores, in_base, method, rng):
    sample = sq.select_calibration_sample(
        scores[in_base], N_LABELS, method=method, random_state=rng
    )
    return in_base[sample.indices]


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


def real_run(table, design, repeat, seed):
    """Figures (techniques, 3) for one draw of the labels."""
    scores, labels, groups = table
    keys, codes = np.unique(groups, return_inverse=True)
    truth, is_held = true_shares(labels, codes), np.zeros(len(keys), dtype=bool)
    if design.is_last:
        is_held[-(len(keys) // design.held_out) :] = True
    elif design.held_out:  # a round of repeats holds out every group once
        n_rounds, turn = divmod(repeat, design.held_out)
        order = np.random.default_rng([seed, n_rounds]).permutation(len(keys))
        is_held[order[turn :: design.held_out]] = True
    in_base, rng = np.flatnonzero(~is_held[codes]), np.random.default_rng([seed, repeat, 1])
    picked = pick(scores, in_base, design.method, rng)
    results = estimate(*table, picked, in_base if design.has_base else None, rng)[1]
    figures = judge_all(results, truth, is_held if design.held_out else np.unique(codes[picked]))
    if design == Design():
        figures.append(ppi_by_group(scores, labels, codes, picked, truth))
    return figures


def load(folder, score="score"):
    tables = []
    for name in TABLES:
        table = load_table(folder, name, score)
        _, codes, counts = np.unique(table.groups, return_inverse=True, return_counts=True)
        tables.append([column[counts[codes] >= 100] for column in table])
    return tables


def measure(design, arguments):
    """Figures (tables and "all", techniques, 3), and the error against the better assumption's."""
    figures = np.array(
        [
            np.mean([real_run(t, design, r, arguments.seed) for r in range(arguments.repeats)], 0)
            for t in load(arguments.folder, design.score)
        ]
    )
    overall = np.column_stack([geometric_mean(figures[..., 0], 0), figures.mean(axis=0)[:, 1:]])
    ratios = figures[:, 0, 0] / figures[:, 1:3, 0].min(axis=1)
    return np.array([*figures, overall]), [*ratios, geometric_mean(ratios)]


def real(arguments):
    for title, design in SETTINGS.items():
        figures, ratios = measure(design, arguments)
        names = ["learned", "stable curve", "stable densities", "ppi-python"][: figures.shape[1]]
        rows = zip((*TABLES, "all"), figures, ratios, strict=True)
        print(f"{title}\n")
        print_table(
            ["table", *names, "error ratio"],
            ([name, *map(cell, row), f"{ratio:.2f}"] for name, row, ratio in rows),
        )


def variants(arguments):
    def rows():
        for name, design in VARIANTS.items():
            figures, ratios = measure(design, arguments)
            yield name, cell(figures[-1, 0]), f"{figures[:, 0, 1].min():.1%}", f"{ratios[-1]:.2f}"

    print_table(["design", "learned, all tables", "lowest coverage", "error ratio"], rows())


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
        np.mean([run(table, r) for r in range(arguments.repeats)], 0)
        for table in load(arguments.folder)
    ]
    rows = zip((*TABLES, "all"), (*errors, geometric_mean(errors, 0)), strict=True)
    print_table(
        ["table", "random", "select_next", "error ratio"],
        ([name, f"{100 * a:.2f}", f"{100 * b:.2f}", f"{b / a:.2f}"] for name, (a, b) in rows),
    )


def cell(figures):
    error, coverage, width = figures
    return f"{100 * error:.2f} / {coverage:.1%} / {100 * width:.1f}"


def simulate(name, make, method, arguments):
    """Figures (with labels or not, techniques, 3), and each run's chances of the assumptions."""
    figures, chances = [], []
    for repeat in range(arguments.repeats):
        rng = np.random.default_rng([arguments.seed, repeat, crc32(name.encode())])
        scores, labels, codes, *keys = make(rng)
        is_held = np.arange(codes.max() + 1) % 4 == 3
        in_base = np.flatnonzero(~is_held[codes])
        picked = pick(scores, in_base, method, rng)
        q, results = estimate(scores, labels, keys[0] if keys else codes, picked, in_base, rng)
        truth = true_shares(labels, codes)
        figures.append([judge_all(results, truth, rows) for rows in (~is_held, is_held)])
        chances.append([q.shift_.stable_curve, q.shift_.stable_densities])
    return np.mean(figures, axis=0), np.array(chances)


def exact(arguments):
    def rows():
        for name, (make, matching) in EXACT.items():
            figures, chances = simulate(name, make, "random", arguments)
            found = f"{np.mean(chances[:, matching - 1] > 0.5):.0%}"
            for groups, row in zip(("some", "none"), figures, strict=True):
                cost = row[0, 0] / row[matching, 0]
                yield name, found, groups, cell(row[0]), cell(row[matching]), f"{cost:.2f}"

    print_table(["truth", "found", "labels", "learned", "matching", "error ratio"], rows())


def hard(arguments):
    def rows():
        for name, (make, method) in HARD.items():
            figures = simulate(name, make, method, arguments)[0]
            ratios = figures[:, 0, 0] / figures[:, 1:, 0].min(axis=1)
            yield name, *(f for k in (0, 1) for f in (cell(figures[k, 0]), f"{ratios[k]:.2f}"))

    print_table(["case", "some labels", "error ratio", "no labels", "error ratio"], rows())


def scale(arguments):
    def rows():
        rng = np.random.default_rng(arguments.seed)
        for n_groups, n_labels in ((250, 2500), (1000, 2500), (1000, 10_000), (4000, 40_000)):
            effects = rng.normal(0, 0.1, n_groups).cumsum() / 3 + rng.normal(0, 0.3, n_groups)
            scores, labels, codes = score_shift(rng, 2, effects, n_groups=n_groups, size=1000)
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
    parts = {part.__name__: part for part in (real, variants, plan, exact, hard, scale)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help="holds NAME.csv.gz with label, score, score_b and group")
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--repeats", type=int, default=40)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", sq.PrevalenceWarning)
    print("Cells: mean absolute error / coverage of 95% intervals / mean width, in points.\n")
    for name in arguments.parts:
        parts[name](arguments)


if __name__ == "__main__":
    main()
