"""False alarms inside scikit-learn's searches, and with gaps in one group's curves."""

import numpy as np
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from sklearn_skd import FunctionalEmbedding, SupKernelTwoSampleTest, two_sample_test

ALPHA, RUNS, N = 0.05, 200, 60
TIMES = np.linspace(0, 1, 30)
LAWS = {
    "Brownian": lambda rng: rng.normal(size=(2, N, 30)).cumsum(axis=2) / 30**0.5 + 2 * TIMES,
    "Skewed": lambda rng: np.exp(rng.normal(size=(2, N, 30)).cumsum(axis=2) / 30**0.5),
    "Noisy lines": lambda rng: (
        rng.normal(size=(2, N, 1))
        + rng.normal(2, 0.5, (2, N, 1)) * TIMES
        + rng.normal(0, 0.3, (2, N, 30))
    ),
}
GAPS = {
    "none": lambda rng: np.zeros((N, 30), bool),
    "30% drop out halfway": lambda rng: (rng.random((N, 1)) < 0.3) & (TIMES > 0.5),
    "40% of visits missed": lambda rng: rng.random((N, 30)) < 0.4,
}


def search_rejects(run):
    """Return whether noise is rejected: by ``pvalue_``, and if the search were not paid for."""
    X, y = np.random.default_rng(run).normal(size=(N, 5)), np.arange(N) % 2
    test = SupKernelTwoSampleTest(n_permutations=399, random_state=run)
    grid = {"kernel": ["linear", "rbf", "spread", "columns"]}
    best = GridSearchCV(test, grid, cv=3).fit(X, y).best_estimator_
    return best.pvalue_ <= ALPHA, best.fit(X, y).pvalue_ <= ALPHA


def curves_reject(law, gaps, fill, shift, run):
    rng = np.random.default_rng(run)
    first, second = law(rng)
    second = np.where(gaps(rng), np.nan, second + shift * first.std(axis=0))
    test = make_pipeline(FunctionalEmbedding(fill=fill), SupKernelTwoSampleTest(n_permutations=99))
    return two_sample_test(first, second, estimator=test, random_state=run).pvalue <= ALPHA


if __name__ == "__main__":
    paid, unpaid = np.mean([search_rejects(run) for run in range(RUNS)], axis=0)
    print(f"False alarms after GridSearchCV: {paid:.3f}; unpaid for: {unpaid:.3f}\n")
    print("| Curves | Gaps in one group | False alarms | With straight lines | Power |")
    print("|---|---|---|---|---|")
    for name, law in LAWS.items():
        for pattern, gaps in GAPS.items():
            rates = (
                np.mean([curves_reject(law, gaps, fill, shift, run) for run in range(RUNS)])
                for fill, shift in (("model", 0), ("interpolate", 0), ("model", 0.4))
            )
            print(f"| {name} | {pattern} |", *(f"{rate:.3f} |" for rate in rates), flush=True)
