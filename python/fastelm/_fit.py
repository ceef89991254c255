"""`fastelm.fit`: picks the estimator and its settings from the data."""

import warnings
from typing import Any

import numpy as np

from ._backend.arrays import on_host
from ._estimators.cascade import CascadeELMClassifier, CascadeELMRegressor
from ._estimators.elm import ELMClassifier, ELMRegressor
from ._estimators.lrf import LRFELMClassifier, LRFELMRegressor
from ._input import parameters
from ._input.rows import is_dask, is_sparse

_ESTIMATORS: dict[str, dict[str, Any]] = {
    "elm": {"classification": ELMClassifier, "regression": ELMRegressor},
    "cascade": {"classification": CascadeELMClassifier, "regression": CascadeELMRegressor},
    "lrf": {"classification": LRFELMClassifier, "regression": LRFELMRegressor},
}
_FEW_VALUES = 20


def fit(
    X: Any,
    y: Any,
    *,
    model: str = "auto",
    task: str = "auto",
    sample_weight: Any = None,
    **params: Any,
) -> Any:
    """Fit a model with no tuning, and return it: an ordinary scikit-learn estimator.

    Parameters
    ----------
    X : (rows, columns) array, sparse matrix or DataFrame; or (images, height, width[, channels])
    y : (rows,) or (rows, outputs)
    model : "auto", "elm", "cascade" or "lrf"
        "auto" takes "lrf" for images and "elm" for the rest.
    task : "auto", "classification" or "regression"
        Under "auto", text, boolean and categorical targets are classes. So are whole numbers
        that repeat, and either take at most 20 values or form a gapless range from 0 or 1.
    sample_weight : (rows,), optional
    **params
        Parameters of the estimator, which override the choices made here.
    """
    model = parameters.one_of("model", model, ("auto", *_ESTIMATORS))
    task = parameters.one_of("task", task, ("auto", "classification", "regression"))
    if task == "auto":
        task = _guess_task(y)
    shape = tuple(X.shape) if hasattr(X, "shape") else np.shape(X)
    if model == "auto":
        model = "lrf" if len(shape) > 2 else "elm"
    recipe = (
        _image_recipe(shape) if model == "lrf" else _table_recipe(shape) if model == "elm" else {}
    )
    return _ESTIMATORS[model][task](**recipe).set_params(**params).fit(X, y, sample_weight)


def _table_recipe(shape):
    import os

    return {
        "n_neurons": int(os.environ.get("L", 2048)),
        "init": "anchored",
        "n_refine": int(os.environ.get("R", 3)),
        "scale": "robust",
    }


def _image_recipe(shape: tuple[int, ...]) -> dict[str, Any]:
    """Filters and windows in proportion to the image, for about 10 x 10 windows of 48 filters."""
    if len(shape) < 3:
        return {}
    side = max(min(shape[1:3]), 1)
    filter_size = min(5, (side + 2) // 3)
    map_side = side - filter_size + 1
    stride = max(round((map_side * (max(shape[1:3]) - filter_size + 1)) ** 0.5 / 11), 1)
    pool_size = min(2 * stride + 1, map_side)
    return {
        "n_filters": 48,
        "filter_size": filter_size,
        "pool_size": pool_size,
        "pool_stride": stride,
    }


def _guess_task(y: Any) -> str:
    if str(getattr(y, "dtype", "")).lower().startswith(("categor", "enum")):
        return "classification"
    if is_dask(y):
        from ._estimators.cluster import run_on_a_worker

        return run_on_a_worker(lambda: _guess_task(y.compute()))
    y = y.toarray() if is_sparse(y) else on_host(y)
    if y.dtype.kind == "O":
        y = np.array(y.tolist())
    if y.dtype.kind not in "fiu":
        return "classification"
    values = np.unique(y)
    if y.size == 0 or not np.isfinite(values).all() or (values != values.round()).any():
        return "regression"
    if y.ndim == 2 and y.shape[1] > 1:
        return "classification" if np.isin(values, (0, 1)).all() else "regression"

    repeats = len(values) < len(y)
    gapless = values[0] in (0, 1) and values[-1] == values[0] + (len(values) - 1)
    task = "classification" if repeats and (len(values) <= _FEW_VALUES or gapless) else "regression"
    if task == "classification":
        doubtful = len(values) > 2 and (not gapless or len(y) < 5 * len(values))
    else:
        doubtful = len(values) <= _FEW_VALUES or len(values) <= min(len(y) / 20, 100)
    if doubtful:
        warnings.warn(
            f"y holds {len(values)} different whole numbers, so fastelm guessed {task}. "
            "Pass task='classification' or task='regression' to say which.",
            stacklevel=3,
        )
    return task
