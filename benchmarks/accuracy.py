"""Test loss and cost with no tuning, on a folder of tables, beside the defaults of the peers.

Each Parquet or CSV file is a task, as benchmarks/tasks.py describes.
"""

import argparse
import json
import pickle
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.defaults import LIBRARIES, Library
from benchmarks.fit import best_time
from benchmarks.tasks import READERS, Task, read_task

_ADDED = {"noise": Task.with_noise, "ids": Task.with_ids}


def measure(library: Library, task: Task, seed: int) -> dict[str, float]:
    training, test = task.split(seed)
    X, X_test = library.prepare(training.X), library.prepare(test.X)
    started = time.perf_counter()
    model = library.fit(training, X)
    fit_seconds = time.perf_counter() - started
    seconds, predicted = best_time(lambda: library.predict(model, test, X_test), 0.2)
    return {
        "loss": test.loss(predicted),
        "Fit, s": fit_seconds,
        "Predict, ms": 1000 * seconds,
        "Pickled size, MB": len(pickle.dumps(model)) / 1e6,
    }


def measure_all(options: argparse.Namespace) -> Iterator[dict]:
    libraries = {name: LIBRARIES[name](name, options.device) for name in options.libraries}
    for path in sorted(options.folder.iterdir()):
        if path.suffix not in READERS or not any(each in path.stem for each in options.only):
            continue
        task = read_task(path, options.drop)
        runs = {name: (each, task) for name, each in libraries.items() if each.can_learn(task)}
        runs |= {name: (libraries["gpuboost"], _ADDED[name](task)) for name in options.add}
        for seed in range(options.splits):
            for name, run in runs.items():
                yield {"table": path.stem, "split": seed, "run": name} | measure(*run, seed)


def summarise(results: pd.DataFrame) -> str:
    """Losses are geometric means over the splits, and the rest are means."""
    logs = results.assign(loss=np.log(results["loss"]))
    losses = logs.pivot_table("loss", "table", "run", sort=False)
    blocks = {"Test loss": np.exp(losses).round(4)}
    if "gpuboost" in losses:
        peers = losses.filter(set(LIBRARIES) - {"gpuboost"}).sort_index(axis=1)
        ratios = peers.assign(best=peers.min(axis=1)).rsub(losses["gpuboost"], axis=0)
        for name in losses.filter(_ADDED):
            ratios[f"cost of {name}"] = losses[name] - losses["gpuboost"]
        ratios.loc["geometric mean"] = ratios.mean()
        blocks["gpuboost's loss over each peer's"] = np.exp(ratios).round(3)
    for name in ("Fit, s", "Predict, ms", "Pickled size, MB"):
        costs = results.pivot_table(name, "table", "run", sort=False).filter(LIBRARIES)
        costs.loc["total"] = costs.sum()
        blocks[name] = costs.round(2)
    return "\n\n".join(
        f"{title}\n{block.rename_axis(index=None, columns=None).to_string()}"
        for title, block in blocks.items()
    )


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--splits", type=int, default=3)
    parser.add_argument("--libraries", nargs="+", choices=LIBRARIES, default=list(LIBRARIES))
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument("--only", nargs="+", default=[""], help="tables with these in their names")
    parser.add_argument("--drop", nargs="+", default=[], help="columns that are no features")
    parser.add_argument(
        "--add", nargs="+", choices=_ADDED, default=[], help="also fit with such useless columns"
    )
    parser.add_argument("--json", type=Path, help="also write the results here")
    options = parser.parse_args(argv)
    if options.add and "gpuboost" not in options.libraries:
        parser.error("--add needs gpuboost among the libraries")

    results = []
    for result in measure_all(options):
        results.append(result)
        print("{table}, split {split}, {run}: {loss:.4f}".format(**result), file=sys.stderr)
        if options.json:
            options.json.write_text(json.dumps(results, indent=1))
    if not results:
        parser.error(f"{options.folder} has no such Parquet or CSV file")
    print(summarise(pd.DataFrame(results)))


if __name__ == "__main__":
    main(sys.argv[1:])
