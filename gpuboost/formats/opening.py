"""Opens a model, whichever format it is in."""

import os
from pathlib import Path

from gpuboost.forest import Model
from gpuboost.formats import native

ModelSource = str | os.PathLike[str] | bytes | bytearray


def load(source: ModelSource) -> Model:
    if isinstance(source, bytes | bytearray):
        return loads(source)
    return loads(Path(source).expanduser().read_bytes(), os.fspath(source))


def loads(content: bytes | bytearray, source: str = "The model") -> Model:
    return native.loads(content, source)
