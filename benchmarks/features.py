"""Times each feature of training beside XGBoost with the same setting, in one run."""

import argparse
import json
import math
import sys
import time
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import libraries
from benchmarks.cases import Case, Data, cases
from benchmarks.fit import QUICK_ROUNDS, best_time
from benchmarks.tables import Shape, make_rows
from gpuboost.backend.cpu import thread_count

ROUNDS = 100
SHAPES = {"cpu": Shape(200_000, 28, 6), "cuda": Shape(1_000_000, 28, 6)}
_REPEAT_SECONDS = 1.5

Timing = tuple[float, float]  # seconds, and the score on the test rows


def _part(data: Data, rows: slice) -> Data:
    return {
        name: each[rows] if isinstance(each, np.ndarray) else each for name, each in data.items()
    }


def measure(name: str, case: Case, params: dict[str, Any], sets: list[Data], rounds: int) -> Timing:
    """From arrays to a model, with the matrix that the library is fastest with."""
    library, (train, test) = import_module(name), sets
    bins = {"max_bin": params["max_bin"]} if "max_bin" in params else {}

    def fit(data: Data, n_rounds: int) -> Any:
        matrix = (
            library.DMatrix(**data)
            if case.needs_values
            else library.QuantileDMatrix(**data, **bins)
        )
        return case.fit(library, params, matrix, n_rounds)

    fit(_part(train, slice(2000)), 2)
    seconds, result = best_time(lambda: fit(train, rounds), _REPEAT_SECONDS)
    if isinstance(result, float):
        return seconds, result
    libraries.require_device(name, result, params["device"])
    return seconds, float(result.eval(library.DMatrix(**test)).rpartition(":")[2])


def measure_lightgbm(params: dict[str, Any], sets: list[Data], rounds: int) -> Timing:
    import lightgbm
    from sklearn.metrics import log_loss

    own = {"objective": "binary", "num_leaves": params["max_leaves"], "max_depth": -1}
    own |= {"reg_lambda": 1, "min_child_weight": 1, "min_child_samples": 1, "verbosity": -1}
    own |= {name: params[name] for name in ("eta", "nthread", "device")}
    seconds, model = best_time(
        lambda: lightgbm.train(own, lightgbm.Dataset(**sets[0]), rounds), _REPEAT_SECONDS
    )
    return seconds, float(log_loss(sets[1]["label"], model.predict(sets[1]["data"])))


def compare(
    case: Case, common: dict[str, Any], sets: list[Data], rounds: int, peers: list[str]
) -> dict[str, Timing]:
    params = common | case.params
    found = {"gpuboost": measure("gpuboost", case, params, sets, rounds)}
    for peer in peers:
        try:
            if peer == "xgboost":
                found[peer] = measure(peer, case, params | case.theirs, sets, rounds)
            elif params.get("grow_policy") == "lossguide":
                found[peer] = measure_lightgbm(params, sets, rounds)
        except Exception as error:  # not installed, or built without CUDA
            print(f"  {peer} not run: {str(error).strip().partition(chr(10))[0]}")
    return found


def report(name: str, found: dict[str, Timing]) -> None:
    (ours, score), *_ = found.values()
    peers = [
        f"{peer} {seconds / ours:5.2f}x {theirs / score - 1:+6.2%}"
        for peer, (seconds, theirs) in list(found.items())[1:]
    ]
    print(f"{name:<24}{ours:7.3f} s  score {score:8.5f}", *peers, sep="   ", flush=True)


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help="run the cases whose names start with these")
    parser.add_argument("--device", choices=list(SHAPES), default="cpu")
    parser.add_argument("--quick", action="store_true", help=f"{QUICK_ROUNDS} rounds, not {ROUNDS}")
    parser.add_argument("--shape", type=Shape.parse, help="rows,features,depth")
    parser.add_argument("--peers", nargs="*", default=["xgboost", "lightgbm"])
    parser.add_argument("--seconds", type=float, default=math.inf, help="start no peer after this")
    parser.add_argument("--json", type=Path, help="also write the results here")
    options = parser.parse_args(argv)

    shape, end = options.shape or SHAPES[options.device], time.monotonic() + options.seconds
    rounds, threads = QUICK_ROUNDS if options.quick else ROUNDS, thread_count()
    print(f"{options.device}, {threads} threads, {rounds} rounds, {shape}. Ratios are to gpuboost.")
    common = {"objective": "binary:logistic", "max_depth": shape.depth, "eta": libraries.ETA}
    common |= {"device": options.device, "nthread": threads, "verbosity": 0}
    X, odds = make_rows(shape)
    signal, results = (odds[:, 1] - odds[:, 0]) / 3, {}
    for name, case in cases(shape.features).items():
        if not name.startswith(tuple(options.only or [""])):
            continue
        data = case.data(X, signal)
        sets = [_part(data, slice(shape.rows)), _part(data, slice(shape.rows, None))]
        peers = options.peers if time.monotonic() < end else []
        results[name] = compare(case, common, sets, rounds, peers)
        report(name, results[name])
        if options.json:
            options.json.write_text(json.dumps(results, indent=1))


if __name__ == "__main__":
    main(sys.argv[1:])
