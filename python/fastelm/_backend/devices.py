"""Chooses the backend. There is never a silent fall-back from the GPU to the CPU."""

from importlib import import_module
from typing import Any

from .. import _cpu
from .arrays import NO_CUPY, as_cupy, import_cupy, is_on_gpu
from .base import Backend
from .cpu import CpuBackend

_LIBRARIES = ("cuBLAS", "cuSOLVER", "NVRTC")
HOST_ARRAYS_GO_TO = "cpu"  # under device="auto". The tests change it, to run on every device.


def open_backend(device: Any, X: Any, n_jobs: int | None) -> Backend:
    """Return the backend for `device`, where "auto" follows X. Raise if a GPU cannot be used."""
    if not isinstance(device, str) or device not in ("auto", "cpu", "cuda"):
        raise ValueError(f"device must be one of 'auto', 'cpu', 'cuda', not {device!r}")
    if device == "auto":
        device = "cuda" if is_on_gpu(X) else HOST_ARRAYS_GO_TO
    if device == "cpu":
        return CpuBackend(n_jobs)
    problem = gpu_problem()
    if problem:
        raise RuntimeError(f"fastelm cannot use a GPU. {problem}")
    from .cuda.backend import CudaBackend

    backend = CudaBackend(n_jobs)
    if is_on_gpu(X):
        gpu_of_x = as_cupy(X).device.id
        if gpu_of_x != backend.xp.cuda.Device().id:
            raise ValueError(
                f"X is not on CuPy's current GPU: work inside `with cupy.cuda.Device({gpu_of_x})`"
            )
    return backend


def gpu_problem() -> str | None:
    """Return a message on all that prevents using a GPU and how to mend it, or None."""
    problems = []
    try:
        import_module("fastelm._cuda")
    except ImportError:
        problems.append(
            f"This build has no CUDA module, since {_cpu.WHY_NO_CUDA or 'it cannot be loaded'}. "
            "Put nvcc 11.8 or later on the PATH and reinstall: "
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
    missing = [name for name in _LIBRARIES if not _loads(name)]
    if missing:
        problems.append(
            f"CuPy cannot load {', '.join(missing)}. Install the CUDA Toolkit, or its libraries "
            "alone: pip install 'cupy-cuda13x[ctk]', or 'cupy-cuda12x[ctk]'."
        )
    return " ".join(problems) or None


def _loads(library: str) -> bool:
    """Return whether CuPy can load the CUDA library of this name."""
    name = library.lower()
    try:
        # As `from ... import` does it, which is when CuPy looks for the library.
        module = getattr(__import__("cupy_backends.cuda.libs", fromlist=[name]), name)
        if library == "NVRTC":  # which is linked only when it is first called
            module.getVersion()
    except (AttributeError, ImportError, OSError, RuntimeError):
        return False
    return True


def gpu_name() -> str:
    """Return the name of the current GPU, with CuPy's version."""
    cupy = import_cupy()
    name = cupy.cuda.runtime.getDeviceProperties(cupy.cuda.Device().id)["name"].decode()
    return f"{name}, through CuPy {cupy.__version__}"
