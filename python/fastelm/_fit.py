"""`fastelm.fit`: picks the estimator and its settings from the data."""

import warnings
from typing import Any

from ._estimators.recipes import estimator_for
from ._input.cluster import run_on_a_worker
from ._input.source import is_dask
from ._input.task import guess_task
from ._settings import parameters
from ._solvers.losses.functions import LOSSES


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
    X : table, images, series or text
        A table is an array, sparse matrix, DataFrame or list of records. Images are
        (n, height, width[, channels]). Series are (n, channels, time), or a list of unequal ones.
        Text is a list of strings.
    y : (rows,) or (rows, outputs)
    model : "auto", "elm", "cascade", "lrf" or "series"
        "auto" goes by the shape of X. Say "series" for series of (n, time).
    task : "auto", "classification" or "regression"
        Under "auto", text, boolean and categorical targets are classes. So are whole numbers
        that repeat, and either take at most 20 values or form a gapless range from 0 or 1.
    sample_weight : (rows,), optional
    groups : (rows,), optional
        Rows with one label, such as a patient's, are never split between training and validation.
    **params : any
        Parameters of the estimator, which override the choices made here.
        ``effort="quick"`` or ``"thorough"`` and ``time_limit`` say how long the model may grow.

    Examples
    --------
    >>> import fastelm
    >>> X, y = fastelm.datasets.make_two_spirals(random_state=0)
    >>> fastelm.fit(X[:1000], y[:1000]).score(X[1000:], y[1000:]) > 0.99
    True
    """
    if parameters.one_of("task", task, ("auto", "classification", "regression")) == "auto":
        task = _task_of_loss(params.get("loss")) or task_of(y)
    estimator = estimator_for(X, model, task, params, weighted=sample_weight is not None)
    return estimator.fit(X, y, sample_weight, groups=groups)


def _task_of_loss(name: Any) -> str | None:
    """Return the one task that a loss is for, or None. Counts would otherwise pass for classes."""
    tasks = LOSSES[name].tasks if isinstance(name, str) and name in LOSSES else ()
    return tasks[0] if len(tasks) == 1 else None


def task_of(y: Any) -> str:
    """Return "classification" or "regression" for y, with a warning if it could be either."""
    if is_dask(y):
        task, warning = run_on_a_worker(lambda: guess_task(y.compute()))
    else:
        task, warning = guess_task(y)
    if warning:
        warnings.warn(warning, stacklevel=3)
    return task
