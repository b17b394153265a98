"""Speed as a ratio to the fastest peer for the same method, on one thread, with 2,000 labels.

python -m benchmarks.speed --peers FILE [--only WORD]
"""

import argparse
import warnings
from functools import partial

import numpy as np
from mlquantify import counting
from mlquantify.meta import AggregativeBootstrap
from threadpoolctl import threadpool_limits

import skquant as sq
from benchmarks.common import best_time, job_data, load_peers, print_table

LIKELIHOOD = ("quapy.EMQ", "mlq.EMQ")
CALIBRATED = ("mlq.EMQ-bcts",)
KERNEL = ("quapy.KDEyML", "mlq.KDEyML")
MIXTURE = ("quapy.DyS", "quapy.DMy", "mlq.DyS")
SWEEP = ("mlq.MS", "mlq.MS2")
SOFT = ("quapy.PACC-exact", "quapy.SMM", "mlq.PACC", "mlq.SMM")
KDE = partial(sq.MaximumLikelihood, "kde")


def one_bag(technique, names, n_items, n_classes, peers):
    sample, target = job_data(n_items, n_classes)
    ours = partial(technique().fit(*sample).predict_prevalence, target)
    return ours, {name: partial(peers.PEERS[name](*sample), target) for name in names}


def interval(technique, names, peers):
    sample, target = job_data(20_000)
    ours = partial(technique().fit(*sample).predict_interval, target, random_state=0)
    theirs = {name: partial(peers.INTERVALS[name](*sample), target) for name in names}
    if technique is ACC:
        # mlquantify's own bootstrap, as 40 resamples of the labels x 25 of the target.
        verdicts = [(each > 0.5).astype(int) for each in (target, sample[0])]
        bootstrap = AggregativeBootstrap(counting.ACC(), 40, 25, random_state=0)
        theirs["mlq.boot-ACC"] = partial(bootstrap.aggregate, *verdicts, sample[1])
    return ours, theirs


def groups(technique, names, peers):
    sample, target = job_data(250_000)
    keys = np.arange(1000).repeat(250)
    ours = partial(sq.estimate_by_group, technique().fit(*sample), target, keys, n_resamples=0)

    def loop(predict):
        return [predict(bag) for bag in target.reshape(1000, 250)]

    return ours, {name: partial(loop, peers.PEERS[name](*sample)) for name in names}


def fit_and_bag(technique, names, peers):
    sample, target = job_data(250)
    theirs = {name: lambda name=name: peers.PEERS[name](*sample)(target) for name in names}
    return lambda: technique().fit(*sample).predict_prevalence(target), theirs


ML, PACC, ACC = sq.MaximumLikelihood, sq.ProbabilisticAdjustedCount, sq.AdjustedCount
MILLION = 1_000_000
JOBS = (
    ("likelihood, 1e6", 20, one_bag, ML, LIKELIHOOD, MILLION, 2),
    ("likelihood, 1e6, against calibrated EMQ", 20, one_bag, ML, CALIBRATED, MILLION, 2),
    ("kernel likelihood, 20,000", 100, one_bag, KDE, KERNEL, 20_000, 2),
    ("PACC, 1e6", 2, one_bag, PACC, SOFT, MILLION, 2),
    ("mixture model, 1e6", 3, one_bag, sq.MixtureModel, MIXTURE, MILLION, 2),
    ("median sweep, 1e6", 3, one_bag, sq.MedianSweep, SWEEP, MILLION, 2),
    ("interval, likelihood", 20, interval, ML, ["quapy.loop-both-EMQ"]),
    ("interval, PACC", 10, interval, PACC, ["quapy.loop-both-PACC"]),
    ("interval, ACC", 10, interval, ACC, ["quapy.loop-both-ACC"]),
    ("1,000 groups, likelihood", 15, groups, ML, LIKELIHOOD + CALIBRATED),
    ("1,000 groups, mixture model", 15, groups, sq.MixtureModel, MIXTURE),
    ("likelihood, 1e6 x 10 classes", 4, one_bag, ML, CALIBRATED, MILLION, 10),
    ("likelihood, 1e6 x 28 classes", 4, one_bag, ML, CALIBRATED, MILLION, 28),
    ("fit + bag, likelihood", 2, fit_and_bag, ML, CALIBRATED),
    ("fit + bag, kernel likelihood", 2, fit_and_bag, KDE, KERNEL),
    ("fit + bag, mixture model", 2, fit_and_bag, sq.MixtureModel, MIXTURE),
    ("fit + bag, median sweep", 2, fit_and_bag, sq.MedianSweep, SWEEP),
    ("fit + bag, MAX", 2, fit_and_bag, partial(ACC, "max"), ["mlq.MAX", "quapy.MAX"]),
    ("CC, 1e6", 1, one_bag, sq.ClassifyAndCount, ["quapy.CC", "mlq.CC"], MILLION, 2),
    ("PCC, 1e6", 1, one_bag, sq.ProbabilisticCount, ["quapy.PCC", "mlq.PCC"], MILLION, 2),
    ("ACC, 1e6", 1, one_bag, ACC, ["quapy.ACC-exact", "mlq.ACC"], MILLION, 2),
)


def rows(peers, only):
    for title, goal, prepare, *arguments in JOBS:
        if only in title:
            ours, theirs = prepare(*arguments, peers)
            seconds, name = min((best_time(run), name) for name, run in theirs.items())
            own = best_time(ours)
            ratio = f"{seconds / own:.1f}" + ("" if seconds >= goal * own else " (short)")
            yield title, f"{1e3 * own:.2f}", f"{1e3 * seconds:.2f}", name, ratio, goal


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", required=True)
    parser.add_argument("--only", default="")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    header = ("job", "skquant (ms)", "peer (ms)", "fastest peer", "ratio", "goal")
    with threadpool_limits(1):
        print_table(header, rows(load_peers(args.peers), args.only))


if __name__ == "__main__":
    main()
