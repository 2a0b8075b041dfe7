"""DMatrix: features, labels and weights, ready to train on."""

from collections.abc import Mapping, Sequence
from typing import Any

from gpuboost import params as parameters
from gpuboost.backend import Backend
from gpuboost.backend.cpu import thread_count
from gpuboost.data import libsvm
from gpuboost.data.bins import Bins, bin_with, cut_and_bin
from gpuboost.data.row_info import RowAccessors, RowInfo, read_positions
from gpuboost.data.schema import Schema
from gpuboost.data.shard import Shard
from gpuboost.data.sparse import bins as sparse
from gpuboost.data.streams import is_stream, read_stream
from gpuboost.data.table import Table
from gpuboost.params import foreign


class DMatrix(RowAccessors):
    """A snapshot of a table, which is binned when training asks.

    Args:
        data: A data frame, an array or a sparse matrix, rows by features. See docs/inputs.md.
            A `DataIter`, Parquet files or an Arrow stream are read in batches instead, and
            `label` and the like may then be names of columns. See docs/streaming.md.
            "train.txt?format=libsvm" is a LIBSVM file, with its labels. See docs/sparse.md.
        label: One number for each row, or rows by outputs.
        weight: How much each row counts, or with groups each group; by default 1.
        base_margin: Where each row's margins start, in place of the model's base score.
        group: The sizes of the queries, for ranking.
        qid: In place of `group`, each row's query. The rows of a query must be together.
        label_lower_bound: For `survival:aft`, the earliest that each event can have happened.
        label_upper_bound: And the latest, which may be infinite.
        missing: A value that stands for "missing", besides NaN.
        feature_names: One name for each feature.
        feature_types: "c" for each categorical feature and "q" for each numeric one. By default,
            a data frame's own types decide.
        nthread: The most CPU threads for binning.
        enable_categorical: Accepted as in XGBoost. Categoricals work without it.
        silent: Accepted as in XGBoost. Nothing is printed anyway.
        feature_weights: Refused unless it is None.
        shard: For `gpuboost.dask`, which of a larger table's rows these are.
    """

    def __init__(
        self,
        data: Any,
        label: Any = None,
        *,
        weight: Any = None,
        base_margin: Any = None,
        group: Any = None,
        qid: Any = None,
        label_lower_bound: Any = None,
        label_upper_bound: Any = None,
        missing: float | None = None,
        feature_names: Sequence[str] | None = None,
        feature_types: Sequence[str] | None = None,
        nthread: int | None = None,
        enable_categorical: bool = False,
        silent: bool = False,
        feature_weights: None = None,
        shard: Shard | None = None,
    ) -> None:
        foreign.refuse("feature_weights", feature_weights)
        self._n_threads = parameters.parse({"nthread": nthread}).get("n_jobs", 0)
        fields: dict[str, Any] = {
            "label": label,
            "weight": weight,
            "base_margin": base_margin,
            "group": group,
            "qid": qid,
            "label_lower_bound": label_lower_bound,
            "label_upper_bound": label_upper_bound,
        }
        if libsvm.is_uri(data):
            source, labels, queries = libsvm.read_uri(data)
            self.table = Table(source, missing, feature_names, feature_types)
            fields["label"] = labels if label is None else label
            fields["qid"] = queries if qid is None and group is None else qid
        elif is_stream(data):
            self.table, fields = read_stream(data, missing, feature_names, feature_types, fields)
        elif isinstance(data, Table):
            self.table = self._hold(data)
        else:
            self.table = self._hold(Table(data, missing, feature_names, feature_types))
        self._info = RowInfo(self.num_row(), shared=shard).updated(**fields)

    def _hold(self, table: Table) -> Table:
        return table.take(slice(None))

    def num_row(self) -> int:
        return self.table.n_rows

    def num_col(self) -> int:
        return self.table.n_features

    @property
    def feature_names(self) -> list[str] | None:
        return self.table.names and list(self.table.names)

    @feature_names.setter
    def feature_names(self, names: Sequence[str] | None) -> None:
        self._change(self.table.described(names, self.table.types), self._info)

    @property
    def feature_types(self) -> list[str] | None:
        return self.table.types and list(self.table.types)

    @feature_types.setter
    def feature_types(self, types: Sequence[str] | None) -> None:
        self._change(self.table.described(self.table.names, types), self._info)

    def set_info(self, **fields: Any) -> None:
        """Sets labels, weights, margins, groups, names or types, as the constructor takes them."""
        foreign.refuse("feature_weights", fields.get("feature_weights"))
        table = self.table
        names, types = fields.pop("feature_names", None), fields.pop("feature_types", None)
        if names is not None or types is not None:
            table = table.described(
                table.names if names is None else names, table.types if types is None else types
            )
        self._change(table, self._info.updated(**fields))

    def _change(self, table: Table, info: RowInfo) -> None:
        self.table, self._info = table, info

    def slice(self, rindex: Any, allow_groups: bool = False) -> "DMatrix":
        """A copy of the rows at these positions. Each run of rows from one group is a group."""
        if self._info.group_starts is not None and not allow_groups:
            raise ValueError("Slicing may split this matrix's groups. Pass allow_groups=True.")
        rows = read_positions(rindex, self.num_row())
        part = DMatrix.__new__(DMatrix)
        part._n_threads = self._n_threads
        part._change(self.table.take(rows), self._info.take(rows))
        return part

    def matched(self, schema: Schema, what: str) -> "DMatrix":
        """For binning: this matrix, called `what`, with just the schema's features, in order."""
        return self.viewing(self.table.matched(schema, what))

    def viewing(self, table: Table) -> "DMatrix":
        """This matrix, with another reading of its values."""
        if table is self.table:
            return self
        view = Borrowed(table, nthread=self._n_threads or None)
        view._info = self._info
        return view

    def settings(self) -> Mapping[str, Any]:
        """For training: the parameters that making this matrix has already decided."""
        return {}

    def defaults(self) -> dict[str, Any]:
        """For training: those that it suggests."""
        return {}

    def held_on(self, device: str) -> int:
        """For training: the bytes that this matrix keeps on a GPU."""
        return 0

    def bytes_to_bin(self) -> int:
        """For training: about how many its bins have yet to take."""
        return 0 if self.table.is_sparse else self.num_row() * self.num_col()

    def own_bins(self, backend: Backend, max_bin: int, n_threads: int) -> Bins:
        """For training: the rows, binned with cuts of their own."""
        threads = thread_count(self._n_threads or n_threads)
        weights = self._info.row_weights()
        cut = sparse.cut_and_bin if sparse.is_plain(self.table, self.shard) else cut_and_bin
        return cut(backend, self.table, weights, max_bin, threads, self.shard)

    def bins_like(self, backend: Backend, other: Bins) -> Bins:
        """For training: the rows, binned with the training data's cuts and kept in its form."""
        if isinstance(other, sparse.SparseBins):
            return other.like(backend, self.table, thread_count(self._n_threads), self.shard)
        return bin_with(backend, self.table, other.columns)


class Borrowed(DMatrix):
    """A matrix that reads the caller's array, which must not change while it is in use."""

    def _hold(self, table: Table) -> Table:
        return table


def agree(given: Mapping[str, Any], settled: Mapping[str, Any]) -> dict[str, Any]:
    """The parameters that were given, joined with those that a matrix has settled."""
    for name, value in settled.items():
        if given.get(name, value) != value:
            raise ValueError(
                f"{name} is {given[name]}, but the QuantileDMatrix was binned with {value}. "
                f"Pass {name}={given[name]} to it too, or use a DMatrix."
            )
    return {**given, **settled}
