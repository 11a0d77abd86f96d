import datetime
import json
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
import reference
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from sklearn_skd import (
    EnergyTwoSampleTest,
    HoldoutTwoSampleTest,
    SupKernelTwoSampleTest,
    two_sample_test,
)
from sklearn_skd.exceptions import ResolutionWarning, SkippedColumnsWarning


def run(*samples, **options):
    return two_sample_test(*samples, random_state=0, **options)


@pytest.fixture
def frames(rng):
    def frame(n):
        return pd.DataFrame(
            {
                "age": rng.integers(20, 70, n),
                "income": np.where(rng.random(n) < 0.1, np.nan, rng.lognormal(size=n)),
                "city": rng.choice(np.array(["Vic", "Reus", "Olot", None]), n),
                "member": rng.random(n) < 0.5,
            }
        )

    return frame(60), frame(45)


def test_the_function_is_the_estimator(rng):
    a, b = rng.normal(size=(2, 30))
    test = SupKernelTwoSampleTest(random_state=0)
    result = two_sample_test(a.tolist(), pd.Series(b), estimator=test)
    assert not hasattr(test, "pvalue_")
    assert result.pvalue == test.fit(*reference.pooled(a, b)).pvalue_
    assert run(pd.Series(a, name="x"), pd.Series(b, name="y")).pvalue == result.pvalue


def test_the_result_reads_and_serialises(frames):
    result = two_sample_test(*frames)
    facts = json.loads(json.dumps(result.to_dict(), allow_nan=False))
    assert (facts["sizes"], facts["pvalue"]) == ([60, 45], result.pvalue)
    assert two_sample_test(*frames, random_state=facts["seed"]).to_dict() == facts
    assert "60 vs 45 rows" in str(result)
    assert "independent rows" in str(result)
    skipped = run(*frames, estimator=EnergyTwoSampleTest(n_permutations=0))
    assert skipped.to_dict()["pvalue"] is None


@pytest.mark.parametrize(
    "convert",
    [
        lambda f: f[f.columns[::-1]],
        lambda f: f.convert_dtypes(),
        lambda f: f.astype({"city": "category", "member": "boolean", "age": "float32"}),
        lambda f: f.astype(object),
        lambda f: f.assign(age=f["age"].map(Decimal)).set_index(f.index * 0),
        lambda f: pl.DataFrame(f.astype(object).where(f.notna(), None).to_dict("list")),
    ],
)
def test_frames_as_they_come(frames, convert):
    before, after = frames
    expected, copy = run(before, after), after.copy()
    for result in (run(before, convert(after)), run(convert(before), convert(after))):
        assert result.statistic == pytest.approx(expected.statistic)
        assert result.pvalue == expected.pvalue
    pd.testing.assert_frame_equal(after, copy)


def test_a_numeric_frame_equals_its_array(rng):
    a, b = rng.normal(size=(2, 30, 3))
    assert run(pd.DataFrame(a), pd.DataFrame(b)[[2, 0, 1]]).statistic == run(a, b).statistic


@pytest.mark.parametrize("estimator", [None, EnergyTwoSampleTest()])
def test_more_gaps_are_a_change(rng, estimator):
    before, after = (
        pd.DataFrame(1000 * rng.normal(size=(150, 2)), columns=["a", "b"]) for _ in "ab"
    )
    after.loc[:60, "b"] = np.nan
    result = run(before, after, estimator=estimator)
    assert result.pvalue < 0.001
    assert estimator or "differ most  b" in str(result)


@pytest.mark.parametrize(
    ("column", "reason"),
    [
        (lambda n: pd.date_range("2026-01-01", periods=n), "dates"),
        (lambda n: pd.period_range("2026-01", periods=n, freq="M"), "dates"),
        (lambda n: [datetime.date(2026, 1, 1)] * n, "dates"),
        (lambda n: ["2026-01-01"] * n, "dates"),
        (lambda n: ["Jan 5, 2026"] * n, "dates"),
        (lambda n: [f"user{n}-{i}" for i in range(n)], "identifier"),
        (lambda n: np.arange(n) + n, "counts the rows"),
        (lambda n: np.arange(n)[::-1].astype(str), "counts the rows"),
        (lambda n: [[1, 2]] * n, "lists"),
        (lambda n: [None] * n, "no values"),
    ],
)
def test_columns_that_cannot_be_compared_are_left_out(frames, column, reason):
    extended = [frame.assign(extra=column(len(frame)), user_id=7) for frame in frames]
    with pytest.warns(SkippedColumnsWarning, match="'extra'") as caught:
        result = run(*extended)
    assert len(caught) == 1
    assert set(result.skipped) == {"extra", "user_id"}
    assert reason in result.skipped["extra"] and result.skipped["extra"] in str(result)
    assert result.to_dict()["skipped"] == result.skipped
    assert result.statistic == run(*frames).statistic


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda a, b: run(a, b.drop(columns="age")), "'age'"),
        (lambda a, b: run(a, b, strata="site"), "'site'"),
        (lambda a, b: run(a, b, strata="city"), "missing values"),
        (lambda a, b: run(a, b, strata=np.zeros(105)), "one array for each sample"),
        (lambda a, b: run(a, b, paired=True), r"sizes \[60, 45\]"),
        (lambda a, b: run(a, b.assign(income=np.inf)), "'income' holds infinity"),
        (lambda a, b: run(a, b, names=["one"]), "names must hold"),
        (lambda a, b: run(a, b, clusters=["age", "site"]), "'site'"),
        (lambda a, b: run(list("abcdef"), list("ghijkl")), "TfidfVectorizer"),
        (lambda a, b: run(a, b[:0]), "Sample 2 is empty"),
        (lambda a, b: run(a), "at least two"),
        (lambda a, b: run(a, 3), "A sample is"),
        (lambda a, b: run(np.ones((5, 2)), np.ones((5, 3))), "same number of columns"),
        (lambda a, b: run([1, 2, np.nan], [1, 2, 3]), "NaN"),
        (lambda a, b: run(a, b, estimator=LogisticRegression()), "HoldoutTwoSampleTest"),
    ],
)
def test_bad_calls(frames, call, message):
    with pytest.raises(ValueError, match=message):
        call(*frames)


@pytest.mark.parametrize("step", [SelectKBest(k=2), LinearDiscriminantAnalysis()])
def test_a_supervised_step_is_refused(frames, step):
    with pytest.raises(ValueError, match="HoldoutTwoSampleTest"):
        run(*frames, estimator=make_pipeline(StandardScaler(), step, EnergyTwoSampleTest()))


def test_transformers_are_fitted_on_the_pooled_rows():
    pipeline = make_pipeline(PCA(3), EnergyTwoSampleTest(n_permutations=99))
    pvalues = reference.simulate(lambda rng: rng.normal(size=(2, 15, 60)), 200, pipeline)
    reference.assert_level(pvalues)


def test_a_column_transformer_gets_the_frame_itself(frames):
    columns = make_column_transformer((OneHotEncoder(), ["city"]), (StandardScaler(), ["age"]))
    result = run(*frames, estimator=make_pipeline(columns, EnergyTwoSampleTest()))
    assert result.estimator[-1].n_features_in_ == 5
    assert result.estimator.predict(frames[0]).shape == (60,)


def test_a_result_gives_its_tests_interval(rng):
    samples = rng.normal(size=(2, 30, 2))
    result = two_sample_test(*samples, estimator=make_pipeline(PCA(1), EnergyTwoSampleTest()))
    test = result.estimator[-1]
    assert result.confidence_interval(0.8) == test.confidence_interval(0.8)
    assert result.equivalence_test(0.5) == test.equivalence_test(0.5)
    assert result.relevance_test(0.1) == test.relevance_test(0.1)
    with pytest.raises(ValueError, match="no interval"):
        two_sample_test(*samples, estimator=HoldoutTwoSampleTest(test)).confidence_interval()


def test_a_warning_points_at_the_users_line():
    with pytest.warns(ResolutionWarning) as caught:
        two_sample_test([1, 2, 3], [11, 12, 13])
    assert caught[0].filename == __file__


def test_a_columns_name_is_no_sample():
    with pytest.raises(ValueError, match="split the table by it"):
        two_sample_test(pd.DataFrame({"x": [1.0, 2.0], "arm": ["a", "b"]}), "arm")


def test_the_summary_of_a_small_paired_study():
    before = pd.DataFrame({"id": range(12), "x": np.arange(12.0)})
    with pytest.warns(UserWarning, match="Left out: 'id'"):
        result = two_sample_test(before, before.assign(x=before["x"] + 1.5), paired=True)
    assert "0, as the sample is too small" in repr(result)
    assert "taken together" not in repr(result)  # one column is left
