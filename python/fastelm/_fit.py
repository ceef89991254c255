"""`fastelm.fit`: picks the estimator and its settings from the data."""

import math
import warnings
from typing import Any

import numpy as np

from . import _recipes
from ._backend.arrays import on_host
from ._estimators.cascade import CascadeELMClassifier, CascadeELMRegressor
from ._estimators.elm import ELMClassifier, ELMRegressor
from ._estimators.lrf import LRFELMClassifier, LRFELMRegressor
from ._input import parameters
from ._input.rows import Rows, is_dask, is_sparse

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
        task = guess_task(y)
    shape = _shape_of(X)
    if model == "auto":
        model = "lrf" if len(shape) > 2 else "elm"
    recipe = {}
    if model == "lrf" and len(shape) > 2:
        recipe = _recipes.for_images(*shape[1:])
    elif model == "elm" and len(shape) > 1:
        classes, weighted = task == "classification", sample_weight is not None
        recipe = _recipes.for_a_table(
            shape[0], math.prod(shape[1:]), classes=classes, weighted=weighted
        )
    return _ESTIMATORS[model][task](**recipe).set_params(**params).fit(X, y, sample_weight)


def _shape_of(X: Any) -> tuple[int, ...]:
    if is_dask(X):
        return Rows(X).source.shape  # which counts the rows
    return tuple(X.shape) if hasattr(X, "shape") else np.shape(X)


def guess_task(y: Any) -> str:
    if str(getattr(y, "dtype", "")).lower().startswith(("categor", "enum")):
        return "classification"
    if is_dask(y):
        from ._estimators.cluster import run_on_a_worker

        return run_on_a_worker(lambda: guess_task(y.compute()))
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
