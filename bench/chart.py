"""Time against error on tables, series, text and images, beside the usual tools, for the README."""

import argparse
import json
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from lightgbm import LGBMClassifier
from matplotlib.figure import Figure
from sklearn.linear_model import RidgeClassifierCV
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

import data
import fastelm
import peers
from measuring import timed

ours = partial(fastelm.fit, task="classification", random_state=0)


def standardised(model):
    return make_pipeline(StandardScaler(), model).fit


def mlp(X, y):
    return standardised(MLPClassifier(256, early_stopping=len(y) > 4000, random_state=0))(X, y)


def hpelm(X, y):
    """A neuron for every five rows, up to 2,048."""
    scaler = StandardScaler().fit(X)
    elm = peers.hpelm_elm(scaler.transform(X), y, min(len(y) // 5, 2048), 0.1)
    return argparse.Namespace(predict=lambda X: elm.predict(scaler.transform(X)))


def minirocket(X, y):
    from aeon.transformations.collection.convolution_based import MiniRocket

    steps = MiniRocket(n_jobs=-1, random_state=0), StandardScaler(with_mean=False)
    return make_pipeline(*steps, RidgeClassifierCV(np.logspace(-3, 3, 10))).fit(X, y)


def tables(folder):
    for name in data.table_names(folder):
        X, y = data.table(name, folder)
        if y.dtype.kind == "i":
            y = np.unique(y, return_inverse=True)[1]
            X, X_test, y, y_test = train_test_split(X, y, test_size=0.3, random_state=0)
            yield name, X, y, X_test, y_test


def series(folder):
    for name, X, *rest in data.series(folder):
        minirocket(X[:8], np.arange(8) % 2).predict(X[:8])  # compiles it
        yield name, X, *rest


PANELS = {
    "tables": (
        tables,
        {
            "fastelm": ours,
            "LightGBM": LGBMClassifier(verbose=-1).fit,
            "MLP": mlp,
            "LinearSVC": standardised(LinearSVC()),
            "hpelm": hpelm,
        },
    ),
    "series": (series, {"fastelm": partial(ours, model="series"), "MiniRocket": minirocket}),
    "text": (
        lambda folder: [("clinc150", *data.text(folder))],
        {"fastelm": ours, "LinearSVC": LinearSVC().fit},
    ),
}


def contest(sets, fits):
    """For each contender, the mean share of mistakes, and the seconds to fit and predict all."""

    def run(fit, X, y, X_test, y_test):
        predicted, seconds = timed(lambda: fit(X, y).predict(X_test))
        return np.mean(predicted != y_test), seconds

    results = []
    for name, *parts in sets:
        results.append([run(fit, *parts) for fit in fits.values()])
        print(f"  {name}:", *(f"{e:.3f} ({s:.2f} s)" for e, s in results[-1]), flush=True)
    errors, seconds = np.transpose(results)
    return len(results), zip(fits, errors.mean(axis=1), seconds.sum(axis=1), strict=True)


RACE_TITLES = {
    "fashion_mnist": "Fashion-MNIST",
    "cifar10": "CIFAR-10",
    "flat": "Fashion-MNIST as 784 columns",
}


def draw_races(axes, races):
    for ax, (name, title) in zip(axes, RACE_TITLES.items(), strict=True):
        for contender, runs in races[name].items():
            seconds, accuracies = np.transpose(runs)
            colour = "C3" if contender == "fastelm" else "dimgrey"
            label = "fastelm, by effort" if contender == "fastelm" else f"{contender}, by epochs"
            ax.plot(seconds, 100 * (1 - accuracies), "o-", color=colour, label=label)
        ax.set(title=title, xscale="log", xlabel="seconds to fit", ylim=(0, 1.1 * ax.get_ylim()[1]))
        ax.set(xlim=(1, 1000))
        ax.legend(frameon=False, loc="lower left")
        ax.spines[["top", "right"]].set_visible(False)
    axes[0].set_ylabel("test error, %")


def main(folder, race_path, path):
    figure = Figure((10, 6), layout="constrained")
    axes, race_axes = figure.subplots(2, 3)
    draw_races(race_axes, json.loads(Path(race_path).read_text()))
    for ax, (kind, (sets, fits)) in zip(axes, PANELS.items(), strict=True):
        count, points = contest(sets(folder), fits)
        for name, error, seconds in points:
            print(f"{kind}, {name}: {error:.4f} in {seconds:.2f} s")
            colour = "C3" if name == "fastelm" else "dimgrey"
            ax.plot(seconds, 100 * error, "o", color=colour)
            offset = (6, -8) if name == "LightGBM" else (6, 2)  # which lies beside hpelm
            ax.annotate(name, (seconds, 100 * error), offset, textcoords="offset points", c=colour)
        ax.set(xlim=(0, 1.35 * ax.get_xlim()[1]), ylim=(0, 1.2 * ax.get_ylim()[1]))
        ax.set(title=f"{kind.title()}: {count} set{'s' * (count > 1)}", xlabel="seconds in all")
        ax.spines[["top", "right"]].set_visible(False)
    axes[0].set_ylabel("mean test error, %")
    figure.savefig(path, dpi=110)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True, help=data.DATA_HELP)
    parser.add_argument("--race", default="race.json", help="what race.py wrote")
    parser.add_argument("--out", default="docs/pictures/time-and-error.png")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    main(options.data, options.race, options.out)
