"""Fits training into a device's memory. What a layout needs is found by rehearsing its set-up."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from gpuboost.backend import Backend, abi
from gpuboost.backend.memory import in_units
from gpuboost.backend.rehearsal import Rehearsal
from gpuboost.data.bins import Bins
from gpuboost.data.labels import padded
from gpuboost.data.pages import Layout
from gpuboost.data.table import Table
from gpuboost.forest import ENCODING_COLUMNS

SetUp = Callable[[Backend, Layout], object]  # allocates all that depends on a fit's bins

_ALLOWANCES = [2**power for power in range(30, 11, -1)]  # bytes for the pool, and about for pages
_MOST_PAGES = 256  # to save memory; each has a fixed cost in every pass
_BYTES_FOR_A_NODE = 256  # of the allowance, which leaves the store about a quarter of the pool
_BINNING_BYTES = 2**28  # for chunks of raw values
_FEATURE_BYTES = 2**14  # for its edges while binning
_CATEGORY_BYTES = 200  # for its lookup and target statistics


def crowds(free: float, table: Table, max_bin: int, n_outputs: int, nbytes: int) -> bool:
    """Whether binning might leave too little for what takes `nbytes` at a column a feature."""
    n_cuts, n_encoded = abi.constants()["kBins"] - 2, len(table.categorical)
    n_columns = (table.n_features - n_encoded) * -(-(max_bin - 2) // n_cuts)
    n_columns += n_encoded * (3 + min(n_outputs, ENCODING_COLUMNS))  # digits, then statistics
    working = _BINNING_BYTES + _FEATURE_BYTES * n_columns
    working += _CATEGORY_BYTES * n_encoded * table.n_rows
    return 2 * nbytes * n_columns / table.n_features + working > free


@dataclass(frozen=True)
class Choice:
    layout: Layout
    allowance: int  # the most for the pool, and for a batch of trees
    nbytes: int  # that each fit then needs


class Room:
    """The memory that the fits of one call have. Unless it has a `host`, there is plenty.

    Args:
        host: Bins the tables, and keeps their bins.
        free: The bytes that the backend may hand out.
        fixed: How many of those the fits need whatever their layout.
    """

    def __init__(
        self,
        backend: Backend,
        host: Backend | None = None,
        free: float = math.inf,
        fixed: int = 0,
        n_fits: int = 1,
        share_bins: bool = True,
    ) -> None:
        self.backend, self.home, self._host = backend, host or backend, host
        self._free, self._fixed, self._n_fits, self._share_bins = free, fixed, n_fits, share_bins
        self._roomy = Rehearsal(backend)  # which remembers how large a pool it would like

    def arrange(self, set_up: SetUp, bins: Bins, are_own: bool) -> Layout:
        """Chooses the quickest layout that fits, and sizes the backend's pool and batches to it."""
        if self._free == math.inf:
            return Layout(self._host)
        choice = self.choose(set_up, bins, are_own)
        self._allow(self.backend, choice.allowance)
        return replace(choice.layout, kept_bytes=self._share() - choice.nbytes)

    def choose(self, set_up: SetUp, bins: Bins, are_own: bool = False) -> Choice:
        """Raises if nothing fits. Bins that `are_own` were made for this fit alone."""
        least = math.inf
        for layout, allowance in self._candidates(bins):
            nbytes = self._rehearse(set_up, layout, allowance, self._share_bins and not are_own)
            if nbytes <= self._share():
                return Choice(layout, allowance, nbytes)
            least = min(least, nbytes)
        raise MemoryError(self._refusal(self._fixed + self._n_fits * least, bins))

    def _share(self) -> int:
        return int(self._free - self._fixed) // self._n_fits

    def _candidates(self, bins: Bins) -> Iterator[tuple[Layout, int]]:
        for allowance in _ALLOWANCES:
            yield Layout(self._host), allowance
        for allowance in _ALLOWANCES if bins.can_be_paged else ():
            rows = max(allowance // 4 // len(bins.columns), bins.n_rows // _MOST_PAGES)
            rows = max(1, min(rows, self.backend.page_bytes // len(bins.columns)))
            even = -(-bins.n_rows // max(1, -(-bins.n_rows // rows)))
            yield Layout(self._host, padded(even)), allowance

    def _rehearse(self, set_up: SetUp, layout: Layout, allowance: int, is_shared: bool) -> int:
        """The mean over the fits, of which only the first pays for bins that they share."""
        self._allow(stand_in := Rehearsal(self.backend), allowance)
        set_up(stand_in, layout)
        first = stand_in.held
        if self._n_fits == 1 or not is_shared:
            return first
        set_up(stand_in, layout)
        return -(-(first + (stand_in.held - first) * (self._n_fits - 1)) // self._n_fits)

    def _allow(self, backend: Backend, allowance: int) -> None:
        backend.pool_bytes = min(self._roomy.pool_bytes, allowance)
        backend.batch_bytes = min(self._roomy.batch_bytes, allowance)
        backend.store_nodes = min(Backend.store_nodes, allowance // _BYTES_FOR_A_NODE)

    def _refusal(self, needed: float, bins: Bins) -> str:
        backend = self.backend
        if self._free >= backend.limit:
            has, first = f"memory_limit leaves {in_units(self._free)}", "Raise memory_limit"
        else:
            has, first = f"it has {in_units(self._free)} free", 'Free some, use device="cpu"'
        even, last = "even with its bins in host memory", "share the rows with gpuboost.dask"
        if bins.values is not None:
            even, last = "as sorted rows can't be paged", 'use tree_method="hist"'
        elif not bins.can_be_paged:
            even = "as sparse bins can't be paged"
        return (
            f"Training needs {in_units(needed)} on {backend.device}, {even}, but {has}. "
            f"Labels, margins and metrics take {in_units(self._fixed)} of that. "
            f"{first}, use fewer rows, evaluation sets or metrics, lower max_depth, or {last}."
        )
