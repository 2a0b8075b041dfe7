"""Measures how streamed training scales on the CPU. Each measurement has a process of its own.

peak    the memory of `gpuboost train` on a Parquet file of 20M x 50, beside the table in float32
growth  the time per tree and that command's memory, from 1M to 10M rows
huge    a fit on more than 2^31 cells, from a DataIter that draws its batches
ingest  from batches to bins, beside XGBoost's QuantileDMatrix from the same DataIter
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np

import gpuboost
from benchmarks.fit import best_time

WIDTH = 50
PARAMS = {"objective": "binary:logistic", "device": "cpu"}
_ROW_GROUP = 2**20  # Arrow's default
_RSS_UNIT = 1 if sys.platform == "darwin" else 1024
_REPEAT_SECONDS = 1.5


def draw(seed, n_rows, width=WIDTH):
    rng = np.random.default_rng(seed)
    X = rng.random((n_rows, width), np.float32)
    score = 4 * X[:, 0] * X[:, 1] + np.sin(6 * X[:, -6:]).sum(axis=1) - 1
    return {"data": X, "label": (score > rng.logistic(size=n_rows)).astype(int)}


def iterator(library, new_pass):
    class Batches(library.DataIter):
        def reset(self):
            self.rest = iter(new_pass())

        def next(self, input_data):
            if batch := next(self.rest, None):
                input_data(**batch)
            return batch is not None

    batches = Batches()
    batches.reset()
    return batches


def _sizes(n_rows, rows_each):
    return [min(rows_each, n_rows - start) for start in range(0, n_rows, rows_each)]


def _write(path, n_rows, rows_each=_ROW_GROUP):
    import pyarrow as pa
    from pyarrow import parquet

    schema = pa.schema({f"x{i}": pa.float32() for i in range(WIDTH)} | {"y": pa.int64()})
    with parquet.ParquetWriter(path, schema) as writer:
        for seed, size in enumerate(_sizes(n_rows, rows_each)):
            batch = draw(seed, size)
            writer.write_table(pa.table([*batch["data"].T, batch["label"]], schema=schema))


def _apart(function, *arguments):
    """A child's peak memory starts at its parent's, so the parent does no work itself."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def _command(path, n_rounds):
    line = ["train", path, "-t", "y", "-o", path.with_suffix(".json"), "-n", str(n_rounds), "-q"]
    started = time.perf_counter()
    with subprocess.Popen([sys.executable, "-m", "gpuboost", *line, "--device", "cpu"]) as child:
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise RuntimeError(f"gpuboost train failed on {path}.")
    return {"seconds": time.perf_counter() - started, "peak GB": usage.ru_maxrss * _RSS_UNIT / 1e9}


def _seconds_per_tree(path, n_rounds):
    """The median, which leaves out the set-up."""

    class Clock(gpuboost.callback.TrainingCallback):
        def after_iteration(self, model, epoch, evals_log):
            ticks.append(time.perf_counter())

    data, ticks = gpuboost.QuantileDMatrix(path, label="y", device="cpu"), []
    gpuboost.train(PARAMS, data, n_rounds + 1, callbacks=[Clock()], verbose_eval=False)
    return float(np.median(np.diff(ticks)))


def peak(scale, n_rounds, folder):
    _apart(_write, path := folder / "peak.parquet", n_rows := int(20e6 * scale))
    found = _command(path, n_rounds) | {"float32 GB": 4 * n_rows * WIDTH / 1e9}
    yield f"gpuboost train, {n_rows:,} x {WIDTH}", found


def growth(scale, n_rounds, folder):
    found = []
    for n_rows in (int(1e6 * scale), int(1e7 * scale)):
        _apart(_write, path := folder / "growth.parquet", n_rows)
        seconds = _apart(_seconds_per_tree, path, n_rounds)
        found.append({"s per tree": seconds, "peak GB": _command(path, n_rounds)["peak GB"]})
        yield f"{n_rows:,} x {WIDTH}", found[-1]
    yield "times as much", {name: found[1][name] / found[0][name] for name in found[0]}


def _huge(n_rows, width, n_rounds):
    sizes, started = _sizes(n_rows, 2**16), time.perf_counter()
    batches = iterator(gpuboost, lambda: (draw(i, n, width) for i, n in enumerate(sizes)))
    data = gpuboost.QuantileDMatrix(batches, device="cpu")
    binned, log, params = time.perf_counter(), {}, PARAMS | {"eval_metric": "error"}
    booster = gpuboost.train(
        params, data, n_rounds, [(data, "train")], evals_result=log, verbose_eval=False
    )
    found = {
        "cells / 2^31": n_rows * width / 2**31,
        "s to bins": binned - started,
        "s to train": time.perf_counter() - binned,
        "peak GB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * _RSS_UNIT / 1e9,
        "error": log["train"]["error"][-1],
    }
    # Prediction works on a few rows at a time, so it would not share an overflow of the fit's.
    if abs(np.mean((booster.predict(data) > 0.5) != data.get_label()) - found["error"]) > 1e-9:
        raise RuntimeError("The fit's bins and the raw rows give different errors.")
    return found


def huge(scale, n_rounds, folder):
    n_rows, width = int(17e6 * scale), 128
    yield f"DataIter, {n_rows:,} x {width}", _apart(_huge, n_rows, width, n_rounds)


def _as_frame(batch):
    """With a fifth of its columns as categories, which XGBoost needs alike in every batch."""
    import pandas

    frame, levels = pandas.DataFrame(batch["data"]), [f"level {i}" for i in range(100)]
    for name in frame.columns[::5]:
        frame[name] = pandas.Categorical.from_codes((frame[name] * 99).astype(int), levels)
    return batch | {"data": frame}


def _file_batches(path):
    from pyarrow import parquet

    for batch in parquet.ParquetFile(path).iter_batches(2**17):
        yield {"data": batch.drop_columns("y").to_pandas(), "label": batch["y"].to_numpy()}


def _ingest(kind, n_rows, width, rows_each, folder):
    import xgboost

    if kind == "Parquet":
        _write(data := folder / "ingest.parquet", n_rows, rows_each)
        new_pass, arguments = partial(_file_batches, data), {"label": "y"}
    else:
        batches = [draw(i, n, width) for i, n in enumerate(_sizes(n_rows, rows_each))]
        new_pass = (list(map(_as_frame, batches)) if kind == "pandas" else batches).copy
        data, arguments = iterator(gpuboost, new_pass), {}
    calls = (
        partial(gpuboost.QuantileDMatrix, data, device="cpu", **arguments),
        partial(xgboost.QuantileDMatrix, iterator(xgboost, new_pass), enable_categorical=True),
    )
    ours, theirs = (best_time(call, _REPEAT_SECONDS)[0] for call in calls)
    return {"gpuboost, s": ours, "XGBoost, s": theirs, "ratio": theirs / ours}


def ingest(scale, n_rounds, folder):
    for kind, n_rows, width, rows_each in (
        ("arrays", 10_000, 20, 2000),
        ("arrays", 2_000_000, WIDTH, 100_000),
        ("arrays", 500_000, WIDTH, 500),
        ("arrays", 100_000, 1000, 10_000),
        ("pandas", 1_000_000, WIDTH, 50_000),
        ("Parquet", 2_000_000, WIDTH, _ROW_GROUP),
    ):
        n_rows = max(100, int(n_rows * scale))
        found = _apart(_ingest, kind, n_rows, width, rows_each, folder)
        yield f"{kind}, {n_rows:,} x {width:,} by {rows_each:,}", found


PARTS = {each.__name__: each for each in (peak, growth, huge, ingest)}


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="*", default=PARTS, help=f"some of {', '.join(PARTS)}")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the rows")
    parser.add_argument("--rounds", type=int, default=20, help="of each fit")
    parser.add_argument("--json", type=Path, help="also write the results here")
    options = parser.parse_args(argv)

    results = {}
    for part in options.parts:
        with tempfile.TemporaryDirectory() as folder:
            for name, found in PARTS[part](options.scale, options.rounds, Path(folder)):
                results[f"{part}: {name}"] = found
                figures = "; ".join(f"{label} {value:.3g}" for label, value in found.items())
                print(f"{part:<8}{name:<42}{figures}", flush=True)
    if options.json:
        options.json.write_text(json.dumps(results, indent=1))


if __name__ == "__main__":
    main(sys.argv[1:])
