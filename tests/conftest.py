import numpy as np
import pytest
from hypothesis import HealthCheck, settings
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from fastelm import _cpu

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(params=_cpu.runnable_kernels())
def instruction_set(request):
    """Runs a test once with each table of kernels that this CPU supports."""
    before = _cpu.active_kernels()
    _cpu.use_kernels(request.param)
    yield request.param
    _cpu.use_kernels(before)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def digits():
    """X, X_test, y, y_test, read-only so that any write to an input fails."""
    parts = train_test_split(*load_digits(return_X_y=True), random_state=0)
    for part in parts:
        part.flags.writeable = False
    return parts
