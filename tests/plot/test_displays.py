import subprocess
import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
import reference
from matplotlib.text import Text
from scipy import sparse
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import RidgeClassifier
from sklearn.pipeline import make_pipeline

from sklearn_skd import (
    EnergyTwoSampleTest,
    FunctionalEmbedding,
    GridSearchTwoSampleTest,
    HoldoutTwoSampleTest,
    KernelFamily,
    SupKernelTwoSampleTest,
    compare_features,
    compare_groups,
    datasets,
    estimate_power,
    explain_difference,
    two_sample_test,
)
from sklearn_skd._inference.bands import half_width
from sklearn_skd.plot import (
    CurvesDisplay,
    FeaturesDisplay,
    KernelsDisplay,
    NullDistributionDisplay,
    PowerDisplay,
    WitnessDisplay,
)

# As a formula this fails to render; with its underscore, a legend would hide it.
AWKWARD = r"_cost $\nosuch{$"


def texts(display):
    display.figure_.canvas.draw()
    return " ".join(text.get_text() for text in display.figure_.findobj(Text)).replace("\n", " ")


@pytest.fixture
def data(rng):
    return reference.pooled(rng.normal(size=(30, 3)), rng.normal([3, 0, 0], size=(30, 3)))


def test_null_distribution(data):
    test = EnergyTwoSampleTest(n_permutations=199).fit(*data)
    ax = NullDistributionDisplay.from_estimator(test).ax_
    assert ax.patches[0].get_data().values.sum() == 199
    assert ax.lines[0].get_xdata()[0] == test.statistic_
    with pytest.raises(ValueError, match="n_permutations"):
        NullDistributionDisplay.from_estimator(test.set_params(n_permutations=0).fit(*data))
    with pytest.raises(NotFittedError):
        NullDistributionDisplay.from_estimator(EnergyTwoSampleTest())


def test_each_grid_is_a_line_against_the_median_heuristic(data):
    family = KernelFamily("matern", {"nu": [0.5, 2.5], "gamma": [1.0, 0.01, 0.1]})
    test = SupKernelTwoSampleTest([family, "energy"]).fit(*data)
    evidence, distance, plain = KernelsDisplay.from_estimator(test).ax_
    table = pd.DataFrame(test.kernel_results_).iloc[[1, 2, 0]]
    gammas = np.array([0.01, 0.1, 1]) / table["median_gamma"]
    np.testing.assert_allclose(evidence.lines[0].get_data(), [gammas, table["statistic"]])
    np.testing.assert_allclose(distance.lines[0].get_ydata(), table["distance"])
    assert plain.lines[0].get_xdata() == test.kernel_results_["statistic"][-1]


def test_kernels_of_a_search_and_of_a_holdout(data):
    search = GridSearchTwoSampleTest(EnergyTwoSampleTest(), {"exponent": [1, 2]}).fit(*data)
    assert KernelsDisplay.from_estimator(search).threshold is None
    with pytest.raises(ValueError, match="no kernels"):
        KernelsDisplay.from_estimator(HoldoutTwoSampleTest(RidgeClassifier()).fit(*data))


@pytest.mark.parametrize("hold", [np.asarray, sparse.csr_array, pl.DataFrame])
@pytest.mark.parametrize("n_columns", [1, 2])
def test_witness_curve_and_map(data, n_columns, hold):
    X, y = hold(data[0][:, :n_columns]), data[1]
    display = WitnessDisplay.from_estimator(EnergyTwoSampleTest().fit(X, y), X, y)
    along_first = np.atleast_2d(display.surface).mean(axis=0)
    assert along_first[0] < 0 < along_first[-1]


@pytest.mark.parametrize("n_groups", [2, 3])
def test_telling_rows(rng, n_groups):
    y = np.arange(60) % n_groups
    X = pd.DataFrame(rng.normal(size=(60, 3)) + 3 * np.eye(3)[y]).rename(index="row {}".format)
    X.iloc[7, 1] = 30
    test = SupKernelTwoSampleTest("linear").fit(X, y)
    display = WitnessDisplay.from_estimator(test, X, y, n_telling=1)
    assert display.telling_rows_[1].tolist() == [7]
    assert "row 7" in texts(display)


def test_witness_of_frames_with_categories(rng):
    before, after = (
        pd.DataFrame({"kind": rng.choice(["a", "b"], 40), "size": rng.normal(m, size=40)})
        for m in (0, 3)
    )
    result, names = two_sample_test(before, after), np.repeat(["before", "after"], 40)
    display = WitnessDisplay.from_estimator(result, pd.concat([before, after]), names)
    assert display.group_names == ["before", "after"]
    assert display.scores[:40].mean() < display.scores[40:].mean()
    with pytest.raises(ValueError, match="the test has the groups"):
        WitnessDisplay.from_estimator(result, before, names[:40])


@pytest.mark.parametrize("sizes", [(10, 10), (12, 60), (20,)])
def test_the_band_covers_all_points_at_once(sizes):
    missed = []
    for seed in range(300):
        rng = np.random.default_rng(seed)
        samples = [rng.normal(size=(n, 25)).cumsum(axis=1) * 30 / n for n in sizes]
        difference = sum(sample.mean(axis=0) for sample in samples)
        missed.append((np.abs(difference) > half_width(samples, 0.9)).any())
    reference.assert_level(np.where(missed, 0, 1), 0.1)


def test_curves_follow_the_embedding_and_the_design(rng):
    grid, y = np.array([0, 1, 3, 7.0]), np.repeat([0, 1], 20)
    X = np.tile(5 * rng.normal(size=(20, 4)), (2, 1)) + rng.normal(0, 0.01, (40, 4))
    X += 2 * grid * y[:, None]
    pipeline = make_pipeline(FunctionalEmbedding(grid, derivative=1), EnergyTwoSampleTest())
    plain = CurvesDisplay.from_estimator(pipeline, X, y)
    np.testing.assert_allclose(plain.difference, 2, atol=0.02)
    assert CurvesDisplay.from_estimator(pipeline, X, y, paired=True).half_width.max() < 0.05
    copies = X.repeat(3, axis=0), y.repeat(3)
    clustered = CurvesDisplay.from_estimator(pipeline, *copies, clusters=np.arange(120) // 3)
    np.testing.assert_allclose(clustered.half_width, plain.half_width)
    with pytest.raises(ValueError, match="two groups"):
        CurvesDisplay.from_estimator(pipeline, X, np.arange(40) % 3)


def test_features_are_ranked_and_failures_left_out(data):
    X, y = np.column_stack([np.full(60, np.nan), data[0]]), data[1]
    table = compare_features(X, y, random_state=0)
    display = FeaturesDisplay(pd.DataFrame(table)).plot()
    assert display.rows_[0] == 1 and 0 not in display.rows_
    assert display.ax_.patches[0].get_width() == table["distance"][1]
    assert "0 vs 1" in texts(FeaturesDisplay(compare_groups(*data)).plot())


def test_power_curves_share_their_data():
    test, sampler = EnergyTwoSampleTest(n_permutations=39), datasets.make_equicorrelated
    options = {"n_runs": 20, "alpha": 0.5}
    first, second = PowerDisplay.from_estimator(
        {"a": test, "b": test}, sampler, [5, 9], **options
    ).ax_.lines[:2]
    np.testing.assert_array_equal(first.get_data(), second.get_data())
    display = PowerDisplay.from_estimator(test, sampler, [5, 9], random_state=1, **options)
    expected = estimate_power(test, sampler, [5, 9], random_state=1, **options)
    np.testing.assert_array_equal(display.ax_.lines[0].get_ydata(), expected["power"])


@pytest.mark.parametrize("n_columns", [1, 2, 3])
def test_names_stay_text(data, n_columns):
    X = pd.DataFrame(data[0], columns=[AWKWARD, "b", "c"]).iloc[:, :n_columns]
    y = np.array(["A", AWKWARD])[data[1]]
    test = SupKernelTwoSampleTest(n_permutations=99).fit(X, y)
    for display in (
        WitnessDisplay.from_estimator(test, X, y, row_names=[AWKWARD] * 60),
        KernelsDisplay(
            test.kernel_results_ | dict.fromkeys(["family", "description", "name"], [AWKWARD] * 19)
        ).plot(),
        FeaturesDisplay.from_estimator(test, X, y),
        CurvesDisplay.from_estimator(test, X, y, xlabel=AWKWARD, ylabel=AWKWARD),
        PowerDisplay({AWKWARD: {"sample_size": [1], "power": [1]}}).plot(),
    ):
        assert "nosuch{$" in texts(display)


def test_given_axes_are_used(data):
    figure, axes = plt.subplots(1, 3)
    embedding = FunctionalEmbedding()
    assert list(CurvesDisplay.from_estimator(embedding, *data, ax=axes[:2]).ax_) == list(axes[:2])
    assert CurvesDisplay.from_estimator(embedding, *data, ax=axes[2]).figure_ is figure
    with pytest.raises(ValueError, match="2 panel"):
        CurvesDisplay.from_estimator(embedding, *data, ax=axes)


def test_without_matplotlib_the_extra_is_named():
    code = "import sys; sys.modules['matplotlib'] = None; import sklearn_skd.plot"
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "Install the extra 'plot'" in run.stderr


def test_a_report_is_drawn_as_its_result(rng):
    report = explain_difference(*rng.normal(size=(2, 20, 2)), random_state=0)
    display = KernelsDisplay.from_estimator(report)
    assert display.threshold == KernelsDisplay.from_estimator(report.result).threshold


def test_a_change_in_gaps_is_not_coloured_as_a_higher_mean():
    table = {"name": ["x"], "pvalue_adjusted": [0.01], "distance": [0.2], "mean_difference": [0.1]}
    display = FeaturesDisplay(table | {"looks_at": ["gaps"]}).plot()
    assert [text.get_text() for text in display.ax_.get_legend().get_texts()] == ["significant"]
