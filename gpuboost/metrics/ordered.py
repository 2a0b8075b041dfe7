"""The metrics that depend on the order of rows. Each is the quotient of a scan's two totals."""

import re
import warnings
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from gpuboost.backend import Backend, Buffer, Launch, abi
from gpuboost.backend.peers import ALONE, Peers
from gpuboost.data import domains
from gpuboost.data.labels import Labelled
from gpuboost.metrics.base import Metric, Scorer
from gpuboost.objectives.base import Objective, Params
from gpuboost.queries import ALL_ROWS, DEFAULT_TOP, Measure, Queries, check_relevance, gains_of
from gpuboost.risk_sets import RiskSets
from gpuboost.sorting import Scan
from gpuboost.tallies import Targets

GRADE_LIMIT = 256  # different labels, for AUC within queries; each costs a pass over the rows
_LEFT_OUT = -1.0


def _quotients(totals: list[Any], peers: Peers, undefined: float = 0.0) -> list[float]:
    """From each round's (a, b). Those of several workers add up exactly."""
    return [a / b if b else undefined for a, b in np.sum(peers.gather(totals), axis=0).tolist()]


def _quotient(
    backend: Backend,
    steps: list[Launch],
    scan: Scan,
    counters: Buffer,
    places: int,
    undefined: float = 0.0,
    peers: Peers = ALONE,
) -> Scorer:
    totals = backend.empty(places, "Subtotal")
    keep = backend.launch("keep_total", 1, scan=scan.struct, totals=totals, counters=counters)

    def collect(n_rounds: int) -> list[float]:
        found = backend.download(totals[:n_rounds])[["a", "b"]]
        return _quotients(found.tolist(), peers, undefined)

    return Scorer([*steps, keep], collect)


@dataclass
class TopRanks(Metric):
    """The weighted mean over queries of a measure of their top rows."""

    name: str
    kind: str  # an enumerator of the kernels' Measure
    top: int | None = None
    if_none_relevant: float = 1.0
    maximize = True

    def with_argument(self, text: str) -> Metric:
        found = re.fullmatch(r"(?:@0*([1-9][0-9]{0,17}))?(-?)", text)
        if not found:
            raise ValueError(
                f'"{self.name}{text}" must be like "{self.name}@10" or "{self.name}@10-", '
                "with at least one row."
            )
        top = min(int(found[1]), ALL_ROWS) if found[1] else None
        return replace(self, name=self.name + text, top=top, if_none_relevant=float(not found[2]))

    def suits(self, objective: Objective) -> bool:
        return not objective.is_multiclass

    def adds_up(self, data: Labelled) -> bool:
        return data.group_starts is not None

    def check_labels(self, data: Labelled, name: str, exp_gain: bool = False) -> None:
        check_relevance(data, name, f'eval_metric="{self.name}"', self.kind, exp_gain)

    def scorer(
        self, targets: Targets, objective: Objective, params: Params, counters: Buffer, places: int
    ) -> Scorer:
        backend, data, exp_gain = targets.backend, targets.data, params["ndcg_exp_gain"]
        _require_one_output(self, targets)
        if self.kind == "kDiscountedGain" and exp_gain:
            self.check_labels(data, "y", exp_gain)
        follows_pairs = self.name == "ndcg" and not params["eval_metric"]  # as in XGBoost
        is_uncut = follows_pairs and params["lambdarank_pair_method"] == "mean"
        top = self.top or (ALL_ROWS if is_uncut else DEFAULT_TOP)
        queries, peers = Queries(backend, data), data.shard.peers
        _, weight = queries.totals()
        if not queries.count:  # on this worker
            return Scorer([], lambda n_rounds: _quotients([(0, 0)] * n_rounds, peers))
        measure = Measure(queries, self.kind, gains_of(data, self.kind, exp_gain))
        order, parts = queries.new_order(), backend.empty(queries.count, "double")
        mean = Scan(backend, queries.count)
        steps = [
            *queries.rank(targets.margins, order),
            *measure.total(order, top, parts),
            *mean.of(
                "scan_ratios",
                parts=parts,
                wholes=measure.ideals(top),
                weights=backend.upload(queries.weights),
                if_empty=self.if_none_relevant,
                bound=weight,
            ),
        ]
        return _quotient(backend, steps, mean, counters, places, peers=peers)


def _require_one_output(metric: Metric, targets: Targets) -> None:
    if targets.n_outputs > 1:
        raise ValueError(
            f'eval_metric="{metric.name}" needs one prediction a row, '
            f"but the model makes {targets.n_outputs}."
        )


@dataclass
class Area(Metric):
    """The area under a curve, or its mean over queries, classes or label columns."""

    name: str
    is_roc: bool
    undefined: float  # if no query, class or column has both positive and negative rows
    maximize = True

    def suits(self, objective: Objective) -> bool:
        return True

    def check_labels(self, data: Labelled, name: str) -> None:
        data.require_columns(name, f'eval_metric="{self.name}"', data.n_columns)
        low, high = data.label_range()
        if (low == high).all() and ((low == 0) | (low >= 1)).all():
            warnings.warn(
                f'{name} has only one class, so eval_metric="{self.name}" is not defined on it. '
                f"It counts as {self.undefined}.",
                stacklevel=2,
            )

    def _contests(self, targets: Targets, objective: Objective) -> list[tuple[int, str, float]]:
        """An output, and which rows are its positives, for each curve."""
        data, outputs = targets.data, range(targets.n_outputs)
        if data.n_columns != targets.n_outputs:
            if objective.is_multiclass:
                return [(k, "kOneClass", k) for k in outputs]
            _require_one_output(self, targets)
        if self.is_roc and data.group_starts is not None and targets.n_outputs == 1:
            grades = np.unique(data.labels[data.weights > 0])
            if len(grades) > GRADE_LIMIT:
                raise ValueError(
                    f'Within queries, eval_metric="auc" takes at most {GRADE_LIMIT} different '
                    f'labels, but y has {len(grades):,}. Round them, or use "ndcg".'
                )
            return [(0, "kOneGrade", grade) for grade in grades[min(1, len(grades) - 1) :]]
        domains.probabilities(data, "y", f'eval_metric="{self.name}"')
        return [(k, "kByLabel", 0) for k in outputs]

    def scorer(
        self, targets: Targets, objective: Objective, params: Params, counters: Buffer, places: int
    ) -> Scorer:
        backend, stride, n_outputs = targets.backend, targets.stride, targets.n_outputs
        contests = self._contests(targets, objective)
        queries = Queries(backend, targets.data, grouped=n_outputs == 1)
        q, order, n_ratios = queries.struct, queries.new_order(), n_outputs * queries.count
        classes, areas, mean = (Scan(backend, n) for n in (queries.length,) * 2 + (n_ratios,))
        parts, wholes, positives = (backend.empty(n_ratios, "double") for _ in range(3))
        all_scores, weights = targets.margins, backend.upload(np.resize(queries.weights, n_ratios))
        labels = cast(Buffer, targets.struct["labels"])
        steps = []
        if objective.is_multiclass:
            all_scores = backend.empty(n_outputs * stride, "double")
            weights = positives if self.is_roc else weights
            steps.append(
                backend.launch_on_rows(
                    "class_probabilities",
                    stride,
                    margins=targets.margins,
                    stride=stride,
                    n_classes=n_outputs,
                    scores=all_scores,
                )
            )
        for i, (k, positive, wanted) in enumerate(contests):
            scores, same_output = all_scores[k * stride :], i > k
            steps += [
                *(() if same_output else queries.rank(scores, order)),
                *classes.of(
                    "scan_classes",
                    q=q,
                    order=order,
                    labels=labels[k * stride if positive == "kByLabel" else 0 :],
                    weights=targets.struct["weights"],
                    positive=abi.constants()[positive],
                    wanted=wanted,
                ),
                *areas.of(
                    "scan_areas",
                    q=q,
                    order=order,
                    scores=scores,
                    classes=classes.struct,
                    is_roc=self.is_roc,
                ),
                backend.launch_on_rows(
                    "total_areas",
                    queries.count,
                    q=q,
                    areas=areas.struct,
                    classes=classes.struct,
                    is_roc=self.is_roc,
                    adds=same_output,
                    parts=parts[k:],
                    wholes=wholes[k:],
                    positives=positives[k:],
                ),
            ]
        steps += mean.of(
            "scan_ratios", parts=parts, wholes=wholes, weights=weights, if_empty=_LEFT_OUT, bound=0
        )
        return _quotient(backend, steps, mean, counters, places, self.undefined)


class CoxLoss(Metric):
    """Cox's loss for each unit of the events' weight."""

    name = "cox-nloglik"

    def suits(self, objective: Objective) -> bool:
        return objective.link == "kExponential"

    def check_labels(self, data: Labelled, name: str) -> None:
        data.require_columns(name, f'eval_metric="{self.name}"')
        if data.label_range()[1] <= 0:
            warnings.warn(
                f"Every row of {name} is censored, so {self.name} is 0 on it. "
                "The label of a row whose event was seen is its time, above 0.",
                stacklevel=2,
            )

    def scorer(
        self, targets: Targets, objective: Objective, params: Params, counters: Buffer, places: int
    ) -> Scorer:
        risks = RiskSets(targets)
        losses = Scan(targets.backend, risks.length)
        steps = losses.of("scan_cox_losses", s=risks.struct, margins=targets.margins)
        return _quotient(targets.backend, risks.launches + steps, losses, counters, places)


METRICS: tuple[Metric, ...] = (
    Area("auc", is_roc=True, undefined=0.5),
    Area("aucpr", is_roc=False, undefined=0.0),
    TopRanks("ndcg", "kDiscountedGain"),
    TopRanks("map", "kAveragePrecision"),
    TopRanks("pre", "kPrecision"),
    CoxLoss(),
)
