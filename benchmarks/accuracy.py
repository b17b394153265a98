"""The error of MaximumLikelihood(), untuned, against the peers' methods on real scores.

python -m benchmarks.accuracy TABLES --peers FILE [--samples 20] [--bags 25]

Each table is a population. A base of 20,000 is drawn from it, and labels are picked from the base.
Each labeled sample then meets bags of 1,000 from the population, with shares uniform on the
simplex.
"""

import argparse
import warnings

import numpy as np
from joblib import Parallel, delayed

import skquant as sq
from benchmarks.common import (
    MANY_CLASS_TABLES,
    TWO_CLASS_TABLES,
    draw_bag,
    geometric_mean,
    load_peers,
    load_table,
    print_table,
)
from skquant import metrics

BAG_SIZE = 1000
ANY_CLASSES = ("mlq.EMQ-bcts", "quapy.EMQ", "quapy.KDEyML", "quapy.PACC-exact")
TWO_CLASSES = (*ANY_CLASSES, "quapy.DyS", "mlq.DyS", "mlq.MS2", "mlq.SORD")
SETTINGS = {
    "two classes, 500 random labels": (TWO_CLASS_TABLES, 500, "random", TWO_CLASSES),
    "two classes, 500 labels over deciles": (TWO_CLASS_TABLES, 500, "equal", TWO_CLASSES),
    "many classes, 1,000 random labels": (MANY_CLASS_TABLES, 1000, "random", ANY_CLASSES),
}


def errors(args, table, n_labels, sampler, peers, seed):
    """Mean absolute and relative errors (n_methods, 2) for one labeled sample, ours first."""
    warnings.simplefilter("ignore")
    rng = np.random.default_rng([args.seed, seed, *table.encode()])
    scores, labels, _ = load_table(args.tables, table, args.score)
    n_classes, base, rows = labels.max() + 1, rng.integers(len(labels), size=20_000), []
    while np.bincount(labels[rows], minlength=n_classes).min() < 2:  # the peers need two of each
        picked = sq.select_calibration_sample(
            scores[base], n_labels, method=sampler, random_state=rng
        )
        rows = base[picked.indices]
    bags = [
        draw_bag(labels, shares, BAG_SIZE, rng)
        for shares in rng.dirichlet(np.ones(n_classes), args.bags)
    ]
    truth = np.array([np.bincount(labels[bag], minlength=n_classes) for bag in bags]) / BAG_SIZE
    ours = sq.MaximumLikelihood().fit(scores[rows], labels[rows], scores[base])
    methods = [ours.predict_prevalence]
    methods += [load_peers(args.peers).PEERS[name](scores[rows], labels[rows]) for name in peers]
    estimates = [np.array([predict(scores[bag]) for bag in bags]) for predict in methods]
    return [
        [
            np.mean(metrics.absolute_error(truth, each)),
            np.mean(metrics.relative_absolute_error(truth, each, bag_size=BAG_SIZE)),
        ]
        for each in estimates
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables")
    parser.add_argument("--peers", required=True)
    parser.add_argument("--samples", type=int, default=20)
    parser.add_argument("--bags", type=int, default=25)
    parser.add_argument("--score", default="score", help="the column of two-class scores")
    parser.add_argument("--only", default="")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=-1)
    args = parser.parse_args()
    for title, (tables, n_labels, sampler, peers) in SETTINGS.items():
        if args.only not in title:
            continue
        runs = Parallel(args.jobs)(
            delayed(errors)(args, table, n_labels, sampler, peers, seed)
            for table in tables
            for seed in range(args.samples)
        )
        by_table = np.reshape(runs, (len(tables), args.samples, -1, 2)).mean(axis=1)
        absolute, relative = geometric_mean(by_table, axis=0).T
        rows = [
            [name, *(f"{e:.4f}" for e in row)]
            for name, row in zip(tables, by_table[..., 0], strict=True)
        ]
        for name, row in (("absolute error", absolute), ("relative error", relative)):
            ours = f"{row[0]:.4f} (**{row[0] / row[1:].min():.2f}** of the best)"
            rows.append([f"{name}, geometric mean", ours, *(f"{e:.4f}" for e in row[1:])])
        print_table([title, "skquant", *peers], rows)


if __name__ == "__main__":
    main()
