"""Gathers the arguments of a fit's evaluation sets."""

from typing import Any

Arguments = dict[str, Any]  # of a matrix


def evaluation_sets(pairs: Any, **lists: tuple[str, Any]) -> list[Arguments]:
    """Those of `eval_set`. `lists` gives for each argument the user's name and a list, or None."""
    pairs = list(pairs or ())
    if not all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in pairs):
        raise TypeError("eval_set must be a list of (X, y) pairs.")
    sets = [{"data": X, "label": y} for X, y in pairs]
    for argument, (name, values) in lists.items():
        if values is not None and len(values) != len(sets):
            raise ValueError(f"{name} has {len(values)} entries, and eval_set {len(sets)}.")
        for i, each in enumerate(sets):
            each[argument] = None if values is None else values[i]
    return sets


def validation_set(X: Any, y: Any, **others: Any) -> list[Arguments]:
    """That of `X_val`, if there is one."""
    if X is not None and y is not None:
        return [{"data": X, "label": y, **others}]
    if any(each is not None for each in (X, y, *others.values())):
        raise ValueError("A validation set needs both X_val and y_val.")
    return []
