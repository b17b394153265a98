"""What is written: in any format, the same each time, whole, and with text kept as text."""

import base64
import errno
import json
import os
import re
import shlex
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import duckdb
import pandas as pd
import pytest
from openpyxl import load_workbook
from pandas.testing import assert_frame_equal

READERS = {
    "tsv": lambda path: pd.read_csv(path, sep="\t"),
    "xlsx": pd.read_excel,
    "json": lambda path: pd.DataFrame(json.loads(Path(path).read_bytes())),
    "jsonl": lambda path: pd.DataFrame(map(json.loads, Path(path).read_bytes().splitlines())),
    "parquet": lambda path: duckdb.connect().read_parquet(path).df(),
}
NAMES = ["=1+1", "<script>alert(1)</script>", "it's $x$\"); DROP TABLE totals; --"]
COLUMN = "<b>site</b>'\""


def snapshot():
    return {path: path.is_file() and path.read_bytes() for path in Path().iterdir()}


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.addresses, self.text = set(), [], ""
        self.feed(Path(path).read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.addresses += [value for name, value in attrs if name in ("src", "srcset", "href")]

    def handle_data(self, data):
        self.text += f"{data}\n"

    @property
    def plots(self):
        return [ElementTree.fromstring(base64.b64decode(a.split(",")[1])) for a in self.addresses]


@pytest.mark.parametrize("kind", READERS)
def test_every_format_holds_the_same_table(cli, study, kind):
    cli(f"estimate posts.csv --calibration sheet.csv {study.options} -o out.{kind}")
    assert_frame_equal(READERS[kind](f"out.{kind}"), study.clean, check_dtype=False)


@pytest.mark.parametrize(
    "words",
    [
        "sample posts.csv -n 100 --by platform --weight views -o out.csv",
        "sample posts.csv -n 100 -o out.xlsx",
        "estimate posts.csv --calibration sheet.csv --by platform --weight views -o out.parquet",
        "estimate posts.csv --calibration sheet.csv -o out.csv --report out.html",
    ],
)
def test_the_same_seed_gives_the_same_bytes(cli, study, words):
    first, again, other = ((cli(f"{words} --seed {seed}"), snapshot()) for seed in (7, 7, 8))
    assert first == again
    assert first[1] != other[1]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("sample posts.csv -n 9 -o ./posts.csv", "is also an input"),
        ("sample posts.csv -n 9 -o link.csv", "is also an input"),
        ("sample posts.csv -n 9 -o sheet.csv", "holds labels"),
        ("sample posts.csv -n 9 -o book.xlsx", "holds labels"),
        ("sample posts.csv -n 9 -o own-column.csv", "holds labels"),
        ("sample posts.csv -n 9 -o gold.csv", "holds scored items"),
        ("estimate posts.csv --calibration sheet.csv -o sheet.csv", "is also an input"),
        ("estimate posts.csv --calibration sheet.csv -o book.xlsx", "holds labels"),
        ("estimate posts.csv --calibration sheet.csv -o gold.csv", "holds scored items"),
        ("estimate posts.csv --calibration sheet.csv --report gold.csv", "ends in .html"),
        ("estimate posts.csv --calibration sheet.csv -o no/out.csv", "there is no folder"),
    ],
)
def test_data_and_labels_are_never_overwritten(cli, study, words, message):
    few = study.sheet[:5]
    os.link("posts.csv", "link.csv")
    few.assign(label=[None] * 4 + ["yes"]).to_excel("book.xlsx", index=False)
    few.assign(label=None, verdict="yes").to_csv("own-column.csv", index=False)
    few[["score"]].assign(verdict="yes").to_csv("gold.csv", index=False)
    before = snapshot()
    cli.refuses(words, message)
    assert snapshot() == before


def test_a_full_disk_leaves_every_file_as_it_was(cli, study, monkeypatch):
    words = "estimate posts.csv --calibration sheet.csv -o out.csv"
    cli(words)
    before, write = snapshot(), Path.write_bytes

    def write_half(path, data):
        if path.suffix != ".html":
            return write(path, data)
        write(path, data[: len(data) // 2])
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", write_half)
    cli.refuses(f"{words} --seed 1 --report out.html", "out.html cannot be written: No space")
    assert snapshot() == before


@pytest.fixture
def odd(cli, study):
    """The options for a study whose names mean something to SQL, HTML or a spreadsheet."""
    posts = study.posts.replace(
        {"platform": dict(zip(["chat", "forum", "vidéo"], NAMES, strict=True))}
    )
    posts.assign(text="@SUM(A1)").rename(columns={"platform": COLUMN}).to_csv("a.csv", index=False)
    by = f"--by {shlex.quote(COLUMN)}"
    cli.label(f"a.csv -n 400 {by}", study.truth, "odd.csv")
    return f"a.csv --calibration odd.csv {by}"


def test_text_stays_text_in_tables(cli, odd):
    assert set(pd.read_csv("odd.csv")["text"]) == {"'@SUM(A1)"}
    assert set(cli.estimate(odd)[COLUMN]) == {"'=1+1", *NAMES[1:]}
    assert "3 groups, 400 labels" in cli.said
    cli(f"estimate {odd} -o out.parquet")
    assert set(READERS["parquet"]("out.parquet")[COLUMN]) == set(NAMES)
    cli(f"estimate {odd} -o out.xlsx")
    cells = {(cell.value, cell.data_type) for cell in load_workbook("out.xlsx").active["A"]}
    assert cells == {(name, "s") for name in (COLUMN, *NAMES)}


def test_text_stays_text_in_the_report(cli, odd):
    cli(f"estimate {odd} --report out.html")
    page = Page("out.html")
    assert "script" not in page.tags
    assert all(name in page.text for name in (COLUMN, *NAMES))
    assert "=1+1" in "".join(page.plots[0].itertext())
    assert not any(each.tag.endswith("script") for plot in page.plots for each in plot.iter())


def test_the_report_is_self_contained_and_agrees_with_the_results(cli, study, tmp_path):
    target = shlex.quote(str(tmp_path / "posts.csv"))
    found = cli.estimate(f"{target} --calibration sheet.csv {study.columns} --report out.html")
    page = Page("out.html")
    assert all(address.startswith("data:image/svg+xml") for address in page.addresses)
    assert len(page.plots) == 3 * 2 + 3  # each platform wide and narrow, and the calibration
    assert not page.tags & {"link", "script", "iframe"}
    assert str(tmp_path) not in page.text
    for heading in ("By month", "Checks", "Calibration curve", "Fit to", "Methods"):
        assert f"\n{heading}" in page.text
    assert "6,000 items, by platform and month, weighting each item by views" in page.text
    table = re.findall(r"\n(\d+\.\d)%\n\[", page.text)
    assert table == [f"{100 * share:.1f}" for share in found.query("`class` == 1")["prevalence"]]
    low, high = map(float, re.search(r"95% interval: (.*)% to (.*)%", page.text).groups())
    assert low < 100 * (study.truth @ study.posts["views"]) / study.posts["views"].sum() < high
