"""Copies to the GPU that overlap with the work already queued there."""

from itertools import cycle

import cupy
import numpy as np

from ..._types import Array, DeviceArray

_MIN_LANE_BYTES = 4 << 20  # below this, CuPy's own staging on the current stream is as good


class Uploader:
    """Copies host arrays to the GPU.

    Two lanes take turns, so the host fills one while the other's copy is under way.
    """

    def __init__(self) -> None:
        self._lanes = cycle([_Lane(), _Lane()])

    def __call__(self, array: Array) -> DeviceArray:
        """Return a C-ordered copy of the array on the GPU."""
        if array.nbytes < _MIN_LANE_BYTES:
            return cupy.asarray(array, order="C")
        return next(self._lanes).upload(array)


class _Lane:
    """A path for uploads: host → pinned buffer → landing buffer, on its own stream → new array.

    The last step, on the current stream, comes before the work on that array. So the landing buffer
    is free again while that work runs. The host waits only if it is two uploads ahead.
    """

    _capacity = 0

    def upload(self, array: Array) -> DeviceArray:
        """Queue a copy to the GPU, and return the new array, for use on the current stream."""
        current = cupy.cuda.get_current_stream()
        if self._capacity and not self._landed.done:
            self._landed.synchronize()  # until then the pinned buffer is being read
        if array.nbytes > self._capacity:
            self._stream = cupy.cuda.Stream(non_blocking=True)
            self._pinned = cupy.cuda.alloc_pinned_memory(array.nbytes)
            self._landing = cupy.empty(array.nbytes, np.uint8)
            self._vacated = current.record()  # the pool may have lent this memory to queued work
            self._capacity = array.nbytes

        staged = np.frombuffer(self._pinned, array.dtype, array.size).reshape(array.shape)
        staged[...] = array
        landing = self._landing[: array.nbytes].view(array.dtype).reshape(array.shape)
        self._stream.wait_event(self._vacated)
        landing.set(staged, stream=self._stream)
        self._landed: cupy.cuda.Event = self._stream.record()
        current.wait_event(self._landed)
        uploaded = landing.copy()
        self._vacated = current.record()
        return uploaded
