"""What is particular to the GPU. The rest of the suite runs on it too: see the `device` fixture."""

import pickle
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastelm
from fastelm import CascadeELMClassifier, ELMClassifier, ELMRegressor, LRFELMClassifier, kernels
from fastelm._backend import CpuBackend, open_backend

MODELS = {
    "narrow": lambda: ELMClassifier(70, activation="tanh"),
    "wide": lambda: ELMClassifier(70, activation="sine", direct_links=True),
    "cascade": lambda: CascadeELMClassifier(9, n_stages=4),
    "lrf": lambda: LRFELMClassifier(35, filter_size=3, pool_size=3, padding="same"),
}


@pytest.mark.parametrize("name", MODELS)
def test_the_gpu_fits_the_cpus_model(cupy, digits, name):
    X, y = digits[0][:300], digits[2][:300]
    X = {"wide": np.hstack([X, X]), "lrf": X.reshape(-1, 8, 8) / 7}.get(name, X)
    cpu, gpu = (MODELS[name]().set_params(alpha=1, precision="int8", random_state=0) for _ in "12")
    cpu.fit(X, y)
    gpu.fit(cupy.asarray(X), cupy.asarray(y), cupy.asarray(np.ones(300)))
    assert_allclose(gpu.coef_, cpu.coef_, atol=1e-6)
    # One model's codes are the same bits on both.
    assert_array_equal(cpu.features_.transform(cupy.asarray(X)).get(), cpu.features_.transform(X))
    for method in ("predict", "decision_function", "predict_proba"):
        result = getattr(gpu, method)(cupy.asarray(X))
        assert isinstance(result, cupy.ndarray)
        assert_allclose(result.get(), getattr(cpu, method)(X), atol=1e-5)
    assert gpu.score(cupy.asarray(X), cupy.asarray(y)) == cpu.score(X, y)


def test_weights_and_the_integer_gram_are_the_cpus(cupy, rng):
    gpu = open_backend("cuda", None, None)
    for uniform in (False, True):
        assert_array_equal(
            *(each.draw(50, 1100, 2**63, uniform=uniform) for each in (gpu, CpuBackend()))
        )
    H = rng.integers(-128, 128, (70, 2100), np.int8)  # more than one panel of the triangle
    assert_array_equal(kernels.gram(cupy.asarray(H)).get(), kernels.gram(H))


def test_kernels_take_and_give_gpu_arrays(cupy, rng):
    X, weights, images = rng.random((40, 6)), rng.random((6, 5)), rng.random((3, 7, 8, 2))
    for kernel, *arguments in [
        (kernels.project, X, weights, weights[0]),
        (kernels.convolve, images, images[:, :2, :2]),
        (lambda maps: kernels.sqrt_pool(maps, 3), images),
        (lambda H, y: kernels.gram(H, y)[1], X, X),
        (lambda H, y: kernels.ridge(H, y, 1).coef, X, X[:, 0]),
    ]:
        assert_allclose(kernel(*map(cupy.asarray, arguments)).get(), kernel(*arguments), atol=1e-12)
    out = cupy.empty((20, 5))
    assert kernels.project(cupy.asarray(X)[::-2], weights, out=out) is out
    assert_allclose(out.get(), X[::-2] @ weights)
    with pytest.raises(ValueError, match="on the input's device"):
        kernels.project(cupy.asarray(X), weights, out=np.empty((40, 5)))


def test_host_rows_stream_through_in_tiles(cupy, rng):
    X = rng.random((70_000, 9))
    cpu, gpu = (
        ELMRegressor(5, alpha=1, device=device, random_state=0).fit(X, X[:, 0])
        for device in ("cpu", "cuda")
    )
    assert_allclose(gpu.predict(X), cpu.predict(X), atol=1e-8)
    assert isinstance(gpu.predict(X[:1]), np.ndarray)


def test_bad_values_and_text_labels(cupy, rng):
    X = rng.random((20, 3))
    model = fastelm.fit(cupy.asarray(X), ["a", "b"] * 10, n_neurons=8)
    assert set(model.predict(cupy.asarray(X))) <= {"a", "b"}
    X[7, 1] = np.inf
    with pytest.raises(ValueError, match="infinity in column 1, row 7"):
        model.predict(cupy.asarray(X))


def test_pytorch_tensors_come_in_through_dlpack(real_gpu, rng):
    torch = pytest.importorskip("torch")
    X = torch.rand(200, 4, device="cuda", requires_grad=True)
    predicted = ELMRegressor(30).fit(X, X[:, 0]).predict(X)
    assert predicted.is_cuda
    assert (predicted - X[:, 0]).abs().max() < 0.2


def test_other_libraries_arrays_come_in_without_a_copy(emulated_gpu, rng):
    class Foreign:
        def __init__(self, values):
            self.values = values

        def __dlpack_device__(self):
            return 2, 0

        def __dlpack__(self):
            return self.values

        def __array_namespace__(self):
            return self

        def from_dlpack(self, array):
            return Foreign(array.get())

    X, out = rng.random((5, 3)), Foreign(np.empty((5, 3)))
    assert_array_equal(kernels.project(Foreign(X), np.eye(3)).values, X)
    kernels.project(Foreign(X), np.eye(3), out=out)
    assert_array_equal(out.values, X)


def test_a_model_from_a_gpu_predicts_without_one(cupy, digits, tmp_path, monkeypatch):
    X, y = digits[0][:200], digits[2][:200]
    model = ELMClassifier(40, precision="int8", device="cuda").fit(X, y)
    expected, pickled = model.decision_function(X), pickle.dumps(model)
    model.save(tmp_path / "model.npz")
    monkeypatch.setitem(sys.modules, "cupy", None)
    for restore in (lambda: pickle.loads(pickled), lambda: fastelm.load(tmp_path / "model.npz")):
        with pytest.warns(UserWarning, match="device='auto'"):
            copy = restore()
        assert_allclose(copy.decision_function(X), expected, atol=1e-7)


@pytest.mark.parametrize(
    ("missing", "complaint"),
    [
        ("cupy", "CuPy is not installed"),
        ("fastelm._cuda", "no CUDA module"),
        (None, "No GPU was found"),
    ],
)
def test_what_is_missing_is_named(cupy, monkeypatch, missing, complaint):
    def no_device():
        raise cupy.cuda.runtime.CUDARuntimeError(100)

    if missing:
        monkeypatch.setitem(sys.modules, missing, None)
    else:
        monkeypatch.setattr(cupy.cuda.runtime, "getDeviceCount", no_device)
    with pytest.raises(RuntimeError, match=complaint):
        ELMRegressor(device="cuda").fit([[0], [1]], [0, 1])


def test_running_out_of_memory_names_the_size(emulated_gpu, monkeypatch, rng):
    monkeypatch.setattr(emulated_gpu, "memory_limit", 500_000)
    with pytest.raises(MemoryError, match="720,000 bytes"):
        ELMRegressor(300, device="cuda").fit(rng.random((400, 2)), rng.random(400))
