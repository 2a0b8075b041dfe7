"""Times the whole `fit`, and `predict_proba`, of gpuboost and its peers in one run."""

import argparse
import json
import math
import sys
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.metrics import log_loss

from benchmarks import libraries
from benchmarks.libraries import Settings
from benchmarks.tables import SHAPES, Shape, make_table
from gpuboost.backend.cpu import thread_count

ROUNDS, QUICK_ROUNDS = 200, 20
_MOST_REPEATS = 5
_REPEAT_SECONDS = 3.0  # a call is repeated until it has had this long


@dataclass(frozen=True)
class Result:
    shape: str
    source: str  # of the training data: "NumPy" or "CuPy"
    library: str
    version: str
    fit_seconds: float
    predict_seconds: float
    test_loss: float


def best_time(call: Callable[[], Any], enough: float = _REPEAT_SECONDS) -> tuple[float, Any]:
    times: list[float] = []
    while len(times) < _MOST_REPEATS and sum(times) < enough:
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
    return min(times), result


def measure(name: str, settings: Settings, source: str, table: tuple[Any, ...]) -> Result:
    X, y, X_test, y_test = table
    if source == "CuPy":
        import cupy

        X, y = cupy.asarray(X), cupy.asarray(y)
        cupy.cuda.Device().synchronize()
    # Imports, thread pools and kernel compilation happen once in a process, so leave them out.
    warm = libraries.make_classifier(name, replace(settings, rounds=2)).fit(X[:2000], y[:2000])
    libraries.require_device(name, warm, settings.device)
    fit_seconds, model = best_time(lambda: libraries.make_classifier(name, settings).fit(X, y))
    predict_seconds, p = best_time(lambda: model.predict_proba(X_test))
    p = np.asarray(p, np.float64)
    loss = float(log_loss(y_test, p / p.sum(axis=1, keepdims=True)))
    version = libraries.version(name)
    return Result(str(settings.shape), source, name, version, fit_seconds, predict_seconds, loss)


def report(result: Result, ours: Result) -> None:
    print(
        f"  {f'{result.library} {result.version}':<18}"
        f"fit {result.fit_seconds:7.3f} s {result.fit_seconds / ours.fit_seconds:5.2f}x   "
        f"predict {result.predict_seconds:6.3f} s "
        f"{result.predict_seconds / ours.predict_seconds:5.2f}x   "
        f"test loss {result.test_loss:.5f} {result.test_loss / ours.test_loss - 1:+.2%}",
        flush=True,
    )


def compare(
    settings: Settings, source: str, table: tuple[Any, ...], peers: list[str], deadline: float
) -> list[Result]:
    print(f"\n{settings.shape}, from {source}")
    ours = measure("gpuboost", settings, source, table)
    report(ours, ours)
    results = [ours]
    for name in peers:
        if source == "CuPy" and name not in libraries.TAKE_CUPY:
            continue
        if time.monotonic() > deadline:
            print(f"  {name:<18}not run: out of time")
            continue
        try:
            results.append(measure(name, settings, source, table))
        except Exception as error:  # not installed, or built without CUDA
            print(f"  {name:<18}not run: {str(error).strip().partition(chr(10))[0]}")
        else:
            report(results[-1], ours)
    return results


def main(argv: list[str]) -> None:
    peers = [name for name in libraries.MAKERS if name != "gpuboost"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=list(SHAPES), default="cpu")
    parser.add_argument("--quick", action="store_true", help=f"{QUICK_ROUNDS} rounds, not {ROUNDS}")
    parser.add_argument(
        "--shape", type=Shape.parse, nargs="+", help="rows,features,depth[,classes]"
    )
    parser.add_argument("--peers", choices=peers, nargs="*", default=peers)
    parser.add_argument("--seconds", type=float, default=math.inf, help="start no peer after this")
    parser.add_argument("--json", type=Path, help="also write the results here")
    options = parser.parse_args(argv)

    rounds, threads = QUICK_ROUNDS if options.quick else ROUNDS, thread_count()
    print(f"{options.device}, {threads} threads, {rounds} rounds. Ratios are to gpuboost.")
    shapes, results = options.shape or SHAPES[options.device], []
    end = time.monotonic() + options.seconds
    for i, shape in enumerate(shapes):
        now = time.monotonic()
        deadline = now + (end - now) / (len(shapes) - i)  # so that every shape gets its turn
        settings, table = Settings(shape, rounds, options.device, threads), make_table(shape)
        for source in ("CuPy", "NumPy") if options.device == "cuda" else ("NumPy",):
            results += compare(settings, source, table, options.peers, deadline)
        if options.json:
            options.json.write_text(json.dumps([asdict(each) for each in results], indent=1))


if __name__ == "__main__":
    main(sys.argv[1:])
