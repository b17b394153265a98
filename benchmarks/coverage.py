"""Coverage and width of 95% intervals, over a well-spread subset of a large grid of jobs.

python -m benchmarks.coverage TABLES [--peers FILE] [--cells 144] [--repeats 400]
"""

import argparse
import warnings
from typing import NamedTuple

import numpy as np
from joblib import Parallel, delayed
from scipy.stats import qmc

import skquant as sq
from benchmarks.common import (
    MANY_CLASS_TABLES,
    TWO_CLASS_TABLES,
    draw_bag,
    load_peers,
    load_table,
    print_table,
)
from skquant.datasets import SCENARIOS, make_scenario

TECHNIQUES = {
    "base share": sq.CalibratedCount,
    "CalibratedCount": sq.CalibratedCount,
    "AdjustedCount": sq.AdjustedCount,
    "ProbabilisticAdjustedCount": sq.ProbabilisticAdjustedCount,
    "MixtureModel": sq.MixtureModel,
    "MedianSweep": sq.MedianSweep,
    "MaximumLikelihood": sq.MaximumLikelihood,
}
PEERS = ("quapy.boot-PACC", "ppi.mean", "ppi.label-shift")


class Cell(NamedTuple):
    data: str
    technique: str
    sampler: str
    labels: int
    target: int
    share: float
    scope: str
    weighted: bool


GRID = Cell(
    (*SCENARIOS, *TWO_CLASS_TABLES),
    (*TECHNIQUES, "CalibratedCount", "MaximumLikelihood"),
    ("random", "equal", "neyman"),
    (100, 300, 1000, 2000),
    (100, 1000, 20_000),
    (0.001, 0.02, 0.2, 0.6, 0.95),
    ("batch", "population"),
    (False, True),
)


def spread_cells(n_cells, seed):
    points = qmc.Halton(len(GRID), seed=seed).random(n_cells)
    return [
        Cell(*(levels[int(u * len(levels))] for levels, u in zip(GRID, point, strict=True)))
        for point in points
    ]


def population(folder, name):
    """A large pool of items, which the base and the targets are drawn from."""
    if name not in SCENARIOS:
        return load_table(folder, name)[:2]
    scenario = make_scenario(name, n_base=300_000, n_target=1, random_state=0)
    return scenario.base_scores, scenario.base_labels


def target_chances(scores, labels, cell):
    """Each item's chance of being in a target that keeps the technique's assumption.

    A stable curve limits the share: the scores are tilted as far toward it as they go.
    """
    if cell.technique == "base share":
        return np.full(len(labels), 1 / len(labels))
    if cell.technique != "CalibratedCount":
        return np.array([1 - cell.share, cell.share])[labels] / np.bincount(labels)[labels]
    ranks = np.sort(scores).searchsorted(scores) / len(scores)
    tilted = [np.exp(tilt * ranks) for tilt in np.linspace(-12, 12, 49)]
    best = min(tilted, key=lambda chances: abs(chances @ labels / chances.sum() - cell.share))
    return best / best.sum()


def run_cell(folder, cell, repeats, seed, peers_file):
    """Coverage and mean width for skquant and each peer, and the rate of refusals."""
    warnings.simplefilter("ignore")
    rng = np.random.default_rng(seed)
    scores, labels = population(folder, cell.data)
    chances = target_chances(scores, labels, cell)
    cumulative, results, refusals = chances.cumsum(), [], 0
    has_peers = peers_file and not cell.weighted and cell.technique != "base share"
    peers = [load_peers(peers_file).INTERVALS[name] for name in PEERS] if has_peers else []
    while len(results) < repeats:
        base = rng.integers(len(labels), size=10_000)
        views = rng.lognormal(size=len(base)) if cell.weighted else None
        picked = sq.select_calibration_sample(
            scores[base], cell.labels, method=cell.sampler, random_state=rng
        ).indices
        sample = scores[base[picked]], labels[base[picked]]
        exposure = {"base_weight": views, "exposure": views[picked]} if cell.weighted else {}
        options = {"scope": cell.scope, "random_state": rng}
        try:
            q = TECHNIQUES[cell.technique]().fit(*sample, scores[base], **exposure)
            if cell.technique == "base share":
                target, ours = base, q.base_interval(**options)
            else:
                target = cumulative.searchsorted(rng.uniform(high=cumulative[-1], size=cell.target))
                views = rng.lognormal(size=len(target)) if cell.weighted else None
                ours = q.predict_interval(scores[target], sample_weight=views, **options)
        except sq.NotIdentifiableError:
            refusals += 1
            continue
        truth = chances @ labels
        if cell.scope == "batch":
            truth = np.average(labels[target], weights=views)
        bounds = [(ours.low[1], ours.high[1])] + [(np.nan, np.nan)] * len(PEERS)
        # The peers are slow, so they get a tenth of the repeats.
        for position, peer in enumerate(peers if len(results) % 10 == 0 else [], start=1):
            bounds[position] = peer_bounds(peer, sample, scores[target])
        low, high = np.array(bounds).T
        covered = (low - 1e-12 <= truth) & (truth <= high + 1e-12)
        results.append([np.where(np.isnan(low), np.nan, covered), high - low])
    return *np.nanmean(results, axis=0), refusals / (refusals + repeats)


def peer_bounds(peer, sample, target):
    try:
        low, high = peer(*sample)(target)
        return np.clip([low[1], high[1]], 0, 1)
    except (ValueError, IndexError, np.linalg.LinAlgError):
        return np.nan, np.nan


def summary_row(name, coverage, width):
    row = [name, len(coverage), f"{coverage[:, 0].mean():.1%}", f"{coverage[:, 0].min():.1%}"]
    return [*row, f"{100 * np.median(width[:, 0]):.1f}"]


def report(cells, coverage, width, refusals, show_cells):
    if show_cells:
        rows = zip(cells, coverage[:, 0], width[:, 0], refusals, strict=True)
        rows = sorted(rows, key=lambda row: row[1])
        print_table(
            [*Cell._fields, "coverage", "width", "refused"],
            [[*cell, f"{c:.1%}", f"{100 * w:.1f}", f"{r:.0%}"] for cell, c, w, r in rows],
        )
    rows = [summary_row("all", coverage, width)]
    for field, levels in zip(Cell._fields, GRID, strict=True):
        for level in dict.fromkeys(levels):
            chosen = np.array([getattr(cell, field) == level for cell in cells])
            if chosen.any():
                rows.append(summary_row(f"{field}: {level}", coverage[chosen], width[chosen]))
    print_table(["cells", "number", "mean coverage", "lowest", "median width (points)"], rows)
    compared = ~np.isnan(coverage).any(axis=1)
    is_curve = np.array([cell.technique == "CalibratedCount" for cell in cells])
    is_random = np.array([cell.sampler == "random" for cell in cells])
    kinds = {
        "label shift, random sample": ~is_curve & is_random,
        "label shift, stratified sample": ~is_curve & ~is_random,
        "score shift": is_curve,
    }
    rows = [
        [f"{kind} ({chosen.sum()})"]
        + [
            f"{c:.1%}, {100 * w:.1f}"
            for c, w in zip(coverage[chosen].mean(0), np.median(width[chosen], 0), strict=True)
        ]
        for kind, mask in kinds.items()
        if (chosen := compared & mask).any()
    ]
    print_table(["unweighted cells: coverage, width", "skquant", *PEERS], rows)


def many_classes(folder, name, repeats, seed):
    """Coverage and width under label shift, with 1,000 labels from the default sampler."""
    rng, results = np.random.default_rng(seed), []
    scores, labels, _ = load_table(folder, name)
    for _ in range(repeats):
        base = rng.integers(len(labels), size=10_000)
        rows = base[sq.select_calibration_sample(scores[base], 1000, random_state=rng).indices]
        q = sq.MaximumLikelihood().fit(scores[rows], labels[rows], scores[base])
        shares = rng.dirichlet(np.ones(scores.shape[1]))
        target = scores[draw_bag(labels, shares, 5000, rng)]
        options = {"scope": "population", "random_state": rng}
        each, joint = (q.predict_interval(target, simultaneous=s, **options) for s in (False, True))
        hits = [(result.low <= shares) & (shares <= result.high) for result in (each, joint)]
        results.append([hits[0].mean(), np.mean(each.high - each.low), hits[1].all()])
    coverage, width, all_covered = np.mean(results, axis=0)
    return name, f"{coverage:.1%}", f"{100 * width:.1f}", f"{all_covered:.1%}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables")
    parser.add_argument("--peers")
    parser.add_argument("--cells", type=int, default=144)
    parser.add_argument("--repeats", type=int, default=400)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=-1)
    parser.add_argument("--each", action="store_true", help="print every cell too")
    args = parser.parse_args()
    cells = spread_cells(args.cells, args.seed)
    results = Parallel(args.jobs)(
        delayed(run_cell)(args.tables, cell, args.repeats, [args.seed, number], args.peers)
        for number, cell in enumerate(cells)
    )
    report(cells, *map(np.array, zip(*results, strict=True)), args.each)
    print_table(
        ["many classes", "coverage", "mean width (points)", "simultaneous coverage"],
        Parallel(args.jobs)(
            delayed(many_classes)(args.tables, name, args.repeats, args.seed)
            for name in MANY_CLASS_TABLES
        ),
    )


if __name__ == "__main__":
    main()
