from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline

from sklearn_skd import FunctionalEmbedding, SupKernelTwoSampleTest, two_sample_test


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
        assert result.statistic == pytest.approx(results[0].statistic, rel=0.02)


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
