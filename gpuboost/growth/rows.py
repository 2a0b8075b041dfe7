"""Where a tree's rows and histograms come from: bins on the device, or pages from the host."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache, partial
from typing import Any, NamedTuple

from gpuboost.backend import Backend, Buffer, Launch, Step, abi
from gpuboost.data.bins import Bins, on_some_rows
from gpuboost.data.pages import Layout, Page, Pager
from gpuboost.data.shard import Shard
from gpuboost.growth.exchange import Exchange
from gpuboost.growth.lists import ColumnLists
from gpuboost.growth.sampling import State


class Resident:
    """All the rows are on the device. A level runs

    partition, plan_level, open, then for each pass: build, [the sum over workers], evaluate
    """

    def __init__(self, backend: Backend, bins: Bins, lists: ColumnLists) -> None:
        self._backend, self._bins, self._lists = backend, bins, lists

    def allocate(self, batch: int, branches: int) -> dict[str, Any]:
        """Its members of the kernels' Grower, for so many trees and branches at once."""
        backend, bins = self._backend, self._bins
        return {
            "bins": bins.struct(),
            "listed": self._lists.allocate(backend, batch, bins),
            "rows": backend.empty(2 * batch * bins.stride, "int"),
        }

    def start(self, state: State) -> Iterable[Step]:
        """Goes before a batch's first level."""
        draw = self._lists.draw(self._backend, state)
        return [*draw, self._gather(state)] if draw else []

    def partition(self, state: State, depth: int) -> Iterable[Step]:
        return [self._partition(state, depth)] if depth else []

    def open(self, state: State, depth: int) -> Iterable[Step]:
        return ()

    def finish(self, state: State) -> Iterable[Step]:
        """Goes after a batch's last level."""
        return ()

    def exchange(self, shard: Shard, pool_pieces: int) -> Exchange:
        return Exchange(self._backend, shard.peers, self._lists.listed_bins(), pool_pieces)

    def build(self, state: State, depth: int, index: int) -> Iterable[Step]:
        build = self._build(state, depth, index)
        clear = self._backend.launch("clear_histograms", 1, s=state, **{"pass": index})
        return replace(clear, blocks=build.blocks), build

    def evaluate(self, state: State, pieces: int, index: int) -> Iterable[Step]:
        return [self._backend.launch("evaluate_histograms", 2 * pieces, s=state, **{"pass": index})]

    def add_forest(self, bins: Bins, margins: Buffer, **trees: Any) -> Iterable[Step]:
        """For any rows that are binned like these. `trees` has add_forest's other arguments."""
        return [self._add_forest(bins.struct(), margins, trees)]

    def _gather(self, state: State) -> Launch:
        return self._lists.gather(self._backend, state["bins"], state["listed"], state["n_trees"])

    def _partition(self, state: State, depth: int) -> Launch:
        n_rows = _rows_at_hand(state)
        return self._backend.launch_on_rows("partition_rows", n_rows, s=state, level=depth - 1)

    def _build(self, state: State, depth: int, index: int) -> Launch:
        size, this_pass = _rows_at_hand(state) * self._lists.n_groups, {"pass": index}
        return self._backend.launch_on_rows(
            "build_histograms", size, s=state, level=depth, **this_pass
        )

    def _add_forest(self, bins: dict[str, Any], margins: Buffer, trees: dict[str, Any]) -> Launch:
        return self._backend.launch_on_rows(
            "add_forest", margins.size, bins=bins, margins=margins, **trees
        )


def _rows_at_hand(state: State) -> int:
    return int(state["n_trees"] * state["bins"]["n_rows"])


class _Seat(NamedTuple):
    """What all of a page's turns in one batch of trees have in common."""

    state: State
    ranges: Buffer
    gather: Launch


class Paged(Resident):
    """The bins are on the host, and each pass takes every page in turn: see pages.cu."""

    def __init__(self, backend: Backend, bins: Bins, lists: ColumnLists, layout: Layout) -> None:
        super().__init__(backend, bins, lists)
        self._pager = Pager(backend, layout, len(bins.columns))
        self._whole: State | None = None  # of the batch whose seats are remembered

    def allocate(self, batch: int, branches: int) -> dict[str, Any]:
        backend, bins, pager = self._backend, self._bins, self._pager
        self._row_lists, self._ranges = (
            _for_each(pager.pages(bins), backend, size, kind)
            for size, kind in ((2 * batch * pager.page_rows, "int"), (branches, "Range"))
        )
        return {
            "bins": bins.struct() | {"by_column": None},
            "listed": self._lists.allocate(backend, batch),
            "rows": None,
        }

    def start(self, state: State) -> Iterable[Step]:
        return self._lists.draw(self._backend, state)

    def partition(self, state: State, depth: int) -> Iterable[Step]:
        """That waits for each page's turn."""
        return ()

    def build(self, state: State, depth: int, index: int) -> Iterable[Step]:
        pieces, this_pass = state["pool_pieces"], {"s": state, "pass": index}
        clear = self._backend.launch("clear_histograms", pieces, **this_pass)
        return clear, partial(self._take_turns, state, depth, index)

    def _take_turns(self, whole: State, depth: int, index: int) -> None:
        if index >= count_passes(self._backend, whole):
            return
        if whole is not self._whole:
            self._whole, self._seat = whole, cache(partial(self._seat_of, whole))
        for page in self._pager.visit(self._bins):
            self._backend.run(*self._turn(self._seat(page), depth, index))

    def _seat_of(self, whole: State, page: Page) -> _Seat:
        first = page.rows.start
        own = {"bins": page.bins, "gh": whole["gh"][first:], "rows": self._row_lists[first]}
        state = abi.Packed("Grower", whole | own)
        return _Seat(state, self._ranges[first], self._gather(state))

    def _turn(self, seat: _Seat, depth: int, index: int) -> Iterator[Launch]:
        backend, state = self._backend, seat.state
        turn = {"s": state, "level": depth, "ranges": seat.ranges}
        if index == 0:
            yield backend.launch("turn_to_forks", 1, **turn)
            if depth:
                yield self._partition(state, depth)
            else:
                yield backend.launch_on_rows("list_rows", _rows_at_hand(state), s=state)
        yield backend.launch("turn_to_jobs", 1, **turn, **{"pass": index})
        yield seat.gather
        yield self._build(state, depth, index)

    def add_forest(self, bins: Bins, margins: Buffer, **trees: Any) -> Iterable[Step]:
        backend, n_outputs = self._backend, trees["n_outputs"]
        window = backend.zeros(n_outputs * self._pager.page_rows, "double")
        self._pager.pages(bins)  # which may keep some

        def take_turns() -> None:
            for page in self._pager.visit(bins):
                add = self._add_forest(page.bins, window, trees)
                backend.run(*on_some_rows(backend, margins, window, n_outputs, page.rows, add))

        return [take_turns]


def _for_each(pages: list[Page], backend: Backend, size: int, kind: str) -> dict[int, Buffer]:
    """A buffer for each page, by its first row."""
    whole = backend.empty(len(pages) * size, kind)
    return {page.rows.start: whole[i * size :] for i, page in enumerate(pages)}


def count_passes(backend: Backend, state: State) -> int:
    """Of the level that has just been planned. This waits."""
    n_jobs = int(backend.download(state["counters"])["n_jobs"][0])
    return int(-(-n_jobs * state["listed"]["n_groups"] // state["pool_pieces"]))
