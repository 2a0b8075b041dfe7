"""An estimator's parameters, as scikit-learn and as `train` see them."""

import inspect
import keyword
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator

from gpuboost import auto
from gpuboost import params as parameters
from gpuboost.callback import TrainingCallback
from gpuboost.custom.calling import Function
from gpuboost.estimators.functions import MetricAdapter
from gpuboost.params import foreign
from gpuboost.params.values import listed

FOR_TRAIN = [name for name in parameters.BY_NAME if not keyword.iskeyword(name)]
DEFAULTS: dict[str, Any] = {
    "n_estimators": auto.AUTO,
    "early_stopping_rounds": None,
    "missing": np.nan,
    "enable_categorical": False,
    "feature_types": None,
    "importance_type": None,
    "callbacks": None,
} | dict.fromkeys(FOR_TRAIN)
_SEEDS = 2**31 - 1


def _constructor(defaults: Mapping[str, Any]) -> Callable[..., None]:
    """scikit-learn finds an estimator's parameters in the signature of its constructor."""

    def __init__(self: Any, **params: Any) -> None:
        vars(self).update(defaults)
        Settings.set_params(self, **params)

    __init__.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
        [inspect.Parameter("self", inspect.Parameter.POSITIONAL_OR_KEYWORD)]
        + [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default)
            for name, default in defaults.items()
        ]
    )
    return __init__


class Settings(BaseEstimator):  # type: ignore[misc]
    """A subclass that sets `_defaults` gets a constructor that takes them by keyword."""

    n_estimators: int | str | None
    early_stopping_rounds: int | None
    missing: float
    feature_types: Sequence[str] | None
    importance_type: str | None
    callbacks: Sequence[TrainingCallback] | None
    objective: str | Function | None
    eval_metric: Any
    random_state: Any
    _defaults: ClassVar[dict[str, Any]]
    _metric_adapter: Any = MetricAdapter

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if "_defaults" in vars(cls):
            cls.__init__ = _constructor(cls._defaults)  # type: ignore[method-assign]

    @classmethod
    def _get_param_names(cls) -> list[str]:
        """As in XGBoost, a user's subclass may pass the inherited ones on as `**kwargs`."""
        names: set[str] = set()
        for kind in cls.__mro__[: cls.__mro__.index(Settings)]:
            if "__init__" in vars(kind):
                _, *given = inspect.signature(vars(kind)["__init__"]).parameters.values()
                names.update(each.name for each in given if each.kind != each.VAR_KEYWORD)
                if not given or given[-1].kind != inspect.Parameter.VAR_KEYWORD:
                    break
        return sorted(names)

    def set_params(self, **params: Any) -> Self:
        """A parameter replaces its alias."""
        if "lambda" in params:
            params["reg_lambda"] = params.pop("lambda")
        for name, value in params.items():
            if name not in self._defaults and name not in self._get_param_names():
                if foreign.can_be_dropped(name, value):
                    continue
                foreign.refuse(name, value)
                raise parameters.unknown("parameter", name, self._defaults)
            if value is not None and (parameter := parameters.BY_NAME.get(name)):
                for twin in {parameter.name, *parameter.aliases} & DEFAULTS.keys() - params.keys():
                    setattr(self, twin, None)
            setattr(self, name, value)
        return self

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(self._defaults | state)  # an older pickle lacks the newer parameters

    def _rounds(self) -> Any:
        """A number, or "auto"."""
        given = self._defaults["n_estimators"] if self.n_estimators is None else self.n_estimators
        return parameters.check("n_estimators", given, auto.ROUNDS)

    def _given(self) -> dict[str, Any]:
        """The parameters for `train`, without the functions. This draws from a random generator."""
        given = {name: value for name in FOR_TRAIN if (value := getattr(self, name)) is not None}
        if callable(self.objective):
            del given["objective"]
        given["eval_metric"] = self._metrics()[0] or None
        if isinstance(self.random_state, np.random.RandomState):
            given["random_state"] = self.random_state.randint(_SEEDS)
        elif isinstance(self.random_state, np.random.Generator):
            given["random_state"] = self.random_state.integers(_SEEDS)
        return parameters.parse(given)

    def _metrics(self) -> tuple[list[Any], Function | None]:
        """The names in `eval_metric`, and its function as `train` takes it."""
        given = listed(self.eval_metric)
        function, *others = [each for each in given if callable(each)] or [None]
        if others:
            raise ValueError("eval_metric may hold several names, but only one function.")
        names = [each for each in given if each is not None and not callable(each)]
        return names, self._metric_adapter.of(function)
