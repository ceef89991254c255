"""Hadamard-structured weights, as csrc/math/hadamard.h defines them."""

import numpy as np

from .._types import Array

GROUP_COUNTS = (1, 2, 4, 8, 16, 32)
_DEALT_RUN, _FAMILY_ROWS = 4, 16
_MIN_GROUP_SIZE = 24  # inputs: with fewer, the product costs less than the activation already


def group_count(n_inputs: int) -> int:
    """Return how many groups to deal so many inputs to."""
    return max(count for count in GROUP_COUNTS if count == 1 or n_inputs >= count * _MIN_GROUP_SIZE)


def row_count(n_neurons: int, groups: int) -> int:
    """Return how many rows of weights stand for so many neurons."""
    if groups == 1:
        return n_neurons
    return -(-n_neurons // (groups * _FAMILY_ROWS)) * _FAMILY_ROWS


def written_out(rows: Array, groups: int, neurons: Array) -> Array:
    """Return the weights of some neurons, as (neurons, inputs)."""
    from scipy.linalg import hadamard

    family, place = np.divmod(neurons, groups * _FAMILY_ROWS)
    sibling, row = np.divmod(place, _FAMILY_ROWS)
    group_of_input = np.arange(rows.shape[1]) // _DEALT_RUN % groups
    signs = hadamard(groups, rows.dtype)[:, group_of_input]
    return rows[family * _FAMILY_ROWS + row] * signs[sibling]
