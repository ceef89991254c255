"""The settings that `fastelm.fit` starts from, given the data's shape and the caller's own."""

import math
from typing import Any

from ._input import parameters
from ._solvers import precision

_FEW_ROWS = 1024  # these are solved in the dual form, where width costs little
# On the tables of docs/accuracy.md, error falls with width up to these, and time with its square.
_LEAST_NEURONS, _AMPLE_NEURONS, _MOST_NEURONS = 2048, 4096, 8192


def for_a_table(
    shape: tuple[int, ...], given: dict[str, Any], *, classes: bool, weighted: bool
) -> dict[str, Any]:
    n_rows, n_columns = shape[0], math.prod(shape[1:])
    # Refining redraws the neurons, so it is not done to a kind that the caller chose.
    rounds = 3 if given.get("init", "anchored") == "anchored" else 0
    recipe: dict[str, Any] = {"init": "anchored", "n_refine": rounds, "scale": "robust"}
    recipe["reorder_columns"] = True
    recipe |= {"direct_links": "auto", "extrapolation": "bounded", "keep_statistics": "approximate"}
    if n_rows <= _FEW_ROWS:
        return recipe | {"n_neurons": _AMPLE_NEURONS}
    most = min(max(8 * n_columns, _AMPLE_NEURONS), _MOST_NEURONS)
    width = min(max(n_rows // (4 if classes else 16), _LEAST_NEURONS), most)
    return recipe | {
        "n_neurons": width // 256 * 256,  # whole panels of the Gram matrix
        "precision": precision.for_recipe(n_columns, classes=classes, weighted=weighted),
    }


def for_images(shape: tuple[int, ...], given: dict[str, Any]) -> dict[str, Any]:
    """Windows that are half as wide as the map, so that a square image has 3 x 3 of them."""
    side, grey = max(min(shape[1:3]), 1), math.prod(shape[3:]) == 1
    filter_size = min(7 if grey else 5, (side + 2) // 3)  # some 50 to 75 values
    filter_size = parameters.count("filter_size", given.get("filter_size", filter_size))
    map_side = side - filter_size + 1
    stride = max(round(map_side / 4), 1)
    return {
        "n_filters": "auto",
        "filter_size": filter_size,
        "pool_size": max(map_side - 2 * stride, 1),
        "pool_stride": stride,
        "filters": "patches",
        "pooling": "rectified",
        "augment": "auto",
        "keep_statistics": "approximate",
    }
