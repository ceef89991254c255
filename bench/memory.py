"""Time and peak resident memory of fits. Linux only; each job runs in a process of its own."""

import argparse
import subprocess
import sys
import tempfile

import h5py
import numpy as np
from scipy import sparse
from sklearn.linear_model import Ridge

import data
import fastelm
from fastelm import ELMClassifier, LRFELMClassifier
from measuring import measured


def wide(folder, repeats=1):
    X, y, _, _ = data.wide(folder)
    X, y = np.tile(X, (repeats, 1)), np.tile(y, repeats)
    with measured(f"{len(X):,} x 784 into 4,096"):
        ELMClassifier(4096, alpha=10, random_state=0).fit(X, y)


class Generated:
    """Rows that are made up when they are read, and never stored."""

    dtype, ndim = np.dtype(np.float32), 2
    base = np.random.default_rng(0).standard_normal((65_521, 32), np.float32)

    def __init__(self, count):
        self.shape = count, 32

    def __getitem__(self, index):
        numbers = np.arange(*index.indices(self.shape[0])) if isinstance(index, slice) else index
        laps, places = np.divmod(numbers, len(self.base))
        return self.base[places] + self.base[laps]

    def labels(self):
        pieces = (self[start : start + 10**5] for start in range(0, self.shape[0], 10**5))
        return np.concatenate([x[:, 0] * x[:, 1] > 0 for x in pieces])


def generated(count):
    X = Generated(count)
    y = X.labels()
    with measured(f"{count:,} x 32 into 1,024, within 256 MiB"):
        model = ELMClassifier(1024, memory_limit="256MiB", random_state=0).fit(X, y)
    print(f"  {model.solver_}, accuracy {model.score(X[:50_000], y[:50_000]):.3f}")


def very_wide(folder):
    X, y, X_test, y_test = data.images("fashion_mnist", folder)
    with measured("Fashion-MNIST into 65,536, within 2 GiB"):
        model = ELMClassifier(65_536, memory_limit="2GiB", random_state=0).fit(X, y)
    print(
        f"  {model.solver_}, alpha {model.alpha_:.0f}, accuracy {model.score(X_test, y_test):.4f}"
    )


def planted_images(rng, count, side):
    """Noise, with faint stripes in the quarter that the class names."""
    X, y = (
        rng.integers(224, size=(count, side, side, 3), dtype=np.uint8),
        rng.integers(4, size=count),
    )
    half = side // 2
    for image, (top, left) in zip(X, half * np.column_stack(np.divmod(y, 2)), strict=True):
        image[top : top + half : 2, left : left + half] += 16
    return X, y


def imagenet_network(_):
    rng = np.random.default_rng(0)
    with tempfile.TemporaryFile() as disk, h5py.File(disk, "w") as file:
        X, y = file.create_dataset("X", (10_000, 224, 224, 3), np.uint8), np.empty(10_000, int)
        for start in range(0, len(y), 200):
            X[start : start + 200], y[start : start + 200] = planted_images(rng, 200, 224)
        with measured("10,000 images of 224 x 224 x 3 into 186,624, within 2 GiB"):
            model = LRFELMClassifier(16, memory_limit="2GiB", random_state=0).fit(X, y)
    print(f"  {model.solver_}, accuracy {model.score(*planted_images(rng, 500, 224)):.3f}")

    X, y = planted_images(rng, 1500, 96)
    model.set_params(memory_limit="150MiB", alpha=100).fit(X, y)
    exact = Ridge(100).fit(model.features_.transform(X), 2 * np.eye(4)[y] - 1).coef_
    difference = np.linalg.norm(model.coef_ - exact) / np.linalg.norm(exact)
    print(f"  at 96 x 96: {model.solver_}, {difference:.0e} from scikit-learn's coefficients")


def wide_sparse(_):
    rng, rows, columns = np.random.default_rng(0), 20_000, 500_000
    places = np.arange(rows).repeat(100), rng.zipf(1.2, 100 * rows) % columns
    X = sparse.csr_array((np.ones(100 * rows), places), (rows, columns)).sign()
    y = X @ rng.standard_normal(columns)
    y = y > np.median(y)
    for name, fit in (("fastelm.fit", fastelm.fit), ("1,024 neurons", ELMClassifier(1024).fit)):
        with measured(f"20,000 x 500,000 with {X.nnz:,} values, {name}"):
            fit(X, y)


JOBS = {
    "wide": wide,
    "wide-x10": lambda folder: wide(folder, 10),
    "rows-2m": lambda _: generated(2_000_000),
    "rows-20m": lambda _: generated(20_000_000),
    "very-wide": very_wide,
    "imagenet-network": imagenet_network,
    "sparse": wide_sparse,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", default="", help=data.DATA_HELP)
    parser.add_argument("--job", choices=JOBS)
    arguments = parser.parse_args()
    if arguments.job:
        JOBS[arguments.job](arguments.data)
    else:
        for job in JOBS:
            subprocess.run([sys.executable, *sys.argv, "--job", job], check=True)
