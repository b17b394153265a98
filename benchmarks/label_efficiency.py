"""What a label is worth against PPI++, and how near planned widths come to real ones.

Run ``python -m benchmarks.label_efficiency FOLDER``, with a folder of tables of scores.
"""

import argparse

import numpy as np
from joblib import Parallel, delayed
from ppi_py import ppi_mean_pointestimate

from benchmarks.common import (
    MANY_CLASS_TABLES,
    TWO_CLASS_TABLES,
    geometric_mean,
    load_table,
    print_table,
)
from skquant import CalibratedCount
from skquant.sampling import extend_calibration_sample, plan_sample_size, select_calibration_sample

IMBALANCED = ("adult", "bank_marketing", "perspective_tweets", "perspective_wiki")
DESIGNS = ("one wave", "one wave, weights", "two waves", "two waves, weights")
# The peer's estimate is quick, so its share of the simulation's noise can be made small.
PEER_REPEATS = 10


def peer_estimate(scores, labels, n, rng):
    """PPI++ on a random sample, with the rest of the table as its unlabeled items."""
    labeled = np.zeros(len(scores), dtype=bool)
    labeled[rng.choice(len(scores), n, replace=False)] = True
    return ppi_mean_pointestimate(labels[labeled], scores[labeled], scores[~labeled]).item()


def fit(scores, labels, sample, weighted=True):
    picked, weight = sample.indices, sample.sample_weight if weighted else None
    return CalibratedCount().fit(scores[picked], labels[picked], scores, sample_weight=weight)


def our_estimates(scores, labels, n, rng):
    """The base share under each of ``DESIGNS``."""
    one = select_calibration_sample(scores, n, random_state=rng)
    first = select_calibration_sample(scores, n // 3, random_state=rng)
    two = extend_calibration_sample(
        first, labels[first.indices], scores, n - len(first), random_state=rng
    )
    return [
        fit(scores, labels, sample, weighted).base_prevalence_[1]
        for sample in (one, two)
        for weighted in (False, True)
    ]


def label_worth(table, n, repeats, seed):
    """Return the labels used, each design's worth, and the two-wave bias in standard errors."""
    scores, labels, _ = table
    rng, n = np.random.default_rng(seed), min(n, len(scores) // 4)
    theirs = [peer_estimate(scores, labels, n, rng) for _ in range(PEER_REPEATS * repeats)]
    errors = np.array([our_estimates(scores, labels, n, rng) for _ in range(repeats)])
    errors -= labels.mean()
    worth = np.mean((np.array(theirs) - labels.mean()) ** 2) / np.mean(errors**2, axis=0)
    return n, worth, errors[:, -1].mean() / errors[:, -1].std()


def print_worth(tables, options):
    results = Parallel(options.jobs)(
        delayed(label_worth)(table, options.labels, options.repeats, options.seed)
        for table in tables.values()
    )
    rows, worth = [], {}
    for name, (n, worth[name], bias) in zip(tables, results, strict=True):
        rows.append([name, n, *(f"{value:.2f}" for value in worth[name]), f"{bias:+.2f}"])
    for title, names in (("all", tables), ("imbalanced", IMBALANCED)):
        means = geometric_mean([worth[name] for name in names], axis=0)
        rows.append([f"**geometric mean, {title}**", "", *(f"**{m:.2f}**" for m in means), ""])
    print_table(["table", "labels", *DESIGNS, "two-wave bias"], rows)


def planned_widths(table, n, repeats, seed):
    """Ask for the width that ``n`` labels give, and return each plan's real width over it."""
    scores, labels, _ = table
    rng, n = np.random.default_rng(seed), min(n, len(scores) // 4)

    def real_width(n_labels):
        sample = select_calibration_sample(scores, n_labels, random_state=rng)
        interval = fit(scores, labels, sample).base_interval(random_state=rng)
        return (interval.high - interval.low).max()

    def plan_from_pilot():
        pilot = select_calibration_sample(scores, n // 2, random_state=rng).indices
        return plan_sample_size(
            scores, wanted, pilot_scores=scores[pilot], pilot_labels=labels[pilot]
        )

    wanted = np.median([real_width(n) for _ in range(repeats)])
    blind = plan_sample_size(scores, wanted)
    with_pilot = [real_width(plan_from_pilot().n) / wanted for _ in range(repeats)]
    without = [real_width(blind.n) / wanted for _ in range(repeats)]
    return wanted, with_pilot, without


def print_plans(tables, options):
    results = Parallel(options.jobs)(
        delayed(planned_widths)(table, options.labels, options.plan_repeats, options.seed)
        for table in tables.values()
    )
    spread = "{:.2f} ({:.2f} to {:.2f})"
    rows = [
        [name, f"{wanted:.3f}", *(spread.format(*np.percentile(r, [50, 10, 90])) for r in ratios)]
        for name, (wanted, *ratios) in zip(tables, results, strict=True)
    ]
    print_table(["table", "wanted width", "with a pilot", "without"], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--labels", type=int, default=1000)
    parser.add_argument("--repeats", type=int, default=3000)
    parser.add_argument("--plan-repeats", type=int, default=40)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=1)
    options = parser.parse_args()
    tables = {name: load_table(options.folder, name) for name in TWO_CLASS_TABLES}
    print_worth(tables, options)
    tables |= {name: load_table(options.folder, name) for name in MANY_CLASS_TABLES}
    print_plans(tables, options)


if __name__ == "__main__":
    main()
