"""What the commands say while they run, and when they cannot."""

import re
import shutil
import sys
import textwrap
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from tqdm import tqdm

_SECONDS_BEFORE_PROGRESS = 2.0


class UserError(Exception):
    """A mistake that the user can put right. It is printed without a traceback."""


def printable(text: object) -> str:
    """One line without control characters, which could steer a terminal or break an SVG."""
    return re.sub("[\x00-\x1f\x7f-\x9f\ufffe\uffff]", " ", str(text))


def say(*paragraphs: str) -> None:
    """Print paragraphs, wrapped only for a terminal."""
    width = min(shutil.get_terminal_size().columns, 100)
    for text in map(printable, paragraphs):
        lines = textwrap.wrap(text, width - 2, break_on_hyphens=False, break_long_words=False)
        print("\n  ".join(lines) if sys.stdout.isatty() else text)


def count(number: float, noun: str) -> str:
    return f"{number:,.0f} {noun}{'' if number == 1 else 's'}"


def listed(values: Iterable[object], most: int = 12) -> str:
    shown = [repr(value) for value in values]
    more = f" and {len(shown) - most:,} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + more


@contextmanager
def progress(task: str, percent: Callable[[], float] | None = None) -> Iterator[None]:
    """Show a task that turns out to be long: as a bar in a terminal, and as one line in a log."""
    done = threading.Event()

    def watch() -> None:
        if done.wait(_SECONDS_BEFORE_PROGRESS):
            return
        if not sys.stderr.isatty():
            print(f"{printable(task)}...", file=sys.stderr)
            return
        layout = "{desc} {percentage:3.0f}%|{bar}| {elapsed}" if percent else "{desc} {elapsed}"
        with tqdm(desc=printable(task), total=100, bar_format=layout, leave=False) as bar:
            while not done.wait(0.2):
                bar.n = min(max(percent(), bar.n), 100) if percent else 0
                bar.refresh()

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
    finally:
        done.set()
        watcher.join()
