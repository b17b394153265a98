"""The two papers' experiments, and the first one's workflow on real scores.

python -m benchmarks.papers [TABLES] [--repeats 1000]

Without a folder of tables, only the simulations run.
"""

import argparse
import warnings
from pathlib import Path
from time import perf_counter

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

import skquant as sq
from benchmarks.common import draw_bag, load_table, print_table
from skquant.datasets import SCENARIOS, make_scenario

# Wu and Resnick (2024), in percent, in the order of SCENARIOS.
PUBLISHED = {
    "base, Platt": (20.40, 19.71, 24.14, 31.25),
    "base, raw mean": (39.68, 35.36, 39.41, 39.45),
    "base, truth": (20.00, 20.00, 23.13, 31.22),
    "target, mixture of 10 bins": (60.21, 60.51, 63.11, 97.97),
    "target, Platt count": (52.63, 23.91, 58.16, 33.32),
    "target, truth": (60.00, 60.00, 59.72, 33.38),
}
BY_ASSUMPTION = {
    "curve": [sq.CalibratedCount()],
    "densities": [
        sq.AdjustedCount(),
        sq.ProbabilisticAdjustedCount(),
        sq.MixtureModel(),
        sq.MedianSweep(),
        sq.MaximumLikelihood(),
    ],
}


def up_to_200_a_decile(scores, rng):
    deciles = np.minimum(scores * 10, 9).astype(int)
    return np.concatenate([rng.permutation(np.flatnonzero(deciles == d))[:200] for d in range(10)])


def one_repeat(name, seed):
    """The paper's columns, then each default technique's base and target share."""
    warnings.simplefilter("ignore", sq.PrevalenceWarning)
    rng = np.random.default_rng(seed)
    data = make_scenario(name, random_state=rng)
    rows, target = up_to_200_a_decile(data.base_scores, rng), data.target_scores
    sample = data.base_scores[rows], data.base_labels[rows], data.base_scores
    platt = sq.CalibratedCount("platt").fit(*sample)
    shares = [
        platt.base_prevalence_,
        sq.ProbabilisticCount().fit(*sample).base_prevalence_,
        data.base_prevalence,
        sq.MixtureModel(calibration="binning").fit(*sample).predict_prevalence(target),
        platt.predict_prevalence(target),
        data.target_prevalence,
    ]
    for q in BY_ASSUMPTION[data.assumption]:
        shares += [q.fit(*sample).base_prevalence_, q.predict_prevalence(target)]
    return 100 * np.array(shares)[:, 1]


def spread(values):
    low, high = np.quantile(values, [0.025, 0.975])
    return f"{values.mean():.2f}" + (f" [{low:.1f}, {high:.1f}]" if np.ptp(values) else "")


def first_paper(repeats, seed, n_jobs):
    runs = [
        np.array(
            Parallel(n_jobs)(delayed(one_repeat)(name, [seed, k, r]) for r in range(repeats))
        ).T
        for k, name in enumerate(SCENARIOS)
    ]
    rows = [
        [title, *(f"{spread(run[row])} ({p:.2f})" for run, p in zip(runs, values, strict=True))]
        for row, (title, values) in enumerate(PUBLISHED.items())
    ]
    print_table(["mean [middle 95%] (published)", *SCENARIOS], rows[:3])
    print_table(["mean [middle 95%] (published)", *SCENARIOS], rows[3:])
    rows = []
    for name, run in zip(SCENARIOS, runs, strict=True):
        errors = run[6:].reshape(-1, 2, repeats) - run[[2, 5]]
        techniques = BY_ASSUMPTION["densities" if name.startswith("intrinsic") else "curve"]
        for q, (base, target) in zip(techniques, errors, strict=True):
            rows.append(
                [name, q, f"{base.mean():+.2f}", f"{target.mean():+.2f}", f"{target.std():.2f}"]
            )
    print_table(["scenario", "technique", "base bias", "target bias", "target SD"], rows)


def second_paper(folder, repeats, rng):
    """Half of the banknotes are labeled, and bags of 500 are drawn from the other half."""
    scores, labels, _ = load_table(folder, "banknote")
    techniques = {
        "ClassifyAndCount": sq.ClassifyAndCount(),
        "3 bins (the paper)": sq.MaximumLikelihood("histogram"),
        "beta": sq.MaximumLikelihood("beta"),
        "calibrated (default)": sq.MaximumLikelihood(),
    }
    truths = (0.0, 0.1, 0.3, 0.5, 0.7, 0.9, 1.0)
    estimates = np.empty((len(truths), len(techniques), repeats))
    for repeat in range(repeats):
        labeled, rest = np.array_split(rng.permutation(len(labels)), 2)
        bags = [scores[rest[draw_bag(labels[rest], [1 - p, p], 500, rng)]] for p in truths]
        for k, q in enumerate(techniques.values()):
            q.fit(scores[labeled], labels[labeled])
            groups = np.arange(len(bags)).repeat(500)
            result = sq.estimate_by_group(q, np.concatenate(bags), groups, n_resamples=0)
            estimates[:, k, repeat] = 100 * result.prevalence[:, 1]
    rows = [[f"{p:.0%}", *map(spread, each)] for p, each in zip(truths, estimates, strict=True)]
    print_table(["true share", *techniques], rows)


def workflow(folder, rng):
    """Pick 1,000 tweets of a base, calibrate, and estimate a target with far fewer toxic ones."""
    scores, labels, _ = load_table(folder, "perspective_tweets")
    base, rest = np.array_split(rng.permutation(len(labels)), 2)
    target = rest[draw_bag(labels[rest], [0.7, 0.3], 5000, rng)]
    start = perf_counter()
    rows = base[sq.select_calibration_sample(scores[base], 1000, random_state=rng).indices]
    q = sq.MaximumLikelihood().fit(scores[rows], labels[rows], scores[base])
    result = q.predict_interval(scores[target], random_state=rng)
    print(f"{result}\nThe base has {labels[base].mean():.1%} and the target", end=" ")
    print(f"{labels[target].mean():.1%}. It took {perf_counter() - start:.3f} s.\n")


def platform_curves(folder):
    frame, at = pd.read_csv(Path(folder) / "toxicity_calibration.csv.gz"), np.arange(1, 10, 2) / 10
    rows = [
        [platform, len(own), *(f"{chance:.1%}" for chance in curve.predict_proba(at)[:, 1])]
        for platform, own in frame.groupby("group")
        for curve in [sq.calibration.AutoCalibrator().fit(own["score"], own["label"])]
    ]
    print_table(["platform", "labels", *(f"score {score}" for score in at)], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="?")
    parser.add_argument("--repeats", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=-1)
    args = parser.parse_args()
    first_paper(args.repeats, args.seed, args.jobs)
    if args.tables:
        second_paper(args.tables, args.repeats, np.random.default_rng(args.seed))
        workflow(args.tables, np.random.default_rng(args.seed))
        platform_curves(args.tables)


if __name__ == "__main__":
    main()
