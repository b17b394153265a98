"""The part that each of the user's columns plays."""

from argparse import Namespace
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from skquant.cli._files import File, fold

_DEFAULT_SCORES = ("score", "score_*")


@dataclass(frozen=True)
class Layout:
    """Which columns to read, and as what."""

    scores: Sequence[str]
    by: Sequence[str] = ()
    date: str | None = None
    period: str = "week"
    date_format: str | None = None
    weight: str | None = None
    skip_unreadable: bool = False
    probabilities: bool = False

    @classmethod
    def of(cls, options: Namespace) -> Self:
        given = {name: getattr(options, name, None) for name in cls.__annotations__}
        return cls(getattr(options, "score", ()), **{k: v for k, v in given.items() if v})

    @property
    def keys(self) -> list[str]:
        return [*self.by, *([self.date] if self.date else [])]

    @property
    def landmarks(self) -> Sequence[str]:
        return self.scores or _DEFAULT_SCORES

    @property
    def names(self) -> list[str]:
        """Every column that is asked for."""
        return [*(self.scores or ["score"]), *self.keys, *([self.weight] if self.weight else [])]

    @property
    def score_fields(self) -> list[str]:
        return [f"s{k}" for k in range(len(self.scores))]

    @property
    def key_fields(self) -> list[str]:
        return [f"k{k}" for k in range(len(self.keys))]

    def spelled_as(self, file: File) -> Self:
        """With the default score columns filled in, and wildcards expanded."""
        many = sum(fold(column).startswith("score ") for column in file.columns) > 1
        default = _DEFAULT_SCORES[many and not file.positions("score")]
        scores = file.expand(self.scores or [default], "--score")
        date = self.date and file.columns[file.find(self.date, "--date")]
        by = [name for name in file.expand(self.by, "--by") if name != date]
        return replace(self, scores=scores, by=by, date=date)

    def within(self, file: File) -> Self:
        """Without the groups if ``file`` lacks one of their columns."""
        return self if all(map(file.positions, self.keys)) else replace(self, by=(), date=None)
