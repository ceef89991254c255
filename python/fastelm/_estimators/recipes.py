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
_MAX_CHANNELS = 4  # an axis this short holds channels, since no picture is so narrow
_FILTER_SIZE = 5  # larger patches are slower, and no better once prototypes follow
_MAX_REFINE_ROUNDS = 8  # refining stops sooner when a round gains little
_SERIES_ASPECT_RATIO = 6  # long side over short side: from here, a 3-D X is surely series
_AMBIGUOUS_ASPECT_RATIO = 3  # from here, it may be series or strips of pictures
_SERIES_FILTER_LENGTH = 9  # weights in a dilated filter


def estimator_for(X: Any, model: str, task: str, given: dict[str, Any], *, weighted: bool) -> Any:
    """Return an unfitted estimator with the recipe for X, overridden by the `given` parameters.

    A recipe is a dict of the parameters that `fastelm.fit` chooses. `weighted` says whether the
    fit will have sample weights.
    """
    model = parameters.one_of("model", model, ("auto", *ESTIMATORS))
    is_series_list = model in ("auto", "series") and (is_ragged(X) or _has_named_channels(X))
    shape = (len(X), *np.shape(next(iter(X)))) if is_series_list else _shape_of(X)
    is_guessed = model == "auto"
    if is_guessed:
        model = "series" if is_series_list else _model_for(shape, given)
    if model in ("lrf", "series") and "n_neurons" in given:
        raise ValueError("n_neurons is for tables: images and series take n_filters")
    if model != "elm" and "loss" in given:
        raise ValueError(f"loss is for model='elm', and these rows get model={model!r}")

    time_axis = None
    if model == "series":
        has_names = _has_named_channels(X)
        channels_last = has_names or _looks_channels_last(shape, is_guessed=is_guessed)
        time_axis = 1 if channels_last else 2
        is_layout_guessed = is_guessed and len(shape) == 3 and not has_names
        if is_layout_guessed and (channels_last or not is_series_list):
            layout = "time, channels" if channels_last else "channels, time"
            _warn(f"X of shape {shape} is read as series of (n, {layout})")
    return with_recipe(model, task, shape[1:], given, time_axis=time_axis, weighted=weighted)


def with_recipe(
    model: str,
    task: str,
    row_shape: tuple[int, ...],
    given: dict[str, Any],
    *,
    time_axis: int | None,
    weighted: bool,
) -> Any:
    """Return an unfitted estimator of this model, with the recipe for rows of this shape.

    A shape that the model cannot take gets no recipe, and is left for the fit to refuse.
    """
    classes = task == "classification"
    recipe: dict[str, Any] = {}
    if model == "lrf" and len(row_shape) > 1:
        recipe = _recipe_for_images(row_shape, given)
    elif model == "elm" and row_shape:
        recipe = _recipe_for_table(given, classes=classes)
    elif model == "cascade":
        recipe = {"extrapolation": "bounded", "reorder_columns": True}
    elif model == "series":
        recipe = {
            "precision": precision.for_series(classes=classes, weighted=weighted),
            "time_axis": time_axis,
            "keep_statistics": "approximate",
            "max_stages": "auto",
        }
    estimator = ESTIMATORS[model][task](**recipe).set_params(**given)
    estimator._recipe = recipe
    return estimator


def _looks_channels_last(shape: tuple[int, ...], *, is_guessed: bool) -> bool:
    """Return whether series of this shape should be read as (n, time, channels)."""
    if len(shape) != 3 or shape[1] <= shape[2]:
        return False
    # Even if the caller asked for series, a last axis that is shorter than a filter is not time.
    return is_guessed or shape[2] < _SERIES_FILTER_LENGTH <= shape[1]


def _has_named_channels(X: Any) -> bool:
    """Return whether X is a list of frames whose columns, the channels, have names."""
    return holds_frames(X) and bool(column_names(X))


def _model_for(shape: tuple[int, ...], given: dict[str, Any]) -> str:
    """Return "elm", "lrf" or "series" for an X of this shape, and warn if that is ambiguous."""
    if len(shape) != 3:
        return "lrf" if len(shape) > 3 else "elm"
    short, long = sorted(shape[1:])
    non_series_parameters = given.keys() - SeriesELMClassifier().get_params().keys()
    if non_series_parameters:
        return "lrf"
    has_channel_axis = short <= _MAX_CHANNELS and long > 2 * _MAX_CHANNELS
    if long >= _SERIES_ASPECT_RATIO * short or has_channel_axis:
        return "series"
    if long >= _AMBIGUOUS_ASPECT_RATIO * short:
        _warn(f"X of shape {shape} may hold images or series, and is read as images", depth=2)
    return "lrf"


def _warn(reading: str, depth: int = 1) -> None:
    """Warn of how an ambiguous X is read, from `depth` calls below `estimator_for`."""
    advice = "Pass model='series' or model='lrf' to say which."
    warnings.warn(f"{reading}. {advice}", stacklevel=3 + depth)


def _shape_of(X: Any) -> tuple[int, ...]:
    """Return the shape of any kind of X. A list of texts counts as one column."""
    if is_text(X):
        return len(X), 1
    if is_dask(X) or is_frame(X) or is_records(X):
        return Source(X).array.shape  # which counts the rows
    return tuple(X.shape) if hasattr(X, "shape") else np.asarray(X).shape


def _recipe_for_table(given: dict[str, Any], *, classes: bool) -> dict[str, Any]:
    """Return the recipe for a table, which leaves every choice to the loop of stages."""
    init = given.get("init", "anchored")
    draws_weights = isinstance(init, str)
    # Refining redraws the neurons, so it is not done to a kind that the caller chose.
    refines = draws_weights and init == "anchored"
    recipe: dict[str, Any] = {
        "init": "anchored",
        "n_refine": _MAX_REFINE_ROUNDS if refines else 0,
        "scale": "robust" if draws_weights else "auto",
        "reorder_columns": True,
        "direct_links": "auto",
        "extrapolation": "bounded",
        "keep_statistics": "approximate",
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


def _recipe_for_images(row_shape: tuple[int, ...], given: dict[str, Any]) -> dict[str, Any]:
    """Return the recipe for images of this shape.

    The pooling windows are half as wide as a filter's map, so a square image has 3 x 3 of them.
    """
    side = max(min(row_shape[:2]), 1)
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
