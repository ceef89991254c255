"""Names for the kinds of array that move through the pipeline."""

from typing import Any, TypeAlias

import numpy as np

# Not NDArray, which from NumPy 2.5 hides its class from the checks of a loaded model.
Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]  # in host memory
DeviceArray: TypeAlias = Any  # wherever the backend keeps its arrays
Index: TypeAlias = slice | Array  # a run of rows, or their numbers in rising order
