"""The kernels under the estimators, for use in other numerical code: arrays in, arrays out.

They are threaded, release the GIL, never write to their inputs, and do not import scikit-learn.
Given a GPU array, they run on the GPU and return the same kind of array.
"""

from ._kernels.algebra import gram, ridge
from ._kernels.images import convolve, orthogonal_filters, sqrt_pool
from ._kernels.projection import project, random_weights

__all__ = [
    "convolve",
    "gram",
    "orthogonal_filters",
    "project",
    "random_weights",
    "ridge",
    "sqrt_pool",
]
