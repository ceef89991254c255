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
from fastelm import AutoELMClassifier, AutoELMRegressor, ELMClassifier, ELMRegressor

def mib(key):
    return int(re.search(key + r":\\s+(\\d+)", Path("/proc/self/status").read_text())[1]) / 1024

rng = np.random.default_rng(0)
normal = lambda *shape: rng.standard_normal(shape, np.float32)
ELMRegressor(8).fit(normal(2000, 3), normal(2000))  # loads the libraries
X, y, model = {}
Path("/proc/self/clear_refs").write_text("5")
before = mib("VmRSS")
model.set_params(memory_limit="{}MiB").fit(X, y)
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
}


@pytest.mark.parametrize("job", JOBS)
def test_a_fit_keeps_within_the_limit(job):
    setup, limit = JOBS[job]
    assert float(run(MEASURE.format(setup, limit))) < limit
