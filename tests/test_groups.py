import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import skquant as sq
from skquant.diagnostics import compare_assumptions


def test_groups_in_any_order_equal_separate_calls(fitted, job):
    rng = np.random.default_rng(0)
    groups, views = (
        rng.choice(["c", "a", "b"], len(job.target)),
        rng.lognormal(size=len(job.target)),
    )
    result = sq.estimate_by_group(fitted, job.target, groups, sample_weight=views, random_state=0)
    assert result.groups.tolist() == ["a", "b", "c"]
    for g, key in enumerate(result.groups):
        rows = groups == key
        alone = fitted.predict_interval(job.target[rows], sample_weight=views[rows], random_state=0)
        for name in ("prevalence", "low", "high"):
            assert_allclose(getattr(result, name)[g], getattr(alone, name), atol=1e-6)


@pytest.mark.parametrize("form", [pd.DataFrame, pl.DataFrame, dict, lambda d: tuple(d.values())])
def test_several_keys(form):
    keys = {"site": np.array(["y", "x", "y", "x"]), "week": np.array([2, 10, 2, 9])}
    q = sq.ProbabilisticCount().fit([0.1, 0.9], [0, 1])
    result = sq.estimate_by_group(q, [0.2, 0.5, 0.4, 0.7], form(keys), n_resamples=0)
    assert result.groups.tolist() == [("x", 9), ("x", 10), ("y", 2)]
    assert_allclose(result.prevalence[:, 1], [0.7, 0.5, 0.3])
    assert result.difference(("x", 9), ("y", 2)).prevalence[1] == pytest.approx(0.4)
    frame = result.to_frame()
    assert list(frame)[2:] == ["class", "assumption", "prevalence", "low", "high", "n"]
    assert frame.iloc[-1, [0, 1, 2, 7]].tolist() == ["y", 2, 1, 2]


def test_dates_as_keys():
    days = pd.Series(pd.to_datetime(["2024-02-01", "2024-01-01", "2024-02-01"]), name="day")
    result = sq.estimate_by_group(
        sq.ProbabilisticCount().fit([0.1, 0.9], [0, 1]), [0.2, 0.5, 0.4], days
    )
    assert result.to_frame()["day"].iloc[0] == days[1]
    assert result.difference(days[1], days[0]).prevalence[1] == pytest.approx(0.2)


@pytest.mark.parametrize("make", [sq.CalibratedCount, sq.MaximumLikelihood])
def test_a_difference_cancels_a_shared_calibration_only(make, draw):
    first, second = (make().fit(*draw(300, [0.7, 0.3], seed)) for seed in (0, 1))
    target = np.r_[draw(100_000, [0.7, 0.3], 2)[0], draw(100_000, [0.69, 0.31], 3)[0]]
    periods = np.repeat(["before", "after"], 100_000)

    def gap_width(q):
        gap = sq.estimate_by_group(q, target, periods, random_state=0).difference("after", "before")
        return gap.high[1] - gap.low[1]

    assert gap_width({"before": first, "after": first}) == pytest.approx(gap_width(first), 1e-4)
    assert 6 * gap_width(first) < gap_width({"before": first, "after": second})


def test_identical_groups_still_vary_independently():
    q = sq.ClassifyAndCount().fit([0, 1], [0, 1])
    result = sq.estimate_by_group(q, np.tile([0, 1], 200), np.repeat([0, 1], 200), random_state=0)
    assert result.difference(0, 1).high[1] == pytest.approx(1.96 * np.sqrt(0.5 / 200), rel=0.12)


def test_one_calibration_per_platform():
    by_site = {
        site: sq.ClassifyAndCount(cut).fit([0, 1], [0, 1]) for site, cut in (("x", 0.2), ("y", 0.8))
    }
    keys = pd.DataFrame({"site": ["y", "x", "x", "y"], "week": [1, 1, 2, 1]})
    result = sq.estimate_by_group(by_site, [0.5, 0.5, 0.1, 0.9], keys)
    assert result.prevalence[:, 1].tolist() == [1, 0, 0.5]
    with pytest.raises(ValueError, match="no technique for 'z'"):
        sq.estimate_by_group(by_site, [0.5, 0.5], ["x", "z"])


@pytest.mark.parametrize(
    ("groups", "options", "message"),
    [
        (["a", "b"], {}, "groups has length 2"),
        (["a", None, "b"], {}, "missing value.*position 1"),
        (["a", "a", "b"], {"sample_weight": [1, 1, 0]}, "'b' has a total weight of zero"),
        (pd.Series(list("abc"), index=[2, 1, 0]), {}, "different orders"),
    ],
)
def test_bad_groups_are_named(groups, options, message):
    q = sq.CalibratedCount().fit([0.1, 0.9], [0, 1])
    with pytest.raises(ValueError, match=message):
        sq.estimate_by_group(q, pd.Series([0.1, 0.5, 0.9]), groups, **options)


def test_limits_are_refused():
    q = sq.ProbabilisticCount().fit([0.1, 0.9], [0, 1])
    with pytest.raises(ValueError, match="limit of 1,000,000"):
        sq.estimate_by_group(q, np.zeros(1_000_001), np.arange(1_000_001), n_resamples=0)
    with pytest.raises(ValueError, match="Lower n_resamples"):
        sq.estimate_by_group(q, np.zeros(1000), np.arange(1000), n_resamples=1_000_000)


def test_a_multi_index_is_its_levels(draw):
    scores, labels = draw(600, [0.6, 0.4], 0)
    rows = np.arange(600)
    keys = pd.DataFrame({"site": np.where(rows % 2, "x", "y"), "week": rows % 3})
    index = pd.MultiIndex.from_frame(keys)

    def results(groups):
        q = sq.LearnedShift().fit(
            scores[:200], labels[:200], scores, sample_groups=groups[:200], base_groups=groups
        )
        plain = sq.MaximumLikelihood().fit(scores, labels)
        by_site = dict.fromkeys("xy", plain)
        frames = [
            sq.estimate_by_group(each, scores, groups, random_state=0) for each in (q, by_site)
        ]
        frames.append(compare_assumptions(plain, scores, groups=groups, random_state=0).curve)
        sample = sq.select_calibration_sample(scores, 100, groups=groups, random_state=0)
        return pd.concat(each.to_frame() for each in frames), sample.indices

    (expected, picked), (found, found_picked) = results(keys), results(index)
    pd.testing.assert_frame_equal(found, expected)
    assert found_picked.tolist() == picked.tolist()
    q = sq.ProbabilisticCount().fit([0.1, 0.9], [0, 1])
    assert sq.estimate_by_group(q, scores, index.to_flat_index()).groups[0] == ("x", 0)


# Berlin's clocks go back, so the second and third of these both read 02:00.
HOURS = pd.date_range("2024-10-26 23:00", periods=4, freq="h", tz="UTC").tz_convert("Europe/Berlin")


@pytest.mark.parametrize("is_chunked", [False, True])
@pytest.mark.parametrize("has_site", [False, True])
@pytest.mark.parametrize(
    "form",
    [
        pd.Series,
        pd.DatetimeIndex,
        lambda times: pd.Series(times, dtype="category"),
        lambda times: list(times.to_pydatetime()),
        lambda times: (
            pl.Series(times.tz_convert(None).to_numpy())
            .dt.replace_time_zone("UTC")
            .dt.convert_time_zone("Europe/Berlin")
        ),
    ],
)
def test_zoned_keys_come_back_as_given(form, has_site, is_chunked):
    def keys(rows):
        hours = form(HOURS[rows])
        return {"hour": hours, "site": np.full(len(rows), "x")} if has_site else hours

    scores, parts = np.array([0.1, 0.2, 0.4, 0.8]), [[3, 2], [1, 0], [2]]
    given = scores[[2, 0, 1, 3]], keys([2, 0, 1, 3])
    if is_chunked:
        given = (scores[rows] for rows in parts), map(keys, parts)
    result = sq.estimate_by_group(sq.ProbabilisticCount().fit([0.1, 0.9], [0, 1]), *given)
    assert_allclose(result.prevalence[:, 1], scores)
    hours = [key[0] if has_site else key for key in result.groups]
    assert [hour.isoformat() for hour in hours] == [hour.isoformat() for hour in HOURS]
    column = result.to_frame().iloc[::2, 0]
    assert str(column.dt.tz) == "Europe/Berlin"
    assert column.tolist() == HOURS.tolist()
    for times in (HOURS, HOURS.tz_convert("UTC"), HOURS.to_pydatetime(), list(form(HOURS))):
        later, earlier = ((times[k], "x") if has_site else times[k] for k in (2, 1))
        assert result.difference(later, earlier).prevalence[1] == pytest.approx(0.2)


def test_chunks_with_and_without_a_zone_are_refused():
    q = sq.ProbabilisticCount().fit([0.1, 0.9], [0, 1])
    with pytest.raises(ValueError, match="time zone in all or in none"):
        sq.estimate_by_group(
            q, iter([[0.1], [0.2]]), iter([HOURS[:1], HOURS[:1].tz_localize(None)])
        )
