import tracemalloc

import h5py
import numpy as np
import psutil
import pytest
import zarr
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_classification
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import log_loss

from fastelm import CascadeELMClassifier, ELMClassifier, ELMRegressor, LRFELMClassifier, kernels
from fastelm._settings.memory import MemoryLimit, free_memory
from fastelm._solvers.routes import iterative
from fastelm._solvers.systems.dual import Dual

X, y = make_classification(9000, 36, n_informative=10, n_classes=3, random_state=0)


def traced(job):
    """The result, and the peak of what NumPy allocated. bench/memory.py measures all memory."""
    tracemalloc.start()
    result = job()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return result, peak


@pytest.mark.parametrize(
    ("model", "rows"),
    [
        (ELMClassifier(30_000, direct_links=True), X[:500]),
        (
            LRFELMClassifier(2000, filter_size=2, pool_size=1, pool_stride=1),
            X[:500].reshape(-1, 6, 6),
        ),
    ],
)
def test_dual_form_by_blocks(model, rows, monkeypatch):
    model.set_params(alpha=3, precision="int8", random_state=0, memory_limit="auto")
    expected = model.fit(rows, y[:500]).decision_function(rows)
    blocks, add_kernel = [], Dual._add_kernel
    monkeypatch.setattr(Dual, "_add_kernel", lambda *given: blocks.append(add_kernel(*given)))
    _, peak = traced(lambda: model.set_params(memory_limit="55MiB").fit(rows, y[:500]))
    assert (model.solver_, len(blocks) > 1, peak < 55 << 20) == ("dual", True, True)
    assert_allclose(model.decision_function(rows), expected, atol=1e-4)


@pytest.mark.parametrize(("n", "n_neurons"), [(6000, 2500), (2500, 6000)])
def test_auto_iterates_when_no_matrix_fits(n, n_neurons):
    model = ELMClassifier(n_neurons, alpha=100, random_state=0)
    exact = model.fit(X[:n], y[:n]).decision_function(X[6000:]), model.predict_proba(X[6000:])
    _, peak = traced(lambda: model.set_params(memory_limit=50e6).fit(X[:n], y[:n]))
    assert (model.solver_, peak < 50e6) == ("iterative", True)
    assert np.std(model.decision_function(X[6000:]) - exact[0]) < 0.01
    assert log_loss(y[6000:], model.predict_proba(X[6000:])) < 1.05 * log_loss(y[6000:], exact[1])


@pytest.mark.parametrize("shape", [(3000, 40), (60, 200)])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_iterative_agrees_with_exact(device, rng, shape, fit_intercept):
    H = rng.standard_normal(shape) + 1
    Y, weights = H[:, :2] + rng.standard_normal((len(H), 2)), rng.random(len(H))
    exact, found = (
        kernels.ridge(H, Y, 2, sample_weight=weights, fit_intercept=fit_intercept, solver=solver)
        for solver in ("auto", "iterative")
    )
    assert_allclose(H @ found.coef + found.intercept, H @ exact.coef + exact.intercept, atol=0.02)


def test_iterative_chooses_alpha_and_warns_when_unconverged(monkeypatch):
    model = ELMClassifier(300, random_state=0)
    exact = model.fit(X[:6000], y[:6000]).score(X[6000:], y[6000:])
    model.set_params(solver="iterative").fit(X[:6000], y[:6000])
    assert model.score(X[6000:], y[6000:]) > exact - 0.01
    monkeypatch.setattr(iterative, "MAX_PASSES", 1)
    with pytest.warns(ConvergenceWarning, match="unconverged"):
        model.set_params(n_neurons=3000, memory_limit="50MB").fit(X, y)


@pytest.mark.parametrize(
    "model",
    [
        ELMClassifier(10**9),
        ELMClassifier(46_341, solver="cholesky", memory_limit="2GiB"),
        ELMClassifier(5000, keep_statistics=True, memory_limit="100MB"),
        CascadeELMClassifier(1000, n_stages=50, memory_limit="200MiB"),
    ],
)
def test_what_cannot_fit_is_refused_before_any_work(model):
    def refused():
        with pytest.raises(MemoryError, match=r"needs [\d,.]+ [GM]iB of memory"):
            model.fit(X, y)

    assert traced(refused)[1] < 5e6


@pytest.mark.parametrize(
    ("text", "size"),
    [("2GiB", 2**31), ("1.5 MB", 1_500_000), ("512m", 512 * 10**6), (4096, 4096), (2e9, 2 * 10**9)],
)
def test_limits_are_read(text, size):
    assert MemoryLimit.read(text).bytes == size


@pytest.mark.parametrize("text", ["lots", "2 pints", ".", -1, 0, None, np.inf])
def test_bad_limits(text):
    with pytest.raises(ValueError, match="memory_limit"):
        MemoryLimit.read(text)


@pytest.mark.parametrize(
    ("line", "folder", "limit", "field"),
    [
        ("0::/slurm/job", "", "memory.max", "anon"),
        ("4:cpu,memory:/slurm/job", "memory", "memory.limit_in_bytes", "total_rss"),
    ],
)
@pytest.mark.parametrize("limited", ["", "slurm", "slurm/job"])
def test_the_limit_of_the_own_cgroup_or_one_above_counts(
    tmp_path, line, folder, limit, field, limited
):
    (tmp_path / "proc/self").mkdir(parents=True)
    (tmp_path / "proc/self/cgroup").write_text(f"1:name=systemd:/other\n{line}\n")
    tree = tmp_path / "sys/fs/cgroup" / folder
    for group, most in {"slurm/job": "max", "other": 1000, limited: 3_000_000}.items():
        (tree / group).mkdir(parents=True, exist_ok=True)
        (tree / group / limit).write_text(f"{most}\n")
    (tree / limited / "memory.stat").write_text(f"{field} 1000000\nfile 1900000\n")
    assert free_memory(tmp_path) == 2_000_000
    (tree / limited / "memory.stat").unlink()
    (tree / limited / limit).write_text(str(psutil.Process().memory_info().rss + 10**8))
    assert free_memory(tmp_path) == pytest.approx(10**8, rel=0.2)


@pytest.mark.parametrize("store", ["memmap", "hdf5", "zarr"])
def test_arrays_on_disk_are_read_a_slice_at_a_time(rng, tmp_path, store):
    rows = rng.standard_normal((100_000, 100), np.float32)  # 40 MB
    with h5py.File(tmp_path / "rows.h5", "w") as file:
        on_disk = {
            "memmap": lambda: np.memmap(tmp_path / "rows", rows.dtype, "w+", shape=rows.shape),
            "hdf5": lambda: file.create_dataset("rows", rows.shape, rows.dtype),
            "zarr": lambda: zarr.create_array(
                tmp_path / "z", shape=rows.shape, dtype="f4", chunks=(2000, 100)
            ),
        }[store]()
        on_disk[:] = rows
        model = ELMRegressor(40, alpha=1, memory_limit="20MB", random_state=0)
        expected = model.fit(rows, rows[:, 0]).predict(rows)
        predicted, peak = traced(lambda: model.fit(on_disk, rows[:, 0]).predict(on_disk))
    assert peak < 20e6
    assert_array_equal(predicted, expected)
