"""Type aliases shared by the package."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Flags: TypeAlias = NDArray[np.bool_]
Floats: TypeAlias = NDArray[np.floating[Any]]
Ints: TypeAlias = NDArray[np.integer[Any]]
#: A 2-D NumPy array or a SciPy CSR array.
Matrix: TypeAlias = Any
Seed: TypeAlias = int | np.random.Generator | np.random.RandomState | None
