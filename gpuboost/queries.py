"""Rows in order within their queries, and the sums over them that ranking measures are made of."""

import math
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuboost.backend import Backend, Buffer, Launch, abi
from gpuboost.data.labels import Labelled, require
from gpuboost.sorting import NO_SCAN, Scan, Sorter

DEFAULT_TOP = 32  # XGBoost's, for pairs and for metrics without "@k"
HIGHEST_GRADE = 31  # with exponential gain
ALL_ROWS = 2**31 - 1
_ROWS_PER_WARP = 64


class Queries:
    """The rows that have weight, by query. Without groups, they are one query."""

    def __init__(self, backend: Backend, data: Labelled, grouped: bool = True) -> None:
        self.backend, self._peers = backend, data.shard.peers
        self.rows = np.flatnonzero(data.weights).astype(np.int32)
        self.length = len(self.rows)
        edges = data.group_starts if grouped and data.group_starts is not None else [0, data.n_rows]
        self.starts = np.unique(np.searchsorted(self.rows, edges)).astype(np.int32)
        self.sizes = np.diff(self.starts)
        self.count = len(self.sizes)
        self.weights = data.weights[self.rows[self.starts[:-1]]].astype(np.float64)
        query_at = np.repeat(np.arange(self.count, dtype=np.int32), self.sizes)
        self.struct = {
            "rows": backend.upload(self.rows),
            "query_at": backend.upload(query_at),
            "starts": backend.upload(self.starts),
            "length": self.length,
            "n_queries": self.count,
        }

        is_long = self.sizes > abi.constants()["kShortQuery"]
        self._n_long = int(np.count_nonzero(is_long))
        if self._n_long:
            places = np.flatnonzero(np.repeat(is_long, self.sizes)).astype(np.int32)
            self._sorter = Sorter(backend, len(places))
            self._long_places = backend.upload(places)
            self._long_rows = backend.upload(self.rows[places])
        if self._n_long > 1:
            query_of_row = np.zeros(data.n_rows, np.int32)
            query_of_row[self.rows] = query_at
            self._query_of_row = backend.upload(query_of_row)

    def totals(self) -> tuple[int, float]:
        """The number of queries that all workers have, and their weight."""
        weights = np.concatenate(self._peers.gather(self.weights))
        return len(weights), math.fsum(weights)

    def largest(self, values: NDArray[np.float64]) -> NDArray[np.float64]:
        """Each query's, of values by row."""
        return np.maximum.reduceat(values[self.rows], self.starts[:-1])

    def launch_on_tiles(self, kernel: str, /, **arguments: Any) -> Launch:
        return self.backend.launch(kernel, -(-self.length // _ROWS_PER_WARP), **arguments)

    def new_order(self) -> Buffer:
        return self.backend.empty(self.length, "int")

    def rank(self, scores: Buffer, order: Buffer) -> list[Launch]:
        """Launches that list each query's rows by falling scores[row]."""
        launches = []
        if self._n_long < self.count:
            launches.append(
                self.launch_on_tiles(
                    "rank_short_queries", q=self.struct, scores=scores, order=order
                )
            )
        if self._n_long:
            sorter = self._sorter

            def launch(kernel: str, **arguments: Buffer) -> Launch:
                size = sorter.keys.size
                return self.backend.launch_on_rows(kernel, size, s=sorter.struct, **arguments)

            launches += [launch("key_by_score", rows=self._long_rows, scores=scores)]
            launches += sorter.sort()
            if self._n_long > 1:
                launches += [launch("key_by_query", query_of_row=self._query_of_row)]
                launches += sorter.sort(self.count.bit_length())
            launches += [launch("place_sorted_rows", places=self._long_places, order=order)]
        return launches

    def ranked(self, scores: Buffer) -> Buffer:
        """The order by scores that won't change."""
        order = self.new_order()
        self.backend.run(*self.rank(scores, order))
        return order

    def ties(self, scores: Buffer, order: Buffer) -> Buffer:
        backend = self.backend
        ties = backend.empty(self.length, "Ties")
        backend.run(
            backend.launch_on_rows(
                "find_ties", self.length, q=self.struct, order=order, scores=scores, ties=ties
            )
        )
        return ties


class Measure:
    """A ranking measure before it is divided by its ideal: a sum of gain * discount by query.

    `kind` is an enumerator of the kernels' Measure.
    """

    def __init__(self, queries: Queries, kind: str, gains: NDArray[np.float64]) -> None:
        self._queries, self._kind = queries, kind
        backend = queries.backend
        self.gains = backend.upload(gains)
        self._bounds = backend.upload(queries.sizes * queries.largest(gains))
        self.hits = Scan(backend, queries.length)
        count = int(queries.sizes.max())
        self.discounts = backend.empty(count, "double")
        measure = abi.constants()[kind]
        backend.run(
            backend.launch_on_rows(
                "list_discounts", count, measure=measure, discounts=self.discounts, count=count
            )
        )

    @cached_property
    def ideal_order(self) -> Buffer:
        return self._queries.ranked(self.gains)

    @cached_property
    def _precisions(self) -> Scan:
        return Scan(self._queries.backend, self._queries.length)

    def scan_hits(self, order: Buffer, top: int = ALL_ROWS) -> list[Launch]:
        return self._scan(self.hits, order, top, NO_SCAN)

    def _scan(self, scan: Scan, order: Buffer, top: int, hits: Mapping[str, Any]) -> list[Launch]:
        return scan.of(
            "scan_gains",
            q=self._queries.struct,
            order=order,
            gains=self.gains,
            discounts=self.discounts,
            top=top,
            bounds=self._bounds,
            hits=hits,
        )

    def total(self, order: Buffer, top: int, totals: Buffer) -> list[Launch]:
        """Launches that put each query's sum over its `top` rows into `totals`."""
        queries, scan, launches = self._queries, self.hits, self.scan_hits(order, top)
        if self._kind == "kAveragePrecision":
            scan = self._precisions
            launches += self._scan(scan, order, top, self.hits.struct)
        last = queries.backend.launch_on_rows(
            "total_by_query", queries.count, scan=scan.struct, q=queries.struct, totals=totals
        )
        return [*launches, last]

    def ideals(self, top: int) -> Buffer:
        """What each query's total is divided by."""
        queries, backend = self._queries, self._queries.backend
        if self._kind == "kPairCount":
            return backend.upload(np.ones(queries.count))
        if self._kind == "kPrecision":
            return backend.upload(np.minimum(queries.sizes, top).astype(np.float64))
        totals = backend.empty(queries.count, "double")
        backend.run(*self.total(self.ideal_order, top, totals))
        return totals


def are_grades(y: NDArray[np.float64]) -> NDArray[np.bool_]:
    return np.asarray((y >= 0) & (y <= HIGHEST_GRADE) & (y == np.floor(y)))


def gains_of(data: Labelled, kind: str, exp_gain: bool) -> NDArray[np.float64]:
    if kind == "kDiscountedGain" and exp_gain:
        return np.ldexp(1.0, data.labels.astype(np.int32)) - 1
    return data.labels


def check_relevance(data: Labelled, name: str, who: str, kind: str, exp_gain: bool) -> None:
    """Raises unless the labels, called `name`, and the weights suit a kind of Measure."""
    data.require_columns(name, who)
    y = data.y
    if kind == "kDiscountedGain" and exp_gain:
        rule = f"{who} needs whole labels from 0 to {HIGHEST_GRADE} (or ndcg_exp_gain=False)"
        require(are_grades(y), y, name, rule)
    elif kind == "kDiscountedGain":
        require(y >= 0, y, name, f"{who} needs labels that are not negative")
    elif kind != "kPairCount":
        require((y == 0) | (y == 1), y, name, f"{who} needs labels 0 and 1 (NDCG takes grades)")
    if data.group_starts is None and data.extent.lightest < data.extent.heaviest:
        raise ValueError(
            f"{who} weighs whole queries, but the rows of {name} have different weights and no "
            "queries. Pass qid or group, and one weight for each query."
        )
