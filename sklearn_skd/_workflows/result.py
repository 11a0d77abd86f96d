"""The result of one test, for people and for programs."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

from sklearn_skd._estimators.base import KernelTest
from sklearn_skd._inference.intervals import ConfidenceInterval, MarginTestResult
from sklearn_skd._version import __version__
from sklearn_skd._workflows.pipelines import final_step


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
    """

    pvalue: float
    statistic: float
    distance: float
    estimator: Any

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
            "seed": test.seed_,
            "version": __version__,
        }

    def __repr__(self) -> str:
        facts = self.to_dict()
        sizes = " vs ".join(f"{size:,}" for size in facts["sizes"]) + " rows"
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
        if facts["is_characteristic"] is False:
            lines["caution"] = "no kernel is characteristic: it cannot see other kinds of change"
        return "\n".join([facts["test"], *(f"  {k:<12} {v}" for k, v in lines.items())])
