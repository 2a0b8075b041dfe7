"""Fits training into a device's memory. What a layout needs is found by rehearsing its set-up."""

import math
from bisect import bisect_right
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial

from gpuboost.backend import Backend, abi
from gpuboost.backend.memory import in_units
from gpuboost.backend.rehearsal import Rehearsal
from gpuboost.data.bins import Bins
from gpuboost.data.labels import padded
from gpuboost.data.pages import IN_MEMORY, Layout
from gpuboost.data.table import Table
from gpuboost.forest import ENCODING_COLUMNS

SetUp = Callable[[Backend, Layout], object]  # allocates all that depends on a fit's bins

# An allowance bounds the pool and a batch of trees. Pages and the store get shares in proportion.
_ALLOWANCES = [int(2 ** (power / 4)) for power in range(4 * 12, 4 * 35 + 1)]
_BYTES_FOR_A_BIN = 4  # a smaller pool takes more passes, and smaller pages more work in each
_BYTES_FOR_A_NODE = 256
_MOST_PAGES = 256  # to save memory
_PAGED_POOL = 1 / 8  # of the room, if that is more than usual, as each pass takes every page

_BINNING_BYTES = 2**28  # for chunks of raw values
_COLUMN_BYTES = 2**14  # for its edges while binning
_CATEGORY_BYTES = 200  # for its lookup and target statistics


def crowds(free: float, table: Table, max_bin: int, n_outputs: int, nbytes: int) -> bool:
    """Whether binning might leave too little for what takes `nbytes` at a column a feature."""
    n_cuts, n_encoded = abi.constants()["kBins"] - 2, len(table.categorical)
    n_columns = (table.n_features - n_encoded) * -(-(max_bin - 2) // n_cuts)
    n_columns += n_encoded * (3 + min(n_outputs, ENCODING_COLUMNS))  # digits, then statistics
    n_categories = sum(len(table.levels.get(i, range(table.n_rows))) for i in table.categorical)
    working = _BINNING_BYTES + _COLUMN_BYTES * n_columns + _CATEGORY_BYTES * n_categories
    return 2 * nbytes * n_columns / table.n_features + working > free


class Room:
    """The memory of fits that have plenty. Their bins are on their device from the start."""

    def __init__(self, backend: Backend, home: Backend | None = None) -> None:
        self.backend, self.home = backend, home or backend  # `home` bins the tables

    def arrange(self, set_up: SetUp, bins: Bins, are_own: bool) -> Layout:
        """Where a fit's bins go. Those that `are_own` were made for this fit alone."""
        return IN_MEMORY if self.home is self.backend else Layout(self.home)


class TightRoom(Room):
    """The memory of fits that may be short of it. Their bins start on the host.

    Args:
        free: The bytes that the backend may hand out.
        fixed: How many of those the fits need whatever their layout.
    """

    def __init__(
        self, backend: Backend, host: Backend, free: int, fixed: int, n_fits: int, share_bins: bool
    ) -> None:
        super().__init__(backend, host)
        self._free, self._fixed, self._share = free, fixed, (free - fixed) // n_fits
        self._n_fits, self._share_bins = n_fits, share_bins
        self._most_pool, self._most_batch = backend.pool_bytes, backend.batch_bytes

    def arrange(self, set_up: SetUp, bins: Bins, are_own: bool) -> Layout:
        """Also gives the backend the largest allowance that fits."""
        is_paged = self.needs_pages(set_up, bins, are_own)
        needs = cache(partial(self._rehearse, set_up, bins, are_own, is_paged))
        if needs(allowance := _ALLOWANCES[-1]) > self._share:
            allowance = _ALLOWANCES[bisect_right(_ALLOWANCES, self._share, 1, key=needs) - 1]
        layout = self._allow(self.backend, bins, is_paged, allowance)
        return replace(layout, kept_bytes=self._share - needs(allowance))

    def needs_pages(self, set_up: SetUp, bins: Bins, are_own: bool = False) -> bool:
        """Raises if even those would not do."""
        least = math.inf
        for is_paged in (False, True) if bins.can_be_paged else (False,):
            least = min(least, self._rehearse(set_up, bins, are_own, is_paged, _ALLOWANCES[0]))
            if least <= self._share:
                return is_paged
        raise MemoryError(self._refusal(self._fixed + self._n_fits * least, bins))

    def _rehearse(
        self, set_up: SetUp, bins: Bins, are_own: bool, is_paged: bool, allowance: int
    ) -> int:
        """The mean bytes of the fits, of which only the first pays for bins that they share."""
        layout = self._allow(stand_in := Rehearsal(self.backend), bins, is_paged, allowance)
        set_up(stand_in, layout)
        first = stand_in.held
        if self._n_fits == 1 or are_own or not self._share_bins:
            return first
        set_up(stand_in, layout)
        return -(-(first + (stand_in.held - first) * (self._n_fits - 1)) // self._n_fits)

    def _allow(self, backend: Backend, bins: Bins, is_paged: bool, allowance: int) -> Layout:
        """Sizes the backend's pool, batches and store, and the layout's pages."""
        most_pool = max(self._most_pool, int(is_paged * _PAGED_POOL * self._share))
        backend.pool_bytes = min(most_pool, allowance)
        backend.batch_bytes = min(self._most_batch, allowance)
        backend.store_nodes = min(Backend.store_nodes, allowance // _BYTES_FOR_A_NODE)
        if not is_paged:
            return Layout(self.home)
        page_bytes = max(allowance // _BYTES_FOR_A_BIN, bins.by_column.size // _MOST_PAGES)
        n_pages = -(-bins.by_column.size // min(page_bytes, self.backend.page_bytes))
        return Layout(self.home, padded(-(-bins.n_rows // n_pages)))

    def _refusal(self, needed: float, bins: Bins) -> str:
        if self._free >= self.backend.limit:
            has, first = f"memory_limit leaves {in_units(self._free)}", "Raise memory_limit"
        else:
            has, first = f"it has {in_units(self._free)} free", 'Free some, use device="cpu"'
        even, last = "even with its bins in host memory", "share the rows with gpuboost.dask"
        if bins.values is not None:
            even, last = "as sorted rows can't be paged", 'use tree_method="hist"'
        elif not bins.can_be_paged:
            even = "as sparse bins can't be paged"
        return (
            f"Training needs at least {in_units(needed)} on {self.backend.device}, {even}, but "
            f"{has}. Labels, margins and metrics take {in_units(self._fixed)} of that. "
            f"{first}, use fewer rows, evaluation sets or metrics, lower max_depth, or {last}. "
            "A fit that only just fits is slow."
        )
