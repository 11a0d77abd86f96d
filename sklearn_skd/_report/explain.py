"""From raw samples to a report."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from typing import Any

from numpy.typing import ArrayLike
from sklearn.pipeline import make_pipeline

from sklearn_skd._arrays import varies_within
from sklearn_skd._data.design import split_samples
from sklearn_skd._data.labels import read_study
from sklearn_skd._data.pooling import pool
from sklearn_skd._parameters import check_share
from sklearn_skd._report import typical, words
from sklearn_skd._report.aspects import read_aspects, searched_columns
from sklearn_skd._report.columns import find_in_columns
from sklearn_skd._report.curves import Curves, detect_curves, join_stretches, read_curves
from sklearn_skd._report.dependence import explain_link, find_links
from sklearn_skd._report.distances import rank_by_distance
from sklearn_skd._report.finding import Finding
from sklearn_skd._report.report import DifferenceReport
from sklearn_skd._report.segments import explain_segment, find_segment, settle
from sklearn_skd._report.sides import Groups
from sklearn_skd._report.variables import Variables
from sklearn_skd._seeds import SPLIT, stream
from sklearn_skd._typing import Seed
from sklearn_skd._workflows.pipelines import check_test, final_step
from sklearn_skd._workflows.samples import two_sample_test
from sklearn_skd._workflows.steps import steps_of
from sklearn_skd.exceptions import SerialDependenceWarning, SkippedColumnsWarning
from sklearn_skd.preprocessing import FunctionalEmbedding

# How the level is shared out. Together they keep the chance of any false finding below alpha.
_COLUMNS, _PAIRS, _SEGMENTS = 0.6, 0.2, 0.2
# So many pairs are listed: one broken column changes its link with many others.
_PAIRS_LISTED = 5
# A note names this many columns.
_NAMED = 10


def explain_difference(
    *samples: Any,
    alpha: float = 0.05,
    names: Sequence[Any] | None = None,
    paired: bool = False,
    strata: Any = None,
    clusters: Any = None,
    covariates: Any = None,
    serial: bool = False,
    grid_points: ArrayLike | None = None,
    estimator: Any = None,
    random_state: Seed = None,
) -> DifferenceReport:
    """Say whether two or more samples differ and how, in the data's own words and units.

    Parameters
    ----------
    *samples : array-like, sparse matrix, series, data frame or AnnData
        One row for each observation. Later samples are described against earlier ones.
    alpha : float, default=0.05
        The largest chance of any finding if the samples do not differ.
    names : sequence, default=None
        What the sentences call the samples.
    paired, strata, clusters, covariates, serial
        The design, as in :func:`two_sample_test`. Under strata or covariates, the values
        that the sentences quote are adjusted too.
    grid_points : array-like of shape (n_points,), default=None
        Says that the rows are curves, observed at these points. Findings are then stretches
        of the grid. Smooth rows are recognised without it, and go by their columns' names.
    estimator : test or Pipeline, default=None
        The overall test, as in :func:`two_sample_test`. The findings are about the data as
        given, except that they follow a leading ``FunctionalEmbedding`` and its derivative.
    random_state : int, Generator or RandomState, default=None
        None leaves the seed to the estimator.

    Returns
    -------
    report : DifferenceReport

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> before, after = rng.normal(50, 5, size=(2, 300, 4))
    >>> after[:, 2] += 5
    >>> report = explain_difference(before, after, names=("May", "June"), random_state=0)
    >>> report.findings["column"], report.findings["kind"]
    ([2], ['location'])
    >>> report.findings["text"][0].split(",")[0]
    'column 2 is higher in June: mean 54.9 against 49.5 in May'
    """
    check_share("alpha", alpha)
    design = {"strata": strata, "clusters": clusters, "covariates": covariates}
    design |= {"paired": paired, "serial": serial}
    estimator = _with_embedding(check_test(estimator), samples, grid_points)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", SkippedColumnsWarning)  # the report lists them
        result = two_sample_test(
            *samples, estimator=estimator, names=names, random_state=random_state, **design
        )
    parts, labels, keywords = split_samples(samples, **design)
    pooled, seed = pool(parts), final_step(result.estimator).seed_
    variables, curves = _read(pooled, result.estimator)
    study = read_study(labels, labels, few_rows=True, **keywords)
    titles = result.names or words.sample_names(len(samples))
    findings: list[Finding] = []
    notes, rows = [], typical.empty_table()
    if len(variables):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", SerialDependenceWarning)  # the test has given it
            groups = Groups(variables.matrix, study, seed, titles, _proviso(design))
            findings, unclear = find_in_columns(variables, groups, alpha, _COLUMNS)
            searched = searched_columns(variables)
            findings += _find_jointly(variables, searched, groups, findings, alpha)
            findings = rank_by_distance(findings)
        findings = join_stretches(findings, curves) if curves else findings
        notes = _notes(groups, variables, searched, findings, unclear)
        if findings or result.pvalue <= alpha:
            scores = typical.score_rows(findings, result, pooled, groups)
            rows = typical.typical_rows(scores, samples, groups, variables, findings)
    return DifferenceReport(result, alpha, titles, findings, rows, variables.skipped, notes)


def _with_embedding(estimator: Any, samples: Sequence[Any], grid_points: Any) -> Any:
    """Put a ``FunctionalEmbedding`` first, if the samples are curves that need one."""
    if isinstance(next(steps_of(estimator)), FunctionalEmbedding):
        if grid_points is not None:
            raise ValueError("Give grid_points to the estimator's FunctionalEmbedding, not twice.")
        return estimator
    needed = any(hasattr(s, "data_matrix") or getattr(s, "ndim", 0) == 3 for s in samples)
    if grid_points is None and not needed:
        return estimator
    return make_pipeline(FunctionalEmbedding(grid_points), estimator)


def _read(pooled: Any, estimator: Any) -> tuple[Variables, Curves | None]:
    first = next(steps_of(estimator))
    if isinstance(first, FunctionalEmbedding):
        has_grid = first.grid_points is not None or hasattr(pooled, "grid_points")
        curves = read_curves(pooled, first, has_grid=has_grid)
        return curves.variables, curves
    variables = Variables(pooled)
    return variables, detect_curves(variables)


def _find_jointly(
    variables: Variables, searched: list[int], groups: Groups, singles: list[Finding], alpha: float
) -> list[Finding]:
    """Return what single columns cannot show, for each group against the first."""
    columns, comparisons = [variables[index] for index in searched], groups.against_first()
    findings, rng = [], stream(groups.plan.seed, SPLIT)
    for sides in comparisons if len(columns) > 1 else ():
        for_pairs, for_segments = _PAIRS / len(comparisons), _SEGMENTS / len(comparisons)
        aspects = read_aspects(columns, sides, singles)
        links = find_links(aspects, sides, alpha * for_pairs)
        segment = find_segment(aspects, sides, alpha * for_segments, rng)
        segment, links = settle(segment, links, alpha * for_pairs)
        findings += [explain_link(link, for_pairs) for link in links[:_PAIRS_LISTED]]
        findings += [explain_segment(segment, for_segments)] if segment else []
    return findings


def _proviso(design: dict[str, Any]) -> str:
    """Say what is held equal, by the columns' names where they were given."""
    clauses = []
    for role, start, unnamed in (
        ("strata", "for the same", "stratum"),
        ("covariates", "at equal", "covariates"),
    ):
        if (given := design[role]) is not None:
            given = [given] if isinstance(given, str) else given
            named = all(isinstance(name, str) for name in given)
            clauses.append(f"{start} {words.listing(given) if named else unnamed}")
    return f" ({', '.join(clauses)})" if clauses else ""


def _notes(
    groups: Groups,
    variables: Variables,
    searched: list[int],
    findings: list[Finding],
    unclear: list[str],
) -> list[str]:
    """Say what a reader must know beside the findings."""
    notes, n_searched, n_columns = [], len(searched), len(variables)
    if findings and findings[0].column in variables.names:
        variable, labels = variables[variables.names.index(findings[0].column)], groups.study.labels
        if len(variables) > 1 and not varies_within(labels, variable.codes).any():
            notes.append(
                f"{variable.title} has one value in each sample, and so decides the overall test. "
                "If it only names the samples, drop it."
            )
    if unclear:
        notes.append(
            f"These differ too little to say in what way: {words.listing(unclear, _NAMED)}."
        )
    if groups.proviso:
        notes.append(
            "Quoted values are adjusted: rows are weighted so that both samples have the same "
            "mix of strata and covariates. They can differ from the plain means and shares."
        )
    if groups.study.clusters is not None and len(set(groups.plan.units.sizes.tolist())) > 1:
        notes.append("In the quoted values each cluster counts equally, whatever its size.")
    if n_searched < n_columns:
        notes.append(
            f"Pairs and segments were sought among {n_searched:,} of the {n_columns:,} columns. "
            "Single columns were all tested."
        )
    return notes
