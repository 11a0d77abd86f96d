"""Many independent fits, on joblib's workers when that pays."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import Any, TypeVar

from joblib import effective_n_jobs
from tqdm import tqdm

from sklearn_skd._parallel import backend_is_chosen, on_workers

T = TypeVar("T")

# Starting processes takes about a second, so less work than this stays in this one.
_WORTH_SECONDS = 1.0
_TRIAL_SECONDS = 0.05


def run_tasks(
    function: Callable[..., T],
    tasks: Iterable[tuple[Any, ...]],
    total: int | None,
    n_jobs: int | None,
    verbose: int,
    title: str,
) -> Iterator[T]:
    """Yield ``function(*task)`` for each task in order, consuming the tasks lazily.

    What all the tasks share is best bound to the function, which travels once.
    """
    results = _run(function, iter(tasks), total, effective_n_jobs(n_jobs))
    return iter(tqdm(results, total=total, desc=title)) if verbose else results


def _run(
    function: Callable[..., T], tasks: Iterator[tuple[Any, ...]], total: int | None, workers: int
) -> Iterator[T]:
    if workers == 1 or not backend_is_chosen():
        start = time.perf_counter()
        for done, task in enumerate(tasks, start=1):
            yield function(*task)
            spent = time.perf_counter() - start
            left = spent if total is None else spent * (total - done) / done
            if workers > 1 and spent > _TRIAL_SECONDS and left > _WORTH_SECONDS:
                break
    if first := list(islice(tasks, 1)):
        yield from on_workers(function, chain(first, tasks), workers, prefer="processes")
