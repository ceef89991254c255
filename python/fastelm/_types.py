"""Names for the kinds of array that move through the pipeline."""

from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]  # in host memory
DeviceArray: TypeAlias = Any  # wherever the backend keeps its arrays
Index: TypeAlias = slice | Array  # a run of rows, or their numbers in rising order
