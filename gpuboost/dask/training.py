"""`train` on a cluster."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from distributed import Client

from gpuboost import params as parameters
from gpuboost import training
from gpuboost.booster import Booster, ModelSource
from gpuboost.callback import EarlyStopping, TrainingCallback
from gpuboost.dask.fitting import fit
from gpuboost.dask.matrix import DaskDMatrix
from gpuboost.dask.partitions import find_client
from gpuboost.dask.reports import Audience
from gpuboost.growth import constraints
from gpuboost.history import EvalsLog
from gpuboost.matrix import Borrowed, agree
from gpuboost.metrics import find_metrics
from gpuboost.objectives import find_objective
from gpuboost.training import continuing, rounds
from gpuboost.training.callbacks.pruning import introduce
from gpuboost.training.plan import Function, GivenParams


def train(
    client: Client | None,
    params: GivenParams,
    dtrain: DaskDMatrix,
    num_boost_round: int = 10,
    *,
    evals: Sequence[tuple[DaskDMatrix, str]] | None = None,
    obj: Function | None = None,
    custom_metric: Function | None = None,
    maximize: bool | None = None,
    early_stopping_rounds: int | None = None,
    verbose_eval: bool | int | None = None,
    xgb_model: Booster | ModelSource | None = None,
    callbacks: Sequence[TrainingCallback] | None = None,
    coll_cfg: object = None,
) -> dict[str, Any]:
    """As `gpuboost.train`, on all the workers. Returns `{"booster": ..., "history": ...}`.

    The model and the scores are those that one machine would give. If a worker is lost, the error
    is a `WorkerLost`. `coll_cfg` is for XGBoost's tracker, and has no effect.
    """
    client = find_client(client)
    if not isinstance(dtrain, DaskDMatrix):
        raise TypeError(f"dtrain must be a DaskDMatrix, but is {type(dtrain)}.")
    names, places = {dtrain: "The training data"}, {}
    for pair in evals or ():
        match pair:
            case (DaskDMatrix() as matrix, str() as name):
                if name in places:
                    raise ValueError(f"Two evaluation sets are named {name!r}.")
                names.setdefault(matrix, f"Evaluation set {name!r}")
                places[name] = list(names).index(matrix)
            case _:
                raise TypeError('evals must be a list of (DaskDMatrix, "name") pairs.')
    given, earlier = agree(parameters.parse(params), dtrain.settings()), None
    if xgb_model is not None:
        earlier = Booster()
        earlier.model = continuing.read_model(xgb_model)
    watchers = rounds.gather_callbacks(callbacks, early_stopping_rounds, maximize, verbose_eval)
    n_rounds = parameters.check("The number of rounds", num_boost_round, rounds.ROUNDS)
    audience = prepare(given, n_rounds, obj, earlier, watchers, verbose_eval, bool(places))
    if earlier is None:
        constraints.by_position(given, dtrain.num_col(), dtrain.names())
    options: dict[str, Any] = {"obj": obj, "custom_metric": custom_metric, "maximize": maximize}
    work = partial(_train, places, num_boost_round=num_boost_round, xgb_model=earlier, **options)
    history: EvalsLog = {}
    matrices = {what: matrix for matrix, what in names.items()}
    return {"booster": fit(client, work, given, matrices, audience, history), "history": history}


def prepare(
    given: Mapping[str, Any],
    n_rounds: int | None,
    obj: Function | None,
    earlier: Booster | None,
    callbacks: list[TrainingCallback],
    verbose_eval: bool | int | None,
    has_evals: bool,
) -> Audience:
    """Refuses all that it can without the data, and sorts the callbacks."""
    given = parameters.parse({} if earlier is None else earlier.model.params) | dict(given)
    training.refuse_unshared(given, obj)
    chosen = parameters.with_defaults(given)
    if obj is None:
        find_metrics(chosen["eval_metric"], find_objective(chosen["objective"]), chosen)
    for each in callbacks:
        if isinstance(each, EarlyStopping) and not has_evals:
            raise ValueError("Early stopping needs an evaluation set: pass evals or eval_set.")
        introduce(each, is_cv=False)
    bar = rounds.progress_bar(n_rounds, chosen, verbose_eval, callbacks, has_evals)
    return Audience(callbacks, bar)


def _train(
    places: Mapping[str, int],
    params: dict[str, Any],
    arguments: list[dict[str, Any]],
    callbacks: list[TrainingCallback],
    history: EvalsLog,
    **options: Any,
) -> Booster:
    """On each worker. `places` says which of the matrices each evaluation set is."""
    matrices = [Borrowed(**each) for each in arguments]
    evals = [(matrices[place], name) for name, place in places.items()]
    options |= {"evals_result": history, "verbose_eval": False, "callbacks": callbacks}
    return training.train(params, matrices[0], evals=evals, **options)
