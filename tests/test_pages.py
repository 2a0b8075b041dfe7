"""A fit keeps to memory_limit, and makes the same model wherever that puts its bins."""

import gc
import weakref

import numpy as np
import pandas as pd
import pytest
import sympy
from scipy import sparse

import gpuboost as gb
from gpuboost import params as parameters
from gpuboost.backend import memory
from gpuboost.backend.base import Conveyor
from gpuboost.backend.cpu import CpuBackend
from gpuboost.backend.rehearsal import Rehearsal
from gpuboost.data.table import Table
from gpuboost.growth import budget
from gpuboost.objectives import OBJECTIVES
from tests.limits import arrangements, needed
from tests.workers import on_workers, share

N = 12_000
ON_ONE_CORE = {"device": "cpu", "n_jobs": 1}

random = np.random.default_rng(0)
X = random.normal(size=(N, 70)).astype(np.float32)
X[:, 1] = np.floor(X[:, 1])
X[random.random(N) < 0.2, 2] = np.nan
Y = X[:, 0] * X[:, 35] + X[:, 1] + X[:, 69] + random.normal(size=N)
WEIGHTS = np.exp(3 * random.normal(size=N)) * (random.random(N) < 0.9)
GRADES = np.digitize(Y, [0, 1, 2])
FRAME = pd.DataFrame(X).add_prefix("x").assign(few=np.floor(X[:, 69] * 3).astype(int).astype(str))
FRAME["many"] = np.floor(Y * 100).astype(int).astype(str)


def fitter(params, rounds=2, matrix=gb.DMatrix, options=None, **fields):
    """A function from a memory limit to a model's bytes and scores."""
    fields = {"data": X, "label": Y} | fields
    data = matrix(**fields)
    valid = gb.DMatrix(**{name: each[:3001] for name, each in fields.items()})

    def fit(limit):
        given, scores = ON_ONE_CORE | {"max_depth": 3, "memory_limit": limit} | params, {}
        evals = [(data, "train"), (valid, "valid")]
        booster = gb.train(given, data, rounds, evals, evals_result=scores, **options or {})
        return bytes(booster.save_raw()), scores

    return fit


def assert_same_in_pages(fit, more=400_000):
    expected, limit = fit(None), needed(fit) + more
    with arrangements() as seen:
        assert fit(limit) == expected
    ((backend, layout),) = seen
    assert b'"threshold"' in expected[0]
    assert 0 < layout.page_rows < N / 2 and layout.kept_bytes < X.size
    assert 0.8 * limit < backend.peak <= limit


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"max_depth": 7, "min_child_weight": 0, "max_bin": 16},
        {"max_bin": 600},
        {"subsample": 0.5, "colsample_bytree": 0.5, "colsample_bynode": 0.5},
        {"subsample": 0.5, "sampling_method": "gradient_based", "num_parallel_tree": 3},
        {"grow_policy": "lossguide", "max_leaves": 9, "max_depth": 0},
        {"monotone_constraints": {0: 1, 1: -1}, "tree_method": "approx"},
    ],
    ids=str,
)
def test_trees(params):
    assert_same_in_pages(fitter(params, weight=WEIGHTS))


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_objectives(objective):
    params, fields = {"objective": objective, "max_bin": 32}, {"label": Y > 0}
    if objective.startswith("rank"):
        fields["qid"] = np.arange(N) // 50
    elif objective.startswith("multi"):
        params["eval_metric"], fields["label"] = ["auc", "mlogloss"], GRADES
    elif objective.startswith("survival") or objective == "reg:gamma":
        fields["label"] = np.exp(Y / 3)
    elif objective == "reg:quantileerror":
        params["quantile_alpha"], fields["label"] = [0.1, 0.9], Y
    assert_same_in_pages(fitter(params, **fields))


@pytest.mark.parametrize(
    "options",
    [
        {"obj": lambda z, data: (z - data.get_label(), np.ones_like(z))},
        {"obj": gb.from_loss(lambda y, z: sympy.log(sympy.cosh(y - z)))},
        {"custom_metric": lambda z, data: ("largest", z.max())},
    ],
    ids=["obj", "from_loss", "custom_metric"],
)
def test_python_functions(options):
    assert_same_in_pages(fitter({}, options=options))


@pytest.mark.parametrize(
    ("params", "label"), [({}, Y), ({"objective": "multi:softprob"}, GRADES)], ids=["one", "four"]
)
def test_categories_and_continuing(params, label):
    fit = fitter(params, data=FRAME, label=label)
    assert_same_in_pages(fit)
    more = fitter(
        params, 1, options={"xgb_model": bytearray(fit(None)[0])}, data=FRAME, label=label
    )
    assert_same_in_pages(more)
    assert more(None)[0] == fitter(params, 3, data=FRAME, label=label)(None)[0]


def test_every_limit_is_kept_and_more_room_is_used():
    params = {"objective": "multi:softprob", "max_depth": 5, "max_bin": 16}
    fit = fitter(params, 1, label=GRADES)
    with arrangements() as seen:
        expected, least = fit(None), needed(fit)
        limits = np.geomspace(least, 1.1 * seen[0][0].peak, 12).astype(int)
        assert [fit(limit) for limit in limits] == [expected] * len(limits)
    (roomy, _), *limited = seen
    peaks = np.array([backend.peak for backend, _ in limited])
    assert (peaks <= limits).all() and peaks[0] > 0.95 * least
    assert peaks[-1] == pytest.approx(roomy.peak, rel=0.01)
    kinds = [(bool(each.page_rows), backend.pool_bytes < 2**20) for backend, each in limited]
    assert kinds[0] == (True, True) and (False, True) in kinds and kinds[-1] == (False, False)
    assert any(each.kept_bytes > 70 * each.page_rows > 0 for _, each in limited)


@pytest.mark.parametrize("method", ["hist", "exact", "local"])
def test_a_refusal_comes_before_the_table_is_read_and_its_figure_is_enough(method, monkeypatch):
    fit = fitter({"tree_method": method}, 1, data=X[:, :9])
    with monkeypatch.context() as patch:
        patch.setattr(Table, "parts", None)
        least = needed(fit)
        advice = "gpuboost.dask" if method == "hist" else 'tree_method="hist"'
        with pytest.raises(MemoryError, match=f"leaves 100 kB.*Raise memory_limit.*{advice}"):
            fit("0.1 MB")
        assert method != "hist" or needed(fit, int(0.98 * least)) == least
    with arrangements() as seen:
        assert fit(least) == fit(None)
    assert 0.95 * least < seen[0][0].peak <= least


def test_columns_that_need_no_sorting_need_no_room_for_it():
    fit = fitter({"tree_method": "exact"}, 1, data=X[:, :20].round())
    with arrangements() as seen:
        assert fit(None) == fit(seen[0][0].peak)
    assert needed(fit) > 1.5 * seen[0][0].peak


def test_a_sparse_fit_shrinks_its_pool_or_is_refused():
    fit = fitter({"max_depth": 6}, data=sparse.csr_array(np.where(X > 1.3, X.round(1), 0)))
    for_rows = needed(fit)  # before the entries are binned
    with pytest.raises(MemoryError, match="sparse bins can't be paged"):
        fit(for_rows)
    with arrangements() as seen:
        assert fit(least := needed(fit, for_rows)) == fit(None)
    assert 0.95 * least < seen[-2][0].peak <= least < seen[-1][0].peak


def test_bins_that_the_host_has_no_room_for_are_refused(monkeypatch):
    fit = fitter({})
    monkeypatch.setattr(memory, "_ALWAYS_FITS", 0)
    monkeypatch.setattr(memory, "free_bytes", lambda: 500_000)
    monkeypatch.setattr(Table, "parts", None)
    with pytest.raises(MemoryError, match=r"2\.09 MB more of host memory, but 500 kB is free"):
        fit(None)
    with pytest.raises(MemoryError, match=r"1\.25 MB more of host memory"):  # with one copy
        fit("3MB")


def test_a_limited_sparse_fit_leaves_nothing_behind():
    fit = fitter({}, data=sparse.csr_array(np.where(X > 2, 1, 0)))
    with arrangements() as seen:
        fit("50MB")
    backend = weakref.ref(seen.pop()[0])
    gc.collect()
    assert backend() is None


def test_a_fit_with_plenty_of_room_is_not_rehearsed(monkeypatch):
    monkeypatch.setattr(Rehearsal, "__init__", None)
    fit = fitter({"objective": "multi:softprob", "eval_metric": "auc"}, data=FRAME, label=GRADES)
    assert fit("8GB") == fit(None)


def test_paged_classes_share_their_passes_however_large_the_table(monkeypatch):
    fit = fitter({"objective": "multi:softprob", "max_bin": 16}, 1, label=GRADES)
    monkeypatch.setattr(budget, "_BATCH_CELLS", X.size)
    limit, sent, send = needed(fit) + 800_000, [], Conveyor.send
    monkeypatch.setattr(Conveyor, "send", lambda *given: sent.append(send(*given)))
    with arrangements() as seen:
        assert fit(limit) == fit(None)
    assert 0 < len(sent) < 2 * 4 * N / seen[0][1].page_rows  # three levels, then the margins


def test_deep_trees_on_wide_data_stay_inside_the_pool(monkeypatch):
    wide = random.integers(6, size=(3000, 2000)).astype(np.float32)
    kinds = ["c" if i % 100 == 0 else "q" for i in range(2000)]
    data = gb.DMatrix(wide, wide[:, ::50].sum(axis=1), feature_types=kinds)
    params = ON_ONE_CORE | {"max_depth": 16, "min_child_weight": 0}
    expected = gb.train(params, data, 1)
    assert expected.model.forest.depths().max() > 11
    monkeypatch.setattr(CpuBackend, "pool_bytes", 100_000)  # less than one node's histogram
    monkeypatch.setattr(CpuBackend, "store_nodes", 0)
    with arrangements() as seen:
        assert gb.train(params, data, 1).save_raw() == expected.save_raw()
    assert seen[0][0].held < 2.04 * wide.size + 400 * 2 * len(wide) + 100_000  # bins, nodes, pool


def test_a_quantile_matrix_and_an_estimator_pass_the_limit_on():
    params = ON_ONE_CORE | {"max_depth": 3}
    expected = gb.train(params, gb.DMatrix(X, Y), 2).save_raw()
    with arrangements() as seen:
        data = gb.QuantileDMatrix(X, Y, memory_limit="1.8MB")
        assert gb.train(params, data, 2).save_raw() == expected
        model = gb.GPUBoostRegressor(n_estimators=2, memory_limit="1.8MB", **params).fit(X, Y)
        gb.train({"memory_limit": "1GB"}, data, 1)
    assert model.get_booster().save_raw() == expected
    assert [bool(layout.page_rows) for _, layout in seen] == [True, True, False]


@pytest.mark.parametrize("data", [X, FRAME], ids=["shared bins", "bins for each fold"])
def test_folds_share_the_limit(data):
    matrix = gb.DMatrix(data, Y)

    def fit(limit):
        params = ON_ONE_CORE | {"max_depth": 3, "max_bin": 32, "memory_limit": limit}
        return gb.cv(params, matrix, 2).to_dict()

    with arrangements() as seen:
        expected, limit = fit(None), needed(fit) + 500_000
        assert fit(limit) == fit(int(seen[0][0].peak * 1.01)) == expected
    n_own = 1 if data is X else 3  # with no limit, folds on the same bins grow as one
    assert [bool(layout.page_rows) for _, layout in seen] == [False] * n_own + [True] * 3 + [
        False
    ] * 3
    assert seen[n_own][0].peak <= limit


def test_workers_with_different_limits_agree():
    params = ON_ONE_CORE | {"objective": "multi:softprob", "eval_metric": "merror", "max_depth": 4}

    def fit(data, limit=None):
        scores, given = {}, params | {"memory_limit": limit}
        return gb.train(given, data, 3, [(data, "a")], evals_result=scores).save_raw(), scores

    def work(peers):
        shard, rows = share(peers, [0, 8000, 9000, N])
        data = gb.DMatrix(FRAME.iloc[rows], GRADES[rows], shard=shard)
        return fit(data, ["2MB", None, "2.5MB"][peers.rank])

    with arrangements() as seen:
        assert on_workers(3, work) == [fit(gb.DMatrix(FRAME, GRADES))] * 3
    assert sum(bool(layout.page_rows) for _, layout in seen) == 1


def test_sparse_workers_need_not_all_have_a_limit():
    values = sparse.csr_array(np.where(X > 2, 1, 0))

    def work(peers):
        shard, rows = share(peers, [0, 8000, N])
        params = ON_ONE_CORE | {"memory_limit": ["2MB", None][peers.rank]}
        return gb.train(params, gb.DMatrix(values[rows], Y[rows], shard=shard), 1).save_raw()

    assert on_workers(2, work) == [gb.train({}, gb.DMatrix(values, Y), 1).save_raw()] * 2


def test_a_sparse_worker_plans_for_the_columns_that_only_others_have():
    values = np.where(X[:2000] > 2, X[:2000].round(2), 0)
    values[:1000, 1:] = 0

    def work(peers):
        shard, rows = share(peers, [0, 1000, 2000])
        data = gb.DMatrix(sparse.csr_array(values[rows]), Y[rows], shard=shard)
        params = ON_ONE_CORE | {"memory_limit": ["1MB", None][peers.rank]}
        return gb.train(params, data, 1).save_raw()

    assert on_workers(2, work) == [gb.train({}, gb.DMatrix(values, Y[:2000]), 1).save_raw()] * 2


@pytest.mark.parametrize(
    ("given", "meant"),
    [("8GB", 8e9), ("1.5 gib", 1.5 * 2**30), ("512M", 512e6), ("1e6", 1e6), (2**40, 2**40)],
)
def test_a_limit_is_bytes_or_text(given, meant):
    assert parameters.parse({"memory_limit": given}) == {"memory_limit": meant}
    assert meant <= parameters.values.n_bytes(memory.in_units(meant)) <= 1.01 * meant


@pytest.mark.parametrize("given", [0, -1, 0.5, True, "", "GB", "80%", "8 GBs", "nan", 1e19, [8]])
def test_other_limits_are_refused(given):
    with pytest.raises(ValueError, match='memory_limit must be bytes, or text such as "8GB"'):
        parameters.parse({"memory_limit": given})
