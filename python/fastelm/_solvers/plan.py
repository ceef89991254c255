"""Picks a route to the solution that keeps within the memory limit, before any work is done."""

from dataclasses import dataclass

import numpy as np

from .._backend import Triangle
from .._backend.cpu import BLOCK
from .._features.base import Extent, tile_rows
from .._statistics.training import Job

MOST_KEPT = 256 << 20  # bytes of statistics that keep_statistics="auto" keeps

_LEAST_SKETCH = 256  # rows in a preconditioner
_SKETCH_ROWS_A_FEATURE = 8  # when the preconditioner is a Gram matrix
_PASSES = 8  # about what conjugate gradients need after that one
_PASS_COST = 500  # operations a feature, for the two products of a pass, with few outputs


def triangle_bytes(size: int) -> int:
    return 8 * Triangle.elements(size, BLOCK)


@dataclass(frozen=True)
class Plan:
    route: str  # "gram", "dual" or "iterative"
    block_columns: int = 0  # features at a time, for HHᵀ
    sketch_rows: int = 0  # rows in the preconditioner
    cache_bytes: int = 0  # for features between passes


class Planner:
    """Its sizes are upper estimates of what each route allocates."""

    def __init__(self, job: Job, extent: Extent, precision: str) -> None:
        self._job, self._extent = job, extent
        self._n, self._code = job.rows.count, np.dtype(precision).itemsize
        width, backend = extent.width, job.backend
        self._row_bytes = (width - extent.links) * self._code + 40 * extent.links
        tile = min(self._n, tile_rows(backend, job.rows, extent, precision)) * self._row_bytes
        inputs = min(self._n * job.rows.size * 8, backend.piece_bytes)
        vectors = 8 * width * (16 + 12 * job.coding.width)
        # Weights, a packed copy, and another in float32 to calibrate with; a tile and two packings.
        self.base = extent.weights * (8 + 2 * self._code) + 3 * inputs + 5 * tile + vectors

    def gram_bytes(self, triangles: int = 2) -> float:
        width = self._extent.width
        return self.base + triangles * triangle_bytes(width) + 8 * width * 3 * BLOCK

    def choose(self, solver: str, *, keeps: bool | str) -> Plan:
        """`keeps` is keep_statistics."""
        memory, width, n = self._job.memory, self._extent.width, self._n
        needs = {
            "gram": self.gram_bytes,
            "dual": lambda: self._dual_bytes(n),
            "iterative": self._iterative_bytes,
        }
        exact = "dual" if n < width and keeps is not True else "gram"
        route = {"cholesky": "gram", "dual": "dual", "iterative": "iterative"}.get(solver, exact)
        if solver == "auto" and keeps is not True:
            if not memory.allows(needs[exact]()):
                route = min(needs, key=lambda name: needs[name]())
            elif (keeps is False or triangle_bytes(width) > MOST_KEPT) and self._iterating_pays():
                route = "iterative"
        needed = needs[route]()
        memory.require(needed, f"A fit of {n:,} rows and {width:,} features")
        if route == "gram":
            return Plan(route)
        if route == "iterative":
            return self._iterative()
        if memory.allows(needed + n * self._row_bytes):
            return Plan(route, block_columns=width)
        spare = memory.bytes - needed
        return Plan(route, block_columns=self._extent.least_block + int(spare // (n * self._code)))

    def _dual_bytes(self, n: int) -> float:
        # A block; a run of its columns and two packings of that; the rows left out, three times.
        extent = self._extent
        run = min(extent.width * self._code, 4096)
        row = extent.least_block * self._code + 8 * extent.links + 5 * run + 24 * min(n, 1024)
        return self.base + 2 * triangle_bytes(n) + n * (row + 64 * self._job.coding.width)

    def _sketch_bytes(self, rows: int) -> float:
        if rows >= self._extent.width:
            return self.gram_bytes()
        return self._dual_bytes(rows) + rows * self._row_bytes

    def _iterative_bytes(self) -> float:
        return self._sketch_bytes(min(self._n, _LEAST_SKETCH))

    def _iterative(self) -> Plan:
        limit, width = self._job.memory.bytes, self._extent.width
        rows = min(self._n, _SKETCH_ROWS_A_FEATURE * width)
        while rows > _LEAST_SKETCH and self._sketch_bytes(rows) > limit:
            rows = max(min(rows, width) * 15 // 16, _LEAST_SKETCH)
        return Plan("iterative", width, rows, int(limit - self._sketch_bytes(rows)))

    def _iterating_pays(self) -> bool:
        extent, job = self._extent, self._job
        if (
            job.rows.partitions is not None
            or not job.rows.in_memory
            or job.backend is not job.backend.host
        ):
            return False
        a_pass = extent.operations + _PASS_COST * max(job.coding.width / 6, 1) + 16 * extent.links
        sketch = _SKETCH_ROWS_A_FEATURE * extent.width**2 / self._n
        return 1.5 * (_PASSES * a_pass + sketch) < extent.width + extent.operations
