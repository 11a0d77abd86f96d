import numpy as np
import pytest
from sklearn import config_context
from sklearn.linear_model import LogisticRegression
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    estimator_checks_generator,
)

from sklearn_skd import (
    EnergyTwoSampleTest,
    FunctionalEmbedding,
    GridSearchTwoSampleTest,
    HoldoutTwoSampleTest,
    MedianKernelTwoSampleTest,
    SupKernelTwoSampleTest,
    kernels,
)
from sklearn_skd.estimator_checks import check_two_sample_test, parametrize_with_two_sample_checks

# scikit-learn's checks bring tiny groups and repeated rows.
pytestmark = pytest.mark.filterwarnings(
    "ignore::sklearn_skd.exceptions.ResolutionWarning",
    "ignore::sklearn_skd.exceptions.DuplicateRowsWarning",
)

TESTS = [
    SupKernelTwoSampleTest(),
    MedianKernelTwoSampleTest(),
    EnergyTwoSampleTest(),
    GridSearchTwoSampleTest(
        SupKernelTwoSampleTest(n_permutations=99), {"kernel": ["rbf", "linear"]}
    ),
    HoldoutTwoSampleTest(LogisticRegression()),
]
VARIANTS = [
    SupKernelTwoSampleTest("precomputed", n_permutations=99),
    EnergyTwoSampleTest("precomputed", n_permutations=99),
    SupKernelTwoSampleTest(approximation="landmarks", n_permutations=99),
    HoldoutTwoSampleTest(EnergyTwoSampleTest(n_permutations=0)),
]


def with_scikit_learns_checks(estimators):
    # parametrize_with_checks of scikit-learn 1.8 hands pytest a generator, which it deprecates.
    cases = [case for estimator in estimators for case in estimator_checks_generator(estimator)]
    return pytest.mark.parametrize(("estimator", "check"), cases)


@parametrize_with_two_sample_checks(TESTS + VARIANTS)
def test_checks(estimator, check):
    check(estimator)


@with_scikit_learns_checks(TESTS)
def test_checks_with_routing(estimator, check):
    with config_context(enable_metadata_routing=True):
        check(estimator)


@with_scikit_learns_checks([FunctionalEmbedding(), kernels.NormalScores(), kernels.Whitened()])
def test_transformer_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", TESTS)
def test_column_names(estimator):
    check_dataframe_column_names_consistency(type(estimator).__name__, estimator)


class Broken(EnergyTwoSampleTest):
    def fit(self, X, y):
        super().fit(X, y)
        self.pvalue_ = self.spoil(self.pvalue_, np.asarray(y))
        return self


class TooEager(Broken):
    def spoil(self, pvalue, y):
        return pvalue / 3


class Blind(Broken):
    def spoil(self, pvalue, y):
        return 0.5


class ReachesZero(Broken):
    def spoil(self, pvalue, y):
        return pvalue - 1 / (self.n_permutations_ + 1)


class Unseeded(Broken):
    def spoil(self, pvalue, y):
        return pvalue * np.random.default_rng().uniform(0.99, 1)


class Lopsided(Broken):
    def spoil(self, pvalue, y):
        return pvalue * (1 - y[0] / 100)


@pytest.mark.parametrize(
    ("broken", "message"),
    [
        (TooEager, "level is not held"),
        (Blind, "No power"),
        (ReachesZero, "must lie in"),
        (Unseeded, "after a refit"),
        (Lopsided, "swapped"),
    ],
)
def test_a_broken_test_fails(broken, message):
    with pytest.raises(AssertionError, match=message):
        check_two_sample_test(broken())
