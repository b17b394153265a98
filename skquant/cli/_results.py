"""The estimates as rows for a file, and as a table for a reader."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from skquant.cli._console import count, printable, say
from skquant.cli._files import fold
from skquant.cli._study import Study

RESULT_COLUMNS = ("class", "assumption", "prevalence", "low", "high", "n")
Truth = Mapping[tuple[str, ...], float]
_PRINTED_ROWS = 60


def result_header(keys: Sequence[str]) -> list[str]:
    header: list[str] = []
    for name in keys:
        while fold(name) in (*RESULT_COLUMNS, *map(fold, header)):
            name = f"group_{name}"
        header.append(name)
    return [*header, *RESULT_COLUMNS]


def result_rows(study: Study) -> list[list[Any]]:
    """A row for each group, class and assumption."""
    return [
        [
            *(*keys, label, assumption),
            *(float(f"{v[at, k]:.6g}") for v in (each.prevalence, each.low, each.high)),
            int(each.n_items[at]),
        ]
        for at, keys in study.groups
        for k, label in enumerate(study.first.classes.tolist())
        for assumption, each in study.estimates.items()
    ]


def percent(share: float, low: float, high: float) -> tuple[str, str]:
    """``11.8%`` and ``[10.2, 13.5]``, with more digits for a narrow interval."""
    digits = int(np.clip(1 - np.floor(np.log10(100 * (high - low))), 1, 4)) if high > low else 1
    return f"{100 * share:.{digits}f}%", f"[{100 * low:.{digits}f}, {100 * high:.{digits}f}]"


def readable_table(study: Study, truth: Truth | None) -> tuple[list[str], list[list[str]], int]:
    """The header, the rows, and how many of the columns are names rather than numbers."""
    layout, classes, has_classes = study.layout, study.first.classes, len(study.shown_classes) > 1
    header = [*layout.by, *([f"{layout.period} of"] if layout.date else [])]
    header += ["class"] * has_classes
    n_names = len(header)
    header += [name for assumption in study.estimates for name in (assumption, "95% interval")]
    rows = []
    for at, keys in study.groups:
        for k in study.shown_classes:
            row = [*keys, *[str(classes[k])] * has_classes]
            for each in study.estimates.values():
                row += percent(each.prevalence[at, k], each.low[at, k], each.high[at, k])
            row += [f"{truth[keys]:.1%}"] if truth else []
            rows.append([*row, f"{study.first.n_items[at]:,}"])
    return [*header, *["truth"] * bool(truth), "n"], rows, n_names


def title(study: Study) -> str:
    subject = "each class"
    if len(study.shown_classes) == 1:
        label = study.first.classes.tolist()[study.shown_classes[0]]
        subject = label if isinstance(label, str) else f"class {label}"
        subject += (" (no)", " (yes)")[label] if study.labeled.classes == [0, 1] else ""
    weighting = f", weighted by {study.layout.weight}" if study.layout.weight else ""
    return f"Prevalence of {subject}{weighting}"


def sizes(study: Study) -> str:
    groups = f" in {count(len(study.groups), 'group')}" if study.layout.keys else ""
    return f"{count(study.target.n_rows, 'item')}{groups}, {count(len(study.labels), 'label')}"


def explanations(study: Study) -> list[str]:
    learned = [study.technique("learned").explain()] if "learned" in study.estimates else []
    widened = [
        f"'{assumption}': {line}" if len(study.estimates) > 1 else line
        for assumption, each in study.estimates.items()
        for line in each.widening
    ]
    return [study.choice, *learned, *widened, study.design.summary]


def print_results(study: Study, truth: Truth | None, warnings: Sequence[str], whole: bool) -> None:
    """Print the table, or unless ``whole`` the ends of a long one, and what a reader must know."""
    header, rows, n_names = readable_table(study, truth)
    n_hidden = 0 if whole or len(rows) <= _PRINTED_ROWS else len(rows) - 20
    rows = [[printable(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [
        "  ".join(
            cell.ljust(width) if at < n_names else cell.rjust(width)
            for at, (cell, width) in enumerate(zip(row, widths, strict=True))
        )
        for row in rows
    ]
    if n_hidden:
        lines[11:-10] = [f"... {n_hidden:,} more rows are in the output"]
    print(printable(f"{title(study)}: {sizes(study)}"), "", *lines, "", sep="\n")
    overall = [
        f"Overall: {' '.join(percent(share[k], low[k], high[k]))}, {basis}."
        for basis, share, low, high in study.overall
        if study.layout.keys or study.design.base is study.target
        for k in study.shown_classes * (len(study.shown_classes) == 1)
    ]
    notes = [f"Note: {note}" for note in study.notes] + [f"Warning: {text}" for text in warnings]
    say(*overall, *explanations(study), *notes)


def accuracy(study: Study, truth: Truth) -> str:
    """How the estimates compare with a known truth, and with the scores taken as they are."""
    positions, keys = zip(*study.groups, strict=True)
    at, true = (list(positions), study.shown_classes[0]), np.array([truth[key] for key in keys])
    error = np.abs(study.first.prevalence[at] - true).mean()
    n_covered = np.sum((study.first.low[at] <= true) & (true <= study.first.high[at]))
    counting = np.abs(study.flagged[list(positions)] - true).mean()
    return (
        f"Against the simulated truth, the estimates are off by {100 * error:.1f} points on "
        f"average, and {n_covered} of {len(true)} intervals hold it. Counting the scores above "
        f"0.5 is off by {100 * counting:.1f} points."
    )
