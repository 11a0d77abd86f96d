"""One fit for each column or set of columns: for any estimator, and on one plan if it has one."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from joblib import effective_n_jobs
from scipy.sparse import issparse
from tqdm import tqdm

from sklearn_skd._core.pvalues import Null, best_standing
from sklearn_skd._data.design import DesignKeywords
from sklearn_skd._data.frames import as_frame, select
from sklearn_skd._design.labellings import Labellings
from sklearn_skd._design.plan import Plan
from sklearn_skd._typing import Floats, Ints, Matrix
from sklearn_skd._workflows.feature_table import Table
from sklearn_skd._workflows.outcomes import Outcome, attempt
from sklearn_skd._workflows.pipelines import final_step, fit_test, fit_transformers, seeded_clone
from sklearn_skd._workflows.steps import rows_for, wants_raw
from sklearn_skd._workflows.tasks import run_tasks

# A worker gets at most this many tests at a time.
_MAX_CHUNK = 25
# The earliest draws, which most tests use, are kept up to this size.
_KEPT_BYTES = 2**27

#: One test's columns and their names, or else the reason why it has none.
Columns = tuple[Any, list[Hashable]] | str


class _KeptLabellings(Labellings):
    """Labellings that are drawn once for all the tests. Each test asks for the same batches."""

    def __init__(self, labels: Ints, strata: Ints) -> None:
        super().__init__(labels, strata)
        self._kept: dict[tuple[int, int, int], Ints] = {}

    def draw(self, start: int, size: int, seed: int) -> Ints:
        labels = self._kept.get((start, size, seed))
        if labels is None:
            labels = super().draw(start, size, seed)
            if sum(kept.nbytes for kept in list(self._kept.values())) < _KEPT_BYTES:
                self._kept[start, size, seed] = labels
        return labels

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.labels, self.strata)  # drawing is quicker than sending


def fit_each(
    X: Any,
    table: Table,
    sets: dict[Hashable, list[Hashable]],
    estimator: Any,
    labels: Ints,
    design: DesignKeywords,
    plan: Plan | None,
    *,
    max_t: bool,
    n_jobs: int | None,
    verbose: int,
) -> tuple[list[Outcome], Floats]:
    """Return each set's outcome. With ``max_t``, the adjusted p-values of those that ran too."""
    values = table.values.tocsc() if issparse(table.values) else table.values
    names, frame, raw = list(sets), as_frame(X), wants_raw(estimator)
    if plan is not None:
        shared = plan.labellings
        plan = replace(plan, labellings=_KeptLabellings(shared.labels, shared.strata))

    def take(columns: list[Hashable]) -> Columns:
        if raw and table.encoder:
            return X[:, columns] if frame is None else select(frame, columns).to_native(), columns
        places = [place for column in columns for place in table.spans[column]]
        if columns and not places:
            return table.why_left_out(columns)
        return values[:, places].astype(float, copy=False), [table.names[at] for at in places]

    size = min(_MAX_CHUNK, math.ceil(len(names) / (8 * effective_n_jobs(n_jobs))))
    starts = range(0, len(names), size)
    tasks = (({name: take(sets[name]) for name in names[at : at + size]},) for at in starts)
    solve = partial(_solve, estimator, labels, design, plan, max_t)
    results: list[Outcome] = []

    def nulls() -> Iterator[Null]:
        with tqdm(total=len(names), desc="Features", disable=not verbose) as bar:
            for chunk in run_tasks(solve, tasks, len(starts), n_jobs, 0, ""):
                bar.update(len(chunk))
                results.extend(outcome for outcome, _ in chunk)
                yield from (null for _, null in chunk if null is not None)

    combined, standings = best_standing(nulls())
    return results, combined.tail(standings)


def _solve(
    estimator: Any,
    labels: Ints,
    design: DesignKeywords,
    plan: Plan | None,
    keep_nulls: bool,
    sets: dict[Hashable, Columns],
) -> list[tuple[Outcome, Null | None]]:
    def fit(X: Matrix, names: list[Hashable]) -> Any:
        X = X.toarray() if issparse(X) and X.shape[1] == 1 else X
        test = seeded_clone(estimator, final_step(estimator).random_state)
        X = rows_for(test, X, None)
        if plan is None:
            return fit_test(test, X, labels, design)
        own = names if test is final_step(test) else None
        return final_step(test).fit_plan(fit_transformers(test, X), plan, own)

    results: list[tuple[Outcome, Null | None]] = []
    for name, columns in sets.items():
        if isinstance(columns, str):
            results.append((Outcome(name, error=columns), None))
            continue
        outcome, test = attempt(name, partial(fit, *columns))
        results.append((outcome, test.result_.null if keep_nulls and test else None))
    return results
