"""Checks of single parameters."""

import math
from numbers import Integral, Real
from typing import Any

import numpy as np


def check_option(name: str, value: Any, options: tuple[Any, ...]) -> None:
    if not (value is None or isinstance(value, str | bool | np.bool_)) or value not in options:
        raise ValueError(f"{name} must be one of {list(options)}; got {value!r}.")


def check_count(name: str, value: Any, minimum: int, alternative: str | None = None) -> None:
    whole = isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= minimum
    if not (whole or (alternative and isinstance(value, str) and value == alternative)):
        other = f"{alternative!r} or " if alternative else ""
        raise ValueError(f"{name} must be {other}an integer >= {minimum}; got {value!r}.")


def check_share(name: str, value: Any) -> None:
    if not (isinstance(value, Real) and 0 < float(value) < 1):
        raise ValueError(f"{name} must lie in (0, 1); got {value!r}.")


def check_n_jobs(n_jobs: Any) -> None:
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise ValueError(f"n_jobs must be None or an integer other than 0; got {n_jobs!r}.")


def check_positive(name: str, value: Any, *, zero: bool = False, infinite: bool = False) -> float:
    """Return a parameter as a float, if it is a positive number."""
    number = isinstance(value, Real) and (float(value) > 0 or (zero and value == 0))
    if not number or (math.isinf(value) and not infinite):
        raise ValueError(f"{name} must be a number {'>=' if zero else '>'} 0; got {value!r}.")
    return float(value)
