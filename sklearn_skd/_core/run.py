"""The test itself: one function from rows, a plan and a recipe to a result."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.sparse import issparse

from sklearn_skd._arrays import chunks, dense, root, squared_norms
from sklearn_skd._core.outcomes import OverOutcomes
from sklearn_skd._core.pvalues import Budget
from sklearn_skd._core.resampling import resample
from sklearn_skd._core.result import TestResult
from sklearn_skd._core.routes import Embedding, embed
from sklearn_skd._core.statistics import PlugIn
from sklearn_skd._design.contrasts import pair_contrasts
from sklearn_skd._design.plan import Plan
from sklearn_skd._inference.effects import Effects, measuring_kernels
from sklearn_skd._inference.size import default_size, has_default_scale
from sklearn_skd._typing import Floats, Ints, Matrix
from sklearn_skd.kernels._family import RANK_ONE, Grid
from sklearn_skd.kernels._kernel import Kernel
from sklearn_skd.kernels._measures import Inner, Pairwise, Squared

# A value this many times as far out as the typical row leaves the others too few digits.
_FAR = 1e9
# Kernels whose statistics differ by less than this share are equally good.
_EQUAL = 1e-9


def share_of_pairs(rows: Ints) -> Floats:
    """Weigh each two groups by their share of the pairs of rows."""
    products = rows * rows[:, None]
    return 2 * products / (products.sum() - products.trace())


@dataclass(frozen=True)
class Recipe:
    """The kernels of a test, how their evidence is joined, and how long to resample."""

    grids: Sequence[Grid]
    budget: Budget
    #: Whether to put the kernels on one null scale. If not, the statistic is the plug-in one.
    calibrate: bool = True
    #: Weighs each pair of groups' squared distance in the plug-in statistic, given their rows.
    pair_weights: Callable[[Ints], Floats] = share_of_pairs
    root: bool = True  #: whether the plug-in statistic is the root of that weighted sum


def run_test(
    X: Matrix,
    plan: Plan,
    recipe: Recipe,
    names: Sequence[Hashable] | None = None,
    n_jobs: int | None = None,
    verbose: int = 0,
) -> TestResult:
    """Test whether the rows of X differ between the plan's groups. ``names`` name its columns."""
    plan, *others = plan.by_outcome_kernel()
    sizes = np.bincount(plan.units.labels)
    # With one unit in a group, or three in all, the unbiased statistic is 0 / 0.
    degenerate = plan.outcome is None and (np.sort(sizes)[-2] < 2 or sizes.sum() < 4)
    has_distances = any(grid.metric not in RANK_ONE for grid in recipe.grids)
    calibrate = recipe.calibrate and not (degenerate and has_distances)
    if calibrate or plan.outcome is not None:
        design = plan.design(plan.contrasts())
    else:
        design = plan.design(pair_contrasts(sizes, recipe.pair_weights(plan.units.group_rows)))
    embedding = embed(X, plan, design, recipe.grids)
    kernels = embedding.bank.kernels
    run = partial(resample, n_jobs=n_jobs, verbose=verbose)

    if calibrate and others:
        outcomes = OverOutcomes(X, [plan, *others], design, embedding, recipe.grids)
        null, values = run(outcomes, outcomes.design, recipe.budget, plan.seed)
        plan, embedding, columns = outcomes.best
    elif calibrate:
        statistic = embedding.calibrated(design)
        null, values = run(statistic, design, recipe.budget, plan.seed)
        columns = statistic.best_columns()
    else:
        tried = measuring_kernels(kernels) if recipe.calibrate else _comparable(kernels, X, names)
        matrices = embedding.matrices[tried] if recipe.calibrate else embedding.matrices
        null, squares = run(PlugIn(matrices, design), design, recipe.budget, plan.seed)
        values, columns = np.full(len(kernels), np.nan), [0] * len(embedding.column_sets)
        values[tried] = root(squares) if recipe.root else squares
        if recipe.root:
            null = replace(null, observed=float(np.nanmax(values)), values=root(null.values))

    largest = np.nanmax(values)
    best = int(np.argmax(values >= largest - _EQUAL * abs(largest)))
    return TestResult(
        null,
        plan.comparison,
        plan.seed,
        plan.approximation,
        plan.method,
        _with_columns(embedding, columns, names),
        values,
        best,
        _effects(X, plan, recipe, embedding, columns, best),
        plan.outcome_kernels[0].name if plan.outcome_kernels else None,
    )


def _effects(
    X: Matrix, plan: Plan, recipe: Recipe, embedding: Embedding, columns: list[int], best: int
) -> Effects:
    rows, size = plan.units.rows, None
    if has_default_scale(recipe.grids):
        if not embedding.streamed:  # the anchors are a copy, which the caller cannot change
            X, rows = embedding.bank.anchors.data, np.arange(len(rows))
        size = partial(default_size, X, rows, plan.units, embedding.bins)
    effects = Effects(embedding.summarise, size, columns, best)
    if embedding.streamed:  # the summary is large, and the effects are small
        effects.settle()
    return effects


def _with_columns(
    embedding: Embedding, columns: list[int], names: Sequence[Hashable] | None
) -> tuple[Kernel, ...]:
    """Return the kernels, with each set of columns named after its best one."""
    sets = zip(embedding.bank.rank_one, embedding.column_sets, columns, strict=True)
    named = (kernel.on_column(j, features[0].shape[1], names) for kernel, features, j in sets)
    return *embedding.bank.full, *named


def _comparable(
    kernels: Sequence[Kernel], X: Matrix, names: Sequence[Hashable] | None
) -> list[int]:
    """Return the places of all the kernels, if their raw distances can be compared."""
    first = kernels[0]
    if any(k.rank_one or k.unit != first.unit or k.weight != first.weight for k in kernels):
        raise ValueError(
            "calibrate=False takes the largest raw distance, which has no meaning over kernels "
            "of different units or weights, or of rank one. Use calibrate=True, or kernels of "
            "one kind, such as kernel='rbf'."
        )
    measure = first.formula and first.formula.measure
    if first.unit and isinstance(measure, Inner | Pairwise | Squared) and not first.view.title:
        _check_for_far_value(X, names)
    return list(range(len(kernels)))


def _check_for_far_value(X: Matrix, names: Sequence[Hashable] | None) -> None:
    """Refuse a value so far out that an unbounded kernel rounds all the others away."""
    some = X[:: max(1, X.shape[0] // 16)]
    steps = np.sort(squared_norms(some[1:] - some[:-1]))
    steps = steps[steps > 0]
    values = X.data if issparse(X) else X
    if len(steps) < 3:
        return
    reach = _FAR * np.sqrt(float(steps[len(steps) // 2]))
    if max(values.max(), -values.min()) < reach:
        return
    centre = np.median(dense(some), axis=0)
    for part in chunks(*X.shape):
        far = np.argwhere(np.abs(dense(X[part]) - centre) > reach)
        if len(far):
            row, column = part.start + int(far[0, 0]), int(far[0, 1])
            raise ValueError(
                f"The value {X[row, column]:.3g} in row {row}, column "
                f"{column if names is None else names[column]!r}, is over {_FAR:.0e} times as far "
                "out as a typical row, and leaves the other distances too few digits. Correct or "
                "drop it, or use SupKernelTwoSampleTest(), which works on ranks too."
            )
