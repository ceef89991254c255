"""The cascade paper's curves and surface: test accuracy with tanh neurons, as means over seeds."""

from functools import partial

import numpy as np
from matplotlib.figure import Figure
from sklearn.model_selection import train_test_split

from fastelm import CascadeELMClassifier, ELMClassifier, datasets

from .reports import table

WIDTHS = [1, 2, 3, 5, 7, 10, 15, 20, 25, 30, 40, 50]
STAGE_SIZES, STAGES = [1, 2, 3, 5, 7, 10, 15, 20], 50
SHOWN = [1, 5, 10]


def jobs(sets):
    loads = {"two_spirals": partial(datasets.make_two_spirals, random_state=0)}
    loads |= {name: load for name, load in sets.real("classification").items() if name == "pima"}
    return {name: partial(run, load, 1 if sets.quick else 20) for name, load in loads.items()}


def run(load, seeds):
    runs = [one_seed(*load(), seed) for seed in range(seeds)]
    return {name: np.mean([each[name] for each in runs], axis=0) for name in runs[0]}


def one_seed(X, y, seed):
    X, X_test, y, y_test = train_test_split(X, y, test_size=0.5, random_state=seed)

    def fitted(kind, width, **params):
        return kind(width, activation="tanh", random_state=seed, **params).fit(X, y)

    curves = {
        "ELM": [fitted(ELMClassifier, w).score(X_test, y_test) for w in WIDTHS],
        "shallow": [
            fitted(CascadeELMClassifier, w, topology="shallow").score(X_test, y_test)
            for w in WIDTHS
        ],
    }
    for topology in ("single", "full"):
        models = (
            fitted(CascadeELMClassifier, size, topology=topology, n_stages=STAGES)
            for size in STAGE_SIZES
        )
        curves[topology] = [list(model.staged_score(X_test, y_test)) for model in models]
    return curves


def report(results):
    figure = Figure((14, 3.3 * len(results)), layout="constrained")
    text, stages = f"# {__doc__}\n\n", np.arange(1, STAGES + 1)
    grid = figure.subplots(len(results), 4, squeeze=False)
    for (flat, *chains, surface), (name, curves) in zip(grid, results.items(), strict=True):
        for model in ("ELM", "shallow"):
            flat.plot(WIDTHS, curves[model], marker=".", label=model)
        flat.set(title=name, xlabel="neurons", ylabel="test accuracy")
        flat.legend()
        rows = [[model, *(f"{s:.3f}" for s in curves[model])] for model in ("ELM", "shallow")]
        text += table([f"{name}: neurons", *WIDTHS], rows)

        rows, ends = [], [1, 2, 5, 10, 25, STAGES]
        for ax, topology in zip(chains, ("single", "full"), strict=True):
            for size in SHOWN:
                curve = curves[topology][STAGE_SIZES.index(size)]
                ax.plot(stages, curve, label=f"{size} a stage")
                rows.append([f"{topology}, {size} a stage", *(f"{curve[e - 1]:.3f}" for e in ends)])
            ax.set(title=f"{topology} cascade", xlabel="stages")
            ax.sharey(flat)
            ax.legend()
        text += table([f"{name}: stages", *ends], rows)

        figure.colorbar(surface.contourf(stages, STAGE_SIZES, curves["full"], 12))
        surface.set(title="full cascade", xlabel="stages", ylabel="neurons a stage")
    return text, figure
