"""Looking inside a model, beside XGBoost with the very same trees."""

from collections.abc import Callable
from functools import partial
from operator import methodcaller
from pathlib import Path

from benchmarks.exporting import Pair, models


def _calling(call: methodcaller, n_trees: int, n_strings: int) -> Callable[[float, Path], Pair]:
    def prepare(scale: float, folder: Path) -> Pair:
        ours, theirs = models(n_trees * scale, n_strings, folder)
        return partial(call, ours), partial(call, theirs)

    return prepare


_CALLS = {
    "get_score": methodcaller("get_score", importance_type="gain"),
    "trees_to_dataframe": methodcaller("trees_to_dataframe"),
    "text dump": methodcaller("get_dump"),
    "JSON dump with stats": methodcaller("get_dump", with_stats=True, dump_format="json"),
    "DOT dump": methodcaller("get_dump", dump_format="dot"),
}
_MODELS = {"10 trees": (10, 0), "1,000 trees": (1000, 0), "1,000 trees, strings": (1000, 10)}

CASES = [
    (f"{name}, {model}", _calling(call, *sizes))
    for name, call in _CALLS.items()
    for model, sizes in _MODELS.items()
]
