"""Time the tests side by side with their peers, through two_sample_test and the workflows."""

from functools import partial

import numpy as np
import peers
from common import duration, run, seconds
from threadpoolctl import threadpool_limits

from sklearn_skd import (
    EnergyTwoSampleTest,
    SupKernelTwoSampleTest,
    batch_test,
    compare_features,
    two_sample_test,
)
from sklearn_skd._core.pvalues import cap_for

OURS = {
    "default": SupKernelTwoSampleTest,
    "energy": EnergyTwoSampleTest,
    "from_paper": SupKernelTwoSampleTest.from_paper,
}
PEERS = {
    "MMDAgg": peers.mmdagg,
    "pted": peers.pted,
    "pted, 256 landmarks": partial(peers.pted, n_landmarks=256),
    "textbook": peers.textbook,
}
# Rows a group, columns, permutations, our test, and the peer.
RACES = [
    (50, 10, 999, "default", "MMDAgg"),
    (250, 1003, 5000, "default", "MMDAgg"),
    (2000, 50, 999, "default", "MMDAgg"),
    (100_000, 32, 999, "default", "pted, 256 landmarks"),
    (50, 10, 999, "energy", "pted"),
    *((250, d, 5000, "energy", "pted") for d in (205, 1003, 2001)),
    (2000, 50, 999, "energy", "pted"),
    (100_000, 32, 999, "energy", "pted, 256 landmarks"),
    *((250, d, 5000, "from_paper", "textbook") for d in (205, 1003, 2001)),
]


def _compared(ours, theirs):
    return {
        "Our time": duration(ours),
        "Its time": duration(theirs),
        "Times faster": f"{theirs / ours:.1f}",
    }


def single_tests(arguments):
    for n, d, draws, ours, peer in RACES:
        x, y = np.random.default_rng(0).normal(size=(2, n, d))
        test = OURS[ours](n_permutations=draws, random_state=0)
        times = seconds(
            partial(two_sample_test, x, y, estimator=test), partial(PEERS[peer], x, y, draws)
        )
        yield {
            "Rows, columns, permutations": f"{n:,}+{n:,}, {d}, {draws:,}",
            "Ours": ours,
            "Peer": peer,
            **_compared(*times),
        }


def _small_problems():
    """1,000 problems of 50+50 rows and 10 columns, of which 5% differ."""
    rng, y = np.random.default_rng(0), np.repeat([0, 1], 50)
    return [(rng.normal(size=(100, 10)) + 0.5 * y[:, None] * (i % 20 == 0), y) for i in range(1000)]


def batches(arguments):
    """The loop of pted draws as many permutations as our cap: the same resolution of p.

    It is timed on one problem in twenty, as each takes it the same time.
    """
    rng, tumour = np.random.default_rng(0), np.arange(62) < 40
    genes = rng.lognormal(0.8 * tumour[:, None] * (np.arange(2000) % 20 == 0))
    problems = _small_problems()
    jobs = {
        "compare_features, 62 tissues by 2,000 genes": (
            partial(compare_features, genes, tumour),
            [(column[:, None], tumour) for column in genes.T],
        ),
        "batch_test, 1,000 problems": (partial(batch_test, problems), problems),
    }
    for job, (call, parts) in jobs.items():
        draws = cap_for(len(parts), "fdr_bh")

        def loop(parts=parts, draws=draws):
            return [peers.pted(X[y == 0], X[y == 1], draws) for X, y in parts[::20]]

        calls = [partial(call, estimator=OURS[k](), random_state=0) for k in ("energy", "default")]
        *ours, theirs = seconds(*calls, loop, least=1)
        for name, time in zip(("energy", "default"), ours, strict=True):
            yield {"Job": job, "Ours": name, "Cap": f"{draws:,}", **_compared(time, 20 * theirs)}


def workers(arguments):
    problems = _small_problems()
    for job, part in (("1,000 problems", problems), ("5 problems", problems[1:6])):
        call = partial(batch_test, part, random_state=0)

        def alone(call=call):
            with threadpool_limits(1):
                call()

        one, two = seconds(alone, partial(call, n_jobs=2))
        yield {
            "batch_test": job,
            "One single-threaded worker": duration(one),
            "n_jobs=2": duration(two),
            "Times faster": f"{one / two:.2f}",
        }


def arithmetic(arguments):
    """The rate at which further permutations are done, against one large float32 product."""
    rng = np.random.default_rng(0)
    square = rng.standard_normal((3000, 3000), dtype=np.float32)
    for n in (150, 300):
        x, y = rng.normal(size=(2, n, 50))
        calls = [
            partial(two_sample_test, x, y, estimator=EnergyTwoSampleTest(n_permutations=draws))
            for draws in (0, 50_000)
        ]
        setup, whole, product = seconds(*calls, partial(np.matmul, square, square.copy()))
        peak = 2 * 3000**3 / product / 1e9
        # A quadratic form in a symmetric matrix needs N² operations, not 2 N².
        rate = 50_000 * (2 * n) ** 2 / (whole - setup) / 1e9
        yield {
            "Energy test, rows": f"{n}+{n}",
            "Useful GFLOP/s": round(rate),
            "float32 product, GFLOP/s": round(peak),
            "Share": f"{rate / peak:.0%}",
        }


if __name__ == "__main__":
    run(__doc__, [single_tests, batches, workers, arithmetic])
