"""How much an ELM's weighted F1 depends on C, the activation f, and the neurons an input h."""

import itertools
from functools import partial

import numpy as np
from scipy import stats

from fastelm import ELMClassifier, compare

from .reports import SIGNIFICANCE, panels, table

LEVELS = {
    "C": [1e-4, 3e-4, 1e-3, 3e-3, 0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100, 300],
    "f": ["sigmoid", "tanh", "relu", "threshold"],
    "h": [0.1, 0.3, 1, 3, 10, 30],
}
TOO_SLOW = {"cnae9", "covertype_15k", "urban_land_cover", "hyperspheres_100"}


def jobs(sets):
    tables = sets.real("classification") | sets.generated("classification")
    return {
        name: partial(run, load, sets.quick)
        for name, load in tables.items()
        if name not in TOO_SLOW
    }


def run(load, quick):
    X, y = load()
    models = {
        f"{C} {f} {h}": ELMClassifier(max(round(h * X.shape[1]), 1), activation=f, alpha=C)
        for C, f, h in itertools.product(*LEVELS.values())
    }
    result = compare(X, y, models, n_splits=2 if quick else 5, n_repeats=1, random_state=0)
    means = [scores.mean() for scores in result.scores.values()]
    return np.reshape(means, [len(levels) for levels in LEVELS.values()])


def variance_indices(scores):
    """Sobol's, which on a full grid are exact: no sampling is needed."""
    axes, names = range(scores.ndim), list(LEVELS)

    def share(*kept):
        return scores.mean(axis=tuple(a for a in axes if a not in kept)).var() / scores.var()

    first = {names[a]: share(a) for a in axes}
    return first | {
        f"{names[a]}, {names[b]}": share(a, b) - share(a) - share(b)
        for a, b in itertools.combinations(axes, 2)
    }


def rank_tests(scores):
    """For (sets, levels): Friedman's p, the mean ranks, and Nemenyi's p for each pair (Demšar)."""
    sets, levels = scores.shape
    ranks = stats.rankdata(-scores, axis=1).mean(axis=0)
    gaps = np.abs(ranks - ranks[:, None]) / np.sqrt(levels * (levels + 1) / (12 * sets))
    nemenyi = stats.studentized_range.sf(gaps, levels, np.inf)
    return stats.friedmanchisquare(*scores.T).pvalue, ranks, nemenyi


def report(results):
    scores = np.array(list(results.values()))
    indices = {name: variance_indices(each) for name, each in zip(results, scores, strict=True)}
    kinds = list(next(iter(indices.values())))
    indices["Mean"] = {k: np.mean([each[k] for each in indices.values()]) for k in kinds}
    rows = [[name, *(f"{value:.3f}" for value in each.values())] for name, each in indices.items()]
    text = f"# {__doc__}\n\n{table(['Share of variance', *kinds], rows)}"
    figure, axes = panels(len(LEVELS))
    figure.suptitle("Each set in grey, and their mean")
    for axis, (ax, (name, levels)) in enumerate(zip(axes, LEVELS.items(), strict=True), 1):
        means = scores.mean(axis=tuple({1, 2, 3} - {axis}))
        friedman, ranks, nemenyi = rank_tests(means)
        labels = np.array([str(level) for level in levels])
        rows = [
            [label, f"{rank:.1f}", ", ".join(labels[p < SIGNIFICANCE])]
            for label, rank, p in zip(labels, ranks, nemenyi, strict=True)
        ]
        text += f"Friedman's test for {name}: p = {friedman:.2g}\n\n"
        text += table([name, "Mean rank", "Differs by Nemenyi's test from"], rows)
        ax.plot(labels, means.T, color="lightgrey", linewidth=1)
        ax.plot(labels, means.mean(axis=0), "o-")
        ax.set(xlabel=name, ylabel="weighted F1")
        ax.tick_params("x", rotation=60)
    return text, figure
