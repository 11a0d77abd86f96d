"""Designs on which dropping rows to make units equal would give wrong answers."""

import json
import warnings

import numpy as np
import pytest
import reference
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter

from sklearn_skd import EnergyTwoSampleTest, SupKernelTwoSampleTest, two_sample_test
from sklearn_skd._core.pvalues import Budget
from sklearn_skd._core.resampling import resample
from sklearn_skd._core.scores import OwnScore
from sklearn_skd.exceptions import SerialDependenceWarning


def fit(X, y, make=EnergyTwoSampleTest, seed=0, **design):
    return make(n_permutations=199, random_state=seed).fit(X, y, **design)


def noise(rng, y, shift=0.0):
    return rng.normal(size=(len(y), 2)) + np.reshape(shift, (-1, 1))


BOTH = pytest.mark.parametrize("make", [SupKernelTwoSampleTest, EnergyTwoSampleTest])


def test_a_group_in_strata_of_its_own_is_named_and_gives_no_alarm():
    y, strata = np.r_[np.arange(2000) % 2, [2] * 50], np.r_[np.arange(2000) // 2, 1000:1050]
    tests = [fit(noise(np.random.default_rng(s), y), y, seed=s, strata=strata) for s in range(30)]
    reference.assert_level([test.pvalue_ for test in tests], 0.3)
    default = fit(X := noise(np.random.default_rng(0), y), y, SupKernelTwoSampleTest, strata=strata)
    assert default.pvalue_ > 0.05
    assert default.result_.comparison.groups_not_compared == (2,)
    assert default.n_samples_used_ == 2000
    assert set(default.predict(X[:50])) <= {0, 1}


def test_a_statistic_that_is_not_finite_gives_no_pvalue(rng):
    y = np.arange(40) % 2
    plan = EnergyTwoSampleTest().plan(noise(rng, y), y)
    with pytest.raises(ValueError, match="NaN or infinite"):
        resample(OwnScore(np.full((1, 40), np.nan)), plan.design(plan.contrasts()), Budget.of(9), 0)


@BOTH
@pytest.mark.parametrize("n_groups", [6, 10])
def test_many_groups_in_many_strata(rng, make, n_groups):
    y, strata = rng.integers(n_groups, size=6000), np.arange(6000) // 20
    X = noise(rng, y, 0.5 * (y == 0) + rng.normal(size=300)[strata])
    test = fit(X, y, make, strata=strata)
    assert (test.pvalue_, test.n_samples_used_) == (0.005, 6000)


@BOTH
def test_a_tiny_third_group_costs_the_others_nothing(rng, make):
    y = np.repeat([0, 1, 2], [20_000, 20_000, 10])
    test = fit(noise(rng, y, 0.08 * (y == 1)), y, make)
    assert (test.pvalue_, test.n_samples_used_) == (0.005, 40_010)


@BOTH
def test_small_sites_beside_large_ones(rng, make):
    strata = np.repeat(np.arange(34), [10_000] * 4 + list(rng.integers(35, 45, 30)))
    y = rng.integers(2, size=len(strata))
    assert fit(noise(rng, y, 3 * y * (strata >= 4)), y, make, strata=strata).pvalue_ == 0.005


@BOTH
def test_batches_of_one_group_change_nothing(rng, make):
    strata = np.repeat(np.arange(9), [5000] * 4 + [30] * 5)
    y, mixed = np.where(strata < 4, strata, np.arange(len(strata))) % 2, strata >= 4
    X = noise(rng, y, 3 * y + strata)
    whole, alone = (
        fit(X, y, make, strata=strata),
        fit(X[mixed], y[mixed], make, strata=strata[mixed]),
    )
    assert whole.pvalue_ == alone.pvalue_ == 0.005
    assert whole.statistic_ == pytest.approx(alone.statistic_)
    assert whole.result_.comparison.strata_not_compared == (0, 1, 2, 3)


@BOTH
@pytest.mark.parametrize("n_subjects", [100, 400, 1100])
def test_subjects_with_an_extra_visit_carry_the_evidence(rng, make, n_subjects):
    visits = np.r_[[2] * (2 * n_subjects - 40), [3] * 40]
    subject = np.repeat(np.arange(len(visits)), visits)
    y = subject >= n_subjects
    test = fit(noise(rng, y, 5 * (visits[subject] == 3)), y, make, clusters=subject)
    assert (test.pvalue_, test.n_samples_used_) == (0.005, len(y))
    assert test.result_.comparison.approximate


def test_donors_of_very_different_sizes(rng):
    donor = np.repeat(np.arange(8), [8, 300, 500, 700, 250, 400, 600, 900])
    y, found = donor >= 4, np.zeros(2)
    for _ in range(40):
        X = noise(rng, y, 0.3 * y) + 0.1 * rng.normal(size=(8, 2))[donor]
        means = np.array([X[donor == d].mean(axis=0) for d in range(8)])
        test = fit(X, y, clusters=donor)
        found += [test.pvalue_ <= 0.05, fit(means, np.arange(8) >= 4).pvalue_ <= 0.05]
    assert found[0] >= found[1] >= 20
    assert test.n_samples_used_ == len(y)
    assert fit(X, y, seed=1, clusters=donor).pvalue_ == test.pvalue_


@BOTH
def test_a_subject_under_both_conditions_is_a_cluster(make):
    session = np.repeat(np.arange(20), [4, 6, 5, 3] * 5)
    subject, y = np.divmod(session, 2)

    def pvalue(seed, shift):
        rng = np.random.default_rng(seed)
        X = noise(rng, y, shift * y) + 3 * rng.normal(size=(10, 2))[subject]
        return fit(X + rng.normal(size=(20, 2))[session], y, make, seed, clusters=subject).pvalue_

    reference.assert_level([pvalue(seed, 0) for seed in range(150)])
    assert np.median([pvalue(seed, 2) for seed in range(9)]) <= 0.02


def test_the_result_says_what_was_not_compared(rng):
    sites = np.repeat(["north"], 100), np.repeat(["north", "new"], [70, 30])
    result = two_sample_test(*rng.normal(size=(2, 100, 2)), strata=sites, random_state=0)
    facts = json.loads(json.dumps(result.to_dict()))
    assert (facts["n_samples_used"], facts["strata_not_compared"]) == (170, ["new"])
    assert not facts["approximate"]
    assert "not compared 30 rows" in str(result)


def series(rng, memory, n_columns=2):
    return np.split(lfilter([1], [1, -memory], rng.normal(size=(1000, n_columns)), axis=0)[200:], 2)


@pytest.mark.parametrize("memory", [0.5, 0.9])
def test_series(rng, memory):
    test = EnergyTwoSampleTest(n_permutations=99)
    pvalues = reference.simulate(lambda r: series(r, memory), 150, test, serial=True)
    assert np.mean(np.array(pvalues) <= 0.05) <= 0.08
    before, after = series(rng, memory)
    result = two_sample_test(before, after + 6, serial=True, random_state=0)
    assert result.pvalue < 0.01
    assert result.approximate
    with pytest.warns(SerialDependenceWarning, match="serial=True"):
        two_sample_test(before, after, estimator=test)


def test_paired_series_swap_whole_stretches(rng):
    before, after = series(rng, 0.5)
    result = two_sample_test(before, after + 1, paired=True, serial=True, random_state=0)
    assert result.pvalue < 0.01
    assert "stretches" in result.to_dict()["design"]
    with pytest.warns(SerialDependenceWarning):
        two_sample_test(before, after, paired=True)
    two_sample_test(before, before + rng.normal(size=before.shape), paired=True)


def test_a_trend_is_too_long_a_memory(rng):
    with pytest.warns(SerialDependenceWarning, match="trend"):
        two_sample_test(*np.split(rng.normal(size=800).cumsum(), 2), serial=True)


def test_sorted_rows_are_no_series(rng):
    assert two_sample_test(*np.sort(rng.normal(size=(2, 200))), random_state=0).pvalue > 0.05


def test_subjects_passed_as_strata(rng):
    y = np.arange(4000) >= 2000
    with pytest.raises(ValueError, match="pass them as clusters"):
        fit(noise(rng, y), y, strata=np.arange(4000) // 2)


@pytest.mark.parametrize("n_rows", [100, 1000, 6000])
@pytest.mark.parametrize("far", [1e6, 1e8, 1e10, 1e14, 1e30])
def test_one_far_value_does_not_hide_a_shift(rng, n_rows, far):
    y = np.arange(n_rows) % 2
    X = noise(rng, y, y)
    X[7, 1] = far
    if far < 1e9:
        assert fit(X, y).pvalue_ == 0.005
    else:
        with pytest.raises(ValueError, match="row 7, column 1"):
            fit(X, y)


@given(
    st.sampled_from([40, 63, 64, 400, 640, 641, 1500, 4096, 4097]),
    st.sampled_from([2, 2, 3, 6, 20, 40]),
    st.sampled_from([1, 3, 25, 200]),
    st.sampled_from(["rows", "nested", "shared"]),
    st.sampled_from([EnergyTwoSampleTest] * 3 + [SupKernelTwoSampleTest]),
    st.integers(0, 1000),
)
def test_random_designs(n_rows, n_groups, n_strata, nesting, make, seed):
    rng = np.random.default_rng(seed)
    n_groups, n_strata = min(n_groups, n_rows // 20), min(n_strata, n_rows // 12)
    subject = np.arange(n_rows) if nesting == "rows" else rng.integers(n_rows // 2, size=n_rows)
    chances = rng.dirichlet(np.full(n_groups, 8))
    y = rng.choice(n_groups, n_rows, p=chances)[slice(None) if nesting == "shared" else subject]
    strata = rng.integers(n_strata, size=n_rows)[subject]
    X = noise(rng, y, 2 * rng.normal(size=n_strata)[strata] + 8 * (y % 2))
    with warnings.catch_warnings(action="ignore"):
        test = fit(X, y, make, strata=strata, clusters=None if nesting == "rows" else subject)

    def mixed(blocks):
        pairs = np.unique(np.column_stack([blocks, y]), axis=0)
        return np.bincount(pairs[:, 0])[blocks] > 1

    # A row is compared within its subject if it can be, and else with the stratum's other subjects.
    own_control = mixed(subject)
    comparable = mixed(np.where(own_control, n_strata + subject, strata))
    assert np.isfinite([test.statistic_, test.distance_]).all()
    assert test.n_samples_used_ == comparable.sum()
    assert test.pvalue_ <= 0.05


@pytest.mark.parametrize("sizes", [[8] * 8 + [1] * 24, [5] * 8 + [80] * 8, [1] * 60 + [2] * 2000])
def test_rare_events_in_clusters_whose_size_goes_with_the_group(sizes):
    clusters = np.repeat(np.arange(len(sizes)), sizes)
    pvalues = []
    for seed in range(25 if len(sizes) < 100 else 4):
        X = np.random.default_rng(seed).poisson(0.03, size=(len(clusters), 20))
        pvalues.append(
            fit(
                X, np.equal(sizes, sizes[0])[clusters], SupKernelTwoSampleTest, clusters=clusters
            ).pvalue_
        )
    reference.assert_level(pvalues, exact=False)


def test_small_differences_within_very_different_subjects():
    def sampler(rng):
        subjects = 100 * rng.lognormal(size=20)
        return subjects + rng.normal(size=20), subjects + rng.normal(1.2, size=20)

    test = SupKernelTwoSampleTest(n_permutations=199)
    assert np.mean(np.array(reference.simulate(sampler, 20, test, paired=True)) <= 0.05) >= 0.8
