"""Optional dependencies, which are imported on first use."""

from importlib import import_module
from typing import Any


def import_extra(module: str, extra: str) -> Any:
    """Import and return a module, or raise an ImportError that names the extra to install."""
    try:
        return import_module(module)
    except ImportError as error:
        raise ImportError(f"This needs {module}: pip install 'fastelm[{extra}]'") from error
