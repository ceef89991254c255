"""`fastelm.fit`: picks the estimator and its settings from the data."""

import warnings
from typing import Any

import numpy as np

from ._estimators.elm import ELMClassifier, ELMRegressor
from ._input import parameters
from ._input.rows import is_sparse

_ESTIMATORS: dict[str, dict[str, Any]] = {
    "elm": {"classification": ELMClassifier, "regression": ELMRegressor},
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
    X : (rows, columns) array, sparse matrix or DataFrame
    y : (rows,) or (rows, outputs)
    model : "auto" or "elm"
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
    estimator = _ESTIMATORS["elm" if model == "auto" else model][task]()
    return estimator.set_params(**params).fit(X, y, sample_weight)


def _guess_task(y: Any) -> str:
    if str(getattr(y, "dtype", "")).lower().startswith(("categor", "enum")):
        return "classification"
    y = y.toarray() if is_sparse(y) else np.asarray(y)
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
