"""Warnings that point at the user's own line, however deep the call."""

import inspect
import warnings

_LIBRARIES = ("sklearn_skd", "sklearn", "joblib")


def warn(message: str, category: type[Warning]) -> None:
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] in _LIBRARIES:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
