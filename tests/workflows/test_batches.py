import weakref

import numpy as np
import pandas as pd
import pytest
import reference
from joblib import parallel_config
from sklearn.feature_selection import SelectKBest
from sklearn.pipeline import make_pipeline

from sklearn_skd import (
    EnergyTwoSampleTest,
    SupKernelTwoSampleTest,
    batch_test,
    compare_features,
    compare_groups,
    datasets,
    estimate_power,
    two_sample_test,
)

ENERGY = EnergyTwoSampleTest(random_state=0)
Y = np.repeat([0, 1], 20)


def problems(count):
    for index in range(count):
        yield np.random.default_rng(index).normal(3 * (index == 2) * Y), Y


def test_one_failure_loses_nothing_else(rng):
    X = rng.normal(size=(40, 2))
    batch = {"good": (X + 3 * Y[:, None], Y), "gap": (X * np.nan, Y), "odd": X, "null": (X, Y)}
    table = pd.DataFrame(batch_test(batch, random_state=0)).set_index("name")
    assert table["error"].notna().tolist() == [False, True, True, False]
    assert "NaN" in table["error"]["gap"]
    assert table["pvalue_adjusted"]["good"] == 2 * table["pvalue"]["good"] == 2e-4
    assert table["sizes"]["null"] == (20, 20)


def test_a_stream_gets_the_cap_of_a_list():
    listed = batch_test(list(problems(400)), estimator=ENERGY)
    assert listed["pvalue"][2] == 1 / 20_000
    reference.assert_level(np.delete(listed["pvalue"], 2))
    np.testing.assert_array_equal(
        batch_test(problems(400), estimator=ENERGY)["pvalue"], listed["pvalue"]
    )


def test_a_stream_is_consumed_lazily():
    alive, most = [], []

    def stream():
        for X, y in problems(50):
            alive.append(weakref.ref(X))
            most.append(sum(ref() is not None for ref in alive))
            yield X, y

    assert len(batch_test(stream(), estimator=ENERGY)["pvalue"]) == 50
    assert max(most) <= 5


def test_equal_problems_get_their_own_permutations(rng):
    table = batch_test([(rng.normal(size=40), Y)] * 4, random_state=np.random.default_rng(0))
    assert len(set(table["pvalue"])) > 1


def test_designs_reach_every_workflow(rng):
    subjects = np.tile(np.arange(20), 2)
    X = (9 * rng.normal(size=20))[subjects] + rng.normal(size=40) + 2 * Y
    frame = pd.DataFrame({"x": X, "subject": subjects, "group": Y})
    assert batch_test([(X, Y)], random_state=0)["pvalue"][0] > 0.2
    for table in (
        batch_test([(X, Y, subjects)]),
        batch_test([(X, Y)], strata=subjects),
        batch_test({"a": (X, Y)}, strata={"a": subjects}),
        batch_test([(frame, "group")], strata="subject"),
        batch_test([(X, Y)], paired=True),
        compare_features(frame, "group", strata="subject"),
        compare_features(X, Y, paired=True),
        compare_groups(frame, "group", strata="subject"),
        compare_groups(X, Y, paired=True),
    ):
        assert table["pvalue"].item() < 0.005


def test_a_wrong_estimator_fails_the_whole_batch(rng):
    batch = [(rng.normal(size=(40, 3)), Y)]
    with pytest.raises(ValueError, match="HoldoutTwoSampleTest"):
        batch_test(batch, estimator=make_pipeline(SelectKBest(k=1), ENERGY))
    with pytest.raises(ValueError, match="n_permutations"):
        batch_test(batch, estimator=EnergyTwoSampleTest(n_permutations=1.5))
    with pytest.raises(ValueError, match="correction"):
        batch_test(batch, correction="max_t")


@pytest.mark.parametrize("n_columns", [3, 600])
@pytest.mark.parametrize("make", [EnergyTwoSampleTest, SupKernelTwoSampleTest])
def test_groups_equal_single_tests(rng, make, n_columns):
    y = rng.permutation(np.repeat(["a", "b", "c"], [15, 20, 25]))
    X = rng.normal(size=(60, n_columns)) + 2 * (y == "c")[:, None]
    table = compare_groups(X, y, reference="b", estimator=make(), random_state=0)
    assert table["name"] == ["b vs a", "b vs c"]
    assert table["sizes"] == [(20, 15), (20, 25)]
    for other, statistic in zip("ac", table["statistic"], strict=True):
        expected = two_sample_test(X[y == "b"], X[y == other], estimator=make()).statistic
        assert statistic == pytest.approx(expected)
    assert list(compare_groups(X, y, random_state=0)["pvalue"] < 0.001) == [False, True, True]
    with pytest.raises(ValueError, match="reference='d'"):
        compare_groups(X, y, reference="d")


def every_workflow(**options):
    X = np.random.default_rng(0).normal(size=(40, 12))
    return np.concatenate(
        [
            batch_test(problems(8), random_state=0, **options)["pvalue"],
            compare_features(X, Y, estimator=ENERGY, correction="max_t", **options)[
                "pvalue_adjusted"
            ],
            compare_groups(X, np.arange(40) % 4, random_state=0, **options)["pvalue"],
            estimate_power(
                ENERGY, datasets.make_shifted_curves, [10], n_runs=20, alpha=0.5, **options
            )["power"],
        ]
    )


@pytest.mark.parametrize("backend", ["threading", "loky"])
def test_workers_do_not_change_the_tables(backend, capsys):
    with parallel_config(backend):
        shared = every_workflow(n_jobs=2, verbose=1)
    np.testing.assert_array_equal(shared, every_workflow())
    assert "12/12" in capsys.readouterr().err


@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_dask_cluster(rng):
    from dask.distributed import Client, get_task_stream

    X, y = rng.normal(size=(400, 3)), np.arange(400) % 2
    test = SupKernelTwoSampleTest(n_permutations=20_000, n_jobs=2, random_state=0)
    expected = every_workflow(), test.fit(X, y).pvalue_
    cluster = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": "127.0.0.1:0"}
    with Client(host="127.0.0.1", **cluster), parallel_config("dask"):
        with get_task_stream() as batches:
            np.testing.assert_array_equal(every_workflow(n_jobs=2), expected[0])
        with get_task_stream() as single:
            assert test.fit(X, y).pvalue_ == expected[1]
    assert batches.data
    # Sixteen batches of permutations, but the matrices travel once to each worker.
    assert 1 <= len(single.data) <= 3


def test_power_grows_with_the_size():
    def sampler(rng, n):
        return datasets.make_scaled_noise(rng, n, n_features=5, variance=2)

    table = estimate_power(None, sampler, [5, 80], n_runs=40, random_state=0)
    assert table["high"][0] < 0.5 < table["low"][1] <= table["power"][1]
