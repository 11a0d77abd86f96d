import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest

from sklearn_skd import (
    EnergyTwoSampleTest,
    batch_test,
    compare_features,
    compare_groups,
    two_sample_test,
)
from sklearn_skd._data.labels import read_study
from sklearn_skd.plot import FeaturesDisplay

ENERGY = EnergyTwoSampleTest(n_permutations=199, random_state=0)


@pytest.fixture
def frame(rng):
    group = np.repeat(["pre", "post"], 20)
    columns = {"x": rng.normal(3.0 * (group == "post")), "group": group}
    columns |= {"site": np.arange(40) % 2, "ward": np.arange(40) // 2 % 2, "age": rng.random(40)}
    return pd.DataFrame(columns).rename(index="row {}".format)


def test_series_are_matched_by_their_index(frame):
    X, shuffled = frame[["x"]], frame.sample(frac=1, random_state=0)
    study = read_study(X, *(shuffled[name] for name in ("group", "site", "ward", "age")))
    assert study.classes[study.labels].tolist() == frame["group"].tolist()
    for name, values in (
        ("site", study.strata),
        ("ward", study.clusters),
        ("age", study.covariates),
    ):
        np.testing.assert_array_equal(values.ravel(), frame[name])
    y = shuffled["group"]
    assert ENERGY.fit(X, y).pvalue_ == 0.005
    for table in (compare_features(X, y), compare_groups(X, y), batch_test([(X, y)])):
        assert table["pvalue"][0] < 0.001


def test_an_index_that_may_mean_either_is_refused(frame):
    frame = frame.reset_index(drop=True)
    with pytest.raises(ValueError, match="index of y"):
        ENERGY.fit(frame[["x"]], frame["group"].sample(frac=1, random_state=0))
    with pytest.raises(ValueError, match="index of strata"):
        two_sample_test(frame[["x"]], frame[["x"]], strata=[frame["site"][::-1]] * 2)
    stacked = pd.concat([frame[:20], frame[20:].reset_index(drop=True)])
    assert ENERGY.fit(stacked[["x"]], frame["group"]).pvalue_ == 0.005


@pytest.mark.parametrize("gap", [np.nan, None, pd.NA, pd.NaT])
def test_a_gap_in_a_list_of_text_is_no_group(gap):
    X, labels = np.eye(6), ["a", "b", "a", "b", gap, gap]
    for call in (
        lambda: ENERGY.fit(X, labels),
        lambda: ENERGY.fit(X, [0, 1] * 3, strata=labels),
        lambda: compare_groups(X, labels),
        lambda: two_sample_test(X, X, clusters=[labels, labels]),
    ):
        with pytest.raises(ValueError, match="missing values"):
            call()


def test_doses_are_groups_and_ages_are_not(rng):
    X = rng.normal(size=(300, 1))
    assert ENERGY.fit(X, np.tile([0, 0.5, 1], 100)).classes_.tolist() == [0, 0.5, 1]
    assert compare_groups(X, np.tile([0, 0.5, 1], 100), 0.5)["group_b"] == [0, 1]
    for y in (
        np.arange(300) % 24 + 20,
        np.arange(300) % 50,
        pd.Categorical(np.arange(300) % 25 + 20),
    ):
        assert read_study(X, y).labels.max() >= 23
    for y in (np.arange(300) % 25 + 20, np.arange(300) % 25 / 2, X[:, 0]):
        with pytest.raises(ValueError, match="independence_test"):
            read_study(X, y)


@pytest.mark.parametrize(
    "declare",
    [
        lambda f: f.astype({"group": pd.CategoricalDtype(["pre", "post"], ordered=True)}),
        lambda f: f.astype({"group": pd.CategoricalDtype(["pre", "mid", "post"])}),
        lambda f: pl.from_pandas(f).cast({"group": pl.Enum(["pre", "post"])}),
    ],
)
def test_differences_follow_the_categories(frame, declare):
    data = declare(frame[["x", "group"]])
    table = compare_features(data, "group", estimator=ENERGY)
    assert table["mean_difference"][0] == pytest.approx(
        frame["x"][20:].mean() - frame["x"][:20].mean()
    )
    assert (table["group_a"], table["group_b"], table["higher_in"]) == (["pre"], ["post"], ["post"])
    other = compare_features(data, "group", reference="post", estimator=ENERGY)
    assert other["mean_difference"] == pytest.approx(-table["mean_difference"])
    for each in (table, pd.DataFrame(other)):
        legend = FeaturesDisplay(each).plot().ax_.get_legend()
        assert [text.get_text() for text in legend.texts] == ["higher mean in post"]
    assert compare_groups(data, "group", estimator=ENERGY)["name"] == ["pre vs post"]


@pytest.mark.parametrize("hold", [pd.DataFrame, pl.from_pandas])
@pytest.mark.parametrize("zone", [None, "Europe/Madrid"])
def test_days_are_groups(rng, hold, zone):
    days = pd.date_range("2020-01-01", periods=3, tz=zone)
    data = hold(pd.DataFrame({"day": days.repeat(8), "x": rng.normal(size=24)}))
    for reference in (
        days[1],
        "2020-01-02",
        datetime.date(2020, 1, 2),
        np.datetime64("2020-01-02"),
    ):
        table = compare_groups(data, "day", reference, estimator=ENERGY)
        assert (table["group_a"][0], table["group_b"]) == (days[1], [days[0], days[2]])
    offset = " 00:00:00+01:00" if zone else ""
    assert table["name"][0] == f"2020-01-02{offset} vs 2020-01-01{offset}"


def test_several_columns_make_one_stratum(frame):
    data, cell = frame[["x", "group", "site", "ward"]], 2 * frame["site"] + frame["ward"]
    samples = data[:20].drop(columns="group"), data[20:].drop(columns="group")
    result = two_sample_test(*samples, strata=["site", "ward"], estimator=ENERGY)
    assert "within 4 strata" in str(result) and result.estimator.n_features_in_ == 1
    expected = compare_features(frame[["x"]], frame["group"], strata=cell, estimator=ENERGY)
    for workflow in (compare_features, compare_groups):
        table = workflow(data, "group", strata=["site", "ward"], estimator=ENERGY)
        assert table["statistic"] == pytest.approx(expected["statistic"])


class Spy(EnergyTwoSampleTest):
    def fit(self, X, y, **design):
        Spy.design = design
        return super().fit(X, y)


def test_covariates_and_time_order_reach_fit(frame):
    data, options = frame[["x", "group", "age"]], {"estimator": Spy(), "serial": True}
    first, second = data[:20].drop(columns="group"), data[20:].drop(columns="group")
    for call in (
        lambda: two_sample_test(first, second, covariates="age", **options),
        lambda: two_sample_test(first.x, second.x, covariates=[first.age, second.age], **options),
        lambda: compare_groups(data, "group", "pre", covariates=["age"], **options),
        lambda: batch_test([(data, "group")], covariates=["age"], **options),
    ):
        Spy.design = None
        call()
        assert Spy.design.keys() == {"covariates", "serial"}
        np.testing.assert_array_equal(Spy.design["covariates"], frame[["age"]])
    two_sample_test(first, second, estimator=Spy())
    assert Spy.design == {}


def test_covariates_of_any_kind():
    X, y = np.eye(4), [0, 1, 0, 1]
    given = pd.DataFrame({"age": [1, 3, None, 3], "batch_id": [7, 7, 9, 9], "sex": list("fmmf")})
    values = read_study(X, y, covariates=given).covariates
    np.testing.assert_array_equal(values[:, 0], [1, 3, 3, 3])
    expected = [[0, 1, 0, 1, 0], [0, 1, 0, 0, 1], [1, 0, 1, 0, 1], [0, 0, 1, 1, 0]]
    np.testing.assert_array_equal(values[:, 1:] > 0, expected)
    np.testing.assert_array_equal(
        read_study(X, y, covariates=list("fmmf")).covariates, values[:, 4:]
    )
    with pytest.raises(ValueError, match=r"'day' \(dates"):
        read_study(X, y, covariates=given.assign(day=pd.Timestamp("2026-01-01")))
    with pytest.raises(ValueError, match="one row for each"):
        read_study(X, y, covariates=[1, 2, 3])
