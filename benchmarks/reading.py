"""The command line's reading of a CSV file, beside pandas.read_csv with categories."""

from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv

from gpuboost.cli import reading


def _ours(path):
    source = reading.Source(str(path), reading.Options(), ["x1"])
    return source.read(dict.fromkeys(source.names))


def _theirs(path, **options):
    frame = pd.read_csv(path, **options)
    return frame.astype(dict.fromkeys(frame.select_dtypes(exclude="number"), "category"))


def _case(n_rows, n_columns, german, scale, folder):
    """Of every five columns, one holds strings, one whole numbers and three fractions."""
    random, n_rows = np.random.default_rng(0), max(100, int(n_rows * scale))
    words = pa.array([f"level {i}" for i in range(30)])
    makers = [
        lambda: words.take(random.integers(30, size=n_rows)),
        lambda: random.integers(1000, size=n_rows),
        *[lambda: random.normal(size=n_rows).round(5)] * 3,
    ]
    path = folder / "table.csv"
    csv.write_csv(pa.table({f"x{i}": makers[i % 5]() for i in range(n_columns)}), path)
    if german:
        path.write_bytes(path.read_bytes().translate(bytes.maketrans(b",.", b";,")))
    options = {"sep": ";", "decimal": ","} if german else {}
    return partial(_ours, path), partial(_theirs, path, **options)


CASES = [
    ("read a CSV of 5k x 20", partial(_case, 5000, 20, False)),
    ("read a CSV of 1M x 20", partial(_case, 1_000_000, 20, False)),
    ("read a CSV of 1M x 20, decimal commas", partial(_case, 1_000_000, 20, True)),
    ("read a CSV of 10k x 1,000", partial(_case, 10_000, 1000, False)),
]
