"""The features of a row. A batch is summed up by their means."""

from __future__ import annotations

import copy
from collections.abc import Hashable, Iterator
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
from sklearn.utils.extmath import randomized_svd

from sklearn_skd._arrays import summer
from sklearn_skd._data.encoder import TableEncoder
from sklearn_skd._monitor.table import GAP, Table
from sklearn_skd._typing import Floats, Ints
from sklearn_skd.kernels._bank import KernelBank
from sklearn_skd.kernels._family import KernelFamily
from sklearn_skd.kernels._rows import Pairs, Pool, Rows
from sklearn_skd.kernels._scores import NormalScores

# These four fix the size of a fitted monitor, whatever the size of its reference.
_N_QUANTILES, _N_ANCHORS, _N_AXES, _N_LEVELS = 255, 64, 512, 48
# A histogram for each numeric column, unless they are as many as in an embedding.
_N_BINS, _MAX_BINNED_COLUMNS = 8, 100
# A column's usual range is left by this share of the batches, and by at least two.
_BEYOND_SHARE = 0.05
# A column is rounded to float32 if this share of its distinct quantiles stay distinct.
_STEPS_KEPT = 0.9
# The ridge of each column's regression on the others, whose variances are 1 or less.
_RIDGE = 0.01
# One Gaussian kernel near the median bandwidth, and one that sees neighbourhoods.
_KERNELS = KernelFamily("rbf", {"step": [2, 5]})


class Feature(NamedTuple):
    """What one feature measures."""

    #: "share" and "new level" are 0 or 1 in each row. "location" and "spread" are of one column,
    #: "relation" and "gap relation" of one given the others, and "rows" of all.
    kind: str
    #: None for a feature of whole rows.
    column: Hashable | None
    #: Words for a fall and for a rise; for a share, what its rows hold.
    words: tuple[str, str] | str
    #: Features of one set are also judged together, to find many small changes.
    set: Hashable | None = None

    @property
    def is_joint(self) -> bool:
        return self.kind in ("relation", "gap relation", "rows")


_RELATED = (
    "it follows the other columns more closely than usual",
    "it follows the other columns less closely than usual",
)


class RowFeatures:
    """Bounded or light-tailed features of single columns, their relations, and whole rows.

    Single columns are learnt from ``sample``, and relations and whole rows from ``rows``. These
    fit the features better than any new row will, so they must not be measured with them.
    ``batches`` holds the batch of each row of the sample. Independent rows are a batch each.
    """

    def __init__(self, encoder: TableEncoder, sample: Table, batches: Ints, rows: Table) -> None:
        self.numeric = [name for name, plan in encoder.columns_.items() if not plan.levels]
        self.categories = [name for name, plan in encoder.columns_.items() if plan.levels]
        self.n_levels = np.array([len(levels) for levels in sample.levels], np.intp)
        self._learn_columns(encoder, sample, batches)
        self._learn_rows(self._design(rows)[0])
        self.described = list(self._describe(sample.levels))

    def twin(self, rows: Table) -> Self:
        """Return the same features, with relations and whole rows learnt from as many others."""
        twin = copy.copy(self)
        twin._learn_rows(self._design(rows)[0])
        return twin

    def _learn_columns(self, encoder: TableEncoder, sample: Table, batches: Ints) -> None:
        medians = np.array([encoder.columns_[name].median for name in self.numeric])
        medians = np.nan_to_num(medians, posinf=0, neginf=0)
        gaps = np.isnan(sample.numbers)
        self.with_gaps = np.flatnonzero(gaps.any(axis=0))
        known = np.where(gaps.all(axis=0), medians, sample.numbers)
        ordered, n_known = np.sort(known, axis=0), np.count_nonzero(known == known, axis=0)
        places = np.outer((np.arange(_N_QUANTILES) + 0.5) / _N_QUANTILES, n_known).astype(int)
        quantiles = np.take_along_axis(ordered, places, axis=0)
        # 0.1 must be the same number in float32 and float64, unless a column needs the digits.
        self.rounded = _n_steps(_as_float32(quantiles)) >= _STEPS_KEPT * _n_steps(quantiles)
        self.medians, known, quantiles = map(self._round, (medians, known, quantiles))
        self.scores = Pool(quantiles).fit(NormalScores()) if self.numeric else None
        self.low, self.high = -_usual_maximum(-known, batches), _usual_maximum(known, batches)
        # Edges of shape (bins + 1, columns). A bin holds its upper edge.
        self.edges = np.full((1, len(self.numeric)), -np.inf)
        if len(self.numeric) <= _MAX_BINNED_COLUMNS:
            inner = quantiles[np.arange(1, _N_BINS) * _N_QUANTILES // _N_BINS]
            self.edges = np.vstack([self.edges, inner, -self.edges])
        self.common = [
            _common_levels(codes, batches, n_levels)
            for codes, n_levels in zip(sample.codes.T, self.n_levels, strict=True)
        ]

    def _learn_rows(self, design: Floats) -> None:
        self.centre = design.mean(axis=0)
        design = design - self.centre
        self.axes, variances = _principal_axes(design)
        # Beyond the axes that are kept, the ridge stands for all the others.
        ridge = _RIDGE + (variances[-1] if len(variances) < design.shape[1] else 0)
        self.explained, self.scales = variances / (variances + ridge), np.sqrt(variances + ridge)
        # The design has one column for a number or a gap marker, and several for a category.
        widths = [1] * (len(self.numeric) + len(self.with_gaps)) + list(map(len, self.common))
        self.by_column = summer(np.repeat(np.arange(len(widths)), widths), n_codes=len(widths))
        self.usual_error = self._errors(design, design @ self.axes)[1].mean(axis=0) + _RIDGE**3

        pool = Pool(design)
        anchors = Rows(design[:_N_ANCHORS].copy())
        probe = pool[: 4 * _N_ANCHORS]
        self.bank = KernelBank.fit([_KERNELS.expand()], pool, Pairs(probe, probe), anchors)
        # Similarities to the anchors are much alike. On their principal axes, a direction in
        # which batches always vary does not drown the others.
        self.kernel_axes = []
        for values in self._similarities(design):
            axes, spread = _principal_axes(values - values.mean(axis=0))
            self.kernel_axes.append(axes / np.sqrt(spread + _RIDGE * spread.mean() + _RIDGE**3))

    def _round(self, numbers: Floats) -> Floats:
        return np.where(self.rounded, _as_float32(numbers), numbers)

    def _far_bounds(self) -> tuple[Floats, Floats]:
        """Return the usual range, three times as wide. Codes such as -999 lie beyond it."""
        width = self.high - self.low
        return self.low - width, self.high + width

    def _design(self, table: Table) -> tuple[Floats, list[Floats]]:
        """Return normal scores, gap markers and common levels side by side, and those levels."""
        gaps = np.isnan(table.numbers)
        scores = np.where(gaps, self.medians, self._round(table.numbers))
        if self.scores is not None:
            scores = Rows(scores).view(self.scores)
        levels = [
            codes[:, None] == own for codes, own in zip(table.codes.T, self.common, strict=True)
        ]
        return np.hstack([scores, gaps[:, self.with_gaps], *levels]), levels

    def _errors(self, design: Floats, components: Floats) -> tuple[Floats, Floats]:
        """Return residuals from ridge regressions on the other columns, and their squares.

        Up to a factor, they are the row times the inverse of the covariance plus the ridge.
        """
        residuals = design - (components * self.explained) @ self.axes.T
        return residuals, (self.by_column @ (residuals * residuals).T).T

    def _similarities(self, design: Floats) -> Floats:
        return self.bank.values(Pairs(Rows(design), self.bank.anchors), self.bank.formulas)

    def __call__(self, table: Table) -> Floats:
        """Return the features, of shape (rows, features), in the order of ``described``."""
        n_rows, n_numeric = table.numbers.shape
        design, levels = self._design(table)
        scores, gaps = design[:, :n_numeric], np.isnan(table.numbers)
        numbers = self._round(table.numbers)
        histograms = (numbers[:, None] > self.edges[:-1]) & (numbers[:, None] <= self.edges[1:])
        far_below, far_above = self._far_bounds()

        centred = design - self.centre
        components = centred @ self.axes
        residuals, errors = self._errors(centred, components)
        # A gap says nothing on how a number follows the others; it gets a usual error.
        errors = errors / self.usual_error
        errors[:, :n_numeric][gaps] = 1
        offsets = residuals[:, :n_numeric] / np.sqrt(self.usual_error[:n_numeric])
        similarities = self._similarities(centred)
        blocks = [
            table.codes >= self.n_levels,
            table.codes == GAP,
            *levels,
            gaps,
            numbers < self.low,
            numbers > self.high,
            (numbers < far_below) | (numbers > far_above),
            histograms.reshape(n_rows, -1),
            scores,
            np.abs(scores),
            np.where(gaps, 0, np.arcsinh(offsets)),
            np.log1p(errors),
            components / self.scales,
            *(values @ axes for values, axes in zip(similarities, self.kernel_axes, strict=True)),
            np.log(similarities[-1].max(axis=1, keepdims=True) + _RIDGE),
        ]
        return np.concatenate(blocks, axis=1, dtype=np.float32)

    def _describe(self, levels: list[list[str]]) -> Iterator[Feature]:
        numeric, categories = self.numeric, self.categories
        yield from (Feature("new level", name, "new level") for name in categories)
        yield from (Feature("share", name, "missing") for name in categories)
        for name, common, own in zip(categories, self.common, levels, strict=True):
            yield from (Feature("share", name, repr(own[i]), ("levels", name)) for i in common)
        yield from (Feature("share", name, "missing") for name in numeric)
        for side, bounds in (("below", self.low), ("above", self.high)):
            for name, bound in zip(numeric, bounds, strict=True):
                yield Feature("share", name, f"{side} {bound:.6g}")
        for name, low, high in zip(numeric, *self._far_bounds(), strict=True):
            yield Feature("share", name, f"outside {low:.6g} to {high:.6g}")
        for lows, highs in pairwise(self.edges):
            for name, low, high in zip(numeric, lows, highs, strict=True):
                yield Feature("share", name, _name_range(low, high), ("bins", name))
        for kind, words in (
            ("location", ("its values are lower", "its values are higher")),
            ("spread", ("its values keep nearer the median", "its values lie further out")),
            (
                "relation",
                ("it is low, given the other columns", "it is high, given the other columns"),
            ),
        ):
            yield from (Feature(kind, name, words, kind) for name in numeric)
        yield from (Feature("relation", name, _RELATED, "errors") for name in numeric)
        yield from (Feature("gap relation", numeric[j], "missing") for j in self.with_gaps)
        yield from (Feature("relation", name, _RELATED, "errors") for name in categories)
        for number, axes in enumerate([self.axes, *self.kernel_axes]):
            yield from [Feature("rows", None, "", ("axes", number))] * axes.shape[1]
        yield Feature("rows", None, "")  # the similarity to the nearest anchor


def _as_float32(numbers: Floats) -> Floats:
    largest = np.finfo(np.float32).max
    return np.clip(numbers, -largest, largest).astype(np.float32)


def _n_steps(ordered: Floats) -> Ints:
    return np.count_nonzero(ordered[1:] > ordered[:-1], axis=0)


def _principal_axes(centred: Floats) -> tuple[Floats, Floats]:
    """Return the leading axes, of shape (columns, axes), and the variance along each."""
    n_axes = min(_N_AXES, *centred.shape)
    _, lengths, axes = randomized_svd(centred, n_axes, n_iter=1, random_state=0)
    return axes.T.copy(), lengths**2 / len(centred)


def _usual_maximum(numbers: Floats, batches: Ints) -> Floats:
    """Return for each column a value that a few batches exceed.

    No batch of the reference would exceed its very largest value, though new ones will.
    """
    maxima = np.full((batches.max() + 1, numbers.shape[1]), -np.inf)
    np.fmax.at(maxima, batches, numbers)
    maxima.sort(axis=0)
    n_batches = np.count_nonzero(maxima > -np.inf, axis=0)
    # Independent rows are so many batches that a share of them would be no extreme.
    n_beyond = 2 if len(maxima) == len(numbers) else max(2, round(_BEYOND_SHARE * len(maxima)))
    return maxima[-np.minimum(n_beyond + 1, n_batches), np.arange(numbers.shape[1])]


def _common_levels(codes: Ints, batches: Ints, n_levels: int) -> Ints:
    """Return the levels that are in most batches. One batch's own levels say nothing of others."""
    n_batches = batches_with_level(codes, batches, n_levels)
    ranked = np.argsort(-n_batches, kind="stable")[:_N_LEVELS]
    return ranked[: max(1, np.count_nonzero(n_batches > 1))]


def batches_with_level(codes: Ints, batches: Ints, n_levels: int) -> Ints:
    """Count the batches in which each level occurs."""
    pairs = np.unique((batches * n_levels + codes)[codes != GAP])
    return np.bincount(pairs % n_levels, minlength=n_levels)


def _name_range(low: float, high: float) -> str:
    """Put a histogram's bin into words. The outer bins have no outer end."""
    ends = [f"over {low:.6g}"] if np.isfinite(low) else []
    ends += [f"at most {high:.6g}"] if np.isfinite(high) else []
    return " and ".join(ends)
