"""Gives functions of scikit-learn's signature, (y_true, y_pred), the one that `train` calls."""

import inspect
from itertools import pairwise
from typing import Any

import numpy as np

from gpuboost.backend import arrays
from gpuboost.custom.calling import Function, name_of, wants_device_arrays
from gpuboost.custom.formula import Loss
from gpuboost.matrix import DMatrix


class _Adapter:
    def __init__(self, function: Function) -> None:
        self.__wrapped__, self.__name__ = function, name_of(function)
        self.wants_device_arrays = wants_device_arrays(function)

    @classmethod
    def of(cls, function: Function | None) -> Function | None:
        return function if function is None or isinstance(function, Loss) else cls(function)

    def __call__(self, predictions: Any, matrix: DMatrix) -> Any:
        weights = matrix.get_weight()
        keywords = {"sample_weight": weights} if len(weights) else {}
        return self.__wrapped__(matrix.get_label(), predictions, **keywords)


class ObjectiveAdapter(_Adapter):
    """A function with a `sample_weight` applies the weights; for any other, the kernel does."""

    def __init__(self, function: Function) -> None:
        super().__init__(function)
        self.leaves_out_weights = "sample_weight" not in inspect.signature(function).parameters

    def __call__(self, predictions: Any, matrix: DMatrix) -> Any:
        if self.leaves_out_weights:
            return self.__wrapped__(matrix.get_label(), predictions)
        weights = matrix.get_weight()
        if len(weights) in (0, len(predictions)):
            return super().__call__(predictions, matrix)
        by_row = arrays.beside(predictions, arrays.to_host(weights).repeat(matrix.get_group()))
        return self.__wrapped__(matrix.get_label(), predictions, sample_weight=by_row)


class MetricAdapter(_Adapter):
    def __call__(self, predictions: Any, matrix: DMatrix) -> Any:
        return self.__name__, super().__call__(predictions, matrix)


class QueryMetricAdapter(_Adapter):
    """The weighted mean of the queries' scores. As in XGBoost, a query of one row scores 1."""

    def __call__(self, predictions: Any, matrix: DMatrix) -> Any:
        y, weights = matrix.get_label(), arrays.to_host(matrix.get_weight())
        scores = [
            float(self.__wrapped__(y[start:end], predictions[start:end])) if end - start > 1 else 1
            for start, end in pairwise(matrix.get_uint_info("group_ptr").tolist())
        ]
        return self.__name__, np.average(scores, weights=weights if len(weights) else None)
