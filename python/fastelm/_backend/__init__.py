"""The primitives under the pipeline. Tiles and Gram matrices live on the backend's device; the
thin matrices of a solve stay on the host."""

from .base import Backend, NotFiniteError
from .cpu import CpuBackend
from .devices import open_backend
from .triangle import Triangle

__all__ = ["Backend", "CpuBackend", "NotFiniteError", "Triangle", "open_backend"]
