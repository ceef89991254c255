"""`fastelm.fit`: picks the estimator and its settings from the data."""

import warnings
from typing import Any

import numpy as np

from . import _recipes
from ._estimators.cascade import CascadeELMClassifier, CascadeELMRegressor
from ._estimators.elm import ELMClassifier, ELMRegressor
from ._estimators.lrf import LRFELMClassifier, LRFELMRegressor
from ._input import parameters
from ._input.cluster import run_on_a_worker
from ._input.frames import is_frame, is_records
from ._input.source import Source, is_dask
from ._input.targets import guess_task

_ESTIMATORS: dict[str, dict[str, Any]] = {
    "elm": {"classification": ELMClassifier, "regression": ELMRegressor},
    "cascade": {"classification": CascadeELMClassifier, "regression": CascadeELMRegressor},
    "lrf": {"classification": LRFELMClassifier, "regression": LRFELMRegressor},
}


def fit(
    X: Any,
    y: Any,
    *,
    model: str = "auto",
    task: str = "auto",
    sample_weight: Any = None,
    groups: Any = None,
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
    groups : (rows,), optional
        Rows with one label, such as one patient's, are never split between fitting and judging.
    **params
        Parameters of the estimator, which override the choices made here.
    """
    model = parameters.one_of("model", model, ("auto", *_ESTIMATORS))
    task = parameters.one_of("task", task, ("auto", "classification", "regression"))
    if task == "auto":
        task = task_of(y)
    shape = _shape_of(X)
    if model == "auto":
        model = "lrf" if len(shape) > 2 else "elm"
    recipe = {}
    if model == "lrf" and len(shape) > 2:
        recipe = _recipes.for_images(shape, params)
    elif model == "elm" and len(shape) > 1:
        classes, weighted = task == "classification", sample_weight is not None
        recipe = _recipes.for_a_table(shape, params, classes=classes, weighted=weighted)
    elif model == "cascade":
        recipe = {"extrapolation": "bounded", "reorder_columns": True}
    estimator = _ESTIMATORS[model][task](**recipe).set_params(**params)
    return estimator.fit(X, y, sample_weight, groups=groups)


def task_of(y: Any) -> str:
    """Whether y is for classification or regression, with a warning if it could be either."""
    lazy = is_dask(y)
    task, warning = run_on_a_worker(lambda: guess_task(y.compute())) if lazy else guess_task(y)
    if warning:
        warnings.warn(warning, stacklevel=3)
    return task


def _shape_of(X: Any) -> tuple[int, ...]:
    if is_dask(X) or is_frame(X) or is_records(X):
        return Source(X).array.shape  # which counts the rows
    return tuple(X.shape) if hasattr(X, "shape") else np.shape(X)
