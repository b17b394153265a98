"""How often a search picks the technique whose assumption matches the simulated shift.

Run as ``python -m benchmarks.model_selection [FOLDER] [--seeds N] [--folds N] [--repeats N]``.
Without a folder of tables, only simulated scores are used.
"""

import argparse
import warnings
from collections.abc import Iterator

import numpy as np
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, RepeatedStratifiedKFold
from sklearn.pipeline import Pipeline

import skquant as sq
from benchmarks.common import geometric_mean, load_table, print_table
from skquant.model_selection import BagScorer, ScoreShift, UniformShares

TABLES = ("adult", "llmjudge_relevance", "perspective_tweets", "perspective_wiki", "cifar10")
CANDIDATES = [
    sq.ClassifyAndCount(),
    sq.ProbabilisticCount(),
    sq.CalibratedCount(),
    sq.ProbabilisticAdjustedCount(),
    sq.MaximumLikelihood(),
]
PROTOCOLS = {"label": UniformShares(), "score": ScoreShift()}
EXPECTED = {"label": sq.MaximumLikelihood.assumption, "score": sq.CalibratedCount.assumption}


def bases(folder: str | None) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    for name in ("intrinsic-strong", "intrinsic-weak", "extrinsic-weak"):
        data = sq.datasets.make_scenario(name, random_state=0)
        yield name, data.base_scores, data.base_labels
    options = {"separation": 1.5, "temperature": 0.5, "random_state": 0}
    yield (
        "three classes",
        *sq.datasets.make_intrinsic_multiclass(20_000, [0.6, 0.3, 0.1], **options),
    )
    for name in TABLES if folder else ():
        yield name, *load_table(folder, name)[:2]


def true_errors(
    fitted: list[sq.BaseQuantifier], scores: np.ndarray, labels: np.ndarray, shift: str, seed: int
) -> np.ndarray:
    """Each technique's mean absolute error on bags from the whole base, with all its labels."""
    bags = PROTOCOLS[shift].draw(scores, labels, random_state=seed)
    truth = bags @ np.eye(labels.max() + 1)[labels] / bags.sum(axis=1)[:, None]
    drawn = bags.tocoo()
    target = sq.ScoreCounts(scores[drawn.col], drawn.data)
    results = [sq.estimate_by_group(q, target, drawn.row, n_resamples=0) for q in fitted]
    return np.array([sq.metrics.absolute_error(truth, r.prevalence).mean() for r in results])


def trial(
    scores: np.ndarray, labels: np.ndarray, seed: int, **splits: int
) -> dict[str, tuple[int, int, float]]:
    """For each shift: the winner, the truly best candidate, and the ratio of their errors."""
    picked = sq.select_calibration_sample(scores, 1000, method="equal", random_state=seed).indices
    search = GridSearchCV(
        Pipeline([("q", CANDIDATES[0])]),
        {"q": CANDIDATES},
        scoring={shift: BagScorer(each, random_state=seed) for shift, each in PROTOCOLS.items()},
        cv=RepeatedStratifiedKFold(**splits, random_state=seed),
        refit=False,
        error_score="raise",
    ).fit(scores[picked], labels[picked], q__base_scores=scores)
    fitted = [clone(q).fit(scores[picked], labels[picked], scores) for q in CANDIDATES]
    results = {}
    for shift in PROTOCOLS:
        winner = search.cv_results_[f"mean_test_{shift}"].argmax()
        errors = true_errors(fitted, scores, labels, shift, seed)
        results[shift] = winner, errors.argmin(), errors[winner] / errors.min()
    return results


def describe(results: list[tuple[int, int, float]], expected: str) -> list[str]:
    winners, best, ratios = zip(*results, strict=True)
    picked, truly = (
        sum(CANDIDATES[k].assumption == expected for k in each) for each in (winners, best)
    )
    return [str(picked), str(truly), f"{geometric_mean(ratios):.2f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?")
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--folds", type=int, default=2)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    splits = {"n_splits": options.folds, "n_repeats": options.repeats}
    warnings.simplefilter("ignore", sq.PrevalenceWarning)
    rows = []
    for name, scores, labels in bases(options.folder):
        trials = [trial(scores, labels, seed, **splits) for seed in range(options.seeds)]
        rows.append([name])
        for shift, expected in EXPECTED.items():
            rows[-1] += describe([each[shift] for each in trials], expected)
    print(f"Of {options.seeds} samples: how often the shift's own family is picked, and is best.\n")
    columns = [f"{shift}: {each}" for shift in EXPECTED for each in ("picked", "best", "excess")]
    print_table(["scores", *columns], rows)


if __name__ == "__main__":
    main()
