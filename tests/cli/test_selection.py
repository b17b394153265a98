"""Labels that lean too little for a test to notice, and labels without their weights."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from skquant.cli._matching import Margin, rake

BASE = "a.csv --calibration gold.csv --base a.csv --assume curve"


@pytest.fixture
def halves(cli):
    """Two equal groups, one of each class, that the scores cannot tell apart."""
    label = np.arange(8000) % 2
    table = pd.DataFrame({"score": 0.5, "site": label, "views": 1 + 2 * label, "label": label})
    table.drop(columns="label").to_csv("a.csv", index_label="id")
    return table


def leaning(table):
    """54% from one half of 1,000, which a test at the level 0.001 passes."""
    return pd.concat([table.query("label == 0")[:460], table.query("label == 1")[:540]])


@pytest.mark.parametrize(("option", "share"), [("--by site", 0.5), ("--weight views", 0.75)])
def test_labels_are_matched_with_their_base_however_little_they_lean(cli, halves, option, share):
    leaning(halves).to_csv("gold.csv", index=False)
    assert cli.estimate(f"{BASE} {option}")["prevalence"][1] == pytest.approx(share, abs=0.005)
    assert "plainly" not in cli.said


@pytest.mark.parametrize("is_removed", [False, True], ids=["left blank", "removed"])
def test_so_are_the_labeled_rows_of_a_sheet(cli, halves, is_removed):
    sheet = cli.label("a.csv -n 2000 --by site", halves["label"], "gold.csv")
    is_done = sheet.index.isin(leaning(sheet).index)
    done = sheet[is_done] if is_removed else sheet.assign(label=sheet["label"].where(is_done))
    done.to_csv("gold.csv", index=False)
    assert cli.estimate(f"{BASE} --by site")["prevalence"][1] == pytest.approx(0.5, abs=0.005)


def test_matching_many_small_groups_costs_little():
    design_effects = []
    for days in np.random.default_rng(0).integers(365, size=(30, 1000)):
        _, weights = rake([Margin("day", days, np.arange(365), np.ones(365))], np.ones(1000))
        design_effects.append(np.mean(weights**2) / weights.mean() ** 2)
    assert 1 < np.mean(design_effects) < 1.22  # 1.35 for day by day


def test_small_groups_that_were_labeled_unevenly_are_matched_one_by_one():
    sites = np.arange(200).repeat(np.tile([2, 8], 100))
    _, weights = rake([Margin("site", sites, np.arange(200), np.ones(200))], np.ones(1000))
    assert np.average(sites % 2, weights=weights) == pytest.approx(0.5)


def test_days_without_labels_do_not_load_their_weight_on_a_neighbor(cli, halves):
    table = halves.assign(site=np.arange(8000) // 20 + 1000)
    table.to_csv("a.csv", index=False)
    # The first days are labeled evenly, and after a gap one more item is.
    pd.concat([table[:3000:5], table[3301:3302]]).to_csv("gold.csv", index=False)
    share = (150 * 0.5 + 1) / 151  # it stands for its own day alone
    assert cli.estimate(f"{BASE} --by site")["prevalence"][1] == pytest.approx(share, abs=0.001)


@pytest.mark.parametrize("options", ["--assume densities", "--assume learned --by platform"])
def test_without_a_base_the_interval_holds_for_either_source(cli, study, options):
    posts = study.posts.assign(label=study.truth)
    chance = np.where(posts["score"] > 0.5, 0.19, 0.15)
    posts[np.random.default_rng(0).random(6000) < chance].to_csv("gold.csv", index=False)
    words = f"posts.csv --calibration gold.csv {options}"
    unknown, known = cli.estimate(words), cli.estimate(f"{words} --base posts.csv")
    assert (unknown["low"] <= known["low"]).all()
    assert (known["high"] <= unknown["high"]).all()
    assert not unknown["prevalence"].equals(known["prevalence"])


def test_a_sheet_without_its_weights_finds_them_in_the_base(cli, study):
    study.sheet.drop(columns="views").to_csv("bare.csv", index=False)
    found = cli.estimate(f"posts.csv --calibration bare.csv {study.options}")
    assert_frame_equal(found, study.clean)


def test_other_labels_find_their_weights_by_score_or_are_asked_for_them(cli, study):
    posts = study.posts.assign(label=study.truth)
    for scores in (posts["score"] * 0.99 + posts["id"] * 1e-9, posts["score"].round(1)):
        posts.assign(score=scores).to_csv("a.csv", index=False)
        posts.assign(score=scores)[:500].to_csv("gold.csv", index=False)
        right = cli.estimate(f"{BASE} --weight views")
        posts.assign(score=scores)[:500].drop(columns="views").to_csv("gold.csv", index=False)
        if scores.is_unique:
            assert_frame_equal(cli.estimate(f"{BASE} --weight views"), right)
        else:
            cli.refuses(f"estimate {BASE} --weight views", "gold.csv has no column 'views'", "Add")


def test_a_label_whose_group_is_spelled_unlike_the_targets_is_pointed_out(cli, study):
    posts = study.posts.assign(label=study.truth)[:300]
    posts.replace({"platform": {"chat": "Chat"}}).to_csv("gold.csv", index=False)
    said = cli("estimate posts.csv --calibration gold.csv --by platform --assume curve")
    assert "'Chat', 'chat' in 'platform' count as different groups" in said
