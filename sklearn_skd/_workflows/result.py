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
from sklearn_skd._data.labels import group_name
from sklearn_skd._estimators.base import KernelTest
from sklearn_skd._inference.intervals import ConfidenceInterval, MarginTestResult
from sklearn_skd._version import __version__
from sklearn_skd._workflows.pipelines import final_step
from sklearn_skd._workflows.steps import steps_of

#: The printed verdict's level. Columns are named as differing only below it.
_ALPHA = 0.05
#: A printed list names this many.
_N_NAMED = 5
_BLIND_SPOT = "this test looks for some kinds of change only: it cannot see the others"


@dataclass(frozen=True, repr=False)
class TwoSampleResult:
    """What :func:`two_sample_test` returns. Print it for a summary.

    Attributes
    ----------
    pvalue : float
    statistic : float
    estimator : estimator
        The fitted test or pipeline, for its witness and the plots.
    names : tuple of str or None
        What the samples are called.
    encoder : TableEncoder or None
        What turned the table into numbers, where ``estimator`` takes only numbers.
    """

    pvalue: float
    statistic: float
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
    def distance(self) -> float:
        """The effect size. NaN for a test that has none."""
        return getattr(final_step(self.estimator), "distance_", math.nan)

    @property
    def approximate(self) -> bool:
        """Whether the p-value is approximate, and not exact under the declared design."""
        return bool(final_step(self.estimator).result_.comparison.approximate)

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
        null, comparison = test.result_.null, test.result_.comparison
        names = self.names
        absent = [names[g] if names else group_name(g) for g in comparison.groups_not_compared]
        numbers = {"pvalue": self.pvalue, "statistic": self.statistic, "distance": self.distance}
        return {
            "test": type(test).__name__,
            "sizes": test.group_sizes_.tolist(),
            "names": self.names and list(self.names),
            "design": comparison.design,
            **{name: value if math.isfinite(value) else None for name, value in numbers.items()},
            "pvalue_at_floor": null.at_floor,
            "exact": null.exhaustive and not comparison.approximate,
            "approximate": comparison.approximate,
            "pvalue_note": test.pvalue_note_,
            "method": test.result_.method,
            "n_permutations": test.n_permutations_,
            "approximation": test.result_.approximation,
            "n_samples_used": test.n_samples_used_,
            "strata_not_compared": list(map(group_name, comparison.strata_not_compared)),
            "groups_not_compared": absent,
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
        lines = describe(self)
        if not math.isnan(self.pvalue):
            answer = "a difference was" if self.pvalue <= _ALPHA else "no difference was"
            lines = {"verdict": f"{answer} found, at the {_ALPHA:.0%} level"} | lines
        title = type(final_step(self.estimator)).__name__
        return "\n".join([title, *(f"  {name:<12} {fact}" for name, fact in lines.items())])


def describe(result: TwoSampleResult) -> dict[str, str]:
    """Return the lines of a result's summary, by their headings."""
    facts, test = result.to_dict(), final_step(result.estimator)
    sizes = " vs ".join(f"{size:,}" for size in facts["sizes"]) + " rows"
    if result.names:
        sizes = f"{' vs '.join(result.names)}: {sizes}"
    if some_left_out := facts["n_samples_used"] < sum(facts["sizes"]):
        sizes += f" ({facts['n_samples_used']:,} compared)"
    draws = "relabellings" if facts["method"] == "permutation" else "draws of the limit law"
    basis = f"{facts['n_permutations']:,} {draws}"
    if test.result_.null.exhaustive:
        basis = f"all {facts['n_permutations']:,} relabellings"
    basis = f"{'approximate' if facts['approximate'] else 'exact'}, from {basis}"
    if facts["pvalue_at_floor"] and result.pvalue < 1:
        basis += "; at its floor: it cannot be lower"
    distance = facts["distance"] is not None and f"{result.distance:.3g}"
    if result.distance == 0 and result.pvalue <= _ALPHA:
        distance = "0, as the sample is too small to show the size"
    lines = {
        "samples": sizes,
        "design": facts["design"],
        "p-value": f"{result.pvalue:.3g} ({basis})",
        "note": facts["pvalue_note"],
        "distance": distance,
        "evidence": result.pvalue <= _ALPHA and _where_the_evidence_is(test),
        "not compared": some_left_out and _not_compared(facts),
        "differ most": ", ".join(facts["columns"]),
        "left out": describe_skipped(result.skipped),
        "converted": describe_skipped(result.notes),
        "caution": facts["is_characteristic"] is False and _BLIND_SPOT,
    }
    return {name: fact for name, fact in lines.items() if fact}


def _where_the_evidence_is(test: Any) -> str | None:
    """Say where the best kernel looked, but not what changed: it reacts to other changes too."""
    chosen = final_step(getattr(test, "best_estimator_", test))
    kernel = getattr(chosen, "best_kernel_", None)
    if kernel is None or len(chosen.result_.kernels) < 2:
        return None
    if chosen.n_features_in_ - len(getattr(getattr(chosen, "encoder_", None), "skipped_", ())) < 2:
        return None
    if "column" in kernel.params and kernel.view.keeps_columns:
        return f"strongest in column {kernel.params['column']!r}{kernel.view.qualifier}"
    return "strongest in the columns taken together"


def _not_compared(facts: dict[str, Any]) -> str:
    """Say which rows were left out, and why."""
    reasons = []
    if strata := facts["strata_not_compared"]:
        more = f" and {len(strata) - _N_NAMED:,} more" if len(strata) > _N_NAMED else ""
        reasons.append(f"strata with one group only: {', '.join(strata[:_N_NAMED])}{more}")
    if groups := facts["groups_not_compared"]:
        reasons.append(f"all the rows of group {', '.join(groups)}")
    if "time order" in facts["design"]:
        reasons.append("gaps between the stretches")
    rows = sum(facts["sizes"]) - facts["n_samples_used"]
    why = "; ".join(reasons) or "subjects seen in one group, with no others to compare them with"
    return f"{rows:,} {'row' if rows == 1 else 'rows'} ({why})"
