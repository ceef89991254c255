"""Fitting and predicting on Dask collections."""

import pickle
from collections.abc import Callable
from typing import Any

import cloudpickle
import numpy as np

from .._input.rows import Names, Rows
from .._types import Array


def run_on_a_worker(job: Callable[[], Any]) -> Any:
    """Runs the fit itself as a task, so that the few rows it samples never reach the client."""
    try:
        from distributed import get_client

        client = get_client()
    except (ImportError, ValueError):  # Dask's local schedulers have no client
        return job()
    # As bytes, or Dask would compute the collections that the job holds and pass them in whole.
    return client.submit(_run, cloudpickle.dumps(job), pure=False).result()


def _run(job: bytes) -> Any:
    from distributed import worker_client

    with worker_client() as client, client.as_current():
        return pickle.loads(job)()


def map_rows(method: Callable[[Rows], Array], rows: Rows) -> Any:
    """A lazy Dask array of `method`'s results for each partition."""
    array: Any = rows.partitions
    example = _apply(np.zeros((1, *array.shape[1:])), method, rows.names)
    return array.map_blocks(
        _apply,
        method=method,
        names=rows.names,
        example=example,
        chunks=(array.chunks[0], *example.shape[1:]),
        drop_axis=list(range(example.ndim, array.ndim)),
        meta=example[:0],
    )


def _apply(
    block: Array, method: Callable[[Rows], Array], names: Names | None, example: Any = None
) -> Array:
    if len(block) == 0:
        return example[:0]
    rows = Rows(block)
    rows.names = names
    return method(rows)
