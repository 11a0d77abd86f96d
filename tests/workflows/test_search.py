import numpy as np
import pandas as pd
import pytest
import reference
from sklearn import config_context
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import TargetEncoder
from sklearn.svm import SVC

from sklearn_skd import (
    EnergyTwoSampleTest,
    GridSearchTwoSampleTest,
    HoldoutTwoSampleTest,
    SupKernelTwoSampleTest,
    batch_test,
    two_sample_test,
)

QUICK = SupKernelTwoSampleTest(n_permutations=99)


def test_search_level():
    search = GridSearchTwoSampleTest(QUICK, {"kernel": ["linear", "spread", "poly", "columns"]})
    pvalues = reference.simulate(lambda rng: rng.normal(size=(2, 15, 4)), 400, search)
    reference.assert_level(pvalues)
    reference.assert_level(pvalues, 0.3)


@pytest.mark.parametrize("n", [5, 40])
@pytest.mark.parametrize("copies", [1, 3])
def test_equal_candidates_cost_nothing(rng, copies, n):
    X, y = reference.pooled(*rng.normal(size=(2, n, 3)))
    test = SupKernelTwoSampleTest(n_permutations=499, random_state=0)
    search = GridSearchTwoSampleTest(test, {"kernel": ["rbf"] * copies}).fit(X, y)
    assert search.pvalue_ == test.set_params(kernel="rbf").fit(X, y).pvalue_


def test_search_over_a_pipeline(rng):
    X, y = reference.pooled(*rng.normal(size=(2, 80, 3)) * [9, 3, 1])
    X[y == 1, 2] += 1.5
    pipeline = Pipeline([("pca", PCA(whiten=True)), ("test", QUICK)])
    grid = {"pca__n_components": [1, 3], "test": [QUICK, EnergyTwoSampleTest(n_permutations=99)]}
    search = GridSearchTwoSampleTest(pipeline, grid, random_state=0).fit(X, y)
    assert (search.best_params_["pca__n_components"], search.pvalue_) == (3, 0.01)
    table = pd.DataFrame(search.results_)
    assert (table["pvalue_adjusted"] >= table["pvalue"]).all()
    alone = clone(search.best_estimator_).fit(X, y)
    # Above 128 rows a kernel's skewness is estimated, from rows that the shared plan chooses.
    assert table["statistic"][search.best_index_] == pytest.approx(alone[-1].statistic_, rel=1e-3)
    np.testing.assert_array_equal(search.predict(X), alone.predict(X))


def test_search_refuses_what_it_cannot_make_valid(rng):
    X, y = reference.pooled(*rng.normal(size=(2, 20, 3)))
    with pytest.raises(ValueError, match="agree on n_permutations"):
        GridSearchTwoSampleTest(QUICK, {"n_permutations": [9, 99]}).fit(X, y)
    with pytest.raises(ValueError, match="HoldoutTwoSampleTest"):
        GridSearchTwoSampleTest(make_pipeline(SelectKBest(k=1), QUICK), {}).fit(X, y)


def test_holdout_level_behind_feature_selection():
    holdout = HoldoutTwoSampleTest(make_pipeline(SelectKBest(k=5), QUICK), n_permutations=99)
    reference.assert_level(reference.simulate(lambda r: r.normal(size=(2, 20, 200)), 300, holdout))


@pytest.mark.parametrize(
    "model",
    [
        RandomForestClassifier(20),
        GridSearchCV(SupKernelTwoSampleTest(n_permutations=0), {"kernel": ["rbf", "linear"]}),
    ],
)
def test_holdout_takes_any_classifier(rng, model):
    samples = [rng.normal(m, size=(60, 3)) for m in (0, 0, 1.5)]
    first, again = (
        two_sample_test(*samples, estimator=HoldoutTwoSampleTest(model), random_state=0)
        for _ in range(2)
    )
    assert first.pvalue < 0.001
    assert first.statistic == again.statistic
    assert "p-value" in str(first)


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("role", ["clusters", "strata"])
@pytest.mark.parametrize("model", [RidgeClassifier(), make_pipeline(PCA(2), QUICK)])
def test_holdout_keeps_clusters_and_pairs_whole(rng, model, role, routing):
    X, y = reference.pooled(*rng.normal(size=(2, 40, 3)))
    blocks = np.arange(80) // 2 if role == "clusters" else np.arange(80) % 40
    with config_context(enable_metadata_routing=routing):
        holdout = HoldoutTwoSampleTest(model, random_state=0).fit(X, y, **{role: blocks})
    assert len(holdout.test_indices_) == 40
    assert len(np.unique(blocks[holdout.test_indices_])) == 20
    if isinstance(model, Pipeline):
        assert holdout.estimator_[-1].result_.comparison.design != "independent rows"


@pytest.mark.parametrize(
    "test",
    [
        GridSearchTwoSampleTest(QUICK, {"kernel": ["linear", "rbf"]}),
        HoldoutTwoSampleTest(RidgeClassifier(), n_permutations=99),
    ],
)
def test_level_with_clusters(test):
    members = np.arange(48) // 3

    def sampler(rng):
        return rng.normal(size=(2, 16, 5))[:, members] + 0.3 * rng.normal(size=(2, 48, 5))

    reference.assert_level(reference.simulate(sampler, 200, test, clusters=[members, members + 16]))


@pytest.mark.parametrize(
    "model",
    [
        make_pipeline(TargetEncoder(), RidgeClassifier()),
        GridSearchCV(RidgeClassifier(), {"alpha": [1, 9, 99]}, cv=KFold(2, shuffle=True)),
        GridSearchCV(Pipeline([("last", SVC())]), {"last": [RandomForestClassifier(2)]}, cv=2),
    ],
)
def test_one_seed_gives_one_holdout(rng, model):
    X, y = rng.integers(8, size=(80, 4)), np.arange(80) % 2
    state = np.random.get_state()  # noqa: NPY002
    holdout = HoldoutTwoSampleTest(model, n_permutations=99, random_state=0)
    assert holdout.fit(X, y).statistic_ == holdout.fit(X, y).statistic_
    np.testing.assert_equal(np.random.get_state(), state)  # noqa: NPY002


@pytest.mark.parametrize("n_groups", [3, 4])
@pytest.mark.parametrize(
    "model",
    [SVC(decision_function_shape="ovo"), GridSearchCV(SVC(), {"decision_function_shape": ["ovo"]})],
)
def test_holdout_of_a_model_that_scores_pairs(rng, model, n_groups):
    y = np.arange(120) % n_groups
    X = rng.normal(size=(120, 2)) + 3 * y[:, None]
    holdout = HoldoutTwoSampleTest(model, n_permutations=999, random_state=0).fit(X, y)
    assert holdout.pvalue_ == 0.001
    assert (holdout.predict(X) == y).mean() > 0.8


def test_a_search_keeps_the_caution_and_the_kernel(rng):
    samples = rng.normal(size=(2, 20, 3))
    search = GridSearchTwoSampleTest(QUICK, {"kernel": ["linear", "rank"]})
    result = two_sample_test(*samples, estimator=search, random_state=0)
    assert "caution" in str(result)
    table = batch_test([reference.pooled(*samples)], estimator=search, random_state=0)
    assert "location" in table["looks_at"][0]
    search.set_params(param_grid={"kernel": ["linear", "rbf"]})
    assert "caution" not in str(two_sample_test(*samples, estimator=search))


def test_a_search_warns_once_of_skipped_columns(rng):
    X = pd.DataFrame({"user_id": range(40), "x": rng.normal(size=40)})
    search = GridSearchTwoSampleTest(EnergyTwoSampleTest(n_permutations=19), {"exponent": [1, 1.5]})
    with pytest.warns(UserWarning, match="Left out: 'user_id'") as heard:
        search.fit(X, np.arange(40) % 2)
    assert len(heard) == 1


def test_holdout_keeps_whole_the_clusters_that_cross_strata(rng):
    subject, y = np.arange(200) // 5, np.arange(200) // 100
    strata = np.where(np.arange(200) % 5, rng.integers(3, size=200), 0)
    holdout = HoldoutTwoSampleTest(RidgeClassifier(), random_state=0)
    holdout.fit(rng.normal(size=(200, 2)), y, strata, subject)
    assert set(np.bincount(subject[holdout.test_indices_])) == {0, 5}
