"""Numbers as people write them."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence

import numpy as np

# Significant digits that are always shown, and the most that a float holds.
_DIGITS, _ALL_DIGITS = 3, 15
# Outside this range, a number is written with an exponent.
_SMALLEST, _LARGEST = 1e-4, 1e15
_ORDINALS = "first", "second", "third", "fourth", "fifth", "sixth"


def figures(values: Iterable[float], unit: str = "") -> list[str]:
    """Write numbers that are to be compared, with enough digits to tell them apart."""
    numbers = [float(value) for value in values]
    largest, step = max(map(abs, numbers)), _smallest_step(numbers)
    if not largest:
        return [f"0{unit}"] * len(numbers)
    first = math.floor(math.log10(largest))
    last = first - _DIGITS + 1
    if step > largest * 10 ** (3 - _ALL_DIGITS):
        last = min(last, math.floor(math.log10(step / 2)))
    if not _SMALLEST <= largest < _LARGEST:
        return [f"{number:.{first - last + 1}g}{unit}" for number in numbers]
    decimals = 0 if all(number.is_integer() for number in numbers) else max(0, -last)
    comma = "," if largest >= 10_000 else ""  # a year has none
    return [f"{number:z{comma}.{decimals}f}{unit}" for number in numbers]


def exactly(value: float, unit: str = "") -> str:
    """Write a threshold or a fill value, with no trailing zeros."""
    if float(value).is_integer():
        return figures([value], unit)[0]
    return f"{value:.7g}{unit}"  # as many digits as a float32 holds


def percents(shares: Iterable[float]) -> list[str]:
    """Write shares, so that only none is 0%, only all is 100%, and no two look the same."""
    numbers = [round(100 * float(share), 9) for share in shares]
    step = min(_smallest_step([0, *numbers, 100]), 1)
    decimals = min(math.ceil(-math.log10(step)), 4)
    return [f"{n:.{0 if n in (0, 100) or step == 1 else decimals}f}%" for n in numbers]


def _smallest_step(numbers: Sequence[float]) -> float:
    steps = np.diff(np.unique(numbers))
    return float(steps.min()) if len(steps) else 0.0


def roundest(low: float, high: float) -> float:
    """Return a number with the fewest digits from ``low`` up to, but short of, ``high``."""
    if low <= 0 < high:
        return 0.0
    start = math.ceil(math.log10(max(abs(low), abs(high), 1e-300)))
    for power in range(start, start - _ALL_DIGITS, -1):
        for multiple in (5, 1):
            step = multiple * 10.0**power
            if low <= (candidate := round(math.ceil(low / step) * step, -power)) < high:
                return candidate
    return low


def listing(items: Sequence[str], limit: int | None = None) -> str:
    """Join words as in "a, b and c", or beyond a limit as in "a, b and 7 more"."""
    if limit is not None and len(items) > limit:
        items = [*items[:limit], f"{len(items) - limit:,} more"]
    return " and ".join([", ".join(items[:-1]), items[-1]]) if len(items) > 1 else items[0]


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def sample_names(n_samples: int) -> list[str]:
    """Return what to call samples that were given no names."""
    if n_samples > len(_ORDINALS):
        return [f"sample {number + 1}" for number in range(n_samples)]
    return [f"the {ordinal} sample" for ordinal in _ORDINALS[:n_samples]]
