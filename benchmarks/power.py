"""Rejection rates at level 0.05, beside the peers' on the very same simulated data."""

import runpy
from functools import partial

import held_out
import numpy as np
import pandas as pd
import peers
from common import run
from joblib import Parallel, delayed

from sklearn_skd import (
    EnergyTwoSampleTest,
    MedianKernelTwoSampleTest,
    SupKernelTwoSampleTest,
    estimate_power,
    two_sample_test,
)

OURS = {
    "Default": SupKernelTwoSampleTest,
    "GKD": MedianKernelTwoSampleTest,
    "Energy": EnergyTwoSampleTest,
}
PEERS = {"MMDAgg": peers.mmdagg, "MMD-FUSE": peers.mmdfuse}
RIVALS = ["GKD", "Energy", *PEERS]
DRAWS = 999


class Replay:
    """A sampler that also remembers how each of its runs was seeded."""

    def __init__(self, sampler):
        self.sampler, self.states = sampler, []

    def __call__(self, rng, n):
        self.states.append(rng.bit_generator.state)
        return self.sampler(rng, n)

    def again(self, n):
        rng = np.random.default_rng()
        for state in self.states:
            rng.bit_generator.state = state
            yield [np.asarray(sample, float) for sample in self.sampler(rng, n)]


def _rates(sampler, n, runs, ours=OURS, others=PEERS):
    rates = {}
    for name, make in ours.items():
        replay = Replay(sampler)
        table = estimate_power(make(n_permutations=DRAWS), replay, n, n_runs=runs, random_state=0)
        rates[name] = float(table["power"][0])
    for name, rejects in others.items():
        answers = [rejects(x, y, DRAWS, seed) for seed, (x, y) in enumerate(replay.again(n))]
        rates[name] = float(np.mean(answers))
    return rates


def _compare(problems, runs, published=None):
    tasks = (delayed(_rates)(sampler, 100, runs) for sampler in problems.values())
    rows = []
    for name, rates in zip(problems, Parallel(-1, return_as="generator")(tasks), strict=True):
        rates["Lead"] = rates["Default"] - max(rates[rival] for rival in RIVALS)
        if published is not None:
            rates["Lead over published"] = rates["Default"] - published[name]
        rows.append(rates)
        yield {"Problem": name, **rates}
    means = pd.DataFrame(rows).mean()
    yield {"Problem": "**Mean**", **{name: f"**{mean:.3f}**" for name, mean in means.items()}}


def _scenarios(arguments):
    return runpy.run_path(arguments.shared / "scenarios.py")["SCENARIOS"]


def power_scenarios(arguments):
    published = pd.read_csv(arguments.shared / "scenarios_peers.csv", index_col=0)
    best = published[["gkd", "energy", "mmdfuse", "mmdagg"]].max(axis=1)
    yield from _compare(_scenarios(arguments), arguments.runs, best)


def power_held_out(arguments):
    problems = held_out.real_problems(arguments.shared / "data") | held_out.UNBALANCED
    sized = {name: partial(lambda draw, rng, n: draw(rng), p) for name, p in problems.items()}
    yield from _compare(sized, arguments.runs)


def _shift(size, d, rng, n):
    return rng.normal(size=(n, d)), rng.normal(size, size=(n, d))


def _blobs(rho, rng, n):
    """Nine round blobs on a grid, against nine that are slightly tilted."""
    noise = rng.normal(size=(2, n, 2))
    noise[1] = np.sqrt(1 - rho) * noise[1] + np.sqrt(rho) * rng.normal(size=(n, 1))
    return tuple(10 * rng.integers(3, size=noise.shape) + noise)


def _nested(sampler, sizes, seed):
    """Test ever more rows of one draw. Return each size's route and verdict."""
    x, y = sampler(np.random.default_rng(seed), max(sizes))
    test = SupKernelTwoSampleTest(n_permutations=199, random_state=seed)
    results = [two_sample_test(x[:n], y[:n], estimator=test) for n in sizes]
    return [r.estimator.approximation_ for r in results], [r.pvalue <= 0.05 for r in results]


def power_routes(arguments):
    """The last size before each of "auto"'s switches, one just after, and a larger one."""
    switches = [
        ((600, 601, 750), 1, partial(_shift, 0.06, 10), partial(_blobs, 0.6)),
        ((8192, 8320, 10_240), 5, partial(_shift, 0.016, 10), partial(_blobs, 0.19)),
    ]
    for sizes, fewer, *samplers in switches:
        runs, rates = arguments.runs // fewer, []
        for sampler in samplers:
            tasks = (delayed(_nested)(sampler, sizes, seed) for seed in range(runs))
            routes, verdicts = zip(*Parallel(-1)(tasks), strict=True)
            rates.append(np.mean(verdicts, axis=0))
        for n, route, shift, blobs in zip(sizes, routes[0], *rates, strict=True):
            yield {
                "Rows a group": f"{n:,}",
                "Route": route or "all pairs",
                "Runs": runs,
                "Mean shift": shift,
                "Blobs": blobs,
            }


def _scaled(factor, d, rng, n):
    return rng.normal(size=(n, d)), rng.normal(0, factor, size=(n, d))


def power_landmarks(arguments):
    """The energy test against pted with 256 landmarks, at 100,000 rows a group."""
    problems = {"Mean shift": partial(_shift, 0.003, 32), "Spread": partial(_scaled, 1.004, 32)}
    rival = {"pted": lambda *test: peers.pted(*test, n_landmarks=256) <= 0.05}
    rates = partial(_rates, n=100_000, runs=arguments.runs // 16, others=rival)
    tasks = (delayed(rates)(p, ours={"Energy": EnergyTwoSampleTest}) for p in problems.values())
    for name, row in zip(problems, Parallel(-1)(tasks), strict=True):
        yield {"Change in 32 columns": name, **row}


if __name__ == "__main__":
    run(__doc__, [power_scenarios, power_held_out, power_routes, power_landmarks], runs=400)
