"""LIBSVM files, which scikit-learn reads."""

import codecs
import os
import zlib
from importlib import import_module
from io import BufferedIOBase
from typing import Any, NamedTuple
from urllib.parse import parse_qsl

import numpy as np
from numpy.typing import NDArray

from gpuboost.data.sources import Sparse

_OPENERS = {b"\x1f\x8b": "gzip", b"BZ": "bz2"}  # by name, as a Python may be built without bz2
_FORM = "A line is a label, perhaps qid:N, and index:value pairs with ascending indices"


class Contents(NamedTuple):
    source: Sparse
    labels: NDArray[np.float64]
    qid: NDArray[np.int64] | None


def is_uri(data: Any) -> bool:
    return isinstance(data, str | os.PathLike) and "format=libsvm" in os.fspath(data)


def read_uri(uri: str | os.PathLike[str]) -> Contents:
    """XGBoost's form: train.txt?format=libsvm, and perhaps &indexing_mode=1."""
    path, _, query = os.fspath(uri).rpartition("?")
    given = dict(parse_qsl(query))
    mode = given.pop("indexing_mode", None)
    if given != {"format": "libsvm"} or mode not in (None, "0", "1"):
        raise ValueError(
            "A LIBSVM file's name must end in ?format=libsvm, which only &indexing_mode=0 or "
            f"&indexing_mode=1 may follow, but it is {os.fspath(uri)!r}."
        )
    return read(path, None if mode is None else int(mode))


def open_file(path: str) -> BufferedIOBase:
    """Unpacked, and past any byte order mark."""
    with open(path, "rb") as raw:
        file: BufferedIOBase = import_module(_OPENERS.get(raw.read(2), "io")).open(path, "rb")
    try:
        file.seek(len(codecs.BOM_UTF8) * (file.read(3) == codecs.BOM_UTF8))
    except BaseException:
        file.close()
        raise
    return file


def read(path: str, first_index: int | None = None) -> Contents:
    """`first_index` is that of feature 0. By default it is 0, whichever indices the file has."""
    from sklearn.datasets import load_svmlight_file

    try:
        with open_file(os.path.expanduser(path)) as file:
            try:
                X, y, qid = load_svmlight_file(file, zero_based=first_index != 1, query_id=True)
            except (ValueError, OverflowError, IndexError) as error:
                where = f"line {_lines_read(file):,} of {path}"
                cause = f"{str(error).rstrip('.'):.120}"
                raise ValueError(f"Can't read {where} as LIBSVM: {cause}. {_FORM}.") from None
    except (EOFError, zlib.error, OSError) as error:
        if getattr(error, "errno", None):  # the system's, not an unpacker's
            raise
        raise ValueError(f"{path} is damaged or cut short: {error}.") from None
    if 0 < len(qid) < len(y):
        raise ValueError(f"Only {len(qid):,} of the {len(y):,} rows of {path} have a qid.")
    source = Sparse(X, is_open_ended=True, may_be_shifted=first_index is None)
    return Contents(source, y, qid if len(qid) else None)


def _lines_read(file: BufferedIOBase) -> int:
    end = file.tell()
    file.seek(0)
    return next(number for number, _ in enumerate(file, 1) if file.tell() >= end)
