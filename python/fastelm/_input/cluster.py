"""Runs work on the partitions of Dask collections."""

import math
import pickle
from collections.abc import Callable
from typing import Any

import numpy as np

from .._settings.memory import MemoryLimit
from .._types import Array
from .encoding import Folds
from .rows import Rows
from .sampling import runs
from .source import Source, is_dask

_FAN_IN = 4  # results that one task holds and adds
MAX_GATHERED_BYTES = 256 << 20  # about two partitions, which any worker can hold
_OBJECT_BYTES = 32  # for a cell of a frame with text


def run_on_a_worker(job: Callable[[], Any]) -> Any:
    """Run a job as a Dask task, or here if there is no client, and return its result.

    The few rows that a fit samples then never reach the client.
    """
    try:
        import cloudpickle
        from distributed import get_client

        client = get_client()
    except (ImportError, ValueError):  # Dask's local schedulers have no client
        return job()
    # As bytes, or Dask would compute the collections that the job holds and pass them in whole.
    return client.submit(_run, cloudpickle.dumps(job), pure=False).result()


def _run(job: bytes) -> Any:
    """Run a pickled job on a worker, with a client for its own tasks, and return its result."""
    from distributed import worker_client

    with worker_client() as client, client.as_current():
        return pickle.loads(job)()


def gathered_if_small(X: Any, memory: MemoryLimit) -> Any:
    """Return a small Dask collection as an array or a frame, and any other X as it is."""
    if not is_dask(X):
        return X
    source = Source(X)
    cell_bytes = _OBJECT_BYTES if source.needs_parsing else source.dtype.itemsize
    size = cell_bytes * source.count * math.prod(source.shape)
    return X.compute() if size <= MAX_GATHERED_BYTES and memory.permits(4 * size) else X


def map_partitions(method: Callable[[Source], Array], source: Source) -> Any:
    """Return a lazy Dask array of `method`'s results for each partition."""
    array, names = source.partitions, source.names

    def apply(block: Array) -> Array:
        """Return the method's result for one partition."""
        partition = Source(block)
        partition.names = names
        return method(partition)

    example = apply(np.full((1, *array.shape[1:]), np.nan if array.ndim == 2 else 0.0))
    return array.map_blocks(
        lambda block: apply(block) if len(block) else example[:0],
        chunks=(array.chunks[0], *example.shape[1:]),
        drop_axis=list(range(example.ndim, array.ndim)),
        meta=example[:0],
    )


def sum_partitions(summarise: Callable[..., Any], rows: Rows, *columns: Array | None) -> Any:
    """Run ``summarise(rows, *columns)`` where each partition lies, and return the results' sum."""
    from dask.delayed import delayed

    # Opaque to Dask, which would otherwise take dataclasses apart, and sent only once.
    means = rows.folds.means if rows.folds else None
    shared = delayed([summarise, rows.encoding, means], traverse=False)
    parts = []
    edges = np.cumsum([0, *rows.partitions.chunks[0]]).tolist()
    blocks = rows.partitions.to_delayed().ravel()
    for block, start, stop in zip(blocks, edges, edges[1:], strict=False):
        if stop > start:
            run = slice(start * rows.views, stop * rows.views)
            partition_columns = (None if column is None else column[run] for column in columns)
            folds = None
            if rows.folds:  # their means travel in `shared`
                folds = rows.folds.subset(slice(start, stop))._replace(means={})
            opaque_folds = delayed(folds, traverse=False)
            parts.append(
                delayed(_summarise)(shared, block, start, opaque_folds, *partition_columns)
            )
    while len(parts) > 1:
        parts = [delayed(_add)(*parts[run]) for run in runs(len(parts), _FAN_IN)]
    return parts[0].compute()


def _summarise(
    shared: list[Any], block: Array, first_row: int, folds: Folds | None, *columns: Any
) -> Any:
    """Return the summary of one partition, whose rows start at `first_row` of all the data."""
    summarise, encoding, means = shared
    source = Source(block)
    source.first_row = first_row
    rows = Rows(source, encoding)
    rows.folds = folds._replace(means=means) if folds else None
    return summarise(rows, *columns)


def _add(*parts: Any) -> Any:
    """Return the sum of some summaries, without changing any of them."""
    total = parts[0].copy()  # a task may be run again, so its inputs must stay as they are
    for part in parts[1:]:
        total += part
    return total
