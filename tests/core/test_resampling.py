import numpy as np
import pytest
import reference
from joblib import parallel_config
from sklearn import config_context

from sklearn_skd import EnergyTwoSampleTest, SupKernelTwoSampleTest
from sklearn_skd._core.pvalues import adjust


@pytest.fixture
def data(rng):
    return reference.pooled(rng.normal(size=(150, 4)), rng.normal(0.2, size=(130, 4)))


@pytest.mark.parametrize("backend", ["threading", "loky"])
@pytest.mark.parametrize(
    "options",
    [{}, {"n_permutations": 5000}, {"n_permutations": 5000, "method": "asymptotic"}],
)
def test_workers_do_not_change_the_result(data, backend, options):
    state = np.random.get_state()[1].copy()  # noqa: NPY002
    alone = SupKernelTwoSampleTest(random_state=0, **options).fit(*data)
    with parallel_config(backend), config_context(working_memory=1):
        shared = SupKernelTwoSampleTest(random_state=0, n_jobs=2, **options).fit(*data)
    assert alone.n_permutations_ > 3000
    assert shared.pvalue_ == alone.pvalue_
    np.testing.assert_allclose(shared.null_distribution_, alone.null_distribution_, atol=1e-3)
    np.testing.assert_array_equal(np.random.get_state()[1], state)  # noqa: NPY002


def test_early_stopping_ends_at_the_hundredth_exceedance(rng):
    X, y = rng.normal(size=(60, 2)), np.arange(60) % 2
    stopped = EnergyTwoSampleTest(random_state=0).fit(X, y)
    full = EnergyTwoSampleTest(random_state=0, n_permutations=9999).fit(X, y)
    last = np.flatnonzero(full.null_distribution_ >= full.statistic_)[99] + 1
    assert stopped.n_permutations_ == len(stopped.null_distribution_) == last
    assert stopped.pvalue_ == 100 / last


def test_no_permutations_give_no_pvalue(data):
    test = SupKernelTwoSampleTest(n_permutations=0).fit(*data)
    assert np.isnan(test.pvalue_)
    assert test.n_permutations_ == 0
    assert test.score(*data) > 0


def test_progress_bar(data, capsys):
    EnergyTwoSampleTest(n_permutations=500).fit(*data)
    assert not capsys.readouterr().err
    EnergyTwoSampleTest(n_permutations=500, verbose=1).fit(*data)
    assert "500/500" in capsys.readouterr().err


@pytest.mark.parametrize("make", [np.random.default_rng, np.random.RandomState, lambda _: None])
def test_the_recorded_seed_repeats_the_fit(data, make):
    first = EnergyTwoSampleTest(random_state=make(0)).fit(*data)
    assert EnergyTwoSampleTest(random_state=first.seed_).fit(*data).pvalue_ == first.pvalue_


@pytest.mark.parametrize(
    ("correction", "expected"),
    [
        ("holm", [0.06, np.nan, 0.03, 0.06]),
        ("fdr_bh", [0.04, np.nan, 0.03, 0.04]),
        ("fdr_by", np.array([0.04, np.nan, 0.03, 0.04]) * 11 / 6),
    ],
)
def test_corrections(correction, expected):
    np.testing.assert_allclose(adjust(np.array([0.04, np.nan, 0.01, 0.03]), correction), expected)
