"""Whole fits and predictions, beside other ELMs."""

from functools import partial

import pytest

import data
import fastelm
import peers


def fastelm_elm(X, y, n_neurons, alpha, **params):
    """Like its peers, it keeps nothing for a later `partial_fit`."""
    params = {"keep_statistics": False, "random_state": 0} | params
    return fastelm.ELMClassifier(n_neurons, alpha=alpha, **params).fit(X, y)


FITS = {
    "fastelm": fastelm_elm,
    "fastelm-exact": partial(fastelm_elm, keep_statistics="auto"),
    "fastelm-float32": partial(fastelm_elm, precision="float32"),
    "fastelm-auto-alpha": lambda X, y, n_neurons, alpha: fastelm_elm(X, y, n_neurons, "auto"),
    "blas": peers.blas_elm,
    "hpelm": peers.hpelm_elm,
    "scikit-learn": peers.scikit_learn_elm,
}


@pytest.mark.parametrize("name", FITS)
def test_wide(time_fit, folder, name):
    time_fit("wide", partial(FITS[name], n_neurons=4096, alpha=10), *data.wide(folder))


@pytest.mark.parametrize("name", FITS)
def test_tall(time_fit, name):
    time_fit("tall", partial(FITS[name], n_neurons=1024, alpha=10), *data.tall())


@pytest.mark.parametrize("name", ["fastelm", "scikit-learn"])
def test_small(time_fit, folder, name):
    X, y = data.table("pima", folder)
    time_fit("small", partial(FITS[name], n_neurons=80, alpha=1), X, y, X, y, rounds=300)


@pytest.mark.parametrize("name", ["fastelm", "blas", "hpelm", "scikit-learn"])
@pytest.mark.benchmark(group="predict")
def test_predict(benchmark, folder, name):
    X, y, X_test, _ = data.wide(folder)
    benchmark(FITS[name](X[:10_000], y[:10_000], 4096, 10).predict, X_test)


@pytest.mark.parametrize("name", ["fastelm", "scikit-learn"])
@pytest.mark.benchmark(group="one row")
def test_one_row(benchmark, folder, name):
    X, y = data.table("pima", folder)
    benchmark(FITS[name](X, y, 80, 1).predict, X[:1])
