"""What form of the data an estimator's first step needs."""

from __future__ import annotations

from typing import Any

from sklearn.compose import ColumnTransformer
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder

from sklearn_skd.preprocessing import FunctionalEmbedding


def wants_raw(estimator: Any) -> bool:
    """Whether the first step deals with names, categories or gaps itself."""
    while not hasattr(estimator, "transform") or isinstance(estimator, Pipeline):
        inner = (
            estimator[0]
            if isinstance(estimator, Pipeline)
            else getattr(estimator, "estimator", None)
        )
        if inner is None:
            return False
        estimator = inner
    steps = ColumnTransformer, OneHotEncoder, OrdinalEncoder, FunctionalEmbedding
    return isinstance(estimator, steps) or hasattr(estimator, "missing_values")
