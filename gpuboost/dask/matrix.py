"""DaskDMatrix: a table on a cluster, and the share of it that one worker trains on."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from distributed import Client

from gpuboost import params as parameters
from gpuboost.dask import partitions, placing, queries
from gpuboost.dask.shares import Layout, Share
from gpuboost.data.schema import check_names, check_types
from gpuboost.data.shard import Run
from gpuboost.data.table import require_size
from gpuboost.params import foreign


class DaskDMatrix:
    """Computes a Dask array or data frame, and keeps its partitions on the workers.

    The arguments after `client` are those of `DMatrix`. Labels and the like may be partitioned in
    any way, or be ordinary arrays, and go with the rows of `data` by position.
    """

    def __init__(
        self,
        client: Client | None,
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
        enable_categorical: bool = True,
        silent: bool = False,
        feature_weights: None = None,
    ) -> None:
        foreign.refuse("feature_weights", feature_weights)
        if group is not None and qid is not None:
            raise ValueError("Pass either group or qid, not both.")
        self.client = client = partitions.find_client(client)
        self.data = data = partitions.by_rows(data)
        self.missing = missing
        self.feature_names = check_names(feature_names, self.num_col())
        self.feature_types = check_types(feature_types, self.num_col())
        given = {
            "X": data,
            "label": label,
            "weight": weight,
            "base_margin": base_margin,
            "group": group,
            "qid": qid,
            "label_lower_bound": label_lower_bound,
            "label_upper_bound": label_upper_bound,
        }
        fields = partitions.persist(client, {k: v for k, v in given.items() if v is not None})
        self.X, self.fields, self._query_starts = fields.pop("X"), fields, None
        require_size(self.num_row(), self.num_col())
        if group is not None:
            self._query_starts = queries.starts_of_sizes(client, fields.pop("group"), self.X.n_rows)
        if qid is not None and self.num_row():
            self._require_rows("qid")
            self._query_starts = queries.starts_of_ids(client, fields.pop("qid"))
        for name in fields:
            if not self._is_by_query(name):
                self._require_rows(name)

    def _require_rows(self, name: str) -> None:
        if (count := self.fields[name].n_rows) != self.num_row():
            raise ValueError(
                f"{name} must have a value for each of the {self.num_row():,} rows, "
                f"but has {count:,}."
            )

    def _is_by_query(self, name: str) -> bool:
        starts = self._query_starts
        return (
            name == "weight" and starts is not None and self.fields[name].n_rows == len(starts) - 1
        )

    def num_row(self) -> int:
        return self.X.n_rows

    def num_col(self) -> int:
        return int(len(self.data.columns) if partitions.is_frame(self.data) else self.data.shape[1])

    def names(self) -> list[str] | None:
        """Of the features."""
        own = list(map(str, self.data.columns)) if partitions.is_frame(self.data) else None
        return self.feature_names or own

    def settings(self) -> Mapping[str, Any]:
        """As `DMatrix.settings`."""
        return {}

    def divide(self, threads: Mapping[str, int]) -> dict[str, list[Run]]:
        """Among the workers that have these threads."""
        who_has = self.client.who_has(self.X.parts)
        holders = [who_has.get(part.key, ()) for part in self.X.parts]
        return placing.divide(self.X.starts, holders, threads, self._query_starts)

    def share(self, runs: Sequence[Run], submit: partitions.Submit) -> Share:
        """What a worker needs to hold these rows."""
        by_row = by_query = [[first, first + count] for first, count in runs] or [[0, 0]]
        group = None
        if (starts := self._query_starts) is not None:
            by_query = starts.searchsorted(by_row).tolist()
            group = np.concatenate([np.diff(starts[first : end + 1]) for first, end in by_query])
        pieces = {
            name: [
                piece
                for start, stop in (by_query if self._is_by_query(name) else by_row)
                for piece in field.pieces(submit, start, stop)
            ]
            for name, field in {"data": self.X, **self.fields}.items()
        }
        return Layout(runs, group, self.missing, self.feature_names, self.feature_types), pieces


class DaskQuantileDMatrix(DaskDMatrix):
    """A `DaskDMatrix` that settles `max_bin`. Neither copies the values, and a fit bins both.

    Args:
        max_bin: As the parameter, which training then takes from this matrix.
        ref: Accepted as in XGBoost. An evaluation set always gets the training data's cuts.
        max_quantile_batches: Accepted as in XGBoost. It would change no model.
    """

    def __init__(
        self,
        client: Client | None,
        data: Any,
        label: Any = None,
        *,
        max_bin: int | None = None,
        ref: DaskDMatrix | None = None,
        max_quantile_batches: int | None = None,
        **arguments: Any,
    ) -> None:
        self.max_bin = parameters.with_defaults(parameters.parse({"max_bin": max_bin}))["max_bin"]
        super().__init__(client, data, label, **arguments)

    def settings(self) -> Mapping[str, Any]:
        return {"max_bin": self.max_bin}
