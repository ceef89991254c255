"""What plain `fastelm.fit` scores, and how honest its intervals and probabilities are."""

import argparse
import resource
import warnings
from functools import partial

import numpy as np
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.compose import TransformedTargetRegressor
from sklearn.model_selection import KFold
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import data
import fastelm
from measuring import timed


def contenders(classes, n_rows):
    mlp = (MLPClassifier if classes else MLPRegressor)(
        hidden_layer_sizes=256, early_stopping=n_rows > 4000, random_state=0
    )
    mlp = mlp if classes else TransformedTargetRegressor(mlp, transformer=StandardScaler())
    task = "classification" if classes else "regression"
    return {
        "fastelm": partial(fastelm.fit, task=task, random_state=0),
        "MLP": make_pipeline(StandardScaler(), mlp).fit,
        "LightGBM": (LGBMClassifier if classes else LGBMRegressor)(verbose=-1).fit,
    }


def cross_validate(fit, X, y, classes):
    """Error, seconds, and the calibration error or the coverage of 90% intervals."""
    seconds, rows = 0, []
    for train, test in list(KFold(5, shuffle=True, random_state=1).split(X))[
        : 5 if len(y) < 5000 else 1
    ]:
        model, spent = timed(fit, X[train], y[train])
        seconds += spent
        claims = np.full(len(test), np.nan)
        if classes:
            claims = model.predict_proba(X[test]).max(axis=1)
        elif hasattr(model, "predict_interval"):
            lower, upper = model.predict_interval(X[test], 0.9)
            claims = (lower <= y[test]) & (y[test] <= upper)
        rows.append([y[test], model.predict(X[test]), claims])
    truth, predicted, claims = np.hstack(rows)
    if not classes:
        return np.sqrt(np.mean((predicted - truth) ** 2)) / truth.std(), seconds, claims.mean()
    gaps = np.bincount(np.minimum(10 * claims, 9).astype(int), claims - (predicted == truth))
    # Five more mistakes keep a nearly perfect score from ruling a mean of ratios.
    return (np.sum(predicted != truth) + 5) / len(truth), seconds, np.abs(gaps).sum() / len(truth)


def tables(folder):
    print("| Set | fastelm | MLP | LightGBM | Calibration error, or coverage |")
    results, kinds = [], []
    for name in data.table_names(folder):
        X, y = data.table(name, folder)
        kinds.append(classes := y.dtype.kind == "i")
        results.append(
            [cross_validate(f, X, y, classes) for f in contenders(classes, len(y)).values()]
        )
        errors, _, honesty = zip(*results[-1], strict=True)
        print(
            "", name, *(f"{e:.4f}" for e in errors), f"{honesty[0]:.3f}", "", sep=" | ", flush=True
        )
    (errors, seconds, honesty), kinds = np.transpose(results), np.array(kinds)
    print("fastelm's error over each's:", np.exp(np.log(errors[0] / errors).mean(axis=1)).round(3))
    print("sets where it is lower:", (errors[0] < errors).sum(axis=1), "of", len(kinds))
    print("seconds:", seconds.sum(axis=1).round(1))
    print("mean calibration error:", honesty[:, kinds].mean(axis=1).round(3))
    print(
        "least, mean, most coverage:",
        *(f(honesty[0, ~kinds]).round(3) for f in (np.min, np.mean, np.max)),
    )


def images(folder, name, **params):
    X, y, X_test, y_test = data.images(name, folder)
    model, seconds = timed(fastelm.fit, X, y, random_state=0, **params)
    accuracy, peak = model.score(X_test, y_test), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(f"{name}: {accuracy:.4f} in {seconds:.1f} s and {peak / 2**20:.1f} GiB,", end=" ")
    print(f"{model.coef_.shape[1]:,} features, augment={model.augment_!r}")


JOBS = {
    "tables": tables,
    **{name: partial(images, name=name) for name in ("mnist", "fashion_mnist", "cifar10")},
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=JOBS)
    parser.add_argument("--data", help=data.DATA_HELP)
    options = parser.parse_args()
    warnings.filterwarnings("ignore", module="sklearn")  # the MLP often stops at its last epoch
    JOBS[options.job](options.data)
