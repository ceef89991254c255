"""How many threads fastelm uses."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from numbers import Integral
from typing import Any

import threadpoolctl

from .. import _cpu


def thread_count(n_jobs: int | None) -> int:
    """Return the number of threads for `n_jobs`.

    None and -1 mean all that the process may use, -2 one fewer, and so on.
    """
    limit = _cpu.thread_limit() or _default_limit()
    if n_jobs is None:
        return limit
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise ValueError(f"n_jobs must be None or a whole number other than 0, not {n_jobs!r}")
    return min(n_jobs, limit) if n_jobs > 0 else max(limit + 1 + n_jobs, 1)


@cache
def _default_limit() -> int:
    """Return the number of CPUs that the process may use, capped by OMP_NUM_THREADS."""
    from joblib import cpu_count  # knows about affinity and container quotas

    # joblib gives each of its worker processes a share of the CPUs through this variable.
    share = os.environ.get("OMP_NUM_THREADS", "")
    if share.isdigit() and int(share) > 0:
        return min(int(share), cpu_count())
    return cpu_count()


class _Controller(threadpoolctl.LibController):
    """Lets threadpoolctl read and limit fastelm's threads, as it does those of BLAS."""

    user_api = internal_api = "fastelm"
    filename_prefixes = ("_cpu.",)
    check_symbols = ("fastelm_thread_limit",)

    def get_num_threads(self) -> int:
        return thread_count(None)

    def set_num_threads(self, num_threads: int) -> None:
        _cpu.set_thread_limit(max(num_threads, 1))

    def get_version(self) -> None:
        return None

    def set_additional_attributes(self) -> None:
        pass


threadpoolctl.register(_Controller)


@cache
def _blas_pools() -> list[Any]:
    """Return threadpoolctl's controller for each BLAS library that is loaded."""
    import scipy.linalg  # noqa: F401  (loads SciPy's BLAS, so that it is found)

    return threadpoolctl.ThreadpoolController().select(user_api="blas").lib_controllers


def _set_threads(pool: Any, threads: int) -> None:
    """Set the number of threads of one BLAS library."""
    pool.set_num_threads(threads)
    # Newer threadpoolctl reserves OpenBLAS for the thread that set it, until that thread lets go.
    if hasattr(pool, "clear_controlling_thread"):
        pool.clear_controlling_thread()


class _SerialBlas:
    """Holds BLAS to one thread while fastelm spreads BLAS calls over its own.

    BLAS threads spin after each call, which takes cores from the next kernel, and their number
    changes the rounding. The setting is the process's, so the last of several fits restores it.
    """

    def __init__(self) -> None:
        self._reset()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._reset)

    def _reset(self) -> None:
        """Start with a new lock and no holders, as a child of fork must too."""
        self._lock = threading.Lock()
        self._holders = 0
        self._original: dict[Any, int] = {}

    @contextmanager
    def __call__(self) -> Iterator[None]:
        """Hold BLAS to one thread for the length of a `with` block."""
        with self._lock:
            for pool in _blas_pools():
                threads = pool.get_num_threads()
                if threads > 1:
                    self._original.setdefault(pool, threads)
                    _set_threads(pool, 1)
            self._holders += 1
        try:
            yield
        finally:
            with self._lock:
                self._holders -= 1
                while self._original and not self._holders:
                    _set_threads(*self._original.popitem())


serial_blas = _SerialBlas()
