"""Set the default's weights, on the scenarios and the even rows of both lists of real tables."""

import numpy as np
import peers
import real_tasks
from common import run
from scenarios import SCENARIOS
from scipy.optimize import minimize
from scipy.special import expit, softmax

from sklearn_skd import SupKernelTwoSampleTest, default_families

DRAWS = 199
# The draws on either side of the null's 95% point, counted from the largest.
EDGE = slice(7, 12)
# The steepness, per unit of evidence, of the smooth step that stands in for a rejection.
STEEPNESS = 3
# The scenarios' share of the mean power. Real tables have the rest.
SIMULATED = 0.25
# A point of power behind the standardised energy test, on a real table, counts this much more.
REGRET = 4
# A slight pull towards equal weights, so that no kind of change is given up.
PULL = 0.003


# None of the problems has pairs.
FAMILIES = [family for family in default_families() if not family.matched_only]


def _evidence(x, y, seed):
    """Return each family's 1 / p, as (1 + draws, families), and the energy test's verdict."""
    X, labels = np.vstack([x, y]), np.repeat([0, 1], [len(x), len(y)])
    logs = []
    for family in FAMILIES:  # at one seed, they all get the same draws
        test = SupKernelTwoSampleTest(family, n_permutations=DRAWS, random_state=seed)
        test.fit(X, labels)
        logs.append([test.statistic_, *test.null_distribution_])
    rival = peers.energy(*peers.standardised(x, y), DRAWS, seed)
    return np.exp(np.minimum(np.array(logs, np.float32).T, 50)), rival


def _smooth_power(evidence, weights):
    joined = evidence @ weights.astype(np.float32)
    edge = np.log(-np.sort(-joined[..., 1:])[..., EDGE]).mean(axis=-1, dtype=float)
    return expit(STEEPNESS * (np.log(joined[..., 0]) - edge)).mean(axis=-1)


def weights(arguments):
    rng, tasks = np.random.default_rng(1), []
    for name in ("real", "further"):
        tasks += real_tasks.listed(name).query("tuning").itertuples()
    runs = range(arguments.runs)
    found = [[_evidence(*peers.one_hot(*real_tasks.draw(rng, t)), r) for r in runs] for t in tasks]
    found += [[_evidence(*sampler(rng, 100), r) for r in runs] for sampler in SCENARIOS.values()]
    evidence, rival = (np.array([[one[i] for one in own] for own in found]) for i in (0, 1))

    def loss(logs):
        power = _smooth_power(evidence, softmax(logs))
        real, simulated = np.split(power, [len(tasks)])
        real = real - REGRET * np.maximum(rival[: len(tasks)].mean(axis=1) - real, 0)
        mean = (1 - SIMULATED) * real.mean() + SIMULATED * simulated.mean()
        return -100 * (mean + PULL * np.log(softmax(logs)).mean())

    families = FAMILIES
    options = {"eps": 0.01, "maxiter": 30}
    fitted = softmax(minimize(loss, np.zeros(len(families)), method="L-BFGS-B", options=options).x)
    for family, weight in zip(families, fitted, strict=True):
        view = getattr(family.view, "title", "rows")
        yield {"Family": f"{family.metric} on {view}", "Fitted": f"{weight:.3f}"} | {
            "In use": f"{family.weight:.3f}"
        }


if __name__ == "__main__":
    run(__doc__, [weights], runs=40)
