"""Two-sample problems that play no part in the default's weights.

They are subsamples of real data at 15 to 40 rows a group, and unbalanced designs.
Each maps a random generator to two samples. Where two real classes are so far apart
that every test rejects, the second sample is a mixture of both.
"""

from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import load_diabetes, load_wine

Sampler = Callable[[np.random.Generator], tuple[np.ndarray, np.ndarray]]


def subsample(first, second, n, m, share, rng):
    """Draw n rows of `first`, and m rows of which `share` come from `second`."""
    changed = round(share * m)
    first, second = rng.permutation(first), rng.permutation(second)
    return first[:n], np.vstack([second[:changed], first[n : n + m - changed]])


def real_problems(folder: Path) -> dict[str, Sampler]:
    read = cache(lambda name: pd.read_csv(folder / name))

    def problem(name, columns, first, second, n, m, share=1.0):
        table = read(name)
        groups = [
            table.query(query).filter(regex=columns).dropna().to_numpy(float)
            for query in (first, second)
        ]
        return partial(subsample, *groups, n, m, share)

    cells, genes = "singlecell_reversion.csv.gz", "^(?!condition|batch|cell)"
    wine, cultivar = load_wine(return_X_y=True)
    patients, progress = load_diabetes(return_X_y=True, scaled=False)
    return {
        "colon": problem(
            "alon_colon.csv.gz", r"^g\d", "tissue == 'tumor'", "tissue != 'tumor'", 15, 15
        ),
        "growth_to_age_12": problem(
            "growth.csv.gz", r"^age_(\d|1[01])(\.\d+)?$", "sex == 'boy'", "sex != 'boy'", 20, 20
        ),
        "phoneme_aa_ao": problem(
            "phoneme.csv.gz", "^f_", "phoneme == 'aa'", "phoneme == 'ao'", 25, 25, 0.6
        ),
        "nox_working_days": problem(
            "poblenou.csv.gz", "^h_", "working_day", "~working_day", 20, 20, 0.7
        ),
        "dti_rcst": problem(
            "dti.csv.gz", "^rcst_[2-5].$", "case == 1 and visit == 1", "case == 0", 30, 30
        ),
        "cells_48h": problem(
            cells, genes, "condition == '48HREV'", "condition == '48HDIFF'", 25, 25
        ),
        "cells_15_against_120": problem(
            cells, genes, "condition == '0H'", "condition == '48HREV'", 120, 15
        ),
        "penguin_sex": problem(
            "penguins.csv", "_mm$|_g$", "sex == 'male'", "sex == 'female'", 20, 20, 0.7
        ),
        "wine_mixture": partial(subsample, wine[cultivar == 1], wine[cultivar == 2], 30, 30, 0.35),
        "diabetes_progress": partial(
            subsample, patients[progress < 140], patients[progress >= 140], 20, 20, 1.0
        ),
    }


def _pair(n, m, d, change, draw="standard_normal"):
    def sampler(rng):
        x, y = (getattr(rng, draw)(size=(size, d)) for size in (n, m))
        return x, change(y, rng)

    return sampler


def _rare_events(rng):
    rates = np.full(60, 0.02)
    return rng.random((400, 60)) < rates, rng.random((8, 60)) < np.r_[0.4, 0.4, rates[2:]]


UNBALANCED: dict[str, Sampler] = {
    "signed_shift_20_300": _pair(300, 20, 40, lambda y, r: y + r.choice([-0.17, 0.17], 40)),
    "narrower_15_200": _pair(200, 15, 10, lambda y, r: 0.82 * y),
    "one_column_12_240": _pair(240, 12, 30, lambda y, r: y + 1.2 * np.eye(30)[7]),
    "skewed_scale_25_250": _pair(250, 25, 6, lambda y, r: 1.35 * y, "standard_exponential"),
    "rare_events_8_400": _rare_events,
}
