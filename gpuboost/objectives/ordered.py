"""The objectives whose gradients depend on the order of rows: ranking, and Cox's."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuboost.backend import Buffer, Step, abi
from gpuboost.data.labels import Labelled, row_numbers
from gpuboost.objectives.base import Objective, Params, given_base
from gpuboost.queries import (
    ALL_ROWS,
    DEFAULT_TOP,
    Measure,
    Queries,
    are_grades,
    check_relevance,
    gains_of,
)
from gpuboost.risk_sets import RiskSets
from gpuboost.sorting import NO_SCAN, Scan
from gpuboost.tallies import Targets

PAIR_LIMIT = 2**34  # in one round
_SUM_BITS = 54  # a pair's g is at most 100 times its change in the measure, and sums have 62 bits
_MOST_PRECISION_CHANGE = 32.0  # a swap changes a sum of precisions by less than 1 + ln(rows)


class Ordered(Objective):
    """Its loss doesn't change when all margins shift alike, so they start at 0."""

    def base_margins(self, targets: Targets, params: Params) -> NDArray[np.float64]:
        given = given_base(self.link, params, 1)
        return np.zeros(1) if given is None else given


def _clear_absent_rows(targets: Targets, n_present: int, gh: Buffer) -> Step:
    first = targets.data.n_rows if n_present == targets.data.n_rows else 0
    count = targets.stride - first
    return targets.backend.launch_on_rows("clear_gradients", count, gh=gh[first:], count=count)


def _pairs_top_rows(params: Params) -> bool:
    return bool(params["lambdarank_pair_method"] == "topk")


def _n_pairs(params: Params) -> int:
    default = DEFAULT_TOP if _pairs_top_rows(params) else 1
    return int(params["lambdarank_num_pair_per_sample"] or default)


@dataclass
class LambdaMart(Ordered):
    name: str
    kind: str  # an enumerator of the kernels' Measure
    metric: str
    link: str = "kIdentity"

    def defaults(self, data: Labelled, params: Params) -> dict[str, Any]:
        # Query weights are scaled to a mean of 1, so these two must not shrink with them.
        found = {name: params[name] for name in ("min_child_weight", "reg_lambda")}
        if self.kind == "kPairCount" and not all(data.shard.peers.gather(are_grades(data.y).all())):
            found["ndcg_exp_gain"] = False  # for its metric
        return found

    def default_metric(self, params: Params) -> str:
        return f"{self.metric}@{_n_pairs(params)}" if _pairs_top_rows(params) else self.metric

    def check_labels(self, data: Labelled, params: Params, name: str) -> None:
        check_relevance(data, name, f'objective="{self.name}"', self.kind, params["ndcg_exp_gain"])
        if data.group_starts is None and not data.shard.is_whole:
            raise ValueError(
                f'objective="{self.name}" needs qid beside {name}, to share queries among workers.'
            )

    def gradients(
        self, targets: Targets, params: Params, gh: Buffer, counters: Buffer
    ) -> list[Step]:
        backend, n_pairs, by_top = targets.backend, _n_pairs(params), _pairs_top_rows(params)
        data, queries = targets.data, Queries(backend, targets.data)
        present, (n_queries, weight) = data.shard.only(data.weights > 0), queries.totals()
        if not queries.count:  # on this worker
            return [_clear_absent_rows(targets, 0, gh)]
        gains = gains_of(targets.data, self.kind, params["ndcg_exp_gain"])
        scales = self._scales(queries, gains, params)
        measure = Measure(queries, self.kind, gains)
        is_map = self.kind == "kAveragePrecision"
        room = queries.length + abi.constants()["kRowBlock"]  # lanes read past the end
        columns = {
            name: backend.zeros(room, "double") for name in ("margins", "powers", "gains", "falls")
        }
        order = queries.new_order()
        s = {
            "queries": queries.struct,
            "order": order,
            "scales": backend.upload(scales),
            "ideals": measure.ideals(n_pairs if by_top and not is_map else ALL_ROWS),
            **columns,
            "rises": backend.zeros(room, "double") if is_map else columns["falls"],
            "sums": backend.empty(3 * queries.length, "i64"),
            "measure": abi.constants()[self.kind],
            "n_pairs": n_pairs,
            "by_gap": params["lambdarank_score_normalization"],
        }
        places = None if by_top else backend.empty(targets.stride, "int")
        steps = [
            _clear_absent_rows(targets, queries.length, gh),
            *queries.rank(targets.margins, order),
            *(measure.scan_hits(order) if is_map else ()),
            queries.launch_on_tiles(
                "line_up_rows",
                s=s,
                margins=targets.margins,
                gains=measure.gains,
                discounts=measure.discounts,
                hits=measure.hits.struct,
                places=places,
            ),
            queries.launch_on_tiles("pair_top_rows", s=s)
            if by_top
            else queries.launch_on_tiles(
                "pair_at_random",
                s=s,
                ideal=measure.ideal_order,
                ties=queries.ties(measure.gains, measure.ideal_order),
                places=places,
                seed=params["random_state"] % 2**64,
                row_numbers=row_numbers(backend, present),
                counters=counters,
            ),
        ]

        weights, sizes = queries.weights * (n_queries / weight), NO_SCAN
        if params["lambdarank_normalization"] and by_top:
            steps += measure.hits.of("scan_pair_sizes", s=s)  # the hits have served their turn
            sizes = measure.hits.struct
        elif params["lambdarank_normalization"]:
            weights /= n_pairs
        finish = queries.launch_on_tiles(
            "finish_lambdas", s=s, weights=backend.upload(weights), sizes=sizes, gh=gh
        )
        return [*steps, finish]

    def _scales(
        self, queries: Queries, gains: NDArray[np.float64], params: Params
    ) -> NDArray[np.float64]:
        """For each query, the largest power of two at which no row's sums can overflow."""
        sizes, n_pairs = queries.sizes.astype(np.float64), _n_pairs(params)
        by_top = _pairs_top_rows(params)
        total = np.sum(sizes * (np.minimum(sizes, n_pairs) if by_top else n_pairs))
        if total > PAIR_LIMIT:
            raise ValueError(
                f"A round can have at most {PAIR_LIMIT:,} pairs, but lambdarank_num_pair_per_sample"
                f"={n_pairs} makes {total:,.0f}. Lower it."
            )
        change: Any = _MOST_PRECISION_CHANGE
        if self.kind == "kDiscountedGain":
            change = queries.largest(gains)
        _, bits = np.frexp(sizes * (1 if by_top else n_pairs) * change)
        return np.asarray(np.ldexp(1.0, np.minimum(_SUM_BITS - bits, 1000)))


class Cox(Ordered):
    name, link, metric = "survival:cox", "kExponential", "cox-nloglik"

    def defaults(self, data: Labelled, params: Params) -> dict[str, Any]:
        """An early event has g near -1 and h near 0, so its step has no bound."""
        return {"max_delta_step": 8.0}

    def check_labels(self, data: Labelled, params: Params, name: str) -> None:
        data.require_columns(name, f'objective="{self.name}"')

    def gradients(
        self, targets: Targets, params: Params, gh: Buffer, counters: Buffer
    ) -> list[Step]:
        backend, risks = targets.backend, RiskSets(targets)
        hazards = Scan(backend, risks.length)
        return [
            _clear_absent_rows(targets, risks.length, gh),
            *risks.launches,
            *hazards.of("scan_hazards", s=risks.struct),
            backend.launch_on_rows(
                "cox_gradients", risks.length, s=risks.struct, hazards=hazards.struct, gh=gh
            ),
        ]


OBJECTIVES: tuple[Objective, ...] = (
    LambdaMart("rank:ndcg", "kDiscountedGain", "ndcg"),
    LambdaMart("rank:map", "kAveragePrecision", "map"),
    LambdaMart("rank:pairwise", "kPairCount", "ndcg"),
    Cox(),
)
