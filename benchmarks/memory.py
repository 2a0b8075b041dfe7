"""Times a fit under a memory limit, beside one in memory and XGBoost's ExtMemQuantileDMatrix.

    python -m benchmarks.memory [--device cuda] [--scale 0.1] [--rounds 20] [--shape 1000000,50,6]

The limit leaves room for each row's state, and for half of one of the two copies of the bins.
XGBoost caches its pages in files on the CPU, and in host memory for a GPU.
"""

import argparse
import sys
import tempfile
import time
from dataclasses import replace

import numpy as np
import xgboost

import gpuboost
from benchmarks.libraries import require_device
from benchmarks.tables import Shape, make_table

SHAPES = {
    "cpu": [
        Shape(100_000, 100, 6),
        Shape(2_000_000, 50, 6),
        Shape(1_000_000, 100, 10),
        Shape(200_000, 500, 6),
        Shape(500_000, 54, 6, classes=5),
    ],
    "cuda": [Shape(5_000_000, 100, 8), Shape(1_000_000, 500, 6)],
}
BATCH_CELLS = 2**25


class Batches(xgboost.DataIter):
    def __init__(self, X, y, device, folder):
        self._X, self._y, self._first = X, y, 0
        self._place = __import__("cupy").asarray if device == "cuda" else np.asarray
        super().__init__(cache_prefix=f"{folder}/cache", on_host=device == "cuda")

    def next(self, input_data):
        if self._first >= len(self._X):
            return False
        rows = slice(self._first, self._first + BATCH_CELLS // self._X.shape[1])
        input_data(data=self._place(self._X[rows]), label=self._place(self._y[rows]))
        self._first = rows.stop
        return True

    def reset(self):
        self._first = 0


def memory_limit(shape):
    n_outputs = shape.classes if shape.classes > 2 else 1
    return shape.rows * (12 + 24 * n_outputs + shape.features // 2)


def timed(make_matrix, library, params, rounds):
    """The seconds for the matrix and for training, and the model."""
    start = time.perf_counter()
    matrix = make_matrix()
    made = time.perf_counter()
    booster = library.train(params, matrix, rounds, verbose_eval=False)
    return made - start, time.perf_counter() - made, booster


def measure(shape, device, rounds):
    X, y, *_ = make_table(shape)
    params = {"objective": "binary:logistic", "max_depth": shape.depth, "device": device}
    if shape.classes > 2:
        params |= {"objective": "multi:softprob", "num_class": shape.classes}
    gpuboost.train(params, gpuboost.DMatrix(X[:99], y[:99]), 1)  # starts the device

    def ours(limit):
        arguments = {"device": device, "memory_limit": limit}
        return timed(lambda: gpuboost.QuantileDMatrix(X, y, **arguments), gpuboost, params, rounds)

    whole, limited = ours(None), ours(memory_limit(shape))
    if whole[2].save_raw() != limited[2].save_raw():
        raise RuntimeError("the limit changed the model")
    with tempfile.TemporaryDirectory() as folder:
        batches = Batches(X, y, device, folder)
        options = {"cache_host_ratio": 1.0} if device == "cuda" else {}
        *seconds, booster = timed(
            lambda: xgboost.ExtMemQuantileDMatrix(batches, **options), xgboost, params, rounds
        )
        require_device("xgboost", booster, device)
        del booster  # and so its cache files, before their folder
    return whole[:2], limited[:2], seconds


def main(argv):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=SHAPES, default="cpu")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the rows")
    parser.add_argument("--rounds", type=int, default=20)
    parser.add_argument(
        "--shape", type=Shape.parse, nargs="+", help="rows,features,depth[,classes]"
    )
    options = parser.parse_args(argv)

    print(f"Seconds for the matrix + {options.rounds} rounds, on {options.device}\n")
    print("| Table | Limit, MB | In memory | Limited | XGBoost, external | Ratio |")
    print("|---|---|---|---|---|---|")
    for shape in options.shape or SHAPES[options.device]:
        shape = replace(shape, rows=int(shape.rows * options.scale))
        _, limited, peer = found = measure(shape, options.device, options.rounds)
        cells = [f"{matrix:.2f} + {training:.2f}" for matrix, training in found]
        ends = f"{memory_limit(shape) / 1e6:,.0f}", f"{sum(peer) / sum(limited):.2f}"
        print("|", " | ".join([str(shape), ends[0], *cells, ends[1]]), "|", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
