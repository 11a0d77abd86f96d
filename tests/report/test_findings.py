"""The right column, the right kind, and values that a reader can check."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import lmoment

from sklearn_skd import SupKernelTwoSampleTest, explain_difference
from sklearn_skd._report import lmoments, words

QUICK = SupKernelTwoSampleTest("linear", n_permutations=19)
MARGINS = {
    "normal": (lambda z: z, 0.0),
    "skewed": (lambda z: np.exp(0.8 * z), np.exp(0.32)),
    "whole": (lambda z: np.digitize(z, [-0.8416, 0, 0.8416]), 1.5),
}


def explain(*samples, **options):
    names = "ABC"[: len(samples)]
    return explain_difference(
        *samples, names=list(names), estimator=QUICK, random_state=0, **options
    )


def found(report):
    return list(zip(report.findings["column"], report.findings["kind"], strict=True))


def table(rng, size, margin="normal", correlation=0.7):
    x, noise, z = rng.normal(size=(3, size))
    y = correlation * x + np.sqrt(1 - correlation**2) * noise
    columns = {"x": MARGINS[margin][0](x), "y": y, "z": z, "c": rng.choice(list("abc"), size)}
    return pd.DataFrame(columns)


@pytest.mark.parametrize("sizes", [(700, 100), (100, 700)])
@pytest.mark.parametrize("margin", MARGINS)
@pytest.mark.parametrize("kind", ["location", "spread", "dependence"])
def test_a_pure_change_has_its_own_kind_alone(rng, kind, margin, sizes):
    before = table(rng, sizes[0], margin)
    after = table(rng, sizes[1], margin, -0.7 if kind == "dependence" else 0.7)
    mean = MARGINS[margin][1]
    after["x"] = mean + (after["x"] - mean) * (1 + 2 * (kind == "spread")) + (kind == "location")
    assert found(explain(before, after)) == [(("x", "y") if kind == "dependence" else "x", kind)]


def test_random_splits_seldom_have_a_finding(rng):
    reports = [explain(table(rng, 90, "skewed"), table(rng, 30, "skewed")) for _ in range(30)]
    assert sum(bool(found(report)) for report in reports) <= 3


def test_a_shift_is_told_with_both_means_and_a_tail(rng):
    before, after = (pd.DataFrame({"delay": rng.exponential(s, 500).round()}) for s in (20, 40))
    text = explain(before, after).findings["text"][0]
    means = f"mean {after.delay.mean():.1f} against {before.delay.mean():.1f} in A"
    cut = float(text.split("over ")[1].split()[0])
    tails = f"{(after.delay > cut).mean():.0%} of rows against {(before.delay > cut).mean():.0%}"
    assert text == f"delay is higher in B: {means}, and over {cut:g} in {tails}."


def test_levels_and_gaps(rng):
    before, after = table(rng, 300), table(rng, 300)
    before["c"], after["c"] = np.tile(list("aabcc"), 60), np.tile(list("abddd"), 60)
    after.loc[:59, "z"] = np.nan
    assert explain(before, after).findings["text"] == [
        'c has another mix in B: "d" is new (60% of rows against 0% in A), "c" is gone (0% '
        'against 40%) and "a" is less common (20% against 40%).',
        "z is missing more often in B: 20% of rows against 0% in A.",
    ]


@pytest.mark.parametrize("value", [-999, 0.25])
def test_a_fill_value_is_named_and_nothing_else(rng, value):
    before, after = table(rng, 400), table(rng, 400)
    after.loc[::5, "x"] = value
    report = explain(before, after)
    assert found(report) == [("x", "shape")]
    assert report.findings["text"] == [
        f"x is exactly {value} in 20% of rows in B, against 0% in A."
    ]


def test_two_peaks_in_place_of_one_are_a_shape(rng):
    peaks = rng.choice([-0.95, 0.95], 600) + rng.normal(0, 0.31, 600)
    report = explain(rng.normal(size=600), peaks)
    assert found(report) == [(0, "shape")]
    assert "it is over -0." in report.findings["text"][0]


def test_larger_counts_are_higher_before_all_else(rng):
    assert found(explain(rng.poisson(0.1, 400), rng.poisson(6, 400)))[0] == (0, "location")


def test_a_change_in_one_segment_comes_first(rng):
    before, after = table(rng, 900), table(rng, 900)
    after["z"] += 1.5 * (after["c"] == "b")
    report = explain(before, after)
    assert found(report)[0] == (("c", "z"), "segment")
    assert "dependence" not in report.findings["kind"]
    inside = after.query("c == 'b'")["z"].mean()
    assert report.findings["text"][0].startswith('Where c is "b" (3')
    assert f"z is higher in B: mean {inside:.2f} against" in report.findings["text"][0]
    assert (after["c"][report.typical_rows["row"][3:]] == "b").all()


def test_a_shuffled_category_is_a_dependence(rng):
    before, after = table(rng, 400), table(rng, 400)
    before["c"] = np.digitize(before["z"], [-0.43, 0.43]).choose(list("abc"))
    report = explain(before, after)
    assert found(report) == [(("c", "z"), "dependence")]
    assert "c and z no longer go together in B" in report.findings["text"][0]


@pytest.mark.parametrize("role", ["strata", "covariates"])
def test_quoted_values_follow_the_adjusted_finding(rng, role):
    # Simpson's paradox: B is higher overall, and lower by 1 at each site.
    sites = [(rng.random(500) < share) * 1.0 for share in (0.2, 0.8)]
    samples = [
        pd.DataFrame({"site": site, "x": 10 * site - group + rng.normal(0, 0.3, 500)})
        for group, site in enumerate(sites)
    ]
    report = explain(*samples, **{role: "site"})
    assert found(report) == [("x", "location")]
    claim, values = report.findings["text"][0].split(": mean ")
    assert claim.startswith("x is lower in B (") and "site" in claim
    assert float(values.split()[0]) - float(values.split()[2]) == pytest.approx(-1, abs=0.1)
    assert "adjusted" in str(report)


def test_pairs_show_a_small_shift_and_no_rounding_error(rng):
    before = rng.normal(size=(100, 3))
    assert found(explain(before, before + np.array([0, 0.05, 0]), paired=True)) == [(1, "location")]


def test_rows_of_one_cluster_are_no_evidence(rng):
    subjects = np.arange(400) // 40
    samples = [rng.normal(size=(10, 4))[subjects] + rng.normal(0, 0.1, (400, 4)) for _ in "ab"]
    assert not found(explain(*samples, clusters=[subjects, subjects + 10]))


def test_the_samples_that_differ_are_named_among_three(rng):
    samples = [table(rng, 200) for _ in range(3)]
    samples[1]["z"] += 2
    samples[2]["z"] -= 2
    (text,) = explain(*samples).findings["text"]
    assert text.startswith("z is lower in C") and " in B, " in text
    assert text.endswith(" in A.")


@pytest.mark.parametrize("declared", [True, False])
def test_curves_differ_in_a_stretch(rng, declared):
    grid = np.arange(40) / 2
    before, after = rng.normal(0, 0.2, (2, 60, 40)).cumsum(axis=2)
    after[:, 10:17] += 1.5
    report = explain(before, after, grid_points=grid if declared else None)
    stretch = "from 5 to 8" if declared else "from column 10 to column 16"
    assert report.findings["kind"] == ["location"]
    assert report.findings["text"][0].startswith(f"The curves are higher in B {stretch}.")
    assert 'class="band"' in report.to_html()


def test_l_moments_and_their_influences(rng):
    values, masses = np.sort(rng.lognormal(size=4000)), np.full(4000, 1 / 4000)
    moments = lmoments.l_moments(values, masses)
    np.testing.assert_allclose(moments.values[:4], lmoment(values, standardize=False), rtol=0.01)
    # An influence is the derivative towards a point mass.
    nudged = masses * (1 - 1e-7) + 1e-7 * (np.arange(4000) == 3000)
    slopes = (lmoments.l_moments(values, nudged).values - moments.values) / 1e-7
    np.testing.assert_allclose(moments.influences[3000], slopes, atol=1e-4)
    shifted = lmoments.l_moments(values + 5, masses).values - moments.values
    np.testing.assert_allclose(shifted, [5, 0, 0, 0, 5, 0, 0, 0], atol=1e-9)


@given(st.floats(-1e12, 1e12), st.floats(1e-9, 10))
def test_figures_keep_the_order_of_close_values(value, share):
    other = value + share * max(abs(value), 1e-20)
    low, high = (float(text.replace(",", "")) for text in words.figures([value, other]))
    assert low < high
    assert low == pytest.approx(value, abs=0.006 * max(abs(value), abs(other)))
    assert value <= words.roundest(value, other) < other


def test_only_none_and_all_are_round_percents():
    assert words.percents([0.132, 0.068]) == ["13%", "7%"]
    assert words.percents([0, 0.0004]) == ["0%", "0.04%"]
    assert words.percents([0.998, 1]) == ["99.8%", "100%"]


def test_wild_values_in_both_samples_hide_no_shift(rng):
    before, after = rng.normal(size=(2, 300))
    before[[5, 90, 200]], after[150] = 1e6, 1e6
    report = explain(before, after + 1)
    assert found(report) == [(0, "location")]
    assert (
        f"is higher in B: median {np.median(after + 1):.3f} against" in report.findings["text"][0]
    )


def test_rare_values_that_meet_by_chance_are_no_dependence():
    before, after = np.zeros((2, 60, 2))
    before[7], after[11, 0], after[30, 1] = 1, 1, 1
    assert not found(explain(before, after))
