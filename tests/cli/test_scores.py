"""Scores of any shape give the library's result, though the commands count them in cells."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import skquant as sq
from skquant.cli._database import open_database
from skquant.cli._grid import cell_sql
from skquant.cli._scale import are_usual

RNG = np.random.default_rng(0)
TRUTH, LUCK = (RNG.random(8000) < 0.3).astype(int), RNG.random(8000)
MARGINS = RNG.normal(2 * TRUTH - 1)
SHAPES = {
    "piled up": 0.05 + 0.003 * np.exp(MARGINS) * (LUCK < 0.9) * LUCK**4,
    "narrow band": 0.5 + 1e-4 * MARGINS,
    "two piles": np.where(LUCK < 0.5, 0.1, 0.9) + 1e-3 * MARGINS,
    "margins": 1000 + MARGINS,
    "tiny margins": 1e-4 * MARGINS,
    "ratings": (MARGINS + 3).round().clip(1, 5),
    "sentinel": np.where(LUCK < 0.15, -9999, MARGINS),
    "minus one": np.where(LUCK < 0.05, -1, expit(MARGINS)),
}


def estimate(cli, scores, n_labels=800):
    table = pd.DataFrame({"score": scores, "label": TRUTH})
    table[["score"]].to_csv("a.csv", index=False)
    table[:n_labels].to_csv("gold.csv", index=False)
    return cli.estimate("a.csv --calibration gold.csv --base a.csv --assume curve").iloc[1]


@pytest.mark.parametrize("shape", SHAPES)
def test_the_result_is_the_librarys_on_every_row(cli, shape):
    scores = SHAPES[shape]
    if shape == "tiny margins":  # these must not be taken for probabilities, and cut off at 0
        scores = scores * 1e4
    q = sq.CalibratedCount().fit(scores[:800], TRUTH[:800], scores)
    right = q.predict_interval(scores, n_resamples=4000, random_state=0)
    found = estimate(cli, SHAPES[shape])
    assert found.prevalence == pytest.approx(right.prevalence[1], abs=0.003)
    assert found.high - found.low == pytest.approx(right.high[1] - right.low[1], rel=0.1)


def test_rounding_outside_zero_and_one_is_still_a_probability(cli):
    scores = (0.5 + MARGINS / 3).clip(-0.00002, 1.00001)
    assert estimate(cli, scores).equals(estimate(cli, scores.clip(0, 1)))
    scores[-1] = 1.01
    pd.DataFrame({"score": scores}).to_csv("b.csv", index=False)
    cli.refuses("estimate b.csv --calibration gold.csv", "not a number from 0 to 1")


@pytest.mark.parametrize(
    ("scores", "sentinel"), [(MARGINS, -9999), (MARGINS, 1e9), (expit(3 * MARGINS - 4), -1)]
)
def test_a_sentinel_does_not_change_where_the_labels_go(cli, scores, sentinel):
    spread = []
    for name, each in (("a", scores), ("b", np.where(LUCK < 0.002, sentinel, scores))):
        pd.DataFrame({"score": each}).to_csv(f"{name}.csv", index_label="id")
        sheet = cli.label(f"{name}.csv -n 1000", TRUTH, f"{name}-sheet.csv")
        edges = np.quantile(scores, [0.02, 0.5, 0.8, 0.98])
        spread.append(np.bincount(edges.searchsorted(scores[sheet["id"]])))
    np.testing.assert_allclose(*spread, atol=20)
    assert (sheet["score"] == sentinel).sum() == 10
    assert (sheet["score"][:900] == sentinel).any()
    weights = sheet["skquant_design"].str.extract(r"weight=([^&]+)")[0].astype(float)
    assert weights[sheet["score"] == sentinel].sum() == pytest.approx((LUCK < 0.002).sum(), abs=1)
    assert "drawn from b.csv" in cli("estimate b.csv --calibration b-sheet.csv --assume curve")


@pytest.mark.parametrize(
    "scores",
    [[-1, 0, 1], [1, 2, 3, 4, 5], [5, 5], MARGINS, 20 * TRUTH + MARGINS / 100],
    ids=["signs", "ratings", "one value", "margins", "two clusters"],
)
def test_ordinary_scores_have_no_outliers(scores):
    assert are_usual(np.array(scores, float)).all()


def test_a_sentinel_does_not_hide_that_the_labels_miss_most_scores(cli):
    table = pd.DataFrame({"score": SHAPES["sentinel"], "label": TRUTH})
    table.to_csv("a.csv", index=False)
    table[(LUCK < 0.15) | (MARGINS > 0.5)].to_csv("gold.csv", index=False)
    cli.refuses("estimate a.csv --calibration gold.csv --base a.csv", "only scores from 0.5")


def test_the_library_finds_every_labeled_score_in_the_base(cli, monkeypatch):
    calls, fit = [], sq.CalibratedCount.fit

    def record(self, scores, labels, base, **options):
        calls.append(np.isin(scores, base.scores).all())
        return fit(self, scores, labels, base, **options)

    monkeypatch.setattr(sq.CalibratedCount, "fit", record)
    estimate(cli, expit(MARGINS))
    assert calls == [True]


def test_the_thin_tail_of_a_narrow_band_is_divided_too():
    """That is where a rare class lies, and where a later target may."""
    scores = 0.5 + 1e-4 * MARGINS
    with open_database() as database:
        cell = cell_sql(database, scores[:100], are_probabilities=True)
        tail = np.sort(scores)[-40:].tolist()
        ((n_cells,),) = database.rows(f"SELECT count(DISTINCT {cell}) FROM unnest({tail}) t(s0)")
    assert n_cells >= 10
