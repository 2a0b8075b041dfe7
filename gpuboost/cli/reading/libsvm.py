"""LIBSVM files as a table: a sparse matrix, beside the columns "label" and perhaps "qid"."""

import re
import zlib
from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from gpuboost.cli.reading.options import Options
from gpuboost.cli.reading.source import Source, find_files
from gpuboost.data import libsvm
from gpuboost.data.sources import Sparse

_GLANCE_BYTES = 2**16
_SUFFIX = re.compile(r"\.(libsvm|svm|svmlight)(\.gz|\.bz2)?$", re.I)
# Comments and rows without entries, and then a label and a pair.
_START = re.compile(
    rb"(?:[ \t]*(?:#.*|[-+.\de]*\s?)\n)*[ \t]*[-+.\deE]+[ \t]+(qid|\d+):[-+.\w]+(\s|$)"
)


class Libsvm(Source):
    def __init__(self, paths: list[str], how: Options) -> None:
        self.paths, self.notes, self._how = paths, ["LIBSVM"], how
        starts = (_START.match(_glance(path)) for path in paths)
        self.names = ["label"] + ["qid"] * all(each and each[1] == b"qid" for each in starts)
        for option, value in vars(how).items():
            if option != "first_index" and value not in (None, []):
                flag = option.replace("_", "-")
                raise ValueError(f"{paths[0]} is a LIBSVM file, to which --{flag} doesn't apply.")

    def require(self, names: Iterable[str]) -> None:
        for name in sorted({*names} - {*self.names}):
            raise ValueError(
                f"{self.paths[0]} is a LIBSVM file, so it has no column {name!r}. Its features "
                f"have no names, and it also has {' and '.join(map(repr, self.names))}."
            )

    def contents(self) -> tuple[Sparse, Any]:
        """The features, and an Arrow table of the named columns."""
        from scipy import sparse

        files = [libsvm.read(path, self._how.first_index) for path in self.paths]
        features, width = files[0].source, max(each.source.shape[1] for each in files)
        if len(files) > 1:
            parts = [each.source.resized(width).by_row for each in files]
            features = replace(features, by_row=sparse.vstack(parts, "csr"))
        labels = np.concatenate([each.labels for each in files])
        are_whole = (labels == labels.clip(-(2**53), 2**53).round()).all()
        columns = {"label": labels.astype(np.int64) if are_whole else labels}
        if "qid" in self.names:
            columns["qid"] = np.concatenate([each.qid for each in files if each.qid is not None])
        return features, pa.table(columns)


def _glance(path: str) -> bytes:
    try:
        with libsvm.open_file(path) as file:
            return file.read1(_GLANCE_BYTES)
    except (OSError, EOFError, zlib.error):  # which its reader will explain
        return b""


def open_source(path: str, how: Options, expected: Collection[str] = ()) -> Source:
    """Files are LIBSVM if the first is named so, or starts so and no --separator is given."""
    paths = find_files(path)
    if _SUFFIX.search(paths[0]) or (how.separator is None and _START.match(_glance(paths[0]))):
        return Libsvm(paths, how)
    return Source(path, how, expected)
