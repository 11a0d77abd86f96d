"""The default test: the traps of calibration, its invariances, its level and its words."""

import numpy as np
import pandas as pd
import pytest
import reference
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logsumexp
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_skd import SupKernelTwoSampleTest, default_families, two_sample_test

QUICK = SupKernelTwoSampleTest(n_permutations=99)


def fit(X, y, **params):
    return SupKernelTwoSampleTest(random_state=0, **params).fit(X, y)


def test_a_matrix_that_is_only_rounding_is_dropped(rng):
    for row in range(0, 60, 7):
        X = np.zeros((60, 3))
        X[row] = rng.normal(size=3)
        assert fit(X, np.arange(60) % 2).pvalue_ == 1


@pytest.mark.parametrize("scale", [1e-60, 1e-20, 1e20, 1e60])
def test_extreme_scales(rng, scale):
    X, y = rng.normal(size=(50, 4)), np.arange(50) % 2
    assert fit(X * scale, y).statistic_ == pytest.approx(fit(X, y).statistic_)
    assert fit(X * scale, y).pvalue_ == fit(X, y).pvalue_


@pytest.mark.parametrize("outlier", [1e6, 1e12, 1e20])
def test_an_outlier_neither_hides_nor_makes_a_change(rng, outlier):
    X, y = rng.normal(size=(80, 4)), np.arange(80) % 2
    X[0, 0] = outlier
    assert fit(X, y).pvalue_ > 0.05
    assert fit(X + y[:, None], y).pvalue_ < 0.002


def test_a_group_of_one_row(rng):
    others = rng.normal(size=(49, 2))
    assert two_sample_test([[9.0, 9.0]], others).pvalue == 1 / 50
    assert two_sample_test([[0.0, 0.0]], others).pvalue > 0.5


@pytest.mark.filterwarnings("ignore::sklearn_skd.exceptions.ResolutionWarning")
def test_three_rows():
    assert two_sample_test([0, 1], [30]).pvalue == pytest.approx(1 / 3)


@pytest.mark.filterwarnings("ignore::sklearn_skd.exceptions.DuplicateRowsWarning")
def test_rare_columns_beside_a_small_group():
    def sampler(rng):
        rates = np.full(100, 0.005)
        return rng.random((5, 100)) < np.r_[0.8, rates[1:]], rng.random((500, 100)) < rates

    assert np.mean(np.array(reference.simulate(sampler, 20, QUICK)) <= 0.05) >= 0.8


NULLS = {
    "gaussian": lambda r: r.normal(size=(2, 20, 5)),
    "cauchy": lambda r: r.standard_cauchy((2, 20, 3)),
    "binary": lambda r: r.random((2, 20, 8)) < 0.3,
    "mostly_zero": lambda r: r.normal(size=(2, 25, 8)) * (r.random((2, 25, 8)) < 0.1),
    "duplicates": lambda r: r.normal(size=(9, 3))[r.integers(9, size=(2, 25))],
    "one_column": lambda r: r.normal(size=(2, 20)),
    "wide": lambda r: r.normal(size=(2, 10, 300)),
    "unbalanced": lambda r: (r.normal(size=(4, 3)), r.normal(size=(70, 3))),
    "three_groups": lambda r: [r.exponential(size=(n, 3)) for n in (6, 15, 30)],
}


@pytest.mark.parametrize("name", NULLS)
def test_level(name):
    pvalues = reference.simulate(NULLS[name], 300, QUICK)
    reference.assert_level(pvalues)
    reference.assert_level(pvalues, 0.3)


def test_level_with_early_stopping():
    reference.assert_level(reference.simulate(NULLS["gaussian"], 400))


@given(
    st.sampled_from([(20, 20), (9, 150), (15, 15, 30)]),
    st.sampled_from([1, 5, 90]),
    st.floats(0.01, 100),
    st.floats(-300, 300),
    st.booleans(),
)
def test_unit_origin_order_and_names_do_not_matter(sizes, n_columns, unit, origin, rounded):
    rng = np.random.default_rng([*sizes, n_columns])
    y = np.repeat(np.arange(len(sizes)), sizes)
    X = rng.gamma(4, size=(len(y), n_columns)).round(1 if rounded else 15)
    rows, names = rng.permutation(len(y)), np.array(["z", "a", "m"])
    changed = X[rows][:, rng.permutation(n_columns)] * unit + origin
    first, second = fit(X, y, n_permutations=99), fit(changed, names[y[rows]], n_permutations=99)
    assert second.statistic_ == pytest.approx(first.statistic_, abs=1e-6)
    assert second.distance_ == pytest.approx(first.distance_, abs=1e-6)
    assert second.pvalue_ == first.pvalue_


def test_statistic_ignores_the_seed_and_the_order_of_tied_rows(rng):
    X, y = np.eye(80)[np.arange(320) % 80], rng.permutation(320) % 2
    strata = np.arange(320) % 3
    statistics = [
        SupKernelTwoSampleTest(n_permutations=0, random_state=seed)
        .fit(X[rows], y[rows], strata=strata[rows])
        .statistic_
        for seed, rows in enumerate([np.arange(320), rng.permutation(320)])
    ]
    assert statistics[0] == pytest.approx(statistics[1])


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda X, r: X + r.choice([-0.7, 0.7], 8), "location"),
        (lambda X, r: X + 3, "location"),
        (lambda X, r: X * 1.6, "spread"),
        (lambda X, r: X + 1.3 * np.eye(8)[5], "column 'f'"),
        (lambda X, r: 0.6 * X + 0.8 * r.normal(size=(150, 1)), "dependence"),
    ],
)
def test_the_best_kernel_names_the_change(rng, change, words):
    X, y = reference.pooled(rng.normal(size=(150, 8)), change(rng.normal(size=(150, 8)), rng))
    test = fit(pd.DataFrame(X, columns=list("abcdefgh")), y, n_permutations=199)
    assert words in repr(test.best_kernel_)
    table = pd.DataFrame(test.kernel_results_)
    assert table["name"].is_unique
    assert logsumexp(table["statistic"]) == pytest.approx(test.statistic_)
    assert table["pvalue_adjusted"].min() >= test.pvalue_


def test_fine_structure_is_named(rng):
    centres = 10 * rng.integers(3, size=(2, 200, 2))
    noise = rng.normal(size=(2, 200, 2))
    noise[1] = noise[1, :, :1] * [1, 1]
    noise[0] = noise[0, :, :1] * [1, -1]
    result = two_sample_test(*(centres + noise), estimator=QUICK)
    assert result.to_dict()["looks_at"] == "fine structure"


def test_auto_is_the_default_families(rng):
    X, y = rng.normal(size=(40, 3)), np.arange(40) % 2
    assert fit(X, y, kernel=default_families()).statistic_ == fit(X, y).statistic_
    names = fit(X, y, gammas=[0.25, 0.5]).kernel_results_["name"]
    assert names[:3] == ["rbf(gamma=0.25)", "rbf(gamma=0.5)", "energy on unit scores"]


@pytest.mark.parametrize("approximation", [None, "landmarks"])
@pytest.mark.parametrize("family", default_families(), ids=repr)
def test_each_family_has_a_witness_for_new_rows(rng, family, approximation):
    def draw():
        changed = rng.standard_t(2, size=(200, 6)) + 2 * rng.normal(size=(200, 1)) + 1
        changed[:, 0] *= 3
        return reference.pooled(rng.normal(size=(200, 6)), changed)

    test = fit(*draw(), kernel=family, n_permutations=0, approximation=approximation)
    X, y = draw()
    assert test.score(X, y) > 2.5
    one_by_one = [test.decision_function(row[None])[0] for row in X[:3]]
    np.testing.assert_allclose(one_by_one, test.decision_function(X)[:3], atol=1e-6)


def test_grid_search_on_sorted_rows_picks_rbf_for_a_change_of_spread(rng):
    X, y = reference.pooled(rng.normal(size=(100, 4)), 1.6 * rng.normal(size=(100, 4)))
    pipeline = make_pipeline(StandardScaler(), SupKernelTwoSampleTest(n_permutations=0))
    name = "supkerneltwosampletest__kernel"
    assert GridSearchCV(pipeline, {name: ["linear", "rbf"]}).fit(X, y).best_params_[name] == "rbf"
