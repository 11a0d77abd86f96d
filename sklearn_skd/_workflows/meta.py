"""What the search and the holdout share as estimators that wrap another."""

from __future__ import annotations

from typing import Any

from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import validate_data

from sklearn_skd._estimators.classifier import TwoSampleClassifier


class Wrapper(TwoSampleClassifier):
    """A test that leaves the checks of X to the estimator inside it."""

    estimator: Any

    def _note_features(self, X: Any, *, reset: bool) -> None:
        if reset or len(getattr(X, "shape", ())) != 1:
            validate_data(self, X, reset=reset, skip_check_array=True)

    def __sklearn_tags__(self) -> Tags:
        tags, inner = super().__sklearn_tags__(), get_tags(self.estimator).input_tags
        for name in ("sparse", "allow_nan", "positive_only", "pairwise"):
            setattr(tags.input_tags, name, getattr(inner, name))
        return tags
