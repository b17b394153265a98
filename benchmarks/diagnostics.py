"""False alarms and power of the diagnostics, at the 5% level.

    python -m benchmarks.diagnostics [FOLDER] [--repeats N] [--only PART...] [--population NAME...]

Each population is a fixed set of scored, labeled items: simulated, or a table from FOLDER. Bases
and targets are drawn from it with replacement, so each null hypothesis holds exactly.
"""

import argparse
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax
from scipy.stats import rankdata

import skquant as sq
from benchmarks.common import MANY_CLASS_TABLES, TWO_CLASS_TABLES, load_table, print_table
from skquant import diagnostics

POOL, BASE, HUGE, PERIODS = 20_000, 20_000, 50_000_000, 36
NO_BASE = "equal, weights for a base"
DESIGNS = list(product((100, 500, 2000), ("random", "auto", "equal", NO_BASE), (False, True)))
MIN_CELL = 80  # the fewest runs for which a cell's rate is shown
FACTORS = ["population", "labels", "sample", "target"]
TESTS = ["fit", "second-sample", "two-classifiers", "change"]
PARTS = [*TESTS, "paper", "real-series"]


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
        # A series counts items of like scores together, and lists one typical item for them.
        cells = (self.ranks * 1000).astype(int)
        if self.scores.ndim == 2:
            cells = cells // 10 * len(self.shares) + self.scores.argmax(axis=1)
        _, self.typical, self.cells = np.unique(cells, return_index=True, return_inverse=True)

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
    other = softmax(rng.normal(2 * np.eye(4)[rows[1]]), axis=1)
    yield Population("four classes", *rows, other)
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
            self.sample, weights = self.pick(self.base)
            if n_classes == 2 or len(set(labels[self.sample])) == n_classes:
                break
        labeled = scores[self.sample], labels[self.sample]
        self.q = sq.CalibratedCount().fit(
            *labeled, self.whole(scores, self.base), sample_weight=weights
        )

    def pick(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """The items to label, with their weights if no base will stand in for those."""
        options: Any = {"method": self.method.partition(",")[0], "random_state": self.rng}
        picked = sq.select_calibration_sample(
            self.population.scores[rows], self.n_labels, **options
        )
        return rows[picked.indices], picked.sample_weight if self.method == NO_BASE else None

    def whole(self, scores: np.ndarray, rows: np.ndarray) -> np.ndarray | None:
        return None if self.method == NO_BASE else scores[rows]

    def counts(self, chances: np.ndarray) -> np.ndarray:
        return self.rng.multinomial(HUGE if self.is_huge else 500, chances)

    def fit(self, scores: np.ndarray, chances: np.ndarray) -> bool:
        target = _counted(scores, self.counts(chances))
        return not diagnostics.check_fit(self.q, target).passed

    def second_sample(self, chances: np.ndarray, assumption: str) -> bool:
        scores, labels = self.population.scores, self.population.labels
        target = self.rng.choice(len(labels), 20_000 if self.is_huge else 2500, p=chances)
        rows, weights = self.pick(target)
        second = scores[rows], labels[rows], self.whole(scores, target)
        result = diagnostics.check_second_sample(
            self.q, *second, sample_weight=weights, n_resamples=20
        )
        return assumption not in result.plausible

    def two(self, chances: np.ndarray, assumption: str) -> bool | None:
        scores, other = self.population.scores, self.population.other
        if other is None:
            return None
        counts = self.counts(chances)
        result = diagnostics.check_two_classifiers(
            *(self.q, _counted(scores, counts), other[self.sample], _counted(other, counts)),
            self.whole(other, self.base),
            n_resamples=400,
            random_state=self.rng,
        )
        return assumption not in result.plausible

    def series(self, chances: Callable[[int], np.ndarray], later: np.ndarray | None = None) -> bool:
        """An alarm; with ``later`` scores, an alarm within a period of where they begin."""
        scores, start = self.population.scores, self.rng.integers(6, PERIODS - 6)
        size, rows = HUGE // PERIODS if self.is_huge else 150, self.population.typical
        by_cell = [np.bincount(self.population.cells, chances(t - start)) for t in range(PERIODS)]
        counts = self.rng.multinomial(size, by_cell)
        periods, cells = np.nonzero(counts)
        rows = rows[cells]
        shown = scores[rows]
        if later is not None:
            shown[periods >= start] = later[rows[periods >= start]]
        target = sq.ScoreCounts(shown, counts[periods, cells])
        result = diagnostics.detect_classifier_change(self.q, target, periods)
        return not result.passed and (later is None or abs(result.period - start) <= 1)


def _counted(scores: np.ndarray, counts: np.ndarray) -> sq.ScoreCounts:
    return sq.ScoreCounts(scores[counts > 0], counts[counts > 0])


def cases(run: Run) -> dict[tuple[str, str], Callable[[], bool | None]]:
    """For each test and case, a function that says whether the test raised an alarm."""
    population, rng = run.population, run.rng
    shift, next_shift = population.label_shift(rng), population.label_shift(rng)
    same, tilt = population.score_shift(0), population.score_shift(2)
    halved, bent = population.changed, partial(population.changed, 1.5)

    def jumping(t: int) -> np.ndarray:
        return shift if t < 0 else next_shift

    def drifting(t: int) -> np.ndarray:
        slow = population.score_shift(t / 24 + 0.3 * np.sin(t / 8) + 0.05 * rng.standard_normal())
        return _to_one(slow * population.label_shift(rng, 0.1))

    return {
        ("fit", "false alarm"): lambda: run.fit(population.scores, shift),
        ("fit", "power: scores halved"): lambda: run.fit(halved(), shift),
        ("second-sample", "false alarm: curve"): lambda: run.second_sample(tilt, "curve"),
        ("second-sample", "false alarm: densities"): lambda: run.second_sample(shift, "densities"),
        ("second-sample", "power: curve"): lambda: run.second_sample(shift, "curve"),
        ("second-sample", "power: densities"): lambda: run.second_sample(tilt, "densities"),
        # Both classifiers' curves can be stable only if the shift leaves both as they were.
        ("two-classifiers", "false alarm: curve"): lambda: run.two(same, "curve"),
        ("two-classifiers", "false alarm: densities"): lambda: run.two(shift, "densities"),
        ("two-classifiers", "power: curve"): lambda: run.two(shift, "curve"),
        ("change", "false alarm: prevalence jumps"): lambda: run.series(jumping),
        ("change", "false alarm: slow drift"): lambda: run.series(drifting),
        ("change", "power: scores halved"): lambda: run.series(drifting, halved()),
        ("change", "power: scores to the 1.5"): lambda: run.series(drifting, bent()),
    }


def measure(pools: list[Population], tests: list[str], repeats: int) -> pd.DataFrame:
    """One row for each run of each case. Power needs fewer runs than a rate near 5%."""
    rng, rows = np.random.default_rng(1), []
    for population, design, repeat in product(pools, DESIGNS, range(repeats)):
        n_labels, method, is_huge = design
        described = (f"{n_labels:,} labels", method, "huge target" if is_huge else "small target")
        for (test, case), alarm in cases(Run(population, *design, rng)).items():
            if test in tests and (repeat % 4 == 0 or not case.startswith("power")):
                rows.append(
                    (test, case, alarm(), population.scores.ndim == 2, population.name, *described)
                )
    return pd.DataFrame(
        rows, columns=["test", "case", "alarm", "has_many_classes", *FACTORS]
    ).dropna()


def print_rates(runs: pd.DataFrame) -> None:
    """Each case's rate of alarms: over all runs, by population, and by each part of the design."""
    for test, own in runs.astype({"alarm": float}).groupby("test", sort=False):
        rates = pd.concat(
            own.pivot_table("alarm", factor, "case", sort=False) for factor in FACTORS
        )
        # An average can hide a fault that needs several conditions at once.
        cells = own.groupby(["case", "has_many_classes", "labels", "sample"])["alarm"]
        cell_rates = cells.mean()[cells.size() >= MIN_CELL].groupby("case")
        rates.loc["highest cell"], rates.loc["lowest cell"] = cell_rates.max(), cell_rates.min()
        by_case = own.groupby("case")["alarm"]
        rates.loc["all"] = by_case.mean()
        rows = [(name, *(f"{rate:.1%}" for rate in row)) for name, row in rates.iterrows()]
        print_table([str(test), *rates], [*rows, ("runs", *by_case.size()[rates.columns])])


def print_natural_series(folder: str) -> None:
    """Real periods scored by one classifier, so any change that is found is in the items."""
    rng, rows = np.random.default_rng(3), []
    for name in ("bank_marketing", "electricity"):
        scores, labels, periods = load_table(folder, name)
        found = []
        for picked in rng.integers(len(scores), size=(20, 1000)):
            q = sq.CalibratedCount().fit(scores[picked], labels[picked], scores)
            found.append(len(diagnostics.detect_classifier_change(q, scores, periods).changes))
        rows.append((name, len(np.unique(periods)), np.mean(found)))
    print_table(["real series", "periods", "changes found"], rows)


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
    parser.add_argument("--repeats", type=int, default=12, help="for each population and design")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--population", nargs="+", help="by default, all")
    options = parser.parse_args()
    pools = [p for p in populations(options.folder) if p.name in (options.population or [p.name])]
    if tests := [test for test in TESTS if test in options.only]:
        print_rates(measure(pools, tests, options.repeats))
    if "paper" in options.only:
        print_paper_scenarios(200)
    if "real-series" in options.only and options.folder:
        print_natural_series(options.folder)


if __name__ == "__main__":
    main()
