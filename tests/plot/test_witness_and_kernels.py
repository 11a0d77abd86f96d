from itertools import pairwise

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import RidgeClassifier
from sklearn.metrics import pairwise_kernels, roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_skd import (
    EnergyTwoSampleTest,
    HoldoutTwoSampleTest,
    KernelFamily,
    SupKernelTwoSampleTest,
    default_families,
)
from sklearn_skd.plot import KernelsDisplay, WitnessDisplay


def area(test, X, y, **options):
    display = WitnessDisplay.from_estimator(test.fit(X, y), X, y, **options)
    plt.close(display.figure_)
    return roc_auc_score(y, display.scores)


def test_null_rows_do_not_look_separated(rng):
    test, y = EnergyTwoSampleTest(n_permutations=0, random_state=0), np.repeat([0, 1], 15)
    samples = rng.normal(size=(10, 30, 20))
    assert np.mean([area(test, X, y) for X in samples]) == pytest.approx(0.5, abs=0.12)
    assert area(test, samples[0], y, cv="prefit") > 0.85


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_clusters_are_held_out_whole(rng):
    subjects = np.arange(200) // 5
    X = rng.normal(size=(40, 30))[subjects] + rng.normal(0, 0.1, (200, 30))
    test, y = EnergyTwoSampleTest(n_permutations=0, random_state=0), subjects % 2
    assert area(test, X, y, clusters=subjects) < 0.7 < 0.85 < area(test, X, y)


@pytest.mark.parametrize("kind", ["pipeline", "holdout", "precomputed"])
def test_held_out_scores_show_a_real_difference(rng, kind):
    y = np.repeat(["a", "b"], 30)
    X = rng.normal(size=(60, 3)) + 2 * (y == "b")[:, None]
    test = {
        "pipeline": make_pipeline(StandardScaler(), EnergyTwoSampleTest()),
        "holdout": HoldoutTwoSampleTest(RidgeClassifier(), random_state=0),
        "precomputed": SupKernelTwoSampleTest("precomputed"),
    }[kind]
    assert area(test, pairwise_kernels(X, metric="rbf") if kind == "precomputed" else X, y) > 0.9


def test_new_rows_get_the_fitted_witness(rng):
    X, y = rng.normal(size=(40, 3)), np.arange(40) % 2
    test = EnergyTwoSampleTest(n_permutations=0).fit(X[:30], y[:30])
    display = WitnessDisplay.from_estimator(test, X[30:], y[30:])
    np.testing.assert_array_equal(display.scores, test.decision_function(X[30:]))


@pytest.mark.parametrize("own_axes", [False, True])
def test_the_kernels_labels_do_not_overlap(rng, own_axes):
    X = pd.DataFrame(rng.normal(size=(40, 3)), columns=[c + " long name" * 9 for c in "abc"])
    short_grid = KernelFamily("rbf", {"gamma": [0.1, 0.2, 0.4]})
    many = KernelFamily("energy", {"exponent": np.linspace(0.2, 1.8, 12).tolist()})
    test = SupKernelTwoSampleTest([*default_families(), short_grid, many], n_permutations=19)
    axes = plt.subplots(1, 3, figsize=(12, 3))[1] if own_axes else None
    display = KernelsDisplay.from_estimator(test.fit(X, np.arange(40) % 2), ax=axes)
    display.figure_.canvas.draw()
    for ax in display.ax_:
        for labels in (ax.get_xticklabels(which="both"), ax.get_yticklabels()):
            boxes = [label.get_window_extent() for label in labels if label.get_text()]
            assert not any(one.overlaps(other) for one, other in pairwise(boxes))
