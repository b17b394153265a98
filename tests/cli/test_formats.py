"""What each format can lose or change without a word: rows, keys, digits and days."""

import gzip
import json
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pytest

DATA = Path(__file__).parent / "data"
# Beyond the rows that first settle how a file is read.
LATE = 3000


@pytest.fixture
def gold(cli, simulate):
    """Options for any target with probabilities as scores."""
    posts, truth = simulate(200, 5)
    posts[["score"]].assign(label=truth).to_csv("gold.csv", index=False)
    return "--calibration gold.csv --base gold.csv --assume curve"


def sizes(cli, words):
    found = cli.estimate(words).query("`class` == 1")
    return dict(zip(found.iloc[:, 0], found["n"], strict=True))


def write(name, text):
    data = text if isinstance(text, bytes) else text.encode()
    Path(name).write_bytes(gzip.compress(data) if name.endswith(".gz") else data)


def with_texts(separator, texts, end="\n"):
    rows = [f"{texts.get(row, 'plain')}{separator}0.5" for row in range(4000)]
    return end.join([f"text{separator}score", *rows, ""])


@pytest.mark.parametrize("row", [10, LATE])
@pytest.mark.parametrize(
    ("name", "texts", "end"),
    [
        ("a.txt", ['"opens', 'closes"'], "\n"),
        ("a.csv", ['"opens', 'closes"'], "\r"),
        ("a.tsv.gz", ['"never closes', "plain"], "\r\n"),
        ("a.tsv", ['"Hello" she said', "plain"], "\n"),
        ("a.tsv", ['"two\nlines"', '"a\ttab"'], "\n"),
    ],
)
def test_tab_separated_text_keeps_its_rows_quoted_or_not(cli, gold, name, texts, end, row):
    write(name, with_texts("\t", {row: texts[0], row + 50: texts[1]}, end))
    assert sizes(cli, f"{name} {gold}") == {1: 4000}


@pytest.mark.parametrize("row", [10, LATE])
@pytest.mark.parametrize("separator", ",;|")
def test_stray_quotes_between_other_separators_are_located(cli, gold, separator, row):
    write("a.txt", with_texts(separator, {row: '"opens', row + 1: 'closes"'}))
    cli.refuses(f"estimate a.txt {gold}", f"a.txt, row {row + 2:,}", "stray quote")
    cli.refuses("sample a.txt -n 9 -o new.csv", "stray quote")


def test_a_text_that_looks_like_rows_by_chance_is_one_value(cli, gold):
    texts = {5: '"It costs 1,500\nthanks"', LATE: '"two\nlines"', LATE + 1: '"Yes, two\nlines"'}
    write("a.csv", with_texts(",", texts))
    assert sizes(cli, f"a.csv {gold}") == {1: 4000}


@pytest.mark.parametrize("text", [b'"a \\"b\\", c"', "vid\u00e9o".encode("cp1252")])
def test_a_late_oddity_in_an_unused_column_does_no_harm(cli, gold, text):
    write("a.csv", with_texts(",", {LATE: "ODD"}).encode().replace(b"ODD", text))
    assert sizes(cli, f"a.csv {gold}") == {1: 4000}


def test_another_encoding_does_not_hide_stray_quotes(cli, gold):
    write("a.txt", with_texts("\t", {5: '"opens', 7: "vid\u00e9o", 9: 'closes"'}).encode("cp1252"))
    cli.refuses(f"estimate a.txt {gold}", "not UTF-8")


@pytest.mark.parametrize("name", ["a.csv", "a.csv.gz"])
@pytest.mark.parametrize(
    ("top", "row"),
    [
        ('"text\n(full)",score\r\n', "a,0.5\r\n"),
        ('"text\r\n(full)";score\n', "a;0,5\n"),
        ('"My\ntitle",\r\n,\r\ntext,score\r\n', "a,0.5\r\n"),
        ("Column,Meaning\nscore,what the model says\n\ntext,score\n", "a,0.5\n"),
        ("text, in full;score\n", "a, b;0,5\n"),
        ("score\n", "0,5\n"),
    ],
)
def test_the_header_is_found(cli, gold, name, top, row):
    write(name, top + row * 10)
    write("clean.csv", "score\n" + "0.5\n" * 10)
    assert cli.estimate(f"{name} {gold}").equals(cli.estimate(f"clean.csv {gold}"))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "vid\u00e9o;score\r\na;0,5\r\n".encode("cp1252"), "not UTF-8"),
        ("a.csv", 'text,score\n"about unicode,0.5\nb,0.5\n', "line 2: A quoted value is not"),
        ("a.csv", "Export,\n,\nid,toxicity\n1,0.5\n", "no column 'score'"),
        ("a.csv.bz2", "BZh", "Unpack it"),
        ("a.jsonl", '{"score": 0.5, "text": "cut \\ud83d"}\n', "half of an emoji"),
        ("a.json", "[0.1, 0.5]", "one JSON object on each line"),
        ("a.jsonl", '{"score": 0.5, "score": 0.6}\n', "a key twice"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_message_names_the_cause(cli, gold, name, content, message):
    write(name, content)
    cli.refuses(f"estimate {name} {gold}", name, message)


def test_a_zstandard_file_is_read_only_if_whole(cli, gold):
    duckdb.connect().execute(
        "COPY (SELECT hash(range) / 2 ** 64 AS score FROM range(30000)) TO 'a.csv.zst'"
    )
    packed = Path("a.csv.zst").read_bytes()
    skippable = b"\x50\x2a\x4d\x18\x02\x00\x00\x00ab"
    write("a.csv.zst", packed + skippable)
    assert sizes(cli, f"a.csv.zst {gold}") == {1: 30_000}
    for cut in (packed[:5], packed[: len(packed) // 2], packed[:-1], packed + packed[:100]):
        write("a.csv.zst", cut)
        cli.refuses(f"estimate a.csv.zst {gold}", "cut short")


@pytest.mark.parametrize(
    "extra",
    [
        lambda row: {"site": "late"} if row >= LATE else {},
        lambda row: {"site": "late" * (row >= LATE)} | {f"e{k}": 1 for k in range(250 * (row < 9))},
        lambda row: {f"tag{row % 400}": 1} | ({"site": "late"} if row >= LATE else {}),
        lambda row: {"": 1, "a/b": 2, "A/b": 3} | ({"site": "late"} if row >= LATE else {}),
    ],
    ids=["late", "wide", "sparse", "odd"],
)
def test_json_keeps_every_key(cli, gold, extra):
    rows = [{"score": 0.5} | extra(row) for row in range(4000)]
    write("a.jsonl", "\n".join(map(json.dumps, rows)))
    assert sizes(cli, f"a.jsonl {gold} --by site") == {"(blank)": LATE, "late": 4000 - LATE}
    cli("sample a.jsonl -n 40 -o new.csv")
    sheet = pd.read_csv("new.csv")
    assert sheet.shape[1] == len(set().union(*rows)) + 2
    assert "late" in set(sheet["site"])


@pytest.mark.parametrize("kind", ["parquet", "csv", "json"])
def test_a_folders_name_does_not_override_a_column(cli, gold, kind):
    Path("site=folder").mkdir()
    duckdb.connect().execute(f"COPY (SELECT 'own' AS site, 0.5 AS score) TO 'site=folder/a.{kind}'")
    assert sizes(cli, f"site=folder/a.{kind} {gold} --by site") == {"own": 1}


@pytest.mark.parametrize(
    ("text", "spelling"),
    [
        ("2024-01-17T23:30:00-05:00", None),
        ("Wed Jan 17 23:30:00 -0500 2024", None),
        ("Wed, 17 Jan 2024 00:30:00 +0900", None),
        ("Wed Jan 17 2024 23:30:00 GMT-0500 (Eastern Standard Time)", None),
        ("1/17/2024 11:30 PM EST", None),
        ("17-01-2024 23:30-05:00", "%d-%m-%Y %H:%M%z"),
        ("20240117T003000+0900", "%Y%m%dT%H%M%S%z"),
        ("17 JAN 2024 23:30 America/New_York", "%d %b %Y %H:%M %Z"),
    ],
)
def test_a_date_with_a_zone_counts_as_written(cli, gold, text, spelling):
    write("a.csv", f'date,score\n"{text}",0.5\n')
    given = f" --date-format '{spelling}'" if spelling else ""
    assert sizes(cli, f"a.csv {gold} --date date --period day{given}") == {"2024-01-17": 1}


@pytest.mark.parametrize("column", ["named", "offset", "east", "utc", "nanoseconds"])
def test_a_parquet_timestamp_counts_in_its_own_zone(cli, gold, column):
    """PyArrow wrote the file. Each column is within an hour of an end of 7 January."""
    write("a.parquet", (DATA / "zones.parquet").read_bytes())
    assert sizes(cli, f"a.parquet {gold} --date {column} --period day") == {"2024-01-07": 4}


def test_each_file_has_its_own_order_of_day_and_month(cli, gold):
    write("a1.csv", "date,score\n13/01/2024,0.5\n02/01/2024,0.5\n")
    write("a2.csv", "date,score\n02/01/2024,0.5\n")
    words = f"a*.csv {gold} --date date --period month"
    cli.refuses(f"estimate {words}", "a2.csv", "day-first or month-first")
    write("a2.csv", "date,score\n02/01/2024,0.5\n02/13/2024,0.5\n02/14/2024,0.5\n")
    assert sizes(cli, words) == {"2024-01-01": 2, "2024-02-01": 3}


def test_a_sheet_from_files_with_both_orders_gets_its_dates_from_them(cli, study):
    posts = study.posts.assign(date=np.where(study.truth, "2024-01-02", "2024-02-01"))
    posts.loc[[0, 3000], "date"] = "2024-01-13"
    results = []
    for name, spellings in (("a", ("%Y-%m-%d",) * 2), ("b", ("%d/%m/%Y", "%m/%d/%Y"))):
        for k, part in enumerate((posts[:3000], posts[3000:])):
            days = pd.to_datetime(part["date"]).dt.strftime(spellings[k])
            part.assign(date=days).to_csv(f"{name}{k}.csv", index=False)
        sheet = cli.label(f"{name}?.csv -n 200", study.truth, f"{name}.csv")
        # With one row that can only be day-first, the sheet by itself seems clear.
        sheet.loc[0, "date"] = "13/01/2024" if name == "b" else sheet.loc[0, "date"]
        sheet.to_csv(f"{name}.csv", index=False)
        words = f"{name}[01].csv --calibration {name}.csv --date date --period month"
        results.append(cli.estimate(f"{words} --assume learned"))
    assert results[0].equals(results[1])


def _rated(weights):
    """Whole scores, which show no decimal mark. The last two weights come late."""
    views = [weights[0]] * LATE + [weights[1]] * 999 + [weights[2]]
    is_late = np.arange(4000) >= LATE
    return pd.DataFrame({"score": 1 + is_late, "views": views, "label": is_late.astype(int)})


RATED = "a.{0} --calibration a.{0} --base a.{0} --weight views --assume curve"


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        (("987", "12.345", "1.234.567"), (987, 12_345, 1_234_567)),
        (("12.345", "987", "1.234,5"), (12_345, 987, 1234.5)),
        (("987", "12,345", "1,234.5"), (987, 12_345, 1234.5)),
        (("987", "12 345", "1'234"), (987, 12_345, 1234)),
        (("9", "12.345", "0.125"), (9, 12.345, 0.125)),
        (("9", "12.345", "12345"), (9, 12.345, 12_345)),
        (("9.000", "12.345", "1.250"), (9, 12.345, 1.25)),
    ],
)
def test_the_weights_themselves_show_their_decimal_mark(cli, written, meant):
    _rated(written).to_csv("a.csv", sep=";", index=False)
    right = _rated(meant)
    share = np.average(right["label"], weights=right["views"])
    assert cli.estimate(RATED.format("csv"))["prevalence"][1] == pytest.approx(share, abs=0.002)


@pytest.mark.parametrize("value", ["12.345", "12,345"])
def test_thousands_or_decimals_are_never_guessed(cli, value):
    _rated(("987", value, value)).to_csv("a.csv", sep=";", index=False)
    words = "sample a.csv -n 9 --weight views --skip-unreadable -o new.csv"
    cli.refuses(words, f"column 'views', row {LATE + 2:,}: '{value}'", "12345 or like 12.3450")


def test_a_json_number_is_never_ambiguous_but_a_string_is(cli):
    for value in ("12.345", '"12.345"'):
        write("a.jsonl", f'{{"score": 1, "views": 987}}\n{{"score": 2, "views": {value}}}\n')
        cli("sample a.jsonl -n 2 --weight views -o new.csv", code=int('"' in value))


@pytest.mark.parametrize("prefix", ["score_", "p=", "score-", ""])
def test_classes_may_be_named_minus_one_zero_and_one(cli, draw, prefix):
    scores, labels = draw(600, [0.6, 0.3, 0.1], 0)
    names = [f"{prefix}{label}" for label in (1, -1, 0)]
    table = pd.DataFrame(scores, columns=names).assign(label=np.array([1, -1, 0])[labels])
    table.to_csv("a.csv", index=False)
    table.drop(columns="label").to_csv("b.csv", index=False)
    options = " ".join(f"--score={name}" for name in names)
    found = cli.estimate(f"b.csv --calibration a.csv --assume curve {options}").set_index("class")
    shares = table["label"].value_counts(normalize=True)
    np.testing.assert_allclose(found["prevalence"][shares.index], shares, atol=0.01)
