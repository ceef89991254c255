"""Chooses the backend. There is never a silent fall-back from the GPU to the CPU."""

from importlib import import_module
from typing import Any

from .arrays import NO_CUPY, as_cupy, import_cupy, is_on_gpu
from .base import Backend
from .cpu import CpuBackend

HOST_ARRAYS_GO_TO = "cpu"  # under device="auto". The tests change it, to run on every device.


def open_backend(device: Any, X: Any, n_jobs: int | None) -> Backend:
    if not isinstance(device, str) or device not in ("auto", "cpu", "cuda"):
        raise ValueError(f"device must be one of 'auto', 'cpu', 'cuda', not {device!r}")
    if device == "auto":
        device = "cuda" if is_on_gpu(X) else HOST_ARRAYS_GO_TO
    if device == "cpu":
        return CpuBackend(n_jobs)
    if problem := gpu_problem():
        raise RuntimeError(f"fastelm cannot use a GPU. {problem}")
    from .cuda.backend import CudaBackend

    backend = CudaBackend(n_jobs)
    if is_on_gpu(X) and (owner := as_cupy(X).device.id) != backend.xp.cuda.Device().id:
        raise ValueError(
            f"X is not on CuPy's current GPU: work inside `with cupy.cuda.Device({owner})`"
        )
    return backend


def gpu_problem() -> str | None:
    """All that stands in the way of using a GPU, and how to mend it."""
    problems = []
    try:
        import_module("fastelm._cuda")
    except ImportError:
        problems.append(
            "This build has no CUDA module. Put nvcc on the PATH and reinstall: "
            "pip install . -C cmake.define.FASTELM_CUDA=ON."
        )
    try:
        runtime = import_cupy().cuda.runtime
    except ImportError:
        return " ".join([*problems, NO_CUPY])
    try:
        runtime.getDeviceCount()  # raises if there are none
    except runtime.CUDARuntimeError as error:
        problems.append(f"No GPU was found ({error}). Check the driver with nvidia-smi.")
    return " ".join(problems) or None


def gpu_name() -> str:
    cupy = import_cupy()
    name = cupy.cuda.runtime.getDeviceProperties(cupy.cuda.Device().id)["name"].decode()
    return f"{name}, through CuPy {cupy.__version__}"
