"""False alarms and power of the diagnostics, at the 5% level.

    python -m benchmarks.diagnostics [FOLDER] [--repeats N] [--only TEST]

Each population is a fixed set of scored, labeled items: simulated, or a table from FOLDER. Bases
and targets are drawn from it with replacement, so each null hypothesis holds exactly.
"""

import argparse
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from scipy.special import softmax
from scipy.stats import rankdata

import skquant as sq
from benchmarks.common import MANY_CLASS_TABLES, TWO_CLASS_TABLES, load_table, print_table
from skquant import diagnostics

POOL, BASE, HUGE, PERIODS = 20_000, 20_000, 50_000_000, 36
DESIGNS = list(product((100, 500, 2000), ("random", "equal"), (False, True)))


@dataclass
class Population:
    name: str
    scores: np.ndarray
    labels: np.ndarray
    other: np.ndarray | None = None  # a second classifier's scores

    def __post_init__(self) -> None:
        self.shares = np.bincount(self.labels) / len(self.labels)
        top = self.scores if self.scores.ndim == 1 else self.scores.max(axis=1)
        self.ranks = rankdata(top) / len(top)

    def thinned(self, size: int) -> "Population":
        rows = np.random.default_rng(0).permutation(len(self.labels))[:size]
        return Population(self.name, self.scores[rows], self.labels[rows])

    def label_shift(self, rng: Any, spread: float = 1.0) -> np.ndarray:
        """Each item's chance when the classes are multiplied by random factors."""
        return _to_one(np.exp(spread * rng.standard_normal(len(self.shares)))[self.labels])

    def score_shift(self, tilt: float) -> np.ndarray:
        return _to_one(np.exp(tilt * self.ranks))

    def changed(self, power: float | None = None) -> np.ndarray:
        """The scores halved, or raised to a power. Rows have their logarithms halved."""
        if self.scores.ndim == 2:
            return softmax(np.log(self.scores + 1e-6) * (power or 0.5), axis=1)
        return self.scores / 2 if power is None else self.scores**power


def _to_one(weights: np.ndarray) -> np.ndarray:
    return weights / weights.sum()


def populations(folder: str | None) -> Iterator[Population]:
    rng = np.random.default_rng(0)

    def simulated(name: str, scores: np.ndarray, labels: np.ndarray) -> Population:
        return Population(name, scores, labels, rng.normal(1.5 * labels))

    for name in sq.datasets.SCENARIOS:
        data = sq.datasets.make_scenario(name, n_base=POOL, random_state=rng)
        yield simulated(name, data.base_scores, data.base_labels)
    scores, labels = sq.datasets.make_intrinsic(POOL, 0.3, random_state=rng)
    yield simulated("ratings 1-5", np.ceil(5 * scores), labels)
    yield simulated("rare class, 1%", *sq.datasets.make_intrinsic(POOL, 0.01, random_state=rng))
    rows = sq.datasets.make_intrinsic_multiclass(POOL, [0.5, 0.3, 0.15, 0.05], random_state=rng)
    yield Population("four classes", *rows)
    for name in (*TWO_CLASS_TABLES, *MANY_CLASS_TABLES) if folder else ():
        table, other = load_table(str(folder), name), load_table(str(folder), name, "score_b")
        second = other.scores if other.scores.ndim == 1 else None
        yield Population(name, table.scores, table.labels, second)


@dataclass
class Run:
    """One base, labeled sample and fitted technique."""

    population: Population
    n_labels: int
    method: str
    is_huge: bool
    rng: Any

    def __post_init__(self) -> None:
        scores, labels = self.population.scores, self.population.labels
        n_classes = len(self.population.shares)
        # Many classes cannot be fitted without a label of each.
        self.n_labels = max(self.n_labels, 10 * n_classes)
        while True:
            self.base = self.rng.integers(len(labels), size=BASE)
            self.sample = self.pick(self.base)
            if n_classes == 2 or len(set(labels[self.sample])) == n_classes:
                break
        labeled = scores[self.sample], labels[self.sample]
        self.q = sq.CalibratedCount().fit(*labeled, scores[self.base])

    def pick(self, rows: np.ndarray) -> np.ndarray:
        scores = self.population.scores[rows]
        options: Any = {"method": self.method, "random_state": self.rng}
        return rows[sq.select_calibration_sample(scores, self.n_labels, **options).indices]

    def counts(self, chances: np.ndarray, small: int = 500, huge: int = HUGE) -> np.ndarray:
        return self.rng.multinomial(huge if self.is_huge else small, chances)

    def fit(self, scores: np.ndarray, chances: np.ndarray) -> bool:
        target = _counted(scores, self.counts(chances))
        return not diagnostics.check_fit(self.q, target).passed

    def second_sample(self, chances: np.ndarray, assumption: str) -> bool:
        scores, labels = self.population.scores, self.population.labels
        target = self.rng.choice(len(labels), 20_000 if self.is_huge else 2500, p=chances)
        rows = self.pick(target)
        result = diagnostics.check_second_sample(
            self.q, scores[rows], labels[rows], scores[target], n_resamples=20
        )
        return assumption not in result.plausible

    def two_classifiers(self, chances: np.ndarray, assumption: str) -> bool | None:
        scores, other, counts = self.population.scores, self.population.other, self.counts(chances)
        if other is None:
            return None
        result = diagnostics.check_two_classifiers(
            *(self.q, _counted(scores, counts), other[self.sample], _counted(other, counts)),
            other[self.base],
            n_resamples=400,
            random_state=self.rng,
        )
        return assumption not in result.plausible

    def series(self, chances: Callable[[int], np.ndarray], later: np.ndarray | None = None) -> bool:
        """An alarm; with ``later`` scores, an alarm within a period of where they begin."""
        scores, start = self.population.scores, self.rng.integers(6, PERIODS - 6)
        counts = [self.counts(chances(t - start), 150, HUGE // PERIODS) for t in range(PERIODS)]
        periods, rows = np.nonzero(counts)
        shown = scores[rows]
        if later is not None:
            shown[periods >= start] = later[rows[periods >= start]]
        target = sq.ScoreCounts(shown, np.array(counts)[periods, rows])
        result = diagnostics.detect_classifier_change(self.q, target, periods)
        return not result.passed and (later is None or abs(result.period - start) <= 1)


def _counted(scores: np.ndarray, counts: np.ndarray) -> sq.ScoreCounts:
    return sq.ScoreCounts(scores[counts > 0], counts[counts > 0])


def fit_cases(run: Run) -> dict[str, Any]:
    population = run.population
    shift = population.label_shift(run.rng)
    return {
        "false alarm": run.fit(population.scores, shift),
        "power: scores halved": run.fit(population.changed(), shift),
    }


def second_sample_cases(run: Run) -> dict[str, Any]:
    shift, tilt = run.population.label_shift(run.rng), run.population.score_shift(2)
    return {
        "false alarm: curve": run.second_sample(tilt, "curve"),
        "false alarm: densities": run.second_sample(shift, "densities"),
        "power: curve": run.second_sample(shift, "curve"),
        "power: densities": run.second_sample(tilt, "densities"),
    }


def two_classifier_cases(run: Run) -> dict[str, Any]:
    # Both classifiers' curves can be stable only if the shift leaves both as they were.
    same, shift = run.population.score_shift(0), run.population.label_shift(run.rng)
    return {
        "false alarm: curve": run.two_classifiers(same, "curve"),
        "false alarm: densities": run.two_classifiers(shift, "densities"),
        "power: curve": run.two_classifiers(shift, "curve"),
    }


def change_cases(run: Run) -> dict[str, Any]:
    population, rng = run.population, run.rng
    before, after = population.label_shift(rng), population.label_shift(rng)

    def drifting(t: int) -> np.ndarray:
        slow = population.score_shift(t / 24 + 0.3 * np.sin(t / 8) + 0.05 * rng.standard_normal())
        return _to_one(slow * population.label_shift(rng, 0.1))

    return {
        "false alarm: prevalence jumps": run.series(lambda t: before if t < 0 else after),
        "false alarm: slow drift": run.series(drifting),
        "power: scores halved": run.series(drifting, population.changed()),
        "power: scores to the 1.5": run.series(drifting, population.changed(1.5)),
    }


TESTS = {
    "fit": fit_cases,
    "second-sample": second_sample_cases,
    "two-classifiers": two_classifier_cases,
    "change": change_cases,
}


def print_rates(test: str, pools: list[Population], repeats: int) -> None:
    """Each case's rate by population, and then by design over all populations."""
    rng, results = np.random.default_rng(1), []
    if test == "change":  # a series lists every item of the population in every period
        pools = [pool.thinned(4000) for pool in pools]
    for population, design in product(pools, DESIGNS):
        cases = [TESTS[test](Run(population, *design, rng)) for _ in range(repeats)]
        results.append(np.array([list(each.values()) for each in cases], dtype=float).mean(axis=0))
    rates = np.reshape(results, (len(pools), len(DESIGNS), -1))
    rows = [(pool.name, rate.mean(axis=0)) for pool, rate in zip(pools, rates, strict=True)]
    names = (
        lambda n: f"{n:,} labels",
        lambda method: f"{method} sample",
        lambda is_huge: "huge target" if is_huge else "small target",
    )
    for name, levels in zip(names, zip(*DESIGNS, strict=True), strict=True):
        for level in dict.fromkeys(levels):
            chosen = rates[:, [each == level for each in levels]]
            rows.append((name(level), np.nanmean(chosen, axis=(0, 1))))
    shown = [(name, *(f"{x:.1%}" for x in row)) for name, row in rows if not np.isnan(row).any()]
    print_table([test, *cases[0]], shown)


def print_paper_scenarios(repeats: int) -> None:
    """The fit check on the paper's own targets, where stable densities hold only if intrinsic."""
    rng, rows = np.random.default_rng(2), []
    designs = list(product((100, 500, 2000), ("random", "equal")))
    for name in sq.datasets.SCENARIOS:
        alarms = np.zeros(len(designs))
        for _, (column, (n_labels, method)) in product(range(repeats), enumerate(designs)):
            data = sq.datasets.make_scenario(name, random_state=rng)
            base = data.base_scores
            at = sq.select_calibration_sample(base, n_labels, method=method, random_state=rng)
            q = sq.CalibratedCount().fit(base[at.indices], data.base_labels[at.indices], base)
            alarms[column] += not diagnostics.check_fit(q, data.target_scores).passed
        rows.append((name, *(f"{rate:.1%}" for rate in alarms / repeats)))
    print_table(["fit check alarms", *(f"{n:,} {method}" for n, method in designs)], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", help="tables of scores; by default, simulations only")
    parser.add_argument("--repeats", type=int, default=30, help="for each population and design")
    parser.add_argument("--only", choices=[*TESTS, "paper"])
    options = parser.parse_args()
    pools = list(populations(options.folder))
    for test in TESTS:
        if options.only in (None, test):
            print_rates(test, pools, options.repeats)
    if options.only in (None, "paper"):
        print_paper_scenarios(10 * options.repeats)


if __name__ == "__main__":
    main()
