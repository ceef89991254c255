"""`fastelm.compare`: repeated cross-validation on shared folds, with a test of the differences."""

import inspect
import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import stats
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.metrics import check_scoring, f1_score, roc_auc_score
from sklearn.model_selection import RepeatedKFold, RepeatedStratifiedKFold, StratifiedGroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.utils import _safe_indexing, indexable
from tqdm import tqdm

from ._estimators.elm import ELMClassifier, ELMRegressor, RandomFeatures
from ._estimators.series import SeriesFeatures
from ._fit import task_of
from ._input.series import holds_frames, is_ragged
from ._input.source import Source, is_dask
from ._input.tables import frames
from ._input.target_checks import read_groups, read_labels, read_responses
from ._input.text import is_text
from ._settings import parameters
from ._types import Array
from .baselines import MLPClassifier, MLPRegressor

_F1 = "weighted F1"
_AUC = "ROC AUC"
_RMSE = "RMSE / range"
# The largest class over the smallest. From here a weak model predicts the largest for every row,
# and F1 cannot tell it from a constant.
_MAX_IMBALANCE_FOR_F1 = 2
# The number of neurons in the default ELM and MLP.
_NEURONS_PER_COLUMN = 10
_MIN_WIDTH = 50
_MAX_WIDTH = 1000
_SERIES_FILTERS = 256  # whose features the default pair reads, for series of unequal lengths

Scorer = Callable[[Any, Any, Any], float]  # of a model, X and y


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """The result of `fastelm.compare`. It prints as a table.

    Attributes
    ----------
    metric : "weighted F1", "ROC AUC", "RMSE / range", or the name of the `scoring`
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
        """Return the name of the estimator with the best mean score."""
        sign = -1 if self.metric == _RMSE else 1
        return max(self.scores, key=lambda name: sign * self.scores[name].mean())

    def p_value(self, first: str, second: str) -> float:
        """Return the two-sided p-value of the difference between two estimators' scores.

        It is from the corrected repeated k-fold t-test of Bouckaert and Frank (2004).
        """
        differences = self.scores[first] - self.scores[second]
        # The training sets overlap, so more repeats cannot take the variance to zero.
        variance = (1 / len(differences) + 1 / (self.n_splits - 1)) * differences.var(ddof=1)
        if variance == 0:
            return 0.0 if differences.any() else 1.0
        t_statistic = abs(differences.mean()) / variance**0.5
        return float(2 * stats.t.sf(t_statistic, len(differences) - 1))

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
    scoring: Any = None,
    groups: Any = None,
    n_splits: int = 5,
    n_repeats: int = 3,
    random_state: Any = None,
) -> Comparison:
    """Cross-validate estimators on the same folds, and return their scores, times and t-tests.

    Parameters
    ----------
    X : table, images, series or text
        As for `fastelm.fit`. Lazy frames and Dask collections are first brought into memory.
    y : (rows,) or (rows, outputs)
    estimators : dict of names to estimators, a list of estimators, or None
        Each is cloned for every fold. A function of X and y that returns a fitted model, such as
        `fastelm.fit`, works too. None is an ELM and an MLP, each with 10 neurons for each column,
        but between 50 and 1,000. The MLP gets the ELM's encoding of what it cannot read itself.
    task : "auto", "classification" or "regression"
        "auto" follows the estimators, or else guesses as `fastelm.fit` does.
    scoring : str, callable or None
        A scikit-learn scorer or its name, of which more is better. None is the RMSE over y's range;
        for classes the weighted F1, or ROC AUC if one class has over twice the rows of another.
    groups : (rows,) or None
        Rows with one label stay in one fold. Estimators whose `fit` takes `groups` get them too.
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
    if any(hasattr(type(value), "fit") or callable(value) for value in (X, _first(X))):
        raise TypeError("compare takes the data first: compare(X, y, estimators)")
    n_splits = parameters.count("n_splits", n_splits, minimum=2)
    n_repeats = parameters.count("n_repeats", n_repeats)
    seed = parameters.seed(random_state) % 2**31
    named = _named(estimators)
    X, y = indexable(_in_memory(X), _in_memory(y))
    is_classification = _is_classification(task, list(named.values()), y)
    if is_classification:
        y = truth = read_labels(y, np.shape(y)[0])[0]
    else:
        truth = read_responses(y, np.shape(y)[0], None, centre=False)[0]
    if not named and is_classification and truth.ndim == 2:
        raise ValueError("The default MLP takes no multi-label y: pass estimators that do")
    named = named or _default_estimators(X, is_classification)
    metric, scorer = _scoring(scoring, truth, is_classification)
    groups = None if groups is None else _group_numbers(groups, len(truth), n_splits)
    folds = list(_folds(truth, is_classification, groups, n_splits, n_repeats, seed))

    scores, seconds = _cross_validate(named, X, y, truth, groups, folds, scorer, seed)
    return Comparison(metric, scores, seconds, n_splits)


def _cross_validate(
    estimators: dict[str, Any],
    X: Any,
    y: Any,
    truth: Array,
    groups: Array | None,
    folds: list[tuple[Array, Array]],
    scorer: Scorer,
    seed: int,
) -> tuple[dict[str, Array], dict[str, Array]]:
    """Return each estimator's score and its seconds to fit, on each fold. `truth` is y's array."""
    scores = {name: np.empty(len(folds)) for name in estimators}
    seconds = {name: np.empty(len(folds)) for name in estimators}
    for i, (train, test) in enumerate(tqdm(folds, "folds", leave=False, delay=2, disable=None)):
        X_train, y_train = _safe_indexing(X, train), _safe_indexing(y, train)
        for name, estimator in estimators.items():
            fit = _seeded_clone(estimator, seed + i).fit if hasattr(estimator, "fit") else estimator
            if groups is not None and "groups" in inspect.signature(fit).parameters:
                fit = partial(fit, groups=groups[train])
            start = time.perf_counter()
            model = fit(X_train, y_train)
            seconds[name][i] = time.perf_counter() - start
            scores[name][i] = scorer(model, _safe_indexing(X, test), truth[test])
            if np.isnan(scores[name][i]):
                raise ValueError(
                    f"{name} scores NaN on fold {i}, so no estimator can be called the best. Some "
                    "scores need every class in each fold: try fewer n_splits, or another scoring."
                )
    return scores, seconds


def _in_memory(values: Any) -> Any:
    """Return X or y in a form whose rows can be picked."""
    if is_dask(values):
        return values.compute()
    if isinstance(values, Mapping) and frames.is_records(values):
        return frames.as_records(values)
    return frames.collected(values) if frames.is_frame(values) else values


def _group_numbers(groups: Any, n_rows: int, n_splits: int) -> Array:
    """Return each row's group as a number. Raise if there are fewer groups than folds."""
    numbers = read_groups(groups, n_rows)
    if numbers is None or numbers.max() + 1 < n_splits:
        raise ValueError(f"groups must have at least n_splits={n_splits} different labels")
    return numbers


def _folds(
    truth: Array,
    is_classification: bool,
    groups: Array | None,
    n_splits: int,
    n_repeats: int,
    seed: int,
) -> Iterator[tuple[Array, Array]]:
    """Yield the training and the test rows of each fold of each repeat."""
    stratifies = is_classification and truth.ndim == 1 and _class_sizes(truth).min() >= n_splits
    strata = np.unique(truth, return_inverse=True)[1] if stratifies else np.zeros(len(truth))
    if groups is None:
        splitter_class = RepeatedStratifiedKFold if stratifies else RepeatedKFold
        splitter = splitter_class(n_splits=n_splits, n_repeats=n_repeats, random_state=seed)
        yield from splitter.split(strata, strata)
        return
    for repeat in range(n_repeats):
        by_group = StratifiedGroupKFold(n_splits, shuffle=True, random_state=seed + repeat)
        yield from by_group.split(strata, strata, groups)


def _class_sizes(truth: Array) -> Array:
    """Return the number of rows in each class."""
    return np.unique(truth, return_counts=True)[1]


def _first(items: Any) -> Any:
    """Return the first value of a dict, list or tuple, or None for anything else."""
    if isinstance(items, Mapping):
        items = list(items.values())
    return items[0] if isinstance(items, list | tuple) and items else None


def _named(estimators: Any) -> dict[str, Any]:
    """Return the estimators in a dict by name, numbering those of a list whose names clash."""
    if estimators is None:
        return {}
    if not isinstance(estimators, Mapping | list | tuple) or not estimators:
        raise ValueError(f"estimators must be a dict or list of estimators, not {estimators!r}")
    if isinstance(estimators, Mapping):
        return {str(name): estimator for name, estimator in estimators.items()}
    names = [getattr(estimator, "__name__", type(estimator).__name__) for estimator in estimators]
    return {
        f"{name} {i + 1}" if names.count(name) > 1 else name: estimator
        for i, (name, estimator) in enumerate(zip(names, estimators, strict=True))
    }


def _is_classification(task: str, estimators: list[Any], y: Any) -> bool:
    """Return whether to classify, going by `task`, then by the estimators, then by y."""
    if parameters.one_of("task", task, ("auto", "classification", "regression")) != "auto":
        return task == "classification"
    tagged = [estimator for estimator in estimators if hasattr(estimator, "__sklearn_tags__")]
    kinds = {
        is_classifier(estimator)
        for estimator in tagged
        if is_classifier(estimator) or is_regressor(estimator)
    }
    if len(kinds) > 1:
        raise ValueError("estimators mixes classifiers and regressors")
    return kinds.pop() if kinds else task_of(y) == "classification"


def _default_estimators(X: Any, is_classification: bool) -> dict[str, Any]:
    """Return an ELM and an MLP of one width, which both read X."""
    kinds = (ELMClassifier, MLPClassifier) if is_classification else (ELMRegressor, MLPRegressor)
    if is_ragged(X) or holds_frames(X):
        pooled = SeriesFeatures(_SERIES_FILTERS, time_axis=1 if holds_frames(X) else 2)
        elm, mlp = (make_pipeline(pooled, kind(_MAX_WIDTH)) for kind in kinds)
        return {"ELM": elm, "MLP": mlp}
    source = None if is_text(X) else Source(X)
    if source:
        n_columns = math.prod(source.shape)
        width = min(max(_NEURONS_PER_COLUMN * n_columns, _MIN_WIDTH), _MAX_WIDTH)
    else:
        width = _MAX_WIDTH
    elm, mlp = (kind(width) for kind in kinds)
    mlp_needs_encoding = (
        source is None
        or source.needs_parsing
        or len(source.shape) > 1
        or source.is_sparse
        or np.isnan(source.read(slice(None))).any()
    )
    if mlp_needs_encoding:
        mlp = make_pipeline(RandomFeatures(0, direct_links=True), mlp)
    return {"ELM": elm, "MLP": mlp}


def _seeded_clone(estimator: Any, seed: int) -> Any:
    """Return a clone in which every `random_state` that was None is `seed`."""
    estimator = clone(estimator)
    unseeded = {
        name: seed
        for name, value in estimator.get_params().items()
        if name.rpartition("__")[2] == "random_state" and value is None
    }
    return estimator.set_params(**unseeded)


def _scoring(scoring: Any, truth: Array, is_classification: bool) -> tuple[str, Scorer]:
    """Return the name of the metric, and its scorer."""
    if scoring is not None:
        name = scoring if isinstance(scoring, str) else getattr(scoring, "__name__", repr(scoring))
        return name, check_scoring(scoring=scoring)
    if is_classification:
        sizes = _class_sizes(truth)
        is_imbalanced = truth.ndim == 1 and sizes.max() > _MAX_IMBALANCE_FOR_F1 * sizes.min()
        return (_AUC, _roc_auc) if is_imbalanced else (_F1, _weighted_f1)
    span = np.ptp(truth.astype(np.float64), axis=0)
    if not np.all(span > 0):
        raise ValueError("y must be finite and must vary, since errors are divided by its range")
    return _RMSE, partial(_relative_rmse, span)


def _weighted_f1(model: Any, X: Any, truth: Array) -> float:
    """Return the model's F1 score, averaged over the classes by their sizes."""
    return float(f1_score(truth, model.predict(X), average="weighted", zero_division=0))


def _roc_auc(model: Any, X: Any, truth: Array) -> float:
    """Return the mean, over the classes in these rows, of each one's ROC AUC against the rest."""
    present = np.unique(truth)
    if len(present) < 2:
        return 0.5
    if hasattr(model, "predict_proba"):
        classes, scores = model.classes_, model.predict_proba(X)
    elif hasattr(model, "decision_function"):
        classes, scores = model.classes_, model.decision_function(X)
        scores = np.column_stack([-scores, scores]) if scores.ndim == 1 else scores
    else:
        classes, scores = present, np.asarray(model.predict(X))[:, None] == present
    scores_by_class = dict(zip(classes, scores.T, strict=True))
    unseen_class_scores = np.zeros(len(truth))
    areas = [
        roc_auc_score(truth == label, scores_by_class.get(label, unseen_class_scores))
        for label in present
    ]
    return float(np.mean(areas))


def _relative_rmse(span: Array, model: Any, X: Any, truth: Array) -> float:
    """Return the mean, over the outputs, of the RMSE divided by that output's range `span`."""
    residuals = np.reshape(model.predict(X), truth.shape) - truth
    return float(np.mean(np.sqrt(np.mean(residuals**2, axis=0)) / span))
