"""Where a round's time goes, kernel by kernel.

The first figure replays whole rounds, as training does. The table then runs one launch at a time
and waits for each, so on a GPU every launch in it includes the cost of that wait, printed with it.
"""

import argparse
import json
import sys
import time
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any

from benchmarks.libraries import ETA
from benchmarks.tables import SHAPES, Shape, make_table
from gpuboost import DMatrix
from gpuboost.backend import Backend
from gpuboost.boosting import Boosting
from gpuboost.devices import open_backend
from gpuboost.growth.sorted_search import METHODS, with_values
from gpuboost.learner import Learner
from gpuboost.params import parse
from gpuboost.room import Room

WARM_ROUNDS, TIMED_ROUNDS = 30, 10  # early trees are better balanced than typical ones


def seconds(backend: Backend, call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    backend.wait()
    return time.perf_counter() - start


def profile(backend: Backend, shape: Shape, threads: int, more: dict[str, Any]) -> None:
    X, y, _, _ = make_table(shape)
    matrix = DMatrix(X, y)
    objective = "multi:softprob" if shape.classes > 2 else "binary:logistic"
    params = {"objective": objective, "max_depth": shape.depth, "learning_rate": ETA} | more
    start = time.perf_counter()
    bins = matrix.own_bins(backend, params.get("max_bin", 256), threads)
    if params.get("tree_method") in METHODS:
        bins = with_values(backend, bins, matrix.table)
    backend.wait()
    binning = time.perf_counter() - start
    boosting = Boosting(Learner(Room(backend), params, (bins, matrix.labelled("The table")), []))

    def boost(rounds: int) -> None:
        for done in range(0, rounds, boosting.max_rounds):
            boosting.boost(min(boosting.max_rounds, rounds - done))

    boost(WARM_ROUNDS)
    whole = seconds(backend, partial(boost, TIMED_ROUNDS)) / TIMED_ROUNDS
    print(
        f"\n{shape}: binning {binning * 1e3:.0f} ms; "
        f"{whole * 1e3:.3f} ms and {len(boosting.steps)} launches a round"
    )

    replays = [(each.kernel.name, backend.record([each])) for each in boosting.steps]
    spent: Counter[str] = Counter()
    for _ in range(TIMED_ROUNDS):
        for name, replay in replays:
            spent[name] += seconds(backend, partial(replay, 1)) / TIMED_ROUNDS
        boosting.store.collect()
    launches = Counter(name for name, _ in replays)
    for name, time_taken in spent.most_common():
        share = time_taken / spent.total()
        print(f"  {name:<20}{launches[name]:4} x {time_taken * 1e3:9.3f} ms {share:4.0%}")
    print(f"  (a launch that does nothing: {spent['end_round'] * 1e3:.3f} ms)")


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=list(SHAPES), default="cpu")
    parser.add_argument(
        "--shape", type=Shape.parse, nargs="+", help="rows,features,depth[,classes]"
    )
    parser.add_argument("--threads", type=int, default=0)
    parser.add_argument("--params", type=json.loads, help="more parameters, as JSON")
    options = parser.parse_args(argv)
    for shape in options.shape or SHAPES[options.device]:
        with open_backend(options.device, options.threads) as backend:
            profile(backend, shape, options.threads, parse(options.params))


if __name__ == "__main__":
    main(sys.argv[1:])
