"""Hadamard-structured weights, as csrc/math/hadamard.h defines them."""

import numpy as np

from .._types import Array

GROUP_COUNTS = (1, 2, 4, 8, 16, 32)
# Saved models depend on these two sizes, which repeat those of the header.
_DEALT_RUN = 4  # consecutive inputs that go to one group: a word of the widest dot product
_FAMILY_ROWS = 16  # rows of weights in a family: a register of the widest sums
_MIN_GROUP_SIZE = 24  # inputs: with fewer, the product costs less than the activation already


def group_count(n_inputs: int) -> int:
    """Return the number of groups that `n_inputs` inputs are divided into."""
    return max(count for count in GROUP_COUNTS if count == 1 or n_inputs >= count * _MIN_GROUP_SIZE)


def row_count(n_neurons: int, groups: int) -> int:
    """Return the number of rows of weights that stand for `n_neurons` neurons."""
    if groups == 1:
        return n_neurons
    neurons_per_family = groups * _FAMILY_ROWS
    n_families = -(-n_neurons // neurons_per_family)
    return n_families * _FAMILY_ROWS


def written_out(rows: Array, groups: int, neurons: Array) -> Array:
    """Expand the shared `rows` into the weights of `neurons`. Return them as (neurons, inputs)."""
    from scipy.linalg import hadamard

    family, place = np.divmod(neurons, groups * _FAMILY_ROWS)
    sibling, row = np.divmod(place, _FAMILY_ROWS)
    group_of_input = np.arange(rows.shape[1]) // _DEALT_RUN % groups
    signs = hadamard(groups, rows.dtype)[:, group_of_input]
    return rows[family * _FAMILY_ROWS + row] * signs[sibling]
