import pickle

import anndata
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

from sklearn_skd import (
    EnergyTwoSampleTest,
    GridSearchTwoSampleTest,
    HoldoutTwoSampleTest,
    SupKernelTwoSampleTest,
    batch_test,
    compare_features,
    compare_groups,
    two_sample_test,
)
from sklearn_skd._data.rows import read_rows
from sklearn_skd.exceptions import SkippedColumnsWarning
from sklearn_skd.plot import WitnessDisplay

QUICK = SupKernelTwoSampleTest(n_permutations=199, random_state=0)
ENERGY = EnergyTwoSampleTest(n_permutations=199, random_state=0)
Y = np.repeat([0, 1], 30)


def run(*samples, estimator=QUICK, **options):
    return two_sample_test(*samples, estimator=estimator, **options)


@pytest.mark.parametrize("narrow", [np.float32, np.float16])
@pytest.mark.parametrize("embeddings", [False, True])
def test_storage_precision_is_no_difference(rng, narrow, embeddings):
    wide = np.tile([0.1, 0.2, 0.3, 0.7], 50)[:, None]
    if embeddings:
        wide = rng.normal(size=(100, 3)) @ rng.normal(size=(3, 16))
        wide /= np.linalg.norm(wide, axis=1, keepdims=True)
    copy = wide.astype(narrow)
    for result in (run(wide, copy), run(pd.DataFrame(copy), pd.DataFrame(wide))):
        assert (result.pvalue, result.distance) == (1, 0)
    assert run(sparse.csr_array(wide), copy).pvalue == 1
    pooled, y = np.vstack([wide, copy]), np.repeat([0, 1], len(wide))
    assert QUICK.fit(pooled, y).pvalue_ == QUICK.fit(pd.DataFrame(pooled), y).pvalue_ == 1


def test_clean_arrays_are_neither_copied_nor_rounded(rng):
    noise = rng.normal(size=(200, 4))
    rounded_half = np.vstack([noise, (4 * noise).round() / 4])
    for X in (noise, noise.astype(np.float32), 1000 + noise.round(2), rounded_half):
        assert read_rows(EnergyTwoSampleTest(), X, reset=True) is X


@pytest.mark.parametrize("hold", [pd.DataFrame, pl.from_pandas])
@pytest.mark.parametrize("word", ["?", "", "refused"])
def test_numbers_read_as_text(rng, word, hold):
    before, after = (pd.DataFrame({"age": rng.normal(m, 10, 60).round()}) for m in (40, 50))
    after.loc[3, "age"] = np.nan
    text = after.map(lambda age: word if np.isnan(age) else f"{age:.0f}")
    result = run(hold(before), hold(text))
    assert result.statistic == pytest.approx(run(before, after).statistic)
    assert f"text read as numbers, with {word!r} as a gap in 1 row" in str(result)


def test_samples_from_two_libraries(rng):
    before, after = (
        pd.DataFrame({"wait": pd.to_timedelta(rng.random(30).round(3), "s"), "k": list("aab") * 10})
        for _ in "ab"
    )
    after.loc[2] = None
    expected = run(before, after).statistic
    for samples in ((pl.from_pandas(before), after), (before, pl.from_pandas(after))):
        assert run(*samples).statistic == pytest.approx(expected)


def test_pyarrow_columns_with_a_null(rng):
    before, after = (
        pd.DataFrame(rng.normal(size=(30, 2))).assign(n=[1, 5, 2] * 10, m=3) for _ in "ab"
    )
    after.loc[3] = np.nan
    types = {0: "double[pyarrow]", 1: "double[pyarrow]", "n": "int64[pyarrow]", "m": "Int64"}
    for samples in ((before.astype(types), after.astype(types)), (before, after.astype(types))):
        assert run(*samples).statistic == pytest.approx(run(before, after).statistic)


@pytest.mark.parametrize(
    "make",
    [
        lambda codes: pd.DataFrame({"store_id": pd.Categorical(codes)}),
        lambda codes: pl.DataFrame({"store_id": codes.astype(str)}).cast(pl.Categorical),
        lambda codes: pd.Series([[1, 2, 3, "4+"][code] for code in codes]),
        lambda codes: [[1, 2, 3, "4+"][code] for code in codes],
        lambda codes: ["abcd"[code] for code in codes],
    ],
)
def test_categories_are_tested(make):
    before, after = np.repeat([0, 1, 2], [30, 5, 5]), np.repeat([0, 1, 3], [5, 30, 5])
    result = run(make(before), make(after))
    assert result.statistic == pytest.approx(run(np.eye(4)[before], np.eye(4)[after]).statistic)
    assert result.pvalue == 0.005


@pytest.mark.parametrize("gap", [np.nan, None])
def test_a_column_of_gaps_in_one_sample_is_no_duplicate(rng, gap):
    before = pd.DataFrame({"x": rng.normal(size=60), "k": rng.choice(["a", "b"], 60)})
    after = before.assign(x=gap)
    result = run(before, after)
    assert (result.pvalue, result.columns) == (0.005, ["x"])
    both = pd.concat([before, after.astype(before.dtypes)])
    for workflow in (compare_features, compare_groups):
        assert workflow(both, np.repeat([0, 1], 60), estimator=QUICK)["pvalue"][0] == 0.005


def test_repeats_among_the_complete_rows_of_one_sample_only(rng):
    before = pd.DataFrame({"x": rng.integers(15, size=60), "z": 1.0})
    assert run(before, before.assign(z=np.nan)).pvalue == 0.005


def test_the_result_names_the_columns_that_differ_most(rng):
    table = pd.DataFrame({"x": rng.normal(size=200), "kind": rng.choice(["a", "b"], 200)})
    assert run(table[:100], table[100:]).columns == []
    table["row"] = rng.integers(1, 4, 200).cumsum()
    table["seconds"] = 1.7e9 + rng.exponential(60, 200).cumsum()
    result = run(table[:100], table[100:], names=("January", "July"))
    stored = pickle.loads(pickle.dumps(result))
    assert "_pooled" not in vars(stored)
    for each in (result, stored):
        assert "differ most  row, seconds\n" in f"{each}\n"
        assert "January vs July: 100 vs 100 rows" in str(each)


@pytest.mark.parametrize("estimator", [ENERGY, make_pipeline(StandardScaler(), ENERGY)])
def test_the_witness_of_a_row_ignores_its_company(rng, estimator):
    table = pd.DataFrame({"x": rng.normal(3 * Y), "kind": rng.choice(["a", "b"], 60)})
    table.loc[::4, "x"] = np.nan
    result = run(table[:30], table[30:], names=["old", "new"], estimator=estimator)
    y = np.where(Y, "new", "old")
    whole = WitnessDisplay.from_estimator(result, table, y, cv="prefit")
    part = WitnessDisplay.from_estimator(result, table[["kind", "x"]][40:45], y[40:45])
    np.testing.assert_allclose(part.scores, whole.scores[40:45])
    assert part.group_names == ["old", "new"]


def test_a_bad_column_fails_alone(rng):
    table = pd.DataFrame({"x": rng.normal(3 * Y), "user_id": Y, "day": "2026-01-01", "z": np.inf})
    errors = compare_features(table, Y, estimator=ENERGY)["error"]
    assert errors[0] is None
    for error, cause in zip(errors[1:], ("identifier", "dates", "infinity"), strict=True):
        assert cause in error
    with pytest.warns(SkippedColumnsWarning, match="'day'"):
        sets = compare_features(table, Y, {"set": ["x", "day"]}, estimator=ENERGY)
    assert sets["pvalue"] == 0.005


@pytest.mark.parametrize("hold", [list, np.array, pd.Series, pl.Series])
def test_documents_reach_a_vectorizer(rng, hold):
    words = (["red", "green", "blue", "the"], ["cat", "dog", "bird", "the"])
    texts = [" ".join(rng.choice(words[group], 5)) + f" n{row}" for row, group in enumerate(Y)]
    model = make_pipeline(TfidfVectorizer(), ENERGY)
    assert run(hold(texts[:30]), hold(texts[30:]), estimator=model).pvalue == 0.005
    assert compare_groups(hold(texts), Y, estimator=model)["pvalue"] == 0.005
    assert batch_test([(hold(texts), Y)], estimator=model)["pvalue"] == 0.005
    assert compare_features(pd.DataFrame({"text": texts}), Y, estimator=model)["pvalue"] == 0.005


@pytest.mark.filterwarnings("ignore::sklearn_skd.exceptions.DuplicateRowsWarning")
def test_the_users_steps_get_the_data_as_given(rng):
    table = pd.DataFrame({"x": rng.normal(size=60), "kind": rng.choice(["a", "b"], 60)})
    columns = make_column_transformer((OneHotEncoder(), ["kind"]))
    for steps in (
        ["passthrough", columns],
        [FunctionTransformer(lambda f: f[["x", "kind"]]), columns],
    ):
        result = run(table[:30], table[30:], estimator=make_pipeline(*steps, ENERGY))
        assert result.estimator[-1].n_features_in_ == 2
    search = GridSearchTwoSampleTest(
        make_pipeline("passthrough", ENERGY), {"passthrough": [columns]}
    )
    result = run(table[:30], table[30:], estimator=search)
    assert result.estimator.best_estimator_[-1].n_features_in_ == 2
    table = table[["x"]].mask((Y == 1)[:, None] & (table[["x"]] > 0))
    imputer = SimpleImputer(strategy="constant", fill_value=9)
    expected = ENERGY.fit(table.fillna(9), Y).statistic_
    for steps in ([imputer], [StandardScaler(with_mean=False, with_std=False), imputer]):
        found = compare_features(table, Y, estimator=make_pipeline(*steps, ENERGY))
        assert found["statistic"] == pytest.approx(expected)


def test_anndata_goes_where_a_frame_does(rng):
    counts = rng.poisson(1 + 4 * Y[:, None] * [0, 0, 1]).astype(np.float32)
    frame = pd.DataFrame(counts, columns=["a", "b", "c"])
    obs = pd.DataFrame({"group": Y, "donor": np.arange(60) // 3}).rename(index="cell {}".format)
    cells = anndata.AnnData(sparse.csr_matrix(counts), obs, pd.DataFrame(index=frame.columns))
    frame = frame.assign(donor=obs["donor"].to_numpy())
    expected = run(frame[:30], frame[30:], clusters="donor")
    result = run(cells[:30], cells[30:, ::-1], clusters="donor")
    assert result.statistic == pytest.approx(expected.statistic)
    assert result.columns == expected.columns == ["c"]
    test = QUICK.fit(cells, "group", clusters=cells.obs["donor"])
    assert test.statistic_ == pytest.approx(expected.statistic)
    assert (test.predict(cells) == Y).mean() > 0.8
    with pytest.raises(ValueError, match="var_names"):
        test.predict(cells[:, ::-1])
    assert WitnessDisplay.from_estimator(test, cells, "group").row_names[0] == "cell 0"
    table = compare_features(cells, "group", clusters="donor", estimator=ENERGY)
    assert (table["name"], list(table["pvalue"] < 0.01)) == (list("abc"), [False, False, True])
    assert compare_groups(cells, "group", estimator=ENERGY)["pvalue"] == 0.005
    for wrapper in (
        HoldoutTwoSampleTest(LogisticRegression()),
        GridSearchTwoSampleTest(ENERGY, {}),
    ):
        assert run(cells[:30], cells[30:], estimator=wrapper).pvalue < 0.01


def test_penguins_as_loaded(read):
    birds = read("penguins.csv")
    result = run(*(birds[birds["sex"] == sex].drop(columns="sex") for sex in ("female", "male")))
    assert result.pvalue == 0.005 and "body_mass_g" in result.columns
