"""`memory_limit` bounds all that a fit adds to the process, and not only what NumPy reports."""

import sys

import pytest

from processes import run

pytestmark = [
    pytest.mark.measures_memory,
    pytest.mark.skipif(sys.platform != "linux", reason="reads /proc"),
]

MEASURE = """
import re, numpy as np, pandas as pd, scipy.sparse
from pathlib import Path
from fastelm import *

def mib(key):
    return int(re.search(key + r":\\s+(\\d+)", Path("/proc/self/status").read_text())[1]) / 1024

rng = np.random.default_rng(0)
normal = lambda *shape: rng.standard_normal(shape, np.float32)
ELMRegressor(8).fit(normal(2000, 3), normal(2000))  # loads the libraries

def counts(n, columns, a_row):
    parts = np.ones(n * a_row), rng.integers(columns, size=n * a_row), np.arange(n + 1) * a_row
    return scipy.sparse.csr_array(parts, (n, columns))

def levels(n, columns, count):
    names = np.array([f"level {{k}}" for k in range(count)], object)
    return pd.DataFrame(names[rng.integers(count, size=(n, columns))]).add_prefix("c")

X, y, model = {}
Path("/proc/self/clear_refs").write_text("5")
before = mib("VmRSS")
try:
    model.set_params(memory_limit="{}MiB", random_state=0).fit(X, y)
    print("fitted", end=" ")
except MemoryError:
    print("refused", end=" ")
print(mib("VmHWM") - before)
"""
JOBS = {
    "classes": ("normal(8000, 20), np.arange(8000) % 2000, ELMClassifier(128)", 128),
    "outputs": ("normal(8000, 20), normal(8000, 1500), ELMRegressor(128)", 128),
    "columns": ("normal(8000, 5000), normal(8000), ELMRegressor(512)", 128),
    "frame": (
        "pd.DataFrame(normal(500_000, 20)).add_prefix('c').assign(kind=pd.Categorical.from_codes("
        "np.arange(500_000) % 3, list('abc'))), normal(500_000) > 0, ELMClassifier(64)",
        48,
    ),
    "stages": (
        "(X := normal(300_000, 20)), np.sin(3 * X[:, 0]) * (X[:, 1] > 0) + normal(300_000) / 9, "
        "AutoELMRegressor()",
        96,
    ),
    "staged classes": (
        "(X := normal(40_000, 30)), (X[:, :20] > 1).argmax(axis=1), AutoELMClassifier()",
        96,
    ),
    "images": (
        "(X := rng.integers(256, size=(40_000, 16, 16), dtype='u1')), "
        "(X[:, :8].mean((1, 2)) > 127) ^ (X[:, 8:].std((1, 2)) > 74), AutoELMClassifier()",
        128,
    ),
    "embeddings": (
        "(X := normal(90, 200)[np.arange(60_000) % 90] + 2 * normal(60_000, 200)), "
        "np.arange(60_000) % 3, AutoELMClassifier()",
        96,
    ),
    "csc": (
        "scipy.sparse.random(100_000, 300, 0.05, 'csc', random_state=rng), normal(100_000), "
        "ELMRegressor(64)",
        64,
    ),
    "channels": (
        "normal(100, 1000, 50), np.arange(100) % 2, AutoELMClassifier(model='series')",
        96,
    ),
    "long series": ("normal(60, 40_000), np.arange(60) % 2, SeriesELMClassifier(128)", 64),
    "many series": (
        "normal(3000, 30), np.arange(3000) % 2, AutoELMClassifier(model='series')",
        256,
    ),
    "wide table": ("(X := normal(500, 5000)), X[:, 0] + normal(500), AutoELMRegressor()", 400),
    "wide classes": ("(X := normal(2500, 1500)), X[:, 0] > normal(2500), AutoELMClassifier()", 160),
    "cascade": (
        "(X := normal(30_000, 40)), np.abs(X[:, 0]), CascadeELMRegressor(n_stages=8)",
        96,
    ),
    "log loss": ("(X := normal(30_000, 9)), X.argmax(axis=1), ELMClassifier(256, loss='log')", 64),
    "non-zeros": (
        "counts(8000, 50_000, 150), np.arange(8000) % 2, AutoELMClassifier(n_neurons=0)",
        110,
    ),
    "hashed": ("counts(8000, 5_000_000, 20), np.arange(8000) % 2, ELMClassifier(128)", 64),
    "levels": ("levels(100_000, 6, 40_000), normal(100_000), AutoELMRegressor()", 192),
    "indicators": ("levels(8000, 60, 60), normal(8000), AutoELMRegressor(effort='quick')", 400),
    "dates": (
        "pd.DataFrame(normal(200_000, 5)).add_prefix('c').assign(t=pd.date_range('2000', "
        "periods=200_000, freq='h')), normal(200_000), AutoELMRegressor()",
        96,
    ),
    "large images": (
        "normal(200, 128, 128, 3), np.arange(200) % 2, AutoELMClassifier(effort='quick')",
        128,
    ),
}
TOO_LARGE = {
    "channels": (
        "normal(100, 1000, 50), np.arange(100) % 2, AutoELMClassifier(model='series')",
        16,
    ),
    "long series": ("normal(10, 1_000_000), np.arange(10) % 2, SeriesELMClassifier()", 32),
    "wide table": ("normal(300, 40_000), normal(300), AutoELMRegressor()", 64),
    "non-zeros": ("counts(20_000, 100_000, 300), np.arange(20_000) % 2, AutoELMClassifier()", 64),
    "sparse columns": ("counts(200, 100_000_000, 5), np.arange(200) % 2, AutoELMClassifier()", 64),
    "levels": ("levels(100_000, 12, 60_000), normal(100_000), AutoELMRegressor()", 32),
}


@pytest.mark.parametrize("job", JOBS)
def test_a_fit_keeps_within_the_limit(job):
    setup, limit = JOBS[job]
    outcome, used = run(MEASURE.format(setup, limit)).split()
    assert (outcome, float(used) < limit) == ("fitted", True), used


@pytest.mark.parametrize("job", TOO_LARGE)
def test_so_does_one_that_may_be_refused(job):
    setup, limit = TOO_LARGE[job]
    assert float(run(MEASURE.format(setup, limit)).split()[1]) < limit
