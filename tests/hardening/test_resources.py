"""Memory caps, sizes past the limits, leaks, and a save that cannot finish."""

import signal
import subprocess
import sys

import numpy as np
import pytest

import fastelm
from fastelm import kernels
from processes import run

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's resource limits")

CAPPED = """
import resource, numpy as np, psutil, fastelm
from fastelm import kernels
X = np.random.default_rng(0).random((3000, 12, 12))
rows, y = X.reshape(3000, -1), X[:, 0, 0]
model = fastelm.ELMRegressor(600, alpha=1).fit(X, y)
before = model.predict(X)
cap = psutil.Process().memory_info().vms + (300 << 20)
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
for call in [{calls}]:
    try:
        call()
    except (MemoryError, ValueError) as error:
        print("MemoryError" if isinstance(error, MemoryError) else error)
assert (model.predict(X) == before).all()
"""


def under_a_cap(*calls):
    return run(CAPPED.format(calls=", ".join(f"lambda: {call}" for call in calls))).splitlines()


@pytest.mark.measures_memory
def test_a_job_too_large_is_refused_before_it_allocates():
    huge = "np.broadcast_to(np.int8(1), (4, 10**7))"
    answers = under_a_cap(
        "model.set_params(n_neurons=10**9).fit(X, y)",
        "fastelm.fit(rows, y, n_neurons=10**9)",
        "fastelm.fit(X, y, n_filters=10**9)",
        "fastelm.CascadeELMRegressor(10**4, n_stages=10**4).fit(X, y)",
        "fastelm.RandomFeatures(10**9).fit(X)",
        "fastelm.LRFFeatures(10**9).fit(X)",
        "fastelm.ELMRegressor(10**6).partial_fit(X, y)",
        f"kernels.gram({huge})",
    )
    assert answers == ["MemoryError"] * 8


@pytest.mark.measures_memory
def test_a_failed_allocation_is_a_memory_error():
    answers = under_a_cap(
        "model.set_params(n_neurons=10**6, memory_limit='1TiB').fit(X, y)",
        "fastelm.RandomFeatures(50_000).fit_transform(X)",
        "kernels.random_weights(10**5, 10**5)",
        "kernels.orthogonal_filters(10**6, 100)",
        "kernels.project(rows[:1], np.ones((144, 200_000)))",  # fails in C++, as it packs
    )
    assert answers == ["MemoryError"] * 5


@pytest.mark.parametrize("size", [2**30, 2**63, 10**30])
def test_counts_have_a_limit(size):
    X = np.ones((4, 12, 12))
    for call in (
        lambda: fastelm.ELMRegressor(size).fit(X, np.ones(4)),
        lambda: fastelm.ELMRegressor(n_refine=size).fit(X, np.ones(4)),
        lambda: fastelm.LRFFeatures(pool_stride=size).fit(X),
        lambda: kernels.random_weights(size, size),
        lambda: kernels.sqrt_pool(X, 2, size),
    ):
        with pytest.raises(ValueError, match="must be at most"):
            call()


@pytest.mark.measures_memory
def test_a_thousand_fits_leak_nothing():
    code = """
        import gc, sys, numpy as np, psutil, fastelm
        X = np.random.default_rng(0).random((200, 8, 8))
        y = X[:, 0, 0] > 0.5
        kinds = [
            lambda: fastelm.ELMClassifier(100, alpha=1, precision="int8"),
            lambda: fastelm.ELMRegressor(30),
            lambda: fastelm.CascadeELMRegressor(8, n_stages=3, alpha=1),
            lambda: fastelm.LRFELMClassifier(filter_size=3, alpha=1, precision="int8"),
        ]
        def after(fits):
            for i in range(fits):
                kinds[i % 4]().fit(X, y).predict(X)
            gc.collect()
            process = psutil.Process()
            counts = process.num_threads(), process.num_fds(), sys.getrefcount(X)
            return np.array([process.memory_info().rss, len(gc.get_objects()), *counts])
        before = after(200)
        print(*(after(1000) - before))"""
    memory, objects, *counts = map(int, run(code).split())
    assert memory < 2 << 20
    assert objects < 100
    assert counts == [0, 0, 0]


@pytest.mark.parametrize("killed", [False, True], ids=["no room", "killed"])
def test_a_save_cut_short_leaves_the_old_file(tmp_path, killed):
    path = tmp_path / "model.npz"
    fastelm.ELMRegressor(3).fit([[0], [1]], [0, 1]).save(path)
    before = path.read_bytes()
    # Past this limit a write fails, or kills the process if it takes the signal's default action.
    code = f"""if True:
        import resource, signal, fastelm
        model = fastelm.ELMRegressor(5000).fit([[0], [1]], [0, 1])
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL if {killed} else signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))
        model.save({str(path)!r})"""
    done = subprocess.run([sys.executable, "-B", "-c", code], capture_output=True, text=True)
    assert path.read_bytes() == before
    if killed:
        assert done.returncode == -signal.SIGXFSZ
    else:
        assert "File too large" in done.stderr
        assert list(tmp_path.iterdir()) == [path]
