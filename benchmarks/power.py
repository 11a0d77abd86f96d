"""Rejection rates at level 0.05, beside the peers' on the very same samples."""

import warnings
from functools import partial
from itertools import starmap

import held_out
import numpy as np
import pandas as pd
import peers
import planted
import real_tasks
from common import run
from scenarios import SCENARIOS

from sklearn_skd import SupKernelTwoSampleTest, two_sample_test
from sklearn_skd.exceptions import DuplicateRowsWarning, SerialDependenceWarning

DRAWS = 999
#: These run on the columns as given and on standardised ones, and the higher rate counts.
KERNEL_PEERS = {"Energy": peers.energy, "MMDAgg": peers.mmdagg, "MMD-FUSE": peers.mmdfuse}
#: The names of the peers' columns in real_tasks.csv.
RECORDED = {name: name.lower().replace("-", "") for name in (*KERNEL_PEERS, "Hotelling", "Forest")}
#: These take ten times as long as the others. Outside the real tables, they get --slow runs.
SLOW = ("MMD-FUSE", "Forest")
#: A test is "behind" on a table if its rate is more than this below the energy test's.
BEHIND = 0.1


def _default(x, y, n_resamples, seed):
    test = SupKernelTwoSampleTest(n_permutations=n_resamples)
    return two_sample_test(x, y, estimator=test, random_state=seed).pvalue <= 0.05


def _rate(rejects, samples):
    return float(np.mean([rejects(x, y, DRAWS, seed) for seed, (x, y) in enumerate(samples)]))


def _rates(samples, names, as_given=False, slow_runs=None):
    """Return the rate of the default, and of these peers on one-hot, standardised columns."""
    plain = [peers.one_hot(*pair) for pair in samples] if names else []
    scaled = [peers.standardised(*pair) for pair in plain]
    rates = {"Default": _rate(_default, samples)}
    for name in names:
        runs = slice(slow_runs if name in SLOW else None)
        if name == "Forest":
            rates[name] = peers.forest_rate(scaled[runs])
        elif name == "Hotelling":
            rates[name] = _rate(peers.hotelling, scaled)
        else:
            versions = [scaled, plain] if as_given else [scaled]
            rates[name] = max(_rate(KERNEL_PEERS[name], version[runs]) for version in versions)
    return rates


def _on_table(task, runs, names):
    rng = np.random.default_rng([2, *task.table.encode()])
    return _rates([real_tasks.draw(rng, task) for _ in range(runs)], names)


def _on_tables(tasks, runs, names):
    return pd.DataFrame(starmap(_on_table, ((task, runs, names) for _, task in tasks.iterrows())))


def power_real(arguments):
    """The peers' rates on real_tasks.csv are the recorded ones, unless --recompute is 1."""
    tasks = real_tasks.listed("real")
    rates = _on_tables(tasks, arguments.runs, list(RECORDED) if arguments.recompute else [])
    if not arguments.recompute:
        rates = rates.assign(**{name: tasks[column] for name, column in RECORDED.items()})
    further = real_tasks.listed("further").query("~tuning")
    parts = {
        "70 tables": rates,
        "the 35 of them that set the weights": rates[tasks["tuning"]],
        "the other 35": rates[~tasks["tuning"]],
        "60 further tables": _on_tables(further, arguments.runs // 2, ["Energy", "Hotelling"]),
    }
    for title, part in parts.items():
        means = {name: f"{part[name].mean():.3f}" if name in part else "" for name in rates}
        behind = (part["Energy"] - part["Default"]).round(6) > BEHIND
        yield {"Mean power on": title, **means, "Tables over 0.10 behind energy": behind.sum()}


def power_level(arguments):
    """The default's false alarms on the real tables, with both samples from one class."""
    tasks = real_tasks.listed("real").assign(share=0.0)
    halved = [len(real_tasks.load(task.table, task.group)[0]) // 2 for task in tasks.itertuples()]
    runs = arguments.runs // 2
    rate = _on_tables(tasks.assign(rows=np.minimum(tasks["rows"], halved)), runs, [])["Default"]
    yield {"Tables": len(tasks), "Runs": runs * len(tasks), "False alarms": f"{rate.mean():.3f}"}


def _compare(problems, arguments):
    rows = []
    for name, sampler in problems.items():
        rng = np.random.default_rng([2, *name.encode()])
        samples = [sampler(rng) for _ in range(arguments.runs)]
        rates = _rates(samples, list(RECORDED), as_given=True, slow_runs=arguments.slow)
        rows.append(rates)
        yield {"Problem": name, **rates}
    means = pd.DataFrame(rows).mean()
    yield {"Problem": "**Mean**", **{name: f"**{mean:.3f}**" for name, mean in means.items()}}


def power_scenarios(arguments):
    problems = {name: partial(lambda f, rng: f(rng, 100), f) for name, f in SCENARIOS.items()}
    yield from _compare(problems, arguments)


def power_held_out(arguments):
    problems = held_out.real_problems(arguments.shared / "data") | held_out.UNBALANCED
    yield from _compare(problems, arguments)


def _on_fault(fault, n, seed):
    x, y = planted.draw(fault, n, seed)
    scaled = peers.standardised(*peers.one_hot(x, y))
    rivals = {"Boosting": peers.boosting, "Energy": peers.energy, "Hotelling": peers.hotelling}
    verdicts = {name: rejects(*scaled, 199, seed) for name, rejects in rivals.items()}
    return {"Default": _default(x, y, 199, seed), **verdicts}


def power_planted(arguments):
    for n, runs in [(1000, arguments.runs), (20_000, arguments.runs // 5)]:
        for fault in planted.FAULTS:
            rates = pd.DataFrame(starmap(_on_fault, ((fault, n, s) for s in range(runs)))).mean()
            name = fault.__name__.replace("_", " ")
            yield {"Rows a group": f"{n:,}", "Fault": name, "Runs": runs, **rates}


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
        ((320, 321, 400), 1, partial(_shift, 0.08, 10), partial(_blobs, 0.75)),
        ((2048, 2049, 2560), 4, partial(_shift, 0.032, 10), partial(_blobs, 0.4)),
    ]
    for sizes, fewer, *samplers in switches:
        runs, rates = arguments.runs // fewer, []
        for sampler in samplers:
            jobs = ((sampler, sizes, seed) for seed in range(runs))
            routes, verdicts = zip(*starmap(_nested, jobs), strict=True)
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
    rivals = {
        "Energy": peers.energy,
        "pted": lambda *test: peers.pted(*test, n_landmarks=256) <= 0.05,
    }
    for problem, sampler in problems.items():
        seeds = range(arguments.runs // 4)
        yield {"Change in 32 columns": problem} | {
            name: _rate(rejects, (sampler(np.random.default_rng(s), 100_000) for s in seeds))
            for name, rejects in rivals.items()
        }


if __name__ == "__main__":
    # A mixture's rows come class by class, and real tables have equal rows.
    warnings.simplefilter("ignore", SerialDependenceWarning)
    warnings.simplefilter("ignore", DuplicateRowsWarning)
    tables = power_real, power_level, power_scenarios, power_held_out, power_planted
    run(__doc__, [*tables, power_routes, power_landmarks], runs=100, slow=20, recompute=0)
