"""Scores a finished model on a matrix, with the kernels that score it during training."""

from collections.abc import Sequence

from gpuboost import params as parameters
from gpuboost.backend import Backend
from gpuboost.forest import Model
from gpuboost.inference import Predictor
from gpuboost.matrix import DMatrix
from gpuboost.metrics import Metric, find_metrics
from gpuboost.objectives import find_objective
from gpuboost.tallies import Targets


def score(
    backend: Backend,
    model: Model,
    predictor: Predictor,
    matrix: DMatrix,
    name: str,
    extra: Sequence[Metric],
) -> dict[str, float]:
    """The model's own metrics and then the extra ones, on the matrix of that name."""
    data = matrix.labelled(f"Evaluation set {name!r}")
    params = parameters.with_defaults(model.params)
    objective = find_objective(params["objective"])
    objective.check(data, params, f"{name}'s y", model.n_outputs)
    if model.needs_base_margin and data.base_margin is None:
        raise ValueError(f"This model was trained with base_margin, but {name!r} has none.")
    targets, counters = Targets(backend, data, model.n_outputs), backend.zeros(1, "Counters")
    targets.start(model.base_margins)
    predictor.add_to_margins(backend, matrix.table, targets.margins)
    scores: dict[str, float] = {}
    for metric in (*find_metrics(params["eval_metric"], objective, params), *extra):
        metric.check_labels(data, f"{name}'s y")
        scorer = metric.scorer(targets, objective, params, counters, 1)
        backend.record_steps(scorer.steps)(1)
        (found,) = scorer.collect(1)
        scores |= found if isinstance(found, dict) else {metric.name: found}
    return scores
