import tracemalloc

import numpy as np
import pandas as pd
import pytest
import reference
from scipy import sparse
from scipy.signal import lfilter

from sklearn_skd import (
    EnergyTwoSampleTest,
    SupKernelTwoSampleTest,
    compare_features,
    two_sample_test,
)
from sklearn_skd._design.labellings import Labellings

ENERGY = EnergyTwoSampleTest(random_state=0)
QUICK = SupKernelTwoSampleTest(n_permutations=199, random_state=0)
Y = np.repeat([0, 1], 20)


def test_one_column_among_many_can_be_significant(rng):
    X = rng.normal(size=(40, 3000))
    X[20:, 700] -= 3
    table = compare_features(X, Y, random_state=0)
    assert np.flatnonzero(table["pvalue_adjusted"] < 0.05).tolist() == [700]
    assert table["pvalue_adjusted"][700] == pytest.approx(0.02)
    assert np.median(table["n_permutations"]) < 250
    assert table["mean_difference"][700] == pytest.approx(X[20:, 700].mean() - X[:20, 700].mean())
    reference.assert_level(np.delete(table["pvalue"], 700))


@pytest.mark.parametrize(("correction", "n_draws"), [("fdr_bh", 9_999), ("holm", 19_999)])
def test_many_discoveries_need_fewer_draws(rng, correction, n_draws):
    X = rng.normal(size=(40, 400))
    X[20:, :40] += 4
    table = compare_features(X, Y, correction=correction, random_state=0)
    assert set(table["n_permutations"][:40]) == {n_draws}
    assert table["pvalue_adjusted"][:40].max() <= 0.02 + 1e-12


def test_a_rare_gene_of_a_small_group_is_not_held_back_by_bundles(rng):
    X, y = rng.poisson(1, (6000, 400)), np.arange(6000) < 12
    X[:, 0] = np.arange(6000) < 2  # two cells, which 32 labellings would leave at p = 0.001
    assert compare_features(X, y, random_state=0)["pvalue_adjusted"][0] <= 0.05


def test_each_kind_of_change_is_found_and_named(rng):
    y, second = np.repeat([0, 1], 1000), slice(1000, None)
    names = "location", "spread", "shape", "zeros", "gaps", "nothing"
    frame = pd.DataFrame(rng.normal(size=(2000, 6)), columns=names)
    frame.loc[second, "location"] += 0.4
    frame["location"] = np.exp(2 * frame["location"])
    frame.loc[second, "spread"] *= 1.4
    frame.loc[second, "shape"] = rng.gamma(3, 3**-0.5, 1000) - 3**0.5
    frame.loc[rng.random(2000) < 0.05 * y, "zeros"] = 0
    frame.loc[rng.random(2000) < 0.1 * y, "gaps"] = np.nan
    # No single level changes much, but all of them do a little.
    frame["categories"] = pd.Categorical(
        2 * rng.integers(50, size=2000) + (y ^ (y.cumsum() % 4 == 1))
    )
    table = pd.DataFrame(compare_features(frame, y, random_state=0)).set_index("name")
    found = table.query("pvalue_adjusted < 0.01")
    assert found.index.tolist() == found["looks_at"].tolist() == [*names[:5], "categories"]


def test_features_of_a_frame(rng):
    y = np.repeat(["control", "case"], 100)
    frame = pd.DataFrame(rng.normal(size=(200, 2)), columns=["a", "b"])
    frame["a"] += y == "case"
    frame["kind"] = np.where(rng.random(200) < np.where(y == "case", 0.8, 0.2), "x", "y")
    frame.loc[::7, "b"] = np.nan
    frame["day"], frame["far"] = pd.date_range("2020", periods=200), np.inf
    table = pd.DataFrame(compare_features(frame, y, random_state=0)).set_index("name")
    assert table.query("pvalue_adjusted < 0.01").index.tolist() == ["a", "kind"]
    assert table["error"].dropna().str.contains("dates|infinity").to_dict() == {"day": 1, "far": 1}
    assert table["mean_difference"]["b"] == pytest.approx(
        frame["b"].groupby(y).mean().diff().iloc[1]
    )
    for name in ("a", "kind"):
        alone = two_sample_test(frame[[name]][:100], frame[[name]][100:], estimator=QUICK)
        assert table["distance"][name] == pytest.approx(alone.distance, rel=0.05)
    sets = compare_features(frame, y, {"one": ["b"], "two": ["b", "kind"]}, estimator=QUICK)
    assert (sets["name"], list(sets["pvalue"] < 0.01)) == (["one", "two"], [False, True])
    named = compare_features(frame, y, {"x": ["kind"], "y": "a", "z": ["kind"]}, random_state=0)
    np.testing.assert_array_equal(named["statistic"], table["statistic"][["kind", "a", "kind"]])
    with pytest.raises(ValueError, match="'c'"):
        compare_features(frame, y, {"typo": ["c"]})


def test_storage_is_no_difference(rng):
    counts = rng.poisson(0.6, (40, 30))
    expected = compare_features(counts.astype(float), Y, estimator=QUICK)
    forms = counts.astype(np.uint8), sparse.csc_matrix(counts), sparse.coo_array(counts, dtype="f")
    for X in (*forms, counts.tolist(), pd.DataFrame(counts)):
        table = compare_features(X, Y, estimator=QUICK)
        for key in ("pvalue", "distance", "mean_difference"):
            np.testing.assert_allclose(table[key], expected[key], atol=1e-12)
    values = np.tile([0.1, 0.2, 0.3, 0.7], 50)
    pooled, y = np.append(values, values.astype(np.float32)), np.repeat([0, 1], 200)
    assert compare_features(pooled, y, estimator=QUICK)["pvalue"] == 1


def test_sparse_counts_stay_sparse(rng):
    X = sparse.random_array((20_000, 1000), density=0.002, rng=rng, format="csr")
    donors, before = np.arange(20_000) % 20, X.copy()
    tracemalloc.start()
    table = compare_features(X, donors % 2, clusters=donors, estimator=QUICK)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * np.prod(X.shape) / 2
    assert (before != X).nnz == 0
    reference.assert_level(table["pvalue"])


def nuisance(rng, design):
    """Return the groups, and an effect on 200 columns that only this design allows for."""
    y = np.repeat([0, 1], 200)
    if design == "serial":
        return y, lfilter([1], [1, -0.7], rng.normal(size=(400, 200)), axis=0), True
    if design == "covariates":
        age = rng.normal(y)[:, None]
        return y, age * rng.normal(size=200), age
    codes = np.arange(400) // 10 if design == "clusters" else rng.binomial(3, 0.3 + 0.4 * y)
    return y, rng.normal(size=(40, 200))[codes], codes


@pytest.mark.parametrize("approximation", ["auto", "bundles"])
@pytest.mark.parametrize("design", ["strata", "clusters", "covariates", "serial"])
@pytest.mark.filterwarnings("ignore::sklearn_skd.exceptions.SerialDependenceWarning")
def test_designs_reach_the_screen(rng, design, approximation):
    y, effect, value = nuisance(rng, design)
    X = effect + rng.normal(size=effect.shape)
    X[:, 1] += 3 * y
    test = SupKernelTwoSampleTest(n_permutations=199, approximation=approximation, random_state=0)
    assert np.mean(compare_features(X, y, estimator=test)["pvalue"] <= 0.05) > 0.2
    pvalues = compare_features(X, y, estimator=test, **{design: value})["pvalue"]
    assert pvalues[1] <= 0.01
    reference.assert_level(np.delete(pvalues, 1), exact=False)


def test_bundles_of_many_rows_hold_the_level_among_three_groups(rng):
    X, y = rng.poisson(np.geomspace(0.05, 5, 100), (9000, 100)), np.arange(9000) % 3
    X[y == 2, -1] += rng.random(3000) < 0.3
    pvalues = compare_features(X, y, estimator=QUICK)["pvalue"]
    assert pvalues[-1] == 0.005
    reference.assert_level(pvalues[:-1])


@pytest.mark.parametrize("design", ["covariates", "clusters", "both groups"])
def test_rare_genes_give_no_false_discoveries(rng, design):
    if design == "covariates":  # many genes are by chance seen only in the larger group
        y, keywords = np.arange(400) < 40, {"covariates": rng.normal(size=(400, 1))}
    else:  # or only in the larger clusters
        donors = np.arange(32).repeat(rng.poisson(np.repeat([50, 4], 16)) + 1)
        y, keywords = donors < 16, {"clusters": donors if design == "clusters" else donors % 16}
    X = rng.poisson(np.geomspace(0.001, 0.1, 500), (len(y), 500))
    assert compare_features(X, y, random_state=0, **keywords)["pvalue_adjusted"].min() > 0.05


@pytest.mark.parametrize("make", [EnergyTwoSampleTest, SupKernelTwoSampleTest])
def test_max_t_holds_the_family_wise_level_across_units(make):
    test, smallest = make(n_permutations=99), []
    for run in range(60):
        X = np.random.default_rng(run).normal(size=(40, 4)) * np.logspace(-3, 3, 4)
        table = compare_features(X, Y, estimator=test, correction="max_t", random_state=run)
        smallest.append(table["pvalue_adjusted"].min())
    reference.assert_level(smallest, 0.2)
    X[20:, 0] += 3e-3
    table = compare_features(X, Y, estimator=test, correction="max_t", random_state=0)
    assert table["pvalue_adjusted"][0] == 0.01


@pytest.mark.parametrize("estimator", [ENERGY, None])
def test_max_t_pays_nothing_for_copies(rng, estimator):
    X = rng.normal(0.5 * Y)[:, None] * [1, 10, -1]
    table = compare_features(X, Y, estimator=estimator, correction="max_t", random_state=0)
    np.testing.assert_allclose(table["pvalue_adjusted"], table["pvalue"])


@pytest.mark.parametrize("estimator", [ENERGY, QUICK])
@pytest.mark.parametrize("container", [np.array, sparse.csr_matrix])
@pytest.mark.parametrize("correction", ["holm", "max_t"])
def test_a_bad_feature_fails_alone(rng, container, correction, estimator):
    X = rng.normal(size=(40, 3)) * [1, 1, 0]
    X[0, 1] = np.nan
    table = compare_features(container(X), Y, estimator=estimator, correction=correction)
    assert [error is None for error in table["error"]] == [True, False, True]
    assert "NaN" in table["error"][1]
    np.testing.assert_array_equal(table["pvalue_adjusted"][1:], [np.nan, 1])
    table = compare_features(container(X * np.nan), Y, estimator=estimator, correction=correction)
    assert all(table["error"])


def test_fits_draw_their_permutations_once(rng, monkeypatch):
    calls, draw = [], Labellings.draw
    monkeypatch.setattr(Labellings, "draw", lambda *args: calls.append(args[1:]) or draw(*args))
    compare_features(rng.normal(size=(40, 30)), Y, estimator=ENERGY)
    assert 0 < len(calls) == len(set(calls))


def test_a_screen_shows_its_progress(rng, capsys):
    compare_features(rng.normal(size=(40, 12)) + 3 * Y[:, None], Y, verbose=1, random_state=0)
    shown = capsys.readouterr().err
    assert "12/12" in shown
    assert "9999/9999" in shown


def test_a_column_within_a_set_is_called_by_its_own_name(rng):
    X, y = rng.normal(size=(100, 40)), np.arange(100) % 2
    X[:, 33] += 1.5 * y
    for data, name in ((X, "33"), (pd.DataFrame(X).add_prefix("g"), "'g33'")):
        sets = {"set": range(10, 40), "alone": [33]}
        table = compare_features(data, y, sets, estimator=SupKernelTwoSampleTest("columns"))
        assert table["looks_at"] == [f"location of column {name}", "location"]
