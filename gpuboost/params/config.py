"""XGBoost's global configuration. As there, each thread has its own."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from gpuboost.params.parsing import parse
from gpuboost.params.table import BY_NAME

_verbosity: ContextVar[int] = ContextVar("verbosity", default=BY_NAME["verbosity"].default)


def get_config() -> dict[str, Any]:
    return {"verbosity": _verbosity.get()}


def set_config(*, verbosity: int | None = None, use_rmm: bool | None = None) -> None:
    """`verbosity=0` hides the progress bar of every fit. `use_rmm` has no effect."""
    _verbosity.set((get_config() | parse({"verbosity": verbosity}))["verbosity"])


@contextmanager
def config_context(**settings: Any) -> Iterator[None]:
    """As `set_config`, within a `with` block."""
    before = get_config()
    set_config(**settings)
    try:
        yield
    finally:
        set_config(**before)
