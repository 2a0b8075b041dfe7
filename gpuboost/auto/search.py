"""The recipe: what is fixed, what trials decide, and in which order. See docs/auto.md.

A fit's *distance* is its rounds times its learning rate. The best distance changes little with the
rate, so trials find it in long steps, and the last fit covers it in short ones.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from gpuboost.auto import folds
from gpuboost.auto.choice import Choice
from gpuboost.auto.trials import Task, Trial, run_trial
from gpuboost.auto.trust import find_trust
from gpuboost.training import rounds
from gpuboost.training.plan import Part, Plan, whole
from gpuboost.training.progress import ProgressBar

Params = dict[str, Any]

_FIXED = {"subsample": 0.8, "colsample_bynode": 0.6, "split_jitter": 1.0}
_LEAVES = {"reg_rows": 15.0, "min_child_weight": 0.0}  # unless the user has set reg_lambda
_DEPTHS, _FIRST_DEPTH = (2, 3, 4, 6, 9, 12), 6
_LEAST_GAIN = 0.002  # of the loss, for which another depth is worth a change
_MOST_HARM = 0.01  # of the loss, that trust may seem to do by chance

# Trials on so few rows tell too little. This recipe takes a weight as so many copies of its row.
_FEW_ROWS, _ROUNDS_FOR_FEW = 50, 60
_FOR_FEW = {"learning_rate": 0.05, "max_depth": 3, "split_jitter": 1.0, "min_child_weight": 0.0}
_UNTRIED_RATE, _UNTRIED_ROUNDS = 0.05, 200

# Steps lengthen with the fourth root of the rows. At _USUAL_ROWS, these hold:
_USUAL_ROWS, _TRIAL_RATE, _TRIAL_ROUNDS, _FINAL_ROUNDS = 20_000, 0.2, 300, 1000
_RATES = 0.015, 0.6  # the least and the most
_PATIENCE = 2.0  # as a distance
_FARTHER = 1.3  # than its trial, as the last fit has more rows and shorter steps
_FINAL_NODES, _MOST_ROUNDS = 400_000, 10_000


def choose(task: Task) -> Choice:
    """Every worker of a fit calls this, and gets the same."""
    if (earlier := task.earlier) is not None and earlier.training_state is not None:
        anew = choose(replace(task, earlier=None))  # which finds again what a checkpoint was given
        if anew.params.items() <= earlier.params.items():
            return replace(anew, n_done=earlier.n_rounds)
    sets = {"validation": whole(task.validation, "An evaluation set")} if task.validation else {}
    plan = Plan(task.params, whole(task.data), sets, task.obj, earlier=earlier)
    sides = [(plan.train, folds.as_in_training(each, plan.params)) for each in sets.values()]
    sides = sides or folds.split(plan, task.groups)
    shows_bar = plan.peers.size == 1 and task.verbose not in (False, 0)
    with rounds.progress_bar(None, plan.params, shows_bar, []) as bar:
        return _Search(task, plan, sides, bar).choose()


class _Search:
    def __init__(
        self, task: Task, plan: Plan, sides: Sequence[tuple[Part, Part]], bar: ProgressBar
    ) -> None:
        self._task, self._plan, self._sides, self._bar = task, plan, sides, bar
        self._n_rows = plan.train.data.extent.n_present
        self._haste = max(1, math.sqrt(math.sqrt(self._n_rows / _USUAL_ROWS)))
        # These objectives double h to be safe, which halves their steps.
        is_damped = plan.objective.is_multiclass or plan.objective.name == "count:poisson"
        self._pace = 2 if is_damped else 1

    def choose(self) -> Choice:
        if self._task.earlier is not None:
            return self._only_rounds()
        if self._n_rows < _FEW_ROWS and self._task.validation is None:
            return self._as_it_is(_FOR_FEW, _ROUNDS_FOR_FEW)
        depth = self._task.params.get("max_depth", _FIRST_DEPTH)
        if not self._sides:
            untried = self._recipe(depth) | {"learning_rate": _UNTRIED_RATE}
            return self._as_it_is(untried, _UNTRIED_ROUNDS)

        best, trust = self._try_trust(depth)
        if "max_depth" not in self._task.params:
            best = self._climb(best, trust)
        return self._in_short_steps(best, self._recipe(best.params["max_depth"]) | trust)

    def _recipe(self, depth: int) -> Params:
        """Deep trees win where small nodes carry signal, so they pay less for noise."""
        own = {"max_depth": depth, "noise_penalty": 1.0 if 0 < depth <= _FIRST_DEPTH else 0.5}
        return own | _FIXED | ({} if "reg_lambda" in self._task.params else _LEAVES)

    def _try(self, chosen: Params) -> Trial:
        task, rate = self._task, _plain(min(_TRIAL_RATE * self._haste * self._pace, _RATES[1]))
        rate = max(rate, task.params.get("learning_rate", 0))
        params = chosen | dict(task.params) | {"learning_rate": rate}
        most_rounds = _rounds(_TRIAL_ROUNDS, self._haste)
        patience = (None if task.validation else task.patience) or self._patience(rate)
        return run_trial(task, params, self._sides, most_rounds, patience, self._bar)

    def _try_trust(self, depth: int) -> tuple[Trial, Params]:
        """A trial shows how far to trust each feature, and a second whether that helps."""
        scout = self._try(self._recipe(depth))
        found = None if "feature_trust" in self._task.params else find_trust(scout, self._task.obj)
        if found is None:
            return scout, {}
        trial = self._try(self._recipe(depth) | (trust := {"feature_trust": found}))
        return (scout, {}) if scout.beats(trial, _MOST_HARM) else (trial, trust)

    def _patience(self, rate: float) -> int:
        return max(5, _rounds(_PATIENCE * self._pace, rate))

    def _climb(self, first: Trial, trust: Params) -> Trial:
        """Changes the depth while that pays. It turns round if the first step is clearly worse."""
        place = _DEPTHS.index(_FIRST_DEPTH)
        ways = [_DEPTHS[:place][::-1], _DEPTHS[place + 1 :]]
        for depths in ways[::-1] if first.ran_out else ways:
            best = first
            for depth in depths:
                trial = self._try(self._recipe(depth) | trust)
                if not trial.beats(best, _LEAST_GAIN):
                    break
                best = trial
            if best is not first or not first.beats(trial, _LEAST_GAIN):
                break
        return best

    def _in_short_steps(self, trial: Trial, chosen: Params) -> Choice:
        distance = trial.distance * _FARTHER
        n_rounds = min(_FINAL_ROUNDS / self._haste, _FINAL_NODES / trial.nodes_per_round)
        n_rounds = max(n_rounds, 2 * trial.n_rounds)
        rate = max(distance / n_rounds, _RATES[0] * self._pace)
        if self._task.validation and self._task.patience:  # which short steps would soon use up
            rate = max(rate, min(self._pace / self._task.patience, trial.params["learning_rate"]))
        rate = self._task.params.get("learning_rate", _plain(rate))
        return self._choice(chosen | {"learning_rate": rate}, _rounds(distance, rate), trial)

    def _only_rounds(self) -> Choice:
        """A model that is continued keeps its parameters."""
        if not self._sides:
            return Choice({}, _ROUNDS_FOR_FEW, None)
        patience = self._task.patience or self._patience(self._plan.params["learning_rate"])
        task, sides = self._task, self._sides
        trial = run_trial(task, task.params, sides, _FINAL_ROUNDS, patience, self._bar)
        # The earlier trees may have seen the rows of any fold, which would flatter the score.
        return Choice({}, trial.n_rounds, trial if task.validation else None)

    def _as_it_is(self, chosen: Params, n_rounds: int) -> Choice:
        """Any folds only give the score."""
        params, trial = chosen | dict(self._task.params), None
        n_rounds = _rounds(n_rounds * chosen["learning_rate"], params["learning_rate"])
        if self._sides:
            trial = run_trial(self._task, params, self._sides, n_rounds, None, self._bar)
        return self._choice(chosen, n_rounds, trial)

    def _choice(self, chosen: Params, n_rounds: int, trial: Trial | None) -> Choice:
        """A fit that will report the trials' score on the validation set finds its own end."""
        unset = {name: each for name, each in chosen.items() if name not in self._task.params}
        reported = [each.name for each in self._plan.history(0, None).metrics]
        is_alike = self._task.validation and self._plan.params["scale_pos_weight"] == 1
        if trial is None or not is_alike or trial.metric not in reported:
            return Choice(unset, n_rounds, trial)
        return Choice(unset, n_rounds, trial, self._patience(chosen["learning_rate"]))


def _rounds(distance: float, rate: float) -> int:
    return max(1, round(min(distance / rate, _MOST_ROUNDS))) if rate else 1


def _plain(rate: float) -> float:
    return float(f"{rate:.2g}")
