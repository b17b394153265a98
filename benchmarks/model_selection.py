"""How often a search picks the technique whose assumption matches the simulated shift.

Run as ``python -m benchmarks.model_selection [FOLDER] [--seeds N]``. Without a folder of tables,
only simulated scores are used.
"""

import argparse
import warnings
from collections.abc import Iterator

import numpy as np
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.pipeline import Pipeline

import skquant as sq
from benchmarks.common import load_table, print_table
from skquant.model_selection import BagScorer

TABLES = ("adult", "llmjudge_relevance", "perspective_tweets", "perspective_wiki", "cifar10")
CANDIDATES = [
    sq.ClassifyAndCount(),
    sq.ProbabilisticCount(),
    sq.CalibratedCount(),
    sq.ProbabilisticAdjustedCount(),
    sq.MaximumLikelihood(),
]
EXPECTED = {"label": "stable class densities", "score": "a stable calibration curve"}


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


def winner(scores: np.ndarray, labels: np.ndarray, shift: str, seed: int) -> sq.BaseQuantifier:
    picked = sq.select_calibration_sample(scores, 1000, method="equal", random_state=seed).indices
    search = GridSearchCV(
        Pipeline([("q", CANDIDATES[0])]),
        {"q": CANDIDATES},
        scoring=BagScorer(shift, random_state=seed),
        cv=StratifiedKFold(5, shuffle=True, random_state=seed),
        refit=False,
    )
    return search.fit(scores[picked], labels[picked], q__base_scores=scores).best_params_["q"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?")
    parser.add_argument("--seeds", type=int, default=20)
    options = parser.parse_args()
    warnings.simplefilter("ignore", sq.PrevalenceWarning)
    rows = []
    for name, scores, labels in bases(options.folder):
        rows.append([name])
        for shift, expected in EXPECTED.items():
            winners = [winner(scores, labels, shift, seed) for seed in range(options.seeds)]
            others = {type(each).__name__ for each in winners if each.assumption != expected}
            n_right = sum(each.assumption == expected for each in winners)
            rest = f" (else {', '.join(sorted(others))})" if others else ""
            rows[-1].append(f"{n_right} of {options.seeds}{rest}")
    print_table(["scores", "label shift: stable densities", "score shift: stable curve"], rows)


if __name__ == "__main__":
    main()
