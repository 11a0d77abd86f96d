"""The permutation loop."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from joblib import effective_n_jobs
from tqdm import tqdm

from sklearn_skd._core.grams import BATCH_CELLS
from sklearn_skd._core.pvalues import EXCEEDANCES, Budget, Null
from sklearn_skd._core.statistics import Statistic
from sklearn_skd._design.base import Design, Draws
from sklearn_skd._parallel import backend_is_chosen, on_workers
from sklearn_skd._typing import Floats

_FLOAT64_UNITS = 24  # up to here, float32 saves nothing
_BATCH_SIZES = 32, 4096
_FIRST_BATCH = 320  # settles a p-value above a third
_PARALLEL_CELLS = 5 * 10**8  # draws x units²: smaller jobs lose by going parallel
_TASK_BATCHES = 8  # a task is short, so that an interrupt stops the workers soon

Batch = tuple[int, int]


@dataclass(frozen=True)
class _Sampler:
    """Evaluates batches of draws against the observed value."""

    statistic: Statistic
    design: Design
    observed: float
    sequential: bool
    seed: int

    def evaluate(self, draws: Draws) -> Floats:
        """Return the draws' values: in float32, but in float64 wherever the order is at stake."""
        statistic, observed = self.statistic, self.observed
        margin, tie = statistic.errors(observed)
        if self.design.n_units <= _FLOAT64_UNITS or not len(draws):
            values = statistic.kernel_values(draws, np.float64)
            values = _join(statistic, values)
        else:
            rough = statistic.kernel_values(draws, np.float32)
            values = _join(statistic, rough).astype(float)
            close = np.flatnonzero(np.abs(values - observed) <= margin)
            if len(close) and hasattr(statistic, "join"):
                values[close] = _join(statistic, statistic.kernel_values(draws[close], np.float64))
            elif len(close):  # only the kernels that might be the largest
                rough = rough[:, close].astype(float)
                unsure = rough >= observed - margin
                exact = statistic.kernel_values(draws[close], np.float64, unsure)
                values[close] = np.where(unsure, exact, rough).max(axis=0)
        values[np.abs(values - observed) <= tie] = observed
        return values

    def run(self, batches: Iterable[Batch], exceedances: int = 0) -> Iterator[Floats]:
        for start, size in batches:
            values = self.evaluate(self.design.draw(start, size, self.seed))
            yield values
            exceedances += int(np.count_nonzero(values >= self.observed))
            if self.sequential and exceedances >= EXCEEDANCES:
                return

    def collect(self, batches: list[Batch], exceedances: int) -> Floats:
        return np.concatenate(list(self.run(batches, exceedances)))


def resample(
    statistic: Statistic,
    design: Design,
    budget: Budget,
    seed: int,
    *,
    n_jobs: int | None = 1,
    verbose: int = 0,
) -> tuple[Null, Floats]:
    """Return the statistic's null distribution, and each kernel's observed value."""
    kernel_values = statistic.kernel_values(design.observed, np.float64)
    observed = float(_join(statistic, kernel_values)[0])
    _check_finite(observed)
    sampler = _Sampler(statistic, design, observed, budget.sequential, seed)
    size = int(np.clip(BATCH_CELLS // (design.n_units * min(design.n_contrasts, 8)), *_BATCH_SIZES))
    exhaustive = design.count <= budget.cap
    stream: Iterable[Floats]
    if exhaustive:
        draws = design.everything()
        stream = (sampler.evaluate(draws[i : i + size]) for i in range(0, len(draws), size))
    else:
        stream = _sample(sampler, budget, size, n_jobs)
    if verbose:
        stream = _with_progress(stream, int(min(design.count, budget.cap)))
    values = np.concatenate([np.empty(0), *stream])[: budget.cap]
    _check_finite(values.sum())
    exceeding = np.flatnonzero(values >= observed)
    stopped = budget.sequential and not exhaustive and len(exceeding) >= EXCEEDANCES
    if stopped:
        values = values[: exceeding[EXCEEDANCES - 1] + 1]
    return Null(observed, values, exhaustive, stopped), kernel_values[:, 0]


def _join(statistic: Statistic, values: Floats) -> Floats:
    return statistic.join(values) if hasattr(statistic, "join") else values.max(axis=0)


def _check_finite(value: float) -> None:
    """No draw exceeds NaN, which would therefore get the lowest p-value."""
    if not math.isfinite(value):
        raise ValueError(
            "The statistic is NaN or infinite on these rows, so there is no p-value. Look for "
            "extreme values in the data, or choose another kernel or metric."
        )


def _sample(sampler: _Sampler, budget: Budget, size: int, n_jobs: int | None) -> Iterator[Floats]:
    """Yield batches of values until the budget is met or the sampler stops."""
    design = sampler.design
    start = done = exceedances = 0
    while done < budget.cap and not (budget.sequential and exceedances >= EXCEEDANCES):
        wanted = budget.cap - done
        if budget.sequential and start < 4 * _FIRST_BATCH:
            # Most p-values are large, and are settled in these short rounds.
            wanted = min(wanted, max(_FIRST_BATCH, 3 * start))
        void = wanted * design.void_rate
        stop = start + wanted + math.ceil(void + 3 * math.sqrt(void))
        step = math.ceil((stop - start) / math.ceil((stop - start) / size))
        batches = [(i, min(step, stop - i)) for i in range(start, stop, step)]
        for values in _share(sampler, batches, exceedances, n_jobs):
            done += len(values)
            exceedances += int(np.count_nonzero(values >= sampler.observed))
            yield values
        start = stop


def _share(
    sampler: _Sampler, batches: list[Batch], exceedances: int, n_jobs: int | None
) -> Iterator[Floats]:
    """Run the batches, here or on workers.

    A task that stops early leaves a gap, but only after the exceedance that ends the sampling.
    """
    workers = min(len(batches), effective_n_jobs(n_jobs)) if len(batches) > 1 else 1
    work = len(batches) * batches[0][1] * sampler.design.n_units**2
    if workers == 1 or (work < _PARALLEL_CELLS and not backend_is_chosen()):
        yield from sampler.run(batches, exceedances)
        return
    step = min(_TASK_BATCHES, math.ceil(len(batches) / workers))

    def tasks() -> Iterator[tuple[list[Batch], int]]:
        for start in range(0, len(batches), step):
            if not (sampler.sequential and found >= EXCEEDANCES):
                yield batches[start : start + step], exceedances

    found = exceedances
    for values in on_workers(sampler.collect, tasks(), workers, prefer="threads"):
        found += int(np.count_nonzero(values >= sampler.observed))
        yield values


def _with_progress(stream: Iterable[Floats], total: int) -> Iterator[Floats]:
    with tqdm(total=total, desc="Permutations") as bar:
        for values in stream:
            bar.update(min(len(values), total - bar.n))
            yield values
