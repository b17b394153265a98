"""What the labeled items stand for: their base, and their weights."""

from dataclasses import dataclass

import numpy as np

from skquant.cli._cells import Cells, top_score
from skquant.cli._console import UserError, count
from skquant.cli._labeled import Labeled
from skquant.cli._layout import Layout
from skquant.cli._matching import Margin, rake, score_margins
from skquant.cli._table import Table

_AS_RANDOM = "They were treated as a simple random sample."


@dataclass(frozen=True)
class Design:
    base: Cells | None  # None if the weighted labels stand for their base
    weights: np.ndarray | None
    summary: str  # one sentence for the terminal
    method: str  # and one for a paper


def find_design(
    labeled: Labeled, base: Cells, origin: Table, source: str, assume: str | None
) -> Design:
    """``base`` is ``origin``: from the ``source`` "option", "target" or, if unused, "labels"."""
    name, items, layout = origin.name, labeled.items, labeled.own_layout
    if labeled.tickets:
        return _of_sheet(labeled, base, name, source)
    if source == "labels":
        summary = f"{labeled.name} is taken as a random sample of its base, as --base says."
        return Design(None, None, summary, _AS_RANDOM)
    margins = list(score_margins(items.scores, base.scores, base.counts))
    for column, some, every in zip(layout.keys, items.keys, base.keys, strict=False):
        margins.append(Margin(column, some, every[base.codes], base.counts))
    if layout.weight:
        margins.append(_exposure_margin(items.exposure, origin, layout))
    weights, unlike = rake(margins, len(items.scores))
    by_score, columns = None in unlike, list(filter(None, unlike))
    if source == "target" and by_score and assume != "curve":
        raise UserError(
            f"The scores in {labeled.name} are plainly not a random sample of {name}, and the "
            "file does not say how its rows were chosen. Name the data that they were chosen "
            f"from: --base {name} if it is the target, or --base {labeled.name} if they are a "
            "random sample of data that you no longer have."
        )
    _note_reweighting(labeled, columns, name)
    if source == "option" or not by_score:
        _check_range(labeled, items.scores, base.scores, base.counts, name)
    traits = " and ".join(["score", *columns])
    # The target may not be the labels' source, so it gives them weights but is not their base.
    if source == "target" and not unlike:
        summary = (
            f"{labeled.name} does not say how its rows were chosen. It is taken as a random "
            f"sample, since it resembles {name}. Naming its source with --base narrows the result."
        )
        return Design(None, None, summary, _AS_RANDOM)
    if source == "target":
        summary = (
            f"{labeled.name} is no random sample of {name}: it is taken as chosen by {traits}."
        )
        method = f"They were assumed to have been chosen by nothing but {traits}."
        return Design(None, weights if columns else None, summary, method)
    how = f"by {traits}, and plainly not at random" if unlike else "at random or by score"
    summary = f"The labeled rows are taken as chosen from {name} {how}, and weighted to match it."
    method = (
        f"They were reweighted to match the {base.n_rows:,} items that they were chosen from, on "
        f"the assumption that selection depended on nothing but {traits}."
    )
    return Design(base, weights if columns else None, summary, method)


def _exposure_margin(exposure: np.ndarray, origin: Table, layout: Layout) -> Margin:
    """Items that were chosen for their views must not also count for them in full."""
    origin.total(
        layout.within(origin.files[0]), "floor(log2(greatest(w, 1e-30))) AS band, count(*) AS n"
    )
    found = origin.database.run("SELECT band, n FROM totals").fetchnumpy()
    bands = np.floor(np.log2(np.maximum(exposure, 1e-30)))
    return Margin(layout.weight, bands, found["band"], found["n"])


def _note_reweighting(labeled: Labeled, columns: list[str], whole: str) -> None:
    labeled.notes.extend(
        f"The labels are spread over {column!r} unlike {whole}, so they were reweighted. "
        "Values without any labels are represented by the others."
        for column in columns
    )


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
    sheet, items = labeled.items, labeled.items.take(has_label)
    everyone = np.ones(len(has_label))
    margins = list(score_margins(items.scores, sheet.scores, everyone))
    for column, key in zip(labeled.own_layout.keys, sheet.keys, strict=True):
        margins.append(Margin(column, key[has_label], key, everyone))
    weights, unlike = rake(margins, len(items.scores))
    weights *= np.array([ticket.weight for ticket in labeled.tickets])[has_label]
    if None in unlike:
        _check_range(labeled, items.scores, sheet.scores, everyone, "the sheet", 0.1)
        labeled.notes.append("Rows were left unlabeled by score, so the rest were reweighted.")
    _note_reweighting(labeled, list(filter(None, unlike)), "the whole sheet")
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
    labeled: Labeled,
    scores: np.ndarray,
    whole: np.ndarray,
    counts: np.ndarray,
    name: str,
    most: float = 0.3,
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
