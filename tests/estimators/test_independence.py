"""The test against an outcome, its one-call form, and the table of factors."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.signal import lfilter
from scipy.spatial.distance import cdist
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from sklearn_skd import (
    EnergyTwoSampleTest,
    HoldoutTwoSampleTest,
    SupKernelIndependenceTest,
    SupKernelTwoSampleTest,
    compare_factors,
    independence_test,
    two_sample_test,
)
from sklearn_skd._design.outcome import describe_outcome
from sklearn_skd.estimator_checks import check_outcome_unit, parametrize_with_two_sample_checks
from sklearn_skd.plot import KernelsDisplay, NullDistributionDisplay


def quick(*kernel, **params):
    return SupKernelIndependenceTest(*kernel, **{"n_permutations": 99, "random_state": 0} | params)


@pytest.mark.filterwarnings("ignore::UserWarning")  # scikit-learn's data are tiny, and repeat
@parametrize_with_two_sample_checks([quick("energy")])
def test_checks(estimator, check):
    check(estimator)


def test_the_checks_catch_a_test_that_depends_on_the_unit():
    class Rounded(SupKernelIndependenceTest):
        def fit(self, X, y):
            return super().fit(X, np.round(y))

    with pytest.raises(AssertionError, match="unit"):
        check_outcome_unit(Rounded(n_permutations=9))


@pytest.mark.parametrize("approximation", [None, "bundles"])
def test_the_raw_statistic_is_hsic(rng, approximation):
    X, y = rng.normal(size=(70, 3)), rng.exponential(size=(70, 2))
    study = describe_outcome(y)
    features = study.outcome[study.labels, study.outcome_kernels[0].features]
    H = np.eye(70) - 1 / 70
    hsic = np.trace(np.exp(-0.3 * cdist(X, X, "sqeuclidean")) @ H @ features @ features.T @ H)
    test = quick("rbf", gammas=[0.3], calibrate=False, approximation=approximation).fit(X, y)
    assert test.statistic_**2 == pytest.approx(hsic)


def test_the_outcome_kernels_share_their_draws(rng):
    """Of all 720 orders of y, each has the p-value that its rank among the others gives it."""
    X, y = rng.normal(size=(6, 2)), rng.normal(size=6)
    null = quick("energy", n_permutations=720).fit(X, y).null_distribution_
    assert len(null) == 720
    for _ in range(5):
        assert np.abs(null - quick("energy").fit(X, rng.permutation(y)).statistic_).min() < 1e-6


@pytest.mark.parametrize(
    ("shape", "name"),
    [(lambda y: y, "trend"), (np.abs, "extremes"), (lambda y: np.cos(2.5 * y + 1.5), "any shape")],
)
@pytest.mark.parametrize("approximation", [None, "landmarks"])
def test_each_shape_is_found_and_named(rng, shape, name, approximation):
    y = rng.uniform(-2, 2, 150)
    X = rng.normal(size=(150, 3)) + 2 * shape(y)[:, None]
    test = quick(approximation=approximation).fit(X, y)
    assert (test.pvalue_, test.outcome_kernel_) == (0.01, name)
    if name != "any shape":
        assert np.corrcoef(test.decision_function(X), shape(y))[0, 1] > 0.5
        assert test.distance_ > 0.3


def test_every_form_of_an_ordered_outcome_gives_one_result(rng):
    X, codes = rng.normal(size=(40, 3)), np.arange(40) % 4
    names = np.array(["none", "low", "mid", "high"])
    expected = quick().fit(X, codes).statistic_
    for y in [
        codes.tolist(),
        codes[:, None].astype(np.float32),
        pd.Categorical(names[codes], names, ordered=True),
        pd.Series(pd.Categorical(names[codes], names, ordered=True)),
        pl.Series(names[codes], dtype=pl.Enum(names)),
        pd.Series(pd.Timestamp("2020-01-01") + pd.to_timedelta(codes, "D")),
        pd.DataFrame({"dose": codes, "constant": 1.0}),
    ]:
        assert quick().fit(X, y).statistic_ == pytest.approx(expected)


def test_the_order_of_rows_and_columns_changes_nothing(rng):
    X, y, order = rng.normal(size=(300, 3)), rng.normal(size=(300, 3)), rng.permutation(300)
    first, second = quick("energy").fit(X, y), quick("energy").fit(X[order], y[order, ::-1])
    assert (first.pvalue_, first.statistic_) == pytest.approx((second.pvalue_, second.statistic_))


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (np.ones(60), "only one"),
        ([np.nan, *range(59)], "missing"),
        ([-np.inf, *range(59)], "log of a dose"),
        (np.arange(59), "60 rows"),
        ([f"id {i}" for i in range(60)], "in no order"),
    ],
)
def test_bad_outcomes_are_named(rng, y, message):
    with pytest.raises(ValueError, match=message):
        independence_test(rng.normal(size=(60, 2)), y)


def test_a_two_sample_test_points_here(rng):
    with pytest.raises(ValueError, match="independence_test"):
        SupKernelTwoSampleTest().fit(rng.normal(size=(200, 2)), rng.integers(20, 80, 200))
    with pytest.raises(ValueError, match="independence_test"):
        two_sample_test([1, 2, 3], [4, 5, 6], estimator=quick())


def test_clusters_move_as_wholes_or_are_their_own_control(rng):
    subject, noise = np.arange(90) // 3, rng.normal(size=(90, 3))
    for y, words in [
        (rng.normal(size=30)[subject] + rng.normal(0, 0.1, 90), "independent clusters (30)"),
        (np.arange(90) % 3, "independent clusters (30; 30 in several groups)"),
    ]:
        test = quick().fit(noise + y[:, None], y, clusters=subject)
        assert (test.pvalue_, test.result_.comparison.design) == (0.01, words)


def test_a_shared_curve_in_a_covariate_raises_few_alarms():
    pvalues = []
    for seed in range(30):
        z, y, *X = np.random.default_rng(seed).normal(size=(7, 60))
        pvalues.append(quick().fit((X + z**2).T, y + z**2, covariates=z).pvalue_)
    assert np.count_nonzero(np.less_equal(pvalues, 0.05)) <= 4


def test_two_unrelated_series_raise_few_alarms():
    pvalues = []
    for seed in range(40):
        series = lfilter([1], [1, -0.7], np.random.default_rng(seed).normal(size=(300, 2)), axis=0)
        pvalues.append(quick("energy").fit(series[:, :1], series[:, 1], serial=True).pvalue_)
    assert np.mean(pvalues) > 0.38
    assert quick().fit(series[:, :1], series.sum(axis=1), serial=True).pvalue_ == 0.01


def test_the_displays_of_a_test_take_the_result(rng):
    result = independence_test(rng.normal(size=(30, 2)), rng.normal(size=30), estimator=quick())
    for display in (NullDistributionDisplay, KernelsDisplay):
        assert display.from_estimator(result).figure_.axes


def test_a_search_pays_for_its_candidates(rng):
    X = rng.normal(size=(80, 2))
    search = GridSearchCV(quick(), {"kernel": ["linear", "rbf"]}, cv=2).fit(X, np.hypot(*X.T))
    assert search.best_params_ == {"kernel": "rbf"}
    assert search.best_estimator_.pvalue_ == 0.02


@pytest.fixture
def people(rng):
    age = rng.uniform(20, 80, 90)
    frame = pd.DataFrame(rng.gamma(3, size=(90, 4)) + age[:, None] / 15, columns=list("abcd"))
    site = rng.choice(["north", "south", "west"], 90)
    frame["a"] += 3 * (site == "west")
    return frame.assign(age=age, site=site, weight=age + rng.normal(0, 10, 90))


@pytest.mark.parametrize(
    "estimator",
    [quick(), make_pipeline(PCA(), quick()), EnergyTwoSampleTest("braycurtis", n_permutations=99)],
)
def test_one_call_takes_names(people, estimator):
    test = lambda X, y, **design: independence_test(  # noqa: E731
        X, y, estimator=estimator, random_state=0, **design
    )
    assert test(people.drop(columns=["age", "site"]), "weight").pvalue == 0.01
    result = test(people, "weight", covariates="age", strata="site")
    assert result.pvalue > 0.05
    assert "approximate" in repr(result)
    assert json.loads(json.dumps(result.to_dict()))["n_samples"] == 90
    assert test(people["b"], people["age"]).pvalue == 0.01


@pytest.mark.parametrize("metric", ["euclidean", "braycurtis", "precomputed"])
def test_explained_is_the_marginal_sum_of_squares(people, metric):
    X, factors = people[list("abcd")].to_numpy(), people[["age", "site", "weight"]]
    distances = cdist(X, X, metric.replace("precomputed", "cityblock"))
    H = np.eye(90) - 1 / 90
    gower = -H @ distances**2 @ H / 2

    def fitted(frame):
        design = pd.get_dummies(frame).assign(constant=1).to_numpy(float)
        return np.trace(design @ np.linalg.pinv(design) @ gower) / np.trace(gower)

    test = EnergyTwoSampleTest(metric, n_permutations=99)
    table = compare_factors(distances if metric == "precomputed" else X, factors, test, 0)
    expected = [fitted(factors) - fitted(factors.drop(columns=name)) for name in factors]
    assert table["explained"] == pytest.approx(expected)
    assert (table["pvalue"] <= 0.05).tolist() == [True, True, False]


@pytest.mark.parametrize(
    "estimator",
    [
        SupKernelTwoSampleTest(n_permutations=99),
        quick(),
        HoldoutTwoSampleTest(LogisticRegression(), n_permutations=99),
    ],
)
def test_factors_by_name_with_gaps_and_nesting(people, estimator):
    people = people.drop(columns="weight").assign(west=people["site"] == "west")
    people.loc[:4, "age"] = np.nan
    table = pd.DataFrame(compare_factors(people, ["age", "site", "west"], estimator, 0))
    age, _, west = table.itertuples()
    assert age.pvalue <= 0.05
    assert age.n_rows <= 85
    assert np.isnan(west.pvalue)
    assert west.explained == 0
    assert "no overlap" in west.note


def test_pyrifos(read):
    weeks = read("pyrifos.csv.gz").groupby("week")
    test = quick(n_permutations=499)
    found = [test.fit(w.iloc[:, 3:], np.log(w["dose"] + 0.05)).pvalue_ <= 0.05 for _, w in weeks]
    assert not any(found[:2])
    assert sum(found[2:]) >= 8


def test_explained_is_that_of_vegan(read):
    """The values are those of vegan 2.6.4, for adonis2(X ~ week + dose, by = "margin")."""
    ditches = read("pyrifos.csv.gz")
    test = EnergyTwoSampleTest("braycurtis", n_permutations=0)
    table = compare_factors(ditches.drop(columns="ditch"), ["week", "dose"], test)
    assert table["explained"] == pytest.approx([0.1251109, 0.07319378], abs=1e-7)
