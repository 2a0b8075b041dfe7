"""Grows rounds in batches, as large as the callbacks allow, and calls those for each round."""

import copy
import time
from collections.abc import Iterable, Mapping
from contextlib import nullcontext
from typing import Any

from gpuboost import params as parameters
from gpuboost.backend.peers import ALONE, Peers
from gpuboost.booster import Booster
from gpuboost.history import mean_of
from gpuboost.training.callbacks.base import TrainingCallback
from gpuboost.training.callbacks.checkpoints import TrainingCheckPoint
from gpuboost.training.callbacks.monitor import EvaluationMonitor
from gpuboost.training.callbacks.pruning import introduce
from gpuboost.training.callbacks.schedule import LearningRateScheduler
from gpuboost.training.callbacks.stopping import EarlyStopping
from gpuboost.training.growing import Growing, GrowingBooster
from gpuboost.training.progress import ProgressBar
from gpuboost.training.signals import unwinding_on_sigterm

BATCH_SECONDS = 0.1  # between looks at the device, and so at Ctrl-C and the progress bar
ROUNDS = parameters.whole(0, 10**9)
_BUILT_IN = (EarlyStopping, EvaluationMonitor, LearningRateScheduler, TrainingCheckPoint)
_HOOKS = ("before_training", "before_iteration", "after_iteration", "after_training")


def gather_callbacks(
    callbacks: Iterable[TrainingCallback] | None,
    early_stopping_rounds: int | None,
    maximize: bool | None,
    verbose_eval: bool | int | None,
    show_stdv: bool = False,
) -> list[TrainingCallback]:
    """One fit's callbacks. Early stopping goes first and checkpoints last, to be up to date."""
    if callbacks is not None and not isinstance(callbacks, Iterable):
        raise TypeError(f"callbacks must be a list, but is {callbacks!r}.")
    gathered = []
    for each in {id(each): each for each in callbacks or ()}.values():
        if isinstance(each, type) or not all(hasattr(each, hook) for hook in _HOOKS):
            raise TypeError(f"A callback must be a TrainingCallback instance, but one is {each!r}.")
        gathered.append(copy.copy(each) if _is_built_in(each) else each)  # fits may share them
    if patience := parameters.check("early_stopping_rounds", early_stopping_rounds or 0, ROUNDS):
        gathered.append(EarlyStopping(patience, maximize=maximize))
    if period := parameters.check("verbose_eval", int(verbose_eval or 0), ROUNDS):
        gathered.append(EvaluationMonitor(period=period, show_stdv=show_stdv))
    return sorted(
        gathered,
        key=lambda each: isinstance(each, TrainingCheckPoint) - isinstance(each, EarlyStopping),
    )


def progress_bar(
    n_rounds: int | None,
    params: Mapping[str, Any],
    verbose_eval: bool | int | None,
    callbacks: list[TrainingCallback],
    has_scores: bool = True,
) -> ProgressBar:
    prints = has_scores and any(isinstance(each, EvaluationMonitor) for each in callbacks)
    is_quiet = 0 in (params["verbosity"], parameters.get_config()["verbosity"], verbose_eval)
    return ProgressBar(n_rounds, not is_quiet and not prints)


def _is_built_in(each: object) -> bool:
    """A subclass may do anything in its hooks."""
    return type(each) in _BUILT_IN or "_only_watches" in vars(type(each))


def run(
    model: Growing, callbacks: list[TrainingCallback], bar: ProgressBar, peers: Peers = ALONE
) -> Any:
    """Trains the model up to its history's `end_round`, and returns what the callbacks leave."""
    loop = _Loop(model, callbacks, bar, peers)
    checkpoints = [each for each in callbacks if isinstance(each, TrainingCheckPoint)]
    for each in callbacks:
        if each.before_training(model) is not model:
            raise TypeError(f"{type(each).__name__}.before_training must return its model.")
        introduce(each, is_cv=not isinstance(model, Booster))
    with unwinding_on_sigterm() if checkpoints else nullcontext():
        try:
            loop.boost()
        except BaseException as error:
            if isinstance(model, GrowingBooster):
                model.rewind(loop.last_whole_round)
                rescue(model.copy(), error, checkpoints)
            raise
        finally:
            model.finish()
    result = model
    for each in callbacks:
        if (result := each.after_training(result)) is None:
            raise TypeError(f"{type(each).__name__}.after_training must return a model.")
    return result


def rescue(booster: Booster, error: BaseException, checkpoints: list[TrainingCheckPoint]) -> None:
    """The error carries the finished rounds. An interrupt or an exit also saves them."""
    vars(error)["booster"] = booster
    for each in () if isinstance(error, Exception) else checkpoints:
        try:
            each.save(booster)
        except OSError as failure:
            error.add_note(f"The last checkpoint could not be written: {failure}")


class _Loop:
    """Workers grow the same batches at the first one's rates. A callback on any stops them all."""

    def __init__(
        self, model: Growing, callbacks: list[TrainingCallback], bar: ProgressBar, peers: Peers
    ) -> None:
        self._model, self._callbacks, self._bar, self._peers = model, callbacks, bar, peers
        self._history = model.history
        self.last_whole_round = model.mark()

    def boost(self) -> None:
        model, history, callbacks = self._model, self._history, self._callbacks
        most = model.most_rounds_at_once() if all(map(_is_built_in, callbacks)) else 1
        first, size = history.n_rounds, min(1, history.end_round - history.n_rounds)
        while size := min(self._peers.gather(size)):
            started = time.monotonic()
            goes_on = self._batch(size)
            size = max(1, int(size * BATCH_SECONDS / max(time.monotonic() - started, 1e-6)))
            self._bar.update(history.n_rounds - first, self._scores_to_show)
            if (size := min(size, most, history.end_round - history.n_rounds) * goes_on) > 1:
                size = int(max(1, min([size, *(each._rounds_ahead(model) for each in callbacks)])))

    def _batch(self, size: int) -> bool:
        """Returns whether to go on. Every callback hears of a round, even if one stops at it."""
        model, history, callbacks = self._model, self._history, self._callbacks
        epochs, rates, stops = range(history.n_epochs, history.n_epochs + size), [], False
        for epoch in epochs:
            if any(each.before_iteration(model, epoch, history.log) for each in callbacks):
                break
            rates.append(model.learning_rate)
        every = self._peers.gather(rates)
        if min(map(len, every)) < size:
            return False
        for epoch, scores in zip(epochs, model.grow(every[0]), strict=True):
            history.add(scores)
            for each in callbacks:
                stops |= bool(each.after_iteration(model, epoch, history.log))
            self.last_whole_round = model.mark()
        return not stops

    def _scores_to_show(self) -> Mapping[str, float]:
        return {
            f"{name}-{metric}": mean_of(series[-1])
            for name, metrics in self._history.log.items()
            for metric, series in metrics.items()
        } or self._model.headline()
