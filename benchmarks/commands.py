"""Whole commands in a new process, beside the pandas and XGBoost script that they replace."""

import subprocess
import sys
from functools import partial

import numpy as np
import pyarrow as pa
from pyarrow import csv, parquet

_READ = """
import sys, pandas, xgboost
path = sys.argv[1]
frame = pandas.read_csv(path) if path.endswith("csv") else pandas.read_parquet(path)
X = frame.drop(columns=["id", "y"])
X = X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))
model = xgboost.XGBClassifier(enable_categorical=True)
"""
# One fit, on four fifths of the rows. The command makes a trial fit, and then one on all rows.
_TRAIN = """
from sklearn import metrics, model_selection
X, X_test, y, y_test = model_selection.train_test_split(X, frame["y"], test_size=0.2)
model.fit(X, y).save_model("theirs.json")
print(metrics.log_loss(y_test, model.predict_proba(X_test)))
"""
_PREDICT = """
model.load_model("theirs.json")
p = model.predict_proba(X)
out = frame[["id"]].assign(prediction=p.argmax(1), probability_0=p[:, 0], probability_1=p[:, 1])
out.to_csv("theirs.csv", index=False) if path.endswith("csv") else out.to_parquet("theirs.parquet")
"""


def _write(path, n_rows):
    """An ID, 16 columns of numbers, 4 of strings and two classes."""
    random = np.random.default_rng(0)
    numbers, codes = (
        random.normal(size=(16, n_rows)).round(4),
        random.integers(20, size=(4, n_rows)),
    )
    score = numbers[0] * numbers[1] + np.sin(numbers[2:8]).sum(axis=0) + codes[0] % 3 - 1
    words = pa.array([f"level {i}" for i in range(20)])
    table = pa.table(
        {"id": np.arange(n_rows), "y": (score > random.logistic(size=n_rows)).astype(int)}
        | {f"x{i}": column for i, column in enumerate(numbers)}
        | {f"c{i}": words.take(column) for i, column in enumerate(codes)}
    )
    (csv.write_csv if path.suffix == ".csv" else parquet.write_table)(table, path)


def _python(folder, *arguments):
    command = [sys.executable, *arguments]
    return partial(subprocess.run, command, cwd=folder, check=True, capture_output=True)


def _train(name, n_rows, scale, folder):
    _write(folder / name, max(1000, int(n_rows * scale)))
    ours = f"-m gpuboost train {name} --target y --ignore id -n 100 -o ours.json"
    return _python(folder, *ours.split()), _python(folder, "-c", _READ + _TRAIN, name)


def _predict(suffix, n_rows, scale, folder):
    for fit in _train("few.csv", 20_000, scale, folder):
        fit()
    _write(folder / (name := f"new.{suffix}"), max(1000, int(n_rows * scale)))
    ours = f"-m gpuboost predict ours.json {name} --id id -o ours.{suffix}"
    return _python(folder, *ours.split()), _python(folder, "-c", _READ + _PREDICT, name)


CASES = [
    ("gpuboost train, CSV of 5k x 20", partial(_train, "small.csv", 5000)),
    ("gpuboost train, CSV of 500k x 20", partial(_train, "large.csv", 500_000)),
    ("gpuboost predict, CSV of 500k x 20", partial(_predict, "csv", 500_000)),
    ("gpuboost predict, Parquet of 1M x 20", partial(_predict, "parquet", 1_000_000)),
]
