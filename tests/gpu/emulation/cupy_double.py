"""The little of CuPy that fastelm uses, on NumPy, and at least as strict as the real thing.

Its arrays refuse to mix with NumPy's, new memory holds garbage, and a copy on a second stream does
not happen until something waits for it.
"""

import math
import weakref
from types import SimpleNamespace

import numpy as np

__version__ = "(a test double)"

memory_limit = math.inf  # for one allocation
live_arrays = weakref.WeakSet()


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
        self._values = np.asarray(values)
        if self._values.dtype.kind not in "fiub":
            raise ValueError(f"Unsupported dtype {self._values.dtype}")
        self.shape, self.strides, self.dtype = values.shape, values.strides, values.dtype
        self.ndim, self.nbytes = values.ndim, values.nbytes
        self.data = SimpleNamespace(ptr=self._values.ctypes.data)
        self.flags = SimpleNamespace(c_contiguous=values.flags.c_contiguous)
        live_arrays.add(self)

    def __array__(self, *args, **kwargs):
        raise TypeError("Implicit conversion to a NumPy array is not allowed. Use `.get()`.")

    def __dlpack_device__(self):
        return 2, 0

    def __len__(self):
        return len(self._values)

    def __bool__(self):
        return bool(self._values)

    def __getitem__(self, key):
        return ndarray(self._values[_key(key)])

    def __setitem__(self, key, value):
        self._values[_key(key)] = _inner(value)

    def __iadd__(self, other):
        self._values += _inner(other)
        return self

    @property
    def T(self):
        return ndarray(self._values.T)

    def get(self):
        return self._values.copy()

    def set(self, source, stream):
        assert (source.dtype, source.shape) == (self.dtype, self.shape)
        assert self.flags.c_contiguous
        stream.queued.append(lambda: np.copyto(self._values, source))


def _method(name):
    def call(self, *args, **kwargs):
        return ndarray(getattr(self._values, name)(*map(_inner, args), **kwargs))

    return call


for _name in ("all", "astype", "copy", "diagonal", "max", "reshape", "take", "view"):
    setattr(ndarray, _name, _method(_name))
for _name in ("__add__", "__sub__", "__mul__", "__truediv__", "__eq__"):
    setattr(ndarray, _name, _method(_name))


def zeros(shape, dtype=float, order="C"):
    if (size := np.prod(shape) * np.dtype(dtype).itemsize) > memory_limit:
        raise OutOfMemoryError(f"Out of memory allocating {size:,} bytes")
    return ndarray(np.zeros(shape, dtype, order))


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


def isfinite(array):
    return ndarray(np.isfinite(_inner(array)))


def arcsinh(array):
    return ndarray(np.arcsinh(_inner(array)))


def may_share_memory(a, b):
    return np.may_share_memory(_inner(a), _inner(b))


def from_dlpack(array):
    return ndarray(array.__dlpack__())


linalg = SimpleNamespace(qr=lambda a, mode: ndarray(np.linalg.qr(_inner(a), mode)))


class Stream:
    ptr = 0

    def __init__(self, non_blocking=False):
        self.queued = []

    def synchronize(self):
        while self.queued:
            self.queued.pop(0)()

    def record(self):
        return SimpleNamespace(synchronize=self.synchronize)

    def wait_event(self, event):
        event.synchronize()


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
        getDeviceCount=lambda: 1,
        getDeviceProperties=lambda _: {"name": b"Emulated GPU"},
    ),
)
