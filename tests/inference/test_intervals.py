import numpy as np
import pytest
import reference

from sklearn_skd import (
    EnergyTwoSampleTest,
    MedianKernelTwoSampleTest,
    SupKernelTwoSampleTest,
    two_sample_test,
)

GAMMAS = np.array([0.03, 0.1, 0.3, 1])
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
    low, high = np.array([test.confidence_interval() for test in fits(shift, 300)]).T
    assert np.mean((low <= truth(shift)) & (truth(shift) <= high)) >= 0.94
    assert np.mean(high - low) < 0.45


def test_a_small_group_without_variation_does_not_lift_the_lower_bound():
    test, y, misses = EnergyTwoSampleTest(n_permutations=0), np.arange(210) < 10, 0
    for run in range(200):
        rare = np.random.default_rng(run).random((210, 1)) < 0.05
        misses += test.fit(rare, y).confidence_interval().low > 0
    assert misses <= 10


def test_margin_tests_hold_their_level_and_have_power():
    margin, tests = truth(1), list(fits(1, 300, (150, 150)))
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


@pytest.mark.parametrize("sizes", [(60, 60), (20, 100), (59, 60)])
@pytest.mark.parametrize("n_columns", [1, 2, 50])
def test_distance_does_not_fall_as_a_shift_grows(rng, sizes, n_columns):
    a, b = (rng.normal(size=(n, n_columns)) for n in sizes)
    test = SupKernelTwoSampleTest(n_permutations=0)
    distances = [
        two_sample_test(a, b + shift * np.eye(n_columns)[0], estimator=test).distance
        for shift in np.geomspace(0.5, 1000, 40)
    ]
    assert np.diff(distances).min() > -1e-3
    assert 1.2 < distances[-1] <= np.sqrt(2)


def test_constant_data_have_a_point_interval():
    test = two_sample_test(np.ones(10), np.ones(10)).estimator
    assert test.confidence_interval() == (0, 0)
    assert test.relevance_test(0.1).pvalue == 1


def test_what_is_not_covered_raises(rng):
    samples = rng.normal(size=(3, 12))
    for result in (
        two_sample_test(*samples),
        two_sample_test(*samples[:2], paired=True),
        two_sample_test(samples[0], samples[1, :3]),
    ):
        with pytest.raises(ValueError, match="two groups, without strata"):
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
