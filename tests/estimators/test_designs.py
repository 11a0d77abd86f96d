import numpy as np
import pytest
import reference
from sklearn import config_context
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_skd import EnergyTwoSampleTest, SupKernelTwoSampleTest, two_sample_test
from sklearn_skd.exceptions import DuplicateRowsWarning, ResolutionWarning, SerialDependenceWarning

QUICK = SupKernelTwoSampleTest(n_permutations=99)
BOTH = pytest.mark.parametrize("test", [QUICK, EnergyTwoSampleTest(n_permutations=99)])
BATCHES = [np.repeat([0, 1], [22, 6]), np.repeat([0, 1], [7, 20])]


def batches(shift):
    def sampler(rng):
        a, b = (rng.normal(size=(len(s), 3)) * (1 + s[:, None]) + 4 * s[:, None] for s in BATCHES)
        return a, b + shift

    return sampler


@BOTH
def test_strata_absorb_a_confounded_batch(test):
    assert max(reference.simulate(batches(0), 5, test)) <= 0.05
    reference.assert_level(reference.simulate(batches(0), 300, test, strata=BATCHES))
    assert np.median(reference.simulate(batches(1.3), 11, test, strata=BATCHES)) <= 0.05


def test_distance_compares_within_strata(rng):
    strata = [np.repeat(s, 10) for s in BATCHES]
    a, b = (rng.normal(size=(len(s), 3)) + 4 * s[:, None] for s in strata)
    with pytest.warns(SerialDependenceWarning, match="strata"):
        assert two_sample_test(a, b, estimator=QUICK).distance > 0.4
    assert two_sample_test(a, b, estimator=QUICK, strata=strata).distance < 0.1


@BOTH
@pytest.mark.parametrize(
    "sizes",
    [
        ([1] * 8, [8] * 24),
        ([1, 1, 1, 1, 1, 2, 2, 2, 6, 6], [1, 1, 2, 2, 2, 6, 6, 6, 6, 6]),
        (range(3, 19, 2), range(4, 20, 2)),
    ],
)
def test_clusters_whose_size_goes_with_the_group(test, sizes):
    members = [np.repeat(np.arange(len(s)), s) for s in sizes]

    def sampler(rng):
        return [rng.normal(size=(30, 3))[m] + rng.normal(size=(len(m), 3)) for m in members]

    clusters = [members[0], members[1] + 100]
    reference.assert_level(reference.simulate(sampler, 300, test, clusters=clusters))


@BOTH
def test_pairs(test):
    def sampler(rng, shift=0.0):
        subjects = 3 * rng.normal(size=(20, 2))
        return subjects + rng.normal(size=(20, 2)), subjects + rng.normal(shift, size=(20, 2))

    reference.assert_level(reference.simulate(sampler, 300, test, paired=True))
    assert np.median(reference.simulate(lambda r: sampler(r, 1), 11, test, paired=True)) <= 0.05
    assert np.median(reference.simulate(lambda r: sampler(r, 1), 11, test)) > 0.05


def test_subjects_with_several_pairs_swap_as_a_whole(rng):
    subjects = np.repeat(np.arange(7), 3)
    result = two_sample_test(*rng.normal(size=(2, 21)), paired=True, clusters=[subjects] * 2)
    assert result.estimator.n_permutations_ == 2**7


def test_too_few_relabellings_warn(rng):
    X, y = rng.normal(size=(40, 2)), np.repeat([0, 1], 20)
    with pytest.warns(ResolutionWarning, match="only 6 relabelling"):
        QUICK.fit(X, y, clusters=np.arange(40) // 10)


def test_duplicates_within_a_group_warn(rng):
    a, b = rng.normal(size=(2, 15, 3))
    with pytest.warns(DuplicateRowsWarning, match="clusters"):
        two_sample_test(a.repeat(3, axis=0), b)


@pytest.mark.parametrize(
    ("design", "message"),
    [
        ({"strata": np.arange(20) // 10}, "No stratum holds more than one group"),
        ({"strata": np.arange(19)}, "one value for each"),
        ({"strata": np.r_[np.nan, np.ones(19)]}, "missing"),
    ],
)
def test_bad_designs(rng, design, message):
    with pytest.raises(ValueError, match=message):
        QUICK.fit(rng.normal(size=(20, 2)), np.repeat([0, 1], 10), **design)


@pytest.mark.parametrize("routing", [False, True])
def test_the_design_passes_through_a_pipeline(rng, routing):
    X, y = reference.pooled(*batches(0)(rng))
    strata = np.concatenate(BATCHES)
    pipeline = Pipeline(
        [("scale", StandardScaler()), ("test", EnergyTwoSampleTest(random_state=0))]
    )
    expected = EnergyTwoSampleTest(random_state=0).fit(StandardScaler().fit_transform(X), y, strata)
    with config_context(enable_metadata_routing=routing):
        pipeline.fit(X, y, **{"strata" if routing else "test__strata": strata})
        result = two_sample_test(X[y == 0], X[y == 1], estimator=pipeline, strata=BATCHES)
    assert pipeline[-1].pvalue_ == result.pvalue == expected.pvalue_ > 0.05


def test_a_searched_pipeline_scores_within_strata(rng):
    X, y = reference.pooled(*batches(0)(rng))
    rows = rng.permutation(55)
    X, y, strata = X[rows], y[rows], np.concatenate(BATCHES)[rows]
    pipeline = Pipeline([("scale", StandardScaler()), ("test", EnergyTwoSampleTest())])
    search = GridSearchCV(pipeline, {"test__n_permutations": [0]}, cv=2, error_score="raise")
    with config_context(enable_metadata_routing=True):
        assert search.fit(X, y, strata=strata).best_score_ < search.fit(X, y).best_score_ - 1


def test_dti(read):
    scans = read("dti.csv.gz").filter(regex="^(case|id|cca_.*)$")
    cases, controls = (scans[scans["case"] == c].drop(columns="case") for c in (1, 0))
    assert two_sample_test(cases, controls, clusters="id", random_state=0).pvalue < 0.001

    def halves(rng):
        chosen = cases["id"].isin(rng.permutation(cases["id"].unique())[:50])
        return cases[chosen], cases[~chosen]

    reference.assert_level(reference.simulate(halves, 100, QUICK, clusters="id"))
