"""The little of CuPy that fastelm uses, on NumPy, and at least as strict as the real thing.

Its arrays refuse to mix with NumPy's, new memory holds garbage, and a copy on a second stream does
not happen until something waits for it.
"""

import math
import weakref
from collections import Counter
from types import SimpleNamespace

import numpy as np

__version__ = "(a test double)"

memory_limit = math.inf  # for one allocation
free_memory = 1 << 40
waits = Counter()  # of the host, by what it waited for: "work" or "copy"
live_arrays = weakref.WeakValueDictionary()


class OutOfMemoryError(MemoryError):
    pass


def _inner(value):
    if isinstance(value, np.ndarray):
        raise TypeError("Unsupported type <class 'numpy.ndarray'>")
    return value._values if isinstance(value, ndarray) else value


def _key(key):
    if isinstance(key, tuple):
        return tuple(map(_key, key))
    return key._values if isinstance(key, ndarray) else key  # CuPy takes NumPy's arrays as indices


class ndarray:
    __array_ufunc__ = None
    device = SimpleNamespace(id=0)

    def __init__(self, values):
        self._values = values = np.asarray(values)
        if self._values.dtype.kind not in "fiub":
            raise ValueError(f"Unsupported dtype {self._values.dtype}")
        self.shape, self.strides, self.dtype = values.shape, values.strides, values.dtype
        self.ndim, self.nbytes = values.ndim, values.nbytes
        self.data = SimpleNamespace(ptr=self._values.ctypes.data)
        self.flags = SimpleNamespace(c_contiguous=values.flags.c_contiguous)
        live_arrays[id(self)] = self

    def __array__(self, *args, **kwargs):
        raise TypeError("Implicit conversion to a NumPy array is not allowed. Use `.get()`.")

    def __dlpack_device__(self):
        return 2, 0

    def __len__(self):
        return len(self._values)

    def __bool__(self):
        return bool(self.get())

    def __getitem__(self, key):
        return ndarray(self._values[_key(key)])

    def __setitem__(self, key, value):
        self._values[_key(key)] = _inner(value)

    @property
    def T(self):
        return ndarray(self._values.T)

    def get(self):
        waits["work"] += 1
        return self._values.copy()

    def set(self, source, stream):
        assert (source.dtype, source.shape) == (self.dtype, self.shape)
        assert self.flags.c_contiguous
        stream.queued.append(lambda: np.copyto(self._values, source))


def _called(function, *args, **kwargs):
    kwargs = {name: _inner(value) for name, value in kwargs.items()}
    with np.errstate(all="ignore"):
        return ndarray(function(*map(_inner, args), **kwargs))


def _wrapped(function):
    return lambda *args, **kwargs: _called(function, *args, **kwargs)


METHODS = "all astype clip copy diagonal max min reshape sum take view"
OPERATORS = "add sub mul truediv pow and eq neg invert radd rmul iadd isub imul ior irshift"
for _name in METHODS.split() + [f"__{each}__" for each in OPERATORS.split()]:
    setattr(ndarray, _name, _wrapped(getattr(np.ndarray, _name)))
arcsinh, argsort, isfinite, isnan, rint, where = map(
    _wrapped, (np.arcsinh, np.argsort, np.isfinite, np.isnan, np.rint, np.where)
)


def zeros(shape, dtype=float, order="C"):
    if (size := np.prod(shape) * np.dtype(dtype).itemsize) > memory_limit:
        raise OutOfMemoryError(f"Out of memory allocating {size:,} bytes")
    return ndarray(np.zeros(shape, dtype, order))


def ones(shape):
    return zeros(shape) + 1


def empty(shape, dtype=float):
    array = zeros(shape, dtype)
    array._values.fill(np.nan if array.dtype.kind == "f" else 77)
    return array


def asarray(array, order="K"):
    if isinstance(array, ndarray):
        return ndarray(np.asarray(array._values, order=order))
    return ndarray(np.array(array, order=order))


def ascontiguousarray(array, dtype=None):
    return ndarray(np.ascontiguousarray(_inner(array), dtype))


def concatenate(arrays, axis=0):
    return ndarray(np.concatenate([_inner(array) for array in arrays], axis))


def may_share_memory(a, b):
    return np.may_share_memory(_inner(a), _inner(b))


def from_dlpack(array):
    return ndarray(array.__dlpack__())


linalg = SimpleNamespace(qr=lambda a, mode: ndarray(np.linalg.qr(_inner(a), mode)))


class Stream:
    ptr = 0

    def __init__(self, non_blocking=False):
        self.queued = []

    def run(self):
        while self.queued:
            self.queued.pop(0)()

    def synchronize(self):
        waits["work" if self is _current else "copy"] += 1
        self.run()

    def record(self):
        return SimpleNamespace(stream=self, synchronize=self.synchronize, done=not self.queued)

    def wait_event(self, event):
        event.stream.run()


def get_default_memory_pool():
    return SimpleNamespace(free_bytes=lambda: 0)


class CUDARuntimeError(RuntimeError):
    pass


_current = Stream()
cuda = SimpleNamespace(
    Device=lambda: ndarray.device,
    Event=SimpleNamespace,
    Stream=Stream,
    get_current_stream=lambda: _current,
    alloc_pinned_memory=bytearray,
    device=SimpleNamespace(
        get_cublas_handle=lambda: "cublas", get_cusolver_handle=lambda: "cusolver"
    ),
    runtime=SimpleNamespace(
        CUDARuntimeError=CUDARuntimeError,
        memGetInfo=lambda: (free_memory, free_memory),
        getDeviceCount=lambda: 1,
        getDeviceProperties=lambda _: {"name": b"Emulated GPU"},
    ),
)
