"""Time and peak memory on sparse matrices, beside XGBoost.

    python -m benchmarks.sparse [--scale 0.1] [--rounds 20] [--only text] [--device cuda]

On a CPU each fit runs in a process of its own, and its peak includes the libraries and the input.
On a GPU they share one, so there is no peak.
"""

import argparse
import importlib
import json
import resource
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
from scipy import sparse

from benchmarks.libraries import require_device

LIBRARIES = ("gpuboost", "xgboost")
ROWS = 200_000
FIGURES = {"Fit, s": ",.2f", "Predict, ms": ",.0f", "Peak, MB": ",.0f"}


def _matrix(rng, n_rows, n_columns, columns, values):
    """`columns` has a row of indices for each row. Those that repeat count once."""
    starts = np.arange(n_rows + 1, dtype=np.int32) * columns.shape[1]
    parts = np.ones(columns.size, np.float32), columns.astype(np.int32).ravel(), starts
    X = sparse.csr_matrix(parts, (n_rows, n_columns))
    X.sum_duplicates()
    if values == "ones":
        X.data[:] = 1
    elif values == "counts":
        X.data += rng.poisson(0.7, X.nnz)
    else:
        X.data *= rng.random(X.nnz, np.float32) + 0.01
    return X


def uniform(n_columns, each, values, rng, n_rows):
    return _matrix(rng, n_rows, n_columns, rng.integers(n_columns, size=(n_rows, each)), values)


def text(n_columns, values, rng, n_rows):
    """Zipf's law, with the words in no order."""
    ranks = (n_columns ** rng.random((n_rows, 70))).astype(np.int32) - 1
    return _matrix(rng, n_rows, n_columns, rng.permutation(n_columns)[ranks], values)


def one_hot(rng, n_rows):
    levels = np.geomspace(3, 5000, 20).astype(int)
    codes = (levels * rng.random((n_rows, 20)) ** 2).astype(int) + levels.cumsum() - levels
    numbers = rng.normal(size=(n_rows, 8)).astype(np.float32)
    return sparse.hstack([numbers, _matrix(rng, n_rows, levels.sum(), codes, "ones")], "csr")


def filled(n_columns, share, rng, n_rows):
    return uniform(n_columns, round(-n_columns * np.log1p(-share)), "real", rng, n_rows)


SHAPES = {
    "50,000 at 0.1%, real": partial(uniform, 50_000, 50, "real"),
    "50,000 at 0.1%, ones": partial(uniform, 50_000, 50, "ones"),
    "50,000 at 0.1%, counts": partial(uniform, 50_000, 50, "counts"),
    "text, 50,000 counts": partial(text, 50_000, "counts"),
    "text, 50,000 real": partial(text, 50_000, "real"),
    "text, 1,000,000 ones": partial(text, 1_000_000, "ones"),
    "one-hot and 8 dense": one_hot,
    "5,000 at 1%": partial(filled, 5000, 0.01),
    "1,000 at 5%": partial(filled, 1000, 0.05),
    "300 at 15%": partial(filled, 300, 0.15),
    "150 at 30%": partial(filled, 150, 0.3),
}


def make(name, n_rows):
    rng = np.random.default_rng(0)
    X = SHAPES[name](rng, n_rows)
    effects = rng.normal(size=X.shape[1]) * (rng.random(X.shape[1]) < 0.3)
    signal = X @ effects
    signal += signal.std() / 2 * rng.normal(size=n_rows)
    return X, (signal > np.median(signal)).astype(np.float32)


def measure(library, X, y, options):
    module = importlib.import_module(library)
    params = {"objective": "binary:logistic", "max_depth": options.depth, "verbosity": 0}
    params["device"], few = options.device, X[:2000, :2000]
    module.train(params, module.DMatrix(few, y[:2000]), 1).inplace_predict(few)  # loads, compiles
    start = time.perf_counter()
    booster = module.train(params, module.DMatrix(X, y), options.rounds)
    trained = time.perf_counter()
    booster.inplace_predict(X)
    predicted = time.perf_counter()
    require_device(library, booster, options.device)
    return [trained - start, 1e3 * (predicted - trained)]


def _peak_bytes():
    """On Linux, ru_maxrss would count the parent's too."""
    if sys.platform != "linux":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024


def _in_own_process(library, X, y, options):
    with tempfile.TemporaryDirectory() as folder:
        sparse.save_npz(Path(folder, "X.npz"), X, compressed=False)
        np.save(Path(folder, "y.npy"), y)
        command = [sys.executable, "-m", __spec__.name, "--library", library, "--data", folder]
        command += ["--rounds", str(options.rounds), "--depth", str(options.depth)]
        done = subprocess.run(command, stdout=subprocess.PIPE, check=False)
    return [np.nan] * len(FIGURES) if done.returncode else json.loads(done.stdout)  # out of memory


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1, help=f"of {ROWS:,} rows")
    parser.add_argument("--rounds", type=int, default=20)
    parser.add_argument("--depth", type=int, default=6)
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument("--only", nargs="+", default=[""], help="parts of the shapes' names")
    parser.add_argument("--library", choices=LIBRARIES, help="by default, both")
    parser.add_argument("--data", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args(arguments)
    if options.data:
        X, y = sparse.load_npz(options.data / "X.npz"), np.load(options.data / "y.npy")
        print(json.dumps([*measure(options.library, X, y, options), _peak_bytes() / 1e6]))
        return
    n_rows = int(ROWS * options.scale)
    libraries = [options.library] if options.library else LIBRARIES
    run, n_figures = (_in_own_process, 3) if options.device == "cpu" else (measure, 2)
    setting = f"{n_rows:,} rows, {options.rounds} rounds of depth {options.depth}"
    print(f"{setting}, on {options.device}: {' / '.join(libraries)}\n")
    print("|", " | ".join(["Columns", "Entries", *list(FIGURES)[:n_figures]]), "|")
    print("|---|--:|" + "--:|" * n_figures)
    for name in (name for name in SHAPES if any(part in name for part in options.only)):
        X, y = make(name, n_rows)
        found = np.transpose([run(library, X, y, options) for library in libraries])
        cells = [
            " / ".join(format(figure, form) for figure in figures)
            for figures, form in zip(found, FIGURES.values(), strict=False)
        ]
        print("|", " | ".join([name, f"{X.nnz:,}", *cells]), "|", flush=True)


if __name__ == "__main__":
    main()
