from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import reference
from sklearn.linear_model import Ridge
from sklearn.model_selection import LeaveOneOut, cross_val_predict
from sklearn.pipeline import make_pipeline

from sklearn_skd import FunctionalEmbedding, SupKernelTwoSampleTest, two_sample_test
from sklearn_skd._gaps import Regression, check_grids_overlap
from sklearn_skd.plot import CurvesDisplay


def squared_length(curve, grid, **params):
    return np.sum(FunctionalEmbedding(grid, **params).fit_transform([curve]) ** 2)


@pytest.fixture
def grid(rng):
    return np.pi * np.sort(np.r_[0, rng.random(400) ** 2, 1])


def test_distances_are_integrals_on_an_uneven_grid(grid):
    assert squared_length(np.sin(grid), grid) == pytest.approx(np.pi / 2, rel=1e-3)
    assert squared_length(grid**2, grid, derivative=1) == pytest.approx(4 * np.pi**3 / 3, rel=1e-3)
    assert squared_length(grid**2, grid, derivative=2) == pytest.approx(4 * np.pi, rel=1e-3)
    assert squared_length(np.c_[np.sin(grid), np.cos(grid)], grid) == pytest.approx(np.pi)
    assert squared_length([2, 2, 2], None) == pytest.approx(4)


@pytest.mark.parametrize("kernel", ["rbf", "energy", "auto"])
def test_a_denser_grid_gives_the_same_answer(rng, kernel):
    weights = rng.normal(size=(2, 40, 5)) + np.array([0, 0.35])[:, None, None]
    even = np.linspace(0, 1, 101)
    results = []
    grids = [even, np.linspace(0, 1, 801), np.union1d(even, np.linspace(0.005, 0.205, 401))]
    # The default's normal scores count each point once, wherever it lies.
    for grid in grids[: 2 if kernel == "auto" else 3]:
        curves = weights @ np.cos(np.arange(5)[:, None] * np.pi * grid)
        test = make_pipeline(FunctionalEmbedding(grid), SupKernelTwoSampleTest(kernel))
        results.append(two_sample_test(*curves, estimator=test, random_state=0))
    for result in results[1:]:
        assert result.distance == pytest.approx(results[0].distance, rel=0.02)
        # Above 256 columns the default leaves out three kernels, which moves its evidence a little.
        tolerance = 0.05 if kernel == "auto" else 0.02
        assert result.statistic == pytest.approx(results[0].statistic, rel=tolerance)


def test_gaps_are_interpolated_and_the_ends_repeated():
    X = np.array([[np.nan, 1, np.nan, 4, np.nan]])
    filled = FunctionalEmbedding([0, 1, 2, 4, 9]).fit(X).curves(X)
    np.testing.assert_allclose(filled.ravel(), [1, 1, 2, 4, 4])
    assert np.isnan(X).sum() == 3


def test_gaps_in_frames_reach_the_embedding(rng):
    curves = rng.normal(size=(2, 20, 6))
    curves[0, 3, 2] = np.nan
    test = make_pipeline(FunctionalEmbedding(), SupKernelTwoSampleTest(random_state=0))
    frames = pd.DataFrame(curves[0]), pd.DataFrame(curves[1]).iloc[:, ::-1]
    expected = two_sample_test(*curves, estimator=test).statistic
    assert two_sample_test(*frames, estimator=test).statistic == pytest.approx(expected)


def test_fdatagrid_brings_its_grid(rng, grid):
    values = rng.normal(size=(3, len(grid), 2))
    curves = SimpleNamespace(data_matrix=values, grid_points=(grid,))
    expected = FunctionalEmbedding(grid, 1).fit_transform(values)
    np.testing.assert_array_equal(FunctionalEmbedding(derivative=1).fit_transform(curves), expected)
    with pytest.raises(ValueError, match="own grid differs"):
        FunctionalEmbedding(2 * grid).fit(curves)


@pytest.mark.parametrize(
    ("params", "X", "message"),
    [
        ({"derivative": 1}, np.eye(3), "needs grid_points"),
        ({"derivative": -1}, np.eye(3), "derivative"),
        ({"grid_points": [0, 1]}, np.eye(3), "3 points"),
        ({"grid_points": [0, 2, 1]}, np.eye(3), "increasing"),
        ({}, [[1, 2], [np.nan, np.nan]], "Curve 1 has no observed value"),
    ],
)
def test_bad_input(params, X, message):
    with pytest.raises(ValueError, match=message):
        FunctionalEmbedding(**params).fit_transform(X)


def arms_with_gaps(rng, kind, shift=0):
    times = np.linspace(0, 1, 12)
    first, second = rng.normal(size=(2, 40, 1)) + 3 * times + rng.normal(0, 0.7, (2, 40, 12))
    if kind == "dropouts":
        second[:12, 6:] = np.nan
    else:
        second[:, 1:][rng.random((40, 11)) < 0.4] = np.nan
    return first, second + shift


@pytest.mark.parametrize("kind", ["dropouts", "missed visits"])
def test_gaps_in_one_arm_are_no_difference(kind):
    test = make_pipeline(FunctionalEmbedding(), SupKernelTwoSampleTest(n_permutations=99))
    null = reference.simulate(lambda rng: arms_with_gaps(rng, kind), 50, test)
    assert np.mean(np.array(null) <= 0.05) <= 0.08
    shifted = reference.simulate(lambda rng: arms_with_gaps(rng, kind, 1), 10, test)
    assert np.mean(np.array(shifted) <= 0.05) >= 0.8


@pytest.mark.parametrize(("n_curves", "n_points"), [(30, 8), (5, 20)])
def test_left_out_errors_are_those_of_a_refit(rng, n_curves, n_points):
    curves, points = rng.normal(size=(n_curves, n_points)), np.arange(2, 8)
    (regression,) = Regression.for_each_penalty(curves, np.array([0.3]))
    known, wanted = np.delete(curves, points, axis=1), curves[:, points]
    ridge = Ridge(regression.penalty)
    expected = wanted - cross_val_predict(ridge, known, wanted, cv=LeaveOneOut())
    np.testing.assert_allclose(regression.left_out_errors(np.arange(n_curves), points), expected)
    fitted = ridge.fit(known, wanted).predict(known)
    np.testing.assert_allclose(regression.error(curves[0], points), (wanted - fitted)[0])


def test_filling_keeps_what_was_observed_and_ignores_order_company_and_unit(rng):
    X, new = (np.vstack(arms_with_gaps(rng, "missed visits")) for _ in range(2))
    embedding = FunctionalEmbedding().fit(X)
    filled = embedding.curves(X)[..., 0]
    np.testing.assert_array_equal(filled[~np.isnan(X)], X[~np.isnan(X)])
    other = FunctionalEmbedding().fit(10 * X[::-1] + 3).curves(10 * X + 3)[..., 0]
    np.testing.assert_allclose(other, 10 * filled + 3)
    np.testing.assert_array_equal(embedding.transform(new[-1:]), embedding.transform(new)[-1:])
    straight = FunctionalEmbedding(fill="interpolate").fit(X).curves(X)[..., 0]
    np.testing.assert_allclose(straight, pd.DataFrame(X).interpolate(axis=1))


@pytest.mark.parametrize("paired", [False, True])
def test_no_band_without_data(rng, paired):
    first, second = arms_with_gaps(rng, "dropouts")
    second[3:, 10:] = second[:, 2:4] = np.nan
    X, y = reference.pooled(first, second)
    display = CurvesDisplay.from_estimator(FunctionalEmbedding(), X, y, paired=paired)
    assert np.flatnonzero(np.isnan(display.half_width)).tolist() == [2, 3, 10, 11]
    expected = second[12:, 7].mean() - first[12 * paired :, 7].mean()
    assert display.difference[7] == pytest.approx(expected)


def test_curves_on_grids_of_their_own_have_a_band(rng):
    X = rng.normal(size=(20, 60))
    X[np.arange(60) % 10 != np.arange(20)[:, None] // 2] = np.nan
    display = CurvesDisplay.from_estimator(FunctionalEmbedding(), X, np.arange(20) % 2)
    assert np.isfinite(display.half_width[5:-5]).all()


def waves_on(rng, grid, n_curves=30):
    return rng.normal(size=(n_curves, 4)) @ np.sin(np.arange(1, 5)[:, None] * np.pi * grid + 1)


@pytest.mark.parametrize("missed", [0, 0.1])
def test_separate_grids_are_refused(rng, missed):
    grid = np.arange(61) / 60
    X = waves_on(rng, grid, 60)
    X[:30, np.arange(61) % 2 > 0] = X[30:, np.arange(61) % 3 > 0] = np.nan
    X[rng.random(X.shape) < missed] = np.nan
    with pytest.raises(ValueError, match="separate grids"):
        FunctionalEmbedding(grid).fit(X)
    FunctionalEmbedding(grid, fill="interpolate").fit(X)
    FunctionalEmbedding(grid[::6]).fit(X[:, ::6])  # the points that they share


@pytest.mark.parametrize("missed", [0.5, 0.75])
def test_sparse_visits_are_not_separate_grids(rng, missed):
    for n_curves in [8, 12, 20, 40] * 20:
        X = np.where(rng.random((n_curves, 20)) < missed, np.nan, 0)
        check_grids_overlap(X, np.arange(20.0))


def test_the_band_follows_the_order_of_categories(rng):
    y = pd.Series(pd.Categorical(["after", "before"] * 10, ["before", "after"]))
    X = rng.normal(size=(20, 5)) + 10 * (y == "after").to_numpy()[:, None]
    display = CurvesDisplay.from_estimator(FunctionalEmbedding(), X, y)
    assert list(display.groups) == ["before", "after"]
    assert (display.difference > 5).all()
