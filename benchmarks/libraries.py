"""Each library's classifier, with settings as equal as they can be made."""

import json
from dataclasses import dataclass
from importlib import import_module
from typing import Any

from benchmarks.tables import Shape

ETA = 0.1


@dataclass(frozen=True)
class Settings:
    """All get full-depth trees, about 256 bins, lambda 1, min_child_weight 1 and no sampling."""

    shape: Shape
    rounds: int
    device: str
    threads: int


def _like_xgboost(s: Settings) -> dict[str, Any]:
    return {
        "n_estimators": s.rounds,
        "learning_rate": ETA,
        "max_depth": s.shape.depth,
        "reg_lambda": 1,
        "min_child_weight": 1,
        "n_jobs": s.threads,
        "device": s.device,
        "verbosity": 0,
    }


def _lightgbm(module: Any, s: Settings) -> Any:
    own = {"num_leaves": 2**s.shape.depth, "min_child_samples": 1, "verbosity": -1}
    return module.LGBMClassifier(**_like_xgboost(s) | own)


def _catboost(module: Any, s: Settings) -> Any:
    """CatBoost keeps its symmetric trees, which are its fastest kind."""
    return module.CatBoostClassifier(
        iterations=s.rounds,
        learning_rate=ETA,
        depth=s.shape.depth,
        l2_leaf_reg=1,
        border_count=254,
        bootstrap_type="No",
        boosting_type="Plain",
        random_strength=0,
        leaf_estimation_iterations=1,
        thread_count=s.threads,
        task_type="GPU" if s.device == "cuda" else "CPU",
        verbose=False,
        allow_writing_files=False,
    )


def _bonsai(module: Any, s: Settings) -> Any:
    return module.BonsaiClassifier(
        n_iters=s.rounds,
        learning_rate=ETA,
        max_depth=s.shape.depth,
        max_leaves=2**s.shape.depth,
        grower="depthwise",
        n_threads=s.threads,
        device=s.device,
        params={"tree.min_data_in_leaf": 1},
    )


MAKERS = {
    "gpuboost": lambda module, s: module.GPUBoostClassifier(**_like_xgboost(s)),
    "xgboost": lambda module, s: module.XGBClassifier(**_like_xgboost(s)),
    "bonsai": _bonsai,
    "lightgbm": _lightgbm,
    "catboost": _catboost,
}
TAKE_CUPY = ("gpuboost", "xgboost")


def make_classifier(name: str, settings: Settings) -> Any:
    return MAKERS[name](import_module(name), settings)


def require_device(name: str, fitted: Any, device: str) -> None:
    """XGBoost falls back to the CPU when it can't use the GPU, which would flatter us."""
    if name == "xgboost":
        booster = fitted.get_booster() if hasattr(fitted, "get_booster") else fitted
        used = json.loads(booster.save_config())["learner"]["generic_param"]["device"]
        if not used.startswith(device):
            raise RuntimeError(f"it fell back from {device} to {used}")


def version(name: str) -> str:
    return str(import_module(name).__version__)
