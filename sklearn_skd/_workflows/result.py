"""The result of one test, for people and for programs."""

from __future__ import annotations

import math
from collections.abc import Hashable
from dataclasses import InitVar, dataclass
from functools import cached_property
from typing import Any

from sklearn_skd._data.differences import leading_columns
from sklearn_skd._data.encoder import TableEncoder, describe_skipped
from sklearn_skd._data.frames import NamedMatrix, as_frame
from sklearn_skd._estimators.base import KernelTest
from sklearn_skd._inference.intervals import ConfidenceInterval, MarginTestResult
from sklearn_skd._version import __version__
from sklearn_skd._workflows.pipelines import final_step
from sklearn_skd._workflows.steps import steps_of

#: Columns are named as differing only if the p-value is at most this.
_ALPHA = 0.05


@dataclass(frozen=True, repr=False)
class TwoSampleResult:
    """What :func:`two_sample_test` returns. Print it for a summary.

    Attributes
    ----------
    pvalue : float
    statistic : float
    distance : float
        The effect size. NaN for a test that has none.
    estimator : estimator
        The fitted test or pipeline, for its witness and the plots.
    names : tuple of str or None
        What the samples are called.
    encoder : TableEncoder or None
        What turned the table into numbers, where ``estimator`` takes only numbers.
    """

    pvalue: float
    statistic: float
    distance: float
    estimator: Any
    names: tuple[str, ...] | None = None
    encoder: TableEncoder | None = None
    pooled: InitVar[Any] = None

    def __post_init__(self, pooled: Any) -> None:
        # A table is kept only until someone asks which of its columns differ.
        if self.pvalue <= _ALPHA and (
            isinstance(pooled, NamedMatrix) or as_frame(pooled) is not None
        ):
            vars(self)["_pooled"] = pooled

    def __getstate__(self) -> dict[str, Any]:
        """Store the names of the columns that differ, and not the table."""
        return {"columns": self.columns} | vars(self)

    @property
    def skipped(self) -> dict[Hashable, str]:
        """The reason for each column that was left out."""
        return dict(getattr(self._table_encoder(), "skipped_", {}))

    @property
    def notes(self) -> dict[Hashable, str]:
        """What was done to each column of text that was read as numbers."""
        return dict(getattr(self._table_encoder(), "notes_", {}))

    @cached_property
    def columns(self) -> list[Hashable]:
        """Up to three columns of a table that differ most on their own, if p is at most 0.05.

        This is a hint that ignores the design. :func:`compare_features` tests each column.
        """
        pooled, encoder = vars(self).pop("_pooled", None), self._table_encoder()
        # Behind other steps, an encoder has not seen the user's own columns.
        first = next(steps_of(self.estimator))
        if self.encoder is None and encoder not in (first, getattr(first, "encoder_", None)):
            encoder = None
        if pooled is None:
            return []
        return leading_columns(pooled, encoder, final_step(self.estimator).group_sizes_.tolist())

    def _table_encoder(self) -> TableEncoder | None:
        """Return the first encoder that the rows went through."""
        test = final_step(self.estimator)
        inner = getattr(test, "best_estimator_", getattr(test, "estimator_", None))
        for step in (self.encoder, *steps_of(self.estimator), *steps_of(inner)):
            encoder = getattr(step, "encoder_", step)
            if isinstance(encoder, TableEncoder) and hasattr(encoder, "skipped_"):
                return encoder
        return None

    def confidence_interval(self, confidence_level: float = 0.95) -> ConfidenceInterval:
        """Return bounds for ``distance``, as :meth:`SupKernelTwoSampleTest.confidence_interval`."""
        return self._kernel_test().confidence_interval(confidence_level)

    def equivalence_test(self, margin: float) -> MarginTestResult:
        """Test that distance < margin, as :meth:`SupKernelTwoSampleTest.equivalence_test`."""
        return self._kernel_test().equivalence_test(margin)

    def relevance_test(self, margin: float) -> MarginTestResult:
        """Test that distance > margin, as :meth:`SupKernelTwoSampleTest.relevance_test`."""
        return self._kernel_test().relevance_test(margin)

    def _kernel_test(self) -> KernelTest:
        test = final_step(self.estimator)
        if not isinstance(test, KernelTest):
            raise ValueError(
                f"{type(test).__name__} has no interval for a distance. Use the supremum, "
                "median or energy test."
            )
        return test

    def to_dict(self) -> dict[str, Any]:
        """Return the summary as values that JSON can hold.

        Returns
        -------
        summary : dict
            A number that is NaN becomes None.
        """
        test = final_step(self.estimator)
        chosen = final_step(getattr(test, "best_estimator_", test))
        kernel = getattr(chosen, "best_kernel_", None)
        numbers = {"pvalue": self.pvalue, "statistic": self.statistic, "distance": self.distance}
        return {
            "test": type(test).__name__,
            "sizes": test.group_sizes_.tolist(),
            "names": self.names and list(self.names),
            "design": test._design,
            **{name: value if math.isfinite(value) else None for name, value in numbers.items()},
            "pvalue_at_floor": test._null.at_floor,
            "exact": test._null.exhaustive,
            "method": getattr(chosen, "method", "permutation"),
            "n_permutations": test.n_permutations_,
            "approximation": getattr(chosen, "approximation_", None),
            "n_samples_used": test.n_samples_used_,
            "best_kernel": kernel and kernel.name,
            "looks_at": kernel and kernel.description,
            "is_characteristic": getattr(test, "is_characteristic_", None),
            "columns": list(map(str, self.columns)),
            "skipped": {str(name): reason for name, reason in self.skipped.items()},
            "notes": {str(name): note for name, note in self.notes.items()},
            "seed": test.seed_,
            "version": __version__,
        }

    def __repr__(self) -> str:
        facts = self.to_dict()
        sizes = " vs ".join(f"{size:,}" for size in facts["sizes"]) + " rows"
        if self.names:
            sizes = f"{' vs '.join(self.names)}: {sizes}"
        if facts["n_samples_used"] < sum(facts["sizes"]):
            sizes += f" ({facts['n_samples_used']:,} used)"
        draws = "permutations" if facts["method"] == "permutation" else "draws of the limit law"
        basis = f"{facts['n_permutations']:,} {draws}"
        if facts["exact"]:
            basis = f"exact, from all {facts['n_permutations']:,} relabellings"
        if facts["approximation"]:
            basis += f", by {facts['approximation']}"
        if facts["pvalue_at_floor"] and self.pvalue < 1:
            basis += "; at its floor: it cannot be lower"
        lines = {
            "samples": sizes,
            "design": facts["design"],
            "p-value": f"{self.pvalue:.3g} ({basis})",
        }
        if facts["distance"] is not None:
            lines["distance"] = f"{self.distance:.3g}"
        if facts["best_kernel"]:
            lines["best kernel"] = f"{facts['looks_at']} [{facts['best_kernel']}]"
        if self.columns:
            lines["differ most"] = ", ".join(facts["columns"])
        if self.skipped:
            lines["left out"] = describe_skipped(self.skipped)
        if self.notes:
            lines["converted"] = describe_skipped(self.notes)
        if facts["is_characteristic"] is False:
            lines["caution"] = "no kernel is characteristic: it cannot see other kinds of change"
        return "\n".join([facts["test"], *(f"  {k:<12} {v}" for k, v in lines.items())])
