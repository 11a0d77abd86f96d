"""The parts of the tests' docstrings that all three share."""

import inspect
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T", bound=Callable[..., object])

TEST_PARAMETERS = """\
n_permutations : int or "auto", default="auto"
    An int draws that many. "auto" stops once the p-value is known to about 10%, after
    9,999 at most. If there are no more distinct relabellings than that, each is used
    once. 0 draws none, and ``pvalue_`` is NaN.
method : {"permutation", "asymptotic"}, default="permutation"
    "asymptotic" simulates the null limit law (Theorem 2), which needs large groups.
approximation : {"auto", None, "bundles", "landmarks"}, default="auto"
    None compares all pairs and permutes single rows. "bundles" (or "bins") draws from a few
    labellings of each bundle of rows. "landmarks" compares rows with 256 landmarks only.
    "auto" moves to bundles above 640 rows or clusters, and to landmarks above 4,096 rows.
    No route drops a row, or changes the level.
n_jobs : int, default=None
    The joblib workers that share the permutations. The result does not depend on it.
random_state : int, Generator or RandomState, default=None
    Fixes the result. NumPy's global state is never used.
verbose : int, default=0
    Above 0, show a progress bar."""

TEST_ATTRIBUTES = """\
pvalue_ : float
    In (0, 1]. After one of scikit-learn's searches it is multiplied by ``n_candidates_``.
    Behind a step of a ``Pipeline`` that used the labels, reading it raises.
n_candidates_ : int
    Among how many candidates a search chose this test; 1 without a search.
pvalue_note_ : str or None
    What was done to the p-value on that account, or why there is none.
distance_ : float
    The effect size: the largest bias-corrected kernel distance, over kernels and pairs
    of groups, under the design. The default test has its own scale, from 0 to 1 and free
    of the columns' units, on which a shift by one standard deviation is 0.38.
null_distribution_ : ndarray of shape (n_permutations,)
    The resampled statistics: exact near ``statistic_``, and elsewhere to about a
    thousandth of their standard deviation.
n_permutations_ : int
    How many were used.
best_kernel_ : Kernel
    The kernel with the most evidence. Its ``repr`` says what it looks at.
kernel_results_ : dict of sequences
    One row per kernel, ready for a data frame: "name", "description", "family",
    "params", "median_gamma", "distance", "statistic" and "pvalue_adjusted".
is_characteristic_ : bool or None
    Whether some kernel can see every difference. None if unknown.
approximation_ : {None, "bundles", "landmarks"}
    The route taken.
n_samples_used_ : int
    The rows that were compared: all but those in a stratum of one group, and the gaps of a
    series.
result_ : object
    All of the above in one record. Its ``comparison`` has the ``design`` in words, whether the
    p-value is ``approximate``, and the ``strata_not_compared`` and ``groups_not_compared``.
classes_, group_sizes_ : ndarray of shape (n_classes,)
    The groups, and their numbers of rows.
seed_ : int
    The ``random_state`` that repeats this fit.
n_features_in_ : int
    The number of columns.
feature_names_in_ : ndarray of shape (n_features,)
    Their names, if X had any.
encoder_ : TableEncoder
    What turned X into numbers, if it was a data frame or held text."""


def fill(**parts: str) -> Callable[[T], T]:
    """Replace each ``{name}`` line of a docstring with a shared part."""

    def decorate(target: T) -> T:
        text = inspect.cleandoc(target.__doc__ or "")
        for name, part in parts.items():
            text = text.replace("{" + name + "}", part)
        target.__doc__ = text
        return target

    return decorate
