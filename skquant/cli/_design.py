"""What the labeled items stand for: their base, and their weights."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.stats import chi2

from skquant._typing import Array
from skquant.cli._cells import Cells, top_score
from skquant.cli._console import UserError, count
from skquant.cli._labeled import Labeled

# A random sample is taken for another kind once in this many runs.
_PLAINLY = 1 / 1000


@dataclass(frozen=True)
class Design:
    base: Cells | None  # None if the weighted labels stand for their base
    weights: Array | None
    summary: str  # one sentence for the terminal
    method: str  # and one for a paper


def find_design(
    labeled: Labeled, base: Cells, name: str, source: str, assume: str | None
) -> Design:
    """``base`` comes from the ``source`` "option", "target" or, if unused, "labels"."""
    if labeled.tickets:
        return _of_sheet(labeled, base, name, source)
    if source == "labels":
        summary = f"{labeled.name} is taken as a random sample of its base, as --base says."
        return Design(None, None, summary, "They were treated as a simple random sample.")
    scores = labeled.items.scores
    by_score = _score_factors(scores, base.scores, base.counts)
    if source == "target" and by_score is not None and assume != "curve":
        raise UserError(
            f"The scores in {labeled.name} are plainly not a random sample of {name}, and the "
            "file does not say how its rows were chosen. Name the data that they were chosen "
            f"from: --base {name} if it is the target, or --base {labeled.name} if they are a "
            "random sample of data that you no longer have."
        )
    if source == "target" and by_score is not None:
        summary = f"{labeled.name} is no random sample of {name}: it is taken as chosen by score."
        return Design(None, None, summary, "They were assumed to have been chosen by score alone.")
    _check_range(labeled, scores, base.scores, base.counts, name)
    weights = None
    if len(labeled.items.keys) == len(base.keys):
        keys = [key[base.codes] for key in base.keys]
        weights = _group_factors(labeled, labeled.items.keys, by_score, keys, base.counts, name)
    if source == "target" and weights is None:
        summary = (
            f"{labeled.name} does not say how its rows were chosen. It is taken as a random "
            f"sample, since it resembles {name}. Naming its source with --base narrows the result."
        )
        return Design(None, None, summary, "They were treated as a simple random sample.")
    how = "at random or by score" if by_score is None else "by score, and plainly not at random"
    summary = f"The labeled rows are taken as chosen from {name} {how}, and weighted to match it."
    method = (
        f"They were reweighted to the scores of the {base.n_rows:,} items that they were chosen "
        "from, on the assumption that selection depended on nothing but "
        f"{'the score' if weights is None else 'the score and the group'}."
    )
    return Design(base, weights, summary, method)


def _of_sheet(labeled: Labeled, base: Cells, name: str, source: str) -> Design:
    first, has_label = labeled.tickets[0], labeled.has_label
    is_base = source != "labels" and labeled.was_drawn_from(base)
    # Another classifier's scores give nothing to recognize the base by, but its size.
    is_base &= source == "option" or labeled.has_drawn_scores
    if source == "option" and not is_base:
        raise UserError(
            f"{labeled.name} was not drawn from {name}: its base had {count(first.base, 'row')} "
            f"with a mean score of {first.mean:.4g}, and this has {base.n_rows:,} with "
            f"{base.mean_top_score:.4g}. Name the right files, or leave --base out, since the "
            "sheet carries its own weights."
        )
    if not is_base and len(labeled.tickets) < 0.98 * first.drawn:
        raise UserError(
            f"{labeled.name} has only {len(labeled.tickets):,} of the {first.drawn:,} rows that "
            "were drawn, so its weights no longer stand for its base. Put the unlabeled rows "
            "back, or name the data that it was drawn from with --base."
        )
    items, everyone = labeled.items.take(has_label), np.ones(len(has_label))
    weights = np.array([ticket.weight for ticket in labeled.tickets])[has_label]
    by_score = _score_factors(items.scores, labeled.items.scores, everyone)
    if by_score is not None:
        _check_range(labeled, items.scores, labeled.items.scores, everyone, "the sheet", 0.1)
        weights = weights * by_score
        labeled.notes.append("Rows were left unlabeled by score, so the rest were reweighted.")
    by_group = _group_factors(
        labeled, items.keys, by_score, labeled.items.keys, everyone, "the whole sheet"
    )
    weights = weights if by_group is None else weights * by_group
    summary = f"The labeled rows were drawn from {name}, and are weighted by the sheet's design."
    if is_base:
        _check_range(labeled, items.scores, base.scores, base.counts, name)
    else:
        summary = (
            f"The labeled rows stand for the {count(first.base, 'item')} that they were drawn "
            "from, through the sheet's weights. Naming those with --base narrows the result."
        )
    method = (
        f"They come from a stratified random sample of {first.drawn:,} of {first.base:,} items, "
        "and were weighted by the inverse of their chance of selection."
    )
    return Design(base if is_base else None, weights, summary, method)


def _check_range(
    labeled: Labeled, scores: Array, whole: Array, counts: Array, name: str, most: float = 0.3
) -> None:
    """Refuse labels that leave much of the score range to guesswork."""
    low, high, top = top_score(scores).min(), top_score(scores).max(), top_score(whole)
    margin = 1e-6 * (high - low)
    outside = np.average((top < low - margin) | (top > high + margin), weights=counts)
    text = (
        f"The labels in {labeled.name} cover only scores from {low:.3g} to {high:.3g}, and "
        f"{outside:.0%} of {name} lies outside. Label some items there too."
    )
    if outside > max(most, 15 / len(scores)):
        raise UserError(text)
    if outside > max(0.05, 10 / len(scores)):
        labeled.notes.append(text)


def _score_factors(scores: Array, whole: Array, counts: Array) -> Array | None:
    """Weights that match ``scores`` to the whole's; None if they could be a random sample."""
    top, factors = top_score(whole), np.ones(len(scores))
    levels = [0.02, *np.arange(1, 10) / 10, 0.98]
    edges = np.unique(np.quantile(top, levels, weights=counts, method="inverted_cdf"))
    # Edges just above each value keep a rating, and its rounded copies, in one band.
    edges += 1e-6 * np.ptp(top)
    views = [(edges.searchsorted(top_score(scores)), edges.searchsorted(top))]
    if scores.ndim == 2:
        views.append((scores.argmax(axis=1), whole.argmax(axis=1)))
    found = [_factors(some, factors, every, counts) for some, every in views]
    return next((each for each in found if each is not None), None)


def _group_factors(
    labeled: Labeled,
    keys: Sequence[Array],
    start: Array | None,
    whole: Sequence[Array],
    counts: Array,
    name: str,
) -> Array | None:
    """The same for each grouping column, beyond what the weights ``start`` explain."""
    total = None
    for column, some, every in zip(labeled.own_layout.keys, keys, whole, strict=False):
        weights = np.ones(len(some)) * (1 if start is None else start)
        factors = _factors(some, weights if total is None else weights * total, every, counts)
        if factors is not None:
            total = factors if total is None else total * factors
            labeled.notes.append(
                f"The labels are spread over {column!r} unlike {name}, so they were reweighted. "
                "Groups without any labels are represented by the others."
            )
    return total


def _factors(some: Any, weights: Array, whole: Any, counts: Array) -> Array | None:
    """Each item's ratio of its level's share in the whole to that in the weighted sample."""
    levels, codes = np.unique(np.concatenate([some, whole]), return_inverse=True)
    own, others = codes[: len(some)], codes[len(some) :]
    have = np.bincount(own, weights, len(levels)) / weights.sum()
    want = np.bincount(others, counts, len(levels)) / counts.sum()
    size = weights.sum() ** 2 / (weights @ weights)
    # Levels too small to test alone are tested as one.
    pools = np.where(want * size < 2, len(levels), np.arange(len(levels)))
    seen, due = (np.bincount(pools, each * size) for each in (have, want))
    statistic = ((seen - due) ** 2 / np.maximum(due, 2)).sum()
    if chi2.sf(statistic, max(np.count_nonzero(due) - 1, 1)) > _PLAINLY:
        return None
    return np.where(want[own] > 0, want[own] / have[own], 1)
