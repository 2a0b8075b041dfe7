"""The main cases of `explaining` with both libraries on a GPU. Run only when named."""

from functools import partial

from benchmarks.explaining import MAIN, explain, pairs

CASES = [
    ("SHAP, 500 trees of depth 8, 100k rows", partial(explain, *MAIN, 100_000, device="cuda")),
    ("interactions, the same trees, 10k rows", partial(pairs, *MAIN, 10_000, device="cuda")),
    ("SHAP, the same trees, 1,000 rows", partial(explain, *MAIN, 1000, device="cuda")),
]
