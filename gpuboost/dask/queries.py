"""Finds where the queries of a partitioned table start. Only one id of each leaves the workers."""

from typing import Any

import numpy as np
from distributed import Client, Future
from numpy.typing import NDArray

from gpuboost.backend import arrays
from gpuboost.dask.partitions import Partitioned, joined
from gpuboost.data.row_info import RowInfo


def starts_of_sizes(client: Client, group: Partitioned, n_rows: int) -> NDArray[np.int64]:
    """Each query's first row, and then the number of rows."""
    return _starts(n_rows, group=joined(client.gather(list(group.parts))))


def starts_of_ids(client: Client, qid: Partitioned) -> NDArray[np.int64]:
    if not isinstance(qid.parts[0], Future):
        return _starts(qid.n_rows, qid=qid.parts[0])
    found = client.gather(client.map(_queries_of, qid.parts, qid.starts[:-1], pure=False))
    starts, ids = map(np.concatenate, zip(*filter(None, found), strict=True))
    is_new = np.append(True, ids[1:] != ids[:-1])  # a query may go on in the next partition
    starts, ids = starts[is_new], ids[is_new]
    if len(firsts := np.unique(ids, return_index=True)[1]) < len(ids):
        again = np.setdiff1d(np.arange(len(ids)), firsts)[0]
        raise ValueError(
            "The rows of a query must be next to each other (sort them by qid), "
            f"but qid[{starts[again]}] is {ids.tolist()[again]!r}, as in an earlier partition."
        )
    return np.append(starts, qid.n_rows)


def _queries_of(part: Any, first_row: int) -> tuple[NDArray[Any], NDArray[Any]] | None:
    """The first row and the id of each query in a partition, unless that is empty."""
    if not len(ids := arrays.to_host(part)):
        return None
    try:
        starts = _starts(len(ids), qid=ids)[:-1]
    except ValueError as error:
        error.add_note(f"That counts from the start of a partition, which is row {first_row:,}.")
        raise
    return starts + first_row, ids.ravel()[starts]


def _starts(n_rows: int, **given: Any) -> NDArray[np.int64]:
    return np.array(RowInfo(n_rows).updated(**given).group_starts, np.int64)
