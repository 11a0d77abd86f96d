"""Checks for two-sample and independence tests: scikit-learn's, and statistical ones.

scikit-learn's own checks pass a test whose p-value is a random number. These do not.
"""

from __future__ import annotations

import pickle
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np
from joblib import parallel_config
from scipy.spatial.distance import cdist
from scipy.stats import binom
from sklearn.base import clone
from sklearn.utils import get_tags
from sklearn.utils.estimator_checks import check_estimator, estimator_checks_generator

__all__ = ["check_independence_test", "check_two_sample_test", "parametrize_with_two_sample_checks"]

_NULL_RUNS = 300


def check_two_sample_test(estimator: Any) -> None:
    """Run scikit-learn's checks and the statistical ones, and raise at the first failure.

    The statistical checks cover the range of the p-value, its level, power against an
    obvious change, and that refitting, pickling, renaming the groups and ``n_jobs``
    change nothing.

    Parameters
    ----------
    estimator : estimator
        It has ``fit(X, y)`` and sets ``pvalue_`` and ``statistic_``.

    Raises
    ------
    AssertionError
        If a check fails.
    """
    for check in _checks_for(estimator):
        check(estimator)
    check_estimator(estimator, on_skip=None)


def check_independence_test(estimator: Any) -> None:
    """Run the checks of :func:`check_two_sample_test`, and those on outcomes that are no groups.

    These cover the level and the power with a numeric y of one column and of two, and that y's
    unit and origin change nothing.

    Parameters
    ----------
    estimator : estimator
        It has ``fit(X, y)`` and sets ``pvalue_`` and ``statistic_``.

    Raises
    ------
    AssertionError
        If a check fails.
    """
    for check in (*_STATISTICAL_CHECKS, *_OUTCOME_CHECKS):
        check(estimator)
    check_estimator(estimator, on_skip=None)


def parametrize_with_two_sample_checks(estimators: Iterable[Any]) -> Any:
    """Return a pytest decorator that runs each check of :func:`check_two_sample_test`.

    A test whose tags allow several columns of y gets those of :func:`check_independence_test`.

    Parameters
    ----------
    estimators : iterable of estimators

    Returns
    -------
    decorator : callable
        It supplies the arguments ``estimator`` and ``check``.

    Examples
    --------
    >>> from sklearn_skd import EnergyTwoSampleTest
    >>> @parametrize_with_two_sample_checks([EnergyTwoSampleTest()])
    ... def test_my_estimator(estimator, check):
    ...     check(estimator)
    """
    import pytest

    def cases() -> Iterator[tuple[Any, Callable[[Any], None]]]:
        for estimator in estimators:
            yield from estimator_checks_generator(estimator)
            yield from ((estimator, check) for check in _checks_for(estimator))

    def name(value: Any) -> str:
        value = value.func if isinstance(value, partial) else value
        return getattr(value, "__name__", type(value).__name__)

    return pytest.mark.parametrize(("estimator", "check"), list(cases()), ids=name)


def _problem(estimator: Any, seed: int, shift: float, sizes: tuple[int, int] = (24, 36)) -> Any:
    y = np.repeat([0, 1], sizes)
    X = np.random.default_rng(seed).normal(size=(len(y), 3)) + shift * y[:, None]
    return _as_input(estimator, X), y


def _outcome_problem(estimator: Any, seed: int, slope: float) -> Any:
    """Return rows and a skewed outcome, which has two columns if the seed is odd."""
    rng = np.random.default_rng(seed)
    y = rng.normal(size=(40, 1 + seed % 2))
    X = rng.normal(size=(len(y), 3)) + slope * y[:, :1]
    return _as_input(estimator, X), np.exp(y).squeeze()


def _as_input(estimator: Any, X: Any) -> Any:
    tags = get_tags(estimator).input_tags
    if tags.pairwise:
        return cdist(X, X) if tags.positive_only else np.exp(-cdist(X, X) / 4)
    return X - X.min() if tags.positive_only else X


def _seeded(estimator: Any, seed: int) -> Any:
    names = [key for key in estimator.get_params() if key.split("__")[-1] == "random_state"]
    return clone(estimator).set_params(**dict.fromkeys(names, seed))


def _require(condition: Any, message: str) -> None:
    if not condition:
        raise AssertionError(message)


def _require_same(first: Any, second: Any, after: str) -> None:
    same = first.pvalue_ == second.pvalue_ and np.isclose(first.statistic_, second.statistic_)
    _require(same, f"The result changed {after}: p = {first.pvalue_}, then {second.pvalue_}.")


def check_pvalue_range(estimator: Any) -> None:
    for shift in (0, 0.5, 50):
        pvalue = _seeded(estimator, 0).fit(*_problem(estimator, 0, shift)).pvalue_
        _require(0 < pvalue <= 1, f"The p-value must lie in (0, 1]; got {pvalue}.")


def check_level(estimator: Any) -> None:
    _require_level(estimator, _problem)


def _require_level(estimator: Any, problem: Callable[[Any, int, float], Any]) -> None:
    pvalues = np.array(
        [_seeded(estimator, i).fit(*problem(estimator, i, 0)).pvalue_ for i in range(_NULL_RUNS)]
    )
    for level in (0.05, 0.2, 0.5):
        alarms = np.count_nonzero(pvalues <= level)
        _require(
            alarms <= binom.isf(1e-4, _NULL_RUNS, level),
            f"The level is not held: {alarms} false alarms in {_NULL_RUNS} runs at {level}.",
        )


def check_power(estimator: Any) -> None:
    for seed in range(5):
        pvalue = _seeded(estimator, seed).fit(*_problem(estimator, seed, 3)).pvalue_
        _require(pvalue <= 0.05, f"No power: a shift of three deviations got p = {pvalue}.")


def check_refit(estimator: Any) -> None:
    problem = _problem(estimator, 0, 0.2)
    used = _seeded(estimator, 0).fit(*_problem(estimator, 1, 2, (20, 20))).fit(*problem)
    _require_same(_seeded(estimator, 0).fit(*problem), used, "after a refit")


def check_pickling(estimator: Any) -> None:
    problem = _problem(estimator, 0, 0.2)
    fitted = _seeded(estimator, 0).fit(*problem)
    restored = pickle.loads(pickle.dumps(fitted))
    _require_same(fitted, restored, "after pickling")
    _require_same(fitted, restored.fit(*problem), "after pickling and a refit")


def check_swapped_labels(estimator: Any) -> None:
    X, y = _problem(estimator, 0, 0.2)
    first, second = (_seeded(estimator, 0).fit(X, labels) for labels in (y, 1 - y))
    _require_same(first, second, "when the labels were swapped")


def check_n_jobs(estimator: Any) -> None:
    problem = _problem(estimator, 0, 0.4)
    alone, shared = _seeded(estimator, 0).fit(*problem), _seeded(estimator, 0)
    if "n_jobs" in shared.get_params(deep=False):
        shared.set_params(n_jobs=2)
    with parallel_config("threading", n_jobs=2):
        _require_same(alone, shared.fit(*problem), "with n_jobs=2")


def check_outcome_level(estimator: Any) -> None:
    _require_level(estimator, _outcome_problem)


def check_outcome_power(estimator: Any) -> None:
    for seed in range(4):
        pvalue = _seeded(estimator, seed).fit(*_outcome_problem(estimator, seed, 2)).pvalue_
        _require(pvalue <= 0.05, f"No power: a slope of two deviations got p = {pvalue}.")


def check_outcome_unit(estimator: Any) -> None:
    for seed in range(2):
        X, y = _outcome_problem(estimator, seed, 0.2)
        first, second = (_seeded(estimator, 0).fit(X, values) for values in (y, 7 - 1000 * y))
        _require_same(first, second, "with the unit and origin of y")


def _checks_for(estimator: Any) -> tuple[Callable[[Any], None], ...]:
    takes_outcomes = get_tags(estimator).target_tags.multi_output
    return _STATISTICAL_CHECKS + (_OUTCOME_CHECKS if takes_outcomes else ())


_OUTCOME_CHECKS = (check_outcome_power, check_outcome_unit, check_outcome_level)
_STATISTICAL_CHECKS = (
    check_pvalue_range,
    check_power,
    check_refit,
    check_pickling,
    check_swapped_labels,
    check_n_jobs,
    check_level,
)
