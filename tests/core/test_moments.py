import numpy as np
import pytest
import reference
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chi2, skew

from sklearn_skd._core.moments import Evidence, permutation_moments
from sklearn_skd._design.centring import centre_within, u_centre
from sklearn_skd._design.labellings import Labellings


def random_gram(rng, n):
    points = rng.exponential(size=(n, 2))
    return np.exp(-((points - points[:, None]) ** 2).sum(axis=2))


@pytest.mark.parametrize("sizes", [(2, 2), (2, 3), (4, 4), (2, 6), (2, 2, 3), (1, 3, 3)])
def test_moments_equal_the_enumeration(rng, sizes):
    y = np.repeat(np.arange(len(sizes)), sizes)
    gram = random_gram(rng, len(y))
    values = np.array([reference.alignment(gram, z) for z in reference.all_labellings(y)])
    u_centre(centred := gram[None].copy())
    np.testing.assert_allclose(centred[0], reference.u_centred(gram), atol=1e-14)
    norm = np.linalg.norm(centred)
    sizes = np.array(sizes)
    deviation, skewness = permutation_moments(centred, np.array([norm]), np.diag(1 / sizes), sizes)
    assert values.mean() == pytest.approx(0, abs=1e-14)
    assert deviation[0] * norm == pytest.approx(values.std())
    assert skewness[0] == pytest.approx(skew(values), rel=1e-5)


def test_centring_within_strata_removes_the_mean(rng):
    labels, strata = np.array([0, 0, 0, 1, 1, 0, 1, 1, 0, 1]), np.repeat([0, 1, 2], [5, 3, 2])
    gram = random_gram(rng, 10)
    centre_within(gram[None], strata)
    values = [z @ gram @ z for z in Labellings(labels, strata).everything()]
    assert np.mean(values) == pytest.approx(0, abs=1e-14)
    assert np.std(values) > 0.01


@pytest.mark.parametrize("dof", [1, 3, 30, 1000])
def test_evidence_follows_the_chi_square_tail(dof):
    tails = np.array([0.1, 0.01, 1e-3, 1e-4])
    scores = (chi2.isf(tails, dof) - dof) / np.sqrt(2 * dof)
    evidence = Evidence(np.sqrt([8 / dof]))(scores[None])[0]
    np.testing.assert_allclose(evidence, -np.log(tails), rtol=0.06)


@given(st.floats(-1, 30))
def test_evidence_never_saturates(skewness):
    scores = np.sinh(np.linspace(-5, 20, 500))[None]
    evidence = Evidence(np.array([skewness]))(scores)
    assert np.isfinite(evidence).all()
    assert (np.diff(evidence) > 0).all()
