"""How the command line reads CSV, Parquet and LIBSVM files. Its import loads no DuckDB or Arrow."""

from typing import TYPE_CHECKING, Any

from gpuboost.cli.reading.kinds import Kind, Reading, describe, kinds_of_model, kinds_of_table
from gpuboost.cli.reading.options import Options, with_options

if TYPE_CHECKING:
    from gpuboost.cli.reading.libsvm import Libsvm, open_source
    from gpuboost.cli.reading.source import Source

__all__ = [
    "Kind",
    "Libsvm",
    "Options",
    "Reading",
    "Source",
    "describe",
    "kinds_of_model",
    "kinds_of_table",
    "open_source",
    "with_options",
]


def __getattr__(name: str) -> Any:
    if name not in ("Libsvm", "Source", "open_source"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from gpuboost.cli.reading import libsvm

    return getattr(libsvm, name)
