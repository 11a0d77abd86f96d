"""The form in which an estimator gets its rows: as they came, or encoded as numbers."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.compose import ColumnTransformer
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import get_tags

from sklearn_skd._data.encoder import TableEncoder, encode, fit_encode
from sklearn_skd._data.frames import NamedMatrix, as_frame, as_named_matrix, holds_text, to_frame
from sklearn_skd._estimators.base import KernelTest
from sklearn_skd._steps import parts


def steps_of(estimator: Any) -> Iterator[Any]:
    """Yield the transformers and models that an estimator is made of, in the order of use."""
    if isinstance(estimator, Pipeline | FeatureUnion):
        steps = estimator.steps if isinstance(estimator, Pipeline) else estimator.transformer_list
        for _, step in steps:
            yield from steps_of(step)
    elif isinstance(estimator, FrozenEstimator) or (
        hasattr(estimator, "estimator") and hasattr(estimator, "predict")
    ):
        yield from steps_of(estimator.estimator)
    elif not (estimator is None or isinstance(estimator, str)):
        yield estimator


def wants_raw(estimator: Any) -> bool:
    """Whether a step of the user's may deal with names, categories, text or gaps itself."""
    searched = parts(getattr(estimator, "param_grid", None))
    return any(map(_reads_tables, [*steps_of(estimator), *searched]))


def _reads_tables(step: Any) -> bool:
    if not hasattr(step, "transform") and not hasattr(step, "fit_transform"):
        return False
    # What a function or another library's step needs cannot be told, so nothing is done for it.
    own = type(step).__module__.startswith(("sklearn.", "sklearn_skd.kernels."))
    if not own or isinstance(step, ColumnTransformer | FunctionTransformer):
        return True
    tags = get_tags(step).input_tags
    return tags.categorical or not tags.two_d_array or hasattr(step, "missing_values")


def prepare_rows(estimator: Any, X: Any, *, once: bool = False) -> tuple[Any, TableEncoder | None]:
    """Return the pooled rows for an estimator, and the encoder if they were encoded here.

    Steps that take only numbers, such as PCA, get a table encoded. A test encodes it by
    itself, unless that is to be done ``once`` for many fits.
    """
    is_table = as_frame(X) is not None or holds_text(X)
    if not is_table or wants_raw(estimator) or (isinstance(estimator, KernelTest) and not once):
        return rows_for(estimator, X, None), None
    encoder = TableEncoder()
    values = fit_encode(encoder, X)
    if isinstance(estimator, KernelTest) and not get_tags(estimator).input_tags.pairwise:
        return NamedMatrix(values, encoder.get_feature_names_out().tolist(), encoder), encoder
    return _named(values, encoder, X), encoder


def rows_for(estimator: Any, X: Any, encoder: TableEncoder | None) -> Any:
    """Return rows as ``prepare_rows`` did, with the encoder that it gave."""
    if encoder is not None:
        return _named(encode(encoder, X), encoder, X)
    if isinstance(estimator, KernelTest):
        return X
    if named := as_named_matrix(X):
        return named.X
    return np.asarray(X)[:, 0] if _wants_documents(estimator, X) else X


def _wants_documents(estimator: Any, X: Any) -> bool:
    """Whether a single column goes to the first step as a sequence, as TfidfVectorizer needs."""
    first = next(steps_of(estimator))
    if getattr(X, "shape", ())[1:] != (1,) or not _reads_tables(first):
        return False
    if type(first).__module__.startswith("sklearn") and not isinstance(first, FunctionTransformer):
        return not get_tags(first).input_tags.two_d_array
    return holds_text(X)


def _named(values: Any, encoder: TableEncoder, X: Any) -> Any:
    frame = as_frame(X)
    if frame is None or issparse(values):
        return values
    return to_frame(values, encoder.get_feature_names_out().tolist(), frame)
