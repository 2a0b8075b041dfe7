"""Times everyday uses on the CPU, each beside what an XGBoost user would do, in one run.

Each module in GROUPS lists its CASES as (name, prepare). `prepare(scale, folder)` makes the data,
and returns two functions to time: ours and the peer's.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from functools import partial
from importlib import import_module
from pathlib import Path

from benchmarks.fit import best_time

GROUPS = (
    "inputs",
    "estimators",
    "reading",
    "commands",
    "importing",
    "exporting",
    "explaining",
    "inspecting",
    "pictures",
)
_REPEAT_SECONDS = 1.5


def _imports(scale: float, folder: Path) -> list[partial]:
    commands = ([sys.executable, "-c", f"import {name}"] for name in ("gpuboost", "xgboost"))
    return [partial(subprocess.run, command, check=True) for command in commands]


def cases(group: str) -> list[tuple]:
    found = import_module(f"benchmarks.{group}").CASES
    return [("start Python and import", _imports), *found] if group == "commands" else found


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", default=GROUPS, help=f"some of {', '.join(GROUPS)}")
    parser.add_argument("--only", default="", help="run the cases whose names contain this")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the rows or trees")
    parser.add_argument("--json", type=Path, help="also write the results here")
    options = parser.parse_args(argv)

    results = {}
    print(f"{'Case':<48}{'gpuboost, s':>12}{'Peer, s':>10}{'Ratio':>8}")
    for name, prepare in (case for group in options.groups for case in cases(group)):
        if options.only not in name:
            continue
        with tempfile.TemporaryDirectory() as folder:
            calls = prepare(options.scale, Path(folder))
            ours, peer = results[name] = [best_time(call, _REPEAT_SECONDS)[0] for call in calls]
        print(f"{name:<48}{ours:12.4f}{peer:10.4f}{peer / ours:8.2f}", flush=True)
    if options.json:
        options.json.write_text(json.dumps(results, indent=1))


if __name__ == "__main__":
    main(sys.argv[1:])
