"""From each kind of table to its bins or a model, beside XGBoost."""

from functools import cache, partial

import numpy as np
import polars
import pyarrow as pa
import xgboost
from scipy import sparse

import gpuboost

LEVELS = (2, 3, 5, 10, 20, 50, 100, 200, 500, 1000)  # of the string columns
FRAMES = {
    "pandas": pa.Table.to_pandas,
    "pandas of objects": lambda table: table.to_pandas().astype(dict.fromkeys(_texts(), object)),
    "polars": polars.from_arrow,
    "Arrow": lambda table: table,
}


def _texts():
    return [f"s{n}" for n in LEVELS]


@cache
def _table(n_rows):
    """40 columns of numbers and 10 of strings; the same with categories, for XGBoost; labels."""
    rng = np.random.default_rng(0)
    columns = {f"x{i}": rng.normal(size=n_rows) for i in range(40)}
    for name, n in zip(_texts(), LEVELS, strict=True):
        columns[name] = pa.array([f"level {i}" for i in range(n)]).take(
            rng.integers(n, size=n_rows)
        )
    table = pa.table(columns)
    return table, table.to_pandas(strings_to_categorical=True), columns["x0"]


def matrix(kind, library, n_rows, scale, folder):
    table, prepared, y = _table(max(1000, int(n_rows * scale)))
    return (
        partial(getattr(gpuboost, kind), FRAMES[library](table), y),
        partial(xgboost.QuantileDMatrix, prepared, y, enable_categorical=True),
    )


def shuffled(scale, folder):
    """XGBoost needs its columns put back in order."""
    table, prepared, y = _table(max(1000, int(100_000 * scale)))
    ours = gpuboost.XGBRegressor().fit(table, y)
    theirs = xgboost.XGBRegressor(enable_categorical=True).fit(prepared, y)
    other = prepared.iloc[:, ::-1].assign(extra=0)
    return partial(ours.predict, other), lambda: theirs.predict(other[prepared.columns])


def _fits(X, y, theirs=None):
    return (
        partial(gpuboost.XGBRegressor().fit, X, y),
        partial(xgboost.XGBRegressor().fit, X if theirs is None else theirs, y),
    )


def dates_and_nulls(scale, folder):
    """XGBoost gets the dates as numbers."""
    rng, n_rows = np.random.default_rng(0), max(1000, int(200_000 * scale))
    values = rng.integers(10**9, size=(20, n_rows))
    columns = [pa.array(each, mask=each % 10 == 0) for each in values]
    numbers = pa.table(columns, [f"x{i}" for i in range(20)])
    typed = [each.cast(pa.timestamp("s")) for each in columns[:10]] + columns[10:]
    return _fits(pa.table(typed, numbers.column_names), np.sin(values[:3] / 1e8).sum(0), numbers)


def sparse_fit(n_features, density, scale, folder):
    shape, rng = (max(1000, int(100_000 * scale)), n_features), np.random.default_rng(0)
    X = sparse.random_array(shape, density=density, format="csr", dtype=np.float32, rng=rng)
    return _fits(X, X @ rng.normal(size=n_features))


CASES = [
    ("DMatrix, pandas, 1M x 50", partial(matrix, "DMatrix", "pandas", 10**6)),
    *(
        (f"QuantileDMatrix, {name}, 1M x 50", partial(matrix, "QuantileDMatrix", name, 10**6))
        for name in FRAMES
    ),
    ("QuantileDMatrix, pandas, 1k x 50", partial(matrix, "QuantileDMatrix", "pandas", 1000)),
    ("predict, shuffled columns, 100k x 50", shuffled),
    ("fit, dates and nulls, 200k x 20", dates_and_nulls),
    ("fit, sparse, 100k x 100 at 20%", partial(sparse_fit, 100, 0.2)),
    ("fit, sparse, 100k x 1,000 at 1%", partial(sparse_fit, 1000, 0.01)),
]
