"""One worker's share of a DaskDMatrix, from its pieces to the arguments of an ordinary matrix."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from gpuboost.backend.peers import Peers
from gpuboost.dask.partitions import joined
from gpuboost.data.batches import plural, streamed
from gpuboost.data.series import Series
from gpuboost.data.shard import Run, Shard
from gpuboost.data.sources import Stream
from gpuboost.data.table import Table

Pieces = Mapping[str, list[Any]]  # for each argument; futures until they reach the worker


@dataclass(frozen=True)
class Layout:
    runs: Sequence[Run]
    group: Any
    missing: float | None
    names: list[str] | None
    types: list[str] | None

    def arguments(self, pieces: Pieces, peers: Peers) -> dict[str, Any]:
        """The partitions of X are neither copied nor joined."""
        fields = {name: joined(each) for name, each in pieces.items() if name != "data"}
        table, shard = self._table(pieces["data"], peers), Shard(peers, self.runs)
        return {"data": table, "shard": shard, "group": self.group, "weight": None} | fields

    def _table(self, parts: list[Any], peers: Peers) -> Table:
        """A column that holds only nulls here takes its kind from the other workers."""
        reading = self.missing, self.names, self.types
        parts = [Table(part, *reading) for part in parts]  # so that no pass converts them again
        table = parts[0] if len(parts) == 1 else streamed(parts, *reading)
        own = dict.fromkeys(table.levels, "categories") | table.times
        headings, every = zip(*peers.gather((table.names or table.n_features, own)), strict=True)
        if any(each != headings[0] for each in headings):
            raise ValueError("Every partition must have the same columns, in the same order.")
        disputed = {i for kinds in every for i, _ in kinds.items() ^ every[0].items()}
        if not disputed:
            return table
        filled = peers.gather({i: own.get(i) for i in disputed if not table.is_empty(i)})
        stream = streamed(parts, *reading).source
        assert isinstance(stream, Stream)
        columns = list(stream.columns)
        for i in sorted(disputed):
            kind, *others = {kinds[i] for kinds in filled if i in kinds} or {every[0].get(i)}
            if others:
                raise ValueError(
                    f"{table.describe(i)} holds {plural(kind)} in some partitions, and "
                    f"{plural(others[0])} in others. Give it one type in all of them."
                )
            if kind != own.get(i):
                columns[i] = Series(None, []) if kind == "categories" else Series(None, time=kind)
        return Table(replace(stream, columns=columns), self.missing, table.names, self.types)


Share = tuple[Layout, Pieces]
