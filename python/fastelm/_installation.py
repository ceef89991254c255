"""What this installation runs on."""

import platform
from importlib.metadata import version

from . import _cpu
from ._backend.devices import gpu_name, gpu_problem
from ._backend.threads import thread_count

__version__ = version("fastelm")


def show_config() -> None:
    """Print the versions, kernels, threads, BLAS and GPU in use.

    Examples
    --------
    >>> import fastelm
    >>> fastelm.show_config()  # doctest: +ELLIPSIS
    fastelm  0...
    """
    import numpy
    import scipy.linalg
    from threadpoolctl import threadpool_info

    blas = [
        f"{pool['internal_api']} {pool['version']} ({pool.get('architecture', 'any CPU')})"
        for pool in threadpool_info()
        if pool["user_api"] == "blas"
    ]
    facts = {
        "fastelm": __version__,
        "python": f"{platform.python_version()} on {platform.system()} {platform.machine()}",
        "numpy": numpy.__version__,
        "scipy": scipy.__version__,
        "kernels": f"{_cpu.active_kernels()} (this CPU runs {', '.join(_cpu.runnable_kernels())})",
        "threads": thread_count(None),
        "blas": ", ".join(blas) or "the system's",
        "gpu": gpu_problem() or gpu_name(),
    }
    for name, fact in facts.items():
        print(f"{name:8} {fact}")
