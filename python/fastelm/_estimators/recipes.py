"""The estimator and settings that `fastelm.fit` starts from, by the data and the caller's own."""

import warnings
from typing import Any

import numpy as np

from .._input.series import column_names, holds_frames, is_ragged
from .._input.source import Source, is_dask
from .._input.tables.frames import is_frame, is_records
from .._input.text import is_text
from .._settings import parameters
from .._solvers import precision
from .cascade import CascadeELMClassifier, CascadeELMRegressor
from .elm import ELMClassifier, ELMRegressor
from .lrf import LRFELMClassifier, LRFELMRegressor
from .series import SeriesELMClassifier, SeriesELMRegressor

ESTIMATORS: dict[str, dict[str, Any]] = {
    "elm": {"classification": ELMClassifier, "regression": ELMRegressor},
    "cascade": {"classification": CascadeELMClassifier, "regression": CascadeELMRegressor},
    "lrf": {"classification": LRFELMClassifier, "regression": LRFELMRegressor},
    "series": {"classification": SeriesELMClassifier, "regression": SeriesELMRegressor},
}
_MAX_CHANNELS = 4  # no picture is so narrow
_FILTER_SIZE = 5  # larger patches are slower, and no better once prototypes follow
_ROUNDS = 8  # of refining, at most: it stops when a round gains little
_LONG, _DOUBTFUL = 6, 3  # times the other side: a series for sure, and perhaps a strip of a picture


def estimator_for(X: Any, model: str, task: str, given: dict[str, Any], *, weighted: bool) -> Any:
    model = parameters.one_of("model", model, ("auto", *ESTIMATORS))
    classes = task == "classification"
    ragged = model in ("auto", "series") and (is_ragged(X) or _has_named_channels(X))
    shape = (len(X), *np.shape(next(iter(X)))) if ragged else _shape_of(X)
    if guessed := model == "auto":
        model = "series" if ragged else _model_for(shape, given)
    if model in ("lrf", "series") and "n_neurons" in given:
        raise ValueError("n_neurons is for tables: images and series take n_filters")

    if model != "elm" and "loss" in given:
        raise ValueError(f"loss is for model='elm', and these rows get model={model!r}")

    recipe: dict[str, Any] = {}
    if model == "lrf" and len(shape) > 2:
        recipe = for_images(shape, given)
    elif model == "elm" and len(shape) > 1:
        recipe = for_a_table(given, classes=classes)
    elif model == "cascade":
        recipe = {"extrapolation": "bounded", "reorder_columns": True}
    elif model == "series":
        recipe = {"precision": precision.for_series(classes=classes, weighted=weighted)}
        # Even when told that these are series: a filter is longer than such a last axis.
        last = len(shape) == 3 and shape[1] > shape[2] and (guessed or shape[2] < 9 <= shape[1])
        last |= _has_named_channels(X)
        recipe |= {"time_axis": 1 if last else 2, "keep_statistics": "approximate"}
        recipe["max_stages"] = "auto"
        if guessed and len(shape) == 3 and not _has_named_channels(X) and (last or not ragged):
            layout = "time, channels" if last else "channels, time"
            _warn(f"X of shape {shape} is read as series of (n, {layout})")
    estimator = ESTIMATORS[model][task](**recipe).set_params(**given)
    estimator._recipe = recipe
    return estimator


def _has_named_channels(X: Any) -> bool:
    return holds_frames(X) and bool(column_names(X))


def _model_for(shape: tuple[int, ...], given: dict[str, Any]) -> str:
    if len(shape) != 3:
        return "lrf" if len(shape) > 3 else "elm"
    short, long = sorted(shape[1:])
    if given.keys() - SeriesELMClassifier().get_params().keys():
        return "lrf"
    if long >= _LONG * short or (short <= _MAX_CHANNELS and long > 2 * _MAX_CHANNELS):
        return "series"
    if long >= _DOUBTFUL * short:
        _warn(f"X of shape {shape} may hold images or series, and is read as images")
    return "lrf"


def _warn(reading: str) -> None:
    warnings.warn(f"{reading}. Pass model='series' or model='lrf' to say which.", stacklevel=4)


def _shape_of(X: Any) -> tuple[int, ...]:
    if is_text(X):
        return len(X), 1
    if is_dask(X) or is_frame(X) or is_records(X):
        return Source(X).array.shape  # which counts the rows
    return tuple(X.shape) if hasattr(X, "shape") else np.asarray(X).shape


def for_a_table(given: dict[str, Any], *, classes: bool) -> dict[str, Any]:
    """Return the settings that leave every choice to the loop."""
    # Refining redraws the neurons, so it is not done to a kind that the caller chose.
    init = given.get("init", "anchored")
    is_named = isinstance(init, str)
    rounds = _ROUNDS if is_named and init == "anchored" else 0
    recipe: dict[str, Any] = {"init": "anchored", "n_refine": rounds}
    recipe["scale"] = "robust" if is_named else "auto"
    recipe["reorder_columns"] = True
    recipe |= {"direct_links": "auto", "extrapolation": "bounded", "keep_statistics": "approximate"}
    recipe |= {
        "n_rules": "auto",
        "additive": "auto",
        "trim_neurons": given.get("n_neurons", "auto") == "auto",
    }
    if not classes:
        recipe["activation"] = "auto"
    if given.get("n_neurons") == 0:
        return recipe | {"n_rules": 0, "additive": False}
    if classes and "alpha" not in given:  # whose meaning depends on the loss
        recipe["loss"] = "auto"
    return recipe


def for_images(shape: tuple[int, ...], given: dict[str, Any]) -> dict[str, Any]:
    """Windows that are half as wide as the map, so that a square image has 3 x 3 of them."""
    side = max(min(shape[1:3]), 1)
    filter_size = min(_FILTER_SIZE, (side + 2) // 3)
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
        "max_stages": "auto",
        "keep_statistics": "approximate",
    }
