"""One fit's data, parameters and losses: checked before any long work, then set up on a device."""

from collections.abc import Callable, Iterable, Mapping
from copy import copy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuboost import custom
from gpuboost import params as parameters
from gpuboost.backend import Backend
from gpuboost.boosting import Boosting
from gpuboost.data.bins import Bins, likely_columns
from gpuboost.data.columns import Columns
from gpuboost.data.labels import Labelled
from gpuboost.data.pages import moved
from gpuboost.data.schema import Schema
from gpuboost.data.sparse.bins import densely
from gpuboost.forest import Forest, Model
from gpuboost.growth import constraints, sorted_search
from gpuboost.history import History
from gpuboost.inference import Predictor
from gpuboost.learner import Learner
from gpuboost.matrix import DMatrix, agree
from gpuboost.metrics import Metric, find_metrics
from gpuboost.metrics.gathered import Gathered
from gpuboost.objectives import Objective, find_objective
from gpuboost.room import Room
from gpuboost.training import continuing
from gpuboost.training.growing import GrowingBooster

GivenParams = Mapping[str, Any] | Iterable[tuple[str, Any]] | None
Function = Callable[..., Any]

_LENT = 4  # arrays like the margins, which a Python function may get or give on a GPU


@dataclass(frozen=True)
class Part:
    """A matrix, or those of its `rows` that one side of a fold has."""

    matrix: DMatrix
    data: Labelled
    rows: NDArray[np.int64] | None = None

    def only(self, mask: NDArray[np.bool_]) -> "Part":
        return Part(self.matrix, self.data.only(mask), np.flatnonzero(mask))

    def as_matrix(self) -> DMatrix:
        return self.matrix if self.rows is None else self.matrix.slice(self.rows, allow_groups=True)

    def mask_on_all_workers(self) -> NDArray[np.bool_]:
        """Which of the whole table's rows it has."""
        mask = np.zeros(self.data.n_rows, np.bool_)
        mask[slice(None) if self.rows is None else self.rows] = True
        return self.data.shard.gather(mask)


class Plan:
    def __init__(
        self,
        params: GivenParams,
        train: Part,
        evals: Mapping[str, Part],
        obj: Function | None = None,
        custom_metric: Function | None = None,
        earlier: Model | None = None,
    ) -> None:
        self.train, self.evals, self._earlier = train, evals, earlier
        matrix, self._schema = train.matrix, train.matrix.table.schema
        given = matrix.defaults() | agree(parameters.parse(params), matrix.settings())
        if earlier is not None:
            known = Schema.of(earlier)
            strict = replace(known, is_idle=lambda _: False)  # the new trees may use any feature
            table = matrix.table.matched(strict, "The new training data")
            matrix = matrix.viewing(table.typed_like(known))
            self._schema = replace(strict, names=known.names or matrix.feature_names)
            given = continuing.parameters_for(earlier, given, matrix)
        # The user's functions see the matrices as they came. Binning sees them matched.
        self._matched = {train.matrix: matrix}
        for name, part in evals.items():
            if part.matrix not in self._matched:
                what = f"Evaluation set {name!r}"
                self._matched[part.matrix] = part.matrix.matched(self._schema, what)
        given |= constraints.by_position(
            given, matrix.num_col(), matrix.feature_names, matrix.table.categorical
        )
        self.objective = objective = _choose_objective(given, obj, train)
        given["objective"] = objective.name
        self._given = objective.defaults(train.data, parameters.with_defaults(given)) | given
        self.params = chosen = parameters.with_defaults(self._given)
        if not train.data.shard.is_whole:
            _require_shareable(chosen, objective)

        own = None if chosen["eval_metric"] else custom.own_metric(obj)
        if own is None or chosen["disable_default_eval_metric"]:
            self._metrics = find_metrics(chosen["eval_metric"], objective, chosen)
        else:
            self._metrics = [own]
        self._custom_metrics = [
            custom.custom_metric(custom_metric, part.matrix, _all_rows(part), raw=obj is not None)
            for part in evals.values()
            if custom_metric is not None
        ]
        self.n_outputs = objective.count_outputs(train.data, chosen)
        self.n_scores = len(evals) * len(self._metrics) + len(self._custom_metrics)
        self._check_data()
        self.matrices, self.peers = list(self._matched.values()), train.data.shard.peers
        self._has_functions = obj is not None or custom_metric is not None
        self._needs_values = sorted_search.is_needed(chosen, objective)
        table = matrix.table
        self.may_be_sparse = table.is_sparse and not (table.categorical or self._needs_values)
        self.max_bin: int = sorted_search.MAX_BIN if self._needs_values else chosen["max_bin"]

    def _check_data(self) -> None:
        objective, params, train = self.objective, self.params, self.train
        n_outputs = self.n_outputs
        if self._earlier is not None:
            continuing.check_outputs(self._earlier, n_outputs)
        objective.check(train.data, params, "y", n_outputs)
        if params["num_target"] not in (None, 1, n_outputs):  # 1 is XGBoost's "unset"
            raise ValueError(
                f"num_target is {params['num_target']}, but the labels make {n_outputs} "
                "output(s). Give y a column for each."
            )
        for name, part in self.evals.items():
            if part.matrix is not train.matrix:
                what = f"evaluation set {name!r}"
                objective.check(part.data, params, f"{name}'s y", n_outputs)
                if train.data.base_margin is not None and part.data.base_margin is None:
                    raise ValueError(
                        f"The training data has a base_margin, but {what} has none. "
                        "Give it one, of zeros if that is what you mean."
                    )
            for metric in self._metrics:
                metric.check_labels(part.data, f"{name}'s y")

    def history(self, n_rounds: int, maximize: bool | None, resumable: bool = False) -> History:
        first = 0 if self._earlier is None else self._earlier.n_rounds
        custom_metric = copy(self._custom_metrics[0]) if self._custom_metrics else None
        if custom_metric is not None and maximize is not None:
            custom_metric.maximize = maximize
        return History(
            list(self.evals),
            self._metrics,
            custom_metric,
            range(first, first + n_rounds),
            self._subject() if resumable else None,
        )

    def _subject(self) -> str:
        sets = [f"{name}:{part.data.checksum()}" for name, part in self.evals.items()]
        return " ".join([*sets, *(each.name for each in self._metrics + self._custom_metrics[:1])])

    def bin(self, backend: Backend, dense: bool = False) -> Bins:
        matrix, table, threads = self.matrices[0], self.matrices[0].table, self.params["n_jobs"]
        if self._needs_values:
            # One column for each numeric feature, whatever a QuantileDMatrix was binned with.
            bins = DMatrix.own_bins(matrix, backend, self.max_bin, threads)
            return sorted_search.with_values(backend, densely(backend, bins, table), table)
        bins = matrix.own_bins(backend, self.max_bin, threads)
        return densely(backend, bins, table) if dense else bins

    def learner(self, room: Room, bins: Bins) -> Learner:
        """Ready for its first round. `bins` are the training matrix's, in the room's home."""
        backend, home, earlier, binned = room.backend, room.home, self._earlier, [bins]
        for matrix in self.matrices[1:]:
            own = matrix.bins_like(home, bins)
            if bins.values is not None:
                own = sorted_search.with_values(home, own, matrix.table)
            binned.append(own)
        learner = self._set_up(room, binned, None if earlier is None else earlier.base_margins)
        if earlier is not None:
            predictor = Predictor(earlier)
            for matrix, (rows, targets) in zip(self.matrices, learner.walked, strict=True):
                with home.scratch():
                    margins = moved(targets.margins, backend, home)
                    predictor.add_to_margins(home, matrix.table, margins, rows)
                    if home is not backend:
                        backend.copy_in(targets.margins, home.view(margins))
            learner.first_round = earlier.n_rounds
        return learner

    def rehearse(self, room: Room) -> Boosting:
        """Sets the fit up on backends that only count, without reading a table."""
        home, table = room.home, self.matrices[0].table
        if self.may_be_sparse:  # its entries are to come
            columns = Columns({table.n_features - 1: np.empty(0)})
        else:
            columns = likely_columns(table.n_features, table.categorical, self.max_bin)
        binned = [Bins.allocate(home, columns, matrix.num_row()) for matrix in self.matrices]
        if self._needs_values:
            binned = [replace(b, values=home.empty(b.by_column.size, "double")) for b in binned]
        learner = self._set_up(room, binned, np.zeros(self.n_outputs))
        if self._has_functions and room.backend.device != "cpu":
            room.backend.count(_LENT * sum(each.margins.nbytes for _, each in learner.walked))
        return Boosting(learner)

    def _set_up(
        self, room: Room, binned: list[Bins], base_margins: NDArray[np.float64] | None
    ) -> Learner:
        bins_of = dict(zip(self._matched, binned, strict=True))
        return Learner(
            room,
            self._given,
            (binned[0], self.train.data),
            [(bins_of[part.matrix], part.data) for part in self.evals.values()],
            self.objective,
            [self._metrics_of(*each) for each in enumerate(self.evals.values())],
            base_margins,
        )

    def _metrics_of(self, index: int, part: Part) -> list[Metric]:
        metrics, data = self._metrics + self._custom_metrics[index : index + 1], part.data
        if data.shard.is_whole or all(each.adds_up(data) for each in metrics):
            return metrics
        every = part.matrix.labelled_on_all_workers()
        if part.rows is not None:
            every = every.only(part.mask_on_all_workers())
        return [each if each.adds_up(data) else Gathered(each, every) for each in metrics]

    def start(self, boosting: Boosting, learner: Learner, history: History) -> GrowingBooster:
        train, earlier, schema = self.train, self._earlier, self._schema
        sparse = train.data.shard.peers.gather(
            self._matched[train.matrix].table.with_absent_zeros()
        )
        model = Model(
            {name: learner.params[name] for name in parameters.IN_MODEL},
            schema.n_features,
            schema.names and list(schema.names),
            learner.base_margins,
            Forest.join([]),
            classes=getattr(train.matrix, "classes", None),  # an estimator's matrix has them
            missing=train.matrix.table.missing,
            needs_base_margin=train.data.base_margin is not None,
            times=dict(schema.times or {}),
            absent_is_missing=schema.absent_is_missing,
            crowded=learner.crowded,
            sparse=frozenset().union(*sparse),
        )
        if earlier is not None:
            model = continuing.model_for(earlier, model)
        settings = {name: each for name, each in self._given.items() if name not in model.params}
        return GrowingBooster(boosting, model, history, settings)


def _all_rows(part: Part) -> NDArray[np.int64] | None:
    return None if part.rows is None else np.flatnonzero(part.mask_on_all_workers())


def _choose_objective(given: Mapping[str, Any], obj: Function | None, train: Part) -> Objective:
    if obj is None:
        return find_objective(given.get("objective", parameters.BY_NAME["objective"].default))
    return custom.custom_objective(obj, custom.named_objective(given), train.matrix, train.rows)


def refuse_unshared(params: GivenParams, obj: Function | None = None) -> None:
    """Raises if the workers of a fit could not share its rows."""
    chosen = parameters.with_defaults(parameters.parse(params))
    _require_shareable(chosen, None if obj else find_objective(chosen["objective"]))


def _require_shareable(params: Mapping[str, Any], objective: Objective | None) -> None:
    if sorted_search.is_needed(params, objective):
        raise ValueError(
            f'tree_method="{params["tree_method"]}" sorts all rows, so it needs them on one '
            'worker. Use "hist".'
        )
    if objective is find_objective("survival:cox"):
        raise ValueError(
            'objective="survival:cox" sorts all rows by time, so it needs them on one worker. '
            'Use "survival:aft".'
        )


def whole(matrix: Any, what: str = "The training data") -> Part:
    if not isinstance(matrix, DMatrix):
        raise TypeError(f"dtrain must be a DMatrix, but is {type(matrix)}. Use DMatrix(X, y).")
    return Part(matrix, matrix.labelled(what))
