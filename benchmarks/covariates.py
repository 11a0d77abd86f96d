"""Tests at equal covariates: false alarms under confounding, and what the adjustment costs."""

import warnings
from functools import partial
from unittest import mock

import numpy as np
import pandas as pd
from common import run
from scipy.special import expit
from scipy.stats import rankdata

from sklearn_skd import SupKernelTwoSampleTest
from sklearn_skd._arrays import averager
from sklearn_skd._design.centring import Projector
from sklearn_skd._design.smooth import orthonormal

DEFAULT = partial(SupKernelTwoSampleTest, n_permutations=99)
N_COLUMNS = 5


def _index(Z):
    return Z.sum(axis=1) / np.sqrt(Z.shape[1])


#: What both the labels and the measurements depend on. Each has about variance 1.
CONFOUNDERS = {
    "linear": _index,
    "curved": lambda Z: _index((Z[:, :2] ** 2 - 1) / np.sqrt(2)),
    "product": lambda Z: Z[:, 0] * (Z[:, 1] if Z.shape[1] > 1 else np.abs(Z[:, 0]) / 1.7),
    "step": lambda Z: 2.2 * ((Z[:, 0] > 0.5) - 0.31),
    "spread": _index,
}


def confounded(kind, n_rows, n_covariates, effect, rng):
    """Draw a study in which the covariates move the log odds, and every column, by 1 deviation."""
    Z = rng.normal(size=(n_rows, n_covariates))
    confounder = CONFOUNDERS[kind](Z)[:, None]
    y = rng.random(n_rows) < expit(confounder[:, 0])
    noise = rng.normal(size=(n_rows, N_COLUMNS))
    X = noise * np.exp(confounder / 2) if kind == "spread" else noise + confounder
    X[:, :2] += effect * y[:, None]
    return X, y, {"covariates": Z}


def adjusted(test, X, y, design, seed):
    return test(random_state=seed).fit(X, y, **design).pvalue_


def on_residuals(test, X, y, design, seed):
    """The usual workaround: regress the columns on the covariates, and permute the labels."""
    Z = np.column_stack([np.ones(len(X)), design["covariates"]])
    return test(random_state=seed).fit(X - Z @ np.linalg.lstsq(Z, X)[0], y).pvalue_


def told_linear(test, X, y, design, seed):
    """The same test, with the covariates alone as its basis."""

    def linear(covariates, X, labels, units, blocks):
        means = averager(units.unit_of_row) @ covariates
        return Projector(blocks, orthonormal(Projector(blocks)(means)))

    with mock.patch("sklearn_skd._design.plan.adjust_for", linear):
        return adjusted(test, X, y, design, seed)


def rate(method, test, draw, runs):
    """Return the share of studies with p <= 0.05, among those that are not refused."""
    pvalues = []
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        for seed in range(runs):
            try:
                pvalues.append(method(test, *draw(np.random.default_rng(seed)), seed))
            except ValueError as error:
                if "no overlap" not in str(error):
                    raise
    return np.mean(np.array(pvalues) <= 0.05), runs - len(pvalues)


def percent(*arguments):
    share, refused = rate(*arguments)
    return f"{share:.1%}" + (f" ({refused} refused)" if refused else "")


def _donors(n_first, n_second, cells, effect, rng):
    """Donors whose age goes with their group and their cells. `cells` bounds each group's sizes."""
    y = np.repeat([0, 1], [n_first, n_second])
    age = rng.normal(0.8 * y)
    sizes = rng.integers(*np.array(cells)[y].T, endpoint=True)
    means = 0.5 * (age[:, None] + rng.normal(size=(len(y), N_COLUMNS))) + effect * y[:, None]
    donor = np.repeat(np.arange(len(y)), sizes)
    X = means[donor] + rng.normal(size=(len(donor), N_COLUMNS))
    return X, y[donor], {"clusters": donor, "covariates": age[donor]}


def _crossover(role, effect, rng):
    """16 subjects, of whom 11 get the treatment in the second period."""
    subject, period = np.repeat(np.arange(16), 2), np.tile([0, 1], 16)
    y = period ^ (subject < 5)
    X = rng.normal(size=(16, N_COLUMNS))[subject] + rng.normal(size=(32, N_COLUMNS))
    return X + (period + effect * y)[:, None], y, {"clusters": subject, role: period}


def _pairs(effect, rng):
    pair, y = np.repeat(np.arange(30), 2), np.tile([0, 1], 30)
    age = rng.normal(0.7 * y)
    X = rng.normal(size=(30, N_COLUMNS))[pair] + rng.normal(size=(60, N_COLUMNS))
    return X + (age + effect * y)[:, None], y, {"strata": pair, "covariates": age}


def _sites(effect, rng):
    site, age = np.arange(120) % 6, rng.normal(size=120)
    y = rng.random(120) < expit(age + (site - 2.5) / 2)
    X = rng.normal(size=(120, N_COLUMNS)) + (age + site / 2 + effect * y)[:, None]
    return X, y, {"strata": site, "covariates": age}


def _categories(effect, rng):
    """Sex and site act through their interaction alone."""
    sex, site = rng.integers(2, size=120), rng.integers(4, size=120)
    confounder = 2.0 * (sex == site % 2) - 1
    y = rng.random(120) < expit(confounder)
    X = rng.normal(size=(120, N_COLUMNS)) + (confounder + effect * y)[:, None]
    return X, y, {"covariates": np.column_stack([sex, np.eye(4)[site]])}


def _groups(sizes, kind, effect, rng):
    """Groups of these sizes. The older a row, the likelier it is to be in an earlier group."""
    age = rng.normal(size=sum(sizes))
    y = np.repeat(np.arange(len(sizes)), sizes)[
        np.argsort(np.argsort(-age - rng.gumbel(size=len(age))))
    ]
    noise = rng.normal(size=(len(age), N_COLUMNS))
    X = noise * np.exp(age / 2)[:, None] if kind == "spread" else noise + age[:, None]
    return X + effect * (y == 0)[:, None], y, {"covariates": age}


#: Each design, and the effect at which its power is measured.
DESIGNS = {
    "Two categories that interact, 120 rows": (_categories, 0.35),
    "6 strata of 20, and age": (_sites, 0.35),
    "30 pairs, and age": (_pairs, 0.5),
    "Crossover of 16, period as covariate": (partial(_crossover, "covariates"), 0.7),
    "Crossover of 16, period as stratum": (partial(_crossover, "strata"), 0.7),
    "4+4 donors of 8 cells, and age": (partial(_donors, 4, 4, [(8, 8)] * 2), 1.5),
    "6+6 donors of 2 to 12 cells": (partial(_donors, 6, 6, [(2, 12)] * 2), 1.0),
    "10+10 donors of 2 to 8 cells": (partial(_donors, 10, 10, [(2, 8)] * 2), 0.7),
    "6 donors of 1 or 2 cells, 14 of 8": (partial(_donors, 6, 14, [(1, 2), (8, 8)]), 0.9),
    "4+116 rows, and age": (partial(_groups, [4, 116], "linear"), 1.2),
    "4+116 rows, spread grows with age": (partial(_groups, [4, 116], "spread"), 2.0),
    "30+30+30+30 rows, and age": (partial(_groups, [30] * 4, "linear"), 0.5),
    "5+55+60 rows, and age": (partial(_groups, [5, 55, 60], "linear"), 1.2),
}


def covariates_level(arguments):
    cases = [(60, [1]), (60, [6]), (200, [1, 2, 3, 4, 5, 6])]
    for kind in CONFOUNDERS:
        row = {"Confounding": kind}
        for n_rows, counts in cases:
            draw = partial(_any_of, [kind], n_rows, counts)
            name = f"{n_rows} rows, {counts[0] if len(counts) == 1 else '1 to 6'} cov."
            row[name] = percent(adjusted, DEFAULT, draw, arguments.runs)
        row["Residuals, 200 rows"] = percent(on_residuals, DEFAULT, draw, arguments.runs // 10)
        yield row


def _any_of(kinds, n_rows, counts, rng):
    return confounded(rng.choice(kinds), n_rows, rng.choice(counts), 0, rng)


def covariates_large(arguments):
    """Both sides of the switch to bundles. Each run draws its kind, and 1 to 6 covariates."""
    runs = arguments.large_runs
    for n_rows in (640, 660, 2000):
        draw = partial(_any_of, list(CONFOUNDERS), n_rows, range(1, 7))
        linear = partial(confounded, "linear", n_rows, 3, 5.5 / np.sqrt(n_rows))
        yield {
            "Rows": f"{n_rows:,}",
            f"False alarms ({runs} runs)": percent(adjusted, DEFAULT, draw, runs),
            f"Power ({runs // 5} runs)": rate(adjusted, DEFAULT, linear, runs // 5)[0],
            "Told that it is linear": rate(told_linear, DEFAULT, linear, runs // 5)[0],
        }


def _labelled_by(X, covariate, n_rows, rng):
    """Draw rows, and labels whose log odds rise by 1.5 a deviation of the covariate's rank."""
    rows = rng.choice(len(X), n_rows, replace=False)
    ranks = rankdata(covariate[rows])
    y = rng.random(n_rows) < expit(1.5 * (ranks - ranks.mean()) / ranks.std())
    return X[rows], y, {"covariates": covariate[rows]}


def real_studies(folder):
    people = pd.read_csv(folder / "atlas1006.csv.gz").dropna(subset="age")
    people = people.drop_duplicates("subject")
    taxa = people.iloc[:, 10:].to_numpy(float)
    cells = pd.read_csv(folder / "kang_muscat.csv.gz").iloc[:, 3:].to_numpy(float)
    return {
        "atlas1006, by age": (taxa / taxa.sum(axis=1, keepdims=True), people["age"].to_numpy()),
        "kang_muscat, by depth": (cells, cells.sum(axis=1)),
    }


def covariates_real(arguments):
    for n_rows, runs in ((150, arguments.runs), (800, arguments.large_runs // 4)):
        for name, (X, covariate) in real_studies(arguments.shared / "data").items():
            draw = partial(_labelled_by, X, covariate, n_rows)
            yield {
                "Labels": name,
                "Rows": n_rows,
                "Runs": runs,
                "`covariates=`": percent(adjusted, DEFAULT, draw, runs),
                "Residuals (a tenth of the runs)": percent(on_residuals, DEFAULT, draw, runs // 10),
            }


def covariates_power(arguments):
    runs = arguments.runs // 2
    for n_rows in (60, 200):
        for n_covariates in (1, 6):
            draw = partial(confounded, "linear", n_rows, n_covariates, 6 / np.sqrt(n_rows))
            methods = adjusted, told_linear, on_residuals
            ours, told, residuals = (rate(method, DEFAULT, draw, runs)[0] for method in methods)
            yield {
                "Rows": n_rows,
                "Covariates": n_covariates,
                "`covariates=`": ours,
                "Told that it is linear": told,
                "Residuals": residuals,
                "Share of the better": f"{ours / max(told, residuals):.0%}",
            }


def covariates_designs(arguments):
    for name, (draw, effect) in DESIGNS.items():
        changed, runs = partial(draw, effect), arguments.design_runs // 5
        yield {
            "Design": name,
            f"False alarms ({arguments.design_runs} runs)": percent(
                adjusted, DEFAULT, partial(draw, 0), arguments.design_runs
            ),
            f"Power ({runs} runs)": rate(adjusted, DEFAULT, changed, runs)[0],
            "Told that it is linear": rate(told_linear, DEFAULT, changed, runs)[0],
        }


if __name__ == "__main__":
    tables = covariates_level, covariates_large, covariates_real, covariates_power
    run(__doc__, [*tables, covariates_designs], runs=1000, large_runs=160, design_runs=200)
