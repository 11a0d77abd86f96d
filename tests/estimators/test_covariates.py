"""Tests at equal covariates: the basis, the draws, the refusals and the level."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from scipy.special import expit
from scipy.stats import rankdata

from sklearn_skd import EnergyTwoSampleTest, SupKernelTwoSampleTest
from sklearn_skd._design.centring import Projector
from sklearn_skd._design.flips import Flips, Swaps

CONFOUNDERS = {
    "linear": lambda Z: Z[:, 0],
    "curved": lambda Z: Z[:, 0] ** 2 - 1,
    "product": lambda Z: Z[:, 0] * Z[:, 1],
    "step": lambda Z: 2.0 * (Z[:, 1] > 0.5) - 0.6,
}


def confounded(rng, kind="linear", n=80, effect=0.0):
    Z = rng.normal(size=(n, 3))
    confounder = CONFOUNDERS[kind](Z)
    y = rng.random(n) < expit(1.5 * confounder)
    return rng.normal(size=(n, 4)) + (confounder + effect * y)[:, None], y, Z


def energy(**params):
    return EnergyTwoSampleTest(n_permutations=99, random_state=0, **params)


def residual_maker(*columns):
    design = np.column_stack(columns)
    return np.eye(len(design)) - design @ np.linalg.pinv(design)


def test_the_statistic_is_the_hollow_form_of_the_residuals(rng):
    X, y, Z = confounded(rng, n=24)
    plan = energy().plan(X, y, covariates=Z)
    rows, gram = plan.units.rows, -cdist(X, X)[np.ix_(plan.units.rows, plan.units.rows)]
    M = residual_maker(np.ones(24), plan.projector.basis)
    assert M @ Z[rows] == pytest.approx(0, abs=1e-9)
    # The diagonal D that leaves M (K + D) M with a zero diagonal.
    hollow = M @ (gram + np.diag(np.linalg.solve(M**2, -np.diag(M @ gram @ M)))) @ M
    design = plan.design(plan.contrasts())
    assert design.observed.weights(float)[0, 0] == pytest.approx(
        M @ plan.contrasts()[0, plan.units.labels]
    )
    assert design.centre(gram[None], unbiased=True).matrices[0] == pytest.approx(hollow, abs=1e-6)


def test_bundles_sum_the_residuals_of_the_columns(rng):
    X, y, Z = confounded(rng, n=320)
    plan = energy(approximation="bundles").plan(X, y, covariates=Z)
    X, pieces = X[plan.units.rows], np.eye(plan.dealt.pieces.max() + 1)[plan.dealt.pieces]
    M, design = residual_maker(pieces, plan.projector.basis), plan.design(plan.contrasts())
    observed = design.observed.weights(float)[0, 0] @ design.totals(X)[0]
    assert observed == pytest.approx(plan.contrasts()[0, plan.units.labels] @ M @ X)


@pytest.mark.parametrize("kind", ["curved", "product", "step"])
def test_the_basis_finds_the_confounder(rng, kind):
    X, y, Z = confounded(rng, kind, n=300)
    plan = energy().plan(X, y, covariates=Z)
    chances = expit(1.5 * CONFOUNDERS[kind](Z)[plan.units.rows, None])
    assert plan.projector(chances).var() < 0.15 * chances.var()
    assert plan.projector.basis.shape[1] < 25


def test_a_pair_is_flipped_as_one():
    design = Flips(np.tile([-1.0, 1.0], 10)[:, None], Projector(np.arange(20) // 2))
    assert np.abs(design.draw(0, 50, 0).weights(float)) == pytest.approx(1)


@given(st.integers(0, 30), st.integers(1, 9))
def test_swaps_stay_in_their_neighbourhood_however_they_are_batched(start, size):
    values, cells = np.arange(12.0)[:, None], np.arange(12) % 3
    design = Swaps(values, Projector(np.zeros(12, int)), cells)
    (errors,) = design.drawn_errors(slice(None), start, size, 0)
    assert np.array_equal(
        errors, design.drawn_errors(slice(None), 0, 40, 0)[0][:, start:][:, :size]
    )
    for cell in range(3):
        assert (np.sort(errors[cells == cell], axis=0) == design.errors[cells == cell]).all()


@pytest.mark.parametrize("kind", CONFOUNDERS)
def test_level(kind):
    studies = (confounded(np.random.default_rng(seed), kind) for seed in range(60))
    pvalues = [energy().fit(X, y, covariates=Z).pvalue_ for X, y, Z in studies]
    assert np.mean(np.less_equal(pvalues, 0.05)) <= 0.12
    assert 0.38 < np.mean(pvalues) < 0.62


@pytest.mark.parametrize("n", [120, 700])
def test_a_difference_is_found_and_a_confounder_is_not(rng, n):
    test = SupKernelTwoSampleTest(n_permutations=99, random_state=0)
    X, y, Z = confounded(rng, "step", n)
    assert test.fit(X, y).pvalue_ == 0.01
    assert test.fit(X, y, covariates=Z).pvalue_ > 0.05
    assert test.result_.comparison.approximate
    assert test.fit(X + y[:, None], y, covariates=Z).pvalue_ == 0.01


@pytest.mark.parametrize("n", [150, 700])
def test_a_group_of_three_can_be_significant(rng, n):
    X, y = rng.normal(size=(n, 4)), np.arange(n) < 3
    assert energy().fit(X + 3 * y[:, None], y, covariates=rng.normal(size=n)).pvalue_ == 0.01


def test_the_form_of_the_data_changes_nothing(rng):
    X, y, Z = confounded(rng, "curved", effect=0.3)
    expected, order = energy().fit(X, y, covariates=Z), rng.permutation(len(X))
    for rows, labels, covariates in [
        (X[order], y[order], Z[order]),
        (X[:, ::-1], ~y, pd.DataFrame(Z[:, ::-1])),
        (X, y, np.column_stack([1e6 * Z + 1e9, np.ones(len(Z))])),
    ]:
        test = energy().fit(rows, labels, covariates=covariates)
        assert (test.pvalue_, test.statistic_) == pytest.approx(
            (expected.pvalue_, expected.statistic_)
        )
    assert energy().fit(csr_array(X + 2 * y[:, None]), y, covariates=Z).pvalue_ == 0.01


def test_constant_measurements_and_covariates(rng):
    X, y, Z = confounded(rng)
    assert energy().fit(np.ones_like(X), y, covariates=Z).pvalue_ == 1
    assert energy().fit(X, y, covariates=np.ones(len(X))).pvalue_ == 0.01


@pytest.mark.parametrize("n", [40, 800])
@pytest.mark.parametrize(
    "rule",
    [
        lambda Z: Z[:, 0] > 0.3,
        lambda Z: np.abs(Z[:, 0]) > 0.7,
        lambda Z: np.digitize(Z[:, 0], [-0.5, 0.5]),
        lambda Z: Z[:, 1],
        lambda Z: Z[:, 0] + 2 * Z[:, 1] > 1,
    ],
    ids=["young and old", "middle and ends", "three ages", "a copy", "a plane"],
)
def test_no_overlap_is_refused(rng, n, rule):
    Z = np.column_stack([rng.normal(size=n), np.arange(n) % 2])
    with pytest.raises(ValueError, match="no overlap"):
        energy().fit(rng.normal(size=(n, 3)), rule(Z), covariates=Z)


def test_little_overlap_and_chance_separation_are_not_refused(rng):
    X, Z = rng.normal(size=(60, 3)), rng.normal(size=(60, 6))
    for y in (Z[:, 0] + rng.normal(0, 0.4, 60) > 0, rankdata(Z.sum(axis=1)) < 4):
        assert 0 < energy().fit(X, y, covariates=Z).pvalue_ <= 1


def test_too_many_covariates_are_refused(rng):
    with pytest.raises(ValueError, match="Use fewer covariates"):
        energy().fit(rng.normal(size=(8, 3)), [0, 1] * 4, covariates=rng.normal(size=(8, 6)))


@pytest.mark.parametrize("role", ["covariates", "strata"])
def test_a_crossover_trial_tells_the_treatment_from_the_period(rng, role):
    subject, period = np.repeat(np.arange(24), 2), np.tile([0, 1], 24)
    y, design = period ^ (subject < 6), {"clusters": subject, role: period}
    X = rng.normal(size=(24, 3))[subject] + rng.normal(size=(48, 3)) + 3 * period[:, None]
    assert energy().fit(X, y, **design).pvalue_ > 0.05
    assert energy().fit(X + 2 * y[:, None], y, **design).pvalue_ == 0.01
    with pytest.raises(ValueError, match=r"no overlap|No stratum"):
        energy().fit(X, period, **design)
