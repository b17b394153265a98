"""The labeled file: a sheet from ``skquant sample``, or any table of scores and labels."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from skquant.cli._cells import Cells, top_score
from skquant.cli._console import UserError, count, listed
from skquant.cli._database import Database
from skquant.cli._layout import Layout
from skquant.cli._scale import are_usual
from skquant.cli._sheet import DESIGN_COLUMN, Ticket, checksum, is_label_column, original_columns
from skquant.cli._table import Items, Table, among
from skquant.cli._votes import count_votes, in_class_order


class Labeled:
    """Every row of the file, with or without a label.

    Attributes
    ----------
    layout : Layout
        With the score columns in the order of ``classes``.
    own_layout : Layout
        The part of it that ``items`` has.
    tickets : list of Ticket
        One for each row; none if ``skquant sample`` did not make the file.
    """

    def __init__(self, database: Database, path: Path, layout: Layout, raters: Sequence[str]):
        self.table = Table(database, [path], layout, examine=True)
        self.file = file = self.table.files[0]
        self.name, self.notes = file.name, self.table.notes
        design = file.positions(DESIGN_COLUMN)[:1]
        default = list(filter(is_label_column, file.columns)) if design else []
        self.raters = file.expand(raters or default or ["label"], "--label")
        positions = [file.find(rater, "--label") for rater in self.raters]
        file.aliases = original_columns(file) if design else {}
        if shared := {file.find(name, "--score") for name in layout.scores} & set(positions):
            raise UserError(
                f"{file.columns[shared.pop()]!r} of {self.name} cannot hold both scores and "
                "labels. Name different columns with --score and --label."
            )
        with database.reading(self.name):
            texts = ", ".join(map(file.text, [*positions, *design]))
            rows = database.rows(
                f"SELECT line, {texts} FROM {file.numbered} WHERE NOT {file.is_blank} ORDER BY 1"
            )
        cells = {line: each[: len(positions)] for line, *each in rows}
        self.votes = count_votes(self.name, self.raters, cells, layout)
        self.layout, self.classes = in_class_order(layout, self.votes.classes, self.name)
        self.own_layout, winners = self.layout, self.votes.winners
        self._note_votes(len(rows))
        # Other rows, such as totals, say nothing of the design.
        rows = [row for row in rows if row[0] in winners or (design and row[-1])]
        self.lines = np.array([row[0] for row in rows])
        self.tickets = [
            Ticket.parse(row[-1], f"{self.name}, column {DESIGN_COLUMN!r}, row {row[0]:,}")
            for row in rows
            if design
        ]
        self._check_tickets()

    @property
    def has_label(self) -> np.ndarray:
        return np.isin(self.lines, list(self.votes.winners))

    @property
    def labels(self) -> np.ndarray:
        return np.array([self.votes.winners[line] for line in self.lines[self.has_label].tolist()])

    @property
    def has_drawn_scores(self) -> bool:
        """Whether the tickets speak of the score columns in use."""
        return bool(self.tickets) and self.tickets[0].columns == checksum(self.layout.scores)

    def _note_votes(self, n_rows: int) -> None:
        winners, ties = self.votes.winners, self.votes.ties
        if self.votes.unanimous is not None:
            self.notes.append(
                f"Each label is the majority of {listed(self.raters)}. They all agreed on "
                f"{self.votes.unanimous:.0%} of the rows with several votes."
            )
        if n_blank := n_rows - len(winners) - len(ties):
            self.notes.append(f"Left out {count(n_blank, 'unlabeled row')} of {self.name}.")
        if ties:
            self.notes.append(
                f"Left out {count(len(ties), 'row')} of {self.name} where the raters tied: "
                f"{listed(ties, 8)}. Such items are seldom typical, so add a deciding vote."
            )
        if n_blank and (only := set(winners.values())) != {0} and len(only) == 1:
            raise UserError(
                f"Every label in {self.name} is {listed(only)}, with {count(n_blank, 'row')} left "
                "blank. A blank means not yet labeled. Write 'no' in the rows that are not in the "
                "class, with 'yes' in those that are."
            )
        if len(winners) < 2:
            raise UserError(f"{self.name} has only {count(len(winners), 'label')}. Label more.")

    def _check_tickets(self) -> None:
        first_line: dict[int, int] = {}
        for line, ticket in zip(self.lines.tolist(), self.tickets, strict=False):
            if ticket.sheet != self.tickets[0].sheet:
                raise UserError(
                    f"{self.name}: rows {self.lines[0]:,} and {line:,} come from different "
                    f"samples, whose weights do not combine. Remove the column {DESIGN_COLUMN!r} "
                    "from a copy, name the data that they were drawn from with --base, and give "
                    "the --by, --date and --weight that they were drawn with."
                )
            if first_line.setdefault(ticket.item, line) != line:
                raise UserError(
                    f"{self.name}: rows {first_line[ticket.item]:,} and {line:,} are the same "
                    "item. Keep one row for it, with a column for each rater."
                )
        if self.tickets and (n_gone := self.tickets[0].drawn - len(self.tickets)) > 0:
            self.notes.append(f"{self.name} lacks {count(n_gone, 'row')} of those drawn.")

    def read_items(self, origin: Table) -> None:
        """Read ``items``. What a spreadsheet has spoiled is looked up in ``origin``."""
        layout = self.own_layout = self.layout.within(self.file)
        if layout.weight and not self.file.positions(layout.weight):
            layout = self.own_layout = replace(layout, weight=None)
        try:
            items = self.table.fetch(layout, among("line", self.lines))
        except UserError:
            if self.look_up(origin):
                return
            raise
        self.items = items
        if self.has_drawn_scores:
            drawn = np.array([ticket.score for ticket in self.tickets])
            self._check_scores(top_score(items.scores), drawn)
            if items.scores.ndim == 1:
                self.items = items._replace(scores=drawn)
        is_rounded = self.has_drawn_scores and not self._has_drawn(self.items)
        if (is_rounded or not items.readable.all()) and self.look_up(origin):
            return
        if is_rounded:
            self.notes.append(f"The scores in {self.name} were rounded. --base would restore them.")
        if not items.readable.all():
            self.table.account_for_unreadable(self.file, layout, among("line", self.lines))
            self._keep(items.readable)

    def _keep(self, rows: np.ndarray) -> None:
        self.items, self.lines = self.items.take(rows), self.lines[rows]
        self.tickets = [ticket for ticket, kept in zip(self.tickets, rows, strict=False) if kept]
        if self.has_label.sum() < 2:
            raise UserError(f"{self.name} has too few readable rows with labels. Correct it.")

    def sort_as_drawn(self) -> None:
        """Undo any sorting of the file, so that it cannot change the result."""
        order: tuple[np.ndarray, ...] = (np.array([ticket.item for ticket in self.tickets]),)
        if not self.tickets:
            weights = () if self.items.exposure is None else (self.items.exposure,)
            keys = (key.astype(str) for key in self.items.keys)
            order = (self.labels, *weights, *keys, *np.atleast_2d(self.items.scores.T))
        rows = np.lexsort(order)
        self.items, self.lines = self.items.take(rows), self.lines[rows]
        self.tickets = [self.tickets[at] for at in rows] if self.tickets else []

    def _has_drawn(self, items: Items) -> bool:
        drawn = [ticket.score for ticket in self.tickets]
        return bool(np.allclose(top_score(items.scores), drawn, rtol=1e-6, atol=0))

    def _check_scores(self, shown: np.ndarray, drawn: np.ndarray) -> None:
        """Refuse scores that neither rounding nor a lost decimal point explains."""
        is_fine = np.isnan(shown) | np.isclose(shown, drawn, rtol=1e-6, atol=0)
        for digits in range(16):
            is_near = np.abs(shown - drawn) <= 0.5001 * 10.0**-digits
            is_fine |= is_near & np.isclose(shown, shown.round(digits), rtol=1e-12, atol=0)
            is_fine |= np.isclose(shown, drawn * 10.0**digits, rtol=1e-9, atol=0)
        if not is_fine.all():
            at = is_fine.argmin()
            raise UserError(
                f"{self.name}, row {self.lines[at]:,}: the score is {shown[at]:g}, but its "
                f"{DESIGN_COLUMN!r} cell is that of an item scored {drawn[at]:g}. If only some "
                "columns were sorted, undo that. Put new scores in a column of their own."
            )

    def look_up(self, origin: Table) -> bool:
        """Take the items' values from ``origin``, if it has each one where its ticket says."""
        if not self.has_drawn_scores:
            return False
        ids = np.array([ticket.item for ticket in self.tickets])
        layout = self.layout.within(origin.files[0])
        found = origin.fetch(layout, f"ok AND {among('id', ids)}")
        if len(found.ids) != len(ids):
            return False
        found = found.take(found.ids.searchsorted(ids))
        if not self._has_drawn(found):
            return False
        self.items, self.own_layout = found, layout
        return True

    def was_drawn_from(self, cells: Cells) -> bool:
        ticket, scores = self.tickets[0], top_score(cells.scores)
        if not self.has_drawn_scores:
            return ticket.base == cells.n_rows
        # The base may have been saved again with fewer digits, and a ticket's mean has seven.
        tolerance = 1e-3 * scores[are_usual(scores)].std() + 1e-6 * max(abs(ticket.mean), 1)
        is_near = abs(ticket.mean - cells.mean_top_score) <= tolerance
        return ticket.base == cells.n_rows and bool(is_near)
