"""The supremum kernel distance test (SKD) of Cárcamo, Cuevas and Rodríguez."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from functools import cache
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from sklearn_skd._core.pvalues import Budget
from sklearn_skd._core.run import Recipe
from sklearn_skd._estimators.base import KernelTest
from sklearn_skd._estimators.docstrings import TEST_ATTRIBUTES, TEST_PARAMETERS, fill
from sklearn_skd._parameters import check_count, check_option, check_positive
from sklearn_skd._typing import Seed
from sklearn_skd.kernels import KernelFamily, default_families
from sklearn_skd.kernels._catalogue import look_up
from sklearn_skd.kernels._family import Grid
from sklearn_skd.kernels._grids import LAST_STEP


@fill(parameters=TEST_PARAMETERS, attributes=TEST_ATTRIBUTES)
class SupKernelTwoSampleTest(KernelTest):
    """Test for any difference between distributions, over a whole family of kernels.

    Parameters
    ----------
    kernel : str, KernelFamily or list of them, default="auto"
        "auto" is :func:`default_families`. A name stands for ``KernelFamily(name)``, and a
        list for one supremum over its union. With "precomputed", X has shape
        (n_samples, n_samples) or (n_samples, n_samples, n_kernels).
    gammas : array-like, default=None
        The grid of the families that set none, and of the default's Gaussian on the
        rows as given. It is the paper's λ. None spans the data's own scales.
    n_gammas : int, default=None
        How many values to spread over that automatic range. Names get 8 otherwise.
    smoothing : float, default=0.0
        The paper's mollifier, for Gaussian kernels on the rows as given: this times
        ``‖x‖² + ‖y‖²`` is added to the squared distance.
    calibrate : bool, default=True
        True puts every kernel on one null scale first. False takes the paper's plug-in
        supremum, equation (12), and needs kernels of one unit.
    {parameters}

    Attributes
    ----------
    statistic_ : float
        If calibrated, the log of the sum over the kernels of weight / tail probability.
        Otherwise the largest plug-in distance d.
    {attributes}

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(200, 10))
    >>> X[100:] *= 1.3
    >>> test = SupKernelTwoSampleTest(random_state=0).fit(X, np.repeat([0, 1], 100))
    >>> test.pvalue_, test.best_kernel_.description
    (0.0001, 'spread, or dependence between columns')
    """

    def __init__(
        self,
        kernel: Any = "auto",
        *,
        gammas: ArrayLike | None = None,
        n_gammas: int | None = None,
        smoothing: float = 0.0,
        calibrate: bool = True,
        n_permutations: int | str = "auto",
        method: str = "permutation",
        approximation: str | None = "auto",
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: int = 0,
    ) -> None:
        super().__init__(n_permutations, method, approximation, n_jobs, random_state, verbose)
        self.kernel = kernel
        self.gammas = gammas
        self.n_gammas = n_gammas
        self.smoothing = smoothing
        self.calibrate = calibrate

    @classmethod
    def from_paper(cls, **overrides: Any) -> Self:
        """Return the test of the paper's section 4.

        Its grid is absolute, so the result depends on the data's unit and origin.

        Parameters
        ----------
        **overrides
            Parameters to change.

        Returns
        -------
        test : SupKernelTwoSampleTest
            Mollified Gaussian kernels at 11 values of gamma from 1e-4 to 0.1, the plug-in
            supremum, and 5,000 permutations.
        """
        recipe: dict[str, Any] = {
            "kernel": "rbf",
            "gammas": None
            if overrides.get("n_gammas")
            else tuple(np.logspace(-4, -1, 11).tolist()),
            "smoothing": 0.1,
            "calibrate": False,
            "n_permutations": 5000,
        }
        return cls(**recipe | overrides)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the parameters. Those of the i-th family are ``kernel__i__name``.

        That holds for a list of families, and for the default's. Setting one of those turns
        ``kernel`` into a list.

        Parameters
        ----------
        deep : bool, default=True
            Whether to include the families' parameters.

        Returns
        -------
        params : dict
        """
        params: dict[str, Any] = super().get_params(deep)
        if deep:
            for index, family in enumerate(self._listed_families()):
                params[f"kernel__{index}"] = family
                if isinstance(family, KernelFamily):
                    params |= {f"kernel__{index}__{k}": v for k, v in family.get_params().items()}
        return params

    def set_params(self, **params: Any) -> Self:
        """Set parameters, also those of a family inside a list.

        Parameters
        ----------
        **params
            As named by ``get_params``.

        Returns
        -------
        self : object
        """
        paths = {key: key.split("__", 2) for key in params if key.startswith("kernel__")}
        listed = {key: path for key, path in paths.items() if path[1].isdigit()}
        super().set_params(**{key: value for key, value in params.items() if key not in listed})
        for key, (_, index, *name) in sorted(listed.items()):
            if key not in self.get_params():
                raise ValueError(f"Invalid parameter {key!r} for kernel={self.kernel!r}.")
            self.kernel = families = self._listed_families()
            if name:
                families[int(index)].set_params(**{name[0]: params[key]})
            else:
                families[int(index)] = params[key]
        return self

    def _listed_families(self) -> list[Any]:
        if self._is_default():
            return default_families()
        return list(self.kernel) if isinstance(self.kernel, list | tuple) else []

    def _is_precomputed(self) -> bool:
        return isinstance(self.kernel, str) and self.kernel == "precomputed"

    def _is_default(self) -> bool:
        return isinstance(self.kernel, str) and self.kernel == "auto"

    def _recipe(self, budget: Budget) -> Recipe:
        check_option("calibrate", self.calibrate, (True, False))
        untouched = self.gammas is None and self.n_gammas is None and self.smoothing == 0
        if self._is_default() and untouched:
            return Recipe(_default_grids(), budget, bool(self.calibrate))
        return Recipe([f.expand() for f in self._families()], budget, bool(self.calibrate))

    def _families(self) -> list[KernelFamily]:
        grid, smoothing = self._grid(), check_positive("smoothing", self.smoothing, zero=True)
        families, open_grids = self._chosen_families()
        gaussian = [i for i, f in enumerate(families) if f.metric == "rbf" and f.view is None]
        for name, extra, targets in (
            ("gammas and n_gammas set", grid, open_grids),
            ("smoothing sets", {"smoothing": [smoothing]} if smoothing else {}, gaussian),
        ):
            if extra and not targets:
                raise ValueError(
                    f"{name} a parameter that kernel={self.kernel!r} does not have, or fixes "
                    "itself. Leave it at its default."
                )
            for index in targets if extra else ():
                families[index] = _with_grid(families[index], extra)
        return families

    def _chosen_families(self) -> tuple[list[KernelFamily], list[int]]:
        """Return the families that ``kernel`` names, and those whose gamma is left open."""
        if self._is_precomputed():
            grid = {"index": range(self._n_matrices), "n_matrices": [self._n_matrices]}
            return [KernelFamily("precomputed", grid)], []
        if self._is_default():
            return default_families(), [0]
        items = self.kernel if isinstance(self.kernel, list | tuple) else [self.kernel]
        families = [f if isinstance(f, KernelFamily) else KernelFamily(f) for f in items]
        if not families or any(family.metric in ("precomputed", "auto") for family in families):
            raise ValueError(
                "A list of kernels needs at least one, and cannot hold 'precomputed' or 'auto'. "
                "To extend the default, use [*default_families(), ...]."
            )
        needed = "step" if self.gammas is None else "gamma"
        open_grids = [
            index
            for index, family in enumerate(families)
            if needed in (look_up(family.metric).parameters or ())
            and isinstance(family.param_grid or {}, Mapping)
            and not {"gamma", "step"} & set(family.param_grid or {})
        ]
        # A list that starts as the default's takes a grid where the default does.
        first, default = families[0], default_families()[0]
        like_default = all(
            getattr(first, name) == getattr(default, name) for name in ("metric", "view")
        ) and "step" in (first.param_grid or {})
        return families, open_grids or [0] * like_default

    def _grid(self) -> dict[str, Any]:
        if self.gammas is not None and self.n_gammas is not None:
            raise ValueError("Give either gammas (the values) or n_gammas (how many), not both.")
        if self.gammas is not None:
            values = np.ravel(self.gammas).tolist()
            if not values:
                raise ValueError("gammas is empty. Give at least one value, or None.")
            return {"gamma": [check_positive("Each of gammas", value) for value in values]}
        if self.n_gammas is None:
            return {}
        check_count("n_gammas", self.n_gammas, 1)
        if self.n_gammas == 1:
            return {"step": [LAST_STEP / 2]}
        return {"step": np.linspace(0, LAST_STEP, self.n_gammas).tolist()}


@cache
def _default_grids() -> tuple[Grid, ...]:
    return tuple(family.expand() for family in default_families())


def _with_grid(family: KernelFamily, extra: dict[str, Any]) -> KernelFamily:
    """Return a copy of the family with these entries in its grid."""
    family = copy.copy(family)
    given = family.param_grid or {}
    replaced = ("step",) if "gamma" in extra else ()
    family.param_grid = [
        {name: values for name, values in grid.items() if name not in replaced} | extra
        for grid in ([given] if isinstance(given, Mapping) else given)
    ]
    return family
