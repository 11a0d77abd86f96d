import numpy as np
import pytest
import reference
from scipy import sparse
from scipy.spatial.distance import cdist
from scipy.stats import norm, rankdata
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest
from sklearn.gaussian_process.kernels import RBF, Matern
from sklearn.metrics import pairwise_kernels
from sklearn.preprocessing import StandardScaler

from sklearn_skd import EnergyTwoSampleTest, KernelFamily, SupKernelTwoSampleTest, two_sample_test
from sklearn_skd.kernels import NormalScores, ScoreShapes, View, Whitened


def scores(X):
    return norm.ppf(rankdata(X, axis=0) / (len(X) + 1))


def minimum(a, b, power=1):
    return np.minimum(a, b).sum() ** power


CASES = [
    *(
        (KernelFamily(name, {"gamma": [0.3]}), {"metric": name, "gamma": 0.3}, None)
        for name in ("rbf", "laplacian", "chi2", "poly")
    ),
    *(
        (KernelFamily(name), {"metric": name}, None)
        for name in ("linear", "cosine", "additive_chi2")
    ),
    *(
        (KernelFamily("matern", {"gamma": [2], "nu": [nu]}), {"metric": Matern(0.5, nu=nu)}, None)
        for nu in (0.5, 1.5, 2.5, 0.8, 7, np.inf)
    ),
    (
        KernelFamily("imq", {"gamma": [2]}),
        {"metric": lambda a, b: (1 + 2 * np.sum((a - b) ** 2)) ** -0.5},
        None,
    ),
    (KernelFamily("energy"), {"metric": lambda a, b: -np.linalg.norm(a - b)}, None),
    (KernelFamily("rank"), {"metric": "linear"}, scores),
    (KernelFamily(minimum, {"power": [2]}), {"metric": minimum, "power": 2}, None),
    (KernelFamily(RBF(), {"length_scale": [2.0]}), {"metric": RBF(2.0)}, None),
    *(
        (
            KernelFamily("rbf", {"gamma": [0.3]}, view=view),
            {"metric": "rbf", "gamma": 0.3},
            clone(view).fit_transform,
        )
        for view in (Whitened(), ScoreShapes(), StandardScaler(), PCA(2))
    ),
]


@pytest.mark.parametrize(("family", "call", "view"), CASES)
def test_each_kernel_is_a_call_of_pairwise_kernels(rng, family, call, view):
    X, y = reference.pooled(rng.gamma(2, size=(14, 3)).round(1), rng.gamma(3, size=(19, 3)))
    gram = pairwise_kernels(view(X) if view else X, **call)
    test = SupKernelTwoSampleTest(family, calibrate=False, n_permutations=0).fit(X, y)
    expected = reference.squared_distance(gram, y == 0, y == 1)
    assert test.statistic_**2 == pytest.approx(expected, rel=1e-8)
    similarity = gram[:, y == 1].mean(axis=1) - gram[:, y == 0].mean(axis=1)
    assert np.ptp(test.decision_function(X) - similarity) < 1e-8 * np.abs(gram).max()


def test_the_automatic_grid_spans_the_data(rng):
    X, y = rng.normal(size=(101, 2)), np.arange(101) % 2
    test = SupKernelTwoSampleTest("rbf", n_gammas=5, n_permutations=0).fit(X, y)
    gammas = [params["gamma"] for params in test.kernel_results_["params"]]
    squared = np.sort(cdist(X, X, "sqeuclidean"), axis=1)
    ends = 1 / (4 * np.median(squared)), 1 / np.median(squared[:, 2])
    np.testing.assert_allclose(gammas, np.geomspace(*ends, 5), rtol=0.2)


def test_a_family_in_a_list_is_reachable():
    test = SupKernelTwoSampleTest(["linear", KernelFamily("rbf", {"gamma": [1]}, view=PCA(3))])
    assert test.get_params()["kernel__1__param_grid"] == {"gamma": [1]}
    changed = clone(test).set_params(kernel__1__view__n_components=2, kernel__0="rank")
    assert (changed.kernel[0], changed.kernel[1].view.n_components) == ("rank", 2)
    assert test.kernel[1].view.n_components == 3
    assert clone(test).set_params(**test.get_params()).kernel[0] == "linear"
    with pytest.raises(ValueError, match="kernel__2__weight"):
        test.set_params(kernel__2__weight=2)


@pytest.mark.parametrize(
    ("family", "expected"),
    [
        (KernelFamily("rbf"), True),
        (KernelFamily("energy", {"exponent": [1, 2]}), True),
        (KernelFamily("energy", {"exponent": [2]}), False),
        (KernelFamily("poly"), False),
        (KernelFamily(minimum), None),
        (KernelFamily("rbf", view=PCA(1)), None),
    ],
)
def test_is_characteristic(rng, family, expected):
    assert family.is_characteristic is expected
    result = two_sample_test(*rng.random((2, 15, 2)), estimator=SupKernelTwoSampleTest(family))
    assert ("cannot see" in str(result)) == (expected is False)


@pytest.mark.parametrize(
    ("family", "message"),
    [
        (KernelFamily("rbf", {"sigma": [1]}), "no parameter"),
        (KernelFamily("rbf", {"gamma": 1}), "must be a list"),
        (KernelFamily("rbf", {"gamma": [1], "step": [1]}), "not both"),
        (KernelFamily("rbf", weight=0), "weight"),
        (KernelFamily("poly", {"coef0": [-5], "degree": [2]}), "indefinite"),
        (KernelFamily("rbf", view=SelectKBest(k=1)), "HoldoutTwoSampleTest"),
        (KernelFamily("rbf", view="ranks"), "transformer"),
    ],
)
def test_bad_families(rng, family, message):
    with pytest.raises(ValueError, match=message):
        SupKernelTwoSampleTest(family).fit(rng.normal(size=(20, 2)), np.arange(20) % 2)


def test_normal_scores_of_new_rows_dense_and_sparse(rng):
    X, new = rng.integers(-2, 3, size=(30, 4)), rng.integers(-7, 8, size=(20, 4)) / 2
    ranks = (X[:, None] < new).sum(axis=0) + (X[:, None] == new).sum(axis=0) / 2 + 0.5
    dense = NormalScores().fit(X)
    np.testing.assert_allclose(dense.transform(new), norm.ppf(ranks / 31), atol=1e-12)
    shifted = NormalScores().fit(sparse.csr_array(X)).transform(sparse.csr_array(new))
    expected = dense.transform(new) - dense.transform(np.zeros((1, 4)))
    np.testing.assert_allclose(shifted.toarray(), expected, atol=1e-12)


class Products(View):
    """The product of the first two columns' normal scores."""

    title, keeps_columns = "products", False

    def learn(self, pool):
        self.scores_ = pool.fit(NormalScores())

    def apply(self, rows):
        return rows.view(self.scores_)[:, :2].prod(axis=1, keepdims=True)


@pytest.mark.parametrize("approximation", [None, "bundles", "landmarks"])
def test_a_view_of_the_users_own(rng, approximation):
    X, y = rng.normal(size=(120, 3)), np.arange(120) % 2
    X[:, 1] += y * X[:, 0]
    test = SupKernelTwoSampleTest(n_permutations=99, approximation=approximation, random_state=0)
    own = clone(test).set_params(kernel=KernelFamily("linear", view=Products())).fit(X, y)
    plain = test.set_params(kernel="linear").fit(scores(X)[:, :2].prod(axis=1, keepdims=True), y)
    assert own.best_kernel_.name == "linear on products"
    np.testing.assert_allclose(own.kernel_results_["distance"], plain.kernel_results_["distance"])
    assert own.pvalue_ == 0.01


def test_mahalanobis_with_scales_far_apart(rng):
    X, y = reference.pooled(rng.normal(size=(20, 2)), rng.normal([1, 0], size=(20, 2)))
    test = EnergyTwoSampleTest("mahalanobis", n_permutations=0)
    white = X @ np.linalg.cholesky(np.linalg.inv(np.cov(X.T)))
    assert test.fit(X * [1e-4, 1e4], y).statistic_ == pytest.approx(reference.energy(white, y))


def test_laplacian_on_sparse_rows_with_wide_indices(rng):
    X, y = rng.poisson(0.5, size=(30, 5)).astype(float), np.arange(30) % 2
    thin = sparse.csr_array(X)
    thin.indices, thin.indptr = thin.indices.astype(np.int64), thin.indptr.astype(np.int64)
    test = SupKernelTwoSampleTest("laplacian", n_permutations=0)
    assert test.fit(thin, y).statistic_ == pytest.approx(test.fit(X, y).statistic_)
