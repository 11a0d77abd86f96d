import tracemalloc

import numpy as np
import pytest
import reference
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.metrics.pairwise import rbf_kernel

from sklearn_skd import (
    EnergyTwoSampleTest,
    MedianKernelTwoSampleTest,
    SupKernelTwoSampleTest,
    two_sample_test,
)
from sklearn_skd.exceptions import KernelScaleWarning, ResolutionWarning

tiny = pytest.mark.filterwarnings("ignore::sklearn_skd.exceptions.ResolutionWarning")


@pytest.fixture(params=[SupKernelTwoSampleTest, MedianKernelTwoSampleTest, EnergyTwoSampleTest])
def test(request):
    return request.param(random_state=0)


def test_pvalue_is_never_zero(test, rng):
    X, y = reference.pooled(rng.normal(size=30), rng.normal(100, size=30))
    assert test.set_params(n_permutations=99).fit(X, y).pvalue_ == 0.01


def test_exact_pvalue_at_its_floor(test):
    with pytest.warns(ResolutionWarning, match="cannot be lower than 0.1"):
        result = two_sample_test([1, 2, 3], [11, 12, 13], estimator=test)
    assert result.pvalue == 0.1
    assert "cannot be lower" in str(result)


@tiny
@pytest.mark.parametrize(
    "samples",
    [
        ([1, 1, 1, 1], [1, 1, 1, 9]),
        ([0.1, 0.2, 0.3], [0.3, 0.1, 0.2]),
        (np.full((40, 3), 0.1), np.full((25, 3), 0.1)),
        (np.zeros((40, 90)), np.zeros((25, 90))),
        ([1], [2]),
        (np.arange(50) / 7, np.arange(50)[::-1] / 7),
    ],
)
def test_no_evidence_gives_one(test, samples):
    result = two_sample_test(*samples, estimator=test)
    assert result.pvalue == 1
    assert np.isfinite([result.statistic, result.distance]).all()


@pytest.mark.parametrize(
    "convert",
    [
        lambda X: (1 + X / 1000).astype(np.float32),
        lambda X: (X * 30).astype(np.int8),
        lambda X: (X * 30 + 128).astype(np.uint8),
        lambda X: X > 0,
        lambda X: X.astype(object),
        lambda X: X.tolist(),
        np.asfortranarray,
    ],
)
def test_any_numeric_type_gives_the_float64_answer(test, rng, convert):
    X, y = convert(rng.normal(size=(50, 3))), np.arange(50) % 2
    expected = clone(test).fit(np.array(X, dtype=float), y)
    assert test.fit(X, y).pvalue_ == expected.pvalue_
    assert test.statistic_ == pytest.approx(expected.statistic_, rel=1e-10)


def test_a_large_offset_costs_no_digits(test, rng):
    X, y = rng.integers(1000, size=(50, 3)) / 64, np.arange(50) % 2
    expected = clone(test).fit(X, y)
    assert test.fit(X + 2.0**33, y).statistic_ == pytest.approx(expected.statistic_, rel=1e-9)
    assert test.pvalue_ == expected.pvalue_


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        ([[0], [np.nan], [1], [2]], [0, 0, 1, 1], "NaN"),
        ([[0], [np.inf], [1], [2]], [0, 0, 1, 1], "infinity"),
        ([[0], [1e200], [1], [2]], [0, 0, 1, 1], "Rescale"),
        (np.ma.masked_equal([[0], [1], [2], [3]], 1), [0, 0, 1, 1], "masked"),
        (np.eye(4), [0, 0, 0, 0], "one class"),
        (np.eye(4), [0.1, 0.2, 0.3, 0.1], "continuous"),
        (np.eye(4), [0, 0, np.nan, 1], "missing"),
        (np.eye(4), ["a", "a", None, "b"], "missing"),
        (np.eye(4), np.eye(4), "two_sample_test"),
        (np.eye(4), np.ones((6, 4)), "two_sample_test"),
        ([1, 2, 3], [4, 5, 6], "two_sample_test"),
        ([[1], [2], [3]], [[4], [5], [6]], "two_sample_test"),
    ],
)
def test_bad_data(test, X, y, message):
    with pytest.raises(ValueError, match=message):
        test.fit(X, y)


@pytest.mark.parametrize(
    ("test", "message"),
    [
        (SupKernelTwoSampleTest("sigmoid"), "indefinite"),
        (SupKernelTwoSampleTest(lambda a, b: np.abs(a - b).sum()), "indefinite"),
        (SupKernelTwoSampleTest("gauss"), "unknown"),
        (SupKernelTwoSampleTest([]), "at least one"),
        (SupKernelTwoSampleTest("precomputed", gammas=[1]), "gammas"),
        (SupKernelTwoSampleTest("linear", n_gammas=3), "n_gammas"),
        (SupKernelTwoSampleTest(gammas=[1], n_gammas=3), "not both"),
        (SupKernelTwoSampleTest(gammas=[-1]), "> 0"),
        (SupKernelTwoSampleTest("laplacian", smoothing=0.1), "smoothing"),
        (SupKernelTwoSampleTest(calibrate=False), "different units"),
        (SupKernelTwoSampleTest(["rbf", "energy"], calibrate=False), "different units"),
        (MedianKernelTwoSampleTest("linear"), "kernel must be"),
        (EnergyTwoSampleTest(exponent=2.5), r"\(0, 2\]"),
        (EnergyTwoSampleTest(exponent=0), r"\(0, 2\]"),
        (EnergyTwoSampleTest(n_permutations=-1), "n_permutations"),
        (EnergyTwoSampleTest(n_permutations=10**12), "GiB"),
        (EnergyTwoSampleTest(method="bootstrap"), "method"),
        (EnergyTwoSampleTest(approximation="fast"), "approximation"),
        (EnergyTwoSampleTest(n_jobs=0), "n_jobs"),
        (EnergyTwoSampleTest(random_state="x"), "random_state"),
    ],
)
def test_bad_parameters(test, rng, message):
    with pytest.raises(ValueError, match=message):
        test.fit(rbf_kernel(rng.normal(size=(20, 2))), np.arange(20) % 2)


def test_precomputed_kernels_equal_named_ones(rng):
    X, y = reference.pooled(rng.normal(size=(20, 3)), rng.normal(1, size=(25, 3)))
    new = rng.normal(size=(5, 3))
    stack, rows = (np.dstack([rbf_kernel(A, X, g) for g in (0.1, 1)]) for A in (X, new))
    stack.flags.writeable = False
    named = SupKernelTwoSampleTest("rbf", gammas=[0.1, 1]).fit(X, y)
    given = SupKernelTwoSampleTest("precomputed").fit(stack, y)
    assert given.statistic_ == pytest.approx(named.statistic_)
    np.testing.assert_allclose(given.decision_function(rows), named.decision_function(new))
    energy = EnergyTwoSampleTest("precomputed").fit(cdist(X, X), y)
    assert energy.statistic_ == pytest.approx(reference.energy(X, y))


def test_bad_precomputed_matrices(rng):
    X, y = rng.normal(size=(20, 3)), np.arange(20) % 2
    for test in (SupKernelTwoSampleTest("precomputed"), EnergyTwoSampleTest("precomputed")):
        with pytest.raises(ValueError, match="square"):
            test.fit(np.abs(X), y)
        with pytest.raises(ValueError, match="symmetric"):
            test.fit(np.triu(cdist(X, X)), y)
    with pytest.raises(ValueError, match="indefinite"):
        SupKernelTwoSampleTest("precomputed").fit(cdist(X, X), y)
    with pytest.raises(ValueError, match="zero diagonal"):
        EnergyTwoSampleTest("precomputed").fit(rbf_kernel(X), y)


@pytest.mark.parametrize(("scale", "offset"), [(1000, 0), (1e-5, 0), (1, 3000)])
def test_a_grid_off_the_scale_warns(rng, scale, offset):
    X = rng.normal(size=(40, 10)) * scale + offset
    with pytest.warns(KernelScaleWarning, match="misses the scale"):
        SupKernelTwoSampleTest.from_paper(n_permutations=9).fit(X, np.arange(40) % 2)


@pytest.mark.parametrize("sizes", [(30, 30), (6, 70)])
@pytest.mark.parametrize("n_columns", [1, 6, 150])
@pytest.mark.parametrize("container", [sparse.csr_matrix, sparse.coo_array])
def test_sparse_equals_dense(test, rng, container, n_columns, sizes):
    y = np.repeat([0, 1], sizes)
    X = rng.normal(size=(len(y), n_columns)).round(1) * (rng.random((len(y), n_columns)) < 0.4)
    dense = clone(test).fit(X, y)
    test.fit(container(X), y)
    for name in ("statistic", "distance"):
        np.testing.assert_allclose(
            test.kernel_results_[name], dense.kernel_results_[name], rtol=1e-6, atol=1e-6
        )
    assert test.pvalue_ == dense.pvalue_
    for new in (X[:9] * 1.05, container(X[:9] * 1.05)):
        np.testing.assert_allclose(
            test.decision_function(new), dense.decision_function(new), atol=1e-7
        )


def test_sparse_stays_sparse(test, rng):
    X = sparse.random_array((300, 400_000), density=1e-4, random_state=rng, format="csr")
    tracemalloc.start()
    test.fit(X, np.arange(300) % 2).predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.shape[0] * X.shape[1] * 8 / 5
