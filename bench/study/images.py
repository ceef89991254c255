"""LRF-ELM, a CNN of the same shape, an ELM and an MLP on HOG features, and fastelm.fit."""

from functools import partial

import numpy as np
from skimage.feature import hog

import fastelm
from fastelm import ELMClassifier, LRFELMClassifier, plot
from fastelm.baselines import CNNClassifier, MLPClassifier

from .equal_size import NEURONS_AN_INPUT, C
from .reports import comparison_tables, comparisons, panels

IMAGES = 10_000


def jobs(sets):
    return {name: partial(run, load, sets.quick) for name, load in sets.images(IMAGES).items()}


def run(load, quick):
    X, y = load()
    channels = -1 if X.ndim == 4 else None
    gradients = np.array([hog(image, 9, (8, 8), (2, 2), channel_axis=channels) for image in X])
    width, epochs = NEURONS_AN_INPUT * gradients.shape[1], 2 if quick else 200
    on_pixels = {
        "LRF-ELM": LRFELMClassifier(alpha=C),
        "CNN": CNNClassifier(alpha=C, max_epochs=epochs),
        "fastelm.fit": partial(fastelm.fit, task="classification", random_state=0),
    }
    on_gradients = {
        "HOG + ELM": ELMClassifier(width, alpha=C),
        "HOG + MLP": MLPClassifier(width, alpha=C, batch_size=32, max_epochs=epochs),
    }
    # One seed gives both the same folds.
    folds = {"n_splits": 2 if quick else 5, "n_repeats": 1, "random_state": 0}
    result = fastelm.compare(X, y, on_pixels, **folds)
    more = fastelm.compare(gradients, y, on_gradients, **folds)
    return vars(result) | {
        "scores": result.scores | more.scores,
        "seconds": result.seconds | more.seconds,
    }


def report(results):
    by_set = comparisons(results)
    figure, axes = panels(len(by_set), 3.6, 3.4)
    for ax, (name, each) in zip(axes, by_set.items(), strict=True):
        plot.score_against_time(each, ax=ax).set_title(name)
        ax.get_legend().remove()
    figure.legend(*ax.get_legend_handles_labels(), loc="outside lower center", ncols=5)
    return f"# {__doc__}\n\n{comparison_tables(by_set)}", figure
