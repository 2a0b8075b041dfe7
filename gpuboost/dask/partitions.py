"""A collection's partitions as they lie on the workers, and any range of its rows."""

from bisect import bisect_right
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from typing import Any

import dask
import numpy as np
from dask.core import flatten
from distributed import Client, Future, futures_of, get_client, secede

from gpuboost.backend import arrays

Submit = Callable[..., Future]  # takes a function and its arguments


def find_client(client: Client | None) -> Client:
    if client is not None and not isinstance(client, Client):
        raise TypeError(f"The first argument must be a Dask Client or None, but is {type(client)}.")
    client = client or get_client()
    if client.asynchronous:
        raise TypeError("gpuboost.dask needs a blocking Client, but this one is asynchronous.")
    with suppress(ValueError, KeyError):  # if this is no task, or one that has seceded
        secede()  # or a task that trains would hold a thread that the fit waits for
    return client


def is_frame(collection: Any) -> bool:
    """As opposed to an array."""
    return not hasattr(collection, "numblocks")


def by_rows(collection: Any, name: str = "X") -> Any:
    """The collection, with whole rows in each partition."""
    if not dask.is_dask_collection(collection) or not hasattr(collection, "ndim"):
        raise TypeError(f"{name} must be a Dask array or data frame, but is {type(collection)}.")
    if collection.ndim != 2 and (name == "X" or collection.ndim != 1):
        raise ValueError(f"{name} has the wrong number of dimensions: {collection.ndim}.")
    if is_frame(collection) or collection.numblocks[1:] in ((), (1,)):
        return collection
    return collection.rechunk({1: -1})


@dataclass(frozen=True)
class Partitioned:
    """`starts` has each partition's first row, and then the number of rows."""

    parts: Sequence[Any]  # futures, or one array that the client holds
    starts: Sequence[int]
    n_cells: int  # of a sparse matrix, just those that are stored

    @property
    def n_rows(self) -> int:
        return self.starts[-1]

    def pieces(self, submit: Submit, start: int, stop: int) -> list[Any]:
        """The partitions that hold these rows, cut to fit. No rows give one empty piece."""
        found: list[Any] = []
        while start < stop or not found:
            i = bisect_right(self.starts, start) - 1
            part, first, end = self.parts[i], *self.starts[i : i + 2]
            rows = slice(start - first, min(stop, end) - first)
            if not isinstance(part, Future):
                found.append(part[rows])
            elif rows == slice(0, end - first):
                found.append(part)
            else:
                found.append(submit(_cut, part, rows))
            start = end
        return found


def _cut(part: Any, rows: slice) -> Any:
    return (part.tocsr() if hasattr(type(part), "tocsr") else getattr(part, "iloc", part))[rows]


def _measure(part: Any) -> tuple[int, int]:
    return int(part.shape[0]), int(part.size)


def together(run: Callable[[list[Any]], Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """Persists or computes those that are collections, and leaves the rest as they are.

    Those from one shuffle must share its order, but Dask mixes up the keys of frames and arrays.
    """
    lazy = {name: each for name, each in given.items() if dask.is_dask_collection(each)}
    done = dict(given)
    for kind in set(map(is_frame, lazy.values())):
        alike = {name: each for name, each in lazy.items() if is_frame(each) == kind}
        done.update(zip(alike, run([*alike.values()]), strict=True))
    return done


def computed(client: Client, given: Mapping[str, Any]) -> dict[str, Any]:
    return together(partial(client.compute, sync=True), given)


def persist(client: Client, given: Mapping[str, Any]) -> dict[str, Partitioned]:
    lazy = {name: by_rows(each, name) for name, each in given.items() if _is_lazy(name, each)}
    futures = {name: _futures(each) for name, each in together(client.persist, lazy).items()}
    sizes = {name: client.map(_measure, each, pure=False) for name, each in futures.items()}
    found = {}
    for name, each in client.gather(sizes).items():
        rows, cells = zip(*each, strict=True)
        found[name] = Partitioned(futures[name], [0, *accumulate(rows)], sum(cells))
    for name in given.keys() - lazy.keys():
        values = given[name] if np.ma.isMaskedArray(given[name]) else arrays.to_host(given[name])
        found[name] = Partitioned([values], [0, len(values)], values.size)
    return found


def _is_lazy(name: str, values: Any) -> bool:
    return name == "X" or dask.is_dask_collection(values)


def _futures(persisted: Any) -> list[Future]:
    by_key = {each.key: each for each in futures_of(persisted)}
    if is_frame(persisted):  # whose own keys are aliases
        return [by_key[key] for key in sorted(by_key)]
    return [by_key[key] for key in flatten(persisted.__dask_keys__())]


def joined(pieces: Sequence[Any]) -> Any:
    """The pieces of a column, on a worker."""
    first, *others = [each for each in pieces if each.shape[0]] or pieces[:1]
    if not others:
        return first
    if hasattr(first, "iloc"):
        from dask.dataframe.dispatch import concat

        return concat([first, *others], ignore_index=True)
    from dask.array.dispatch import concatenate_lookup

    return concatenate_lookup.dispatch(type(first))([first, *others])
