"""Files as they come: the clean file's result, or a message that says where and what to do."""

import csv
import gzip
from pathlib import Path

import duckdb
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal


def _write(name, change=lambda posts: posts, text=lambda text: text, **options):
    def write(posts):
        Path(name).write_bytes(text(change(posts).to_csv(index=False, **options)).encode())
        return name

    return write


def _dates(spelling):
    return lambda posts: posts.assign(date=pd.to_datetime(posts["date"]).dt.strftime(spelling))


def _cell(column, value):
    return lambda p: p.assign(**{column: p[column].astype(object).where(p.index != 4000, value)})


def _json_lines(posts):
    posts.to_json("posts.jsonl", orient="records", lines=True)
    return "posts.jsonl"


def _parquet(_):
    duckdb.connect().execute("COPY (FROM 'posts.csv') TO 'posts.parquet'")
    return "posts.parquet"


def _gzipped_parts(posts):
    posts[:2500].to_csv("part1.csv.gz", index=False)
    posts[2500:].iloc[:, ::-1].to_csv("part2.csv.gz", index=False, sep=";")
    return "part*.csv.gz"


FORMS = {
    "tsv": _write("a.tsv", sep="\t"),
    "json lines": _json_lines,
    "parquet": _parquet,
    "gzip and glob": _gzipped_parts,
    "decimal commas": _write("a.csv", sep=";", decimal=","),
    "mark and CRLF": _write("a.csv", text="\ufeff{}".format, lineterminator="\r\n"),
    "mixed line ends": _write("a.csv", text=lambda text: text.replace("\n", "\r\n", 1)),
    "title rows": _write("a.csv", text="Export of 5 March\n\n{}".format),
    "empty first line": _write("a.csv", text="\n{}".format),
    "empty rows": _write("a.csv", text=lambda text: text.replace("\n", "\n\n  \n", 1) + ",,,,,\n"),
    "header case": _write("a.csv", lambda p: p.rename(columns=lambda c: f" {c.upper()} ")),
    "decomposed accents": _write("a.csv", text=lambda text: text.replace("é", "e\u0301")),
    "thousands": _write("a.csv", lambda p: p.assign(views=p["views"].map("{:,}".format))),
    "day first": _write("a.csv", _dates("%d/%m/%Y")),
    "month first": _write("a.csv", _dates("%m/%d/%Y 11:30 PM")),
    "timestamps": _write("a.csv", _dates("%Y-%m-%dT23:59:59Z")),
    "odd name": _write("it's [a] copy.CSV"),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_clean_result(cli, study, form):
    name = FORMS[form](study.posts)
    found = cli.estimate(f'"{name}" --calibration sheet.csv {study.options}')
    assert_frame_equal(found.set_axis(study.clean.columns, axis=1), study.clean)


@pytest.mark.parametrize("command", ["sample -n 50 -o new.csv", "estimate --calibration sheet.csv"])
@pytest.mark.parametrize(
    ("column", "value"),
    [("score", "n/a"), ("score", "inf"), ("date", "45296"), ("date", "soon"), ("views", "-3")],
)
def test_an_unreadable_value_is_located_or_counted(cli, study, command, column, value):
    words = f"{command} {_write('a.csv', _cell(column, value))(study.posts)} {study.columns}"
    cli.refuses(words, f"a.csv, column '{column}', row 4,002: '{value}'", "--skip-unreadable")
    said = cli(f"{words} --skip-unreadable" + " --assume curve" * ("estimate" in command))
    assert "Left out 1 unreadable row of a.csv" in said
    assert "5,999 items" in said


def test_stray_quotes_in_a_tsv_swallow_no_rows(cli, study):
    posts = study.posts.assign(text="plain")
    posts.loc[[100, 200], "text"] = ['"opens', 'closes"']
    posts.to_csv("a.tsv", sep="\t", index=False, quoting=csv.QUOTE_NONE)
    assert_frame_equal(cli.estimate(f"a.tsv --calibration sheet.csv {study.options}"), study.clean)


@pytest.mark.parametrize("words", [("no", "Yes"), ("FALSE", "true")])
def test_a_judges_verdicts_may_be_words(cli, study, words):
    results = []
    for spelling in ((0, 1), words):
        verdicts = [spelling[is_high] for is_high in study.posts["score"] > 0.5]
        study.posts.assign(score=verdicts).to_csv("a.csv", index=False)
        cli.label("a.csv -n 300", study.truth, f"{spelling[0]}.csv")
        results.append(cli.estimate(f"a.csv --calibration {spelling[0]}.csv"))
    assert_frame_equal(*results)


def test_day_and_month_are_never_guessed(cli, study):
    early = study.posts[study.posts["date"].str[-2:] <= "12"]
    _write("a.csv", _dates("%d/%m/%Y"))(early)
    words = "a.csv --calibration sheet.csv --date date --period month --assume curve"
    cli.refuses(f"estimate {words}", "a.csv, column 'date', row ", "--date-format %d/%m/%Y")
    found = cli.estimate(f"{words} --date-format %d/%m/%Y").query("`class` == 1")
    assert found["n"].tolist() == early.groupby(early["date"].str[:7]).size().tolist()


def test_no_row_is_dropped_for_a_blank_group_or_a_leading_hash(cli, study):
    posts = study.posts[["platform", "score"]].copy()
    posts.loc[:9, "platform"], posts.loc[10:29, "platform"] = "", "#general"
    posts.to_csv("a.csv", index=False)
    found = cli.estimate("a.csv --calibration sheet.csv --by platform --assume curve")
    sizes = found.groupby("platform")["n"].first()
    assert (sizes["(blank)"], sizes["#general"], sizes.sum()) == (10, 20, 6000)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", b"", "is empty"),
        ("a.csv", b"id,score\n", "no readable rows"),
        ("a.csv", b"id,toxicity\n1,0.5\n", "no column 'score'. Its columns are 'id', 'toxicity'"),
        ("a.csv", b"score,score\n0.1,0.5\n", "2 columns called 'score'"),
        ("a.csv", b"id,score\n" + b"1,0.5\n" * 50 + b"2,0,7\n", "line 52"),
        ("a.csv", "id,score\n1,0.5\n".encode("utf-16"), "UTF-8"),
        ("a.csv.gz", gzip.compress(b"id,score\n" + b"1,0.5\n" * 9999)[:60], "cannot be read"),
        ("a.parquet", b"not what its name says", "cannot be read"),
        ("a.xlsx", b"not what its name says", "not an .xlsx workbook"),
        ("a.jsonl", b'{"score": 0.5}\n{"score": \n', "one JSON object on each line"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_broken_file_is_named(cli, study, name, content, message):
    Path(name).write_bytes(content)
    cli.refuses(f"estimate {name} --calibration sheet.csv", name, message)


def test_a_missing_file_or_column_is_named(cli, study):
    cli.refuses("estimate gone.csv --calibration sheet.csv", "gone.csv is not a file")
    cli.refuses(
        "sample posts.csv -n 9 --by site -o a.csv", "no column 'site'", "'platform'", "--by"
    )
    cli.refuses("sample posts.csv -n 6001 -o a.csv", "only 6,000 rows")
