"""`fastelm.compare`: repeated cross-validation on shared folds, with a test of the differences."""

import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import stats
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.metrics import f1_score
from sklearn.model_selection import RepeatedKFold, RepeatedStratifiedKFold
from sklearn.utils import _safe_indexing, indexable
from tqdm import tqdm

from ._estimators.elm import ELMClassifier, ELMRegressor
from ._fit import task_of
from ._input import parameters
from ._types import Array
from .baselines import MLPClassifier, MLPRegressor

_F1, _RMSE = "weighted F1", "RMSE / range"


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """The result of `fastelm.compare`. It prints as a table.

    Attributes
    ----------
    metric : "weighted F1" or "RMSE / range"
    scores, seconds : dict
        For each estimator's name, an array of its score, or its time to fit, on each fold.
    n_splits : int
    """

    metric: str
    scores: dict[str, Array]
    seconds: dict[str, Array]
    n_splits: int

    @property
    def best(self) -> str:
        """The name with the best mean score."""
        sign = 1 if self.metric == _F1 else -1
        return max(self.scores, key=lambda name: sign * self.scores[name].mean())

    def p_value(self, first: str, second: str) -> float:
        """Two-sided, by the corrected repeated k-fold t-test of Bouckaert and Frank (2004)."""
        differences = self.scores[first] - self.scores[second]
        # The training sets overlap, so more repeats cannot take the variance to zero.
        variance = (1 / len(differences) + 1 / (self.n_splits - 1)) * differences.var(ddof=1)
        if variance == 0:
            return float(not differences.any())
        return float(2 * stats.t.sf(abs(differences.mean()) / variance**0.5, len(differences) - 1))

    def __repr__(self) -> str:
        rows = [("", self.metric, "fit, seconds", "p against the best")]
        for name, scores in self.scores.items():
            verdict = "best" if name == self.best else f"{self.p_value(name, self.best):.2g}"
            score = f"{scores.mean():.4f} ± {scores.std(ddof=1):.4f}"
            rows.append((name, score, f"{np.median(self.seconds[name]):.3g}", verdict))
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ("   ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
        return "\n".join(lines)


def compare(
    X: Any,
    y: Any,
    estimators: Mapping[str, Any] | Sequence[Any] | None = None,
    *,
    task: str = "auto",
    n_splits: int = 5,
    n_repeats: int = 3,
    random_state: Any = None,
) -> Comparison:
    """Cross-validate estimators on the same folds, and return their scores, times and t-tests.

    Parameters
    ----------
    X : table, images or series
    y : (rows,) or (rows, outputs)
    estimators : dict of names to estimators, a list of estimators, or None
        Each is cloned for every fold. A function of X and y that returns a fitted model, such as
        `fastelm.fit`, works too. None is an ELM and an MLP, each with 10 neurons for each column,
        but between 50 and 1,000.
    task : "auto", "classification" or "regression"
        "auto" follows the estimators, or else guesses as `fastelm.fit` does.
    n_splits : int
        The folds are stratified where every class has a row for each.
    n_repeats : int
    random_state : int, NumPy generator or None
        Seeds the folds, and any estimator whose own `random_state` is None.

    Returns
    -------
    Comparison
        It prints as a table. It has the `metric`, the `scores` and `seconds` of each fold by name,
        `n_splits`, the name of the `best`, and ``p_value(first, second)``.

    Examples
    --------
    >>> import fastelm
    >>> X, y = fastelm.datasets.make_two_spirals(400, random_state=0)
    >>> models = {"narrow": fastelm.ELMClassifier(3), "wide": fastelm.ELMClassifier(300)}
    >>> fastelm.compare(X, y, models, random_state=0).best
    'wide'
    """
    # Asked of the type, since a DataFrame has an attribute for each of its columns.
    if isinstance(X, Mapping) or any(hasattr(type(each), "fit") for each in (X, _first(X))):
        raise TypeError("compare takes the data first: compare(X, y, estimators)")
    n_splits = parameters.count("n_splits", n_splits, least=2)
    n_repeats = parameters.count("n_repeats", n_repeats)
    seed = parameters.seed(random_state) % 2**31
    named, (X, y) = _named(estimators), indexable(X, y)
    classes = _has_classes(task, list(named.values()), y)
    named = named or _equal_pair(math.prod(np.shape(X)[1:]), classes)
    truth = np.asarray(y)
    span = None if classes else np.ptp(truth.astype(np.float64), axis=0)
    if span is not None and not np.all(span > 0):
        raise ValueError("y must be finite and must vary, since errors are divided by its range")
    stratify = (
        classes and truth.ndim == 1 and np.unique(truth, return_counts=True)[1].min() >= n_splits
    )
    splitter = RepeatedStratifiedKFold if stratify else RepeatedKFold
    folds = splitter(n_splits=n_splits, n_repeats=n_repeats, random_state=seed).split(truth, truth)

    count = n_splits * n_repeats
    scores, seconds = ({name: np.empty(count) for name in named} for _ in range(2))
    for i, (train, test) in enumerate(tqdm(folds, "folds", count, False, delay=2, disable=None)):
        rows, targets = _safe_indexing(X, train), _safe_indexing(y, train)
        for name, estimator in named.items():
            fit = _fresh(estimator, seed + i).fit if hasattr(estimator, "fit") else estimator
            start = time.perf_counter()
            model = fit(rows, targets)
            seconds[name][i] = time.perf_counter() - start
            scores[name][i] = _score(truth[test], model.predict(_safe_indexing(X, test)), span)
    return Comparison(_F1 if classes else _RMSE, scores, seconds, n_splits)


def _first(items: Any) -> Any:
    return items[0] if isinstance(items, list | tuple) and items else None


def _named(estimators: Any) -> dict[str, Any]:
    if estimators is None:
        return {}
    if not isinstance(estimators, Mapping | list | tuple) or not estimators:
        raise ValueError(f"estimators must be a dict or list of estimators, not {estimators!r}")
    if isinstance(estimators, Mapping):
        return {str(name): each for name, each in estimators.items()}
    names = [getattr(each, "__name__", type(each).__name__) for each in estimators]
    return {
        f"{name} {i + 1}" if names.count(name) > 1 else name: each
        for i, (name, each) in enumerate(zip(names, estimators, strict=True))
    }


def _has_classes(task: str, estimators: list[Any], y: Any) -> bool:
    if parameters.one_of("task", task, ("auto", "classification", "regression")) != "auto":
        return task == "classification"
    tagged = [each for each in estimators if hasattr(each, "__sklearn_tags__")]
    kinds = {is_classifier(each) for each in tagged if is_classifier(each) or is_regressor(each)}
    if len(kinds) > 1:
        raise ValueError("estimators mixes classifiers and regressors")
    return kinds.pop() if kinds else task_of(y) == "classification"


def _equal_pair(n_columns: int, classes: bool) -> dict[str, Any]:
    width = min(max(10 * n_columns, 50), 1000)
    if classes:
        return {"ELM": ELMClassifier(width), "MLP": MLPClassifier(width)}
    return {"ELM": ELMRegressor(width), "MLP": MLPRegressor(width)}


def _fresh(estimator: Any, seed: int) -> Any:
    estimator = clone(estimator)
    unseeded = {
        name: seed
        for name, value in estimator.get_params().items()
        if name.rpartition("__")[2] == "random_state" and value is None
    }
    return estimator.set_params(**unseeded)


def _score(truth: Array, predicted: Any, span: Array | None) -> float:
    if span is None:
        return float(f1_score(truth, predicted, average="weighted", zero_division=0))
    misses = np.reshape(predicted, truth.shape) - truth
    return float(np.mean(np.sqrt(np.mean(misses**2, axis=0)) / span))
