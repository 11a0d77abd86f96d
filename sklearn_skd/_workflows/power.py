"""Power by simulation."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import binomtest

from sklearn_skd._parameters import check_count, check_n_jobs, check_share
from sklearn_skd._seeds import TASKS, stream, task_seed
from sklearn_skd._typing import Seed
from sklearn_skd._workflows.pipelines import check_test, root_seed
from sklearn_skd._workflows.samples import two_sample_test
from sklearn_skd._workflows.tasks import run_tasks


def estimate_power(
    estimator: Any,
    sampler: Callable[[np.random.Generator, int], Any],
    sample_sizes: ArrayLike,
    *,
    n_runs: int = 200,
    alpha: float = 0.05,
    paired: bool = False,
    n_jobs: int | None = None,
    random_state: Seed = None,
    verbose: int = 0,
) -> dict[str, Any]:
    """Estimate how often a test rejects, at each of several sample sizes.

    Parameters
    ----------
    estimator : test, Pipeline or None
        None is ``SupKernelTwoSampleTest()``.
    sampler : callable
        ``sampler(rng, n)`` returns a tuple of samples, as the functions of
        :mod:`sklearn_skd.datasets` do. For a design, it returns a dict with "samples" and
        the "strata" or "clusters" of :func:`two_sample_test`.
    sample_sizes : int or list of int
        The values of ``n``.
    n_runs : int, default=200
        Simulated studies at each size.
    alpha : float, default=0.05
        The level.
    paired : bool, default=False
        Whether the i-th rows of the samples belong together.
    n_jobs : int, default=None
        The joblib workers that share the runs. The results do not depend on it.
    random_state : int, Generator or RandomState, default=None
        With one seed, different estimators see the same data.
    verbose : int, default=0
        Above 0, show a progress bar.

    Returns
    -------
    table : dict of ndarray
        "sample_size", "power", its 95% Wilson interval "low" and "high", and "n_runs".

    Examples
    --------
    >>> from sklearn_skd import EnergyTwoSampleTest
    >>> def sampler(rng, n):
    ...     return rng.normal(size=n), rng.normal(1, size=n)
    >>> table = estimate_power(EnergyTwoSampleTest(), sampler, [8, 40], n_runs=50, random_state=0)
    >>> table["power"] > 0.8
    array([False,  True])
    """
    estimator = check_test(estimator)
    sizes = np.ravel(sample_sizes).tolist()
    for size in sizes or [None]:
        check_count("Each of sample_sizes", size, 1)
    check_count("n_runs", n_runs, 1)
    check_n_jobs(n_jobs)
    check_share("alpha", alpha)
    seed, total = root_seed(estimator, random_state), len(sizes) * n_runs
    simulate = partial(_simulate, estimator, sampler, paired, seed)
    tasks = product(sizes, range(n_runs))
    pvalues = np.fromiter(run_tasks(simulate, tasks, total, n_jobs, verbose, "Runs"), float)
    if np.isnan(pvalues).any():
        raise ValueError("The estimator gives no p-value. Set n_permutations above 0.")
    rejections = (pvalues.reshape(len(sizes), n_runs) <= alpha).sum(axis=1)
    bounds = np.array([binomtest(k, n_runs).proportion_ci(method="wilson") for k in rejections])
    return {
        "sample_size": np.array(sizes),
        "power": rejections / n_runs,
        "low": bounds[:, 0],
        "high": bounds[:, 1],
        "n_runs": np.full(len(sizes), n_runs),
    }


def _simulate(estimator: Any, sampler: Any, paired: bool, seed: int, size: int, run: int) -> float:
    drawn = sampler(stream(seed, TASKS, size, run, 0), size)
    options = dict(drawn) if isinstance(drawn, dict) else {"samples": drawn}
    samples, seed = options.pop("samples"), task_seed(seed, size, run)
    return two_sample_test(
        *samples, estimator=estimator, paired=paired, random_state=seed, **options
    ).pvalue
