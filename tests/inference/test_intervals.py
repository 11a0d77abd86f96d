import numpy as np
import pytest
import reference
from scipy.stats import binom, norm

from sklearn_skd import (
    EnergyTwoSampleTest,
    MedianKernelTwoSampleTest,
    SupKernelTwoSampleTest,
    compare_groups,
    two_sample_test,
)

GAMMAS = np.array([0.03, 0.1, 0.3, 1])
QUANTILES = norm.ppf((np.arange(200) + 0.5) / 200)
FIXED = SupKernelTwoSampleTest("rbf", gammas=GAMMAS, n_permutations=0)


def truth(shift):
    """The distance between N(0, I) and N((shift, 0), I), in closed form."""
    width = 1 + 4 * GAMMAS
    return np.sqrt(np.max(2 / width * (1 - np.exp(-GAMMAS * shift**2 / width))))


def fits(shift, n_runs, sizes=(40, 60), test=FIXED):
    for run in range(n_runs):
        rng = np.random.default_rng(run)
        a, b = (rng.normal(size=(n, 2)) for n in sizes)
        yield two_sample_test(a, np.add(b, [shift, 0]), estimator=test, random_state=run).estimator


@pytest.mark.parametrize("shift", [0, 0.4, 2.5])
def test_coverage(shift):
    low, high = np.array([test.confidence_interval() for test in fits(shift, 100)]).T
    assert np.mean((low <= truth(shift)) & (truth(shift) <= high)) >= 0.94
    assert np.mean(high - low) < 0.45


def test_a_small_group_without_variation_does_not_lift_the_lower_bound():
    test, y, misses = EnergyTwoSampleTest(n_permutations=0), np.arange(210) < 10, 0
    for run in range(100):
        rare = np.random.default_rng(run).random((210, 1)) < 0.05
        misses += test.fit(rare, y).confidence_interval().low > 0
    assert misses <= 5


def test_margin_tests_hold_their_level_and_have_power():
    margin, tests = truth(1), list(fits(1, 100, (150, 150)))
    reference.assert_level([t.equivalence_test(margin).pvalue for t in tests], exact=False)
    reference.assert_level([t.relevance_test(margin).pvalue for t in tests], exact=False)
    assert max(t.equivalence_test(2 * margin).pvalue for t in tests[:50]) < 0.05
    assert max(t.relevance_test(margin / 10).pvalue for t in tests[:50]) < 0.05


@pytest.mark.parametrize(
    "make", [SupKernelTwoSampleTest, MedianKernelTwoSampleTest, EnergyTwoSampleTest]
)
def test_margin_tests_invert_the_interval(make):
    test = next(fits(1.5, 1, test=make(n_permutations=0)))
    low, high = test.confidence_interval(0.9)
    assert 0 < low < test.distance_ < high
    assert test.equivalence_test(high).pvalue == pytest.approx(0.05)
    assert test.relevance_test(low).pvalue == pytest.approx(0.05)
    assert test.equivalence_test(low / 2).pvalue > 0.95
    assert test.relevance_test(2 * high).pvalue > 0.95


def test_constant_data_leave_room_for_unseen_events():
    test = two_sample_test(np.ones(10), np.ones(10)).estimator
    assert test.confidence_interval() == pytest.approx((0, 1 - 0.025**0.1))
    assert test.relevance_test(0.1).pvalue == 1
    energy = two_sample_test(np.ones(10), np.ones(10), estimator=EnergyTwoSampleTest())
    assert energy.confidence_interval() == (0, np.inf)  # nothing gives such an event a size
    assert energy.equivalence_test(100).pvalue == 1


def test_what_is_not_covered_raises(rng):
    samples = rng.normal(size=(3, 12))
    for result in (
        two_sample_test(*samples),
        two_sample_test(samples[0], samples[1, :3]),
    ):
        with pytest.raises(ValueError, match="two groups, with at least 4"):
            result.estimator.confidence_interval()
    test = two_sample_test(*samples[:2]).estimator
    with pytest.raises(ValueError, match="confidence_level"):
        test.confidence_interval(95)
    with pytest.raises(ValueError, match="margin"):
        test.equivalence_test(-1)


def test_copies_in_a_cluster_do_not_narrow_the_interval(rng):
    X, y = reference.pooled(rng.normal(size=(30, 2)), rng.normal(1, size=(30, 2)))
    single = FIXED.fit(X, y).confidence_interval()
    rows = np.arange(60).repeat(rng.integers(1, 4, 60))
    assert FIXED.fit(X[rows], y[rows], clusters=rows).confidence_interval() == pytest.approx(single)


EACH_TEST = [
    SupKernelTwoSampleTest(n_permutations=0),
    SupKernelTwoSampleTest("rbf", n_permutations=0),
    MedianKernelTwoSampleTest(n_permutations=0),
    EnergyTwoSampleTest(n_permutations=0),
]


@pytest.mark.parametrize("test", EACH_TEST)
@pytest.mark.parametrize(("n", "rates"), [(30, (0, 0.05)), (100, (0.001, 0.01))])
def test_rare_events_are_covered_and_never_equivalent(test, n, rates):
    def fit(first, second):
        events = np.concatenate([np.arange(n) < first, np.arange(n) < second])
        return test.fit(1.0 * events[:, None], np.repeat([0, 1], n))

    # Every distance between two coins is in proportion to the difference of their rates.
    distance, covered = fit(0, n).distance_ * np.ptp(rates), 0
    for counts in np.ndindex(2, 6):
        low, high = fit(*counts).confidence_interval()
        covered += binom.pmf(counts, n, rates).prod() * (low <= distance <= high)
        assert test.equivalence_test(0.001).pvalue > 0.5
    assert covered >= 0.94


@pytest.mark.parametrize("test", EACH_TEST)
def test_five_against_five_are_covered(rng, test):
    def fit(n):
        y = np.repeat([0, 1], n)
        return test.fit(rng.normal(4 * y)[:, None], y)

    distance = test.fit(*reference.pooled(*(QUANTILES[:, None] + s for s in (0, 4)))).distance_
    low, high = np.transpose([fit(5).confidence_interval() for _ in range(50)])
    assert np.mean((low <= distance) & (distance <= high)) >= 0.94


@pytest.mark.parametrize("n", [100, 400])  # as single rows, and in bundles
def test_pairs_narrow_the_interval(rng, n):
    before = rng.normal(size=(n, 2))
    after = before + rng.normal(0.5, 0.1, (n, 2))
    paired, apart = (
        two_sample_test(before, after, paired=paired, estimator=EACH_TEST[3]).confidence_interval()
        for paired in (True, False)
    )
    assert apart.low < paired.low < paired.high < apart.high
    assert np.ptp(paired) < 0.7 * np.ptp(apart)


@pytest.mark.parametrize("n", [100, 400])
@pytest.mark.parametrize("design", ["strata", "covariates"])
def test_a_confounder_is_no_part_of_the_interval(rng, n, design):
    y = np.repeat([0, 1], n)
    batch = rng.random(2 * n) < 0.2 + 0.6 * y
    X, test = rng.normal(size=(2 * n, 2)) + 3 * batch[:, None], EACH_TEST[0]
    assert test.fit(X, y).confidence_interval().low > 0.25
    low, high = test.fit(X, y, **{design: 1.0 * batch}).confidence_interval()
    assert low == 0
    assert high < 0.35


def test_compare_groups_has_each_pairs_interval_and_margin_tests(rng):
    y = np.repeat(["a", "b", "c", "d"], [200, 200, 200, 3])
    X = rng.normal(2.0 * (y == "c"))[:, None]
    options = {"estimator": EACH_TEST[0], "confidence_level": 0.9}
    table = compare_groups(X, y, "a", margin=0.3, **options)
    alone = two_sample_test(X[y == "a"], X[y == "c"], estimator=EACH_TEST[0])
    bounds = table["distance_low"][1], table["distance_high"][1]
    assert bounds == pytest.approx(alone.confidence_interval(0.9))
    assert (table["pvalue_equivalence_adjusted"] < 0.05).tolist() == [True, False, False]
    assert (table["pvalue_relevance_adjusted"] < 0.05).tolist() == [False, True, False]
    assert np.isnan(table["distance_low"][2])
    assert "pvalue_relevance" not in compare_groups(X, y, "a", **options)
    with pytest.raises(ValueError, match="margin"):
        compare_groups(X, y, margin=-1)
