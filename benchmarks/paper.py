"""Redo section 4 of the paper: four models, ten dimensions, 250 rows a group, level 0.05.

Each finished cell is kept under benchmarks/results, so an interrupted study resumes.
"""

import argparse
from functools import partial
from itertools import product

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from common import RESULTS, ROOT, markdown
from joblib import Memory, Parallel, delayed
from tqdm import tqdm

from sklearn_skd import (
    EnergyTwoSampleTest,
    FunctionalEmbedding,
    MedianKernelTwoSampleTest,
    SupKernelTwoSampleTest,
    datasets,
    two_sample_test,
)
from sklearn_skd.plot import PowerDisplay

DIMENSIONS = (205, 405, 603, 803, 1003, 1203, 1401, 1601, 1801, 2001)
TESTS = {
    "SKD": SupKernelTwoSampleTest.from_paper,
    "GKD": MedianKernelTwoSampleTest,
    "ET": EnergyTwoSampleTest,
}
SETTINGS = {
    **{f"1.1, μ = {v}": partial(datasets.make_shifted_noise, shift=v) for v in (0, 0.01, 0.02)},
    **{f"1.2, μ = {v}": partial(datasets.make_shifted_curves, shift=v) for v in (0, 0.05, 0.2)},
    **{
        f"2.1, σ² = 10^{v}": partial(datasets.make_scaled_noise, variance=10**v)
        for v in (0.01, 0.02)
    },
    **{
        f"2.2, ρ = {v}": partial(datasets.make_equicorrelated, correlation=v)
        for v in (0.05, 0.075, 0.1)
    },
}
OUTPUT = ROOT / "benchmarks" / "results"


def rejection_rates(setting, dimension, runs, permutations):
    """All three tests see the same samples."""
    rejections = dict.fromkeys(TESTS, 0)
    for run in range(runs):
        rng = np.random.default_rng([list(SETTINGS).index(setting), dimension, run])
        samples = SETTINGS[setting](rng, 250, n_features=dimension)
        if setting.startswith("1.2"):
            samples = [FunctionalEmbedding().fit_transform(sample) for sample in samples]
        for name, make in TESTS.items():
            test = make(n_permutations=permutations, random_state=run)
            rejections[name] += two_sample_test(*samples, estimator=test).pvalue <= 0.05
    return [
        {"Model": setting, "d": dimension, "test": name, "power": count / runs}
        for name, count in rejections.items()
    ]


def draw(rates):
    figure, axes = plt.subplots(4, 3, figsize=(10, 11), sharex=True, layout="constrained")
    places = [0, 1, 2, 3, 4, 5, 6, 7, 9, 10, 11]
    for setting, ax in zip(SETTINGS, axes.flat[places], strict=True):
        tables = {
            name: {"sample_size": part["d"], "power": part["power"]}
            for name, part in rates[rates["Model"] == setting].groupby("test", sort=False)
        }
        PowerDisplay(tables).plot(ax)
        ax.set(title=f"Model {setting}", xlabel="Dimension" if ax in axes[-1] else "")
        ax.get_legend().remove()
    axes[2, 2].legend(*axes[0, 0].get_legend_handles_labels(), loc="center", frameon=False)
    axes[2, 2].set_axis_off()
    return figure


def summarise(rates):
    """Each test's mean over the dimensions, then its rates at the first and the last."""
    for setting, part in rates.groupby("Model", sort=False):
        by_test = {name: part[part["test"] == name]["power"] for name in TESTS}
        yield {"Model": setting} | {
            name: f"{power.mean():.3f} ({power.iloc[0]:.2f} to {power.iloc[-1]:.2f})"
            for name, power in by_test.items()
        }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="10 runs in two dimensions")
    parser.add_argument("--permutations", type=int, default=199, help="the paper has 5000")
    parser.add_argument("--save", action="store_true", help="rewrite the manual's table")
    arguments = parser.parse_args()
    runs, dimensions = (10, DIMENSIONS[:5:4]) if arguments.quick else (200, DIMENSIONS)
    cell = delayed(Memory(OUTPUT, verbose=0).cache(rejection_rates))
    cells = [cell(*key, runs, arguments.permutations) for key in product(SETTINGS, dimensions)]
    finished = tqdm(Parallel(-1, return_as="generator")(cells), total=len(cells), desc="Cells")
    rates = pd.DataFrame([row for rows in finished for row in rows])
    folder, table = RESULTS if arguments.save else OUTPUT, "\n".join(markdown(summarise(rates)))
    (folder / "paper.md").write_text(table + "\n", encoding="utf-8")
    draw(rates).savefig(OUTPUT / "paper.png", dpi=90)
    print(table, f"The figure is {OUTPUT / 'paper.png'}", sep="\n")


if __name__ == "__main__":
    main()
