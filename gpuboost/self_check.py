"""A few small fits whose every byte a GPU must reproduce before it is trusted."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuboost import params as parameters
from gpuboost.backend import Backend, abi
from gpuboost.backend.cpu import CpuBackend
from gpuboost.backend.peers import Echoes
from gpuboost.backend.squeezing import add_squeezed, most_words, squeeze
from gpuboost.boosting import Boosting
from gpuboost.custom import custom_objective
from gpuboost.data.bins import Bins, bin_with
from gpuboost.data.columns import Columns
from gpuboost.data.pages import Layout
from gpuboost.data.shard import Shard
from gpuboost.data.table import Table
from gpuboost.forest import Encoding, Model
from gpuboost.growth.sorted_search import METHODS, with_values
from gpuboost.inference import Predictor
from gpuboost.learner import Learner
from gpuboost.matrix import DMatrix
from gpuboost.room import Room, SetUp

_ROWS, _FEATURES = 5_003, 37  # several blocks, two groups, and a partial tile of each
_FEW_ROWS, _EXPLAINED_ROWS, _PAGE_ROWS = 2_100, 300, 1_088
_LOGISTIC = {"objective": "binary:logistic"}

Evidence = Iterator[tuple[str, bytes]]


def _fit(backend: Backend, name: str, matrix: DMatrix, obj: Any = None, **given: Any) -> Evidence:
    given = parameters.parse({"max_depth": 2} | given)
    bins = matrix.own_bins(backend, given.get("max_bin", 256), 1)
    if given.get("tree_method") in METHODS:
        bins = with_values(backend, bins, matrix.table)
    data = bins, matrix.labelled(name)
    objective = obj and custom_objective(obj, None, matrix)
    learner = Learner(Room(backend), given, data, [data], objective)
    ((forest, scores),) = Boosting(learner).boost(2, [0.3, 0.2])
    yield f"{name} trees", forest.nodes.tobytes() + forest.sets.tobytes()
    yield f"{name} scores", np.array(scores).tobytes()

    model = Model(learner.params, matrix.num_col(), None, learner.base_margins, forest)
    if not (rows := matrix.table).is_sparse:
        rows = Table(rows.array.astype(np.float64, order="F"), types=matrix.feature_types)
    predictor = Predictor(model)
    found = predictor.predict(backend, rows, False), predictor.leaves(backend, rows)
    yield f"{name} predictions", b"".join(each.tobytes() for each in found)
    if name in ("regression", "softmax", "categories"):
        some = rows.take(slice(_EXPLAINED_ROWS))
        for pairs in (False, True):
            yield f"{name} SHAP values", predictor.contributions(backend, some, pairs).tobytes()


def _pinball(z: NDArray[Any], matrix: DMatrix) -> tuple[NDArray[Any], NDArray[Any]]:
    return np.where(z < matrix.get_label(), -0.9, 0.1), np.zeros_like(z)


def _of_growth(backend: Backend, X: NDArray[Any], y: NDArray[Any]) -> Evidence:
    real, binary = DMatrix(X, y), DMatrix(X, y > 0)
    yield from _fit(backend, "exact", real, tree_method="exact", num_parallel_tree=2)
    yield from _fit(backend, "approx", binary, tree_method="approx", max_bin=8, **_LOGISTIC)
    yield from _fit(backend, "local", real, tree_method="local", max_bin=8)
    yield from _fit(backend, "few values", DMatrix(np.floor(3 * X), y), tree_method="exact")
    drawn = {"subsample": 0.7, "sampling_method": "gradient_based", "num_parallel_tree": 2}
    drawn |= {"colsample_bytree": 0.8, "colsample_bynode": 0.8}
    yield from _fit(backend, "sampled", real, max_bin=400, **drawn)
    limits = {"monotone_constraints": [1, 0, 0, -1, 0], "interaction_constraints": [[0, 3], [3, 4]]}
    yield from _fit(backend, "limited", real, max_leaves=3, grow_policy="lossguide", **limits)
    yield from _of_candidates(backend, real, **limits)
    codes = np.column_stack([np.floor(X[:, 0]) + 9, np.floor(y.clip(-2, 2) * 90) + 200, X[:, 3]])
    yield from _fit(backend, "categories", DMatrix(codes, y, feature_types=["c", "c", "q"]))
    yield from _of_folds(backend, DMatrix(codes, y, feature_types=["c", "q", "q"]))


def _of_folds(backend: Backend, matrix: DMatrix) -> Evidence:
    """In the same launches, with splits that compete on merit."""
    given = {"max_depth": 3, "reg_rows": 5, "noise_penalty": 1, "split_jitter": 0.9}
    given = parameters.parse(given | {"feature_trust": [0.3, 1, 0.9]})
    bins, data = matrix.own_bins(backend, 256, 1), matrix.labelled("folds")
    folds = [(bins, data.only(np.arange(data.n_rows) % 3 != k)) for k in range(2)]
    grown = Boosting(*(Learner(Room(backend), given, each, []) for each in folds)).boost(2)
    yield "folds", b"".join(each.nodes.tobytes() + each.sets.tobytes() for each, _ in grown)


def _of_candidates(backend: Backend, matrix: DMatrix, **given: Any) -> Evidence:
    data = matrix.own_bins(backend, 256, 1), matrix.labelled("candidates")
    given = parameters.parse({"max_depth": 2} | given)
    regrown = Boosting(Learner(Room(backend), given, data, [])).regrow(0)
    offers = np.zeros(matrix.num_row(), abi.dtype("Offer"))
    offers["left"]["g"], offers["left"]["h"] = regrown.g.cumsum(), regrown.h.cumsum()
    path, sums = regrown.path_to(2), offers["left"][-1].item()
    yield "candidates", b"".join(regrown.judge(path, sums, i, 0, offers).tobytes() for i in (0, 3))


def _of_rounding(backend: Backend, X: NDArray[Any], y: NDArray[Any]) -> Evidence:
    """Values that float32 merges, and XGBoost's codes, which are rounded to float32."""
    dense = 1000 + X[:, 3].astype(np.float64) / 300
    noisy = np.floor(3 * X[:, 0].astype(np.float64)) * (1 + 2**-52 * (X[:, 1] > 0))
    crowded = DMatrix(np.column_stack([dense, noisy]), y + X[:, 0] > 0)
    for method in ("exact", "approx"):
        given = {"tree_method": method, "max_bin": 8, "max_depth": 3} | _LOGISTIC
        yield from _fit(backend, f"{method} float64", crowded, **given)

    codes = np.arange(17 * 300).astype(np.uint8).reshape(17, -1)  # more columns than go at once
    columns = Columns({}, encodings=[Encoding(0, list(range(0, 600, 2)), codes, "codes")])
    values = np.append(100.0 * X[:, 3], [-1e-60, 2 - 1e-9, 2**24, 1e300])
    bins = bin_with(backend, Table(values[:, None]), columns)
    yield "codes", backend.download(bins.by_column).reshape(17, -1)[:, : len(values)].tobytes()


def _of_losses(backend: Backend, X: NDArray[Any], y: NDArray[Any]) -> Evidence:
    real, times = DMatrix(X, y), 1 + y * y
    yield from _fit(backend, "custom", real, _pinball)
    quantiles = {"objective": "reg:quantileerror", "quantile_alpha": [0.1, 0.9]}
    yield from _fit(backend, "quantiles", real, **quantiles)
    bounds = DMatrix(X, label_lower_bound=times, label_upper_bound=times * (1 + (y > 0)))
    yield from _fit(backend, "AFT", bounds, objective="survival:aft")
    yield from _fit(backend, "Cox", DMatrix(X, times * np.sign(y)), objective="survival:cox")
    queries = DMatrix(X, y > 0, group=[len(y) - 600, 560, 39, 1])
    yield from _fit(backend, "MAP", queries, objective="rank:map", eval_metric=["map", "auc"])
    yield from _fit(backend, "NDCG", queries, objective="rank:ndcg", lambdarank_pair_method="mean")


def _of_workers(backend: Backend, X: NDArray[Any], y: NDArray[Any]) -> Evidence:
    bins = DMatrix(X).own_bins(backend, 256, 1)
    data = bins, DMatrix(X, y, shard=Shard(Echoes(2), [(7, len(X))])).labelled("shared")
    given = parameters.parse({"max_depth": 3, "subsample": 0.9})
    ((forest, scores),) = Boosting(Learner(Room(backend), given, data, [data])).boost(2)
    yield "shared trees", forest.nodes.tobytes() + np.array(scores).tobytes()
    values = (np.nan_to_num(X).round().ravel() * (1 << np.arange(X.size) // 256)).astype(np.int64)
    cells, room = backend.upload(values), backend.empty(most_words(values.size), "i64")
    add_squeezed(backend, squeeze(backend, cells, room), cells)
    yield "squeezed cells", backend.download(cells).tobytes()


def _of_sparse(backend: Backend, X: NDArray[Any], y: NDArray[Any], weights: Any) -> Evidence:
    """Short columns of many values are scanned, and the others get histograms."""
    from scipy import sparse

    rare = np.where(abs(X) < 1.7, 0, X)
    values = np.column_stack([rare, np.sign(rare), X[:, 3].round(1)])
    matrix = DMatrix(sparse.csr_array(values), y, weight=weights)
    yield from _fit(backend, "sparse", matrix, max_depth=4)


class _InPages(Room):
    def arrange(self, set_up: SetUp, bins: Bins, are_own: bool) -> Layout:
        """So many that each slot of the conveyor is used again, and one is kept."""
        return Layout(self.home, _PAGE_ROWS, _PAGE_ROWS * len(bins.columns))


def _of_pages(backend: Backend, X: NDArray[Any], y: NDArray[Any]) -> Evidence:
    matrix, given = DMatrix(X, y), parameters.parse({"max_depth": 3, "subsample": 0.9})
    with CpuBackend(1) as host:
        data = matrix.own_bins(host, 256, 1), matrix.labelled("paged")
        learner = Learner(_InPages(backend, host), given, data, [data])
        ((forest, scores),) = Boosting(learner).boost(1)
    yield "paged trees", forest.nodes.tobytes() + np.array(scores).tobytes()


def evidence(backend: Backend) -> Evidence:
    """The trees, scores and predictions of fits that reach every kernel. Uses up the backend."""
    random = np.random.default_rng(0)
    X = random.normal(size=(_ROWS, _FEATURES)).astype(np.float32)
    y = X[:, 0] * X[:, 35] + X[:, 3] + X[:, 4]
    X[random.random(_ROWS) < 0.2, 3] = np.nan
    X[:, 4] *= 1e-40  # denormal
    # These rows share their bins, and each nearly fills a 32-bit cell, so their sums must carry.
    heavy = slice(100, 108)
    X[heavy], y[heavy] = X[100], y[100]
    weights = random.uniform(0.5, 2, _ROWS)
    weights[heavy] = 1e5

    yield from _fit(backend, "regression", DMatrix(X, y, weight=weights), max_depth=7)
    classes = DMatrix(X, np.digitize(y, [-1, 1]), weight=weights)
    softmax = {"objective": "multi:softprob", "eval_metric": ["mlogloss", "auc"]}
    yield from _fit(backend, "softmax", classes, **softmax)
    yield from _of_growth(backend, X[:_FEW_ROWS, :5], y[:_FEW_ROWS])
    yield from _of_rounding(backend, X[:_FEW_ROWS, :5], y[:_FEW_ROWS])
    yield from _of_losses(backend, X[:_FEW_ROWS, :5], y[:_FEW_ROWS])
    yield from _of_workers(backend, X[:_FEW_ROWS, :5], y[:_FEW_ROWS])
    yield from _of_sparse(backend, X, y, weights)
    yield from _of_pages(backend, X[:, :5], y)
    # As on a large table, a block now takes several tiles, and the pool several passes.
    backend.max_blocks = backend.pool_bytes = 1
    binary = DMatrix(X, y > 0, weight=weights)
    yield from _fit(backend, "logistic", binary, eval_metric=["logloss", "aucpr"], **_LOGISTIC)


def first_difference(tested: Backend, trusted: Backend) -> str | None:
    for (name, expected), (_, found) in zip(evidence(trusted), evidence(tested), strict=True):
        if found != expected:
            return name
    return None
