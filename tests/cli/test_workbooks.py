"""Workbooks: text stays as it is on the way in and out, and the right table is found."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from openpyxl import load_workbook
from pandas.testing import assert_frame_equal


@pytest.mark.parametrize(
    "texts",
    [
        ("2.1", "2.10"),
        ("7", "007"),
        ("100000", "1e5"),
        ("12345678901234567890", "12345678901234567891"),
        ("0.12345678901234567891", "0.00001"),
        ("987", "12.345"),
        ("a\uffffb\x0bc", "_x000B_ and _x0041_"),
        ("one\r\ntwo\rthree", "#N/A"),
    ],
)
def test_text_comes_back_from_a_workbook_as_it_went_in(cli, texts):
    posts = pd.DataFrame({"text": texts * 2, "score": [0.1, 0.2, 1 / 3, 1.0]})
    posts.to_json("a.jsonl", orient="records", lines=True)
    cli("sample a.jsonl -n 4 -o sheet.xlsx")
    _, *rows = load_workbook("sheet.xlsx").active.values
    assert {(type(text), isinstance(score, str)) for text, score, *_ in rows} == {(str, False)}
    cli("sample sheet.xlsx -n 4 -o again.csv")
    assert set(pd.read_csv("again.csv", dtype=str, keep_default_na=False)["text"]) == set(texts)


def test_text_too_long_for_a_cell_is_refused_rather_than_cut(cli):
    pd.DataFrame({"text": "\U0001f600" * 20_000, "score": [0.1, 0.9]}).to_csv("a.csv", index=False)
    cli.refuses("sample a.csv -n 2 -o sheet.xlsx", "column 'text', row 2", ".csv")
    assert not Path("sheet.xlsx").exists()


def test_groups_that_a_spreadsheet_has_joined_are_restored(cli, study):
    version = np.where(study.posts["platform"] == "chat", "2.1", "2.10")
    study.posts.assign(version=version).to_csv("a.csv", index=False)
    joined = cli.label("a.csv -n 400 --by version", study.truth, "joined.csv")
    assert set(joined["version"]) == {2.1}
    joined.assign(version=version[joined["id"]]).to_csv("right.csv", index=False)
    for name in ("joined", "right"):
        cli(f"estimate a.csv --calibration {name}.csv --by version --assume learned -o {name}.xlsx")
    assert list(load_workbook("joined.xlsx").active.values) == list(
        load_workbook("right.xlsx").active.values
    )
    assert {cell.value for cell in load_workbook("joined.xlsx").active["A"][1:]} == {"2.1", "2.10"}


@pytest.mark.parametrize("name", ["posts", "sheet"])
def test_other_tabs_do_not_hide_the_table(cli, study, name):
    with pd.ExcelWriter("book.xlsx") as book:
        notes = pd.DataFrame({"Column": ["score", "label"], "Meaning": ["0 to 1", "yes or no"]})
        notes.to_excel(book, sheet_name="Instructions", index=False)
        getattr(study, name).to_excel(book, sheet_name="Items", index=False)
        study.posts[:3].to_excel(book, sheet_name="Examples", index=False)
        book.sheets["Examples"].sheet_state = "hidden" if name == "posts" else "visible"
    words = f"posts.csv --calibration sheet.csv {study.options}".replace(f"{name}.csv", "book.xlsx")
    assert_frame_equal(cli.estimate(words), study.clean)


def test_two_tabs_of_items_are_named(cli, study):
    with pd.ExcelWriter("book.xlsx") as book:
        for month in ("May", "June"):
            study.posts[:9].to_excel(book, sheet_name=month, index=False)
    cli.refuses("sample book.xlsx -n 5 -o new.csv", "'May', 'June'")


def test_a_merged_cell_names_the_group_of_each_of_its_rows(cli, study):
    posts = study.posts[:200].sort_values("platform")
    posts.set_index(["platform", "id"]).to_excel("book.xlsx")
    found = cli.estimate("book.xlsx --calibration sheet.csv --by platform --assume curve")
    assert found.groupby("platform")["n"].first().equals(posts.groupby("platform").size())
