"""Optional libraries, which load on first use."""

from importlib import import_module
from typing import Any


def load(module: str, package: str, purpose: str) -> Any:
    """Imports a module that needs the optional `package`, or says how to install that."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise ImportError(
            f"{purpose} needs {package} ({error}). Run: pip install {package}"
        ) from None
