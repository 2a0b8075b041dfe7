"""`train`: checks its arguments, then boosts in batches of rounds."""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from gpuboost import params as parameters
from gpuboost.booster import Booster, ModelSource
from gpuboost.boosting import Boosting, Dataset
from gpuboost.data.labels import Labelled
from gpuboost.devices import open_backend
from gpuboost.forest import Forest, Model
from gpuboost.growth import constraints
from gpuboost.matrix import DMatrix, agree
from gpuboost.metrics import find_metrics
from gpuboost.objectives import find_objective
from gpuboost.training.history import History
from gpuboost.training.progress import ProgressBar

BATCH_SECONDS = 0.1  # between looks at the device, and so at Ctrl-C and the progress bar
_ROUNDS = parameters.whole(0, 10**9)


def train(
    params: Mapping[str, Any] | Iterable[tuple[str, Any]] | None,
    dtrain: DMatrix,
    num_boost_round: int = 10,
    evals: Sequence[tuple[DMatrix, str]] | None = None,
    *,
    obj: Callable[..., Any] | None = None,
    custom_metric: Callable[..., Any] | None = None,
    maximize: bool | None = None,
    early_stopping_rounds: int | None = None,
    evals_result: dict[str, Any] | None = None,
    verbose_eval: bool | int | None = None,
    xgb_model: Booster | ModelSource | None = None,
    callbacks: Sequence[Any] | None = None,
) -> Booster:
    """Trains a model.

    Args:
        params: See docs/parameters.md. An unknown name is an error.
        dtrain: The training data.
        num_boost_round: The most rounds. Each adds one tree, or one for each class.
        evals: Pairs of a matrix and its name, scored after every round.
        early_stopping_rounds: Stop once the last metric on the last of `evals` has not improved
            for this many rounds. The model is cut back to its best round.
        maximize: Makes a higher score count as better.
        evals_result: Filled with every round's scores, as `{name: {metric: [...]}}`.
        verbose_eval: True or n prints the scores of every n-th round, and False shows nothing.
            By default a long fit shows a progress bar.
    """
    if obj or custom_metric or xgb_model is not None or callbacks:
        raise NotImplementedError("obj, custom_metric, xgb_model and callbacks")
    evals = _check_matrices(dtrain, evals)
    given = agree(parameters.parse(params), dtrain.settings())
    given |= constraints.by_position(given, dtrain.num_col(), dtrain.feature_names)
    n_rounds = parameters.check("The number of rounds", num_boost_round, _ROUNDS)
    patience = parameters.check("early_stopping_rounds", early_stopping_rounds or 0, _ROUNDS)
    print_every = parameters.check("verbose_eval", int(verbose_eval or 0), _ROUNDS) if evals else 0
    if patience and not evals:
        raise ValueError("early_stopping_rounds needs an evaluation set: pass evals or eval_set.")
    labels = _check_labels(given, dtrain, evals)
    chosen = parameters.with_defaults(given)
    show_bar = chosen["verbosity"] > 0 and not print_every and verbose_eval not in (False, 0)

    with (
        ProgressBar(n_rounds, show_bar) as bar,
        open_backend(chosen["device"], chosen["n_jobs"], dtrain.table.device) as backend,
    ):
        bins = dtrain.own_bins(backend, chosen["max_bin"], chosen["n_jobs"]).with_rows(backend)
        sets: dict[DMatrix, Dataset] = {
            matrix: (bins if matrix is dtrain else matrix.bins_like(backend, bins.columns), data)
            for matrix, data in labels.items()
        }
        boosting = Boosting(backend, given, sets[dtrain], [sets[matrix] for matrix, _ in evals])
        metrics = [metric.name for metric in boosting.metrics]
        history = History([name for _, name in evals], metrics, patience, bool(maximize))
        if evals_result is not None:
            evals_result.clear()
            evals_result.update(history.scores)
        forest = _boost(boosting, n_rounds, history, bar, print_every)

    if patience:
        forest = forest.first(history.best_rounds * len(boosting.base_margins))
    stored = {name: boosting.params[name] for name in parameters.IN_MODEL}
    booster = Booster({name: value for name, value in given.items() if name not in stored})
    booster.model = Model(
        stored,
        dtrain.num_col(),
        dtrain.feature_names,
        boosting.base_margins,
        forest,
        history.best_score,
        missing=dtrain.table.missing,
    )
    return booster


def _boost(
    boosting: Boosting, n_rounds: int, history: History, bar: ProgressBar, print_every: int
) -> Forest:
    def scores_to_show() -> Mapping[str, float]:
        return history.latest or {f"train-{boosting.metrics[-1].name}": boosting.training_score()}

    parts, batch = [], 1
    while left := int(min(n_rounds - history.n_rounds, history.rounds_before_stop())):
        batch, started = min(batch, left, boosting.max_rounds), time.monotonic()
        trees, scores = boosting.boost(batch)
        parts.append(trees)
        for one_round in scores:
            index = history.n_rounds
            history.add(one_round)
            is_last = history.n_rounds == n_rounds or not history.rounds_before_stop()
            if print_every and (index % print_every == 0 or is_last):
                cells = (f"{name}:{score:.5f}" for name, score in history.latest.items())
                print(f"[{index}]", *cells, sep="\t", flush=True)
        batch = max(1, int(batch * BATCH_SECONDS / max(time.monotonic() - started, 1e-6)))
        bar.update(history.n_rounds, scores_to_show)
    return Forest.join(parts)


def _check_matrices(dtrain: Any, evals: Iterable[Any] | None) -> list[tuple[DMatrix, str]]:
    if not isinstance(dtrain, DMatrix):
        raise TypeError(f"dtrain must be a DMatrix, but is {type(dtrain)}. Use DMatrix(X, y).")
    checked: dict[str, DMatrix] = {}
    for pair in evals or ():
        match pair:
            case (DMatrix() as matrix, str() as name):
                if name in checked:
                    raise ValueError(f"Two evaluation sets are named {name!r}.")
                what = f"evaluation set {name!r}"
                matrix.table.require_features(dtrain.num_col(), dtrain.feature_names, what)
                checked[name] = matrix
            case _:
                raise TypeError('evals must be a list of (DMatrix, "name") pairs.')
    return [(matrix, name) for name, matrix in checked.items()]


def _check_labels(
    given: dict[str, Any], dtrain: DMatrix, evals: Sequence[tuple[DMatrix, str]]
) -> dict[DMatrix, Labelled]:
    """Each matrix's labels, checked before any long work. Completes `given`."""
    chosen = parameters.with_defaults(given)
    objective = find_objective(chosen["objective"])
    metrics = find_metrics(chosen["eval_metric"], objective)
    labels = {dtrain: dtrain.labelled("The training data")}
    given |= objective.defaults(labels[dtrain], chosen) | given
    chosen = parameters.with_defaults(given)
    objective.check_labels(labels[dtrain], chosen, "y")
    for matrix, name in evals:
        if matrix not in labels:
            labels[matrix] = matrix.labelled(f"Evaluation set {name!r}")
            objective.check_labels(labels[matrix], chosen, f"{name}'s y")
        for metric in metrics:
            metric.check_labels(labels[matrix], f"{name}'s y")
    return labels
