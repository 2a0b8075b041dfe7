"""Times `gpuboost.dask` beside `xgboost.dask`, on one LocalCluster of CPU workers.

The data is already on the workers, and a fit's time includes making its matrix. gpuboost leaves
workers idle if a table is small, so it is also timed while made to use them all.
"""

import argparse
import json
import logging
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import dask.array
import dask.dataframe
import numpy as np
import pandas
import xgboost.dask
from distributed import Client, LocalCluster, wait

import gpuboost.dask
from benchmarks.fit import best_time

LIBRARIES = gpuboost.dask, xgboost.dask
PARTITIONS = 4  # for each worker
_REPEAT_SECONDS = 2


def _block(n_rows: int, n_features: int, as_frame: bool, seed: int) -> Any:
    """The last column is the label. A frame's first four are categorical."""
    X = np.random.default_rng(seed).standard_normal((n_rows, n_features + 1), np.float32)
    X[:, -1] = X[:, 0] + X[:, 4] * X[:, 5] + np.sin(3 * X[:, 6]) + X[:, -1] > 0
    if not as_frame:
        return X
    frame = pandas.DataFrame(X).add_prefix("x")
    for name in frame.columns[:4]:
        frame[name] = pandas.cut(frame[name], np.linspace(-6, 6, 13), labels=[*"abcdefghijkl"])
    return frame


@dataclass(frozen=True)
class Bench:
    """Each case returns what to time, as a function of the library."""

    client: Client
    workers: int
    scale: float
    rounds: int

    def table(self, n_rows: int, n_features: int, as_frame: bool) -> list[Any]:
        seeds = range(PARTITIONS * self.workers)
        shape = max(50, int(n_rows * self.scale) // len(seeds)), n_features + 1
        block = partial(_block, shape[0], n_features, as_frame)
        if as_frame:
            whole = dask.dataframe.from_map(block, seeds, enforce_metadata=False)
            X, y = whole.iloc[:, :-1], whole.iloc[:, -1]
        else:
            blocks = [dask.array.from_delayed(dask.delayed(block)(i), shape, "f4") for i in seeds]
            whole = dask.array.concatenate(blocks)
            X, y = whole[:, :-1].map_blocks(np.ascontiguousarray), whole[:, -1]
        wait(persisted := self.client.persist([X, y]))
        self.client.rebalance()
        return persisted

    def train(self, *table: Any, scored: bool = False, **params: Any) -> Callable[[Any], Any]:
        X, y = self.table(*table)
        params |= {"objective": "binary:logistic", "device": "cpu"}

        def call(library: Any) -> Any:
            data = library.DaskQuantileDMatrix(self.client, X, y, enable_categorical=True)
            options = {"evals": [(data, "train")] if scored else [], "verbose_eval": False}
            return library.train(self.client, params, data, self.rounds, **options)

        return call

    def fit(self, *table: Any) -> Callable[[Any], Any]:
        X, y = self.table(*table)
        settings = {"n_estimators": self.rounds, "enable_categorical": True, "device": "cpu"}
        return lambda library: library.DaskXGBClassifier(**settings).fit(X, y, verbose=False)

    def predict(self, n_rows: int, *kind: Any) -> Callable[[Any], Any]:
        models = dict(zip(LIBRARIES, map(self.train(20_000, *kind), LIBRARIES), strict=True))
        X, _ = self.table(n_rows, *kind)
        return lambda library: library.inplace_predict(self.client, models[library], X).compute()


CASES = {
    "train, array, 10k x 28": lambda bench: bench.train(10_000, 28, False),
    "train, frame, 10k x 28, scored": lambda bench: bench.train(10_000, 28, True, scored=True),
    "train, array, 100k x 28": lambda bench: bench.train(100_000, 28, False),
    "train, array, 50k x 200": lambda bench: bench.train(50_000, 200, False),
    "train, array, 200k x 28, depth 10": lambda bench: bench.train(
        200_000, 28, False, max_depth=10
    ),
    "train, array, 1M x 28": lambda bench: bench.train(10**6, 28, False),
    "train, frame, 1M x 28, scored": lambda bench: bench.train(10**6, 28, True, scored=True),
    "classifier fit, frame, 200k x 28": lambda bench: bench.fit(200_000, 28, True),
    "predict, array, 10k x 28": lambda bench: bench.predict(10_000, 28, False),
    "predict, array, 1M x 28": lambda bench: bench.predict(10**6, 28, False),
    "predict, frame, 1M x 28": lambda bench: bench.predict(10**6, 28, True),
}


def _time(call: Callable[[Any], Any], library: Any) -> float:
    return best_time(partial(call, library), _REPEAT_SECONDS)[0]


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default=[""], nargs="+", help="parts of the cases' names")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the rows")
    parser.add_argument("--rounds", type=int, default=100)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--threads", type=int, default=1, help="for each worker")
    parser.add_argument("--json", type=Path, help="also write the results here")
    options = parser.parse_args(argv)

    results = {}
    with (
        LocalCluster(
            n_workers=options.workers,
            threads_per_worker=options.threads,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            silence_logs=logging.ERROR,
        ) as cluster,
        Client(cluster) as client,
        xgboost.config_context(verbosity=0),
    ):
        bench = Bench(client, options.workers, options.scale, options.rounds)
        list(map(Bench(client, options.workers, 1, 1).fit(1, 8, True), LIBRARIES))  # the imports
        print(f"{'Case':<36}{'gpuboost, s':>12}{'On all, s':>12}{'XGBoost, s':>12}{'Ratios':>16}")
        for name, prepare in CASES.items():
            if any(part in name for part in options.only):
                call = prepare(bench)
                ours, peer = (_time(call, each) for each in LIBRARIES)
                with dask.config.set({"gpuboost.rows-per-worker": 1}):
                    on_all = _time(call, gpuboost.dask)
                results[name] = [ours, on_all, peer]
                times = "".join(f"{each:12.4f}" for each in results[name])
                print(f"{name:<36}{times}{peer / ours:8.2f}{peer / on_all:8.2f}", flush=True)
    if options.json:
        options.json.write_text(json.dumps(results, indent=1))


if __name__ == "__main__":
    main(sys.argv[1:])
