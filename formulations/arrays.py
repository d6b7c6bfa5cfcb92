"""Type names for the arrays that pass between modules."""

from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = np.ndarray[Any, Any]
# A dense array or a scipy.sparse CSR matrix.
Matrix: TypeAlias = Any
