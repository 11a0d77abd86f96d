"""Warnings about a study that runs, but may not answer its question."""

__all__ = [
    "DuplicateRowsWarning",
    "KernelScaleWarning",
    "ResolutionWarning",
    "SerialDependenceWarning",
    "SkippedColumnsWarning",
]


class ResolutionWarning(UserWarning):
    """The design has too few relabellings for any p-value to reach 0.05."""


class DuplicateRowsWarning(UserWarning):
    """Copies of a row stay within one group, so the rows may not be independent."""


class SerialDependenceWarning(UserWarning):
    """Neighbouring rows are alike, more than the declared design allows for."""


class SkippedColumnsWarning(UserWarning):
    """Columns of identifiers, dates or free text were left out of a comparison."""


class KernelScaleWarning(UserWarning):
    """An explicit grid of ``gamma`` misses the scale of the data."""
