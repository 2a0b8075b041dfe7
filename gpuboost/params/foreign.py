"""XGBoost's parameters that gpuboost lacks. Those that would change no model are let through."""

from typing import Any

import numpy as np

# Each tunes XGBoost's engine, or is a relic that XGBoost itself ignores.
_WITHOUT_EFFECT = (
    "coll_cfg",
    "deterministic_histogram",
    "enable_categorical",
    "importance_type",
    "max_cached_hist_node",
    "predictor",
    "seed_per_iteration",
    "silent",
    "single_precision_histogram",
    "use_label_encoder",
    "use_rmm",
)

# The values that switch a feature off.
_OFF: dict[str, Any] = {
    "lambdarank_unbiased": False,
    "num_class": 0,
    "one_drop": 0,
    "process_type": "default",
    "rate_drop": 0,
    "skip_drop": 0,
}

_DART = "DART, which is outside gpuboost's scope. Use the default booster, with subsample"
_LINEAR = "gblinear, which is outside gpuboost's scope. scikit-learn has linear models"
_REFRESH = "refreshing old trees, which gpuboost does not do. Add new ones with xgb_model"
_UNBIASED = "position debiasing, which gpuboost does not do. Leave it unset"
_OLD_GPU = 'the old way to choose a GPU. Do that with device="cuda" or "cuda:N"'
_CALL = "the call of train or cv, not to its params. Pass {}= there"

# What a name belongs to, or what a name and a value ask for; then the way out.
# fmt: off
_REASONS: dict[Any, str] = {
    **dict.fromkeys([("booster", "dart"), "rate_drop", "skip_drop", "one_drop", "sample_type",
                     "normalize_type"], _DART),
    **dict.fromkeys([("booster", "gblinear"), "feature_selector", "top_k"], _LINEAR),
    **dict.fromkeys(["process_type", "refresh_leaf", ("updater", "refresh")], _REFRESH),
    **dict.fromkeys(["lambdarank_unbiased", "lambdarank_bias_norm"], _UNBIASED),
    **dict.fromkeys(["gpu_id", "n_gpus", ("tree_method", "gpu_hist")], _OLD_GPU),
    **dict.fromkeys(["n_estimators", "num_round", "num_boost_round"],
                    _CALL.format("num_boost_round")),
    **{name: _CALL.format(name) for name in ("early_stopping_rounds", "callbacks")},
    "class_weight": "a classifier's constructor. Elsewhere, give the rows weights",
    **dict.fromkeys(["missing", "feature_types"], "the data, not to params. Pass it to DMatrix"),
    ("multi_strategy", "multi_output_tree"):
        "vector leaves, which are outside gpuboost's scope. Leave it unset",
    "updater": "XGBoost's internals. Choose the split search with tree_method",
    "sketch_eps": "older versions of XGBoost. Set max_bin to 1 / sketch_eps",
    "feature_weights": "weighted column sampling, which gpuboost does not do. Leave it unset",
    "fmap": "feature map files, which gpuboost does not read. Set the Booster's feature_names, "
            "and pass later arguments by keyword",
}
# fmt: on


def can_be_dropped(name: str, value: Any) -> bool:
    """Whether XGBoost would train the same model without this setting."""
    if value is None:
        return name in _WITHOUT_EFFECT or name in _REASONS
    is_off = name in _OFF and np.isscalar(value) and value == _OFF[name]
    return name in _WITHOUT_EFFECT or bool(is_off)


def refuse(name: str, value: Any) -> None:
    """Raises, with the reason, if this setting is one of XGBoost's that has no counterpart."""
    if isinstance(value, str) and (name, value) in _REASONS:
        raise ValueError(f'{name}="{value}" asks for {_REASONS[name, value]}.')
    if value is not None and name in _REASONS:
        raise ValueError(f"{name} belongs to {_REASONS[name]}.")
