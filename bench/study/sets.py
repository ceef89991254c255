"""The study's data. Each set is a function that returns X and y."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from sklearn import datasets as bundled

import data
from fastelm import datasets

# The tables of the comparison paper that are to hand, and then the cascade paper's.
REAL = {
    "classification": (
        "iris wine breast_cancer_wdbc breast_cancer_ljubljana sonar glass satimage "
        "urban_land_cover cnae9 covertype_15k pima"
    ),
    "regression": (
        "diabetes_progression auto_mpg machine_cpu servo bank8fm delta_ailerons "
        "california_housing_sklearn"
    ),
}


@dataclass(frozen=True)
class Sets:
    folder: str | None
    quick: bool

    def real(self, task):
        names = [name for name in REAL[task].split() if data.has_table(name, self.folder)]
        return {name: partial(data.table, name, self.folder) for name in self._few(names)}

    def generated(self, task):
        if task == "classification":
            families = [
                (datasets.make_hyperspheres, (2, 3, 10, 100)),
                (datasets.make_hypercube, (2, 3, 5, 10)),
                (datasets.make_spirals, (2, 3)),
            ]
        else:
            families = [
                (datasets.make_linear, (1, 10, 100)),
                (datasets.make_quadratic, (1, 10, 100)),
                (bundled.make_friedman1, (5, 10, 100)),
                *((make, (None,)) for make in (bundled.make_friedman2, bundled.make_friedman3)),
                *((make, (None,)) for make in (datasets.make_sine, datasets.make_cosine)),
                (datasets.make_sinc, (None,)),
            ]
        sets = {}
        for make, sizes in families:
            for size in sizes:
                name = make.__name__.removeprefix("make_") + (f"_{size}" if size else "")
                columns = {"n_features": size} if size else {}
                count = 100 if self.quick else 2000
                sets[name] = partial(make, count, **columns, noise=0.1, random_state=0)
        return {name: sets[name] for name in self._few(list(sets))}

    def images(self, count):
        if self.quick:
            return {"digits": _digits}
        names = "mnist", "fashion_mnist", "cifar10"
        return {name: partial(self._first_images, name, count) for name in names}

    def _first_images(self, name, count):
        X, y, _, _ = data.images(name, self.folder)
        return X[:count], y[:count]

    def _few(self, names):
        return names[:2] if self.quick else names


def _digits():
    digits = bundled.load_digits()
    return np.uint8(digits.images[:120].repeat(2, 1).repeat(2, 2)), digits.target[:120]
