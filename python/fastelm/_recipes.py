"""The settings that `fastelm.fit` starts from. They follow from the data's shape alone."""

from typing import Any

from ._backend.layers import MAX_ROUNDED_INPUTS

_FEW_ROWS = 1024  # these are solved in the dual form, where width costs little
_LEAST_NEURONS, _AMPLE_NEURONS, _MOST_NEURONS = 2048, 4096, 8192


def for_a_table(n_rows: int, n_columns: int, *, classes: bool, weighted: bool) -> dict[str, Any]:
    recipe: dict[str, Any] = {"init": "anchored", "n_refine": 3, "scale": "robust"}
    if n_rows <= _FEW_ROWS:
        return recipe | {"n_neurons": _AMPLE_NEURONS}
    # Boundaries gain more from width than from precision, and real targets may need float64.
    if classes and not weighted and n_columns <= MAX_ROUNDED_INPUTS // 2:
        recipe["precision"] = "int8"
    most = min(max(8 * n_columns, _AMPLE_NEURONS), _MOST_NEURONS)
    width = min(max(n_rows // (4 if classes else 16), _LEAST_NEURONS), most)
    return recipe | {"n_neurons": width // 256 * 256}


def for_images(height: int, width: int, channels: int = 1, *_: int) -> dict[str, Any]:
    """Windows that are half as wide as the map, so that a square image has 3 x 3 of them."""
    side = max(min(height, width), 1)
    filter_size = min(7 if channels == 1 else 5, (side + 2) // 3)  # some 50 to 75 values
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
    }
