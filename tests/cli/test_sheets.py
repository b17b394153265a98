"""The labeling sheet, on its way through a spreadsheet and back."""

import shlex
from pathlib import Path
from urllib.parse import parse_qsl

import numpy as np
import pandas as pd
import pytest
from openpyxl import load_workbook
from pandas.testing import assert_frame_equal

from skquant.cli import _sample

DATA = Path(__file__).parent / "data"


def design_weights(sheet):
    return np.array([float(dict(parse_qsl(cell))["weight"]) for cell in sheet["skquant_design"]])


def test_sheet_has_the_users_rows_an_empty_label_and_a_working_next_command(cli, study):
    said = cli(f"sample posts.csv -n 300 {study.columns} -o new.csv")
    sheet = pd.read_csv("new.csv")
    assert list(sheet) == [*study.posts, "label", "skquant_design"]
    assert sheet["id"].nunique() == 300
    assert sheet["label"].isna().all()
    assert_frame_equal(
        sheet[list(study.posts)], study.posts.loc[sheet["id"]].reset_index(drop=True)
    )
    sheet.assign(label=study.truth[sheet["id"]]).to_csv("new.csv", index=False)
    assert "6,000 items in 9 groups" in cli(shlex.join(shlex.split(said.splitlines()[-1])[1:]))


@pytest.mark.parametrize("options", ["--by platform", "--weight views"])
@pytest.mark.parametrize("pool", [10**6, 1], ids=["whole base", "thinned base"])
def test_weights_give_back_the_bases_totals(cli, simulate, monkeypatch, options, pool):
    monkeypatch.setattr(_sample, "_POOL_SCORES", pool)
    posts, truth = simulate(50_000, 1)
    posts.drop(columns="text").to_csv("posts.csv", index=False)
    sheet = cli.label(f"posts.csv -n 1000 {options}", truth)
    weights = design_weights(sheet)
    if "views" in options:
        assert sheet["views"].mean() > 2 * posts["views"].mean()
        assert weights @ sheet["views"] == pytest.approx(posts["views"].sum(), rel=0.05)
    else:
        assert (sheet["platform"] == "vidéo").mean() > 0.2
        totals = pd.Series(weights).groupby(sheet["platform"]).sum()
        np.testing.assert_allclose(totals, posts.groupby("platform").size(), rtol=0.05)


def _as_excel_dates(sheet):
    return sheet.assign(date=pd.to_datetime(sheet["date"]))


SAVES = {
    "sorted.csv": lambda s, path: s.sort_values("score").to_csv(path, index=False),
    "book.xlsx": lambda s, path: _as_excel_dates(s[::-1]).to_excel(path, index=False, startrow=2),
    "european.csv": lambda s, path: _as_excel_dates(s).to_csv(
        path, sep=";", decimal=",", date_format="%d.%m.%Y", encoding="utf-8-sig", index=False
    ),
    "rounded.csv": lambda s, path: s.round({"score": 2}).to_csv(path, index=False),
    "rearranged.tsv": lambda s, path: s.iloc[:, ::-1].assign(notes="x").to_csv(path, sep="\t"),
    "dates-spoiled.csv": lambda s, path: s.assign(date="####").to_csv(path, index=False),
}


@pytest.mark.parametrize("name", SAVES)
def test_saving_the_sheet_another_way_changes_nothing(cli, study, name):
    SAVES[name](study.sheet, name)
    assert_frame_equal(cli.estimate(f"posts.csv --calibration {name} {study.options}"), study.clean)


def test_a_workbook_can_be_drawn_and_filled_in(cli, study):
    cli(f"sample posts.csv -n 600 {study.columns} -o sheet.xlsx")
    book = load_workbook("sheet.xlsx")
    for row in book.active.iter_rows(min_row=2):
        row[-2].value = bool(study.truth[int(row[0].value)])
    book.save("sheet.xlsx")
    found = cli.estimate(f"posts.csv --calibration sheet.xlsx {study.options}")
    assert_frame_equal(found, study.clean)


def test_labels_as_people_type_them(cli, study):
    words = np.array([["no", "No ", "FALSE", "0", "n"], ["Yes", " yes", "TRUE", "1", "1.0"]])
    typed = words[study.sheet["label"], np.arange(600) % 5]
    study.sheet.assign(label=typed).to_csv("typed.csv", index=False)
    found = cli.estimate(f"posts.csv --calibration typed.csv {study.options}")
    assert_frame_equal(found, study.clean)


def test_raters_give_a_majority_and_ties_are_reported(cli, study):
    cli(f"sample posts.csv -n 600 {study.columns} --raters 3 -o rated.csv")
    sheet, right = pd.read_csv("rated.csv"), study.sheet["label"]
    for k in range(3):  # each rater is wrong on another third of the rows
        sheet[f"label_{k + 1}"] = right.where(sheet.index % 3 != k, 1 - right)
    sheet.to_csv("rated.csv", index=False)
    found = cli.estimate(f"posts.csv --calibration rated.csv {study.options}")
    assert_frame_equal(found, study.clean)
    sheet.loc[:1, "label_3"] = None
    sheet.to_csv("rated.csv", index=False)
    said = cli("estimate posts.csv --calibration rated.csv")
    assert "2 rows of rated.csv where the raters tied: 2, 3" in said
    assert "598 labels" in said


def test_unlabeled_rows_are_counted(cli, study):
    study.sheet.loc[450:, "label"] = None
    study.sheet.to_csv("part.csv", index=False)
    said = cli("estimate posts.csv --calibration part.csv")
    assert "450 labels" in said
    assert "Left out 150 unlabeled rows of part.csv" in said


def test_rows_skipped_by_score_do_not_bias_the_share(cli, study):
    sheet = cli.label("posts.csv -n 2000", study.truth, "part.csv")
    sheet.loc[(sheet["score"] < 0.4) & (sheet.index % 4 > 0), "label"] = None
    sheet.to_csv("part.csv", index=False)
    # A target of another size leaves the sheet's weights to stand for the base.
    study.posts[1:].to_csv("other.csv", index=False)
    found = cli.estimate("other.csv --calibration part.csv --assume densities")
    assert found["prevalence"][1] == pytest.approx(study.truth.mean(), abs=0.025)
    assert "left unlabeled by score" in cli.said


def _edit(column, row, value):
    return lambda s: s.assign(**{column: s[column].astype(object).where(s.index != row, value)})


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda s: s.assign(label=None), "has no labels in 'label'"),
        (_edit("label", 3, "yse"), "column 'label', row 5: 'yse' is one class too many"),
        (lambda s: s.assign(label=s["label"].map({1: "x"})), "A blank means not yet labeled"),
        (lambda s: s.assign(label=s["label"].where(s["score"] > 0.5)), "cover only scores from"),
        (lambda s: s.assign(score=np.sort(s["score"])), "If only some columns were sorted"),
        (lambda s: pd.concat([s, s[:1]]), "rows 2 and 602 are the same item"),
        (_edit("skquant_design", 0, "v=1&item="), "row 2: this is not what 'skquant sample' wrote"),
        (_edit("skquant_design", 0, "v=2"), "a newer skquant made this sheet"),
    ],
)
def test_a_spoiled_sheet_is_refused(cli, study, spoil, message):
    spoil(study.sheet).to_csv("bad.csv", index=False)
    cli.refuses("estimate posts.csv --calibration bad.csv", "bad.csv", message)


def test_the_users_own_label_column_is_neither_lost_nor_used(cli, study):
    study.posts.assign(label="mine").to_csv("posts.csv", index=False)
    sheet = cli.label(f"posts.csv -n 600 {study.columns}", study.truth, "new.csv")
    assert set(sheet["original_label"]) == {"mine"}
    found = cli.estimate(f"posts.csv --calibration new.csv {study.options}")
    assert_frame_equal(found, study.clean)


def test_a_sheet_in_format_1_always_opens(cli):
    """Never regenerate these two files: users hold sheets like this one."""
    base, path = DATA / "format-1-base.csv", DATA / "format-1-sheet.csv"
    sheet = pd.read_csv(path)
    is_yes = sheet["label"] == "yes"
    weighted = np.average(is_yes, weights=design_weights(sheet))
    assert is_yes.mean() > weighted + 0.1
    options = f"--calibration {shlex.quote(str(path))} --assume curve"
    found = cli.estimate(f"{shlex.quote(str(base))} {options}")
    assert found["prevalence"][1] == pytest.approx(weighted, abs=0.02)
    assert "The labeled rows were drawn from" in cli.said
