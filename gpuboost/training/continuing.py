"""What a fit takes over from an earlier model, and what it may not change."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from gpuboost import formats
from gpuboost import params as parameters
from gpuboost.booster import Booster
from gpuboost.forest import Model
from gpuboost.matrix import DMatrix
from gpuboost.objectives import find_objective
from gpuboost.training.growing import Growing

_FIXED = ("num_parallel_tree", "num_class", "quantile_alpha", "base_score")


def read_model(source: Any) -> Model:
    if hasattr(source, "get_booster"):
        source = source.get_booster()
    return source.model if isinstance(source, Booster) else formats.load(source, "xgb_model")


def parameters_for(model: Model, given: Mapping[str, Any], matrix: DMatrix) -> dict[str, Any]:
    """The model's parameters, except for those that are given anew."""
    if model.needs_base_margin and matrix.base_margin is None:
        raise ValueError(
            "The model was trained with a base_margin, but the training data has none. "
            "Give it one, of zeros if that is what you mean."
        )
    stored = parameters.parse(model.params)
    for name in _FIXED:
        before = stored.get(name, parameters.BY_NAME[name].default)
        if given.get(name, before) != before and (name, given[name]) != ("num_class", 1):
            raise ValueError(
                f"{name} is {given[name]}, but xgb_model was trained with {before}, "
                "and that can't change. Leave it unset."
            )
    old, new = (find_objective(each["objective"]) for each in (stored, stored | dict(given)))
    if old.link != new.link and not (old.is_multiclass and new.is_multiclass):
        raise ValueError(
            f'objective="{new.name}" would misread the margins of xgb_model, which was trained '
            f'with "{old.name}". Train a new model, with a base_margin if you want a head start.'
        )
    return stored | dict(given)


def check_outputs(model: Model, n_outputs: int) -> None:
    if n_outputs != model.n_outputs:
        raise ValueError(
            f"These labels need {n_outputs} output(s), but xgb_model has {model.n_outputs}. "
            "Train a new model."
        )


def model_for(earlier: Model, blank: Model) -> Model:
    """The new fit's model before its first round."""
    kept = earlier.rounds(slice(None))  # which drops what early stopping chose
    return replace(
        blank,
        feature_names=earlier.feature_names or blank.feature_names,
        forest=kept.forest,
        classes=kept.classes if blank.classes is None else blank.classes,
        attributes=kept.attributes,
        absent_is_missing=kept.absent_is_missing,
        crowded=kept.crowded | blank.crowded,
        sparse=kept.sparse | blank.sparse,
    )


def resume(growing: Growing, checkpoint: Model) -> None:
    """Takes up a checkpoint's scores, and its learning rate unless another was given."""
    if (state := checkpoint.training_state) is None:
        return
    try:
        growing.history.restore(state)
        if growing.learning_rate == checkpoint.params["learning_rate"]:
            growing.set_param("learning_rate", state["learning_rate"])
    except (LookupError, TypeError, ValueError) as error:
        raise ValueError(f"The training state in xgb_model is damaged: {error!r}.") from None
