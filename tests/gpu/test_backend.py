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


def test_a_missing_library_is_named(emulated_gpu, monkeypatch):
    monkeypatch.delattr(sys.modules["cupy_backends.cuda.libs"], "cusolver")
    with pytest.raises(RuntimeError, match=r"cannot load cuSOLVER\. .*\[ctk\]"):
        ELMRegressor(device="cuda").fit([[0], [1]], [0, 1])


@pytest.mark.parametrize("dtype", [np.int8, np.float32, np.float64])
@pytest.mark.parametrize("shape", [(1, 1, 1), (130, 48, 17), (16, 1600, 3), (33, 1031, 9)])
@pytest.mark.parametrize("layout", ["C", "F", "strided"])
def test_a_mixed_product(cupy, rng, dtype, shape, layout):
    (rows, depth, cols), gpu = shape, open_backend("cuda", None, None)
    codes, factors = rng.integers(-128, 128, (rows, depth)).astype(dtype), rng.random((depth, cols))
    there = (
        cupy.asarray(codes.repeat(2, 1))[:, ::2]
        if layout == "strided"
        else cupy.asarray(codes, order=layout)
    )
    assert_allclose(gpu.product(there, factors), codes @ factors, atol=1e-9)
    assert_allclose(gpu.moments(there, None).get(), [codes.sum(0), (1.0 * codes * codes).sum(0)])


@pytest.mark.parametrize("most_indexed", [2**31 - 1, 50 * 16])
def test_cholesky_whole_and_by_blocks(cupy, rng, monkeypatch, most_indexed):
    gpu, rows = open_backend("cuda", None, None), rng.standard_normal((80, 50))
    monkeypatch.setattr("fastelm._backend.cuda.libraries.MAX_INDEXED", most_indexed)
    monkeypatch.setattr("gpu.emulation.libraries_double.most_indexed", most_indexed)
    matrix = gpu.from_square(np.tril(rows.T @ rows))
    assert gpu.factorise(matrix)
    assert_allclose(np.tril(gpu.to_square(matrix)), np.linalg.cholesky(rows.T @ rows), atol=1e-12)
    for spoiler in (np.nan, -1e9):
        square = rows.T @ rows
        square[40, 3] = spoiler
        assert not gpu.factorise(gpu.from_square(square))


def test_the_survey_is_the_cpus(cupy, rng):
    x, found = np.where(rng.random((900, 5)) < 0.1, np.nan, rng.standard_normal((900, 5))), []
    for backend in (CpuBackend(), open_backend("cuda", None, None)):
        ends = backend.xp.zeros((2, 5))
        distances = backend.survey_rows(backend.to_device(x), np.ones(5), np.arange(5.0), ends)
        found.append(
            [backend.to_host(each) for each in (ends, distances, backend.largest(distances, 9))]
        )
    for ours, theirs in zip(*found, strict=True):
        assert_allclose(ours, theirs)


@pytest.mark.parametrize("on_device", [False, True])
@pytest.mark.parametrize(
    "params",
    [
        {"alpha": 1},
        {"validation": "time"},
        {"alpha": 1, "solver": "iterative", "direct_links": True},
    ],
)
def test_waits_do_not_grow_with_the_tiles(emulated_gpu, rng, monkeypatch, on_device, params):
    X = rng.standard_normal((2400, 3))
    y, counts = np.digitize(X[:, 0] + X[:, 1], [0, 1]), []
    X, gpu = emulated_gpu.asarray(X) if on_device else X, type(open_backend("cuda", None, None))
    for tile_rows in (1200, 150):
        monkeypatch.setattr(gpu, "max_tile_rows", tile_rows)
        emulated_gpu.waits.clear()
        ELMClassifier(40, precision="int8", device="cuda", random_state=0, **params).fit(
            X, y
        ).predict(X)
        counts.append(emulated_gpu.waits.total())
    assert 0 < counts[1] == counts[0] < 100


def test_a_queued_pass_fills_rare_gaps_and_names_bad_values(cupy, rng, monkeypatch):
    monkeypatch.setattr(type(open_backend("cuda", None, None)), "max_tile_rows", 100)
    X = rng.standard_normal((500, 3))
    model, clean = (
        ELMRegressor(20, direct_links=True, alpha=1, random_state=0).fit(X, X[:, 0]),
        X.copy(),
    )
    X[444, 1] = np.nan
    assert_allclose(model.predict(cupy.asarray(X)).get(), model.predict(X), atol=1e-9)
    clean[333, 2] = np.inf
    with pytest.raises(ValueError, match="infinity in column 2, row 333"):
        model.partial_fit(cupy.asarray(clean), X[:, 0])


def test_statistics_stay_on_the_device_until_they_are_needed(cupy, rng):
    X = rng.standard_normal((700, 3))
    cpu, gpu = (
        ELMRegressor(300, alpha=1, device=device, random_state=0).fit(X[:600], X[:600, 0])
        for device in ("cpu", "cuda")
    )
    assert isinstance(gpu._state.summary.statistics.gram.data, cupy.ndarray)
    expected = cpu.partial_fit(X[600:], X[600:, 0]).coef_
    for model in (pickle.loads(pickle.dumps(gpu)), gpu):
        assert_allclose(model.partial_fit(X[600:], X[600:, 0]).coef_, expected, atol=1e-8)


def test_the_plan_counts_squares_and_the_devices_memory(emulated_gpu, monkeypatch):
    monkeypatch.setattr(emulated_gpu, "free_memory", 8 << 30)
    X = np.random.default_rng(0).random((50_000, 1))
    with pytest.raises(MemoryError, match=r"needs 3\d\.\d GiB"):
        ELMRegressor(45_000, alpha=1, solver="cholesky", device="cuda").fit(X, X[:, 0])


def test_a_tall_product_goes_to_cublas_in_pieces(cupy, rng, monkeypatch):
    from fastelm._backend.cuda import libraries

    monkeypatch.setattr(libraries, "_MAX_GEMM_ROWS", 32)
    left, right = (rng.integers(-128, 128, (rows, 16), np.int8) for rows in (80, 16))
    found = libraries.gemm(cupy.asarray(left), cupy.asarray(right)).get()
    assert np.array_equal(found, left.astype(int) @ right.T)


def test_wrong_int8_products_are_noticed(cupy, monkeypatch):
    from fastelm._backend.cuda import libraries

    gemm = libraries.gemm
    monkeypatch.setattr(libraries, "gemm", lambda left, right: gemm(left, right) + 1)
    with pytest.raises(RuntimeError, match="wrong 8-bit products"):
        libraries.check_int8_products.__wrapped__(0)


def test_bounded_neurons_predict_without_copying_x_to_the_host(cupy, rng, monkeypatch):
    import fastelm

    X = rng.random((400, 12))
    model = fastelm.ELMRegressor(16, extrapolation="bounded", precision="float64").fit(X, X[:, 0])
    X[5, 3], X[6, 4] = 1.5, np.nan
    on_device, sizes, get = cupy.asarray(X), [], cupy.ndarray.get
    model.predict(on_device)  # the first use also checks cuBLAS, and uploads the weights
    if not hasattr(get, "__code__"):
        pytest.skip("the real CuPy's methods cannot be replaced")
    monkeypatch.setattr(cupy.ndarray, "get", lambda x: (sizes.append(np.prod(x.shape)), get(x))[1])
    assert np.allclose(model.predict(on_device).get(), model.predict(X))
    assert 0 < max(sizes) <= len(X)
