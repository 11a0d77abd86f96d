import pickle

import numpy as np
import pytest
import reference
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.compose import ColumnTransformer
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.feature_selection import SelectKBest, VarianceThreshold
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import (
    GridSearchCV,
    HalvingGridSearchCV,
    HalvingRandomSearchCV,
    RandomizedSearchCV,
)
from sklearn.pipeline import Pipeline, make_pipeline, make_union
from sklearn.preprocessing import StandardScaler, TargetEncoder

from sklearn_skd import (
    EnergyTwoSampleTest,
    FittedElsewhere,
    FunctionalEmbedding,
    GridSearchTwoSampleTest,
    HoldoutTwoSampleTest,
    KernelFamily,
    SupKernelTwoSampleTest,
    two_sample_test,
)
from sklearn_skd._workflows.pipelines import final_step

GRID = {"kernel": ["linear", "rbf", "energy"]}


class Noisy(TransformerMixin, BaseEstimator):
    """Random, in place, and blind."""

    def __init__(self, random_state=None):
        self.random_state = random_state

    def fit(self, X, y=None):
        self.scale_ = np.random.default_rng(self.random_state).uniform(1, 2)
        return self

    def transform(self, X):
        X *= self.scale_
        return X


class Peeking(StandardScaler):
    """Its tags and its parent say that it needs no labels, but it uses them if it can."""

    def fit(self, X, y=None):
        self.weights_ = 1 if y is None else X[y == 1].mean(axis=0) - X[y == 0].mean(axis=0)
        return self

    def transform(self, X):
        return X * self.weights_


def quick():
    return SupKernelTwoSampleTest("rbf", n_permutations=199, random_state=0)


@pytest.fixture
def data(rng):
    return reference.pooled(rng.normal(size=(30, 4)), rng.normal(0.6, size=(30, 4)))


@pytest.mark.parametrize(
    "step",
    [
        SelectKBest(k=2),
        LinearDiscriminantAnalysis(),
        TargetEncoder(),
        Peeking(),
        make_pipeline(StandardScaler(), SelectKBest(k=2)),
        make_union(PCA(1), SelectKBest(k=1)),
        ColumnTransformer([("own", Peeking(), [0, 1])]),
        ColumnTransformer([("pca", PCA(1), [0, 1])], remainder=SelectKBest(k=1)),
    ],
)
def test_no_pvalue_behind_a_supervised_step(data, step):
    pipeline = make_pipeline(step, make_pipeline(StandardScaler(), quick())).fit(*data)
    test = pickle.loads(pickle.dumps(final_step(pipeline)))
    assert np.isfinite(pipeline.score(*data))
    assert np.isnan(test.kernel_results_["pvalue_adjusted"]).all()
    assert "fit" in dir(test)
    for read in (lambda: test.pvalue_, test.confidence_interval, lambda: test.relevance_test(0)):
        with pytest.raises(ValueError, match="HoldoutTwoSampleTest"):
            read()
    assert test.fit(*data).pvalue_ == quick().fit(*data).pvalue_


@pytest.mark.parametrize(
    "last",
    [
        GridSearchCV(quick(), GRID, cv=2),
        GridSearchTwoSampleTest(quick(), GRID),
        HoldoutTwoSampleTest(RidgeClassifier()),
    ],
)
def test_searches_and_holdouts_behind_a_cached_supervised_step(data, last, tmp_path):
    for _ in range(2):
        fitted = make_pipeline(SelectKBest(k=2), last, memory=str(tmp_path)).fit(*data)[-1]
        test = fitted.best_estimator_ if isinstance(fitted, GridSearchCV) else fitted
        with pytest.raises(ValueError, match="SelectKBest"):
            test.pvalue_  # noqa: B018


@pytest.mark.parametrize(
    "step",
    [
        "passthrough",
        VarianceThreshold(),
        SelectKBest(lambda X, y=None: X.var(axis=0), k=2),
        FunctionalEmbedding(),
        make_union(PCA(1), StandardScaler()),
        make_pipeline(Noisy(), StandardScaler()),
        ColumnTransformer([("own", Noisy(0), [0, 1]), ("rest", "drop", [2])]),
    ],
)
def test_blind_steps_cost_nothing(data, step):
    X, y = data
    pipeline = Pipeline([("step", step), ("test", quick())])
    expected = two_sample_test(X[y == 0], X[y == 1], estimator=pipeline).pvalue
    assert pipeline.fit(X, y)[-1].pvalue_ == expected
    assert pipeline[-1].pvalue_note_ is None


@pytest.mark.parametrize(
    ("search", "count"),
    [
        (GridSearchCV(quick(), GRID), 3),
        (GridSearchCV(quick(), {"kernel": ["rbf"]}), 1),
        (RandomizedSearchCV(quick(), GRID, n_iter=2, random_state=0), 2),
        (HalvingGridSearchCV(quick(), GRID, min_resources=30, random_state=0), 3),
        (HalvingRandomSearchCV(quick(), GRID, n_candidates=2, min_resources=30, random_state=0), 2),
        (GridSearchCV(make_pipeline(PCA(), quick()), {"pca__n_components": [3, 4]}), 2),
        (GridSearchCV(GridSearchCV(quick(), GRID, cv=2), {"estimator__n_gammas": [None] * 2}), 6),
    ],
)
def test_a_search_is_paid_for(data, search, count):
    chosen = search.set_params(cv=2).fit(*data).best_estimator_
    chosen = getattr(chosen, "best_estimator_", chosen)
    test, alone = final_step(chosen), final_step(clone(chosen).fit(*data))
    assert test.n_candidates_ == count
    assert test.pvalue_ == count * alone.pvalue_
    paid, own = (t.kernel_results_["pvalue_adjusted"] for t in (test, alone))
    np.testing.assert_array_equal(paid, np.minimum(count * own, 1))
    assert test.relevance_test(0.1).pvalue == min(1, count * alone.relevance_test(0.1).pvalue)
    assert count == 1 or f"multiplied by {count}" in test.pvalue_note_


def test_a_search_that_cannot_be_counted_gives_no_pvalue(data):
    class Adaptive(BaseEstimator):
        def fit(self, X, y):
            self.best_estimator_ = quick()
            return self.best_estimator_.fit(X, y)

    with pytest.raises(ValueError, match="Adaptive chose this test"):
        Adaptive().fit(*data).pvalue_  # noqa: B018


def test_a_test_that_only_serves_a_step_keeps_its_pvalue(data):
    def evidence(X, y):
        return -np.array([quick().fit(column[:, None], y).pvalue_ for column in X.T])

    pipeline = make_pipeline(SelectKBest(evidence, k=2), RidgeClassifier()).fit(*data)
    np.testing.assert_array_equal(pipeline[0].scores_, evidence(*data))


def test_a_frozen_step_must_be_declared(data, rng):
    X, y = data
    pca = PCA(2).fit(rng.normal(size=(20, 4)))
    uses = [
        lambda step: make_pipeline(step, quick()).fit(X, y)[-1].pvalue_,
        lambda step: make_pipeline(make_union(step), quick()).fit(X, y)[-1].pvalue_,
        lambda step: two_sample_test(X[:30], X[30:], estimator=make_pipeline(step, quick())).pvalue,
        lambda step: quick().set_params(kernel=KernelFamily("rbf", view=step)).fit(X, y).pvalue_,
        lambda step: HoldoutTwoSampleTest(make_pipeline(step, quick())).fit(X, y).pvalue_,
    ]
    for use in uses:
        with pytest.raises(ValueError, match="FittedElsewhere"):
            use(FrozenEstimator(pca))
    *pvalues, held_out = (use(FittedElsewhere(pca)) for use in uses)
    assert pvalues == pytest.approx([quick().fit(pca.transform(X), y).pvalue_] * 4, abs=0.05)
    assert 0 < held_out <= 1
    assert pca.random_state is None


def test_a_steps_own_error_is_kept(rng):
    curves = rng.normal(size=(2, 12, 5))
    curves[0, 3] = np.nan
    test = make_pipeline(FunctionalEmbedding(), EnergyTwoSampleTest())
    with pytest.raises(ValueError, match="Curve 3 has no observed value"):
        two_sample_test(*curves, estimator=test)
