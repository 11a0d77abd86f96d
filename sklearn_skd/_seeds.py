"""One integer decides every random choice of a fit."""

from numbers import Integral

import numpy as np

from sklearn_skd._typing import Ints, Seed

# Independent streams under one seed.
RELABELLINGS, BUNDLES, LANDMARKS, SPLIT, TASKS = range(5)


def draw_seed(random_state: Seed) -> int:
    """Reduce ``random_state`` to an integer, leaving NumPy's global state alone."""
    if isinstance(random_state, Integral) and random_state >= 0:
        return int(random_state)
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31 - 1))
    if random_state is None or isinstance(random_state, np.random.Generator):
        return int(np.random.default_rng(random_state).integers(2**53))
    raise ValueError(
        "random_state must be None, an integer >= 0, a Generator or a RandomState; "
        f"got {random_state!r}."
    )


def stream(seed: int, *key: int) -> np.random.Generator:
    """Return the generator that ``key`` names under ``seed``."""
    return np.random.Generator(np.random.PCG64(np.random.SeedSequence(seed, spawn_key=key)))


def random_words(start: int, size: int, width: int, seed: int) -> Ints:
    """Return rows ``start`` to ``start + size`` of an endless matrix of 64-bit random words.

    Each draw reads its own row, so the draws do not depend on how they are cut into batches.
    """
    source = stream(seed, RELABELLINGS).bit_generator
    source.advance(start * width)  # type: ignore[attr-defined]
    return np.asarray(source.random_raw((size, width)))


def task_seed(seed: int, *key: int) -> int:
    """Return the seed of one problem among many."""
    return int(stream(seed, TASKS, *key).integers(2**32))
