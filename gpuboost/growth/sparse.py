"""Where a tree's rows and histograms come from if the bins are sparse: see kernels/sparse/."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple

from gpuboost.backend import Backend, Buffer, Launch, Step, abi
from gpuboost.backend.peers import Peers
from gpuboost.data.bins import Bins
from gpuboost.data.shard import Shard
from gpuboost.data.sparse.bins import SparseBins
from gpuboost.growth.bundles import Bundles
from gpuboost.growth.sampling import State

_MOST_TRAILS = 2**21  # or those of one thread, if that is more
_PARCEL_WORDS = 2**22
_TASK_ENTRIES = 4096  # with fewer, a block costs more to start than it saves


class _Followed(NamedTuple):
    """A set of rows that goes down each tree as it grows."""

    bins: SparseBins
    reached: Buffer


class SparseRows:
    """As `Resident`, for one tree at a time."""

    def __init__(self, backend: Backend, bins: SparseBins, bundles: Bundles) -> None:
        self._backend, self._bins, self._bundles = backend, bins, bundles
        self._followed: list[_Followed] = []
        self._margins: list[tuple[_Followed, Buffer]] = []
        self._tasks = len(bins.entries.rows) // _TASK_ENTRIES

    def allocate(self, batch: int, branches: int) -> dict[str, Any]:
        backend, bins = self._backend, self._bins
        self._own = self._follow(bins)
        self._frontier = backend.empty(1, "Frontier")
        self._common = {"bundles": self._bundles.allocate(backend), "frontier": self._frontier}
        n_nodes = 2 * branches  # of a level, with those that max_leaves cuts
        self._split_columns = backend.empty(n_nodes, "int")
        self._claims = backend.empty(len(bins.columns), "int")
        scan = abi.kernels()["scan_entries"]
        n_threads = backend.resident_blocks(scan) * (1 if backend.device == "cpu" else scan.threads)
        n_threads = min(n_threads, len(bins.columns))
        n_trails = max(n_nodes, min(n_threads * n_nodes, _MOST_TRAILS, backend.pool_bytes // 128))
        self._trails: dict[str, Any] = {
            "at": backend.empty(n_trails, "Trail"),
            "links": backend.empty(len(bins.entries.rows), "int"),
            "branches": backend.empty(n_nodes, "int"),
            "count": n_trails,
        }
        listed = abi.structs()["Listed"].types.items()
        nothing = {name: None if kind.endswith("*") else 0 for name, kind in listed}
        return {
            "bins": bins.struct(),
            "listed": nothing | {"n_groups": self._bundles.n_groups},
            "rows": backend.empty(2 * bins.stride, "int"),
            "sorted_candidates": backend.empty(branches, "Candidate"),
        }

    def _follow(self, bins: SparseBins) -> _Followed:
        self._followed.append(_Followed(bins, self._backend.zeros(bins.n_rows, "int")))
        return self._followed[-1]

    def add_forest(self, bins: Bins, margins: Buffer, **_: Any) -> Iterable[Step]:
        """From now on, `finish` adds each tree to these margins."""
        assert isinstance(bins, SparseBins)
        self._margins.append((self._own if bins is self._bins else self._follow(bins), margins))
        return ()

    def exchange(self, shard: Shard, pool_pieces: int) -> "SparseExchange":
        return SparseExchange(self._backend, shard.peers)

    def start(self, state: State) -> Iterable[Step]:
        return ()

    def partition(self, state: State, depth: int) -> Iterator[Step]:
        if depth:
            yield from self._descend(state)
            where = {"level": depth - 1, "frontier": self._frontier, "reached": self._own.reached}
            n_rows = self._bins.n_rows
            yield self._backend.launch_on_rows("partition_followed", n_rows, s=state, **where)

    def open(self, state: State, depth: int) -> Iterator[Step]:
        launch, trails, common = partial(self._backend.launch, s=state), self._trails, self._common
        yield launch("plan_entries", 1, level=depth, branch_of=trails["branches"], **common)
        own = {"entries": self._bins.entries_struct(), "reached": self._own.reached}
        yield launch("scan_entries", self._tasks, scan=trails, **own, **common)
        yield launch("collect_trails", 2**depth, scan=trails, frontier=self._frontier)

    def build(self, state: State, depth: int, index: int) -> Iterator[Step]:
        launch = partial(self._backend.launch, s=state, **self._common, **{"pass": index})
        yield launch("clear_bundles", state["pool_pieces"])
        yield launch("build_bundles", self._tasks, level=depth)

    def evaluate(self, state: State, pieces: int, index: int) -> Iterator[Step]:
        arguments = {"s": state, "pass": index, **self._common}
        yield self._backend.launch("evaluate_bundles", 2 * pieces, **arguments)

    def finish(self, state: State) -> Iterator[Step]:
        yield from self._descend(state)
        for (bins, reached), margins in self._margins:
            own = {"bins": bins.struct(), "reached": reached, "margins": margins}
            yield self._backend.launch_on_rows(
                "add_reached", bins.n_rows, s=state, frontier=self._frontier, **own
            )

    def _descend(self, state: State) -> Iterator[Launch]:
        """Takes every set of rows past the level that has just split."""
        backend, listed = self._backend, self._split_columns
        common = {"s": state, "frontier": self._frontier}
        yield backend.launch("list_split_columns", 1, claims=self._claims, listed=listed, **common)
        for bins, reached in self._followed:
            own = {"entries": bins.entries_struct(), "reached": reached, **common}
            yield backend.launch_on_rows("follow_entries", bins.n_rows, listed=listed, **own)
            yield backend.launch_on_rows("follow_rest", bins.n_rows, **own)


class SparseExchange:
    """As `Exchange`. A pass's histograms have no gaps, so they are summed where they are."""

    def __init__(self, backend: Backend, peers: Peers) -> None:
        self._backend, self._peers = backend, peers

    def step(self, state: State, index: int) -> Step:
        return partial(self._add_up, state, index)

    def _add_up(self, state: State, index: int) -> None:
        (counters,) = self._backend.download(state["counters"])
        pool, n_groups = state["pool"], state["listed"]["n_groups"]
        slot_words = pool.size // state["pool_pieces"] * n_groups
        end = int(counters["next_slot"]) * slot_words - index * pool.size
        first = max(0, end - int(counters["n_jobs"]) * slot_words)
        for start in range(first, end := min(end, pool.size), _PARCEL_WORDS):
            self._peers.reduce(self._backend, pool[start : min(start + _PARCEL_WORDS, end)])
