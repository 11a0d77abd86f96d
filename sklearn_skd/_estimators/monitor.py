"""A drift monitor that is quiet on ordinary days."""

from __future__ import annotations

import math
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from sklearn_skd._data.encoder import TableEncoder, describe_skipped, fit_quietly, warn_of_skipped
from sklearn_skd._data.frames import as_frame
from sklearn_skd._data.labels import names_columns
from sklearn_skd._monitor.baseline import from_batches, from_rows
from sklearn_skd._monitor.check import DriftCheck, check_table
from sklearn_skd._monitor.table import Table, check_rows, read_table, rows_of_batches, split_batches
from sklearn_skd._parameters import check_share
from sklearn_skd._seeds import LANDMARKS, draw_seed, stream
from sklearn_skd._typing import Seed
from sklearn_skd._warnings import warn
from sklearn_skd.exceptions import ResolutionWarning

# One row to learn the features from, and two to compare.
_MIN_ROWS = 3


class DriftMonitor(BaseEstimator):
    """Raise an alarm when a batch of rows lies further from a reference than ordinary ones do.

    One alarm covers every column's values, levels and gaps, the relations between columns, and
    whole rows, so it serves for tables and for embeddings. The fitted monitor keeps summaries
    and 64 encoded rows, however long the reference is.

    Parameters
    ----------
    alpha : float, default=0.05
        The share of ordinary batches that may raise an alarm.
    random_state : int, Generator or RandomState, default=None
        Decides which rows the features are learnt from, and the draws of ordinary batches.
        A fitted monitor always gives one batch the same answer.

    Attributes
    ----------
    n_batches_ : int or None
        The number of reference batches. None if rows are taken as independent.
    encoder_ : TableEncoder
        Says which columns are numbers and which are categories.
    skipped_ : dict
        The reason for each column that is left out, such as dates and identifiers.
    n_features_in_ : int
        Not counting the columns that ``batches`` names.
    feature_names_in_ : ndarray of shape (n_features,)
        Only if the columns' names are all strings.

    Examples
    --------
    Each day has a level of its own, which is no reason for an alarm.

    >>> rng = np.random.default_rng(0)
    >>> def day():
    ...     return rng.normal(size=(200, 3)) + rng.normal(scale=0.3, size=3)
    >>> history = np.vstack([day() for _ in range(40)])
    >>> monitor = DriftMonitor(random_state=0).fit(history, batches=np.arange(40).repeat(200))
    >>> monitor.check(day()).alarm
    False
    >>> monitor.check(day() * [1, 3, 1]).columns
    [1]
    """

    def __init__(self, alpha: float = 0.05, *, random_state: Seed = None) -> None:
        self.alpha = alpha
        self.random_state = random_state

    def fit(self, X: Any, y: None = None, *, batches: Any = None) -> Self:
        """Learn what ordinary batches look like.

        Parameters
        ----------
        X : data frame or array-like of shape (n_samples, n_features)
            The reference.
        y : None
            Ignored.
        batches : str, list of str or array-like of shape (n_samples,), default=None
            Each row's batch, such as its day, or the columns that hold it. A new batch is then
            judged against the variation between these, of which there must be at least
            ``1 / alpha - 1``. With None, rows are taken as independent.

        Returns
        -------
        self : object
        """
        check_share("alpha", self.alpha)
        rng = stream(draw_seed(self.random_state), LANDMARKS)
        check_rows(X)
        if isinstance(y, str):
            raise ValueError(f"y is ignored. To name the batches, pass batches={y!r}.")
        named = batches if names_columns(batches, X) else None
        codes = None
        if batches is not None:
            X, labels, codes = split_batches(X, batches)
            self._check_batches_suffice(len(labels), len(codes))

        encoder = TableEncoder()
        fit_quietly(encoder, X)
        if not encoder.columns_:
            raise ValueError(f"No column is left to monitor: {describe_skipped(encoder.skipped_)}.")
        if encoder.skipped_:
            warn_of_skipped(encoder.skipped_)
        table = read_table(encoder, X)
        if len(table) < _MIN_ROWS:
            raise ValueError(f"The reference has {len(table)} sample(s), but needs {_MIN_ROWS}.")
        if codes is None:
            baseline = from_rows(encoder, table, self.alpha, rng)
            if baseline.n_rows < _batches_needed(self.alpha):
                message = f"{len(table)} rows are too few for any alarm at alpha={self.alpha:g}."
                warn(f"{message} Use a longer reference.", ResolutionWarning)
        else:
            baseline = from_batches(encoder, table, codes, rng)

        self._baseline, self._batch_columns = baseline, named
        self.n_batches_ = None if codes is None else len(labels)
        self.encoder_, self.skipped_ = encoder, encoder.skipped_
        self.n_features_in_ = encoder.n_features_in_
        self.__dict__.pop("feature_names_in_", None)
        if hasattr(encoder, "feature_names_in_"):
            self.feature_names_in_ = encoder.feature_names_in_
        return self

    def check(self, X: Any) -> DriftCheck:
        """Judge one batch.

        Parameters
        ----------
        X : data frame or array-like of shape (n_samples, n_features)
            A frame's columns are matched by name. One that has vanished raises an alarm, and
            an extra one is left out.

        Returns
        -------
        check : DriftCheck
        """
        self._check_ready(X)
        return self._judge(read_table(self.encoder_, X))

    def check_batches(self, X: Any, batches: Any = None) -> dict[str, Any]:
        """Judge several batches, each by itself.

        Parameters
        ----------
        X : data frame or array-like of shape (n_samples, n_features)
        batches : str, list of str or array-like of shape (n_samples,), default=None
            As in ``fit``. None takes the columns that were named there.

        Returns
        -------
        table : dict of columns
            "batch", and the "n_rows", "alarm", "pvalue", "distance", "threshold", "columns" and
            "reasons" of its :class:`DriftCheck`. The batches are in time order: dates, numbers
            and text such as "week 9" or "2013-01-31" are sorted, ordered categories keep their
            order, and other text comes as it first appears.
        """
        self._check_ready(X)
        batches = self._batch_columns if batches is None else batches
        if batches is None:
            raise ValueError("Pass batches: each row's batch, or the column that holds it.")
        rest, labels, codes = split_batches(X, batches)
        # The column of batches may be one that is monitored, and must not seem to have vanished.
        by_name = self.encoder_.has_names_ and as_frame(X) is not None
        table = read_table(self.encoder_, X if by_name else rest)
        checks = [self._judge(table[rows]) for rows in rows_of_batches(codes)]
        columns: dict[str, Any] = {"batch": labels}
        for key in ("n_rows", "alarm", "pvalue", "distance", "threshold"):
            columns[key] = np.array([getattr(check, key) for check in checks])
        for key in ("columns", "reasons"):
            columns[key] = [getattr(check, key) for check in checks]
        return columns

    def _check_ready(self, X: Any) -> None:
        check_is_fitted(self)
        check_share("alpha", self.alpha)  # it may have been set since
        if self.n_batches_ is not None:
            self._check_batches_suffice(self.n_batches_)
        elif len(self._baseline.nulls[0].scores) < _batches_needed(self.alpha):
            raise ValueError(f"fit made too few draws for alpha={self.alpha:g}. Fit again.")
        check_rows(X)

    def _judge(self, table: Table) -> DriftCheck:
        check = check_table(self._baseline, table, self.alpha, self.skipped_)
        named = self._batch_columns or []
        for name in [named] if isinstance(named, str) else named:
            check.skipped.pop(name, None)
        return check

    def _check_batches_suffice(self, n_batches: int, n_rows: int | None = None) -> None:
        needed = _batches_needed(self.alpha)
        if n_batches < needed:
            raise ValueError(
                f"alpha={self.alpha:g} needs at least {needed} reference batches, but there are "
                f"{n_batches}. Use a longer reference, shorter batches or a larger alpha."
            )
        if n_batches == n_rows:
            raise ValueError(
                "Every batch has a single row. Round times to the day or hour, or leave out "
                "batches if the rows are independent."
            )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags


def _batches_needed(alpha: float) -> int:
    """A batch beyond all B others has p = 1 / (B + 1). Each half of them takes two."""
    return max(4, math.ceil(1 / alpha - 1))
