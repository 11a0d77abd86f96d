"""The report, as text, as JSON and as a page."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from sklearn_skd._report import pictures, words
from sklearn_skd._report.finding import Finding
from sklearn_skd._workflows.result import TwoSampleResult, describe

# Printing lists this many findings, and names this many columns of each kind among the rest.
_PRINTED, _NAMED = 10, 5
# A page draws this many findings, and lists this many.
_DRAWN, _LISTED = 100, 2000
_LINE_WIDTH = 88


class DifferenceReport:
    """What :func:`explain_difference` returns. Print it, or display it in a notebook.

    It holds sentences, pictures and a few rows' values, and not the samples, apart from what
    ``result`` keeps for its witness.

    Attributes
    ----------
    findings : dict of sequences
        What is significant at ``alpha`` after correction, largest first, ready for a data
        frame: "column" (a tuple for a pair, or for a rule's columns and the one that changed),
        "kind", "distance", "pvalue_adjusted" and "text". The kinds are "location", "spread",
        "shape", "categories", "gaps", "dependence" and "segment".
    verdict : str
        The overall answer in a sentence.
    result : TwoSampleResult
        The overall test.
    interval : tuple (low, high) or None
        Bounds for ``result.distance`` at the confidence 1 - ``alpha``, where the design has any.
    typical_rows : dict of sequences
        The rows that show the change most: their "sample", their "row" (its name in the index,
        or else its position), their "position" in the sample, and their "values" as text.
    skipped : dict
        The reason for each column that was left out.
    notes : list of str
        How the quoted values were adjusted, what differs in no clear way, and what was not
        searched.
    alpha : float
    """

    def __init__(
        self,
        result: TwoSampleResult,
        alpha: float,
        names: Sequence[str],
        findings: Sequence[Finding],
        typical_rows: dict[str, list[Any]],
        skipped: dict[Hashable, str],
        notes: list[str],
    ) -> None:
        self.result, self.alpha, self._names = result, alpha, list(names)
        self.typical_rows, self.skipped, self.notes = typical_rows, skipped, notes
        self.findings: dict[str, Any] = {
            "column": [finding.column for finding in findings],
            "kind": [finding.kind for finding in findings],
            "distance": np.array([finding.distance for finding in findings]),
            "pvalue_adjusted": np.array([finding.pvalue for finding in findings]),
            "text": [f"{finding.text}." for finding in findings],
        }
        self._pictures = [(finding.draw(), finding.sides.names) for finding in findings[:_DRAWN]]
        try:
            self.interval: tuple[float, float] | None = result.confidence_interval(1 - alpha)
        except ValueError:  # the design or the test has none
            self.interval = None

    @property
    def verdict(self) -> str:
        who, n_findings = words.listing(self._names), len(self.findings["text"])
        who = who if self.result.names else "the samples"
        if self.result.pvalue <= self.alpha:
            rest = (
                ""
                if n_findings
                else " No clear change in a column, a pair or a segment accounts for it."
            )
            return f"{who if self.result.names else 'The samples'} differ.{rest}"
        if n_findings:
            return f"The overall test shows no difference between {who}, but a closer look does."
        return f"No difference was found between {who}."

    def to_dict(self) -> dict[str, Any]:
        """Return the report as values that JSON can hold.

        Returns
        -------
        report : dict
            The attributes under their own names. Tables are dicts of lists.
        """
        names = "verdict", "alpha", "interval", "findings", "typical_rows", "skipped", "notes"
        return _plain({"result": self.result.to_dict()} | {n: getattr(self, n) for n in names})

    def to_html(self, path: str | Path | None = None) -> str:
        """Return the report as one page, which has no script and loads nothing.

        Parameters
        ----------
        path : str or Path, default=None
            A file to write the page to.

        Returns
        -------
        html : str
        """
        html = self._render(page=True)
        if path is not None:
            Path(path).write_text(html, encoding="utf-8")
        return html

    def _repr_html_(self) -> str:
        return self._render(page=False)

    def __repr__(self) -> str:
        texts, rows = self.findings["text"], self.typical_rows
        lines = _wrap(self.verdict, "")
        for name, fact in self._facts().items():
            lines += _wrap(fact, f"  {name:<13}")
        if texts:
            lines += ["", "What differs, largest first:"]
            for number, text in enumerate(texts[:_PRINTED], start=1):
                lines += _wrap(text, f"{number:>3}. ")
            if len(texts) > _PRINTED:
                lines += _wrap(self._summarise_rest(), "     ")
        if rows["row"]:
            lines += ["", "Most typical of the change:"]
            for name in dict.fromkeys(rows["sample"]):
                own = [
                    str(r) for r, s in zip(rows["row"], rows["sample"], strict=True) if s == name
                ]
                lines += _wrap(f"rows {words.listing(own)} of {name}", "  ")
        if self.skipped:
            lines += ["", "Left out:"]
            lines += [f"  {name}: {reason}" for name, reason in self.skipped.items()]
        for note in self.notes:
            lines += ["", *_wrap(note, "")]
        return "\n".join(lines)

    def _summarise_rest(self) -> str:
        """Name, kind by kind, the columns of the findings that are not printed."""
        rest = list(zip(self.findings["kind"], self.findings["column"], strict=True))[_PRINTED:]
        clauses = []
        for kind in dict.fromkeys(kind for kind, _ in rest):
            columns = [column for own, column in rest if own == kind]
            named = [
                " with ".join(map(str, c)) if isinstance(c, tuple) else str(c) for c in columns
            ]
            clauses.append(f"{kind} ({words.listing(named, _NAMED)})")
        return f"{words.plural(len(rest), 'smaller one')} in .findings: {'; '.join(clauses)}."

    def _facts(self) -> dict[str, str]:
        """Return the overall test's summary, less what the report says better."""
        facts = describe(self.result)
        if self.interval:
            low, high = self.interval
            facts["distance"] += f" ({100 * (1 - self.alpha):g}% interval {low:.3g} to {high:.3g})"
        for name in ("evidence", "differ most", "left out"):
            facts.pop(name, None)
        return facts

    def _render(self, *, page: bool) -> str:
        import jinja2  # only here, so that importing the package does not wait for it

        environment = jinja2.Environment(
            loader=jinja2.PackageLoader(__package__, "."),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        table = [
            dict(zip(self.findings, row, strict=True))
            for row in zip(*self.findings.values(), strict=True)
        ]
        return environment.get_template("report.html").render(
            report=self,
            page=page,
            facts=self._facts(),
            drawn=list(zip(table, self._pictures, strict=False)),
            listed=table[_DRAWN:_LISTED],
            n_unlisted=max(len(table) - _LISTED, 0),
            width=pictures.WIDTH,
            height=pictures.HEIGHT,
        )


def _wrap(text: str, start: str) -> list[str]:
    return textwrap.TextWrapper(
        _LINE_WIDTH, start, " " * len(start), break_long_words=False, break_on_hyphens=False
    ).wrap(text)


def _plain(value: Any) -> Any:
    """Return a value made of dicts, lists, text, finite numbers and None."""
    value = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if isinstance(value, int | str | None) else str(value)
