"""What the benchmarks share: tables of scores, simulated jobs, and printing results."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache
from itertools import chain
from pathlib import Path
from runpy import run_path
from time import perf_counter
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from skquant.datasets import make_intrinsic_multiclass

TWO_CLASS_TABLES = (
    "adult",
    "bank_marketing",
    "banknote",
    "electricity",
    "llmjudge_relevance",
    "perspective_tweets",
    "perspective_wiki",
    "vader_sentiment",
)
MANY_CLASS_TABLES = ("cifar10", "letter", "newsgroups20")


class Table(NamedTuple):
    scores: np.ndarray
    labels: np.ndarray
    groups: np.ndarray | None


@cache
def load_table(folder: str | Path, name: str, score: str = "score") -> Table:
    """Read NAME.csv.gz: label, score (or score_0, score_1, ...) and an optional group."""
    frame = pd.read_csv(Path(folder) / f"{name}.csv.gz")
    scores = frame[score] if score in frame else frame.filter(regex=r"^score_\d+$")
    groups = frame["group"].to_numpy(dtype=str) if "group" in frame else None
    return Table(np.ascontiguousarray(scores), frame["label"].to_numpy(), groups)


@cache
def load_peers(path: str) -> SimpleNamespace:
    """Run a file of adapters to the peers. See docs/performance.md for what it defines."""
    return SimpleNamespace(**run_path(path))


def best_time(run: Callable[[], Any], budget: float = 0.5) -> float:
    """The shortest of at least three runs, in seconds."""
    times: list[float] = []
    while len(times) < 3 or sum(times) < budget:
        start = perf_counter()
        run()
        times.append(perf_counter() - start)
    return min(times)


def print_table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Print a Markdown table."""
    for row in chain([header, ["---"] * len(header)], rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
    print()


def geometric_mean(values: Any, axis: int | None = None) -> Any:
    return np.exp(np.log(values).mean(axis=axis))


def draw_bag(labels: np.ndarray, shares: np.ndarray, size: int, rng: Any) -> np.ndarray:
    """Indices of ``size`` items, drawn with replacement from a population with these shares."""
    counts = rng.multinomial(size, shares)
    return np.concatenate(
        [rng.choice(np.flatnonzero(labels == k), n) for k, n in enumerate(counts)]
    )


@cache
def scores_and_labels(n_items, n_classes, is_target):
    rng = np.random.default_rng([n_items, n_classes, is_target])
    if n_classes > 2:
        shares = rng.dirichlet(np.full(n_classes, 2 if is_target else 50))
        return make_intrinsic_multiclass(n_items, shares, random_state=rng)
    labels = (rng.random(n_items) < (0.6 if is_target else 0.3)).astype(int)
    return np.where(labels, rng.beta(5, 2.5, n_items), rng.beta(2, 4, n_items)), labels


def job_data(n_items, n_classes=2):
    """2,000 labeled scores, and a shifted target."""
    return scores_and_labels(2000, n_classes, False), scores_and_labels(n_items, n_classes, True)[0]
