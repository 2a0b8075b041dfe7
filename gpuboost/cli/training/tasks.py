"""Whether to classify, regress or rank, and why."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from gpuboost import classification
from gpuboost.cli.options import Task, read_value
from gpuboost.cli.training.examples import Examples, is_numeric
from gpuboost.objectives import find_objective
from gpuboost.params import CLASS_LIMIT

MOST_NUMBERED_CLASSES = 20
_LEAST_MEAN_ROWS = 5  # of a numbered class
_LEAST_FALLING_COUNTS = 5  # so many classes are in falling order by chance once in 120 times
_DEFAULT_OBJECTIVES = {
    Task.CLASSIFICATION: classification.DEFAULT_OBJECTIVE,
    Task.REGRESSION: "reg:squarederror",
    Task.RANKING: "rank:ndcg",
}


@dataclass(frozen=True)
class Choice:
    task: Task
    reason: str
    other: Task | None = None  # that the target may have been meant for


def choose(examples: Examples, given: Task | None, objective: str | None) -> Choice:
    """The options decide if they can, and otherwise the target's values."""
    target, name = examples.target, examples.roles["target"]
    if pa.types.is_temporal(target.type):
        raise ValueError(
            f"The target must hold numbers or classes, but {name!r} holds dates or times."
        )
    if given is not None:
        choice = Choice(given, "--task says so")
    elif objective is not None:
        choice = Choice(_task_of(objective, examples), f"the objective is {objective}")
    elif "group" in examples.roles:
        choice = Choice(Task.RANKING, "the rows are grouped in queries")
    else:
        choice = _infer(examples)
    if objective is not None and not _suits(objective, choice.task):
        raise ValueError(f"objective={objective} is not for {choice.task}. Leave out --task.")
    if choice.task == Task.RANKING and "group" not in examples.roles:
        raise ValueError("Ranking needs the column of each row's query. Name it with --group.")
    if choice.task != Task.RANKING and "group" in examples.roles:
        raise ValueError(f"--group is for ranking, but the task is {choice.task}.")
    return choice


def settle(examples: Examples, task: Task, params: dict[str, Any]) -> NDArray[Any] | None:
    """Completes `params` as the task's estimator does, and returns the classes, if any."""
    if task != Task.CLASSIFICATION:
        params.setdefault("objective", _DEFAULT_OBJECTIVES[task])
        return None
    name, labels = examples.roles["target"], examples.labels()
    if (first := _first_fraction(examples)) is not None:
        way_out = "Use an objective for" if "objective" in params else "Pass --task"
        raise ValueError(
            f"Classes must be text or whole numbers, but {name!r} is "
            f"{examples.target[first]} in {examples.row(first)}. {way_out} regression."
        )
    if labels.dtype.kind == "f" and (largest := abs(labels).max()) >= 2**53:
        raise ValueError(
            f"{name!r} reaches {largest:.3g}, where classes that differ in their last digits would "
            f"be merged. Pass --categorical {name} to keep them as text, or --task regression."
        )
    if len(labels) > CLASS_LIMIT:
        raise ValueError(
            f"{name!r} has {len(labels):,} classes, and the limit is {CLASS_LIMIT:,}. "
            "If it is a quantity, pass --task regression."
        )
    return classification.settle(params, labels)


def weigh(class_weight: Any, classes: NDArray[Any] | None, parts: list[dict[str, Any]]) -> None:
    if classes is None:
        raise ValueError("class_weight is for classification. Use --weight.")
    if isinstance(class_weight, dict) and classes.dtype.kind != "U":  # JSON's keys are text
        class_weight = {read_value(label): each for label, each in class_weight.items()}
    classification.weigh_classes(class_weight, classes, parts)


def _task_of(objective: str, examples: Examples) -> Task:
    if _suits(objective, Task.RANKING):
        return Task.RANKING
    if find_objective(objective).is_multiclass:
        return Task.CLASSIFICATION
    is_binary = objective.startswith("binary:") and _first_fraction(examples) is None
    is_text = objective in classification.BINARY and not is_numeric(examples.target)
    return Task.CLASSIFICATION if is_binary or is_text else Task.REGRESSION


def _suits(objective: str, task: Task) -> bool:
    found = find_objective(objective)
    if task == Task.CLASSIFICATION:
        return classification.can_classify(objective)
    return not found.is_multiclass and found.name.startswith("rank:") == (task == Task.RANKING)


def _first_fraction(examples: Examples) -> int | None:
    if not pa.types.is_floating(examples.target.type):
        return None
    y = examples.target.to_numpy()
    is_whole = np.isfinite(y) & (y == np.floor(y))
    return None if is_whole.all() else int(is_whole.argmin())


def _infer(examples: Examples) -> Choice:
    name, n_rows = examples.roles["target"], len(examples)
    if not is_numeric(examples.target):
        n_labels = len(examples.labels())
        if n_labels > max(MOST_NUMBERED_CLASSES, n_rows / 2):
            raise ValueError(
                f"The target {name!r} is text, such as {str(examples.target[0])!r}, with "
                f"{n_labels:,} different values in {n_rows:,} rows. If those really are classes, "
                "pass --task classification."
            )
        return Choice(Task.CLASSIFICATION, "the target is text")
    if _first_fraction(examples) is not None:
        return Choice(Task.REGRESSION, "the target has fractions")
    values, counts = np.unique(examples.target.to_numpy(), return_counts=True)
    if len(values) == 1:
        return Choice(Task.CLASSIFICATION, "the target has one value", Task.REGRESSION)
    if len(values) == 2:
        return Choice(Task.CLASSIFICATION, "the target has two values")
    are_counts = values[0] == 0 and values[1] == 1 and (np.diff(counts) <= 0).all()
    if are_counts and len(values) >= _LEAST_FALLING_COUNTS and counts[0] > 10 * counts[-1]:
        return Choice(Task.REGRESSION, "the target looks like counts", Task.CLASSIFICATION)
    reason = f"the target has {len(values):,} different whole numbers"
    if len(values) <= min(MOST_NUMBERED_CLASSES, n_rows / _LEAST_MEAN_ROWS):
        return Choice(Task.CLASSIFICATION, reason, Task.REGRESSION)
    may_be_classes = len(values) <= min(10 * MOST_NUMBERED_CLASSES, n_rows / 2)
    return Choice(Task.REGRESSION, reason, Task.CLASSIFICATION if may_be_classes else None)
