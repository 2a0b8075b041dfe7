"""QuantileDMatrix: a matrix that keeps its bins on a device."""

import math
from collections.abc import Mapping
from typing import Any

from gpuboost import params as parameters
from gpuboost.backend import Backend
from gpuboost.data.bins import Bins
from gpuboost.data.pages import moved
from gpuboost.data.row_info import RowInfo
from gpuboost.data.table import Table
from gpuboost.devices import open_backend
from gpuboost.matrix import Borrowed, DMatrix, agree
from gpuboost.room import crowds


class QuantileDMatrix(Borrowed):
    """A table that is binned at once, with no copy of its values.

    It keeps a reference to `data`, and reads that again to predict, or to be binned with another
    matrix's cuts. Besides the arguments of `DMatrix`:

    Args:
        max_bin: As the parameter, which training then takes from this matrix.
        ref: The training matrix, whose cuts an evaluation set should share.
        device: Where to keep the bins. Training on another device copies them.
        memory_limit: As the parameter, of which this is then the default. Bins that would crowd
            it, or a GPU's free memory, stay on the host.
        max_quantile_batches: Accepted as in XGBoost, where it has no effect either.
    """

    _backend: Backend
    _bins: Bins

    def __init__(
        self,
        data: Any,
        label: Any = None,
        *,
        max_bin: int | None = None,
        ref: DMatrix | None = None,
        device: str | None = None,
        memory_limit: float | str | None = None,
        max_quantile_batches: int | None = None,
        **arguments: Any,
    ) -> None:
        super().__init__(data, label, **arguments)
        if ref is not None:
            self.table = self.table.matched(ref.table.schema, "X")
        if self.shard.n_all_rows == 0:
            raise ValueError("A QuantileDMatrix needs at least one row.")
        given = parameters.parse(
            {"max_bin": max_bin, "device": device, "memory_limit": memory_limit}
        )
        other = None
        if isinstance(ref, QuantileDMatrix):
            other = ref._bins
            given = {"device": ref._backend.device} | ref.defaults() | agree(given, ref.settings())
        chosen = parameters.with_defaults(given)
        self._max_bin: int = chosen["max_bin"]
        self._limit: int | None = chosen["memory_limit"]
        self._has_own_cuts = other is None
        self._bin(chosen["device"], other)

    def _bin(self, device: str, other: Bins | None) -> None:
        backend = open_backend(device, self._n_threads, self.table.device)
        free = min(self._limit or math.inf, backend.free_bytes())
        if self.table.is_sparse or crowds(
            free, self.table, self._max_bin, 0, 2 * super().bytes_to_bin()
        ):
            backend = open_backend("cpu", self._n_threads)
        try:
            if other is None:
                bins = super().own_bins(backend, self._max_bin, self._n_threads)
            else:
                bins = super().bins_like(backend, other)
        except BaseException:
            backend.close()
            raise
        self._backend, self._bins = backend, bins

    def _change(self, table: Table, info: RowInfo) -> None:
        """Bins the values again if their cuts depend on what has changed."""
        before = self.table, self._info
        is_retyped = list(table.categorical) != list(self.table.categorical)
        if is_retyped and not self._has_own_cuts:
            raise ValueError("This matrix shares the bins of ref, so must keep its feature_types.")
        super()._change(table, info)
        if self._has_own_cuts and (is_retyped or info.weight is not before[1].weight):
            try:
                self._bin(self._backend.device, None)
            except BaseException:
                super()._change(*before)
                raise

    def settings(self) -> Mapping[str, Any]:
        return {"max_bin": self._max_bin}

    def defaults(self) -> dict[str, Any]:
        return {"memory_limit": self._limit} if self._limit else {}

    def held_on(self, device: str) -> int:
        return self._backend.held if self._backend.device == device != "cpu" else 0

    def bytes_to_bin(self) -> int:
        return 0 if self._backend.device == "cpu" else self._bins.by_column.size

    def own_bins(self, backend: Backend, max_bin: int, n_threads: int) -> Bins:
        if backend.device == self._backend.device:
            return self._bins
        return self._bins.copied(lambda buffer: moved(buffer, self._backend, backend))

    def bins_like(self, backend: Backend, other: Bins) -> Bins:
        if other.columns is self._bins.columns:
            return self.own_bins(backend, self._max_bin, self._n_threads)
        return super().bins_like(backend, other)


class ExtMemQuantileDMatrix(QuantileDMatrix):
    """XGBoost's name for one whose bins may not fit the GPU, which any matrix here allows.

    `cache_host_ratio` is accepted as in XGBoost. See docs/memory.md for where the bins go.
    """

    def __init__(
        self, data: Any, *, cache_host_ratio: float | None = None, **arguments: Any
    ) -> None:
        super().__init__(data, **arguments)
