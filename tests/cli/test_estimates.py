"""The numbers, against the truth and against the library on every row."""

from pathlib import Path
from urllib.parse import parse_qsl

import numpy as np
import pandas as pd
import pytest

import skquant as sq

TECHNIQUES = {"curve": sq.CalibratedCount, "densities": sq.MaximumLikelihood}


def positives(found):
    return found[found["class"] == 1]


@pytest.mark.parametrize("has_base", [True, False], ids=["base", "no base"])
@pytest.mark.parametrize("is_weighted", [True, False], ids=["views", "items"])
def test_results_are_the_librarys_with_the_sheets_weights(
    cli, study, simulate, has_base, is_weighted
):
    later, _ = simulate(4000, 2, shares=(0.4, 0.3, 0.2))
    later.rename(columns={"platform": "site"}).to_csv("later.csv", index=False)
    options = "--by site" + " --base posts.csv" * has_base + " --weight views" * is_weighted
    found = positives(cli.estimate(f"later.csv --calibration sheet.csv {options}"))
    sheet, posts = study.sheet, study.posts
    weights = [float(dict(parse_qsl(cell))["weight"]) for cell in sheet["skquant_design"]]
    for assumption, technique in TECHNIQUES.items():
        q = technique().fit(
            *(sheet["score"], sheet["label"], posts["score"] if has_base else None),
            sample_weight=weights,
            exposure=sheet["views"] if is_weighted else None,
            base_weight=posts["views"] if is_weighted and has_base else None,
        )
        expected = sq.estimate_by_group(
            *(q, later["score"], later["platform"]),
            sample_weight=later["views"] if is_weighted else None,
            n_resamples=4000,
            random_state=0,
        )
        own = found[found["assumption"] == assumption]
        np.testing.assert_allclose(own["prevalence"], expected.prevalence[:, 1], atol=5e-4)
        # From seed to seed, an end of the interval varies by up to 4% of its width.
        bounds = np.column_stack([expected.low[:, 1], expected.high[:, 1]])
        assert (np.abs(own[["low", "high"]].to_numpy() - bounds) < 0.15 * np.diff(bounds)).all()
        assert own["n"].tolist() == expected.n_items.tolist()


@pytest.mark.parametrize("assume", ["curve", "densities", "learned"])
def test_a_sample_drawn_by_views_gives_the_share_of_views_and_of_items(cli, study, assume):
    cli.label("posts.csv -n 2000 --weight views", study.truth, "big.csv")
    words = f"posts.csv --calibration big.csv --assume {assume}"
    of_views = np.average(study.truth, weights=study.posts["views"])
    assert of_views > study.truth.mean() + 0.15
    assert cli.estimate(words)["prevalence"][1] == pytest.approx(study.truth.mean(), abs=0.025)
    found = cli.estimate(f"{words} --weight views")
    assert found["prevalence"][1] == pytest.approx(of_views, abs=0.025)


def test_the_learned_shift_is_chosen_aloud_and_finds_each_groups_share(cli, study):
    cli.label("posts.csv -n 1500 --by platform", study.truth, "big.csv")
    found = positives(cli.estimate("posts.csv --calibration big.csv --by platform"))
    assert list(found) == ["platform", "class", "assumption", "prevalence", "low", "high", "n"]
    assert set(found["assumption"]) == {"learned"}
    assert "Assumption: learned shift" in cli.said
    truth = pd.Series(study.truth).groupby(study.posts["platform"]).mean()
    np.testing.assert_allclose(found["prevalence"], truth, atol=0.035)
    found = positives(cli.estimate("posts.csv --calibration big.csv --by platform --assume curve"))
    assert found["high"].iloc[-1] < truth["vidéo"]
    assert "The labeled groups speak against 'curve'" in cli.said


def test_without_groups_both_assumptions_are_shown(cli, study, simulate):
    later, truth = simulate(4000, 3, shares=(0.6, 0.6, 0.6))
    later.to_csv("later.csv", index=False)
    found = positives(cli.estimate("later.csv --calibration sheet.csv")).set_index("assumption")
    assert found["low"]["densities"] < truth.mean() < found["high"]["densities"]
    assert found["high"]["curve"] < found["low"]["densities"]
    assert "Both assumptions are shown" in cli.said
    assert "The two assumptions disagree" in cli.said


@pytest.mark.parametrize(("period", "code"), [("day", "D"), ("week", "W-SUN"), ("month", "M")])
def test_periods_are_named_by_their_first_day(cli, study, period, code):
    words = f"posts.csv --calibration sheet.csv --date date --period {period} --assume curve"
    found = positives(cli.estimate(words))
    starts = pd.to_datetime(study.posts["date"]).dt.to_period(code).dt.start_time.astype(str)
    assert dict(zip(found["date"], found["n"], strict=True)) == starts.value_counts().to_dict()


def test_many_classes_are_matched_with_their_columns_by_name(cli, draw):
    scores, labels = draw(5000, [0.5, 0.3, 0.15, 0.05], 0)
    names = np.array(["sport", "art", "news", "cats"])
    table = pd.DataFrame(scores, columns=[f"p_{name}" for name in names])
    table.to_csv("posts.csv", index_label="id")
    sheet = cli.label("posts.csv -n 800 --score p_*", names[labels])
    found = cli.estimate("posts.csv --calibration sheet.csv --score p_*")
    truth = pd.Series(names[labels]).value_counts(normalize=True)
    np.testing.assert_allclose(found["prevalence"], truth[found["class"]], atol=0.03)
    assert len(found) == 8
    sheet[sheet["label"] != "cats"].to_csv("sheet.csv", index=False)
    without = cli.estimate("posts.csv --calibration sheet.csv --score p_* --assume curve")
    assert without["class"].tolist() == ["art", "cats", "news", "sport"]
    assert "cats, has 0 labels" in cli.said


def test_named_classes_are_never_swapped(cli, study):
    names = study.sheet["label"].map({1: "abusive", 0: "fine"})
    study.sheet.assign(label=names).to_csv("named.csv", index=False)
    found = cli.estimate(f"posts.csv --calibration named.csv {study.options}")
    own, expected = found.query("`class` == 'abusive'"), positives(study.clean)
    np.testing.assert_allclose(own["prevalence"], expected["prevalence"], atol=1e-4)
    assert cli.said.startswith("Prevalence of abusive")


def test_ratings_work_as_scores(cli, study):
    study.posts.assign(score=np.ceil(5 * study.posts["score"])).to_csv("posts.csv", index=False)
    cli.label("posts.csv -n 1500", study.truth, "rated.csv")
    found = positives(cli.estimate("posts.csv --calibration rated.csv"))
    np.testing.assert_allclose(found["prevalence"], study.truth.mean(), atol=0.02)


def test_no_positive_label_gives_a_bound(cli, study):
    study.posts[:50].assign(label="no").to_csv("gold.csv", index=False)
    (row,) = positives(cli.estimate("posts.csv --calibration gold.csv")).itertuples()
    assert row.low == 0
    assert 0.04 < row.high < 0.1


def _own_sample(study, chance):
    is_picked = np.random.RandomState(1).rand(len(chance)) < chance
    gold = study.posts.assign(label=study.truth)[is_picked]
    gold.to_csv("gold.csv", index=False)
    return gold


def test_a_random_sample_of_ones_own_needs_no_base(cli, study):
    gold = _own_sample(study, np.full(6000, 0.2))
    found = positives(cli.estimate("posts.csv --calibration gold.csv"))
    np.testing.assert_allclose(found["prevalence"], gold["label"].mean(), atol=0.02)
    assert "taken as a random sample" in cli.said


def test_a_sample_chosen_by_score_is_not_taken_for_random(cli, study):
    gold = _own_sample(study, 0.1 + 0.8 * study.posts["score"] ** 2)
    assert gold["label"].mean() > study.truth.mean() + 0.1
    cli.refuses("estimate posts.csv --calibration gold.csv", "not a random sample", "--base")
    found = positives(cli.estimate("posts.csv --calibration gold.csv --base posts.csv"))
    np.testing.assert_allclose(found["prevalence"], study.truth.mean(), atol=0.02)
    assert "plainly not at random" in cli.said


def test_a_sample_chosen_by_group_is_reweighted(cli, study):
    _own_sample(study, np.where(study.posts["platform"] == "vidéo", 1, 0.15))
    words = "posts.csv --calibration gold.csv --base posts.csv --by platform --assume curve"
    found = positives(cli.estimate(words))
    overall = np.average(found["prevalence"], weights=found["n"])
    assert overall == pytest.approx(study.truth.mean(), abs=0.02)
    assert "spread over 'platform' unlike posts.csv" in cli.said


def test_a_sample_chosen_by_views_does_not_count_them_twice(cli, study):
    _own_sample(study, study.posts["views"] / 1000)
    words = "posts.csv --calibration gold.csv --base posts.csv --weight views"
    truth = np.average(study.truth, weights=study.posts["views"])
    np.testing.assert_allclose(positives(cli.estimate(words))["prevalence"], truth, atol=0.025)


def test_labels_of_other_periods_keep_their_weight(cli, study):
    _own_sample(study, 0.3 * (study.posts["date"] < "2024-02-03"))
    study.posts[study.posts["date"] >= "2024-02"].to_csv("later.csv", index=False)
    words = "later.csv --calibration gold.csv --assume curve"
    plain = cli.estimate(words)["prevalence"][1]
    found = positives(cli.estimate(f"{words} --date date --period month"))
    assert np.average(found["prevalence"], weights=found["n"]) == pytest.approx(plain, abs=1e-3)
    assert "no assumption" not in cli.said


def test_the_wrong_base_is_refused(cli, study):
    study.posts.assign(score=study.posts["score"] / 2).to_csv("other.csv", index=False)
    words = "estimate posts.csv --calibration sheet.csv --base other.csv"
    cli.refuses(words, "sheet.csv was not drawn from other.csv")
    assert "Warning: Fit check" in cli("estimate other.csv --calibration sheet.csv")


def test_a_changed_classifier_widens_the_densities_interval_and_says_so(cli, study):
    study.posts.assign(score=study.posts.score / 2).to_csv("later.csv", index=False)
    rows = cli.estimate("later.csv --calibration sheet.csv --base posts.csv --report report.html")
    row = rows[(rows["class"] == 1) & (rows.assumption == "densities")].iloc[0]
    assert row.low < study.truth.mean() < row.high
    assert "'densities': Widened for misfit" in cli.said
    assert "They were widened" in Path("report.html").read_text()


def test_a_class_without_labels_gets_a_bound(cli, draw):
    scores, truth = draw(6000, [0.6, 0.398, 0.002], 0, 3)
    table = pd.DataFrame(scores, columns=["score_ant", "score_bee", "score_cat"])
    table.to_csv("all.csv", index=False)
    table.assign(label=np.array(["ant", "bee", "cat"])[truth])[truth < 2][:300].to_csv("gold.csv")
    rows = cli.estimate("all.csv --calibration gold.csv --base all.csv --report report.html")
    bounds = rows[rows["class"] == "cat"].set_index("assumption").high
    assert np.mean(truth == 2) < bounds["curve"] < 0.03
    assert np.mean(truth == 2) < bounds["densities"] < 0.1
