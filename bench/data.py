"""The benchmarks' data: from .npz files in a folder if one is given, and otherwise from OpenML."""

from functools import cache
from pathlib import Path

import numpy as np
from sklearn import datasets
from sklearn.feature_extraction.text import TfidfVectorizer

OPENML_IDS = {"fashion_mnist": 40996, "mnist": 554, "cifar10": 40927, "pima": 37}
BUNDLED = {
    "iris": datasets.load_iris,
    "wine": datasets.load_wine,
    "breast_cancer_wdbc": datasets.load_breast_cancer,
    "diabetes_progression": datasets.load_diabetes,
}
DATA_HELP = "folder of .npz files, with X and y, or X_train, y_train, X_test and y_test"


def _download(name):
    X, y = datasets.fetch_openml(data_id=OPENML_IDS[name], return_X_y=True, as_frame=False)
    return X, np.unique(y, return_inverse=True)[1]


@cache
def images(name, folder):
    """X, y, X_test, y_test, with uint8 pixels."""
    if folder:
        file = np.load(Path(folder, f"{name}.npz"))
        return file["X_train"], file["y_train"], file["X_test"], file["y_test"]
    X, y = _download(name)
    X = X.astype(np.uint8)
    X = np.moveaxis(X.reshape(-1, 3, 32, 32), 1, 3) if name == "cifar10" else X.reshape(-1, 28, 28)
    return X[:-10_000], y[:-10_000], X[-10_000:], y[-10_000:]


def has_table(name, folder):
    return Path(folder, f"{name}.npz").exists() if folder else name in BUNDLED | OPENML_IDS


def table(name, folder):
    if folder:
        file = np.load(Path(folder, f"{name}.npz"))
        return file["X"], file["y"]
    return BUNDLED[name](return_X_y=True) if name in BUNDLED else _download(name)


def table_names(folder):
    if not folder:
        return list(BUNDLED)
    return [path.stem for path in sorted(Path(folder).glob("*.npz")) if "X" in np.load(path)]


@cache
def wide(folder):
    """Fashion-MNIST as 784 float32 columns."""
    X, y, X_test, y_test = images("fashion_mnist", folder)
    X, X_test = (part.reshape(len(part), -1) / np.float32(255) for part in (X, X_test))
    return X, y, X_test, y_test


@cache
def tall():
    """500,000 generated rows of 32 columns, in five classes."""
    X, y = datasets.make_classification(
        550_000, 32, n_informative=32, n_redundant=0, n_classes=5, class_sep=2, random_state=0
    )
    X = X.astype(np.float32)
    return X[:500_000], y[:500_000], X[500_000:], y[500_000:]


def series(folder):
    """Each set's name, X, y, X_test and y_test, from the folder's own folder `series`."""
    for path in sorted(Path(folder, "series").glob("*.npz")):
        X, y, X_test, y_test = images(f"series/{path.stem}", folder)
        yield path.stem, X.astype(np.float32), y, X_test.astype(np.float32), y_test


def text(folder):
    """CLINC150 as TF-IDF, from its requests as UTF-8 bytes."""
    X, y, X_test, y_test = map(np.char.decode, images("clinc150", folder))
    words = TfidfVectorizer(sublinear_tf=True).fit(X)
    return words.transform(X), y, words.transform(X_test), y_test
