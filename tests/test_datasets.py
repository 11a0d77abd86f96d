import numpy as np
import pytest

from sklearn_skd import datasets

GRID = np.linspace(0, 1, 4)
CURVES = np.exp(-np.abs(GRID - GRID[:, None]) / 2)


@pytest.mark.parametrize(
    ("make", "effect", "mean", "covariances"),
    [
        (datasets.make_shifted_noise, {"shift": 0.3}, 0.3, [np.eye(4), np.eye(4)]),
        (datasets.make_shifted_curves, {"shift": 0.3}, 0.3, [CURVES, CURVES]),
        (datasets.make_scaled_noise, {"variance": 1.5}, 0, [np.eye(4), 1.5 * np.eye(4)]),
        (datasets.make_equicorrelated, {"correlation": 0.2}, 0, [np.eye(4), 0.8 * np.eye(4) + 0.2]),
    ],
)
def test_moments(make, effect, mean, covariances):
    samples = make(0, 50_000, n_features=4, **effect)
    np.testing.assert_allclose([np.cov(sample.T) for sample in samples], covariances, atol=0.03)
    np.testing.assert_allclose(np.mean(samples, axis=(1, 2)), [0, mean], atol=0.02)
