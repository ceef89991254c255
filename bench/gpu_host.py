"""The host's share of a GPU fit, which needs no GPU to measure.

The fit runs on the tests' double of CuPy, with kernels and libraries that do nothing, and the clock
stops inside every call to it. So the figure leaves out what real CuPy takes to launch each call.
"""

import statistics
import sys
import time
from functools import cache, wraps
from importlib import import_module
from pathlib import Path
from types import FunctionType, SimpleNamespace

import numpy as np

import fastelm

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from gpu.emulation import cupy_double, libraries_double

CASES = [(60_000, 784, 4096, 10), (5_000_000, 32, 1024, 10)]


class Device:
    """The calls to the device so far, and the time in them."""

    calls, seconds, entered = 0, 0.0, False

    @classmethod
    def untimed(cls, function):
        @wraps(function)
        def call(*args, **kwargs):
            if cls.entered:
                return function(*args, **kwargs)
            cls.entered, start = True, time.perf_counter()
            try:
                return function(*args, **kwargs)
            finally:
                cls.calls += function.__name__ not in ("__len__", "__getitem__", "reshape")
                cls.entered, cls.seconds = False, cls.seconds + time.perf_counter() - start

        return call


class Idle:
    """Any function of this module does nothing."""

    def __getattr__(self, name):
        return vars(self).setdefault(name, Device.untimed(lambda *args: 0))


def install_idle_gpu():
    # Large arrays are never touched, or the time to give their pages back would count.
    zeros, assign = cupy_double.zeros, cupy_double.ndarray.__setitem__
    cupy_double.empty = cupy_double.ones = zeros
    cupy_double.isnan = lambda x: zeros(x.shape, bool)
    cupy_double.where = lambda mask, *_: zeros(mask.shape)
    cupy_double.ndarray.__setitem__ = lambda a, *rest: a.nbytes > 1 << 20 or assign(a, *rest)
    for owner in (cupy_double, cupy_double.ndarray, cupy_double.Stream):
        for name, value in list(vars(owner).items()):
            if isinstance(value, FunctionType):
                setattr(owner, name, Device.untimed(value))
    cupy_double.cuda.alloc_pinned_memory = cache(bytearray)  # as CuPy's pool does
    cublas = Idle()
    vars(cublas).update((k, v) for k, v in vars(libraries_double.cublas).items() if k.isupper())
    libraries = SimpleNamespace(cublas=cublas, cusolver=Idle(), nvrtc=Idle())
    fastelm._cuda = Idle()
    # Rows that weigh nothing, or have a high leverage, would take other turns.
    fastelm._cuda.add_product = Device.untimed(lambda *args: args[-1]._values.fill(1e-3))
    sys.modules.update(
        {"cupy": cupy_double, "cupy_backends.cuda.libs": libraries, "fastelm._cuda": fastelm._cuda}
    )
    # An idle cuBLAS multiplies nothing, so it would fail the check that comes before a first fit.
    import_module("fastelm._backend.cuda.libraries").check_int8_products = lambda gpu: None


def host_time(model, X, y):
    """Seconds, calls to the device, and waits for its work."""
    Device.calls, Device.seconds, start = 0, 0.0, time.perf_counter()
    cupy_double.waits.clear()
    model.fit(X, y)
    return time.perf_counter() - start - Device.seconds, Device.calls, cupy_double.waits["work"]


def main(cases):
    install_idle_gpu()
    rng = np.random.default_rng(0)
    for rows, columns, neurons, classes in cases:
        X, y = rng.random((rows, columns), np.float32), rng.integers(classes, size=rows)
        model = fastelm.ELMClassifier(neurons, alpha=10, device="cuda", random_state=0)
        for place, given in (("device", cupy_double.asarray(X)), ("host", X)):
            runs = [host_time(model, given, y) for _ in range(9)]
            seconds, calls, waits = map(statistics.median, zip(*runs, strict=True))
            print(f"{rows:,} x {columns} into {neurons:,}, X on the {place}:", end=" ")
            print(f"{1e3 * seconds:.0f} ms, {calls} calls, {waits} waits")


if __name__ == "__main__":
    main(CASES)
