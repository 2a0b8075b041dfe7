"""Which rows each fold of a cross-validation trains on, and which it holds out."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuboost import params as parameters
from gpuboost.backend import arrays
from gpuboost.data.labels import Labelled, require

Mask = NDArray[np.bool_]
Pairs = Iterable[tuple[Any, Any]]


def make_folds(
    data: Labelled,
    nfold: int,
    stratified: bool,
    folds: Any,
    groups: Any,
    shuffle: bool,
    seed: int,
) -> list[tuple[Mask, Mask]]:
    """Masks of the training and the held-out rows. Without `groups`, the folds are XGBoost's."""
    units = number_units(data, groups)
    if folds is None:
        nfold = parameters.check("nfold", nfold, parameters.whole(2, 2**31))
        seed = parameters.check("seed", seed, parameters.whole(0, 2**32 - 1))
        if stratified:
            folds = _stratified(data, nfold, units is not None, seed if shuffle else None)
        else:
            folds = _even(data.n_rows, units, nfold, seed if shuffle else None)
    if hasattr(folds, "split") and not isinstance(folds, str):
        y = data.y if data.n_columns else None
        folds = folds.split(np.empty((data.n_rows, 0)), y, *([] if units is None else [units]))
    masks = _read_pairs(folds, data.n_rows)
    for number, (training, held_out) in enumerate(masks):
        _check_fold(data, number, training, held_out, units if groups is not None else None)
    return masks


def number_units(data: Labelled, groups: Any) -> NDArray[np.intp] | None:
    """Each row's group, or else its query, if there are any."""
    if groups is not None:
        return _number_groups(groups, data.n_rows)
    if (starts := data.group_starts) is None:
        return None
    return np.repeat(np.arange(len(starts) - 1), np.diff(starts))


def _number_groups(groups: Any, n_rows: int) -> NDArray[np.intp]:
    values = arrays.to_host(groups)
    if values.shape != (n_rows,):
        raise ValueError(
            f"groups must have one value for each of the {n_rows:,} rows, "
            f"but its shape is {values.shape}."
        )
    try:
        return np.asarray(np.unique(values, return_inverse=True)[1], np.intp)
    except TypeError:
        raise ValueError("groups must be all numbers or all strings, with none missing.") from None


def _even(n_rows: int, units: NDArray[np.intp] | None, nfold: int, seed: int | None) -> Pairs:
    """Deals out the rows, or whole units of them, in equal numbers."""
    n_units = n_rows if units is None else int(units.max()) + 1
    if nfold > n_units:
        what = "rows" if units is None else "groups"
        raise ValueError(f"nfold is {nfold}, but there are only {n_units} {what}.")
    order = np.arange(n_units) if seed is None else np.random.RandomState(seed).permutation(n_units)
    for share in np.array_split(order, nfold):
        held_out = np.zeros(n_units, np.bool_)
        held_out[share] = True
        held_out = held_out if units is None else held_out[units]
        yield ~held_out, held_out


def _stratified(data: Labelled, nfold: int, has_groups: bool, seed: int | None) -> Any:
    from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold

    data.require_columns("y", "stratified=True")
    require(data.y == np.floor(data.y), data.y, "y", "stratified=True needs whole labels")
    splitter = StratifiedGroupKFold if has_groups else StratifiedKFold
    return splitter(nfold, shuffle=seed is not None, random_state=seed)


def _read_pairs(pairs: Any, n_rows: int) -> list[tuple[Mask, Mask]]:
    masks: list[tuple[Mask, Mask]] = []
    for pair in pairs if isinstance(pairs, Iterable) else [None]:
        if not isinstance(pair, tuple | list | np.ndarray) or len(pair) != 2:
            raise TypeError(
                "folds must be a scikit-learn splitter, or pairs of training and held-out rows."
            )
        name = f"folds[{len(masks)}]"
        masks.append((_mask(pair[0], n_rows, f"{name}[0]"), _mask(pair[1], n_rows, f"{name}[1]")))
    if not masks:
        raise ValueError("folds is empty. If it is a generator, it may have been used already.")
    return masks


def _mask(given: Any, n_rows: int, name: str) -> Mask:
    rows = arrays.to_host(given)
    if rows.dtype.kind == "b" and rows.shape == (n_rows,):
        return rows
    if rows.ndim != 1 or (len(rows) and rows.dtype.kind not in "iu"):
        raise ValueError(
            f"{name} must be row numbers, or a mask of the {n_rows:,} rows, "
            f"but it has shape {rows.shape} and dtype {rows.dtype}."
        )
    require((rows >= 0) & (rows < n_rows), rows, name, f"Rows run from 0 to {n_rows - 1:,}")
    counts = np.bincount(rows.astype(np.intp), minlength=n_rows)
    if counts.max() > 1:
        raise ValueError(f"{name} has row {counts.argmax()} more than once. Use a weight instead.")
    mask: Mask = counts > 0
    return mask


def _check_fold(
    data: Labelled, number: int, training: Mask, held_out: Mask, groups: NDArray[np.intp] | None
) -> None:
    for mask, side in ((training, "training"), (held_out, "held-out")):
        if not data.weights[: data.n_rows].any(where=mask):
            raise ValueError(f"Fold {number} has no {side} rows of positive weight.")
        if (starts := data.group_starts) is not None:
            counts = np.add.reduceat(mask, starts[:-1], dtype=np.int64)
            if (split := (counts > 0) & (counts < np.diff(starts))).any():
                raise ValueError(
                    f"Fold {number} splits the query that starts at row {starts[split.argmax()]}. "
                    "Keep each query whole, as GroupKFold or the default folds do."
                )
    if groups is not None and (shared := held_out & np.isin(groups, groups[training])).any():
        raise ValueError(
            f"Fold {number} holds out row {shared.argmax()}, but trains on others of its group. "
            "Use folds that keep groups whole, such as GroupKFold, or leave out `folds`."
        )
