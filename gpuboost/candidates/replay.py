"""Grows one of a model's trees again, as continued training would, and checks the result."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from gpuboost import params as parameters
from gpuboost.boosting import Boosting
from gpuboost.devices import open_backend
from gpuboost.forest import Model
from gpuboost.growth.regrown import Regrown
from gpuboost.inspection.nodes import one_tree, place_of_tree
from gpuboost.room import Room
from gpuboost.training.plan import Function, Part, Plan

_DECIDED = ("feature", "threshold", "missing_left", "gain", "cover")
_IF_IMPORTED = (
    "This model is from XGBoost's file, and only trees that gpuboost has since added to it can be "
    "explained. "
)
_NEEDS = (
    "Pass the data that this tree was trained on, with the same rows in the same order, and the "
    "same labels, weights, base_margin and groups. Pass any custom objective as obj, and as params "
    "any parameter that was changed when training continued. A slice must start at round 0."
)


@contextmanager
def replayed(
    model: Model, tree: int, training: Part, obj: Function | None, given: Mapping[str, Any]
) -> Iterator[tuple[Regrown, dict[str, Any]]]:
    """The tree and its parameters. `given` replace the model's, and say where to run."""
    n_rounds, within = divmod(place_of_tree(model, tree), model.trees_per_round)
    earlier = model.rounds(slice(n_rounds))
    quiet = {"eval_metric": [], "disable_default_eval_metric": True}
    plan = Plan(parameters.parse(given) | quiet, training, {}, obj, earlier=earlier)
    chosen = plan.params
    with open_backend(chosen["device"], chosen["n_jobs"], training.matrix.table.device) as backend:
        learner = plan.learner(Room(backend), plan.bin(backend, dense=True))
        regrown = Boosting(learner).regrow(within)
        stored = one_tree(model, tree).nodes
        eta = chosen["learning_rate"] / chosen["num_parallel_tree"]
        if not _are_alike(stored, regrown.forest.nodes, eta):
            raise ValueError(
                f"Growing tree {tree} again gave a different tree, so its candidates are unknown. "
                + (_IF_IMPORTED if model.absent_is_missing else "")
                + _NEEDS
            )
        yield regrown, learner.params


def _are_alike(stored: Any, regrown: Any, eta: float) -> bool:
    """A schedule may have changed eta, so values count only where there is no gain to compare."""
    if len(stored) == len(regrown) == 1 and stored["value"][0] != eta * regrown["value"][0]:
        return False
    return all(np.array_equal(stored[name], regrown[name], equal_nan=True) for name in _DECIDED)
