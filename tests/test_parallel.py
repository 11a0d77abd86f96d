import _thread
import os
import threading
import time
import warnings
from functools import partial

import numpy as np
import pytest
from joblib import parallel_config
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from threadpoolctl import threadpool_info, threadpool_limits

from sklearn_skd import EnergyTwoSampleTest, batch_test
from sklearn_skd._parallel import on_workers
from sklearn_skd.exceptions import ResolutionWarning


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def test_overlapping_jobs_give_blas_its_threads_back():
    with threadpool_limits(2, "blas"):
        if blas_threads() != {2}:
            pytest.skip("this BLAS cannot be given threads")
        first, second = (on_workers(blas_threads, [()] * 2, 2, "threads") for _ in range(2))
        assert next(first) == next(second) == {1}
        # The first to start is the first to end: nested limits would be lifted out of order.
        assert len([*first, *second]) == 2
        assert blas_threads() == {2}


@pytest.mark.parametrize(
    "config",
    [{"backend": "loky"}, {"backend": "multiprocessing"}, {"require": "sharedmem"}],
    ids=str,
)
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_every_backend_works_as_one_job_does(rng, config):
    problems = [(rng.normal(size=(n, 2)), np.arange(n) % 2) for n in (40, 30, 4)]
    test = make_pipeline(FunctionTransformer(lambda X: X**3), EnergyTwoSampleTest())
    run = partial(batch_test, problems, estimator=test, random_state=0)
    with pytest.warns(ResolutionWarning):
        alone = run()
    with parallel_config(**config):
        with pytest.warns(ResolutionWarning) as heard:
            shared = run(n_jobs=2)
        with warnings.catch_warnings(action="error", category=ResolutionWarning):
            assert run(n_jobs=2)["error"] == run()["error"]
    assert sum(warning.category is ResolutionWarning for warning in heard) == 1
    np.testing.assert_array_equal(shared["pvalue"], alone["pvalue"])


@pytest.mark.parametrize("prefer", ["threads", "processes"])
@pytest.mark.parametrize("waiting", [True, False], ids=["while waiting", "between results"])
def test_ctrl_c_stops_the_workers(tmp_path, prefer, waiting):
    def work(index):
        time.sleep(0.03)
        (tmp_path / str(index)).touch()

    def consume():
        for done, _ in enumerate(on_workers(work, zip(range(1000)), 2, prefer)):
            if done == 0 and waiting:
                threading.Timer(0.05, _thread.interrupt_main).start()
            elif not waiting:
                raise KeyboardInterrupt

    # The traceback stays alive, as it does in a notebook.
    with pytest.raises(KeyboardInterrupt) as interrupt:  # noqa: F841
        consume()
    time.sleep(0.15)
    n_done = len(os.listdir(tmp_path))
    time.sleep(0.15)
    assert len(os.listdir(tmp_path)) == n_done < 1000
