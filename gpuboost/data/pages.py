"""Brings bins from the host to a device: all at once, or again and again in pages of rows."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

from gpuboost.backend import Backend, Buffer, abi
from gpuboost.backend.base import copy_lines
from gpuboost.data.bins import Bins, copy_launch


def moved(buffer: Buffer, source: Backend, target: Backend) -> Buffer:
    """The buffer, or if the backends differ a copy."""
    return buffer if source is target else target.upload(source.download(buffer))


@dataclass(frozen=True)
class Layout:
    """Where a fit's bins are. By default, they are on its device from the start."""

    host: Backend | None = None  # that has them otherwise
    page_rows: int = 0  # if they stay there; a stride, as `padded` gives
    kept_bytes: int = 0  # of pages that stay on the device too

    def placed(self, backend: Backend, bins: Bins) -> Bins:
        """The bins, all on the device unless they go by pages."""
        if (host := self.host) is None or self.page_rows:
            return bins
        made: dict[Buffer, Bins] = backend.shared
        if bins.by_column not in made:
            made[bins.by_column] = bins.copied(lambda buffer: backend.upload(host.view(buffer)))
        return made[bins.by_column]


IN_MEMORY = Layout()


@dataclass(frozen=True, eq=False)
class Page:
    rows: range
    bins: dict[str, Any]  # the kernels' struct
    slot: int | None  # of the conveyor, unless the page is kept


class Pager:
    """Pages of tables that have the same columns. The first that it is asked for are kept."""

    def __init__(self, backend: Backend, layout: Layout, n_columns: int) -> None:
        assert layout.host is not None
        self._backend, self._host, self.page_rows = backend, layout.host, layout.page_rows
        self._page_bytes = n_columns * layout.page_rows
        self._conveyor = backend.conveyor(self._page_bytes)
        self._n_to_keep = layout.kept_bytes // self._page_bytes
        self._pages: dict[Bins, list[Page]] = {}
        self._fills: dict[tuple[Buffer, Buffer], Callable[[int], None]] = {}

    def pages(self, bins: Bins) -> list[Page]:
        if bins not in self._pages:
            firsts = range(0, bins.n_rows, self.page_rows)
            n_kept = min(len(firsts), self._n_to_keep)
            self._n_to_keep -= n_kept
            kept = self._backend.empty(n_kept * self._page_bytes, "u8")
            self._pages[bins] = [
                self._page(bins, first, i % 2, kept[i * self._page_bytes :] if i < n_kept else None)
                for i, first in enumerate(firsts)
            ]
        return self._pages[bins]

    def _page(self, bins: Bins, first: int, slot: int, kept: Buffer | None) -> Page:
        if kept:
            self._send(bins, first, slot)
            self._backend.run(copy_launch(self._backend, self._conveyor.slots[slot], kept))
        rows = range(first, min(first + self.page_rows, bins.n_rows))
        own = {
            "by_column": kept or self._conveyor.slots[slot],
            "stride": self.page_rows,
            "n_rows": len(rows),
        }
        return Page(rows, abi.Packed("Bins", bins.struct() | own), None if kept else slot)

    def visit(self, bins: Bins) -> Iterator[Page]:
        """Each page is on the device for the work that is queued before the next is asked for."""
        for page in self.pages(bins):
            if page.slot is not None:
                self._send(bins, page.rows.start, page.slot)
            yield page

    def _send(self, bins: Bins, first: int, slot: int) -> None:
        self._conveyor.send(slot, partial(self._fill, bins, first))

    def _fill(self, bins: Bins, first: int, target: Buffer) -> None:
        source = bins.by_column[first:]
        if (source, target) not in self._fills:
            size, steps = min(self.page_rows, bins.stride - first), (bins.stride, self.page_rows)
            copy = copy_lines(self._host, source, target, size, len(bins.columns), steps)
            self._fills[source, target] = self._host.record([copy])
        self._fills[source, target](1)
