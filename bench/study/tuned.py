"""A tuned ELM, a tuned MLP and plain fastelm.fit, on the real tables. Times include the search."""

from functools import partial

import numpy as np
from sklearn.model_selection import GridSearchCV, ShuffleSplit

import fastelm

from .equal_size import KINDS
from .reports import comparison_tables, comparisons, errors, panels

# The ELM's alpha is searched by its own leave-one-out error.
ELM_GRID = {
    "n_neurons": [128, 512, 2048],
    "activation": ["relu", "tanh"],
    "weight_scale": [0.5, 2.0],
}
MLP_GRID = {"n_neurons": [64, 256], "alpha": [1e-3, 0.1], "learning_rate": [1e-3, 1e-2]}


def jobs(sets):
    return {
        name: partial(run, load, task, sets.quick)
        for task in KINDS
        for name, load in sets.real(task).items()
    }


def run(load, task, quick):
    X, y = load()
    small = len(X) < 1000

    def tuned(model, grid):
        """Inside each training fold, so that the test fold plays no part in the choice."""
        splits = ShuffleSplit(3 if small else 1, test_size=0.2, random_state=0)
        grid = {"n_neurons": [8, 16]} if quick else grid
        return GridSearchCV(model, grid, cv=splits, error_score="raise")

    mlp = KINDS[task]["MLP"](batch_size=32 if small else 128, patience=10)
    models = {
        "Tuned ELM": tuned(KINDS[task]["ELM"](), ELM_GRID),
        "Tuned MLP": tuned(mlp.set_params(max_epochs=5 if quick else 200), MLP_GRID),
        "fastelm.fit": partial(fastelm.fit, task=task, random_state=0),
    }
    splits, repeats = (2, 1) if quick else (5, 2 if small else 1)
    return vars(fastelm.compare(X, y, models, n_splits=splits, n_repeats=repeats, random_state=0))


def report(results):
    by_set = comparisons(results)
    figure, (ax,) = panels(1, 6, 4.2)
    text = f"# {__doc__}\n\n{comparison_tables(by_set)}"
    text += "As geometric means:\n\n"
    for model in ("Tuned ELM", "fastelm.fit"):
        ratios = [errors(each, model) / errors(each, "Tuned MLP") for each in by_set.values()]
        times = [
            np.median(each.seconds[model]) / np.median(each.seconds["Tuned MLP"])
            for each in by_set.values()
        ]
        ax.semilogx(times, ratios, "o", label=model)
        error, time = np.exp(np.log([ratios, times]).mean(axis=1))
        text += f"- {model}: {error:.3f} of the MLP's error in {time:.3f} of its time.\n"
    ax.axhline(1, color="grey", linewidth=1)
    ax.set(xlabel="time / tuned MLP's time", ylabel="error / tuned MLP's error")
    ax.legend()
    return text, figure
