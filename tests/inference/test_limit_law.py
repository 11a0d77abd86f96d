import numpy as np
import pytest
import reference
from scipy.stats import ks_2samp
from sklearn.base import clone

from sklearn_skd import EnergyTwoSampleTest, MedianKernelTwoSampleTest, SupKernelTwoSampleTest

TESTS = [
    SupKernelTwoSampleTest(),
    SupKernelTwoSampleTest.from_paper(),
    MedianKernelTwoSampleTest(),
    EnergyTwoSampleTest(),
]


@pytest.mark.parametrize("sizes", [(250, 250), (120, 380), (150, 150, 200)])
@pytest.mark.parametrize("n_columns", [2, 300])
@pytest.mark.parametrize("test", TESTS)
def test_the_limit_law_is_near_the_permutation_law(rng, test, n_columns, sizes):
    X, y = reference.pooled(*(rng.normal(size=(n, n_columns)) for n in sizes))
    test = clone(test).set_params(n_permutations=2000, random_state=0)
    permuted = test.fit(X, y).null_distribution_
    limit = test.set_params(method="asymptotic").fit(X, y).null_distribution_
    assert 0 < ks_2samp(permuted, limit).statistic < 0.08
    assert 0.025 < np.mean(permuted > np.quantile(limit, 0.95)) < 0.075


def test_strata_are_refused(rng):
    with pytest.raises(ValueError, match="method='permutation'"):
        EnergyTwoSampleTest(method="asymptotic").fit(
            rng.normal(size=(40, 2)), np.arange(40) % 2, strata=np.arange(40) // 20
        )
