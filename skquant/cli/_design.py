"""What the labeled items stand for: their base, and their weights."""

from dataclasses import dataclass

import numpy as np

from skquant.cli._cells import Cells, top_score
from skquant.cli._console import UserError, count
from skquant.cli._labeled import Labeled
from skquant.cli._layout import Layout
from skquant.cli._matching import Margin, plainly_unlike, rake, score_margins
from skquant.cli._scale import are_usual
from skquant.cli._table import Items, Table

_AS_RANDOM = "They were treated as a simple random sample."


@dataclass(frozen=True)
class Design:
    base: Cells | None  # None if the weighted labels stand for their base
    weights: np.ndarray | None
    summary: str  # one sentence for the terminal
    method: str  # and one for a paper
    # What the labels may have been chosen from, when nobody says. The intervals hold either way.
    possible_base: Cells | None = None


def find_design(
    labeled: Labeled, base: Cells, origin: Table, source: str, assume: str | None
) -> Design:
    """``base`` is ``origin``: from the ``source`` "option", "target" or, if unused, "labels"."""
    name, items, layout = origin.name, labeled.items, labeled.own_layout
    if labeled.tickets:
        return _of_sheet(labeled, base, origin, source)
    if source == "labels":
        summary = f"{labeled.name} is taken as a random sample of its base, as --base says."
        return Design(None, None, summary, _AS_RANDOM)
    margins, start = _base_margins(items, base, origin, layout), np.ones(len(items.scores))
    # The scores' factors are left to the library, which matches the labels with a base itself.
    weights = rake(margins, start)[1] if any(margin.column for margin in margins) else None
    unlike = plainly_unlike(margins, start)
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
    traits = " and ".join(["score", *(margin.column for margin in margins if margin.column)])
    if source == "option":
        how = "at random or by " + traits
        if unlike:
            how = f"by {' and '.join(['score', *columns])}, and plainly not at random"
        summary = (
            f"The labeled rows are taken as chosen from {name} {how}, and weighted to match it."
        )
        method = (
            f"They were reweighted to match the {base.n_rows:,} items that they were chosen from, "
            f"on the assumption that selection depended on nothing but {traits}."
        )
        return Design(base, weights, summary, method)
    # The target may not be the labels' source, so it gives them weights but is not their base.
    summary = (
        f"{labeled.name} does not say how its rows were chosen. The intervals hold whether it is "
        f"taken as a random sample of other data, or as chosen from {name} by {traits}. Naming "
        "its source with --base narrows the result."
    )
    method = (
        "Their source was unknown, so the intervals span those for a random sample of other data "
        f"and for a selection from these items by nothing but {traits}."
    )
    if assume == "curve":
        summary = (
            f"{labeled.name} does not say how its rows were chosen. It is taken as a random "
            f"sample, or as chosen by {traits}. Naming its source with --base narrows the result."
        )
        method = f"They were assumed to have been chosen at random, or by nothing but {traits}."
    return Design(None, weights, summary, method, possible_base=base)


def _base_margins(items: Items, base: Cells, origin: Table, layout: Layout) -> list[Margin]:
    margins = list(score_margins(items.scores, base.scores, base.counts))
    for column, some, every in zip(layout.keys, items.keys, base.keys, strict=False):
        margins.append(Margin(column, some, every[base.codes], base.counts))
    if layout.weight:
        margins.append(_exposure_margin(items.exposure, origin, layout))
    return margins


def _doublings(exposure: np.ndarray) -> np.ndarray:
    return np.floor(np.log2(np.maximum(exposure, 1e-30)))


def _exposure_margin(exposure: np.ndarray, origin: Table, layout: Layout) -> Margin:
    """Items that were chosen for their views must not also count for them in full."""
    origin.total(
        layout.within(origin.files[0]), "floor(log2(greatest(w, 1e-30))) AS band, count(*) AS n"
    )
    found = origin.database.run("SELECT band, n FROM totals").fetchnumpy()
    return Margin(layout.weight, _doublings(exposure), found["band"], found["n"])


def _note_reweighting(labeled: Labeled, columns: list[str], whole: str) -> None:
    labeled.notes.extend(
        f"The labels are spread over {column!r} unlike {whole}, so they were reweighted. "
        "Values without any labels are represented by the others."
        for column in columns
    )


def _of_sheet(labeled: Labeled, base: Cells, origin: Table, source: str) -> Design:
    first, name = labeled.tickets[0], origin.name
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
    items, weights = labeled.items.take(labeled.has_label), _weights_of_labeled_rows(labeled)
    if is_base and len(labeled.tickets) < first.drawn:
        # Only the base can show what kind of rows were removed from the sheet.
        margins = _base_margins(items, base, origin, labeled.own_layout)
        _note_reweighting(labeled, list(filter(None, plainly_unlike(margins, weights))), name)
        weights = weights * np.prod(rake(margins, weights), axis=0)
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


def _weights_of_labeled_rows(labeled: Labeled) -> np.ndarray:
    """The sheet's weights, with the labeled rows standing for the unlabeled ones like them."""
    sheet, has_label, layout = labeled.items, labeled.has_label, labeled.own_layout
    weights = np.array([ticket.weight for ticket in labeled.tickets])[has_label]
    if has_label.all():
        return weights
    scores, everyone, start = (
        sheet.scores[has_label],
        np.ones(len(has_label)),
        np.ones(len(weights)),
    )
    traits = dict(zip(layout.keys, sheet.keys, strict=True))
    if layout.weight:
        traits[layout.weight] = _doublings(sheet.exposure)
    margins = list(score_margins(scores, sheet.scores, everyone))
    margins += [Margin(column, each[has_label], each, everyone) for column, each in traits.items()]
    unlike = plainly_unlike(margins, start)
    if None in unlike:
        _check_range(labeled, scores, sheet.scores, everyone, "the sheet", 0.1)
        labeled.notes.append("Rows were left unlabeled by score, so the rest were reweighted.")
    _note_reweighting(labeled, list(filter(None, unlike)), "the whole sheet")
    return weights * np.prod(rake(margins, start), axis=0)


def _check_range(
    labeled: Labeled,
    scores: np.ndarray,
    whole: np.ndarray,
    counts: np.ndarray,
    name: str,
    most: float = 0.3,
) -> None:
    """Refuse labels that leave much of the score range to guesswork."""
    own, top = top_score(scores), top_score(whole)
    # A labeled sentinel speaks for the items that share it, but not for the scores in between.
    usual = own[are_usual(own)]
    low, high = usual.min(), usual.max()
    margin = 1e-6 * (high - low)
    is_outside = ((top < low - margin) | (top > high + margin)) & ~np.isin(top, own)
    outside = np.average(is_outside, weights=counts)
    text = (
        f"The labels in {labeled.name} cover only scores from {low:.3g} to {high:.3g}, and "
        f"{outside:.0%} of {name} lies outside. Label some items there too."
    )
    if outside > max(most, 15 / len(scores)):
        raise UserError(text)
    if outside > max(0.05, 10 / len(scores)):
        labeled.notes.append(text)
