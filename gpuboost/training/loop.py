"""`train`: one model, from its arguments to a Booster."""

from collections.abc import Iterable, Sequence
from typing import Any

from gpuboost import params as parameters
from gpuboost.booster import Booster, ModelSource
from gpuboost.boosting import Boosting
from gpuboost.devices import open_backend
from gpuboost.matrix import DMatrix
from gpuboost.training import continuing, rounds
from gpuboost.training.callbacks.base import TrainingCallback
from gpuboost.training.growing import GrowingBooster
from gpuboost.training.memory import room_for
from gpuboost.training.plan import Function, GivenParams, Part, Plan, whole


def train(
    params: GivenParams,
    dtrain: DMatrix,
    num_boost_round: int = 10,
    evals: Sequence[tuple[DMatrix, str]] | None = None,
    obj: Function | None = None,
    *,
    custom_metric: Function | None = None,
    maximize: bool | None = None,
    early_stopping_rounds: int | None = None,
    evals_result: dict[str, Any] | None = None,
    verbose_eval: bool | int | None = None,
    xgb_model: Booster | ModelSource | None = None,
    callbacks: Sequence[TrainingCallback] | None = None,
) -> Booster:
    """Trains a model. An exception that ends the fit has the finished rounds as its `booster`.

    Args:
        params: See docs/parameters.md. An unknown name is an error.
        dtrain: The training data.
        num_boost_round: The most rounds to add. Each adds one tree, or one for each output.
        evals: Pairs of a matrix and its name, scored after every round.
        obj: A custom objective, `obj(margins, dtrain) -> (g, h)`, or one from `from_loss`.
        custom_metric: A last metric, `custom_metric(predictions, matrix) -> (name, score)`.
        maximize: Whether early stopping takes a higher score as better. Built-in metrics know.
        early_stopping_rounds: Stop once the last metric on the last of `evals` has not improved
            for this many rounds. The model is cut back to its best round.
        evals_result: Filled with every round's scores, as `{name: {metric: [...]}}`.
        verbose_eval: True or n prints the scores of every n-th round, and False shows nothing.
            By default a long fit shows a progress bar.
        xgb_model: A model or a checkpoint to continue: a Booster, a path or bytes. It is not
            changed. Its parameters hold unless `params` gives others.
        callbacks: See `gpuboost.callback`.
    """
    n_rounds = parameters.check("The number of rounds", num_boost_round, rounds.ROUNDS)
    watchers = rounds.gather_callbacks(callbacks, early_stopping_rounds, maximize, verbose_eval)
    earlier = None if xgb_model is None else continuing.read_model(xgb_model)
    training = whole(dtrain)
    plan = Plan(params, training, _evaluation_sets(evals, training), obj, custom_metric, earlier)
    history, chosen = plan.history(n_rounds, maximize, resumable=True), plan.params
    if evals_result is not None:
        evals_result.clear()
        evals_result.update(history.log)

    peers = training.data.shard.peers
    shows_bar = verbose_eval if peers.size == 1 else False  # its score needs every worker
    with (
        rounds.progress_bar(n_rounds, chosen, shows_bar, watchers, bool(history.log)) as bar,
        open_backend(chosen["device"], chosen["n_jobs"], dtrain.table.device) as backend,
        room_for(backend, [plan]) as room,
    ):
        learner = plan.learner(room, plan.bin(room.home))
        model = plan.start(Boosting(learner), learner, history)
        if earlier is not None:
            continuing.resume(model, earlier)
        result: Booster = rounds.run(model, watchers, bar, peers)
    return result.copy() if isinstance(result, GrowingBooster) else result


def _evaluation_sets(evals: Iterable[Any] | None, training: Part) -> dict[str, Part]:
    parts, named = {training.matrix: training}, {}
    for pair in evals or ():
        match pair:
            case (DMatrix() as matrix, str() as name):
                if name in named:
                    raise ValueError(f"Two evaluation sets are named {name!r}.")
                if matrix not in parts:
                    parts[matrix] = whole(matrix, f"Evaluation set {name!r}")
                named[name] = parts[matrix]
            case _:
                raise TypeError('evals must be a list of (DMatrix, "name") pairs.')
    return named
