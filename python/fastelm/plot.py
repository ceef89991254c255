"""Pictures of models and comparisons. Each draws on `ax`, or on a new figure, and returns the axes.

They need matplotlib: ``pip install 'fastelm[plot]'``.
"""

import math
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.model_selection import KFold, validation_curve

from ._compare import Comparison
from ._docstrings import documented
from ._extras import import_extra
from ._input.text import read_texts
from ._settings import parameters

__all__ = [
    "alpha_curve",
    "cascade_growth",
    "contributions",
    "decision_regions",
    "filters",
    "history",
    "importances",
    "score_against_time",
]

_GRID_SIZE = 300  # points along each axis of a picture of decision regions
_GLOSSARY = """
    model : estimator
    X : table
    y : (rows,)
    row : table or series
        Of one row, such as ``X[:1]``.
    output : int or None
        Which class or output to explain. None is the one with the highest score.
    alphas : list of floats or None
    comparison : result of fastelm.compare
    label : str or None
        For the legend.
    most : int
        How many to draw.
    ax : matplotlib axes or None
"""


@documented(_GLOSSARY)
def decision_regions(model: Any, X: Any, y: Any, *, ax: Any = None) -> Any:
    """Draw the classes that a fitted classifier predicts around rows of two columns.

    Examples
    --------
    >>> import fastelm
    >>> X, y = fastelm.datasets.make_two_spirals(300)
    >>> ax = fastelm.plot.decision_regions(fastelm.ELMClassifier().fit(X, y), X, y)
    """
    points = np.asarray(X, np.float64)
    if points.ndim != 2 or points.shape[1] != 2:
        raise ValueError(f"X must have two columns to be drawn, but has shape {points.shape}")
    ax = _axes(ax)
    spans = np.ptp(points, axis=0)
    margins = np.where(spans, spans / 5, 1)
    xs, ys = np.linspace(points.min(axis=0) - margins, points.max(axis=0) + margins, _GRID_SIZE).T
    grid = np.dstack(np.meshgrid(xs, ys)).reshape(-1, 2)
    if hasattr(X, "columns"):
        grid = type(X)(dict(zip(X.columns, grid.T, strict=True)))
        ax.set(xlabel=X.columns[0], ylabel=X.columns[1])
    to_rgba = import_extra("matplotlib.colors", "plot").to_rgba_array
    colours = to_rgba([f"C{i}" for i in range(len(model.classes_))])
    class_indices = np.searchsorted(model.classes_, model.predict(grid))
    regions = colours[class_indices].reshape(_GRID_SIZE, _GRID_SIZE, 4)
    extent = xs[0], xs[-1], ys[0], ys[-1]
    ax.imshow(regions, origin="lower", extent=extent, aspect="auto", alpha=0.25)
    for label, colour in zip(model.classes_, colours, strict=True):
        ax.scatter(*points[np.asarray(y) == label].T, s=6, color=colour, label=str(label))
    ax.legend(loc="upper right")
    return ax


@documented(_GLOSSARY)
def alpha_curve(model: Any, X: Any, y: Any, alphas: Any = None, *, ax: Any = None) -> Any:
    """Draw training and five-fold held-out error against alpha, by default from 1e-4 to 1e4.

    Examples
    --------
    >>> import fastelm
    >>> X, y = fastelm.datasets.make_two_spirals(300)
    >>> ax = fastelm.plot.alpha_curve(fastelm.ELMClassifier(50), X, y, [0.01, 1, 100])
    """
    alphas = np.logspace(-4, 4, 17) if alphas is None else np.sort(alphas)
    trial = clone(model)
    if trial.random_state is None:
        trial.random_state = 0  # so that only alpha differs
    is_classification = is_classifier(model)
    curves = validation_curve(
        trial,
        X,
        y,
        param_name="alpha",
        param_range=alphas,
        cv=KFold(5, shuffle=True, random_state=0),
        scoring="accuracy" if is_classification else "neg_root_mean_squared_error",
        error_score="raise",
    )
    ax = _axes(ax)
    for scores, label in zip(curves, ("training", "held out"), strict=True):
        best_score = 1 if is_classification else 0
        ax.semilogx(alphas, best_score - scores.mean(axis=1), marker=".", label=label)
    if hasattr(model, "alpha_"):
        ax.axvline(model.alpha_, color="grey", linestyle=":", label="the model's alpha")
    ax.set(xlabel="alpha", ylabel="error rate" if is_classification else "RMSE")
    ax.legend()
    return ax


@documented(_GLOSSARY)
def cascade_growth(model: Any, X: Any, y: Any, *, label: str | None = None, ax: Any = None) -> Any:
    """Draw a fitted cascade's score on these rows after each stage.

    Examples
    --------
    >>> import fastelm
    >>> X, y = fastelm.datasets.make_two_spirals(300)
    >>> model = fastelm.CascadeELMClassifier(2, n_stages=10).fit(X, y)
    >>> ax = fastelm.plot.cascade_growth(model, X, y)
    """
    scores = list(model.staged_score(X, y))
    ax = _axes(ax)
    ax.plot(range(1, len(scores) + 1), scores, marker=".", label=label)
    ax.set(xlabel="stages", ylabel="accuracy" if is_classifier(model) else "R²")
    ax.locator_params("x", integer=True)
    if label:
        ax.legend()
    return ax


@documented(_GLOSSARY)
def filters(model: Any, *, most: int = 100, ax: Any = None) -> Any:
    """Draw a fitted LRF model's first filters: in colour if they have three channels, and
    otherwise with the channels side by side. Mid-grey is 0.

    Examples
    --------
    >>> import fastelm
    >>> from sklearn.datasets import load_digits
    >>> model = fastelm.LRFFeatures(9, filter_size=3).fit(load_digits().images)
    >>> ax = fastelm.plot.filters(model)
    """
    bank = model.filters_[:most]
    peaks = np.abs(bank).max(axis=(1, 2, 3), keepdims=True).clip(1e-300)
    bank = 0.5 + bank / (2 * peaks)
    if bank.shape[3] != 3:
        side_by_side = np.concatenate(np.moveaxis(bank, 3, 0), axis=2)
        bank = side_by_side[..., None].repeat(3, axis=3)
    per_row = math.ceil(math.sqrt(len(bank)))
    # White tiles fill the last row, and a white line parts each filter from the next.
    bank = np.pad(bank, [(0, -len(bank) % per_row), (0, 1), (0, 1), (0, 0)], constant_values=1)
    sheet = np.vstack([np.hstack(row) for row in bank.reshape(-1, per_row, *bank.shape[1:])])
    ax = _axes(ax)
    ax.imshow(sheet[:-1, :-1], interpolation="nearest")
    ax.set_axis_off()
    return ax


@documented(_GLOSSARY)
def history(model: Any, *, label: str | None = None, ax: Any = None) -> Any:
    """Draw a fitted model's validation loss after each stage, against the time since its fit began.

    Examples
    --------
    >>> import fastelm
    >>> X, y = fastelm.datasets.make_two_spirals(300)
    >>> ax = fastelm.plot.history(fastelm.fit(X, y))
    """
    seconds = [record["seconds"] for record in model.history_]
    losses = [record["validation_loss"] for record in model.history_]
    ax = _axes(ax)
    ax.plot(seconds, losses, marker=".", label=label)
    ax.set(xlabel="seconds", ylabel="validation loss")
    if label:
        ax.legend()
    return ax


@documented(_GLOSSARY)
def importances(model: Any, *, most: int = 20, ax: Any = None) -> Any:
    """Draw bars for the largest `feature_importances_` of a fitted model of a table.

    Examples
    --------
    >>> import fastelm
    >>> X, y = fastelm.datasets.make_two_spirals(300)
    >>> ax = fastelm.plot.importances(fastelm.fit(X, y))
    """
    shares = model.feature_importances_
    ax = _axes(ax)
    top = np.argsort(shares)[-parameters.count("most", most) :]
    _bars(ax, shares[top], _column_names(model, top))
    ax.set(xlabel="share of the change in the answers")
    return ax


@documented(_GLOSSARY)
def contributions(
    model: Any, row: Any, *, output: int | None = None, most: int = 20, ax: Any = None
) -> Any:
    """Draw what each column adds to one row's score: as bars, or for a series, along its time.

    Examples
    --------
    >>> import fastelm
    >>> X, y = fastelm.datasets.make_two_spirals(300)
    >>> ax = fastelm.plot.contributions(fastelm.fit(X, y), X[:1])
    """
    most = parameters.count("most", most)
    parts = model.predict_contributions(row)
    if not isinstance(parts, np.ndarray):  # those of a sparse linear model
        matrices = parts if isinstance(parts, list) else [parts]
        parts = np.dstack([matrix.toarray() for matrix in matrices])
    if len(parts) != 1:
        raise ValueError(f"row must hold one row, but has {len(parts)}")
    parts = parts.reshape(parts.shape[1], -1)
    if output is None:
        output = parts.sum(axis=0).argmax()
    output = parameters.count("output", output, 0, parts.shape[1] - 1)
    terms = parts[:, output]  # one for each column, then the baseline
    ax = _axes(ax)
    encoding = model._fitted().encoding
    label = f"added to a baseline of {terms[-1]:.4g}, for a score of {terms.sum():.4g}"
    if encoding.time_axis:
        ax.plot(terms[:-1].reshape(encoding.shape[0], -1).T)
        ax.legend([f"channel {c}" for c in range(encoding.shape[0])][:most])
        ax.set(xlabel="step", ylabel=label)
        return ax
    if encoding.vocabulary:
        names, lengths = _by_term(encoding.vocabulary.terms_of(read_texts(row)[0]), terms[:-1])
    else:
        names, lengths = _column_names(model, range(len(terms) - 1)), terms[:-1]
    top = np.argsort(np.abs(lengths))[-most:]
    top = top[lengths[top] != 0]
    _bars(ax, lengths[top], [names[j] for j in top])
    ax.set(xlabel=label)
    return ax


@documented(_GLOSSARY)
def score_against_time(comparison: Comparison, *, ax: Any = None) -> Any:
    """Draw each compared estimator's mean score, ± a deviation, against its median time.

    Examples
    --------
    >>> import fastelm
    >>> X, y = fastelm.datasets.make_two_spirals(300)
    >>> ax = fastelm.plot.score_against_time(fastelm.compare(X, y, n_repeats=1))
    """
    ax = _axes(ax)
    for name, scores in comparison.scores.items():
        seconds = np.median(comparison.seconds[name])
        ax.errorbar(seconds, scores.mean(), scores.std(ddof=1), fmt="o", capsize=3, label=name)
    ax.set(xscale="log", xlabel="seconds to fit", ylabel=comparison.metric)
    ax.legend()
    return ax


def _column_names(model: Any, columns: Any) -> list[Any]:
    """Return the names that these columns had in the fit, or their positions if they had none."""
    names = model._fitted().encoding.names
    return [names[j] for j in columns] if names else list(columns)


def _by_term(words: dict[int, str], parts: Any) -> tuple[list[str], Any]:
    """Return the names and parts of a text's terms, and last those of all the terms it lacks."""
    columns = list(words)
    of_absent_terms = np.delete(parts, columns).sum()
    return [*map(repr, words.values()), "absent terms"], np.append(parts[columns], of_absent_terms)


def _bars(ax: Any, lengths: Any, names: Any) -> None:
    """Draw a named bar for each length. A name is never read as mathematics."""
    ax.barh(range(len(lengths)), lengths, color=np.where(lengths < 0, "C3", "C0"))
    ax.set_yticks(range(len(lengths)), list(map(str, names)), parse_math=False)


def _axes(ax: Any) -> Any:
    """Return `ax`, or the axes of a new figure if it is None."""
    if ax is not None:
        return ax
    return import_extra("matplotlib.pyplot", "plot").subplots(layout="constrained")[1]
