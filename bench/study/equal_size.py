"""An ELM against an MLP of the same size: ReLU, C = 0.01, and 10 neurons for each input."""

from functools import partial

import numpy as np

from fastelm import ELMClassifier, ELMRegressor, compare
from fastelm.baselines import MLPClassifier, MLPRegressor

from .reports import comparison_tables, comparisons, errors, panels

KINDS = {
    "classification": {"ELM": ELMClassifier, "MLP": MLPClassifier},
    "regression": {"ELM": ELMRegressor, "MLP": MLPRegressor},
}
NEURONS_AN_INPUT, C = 10, 0.01


def jobs(sets):
    return {
        name: partial(run, load, task, sets.quick)
        for task in KINDS
        for name, load in (sets.real(task) | sets.generated(task)).items()
    }


def run(load, task, quick):
    X, y = load()
    width = NEURONS_AN_INPUT * X.shape[1]
    models = {name: kind(width, alpha=C) for name, kind in KINDS[task].items()}
    epoch_cost = len(X) * (width * X.shape[1] + 50_000)  # the constant is a step's overhead
    repeats = 10 if epoch_cost < 1.5e8 else 3 if epoch_cost < 7e8 else 1
    splits, repeats = (2, 1) if quick else (5, repeats)
    return vars(compare(X, y, models, n_splits=splits, n_repeats=repeats, random_state=0))


def report(results):
    by_set = comparisons(results)
    figure, (ax,) = panels(1, 6, 4.2)
    gains = {
        name: np.median(each.seconds["MLP"]) / np.median(each.seconds["ELM"])
        for name, each in by_set.items()
    }
    for label, mark in (("classification", "F1"), ("regression", "RMSE")):
        some = [name for name, each in by_set.items() if mark in each.metric]
        ratios = [
            (errors(by_set[n], "ELM") + 1e-3) / (errors(by_set[n], "MLP") + 1e-3) for n in some
        ]
        ax.loglog([gains[name] for name in some], ratios, "o", label=label)
    ax.axhline(1, color="grey", linewidth=1)
    ax.set(xlabel="MLP's time / ELM's time", ylabel="ELM's error / MLP's error (each + 0.001)")
    ax.legend()
    least, median, most = np.quantile(list(gains.values()), [0, 0.5, 1])
    speed = f"The MLP takes {least:.0f} to {most:.0f} times as long; the median is {median:.0f}.\n"
    return f"# {__doc__}\n\n{comparison_tables(by_set)}{speed}", figure
