"""Batches give the model of the same rows in memory, and must be the same in every pass."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import dataset
from scipy import sparse

import gpuboost as gb
from gpuboost.data.batches import streamed
from gpuboost.data.sources import Sparse
from tests.batches import Listed, cut, numbers, orders
from tests.models import assert_same_model, fit
from tests.reference.compare import assert_equal

MATRICES = gb.DMatrix, gb.QuantileDMatrix, gb.ExtMemQuantileDMatrix
ENDS = [0, 200, 201, 201, 500]


def streamed_orders(**others):
    """Each batch has the types that a reader would give it alone."""
    frame, y = orders()
    batches = cut(ENDS, data=frame, label=y, **others)
    for each in batches:
        each["data"] = pd.DataFrame({k: v.tolist() for k, v in each["data"].items()})
    batches[1]["data"] = batches[1]["data"].assign(city=np.nan, day=None, price=None)
    batches[1]["data"] = batches[1]["data"].astype({"day": "string", "price": "datetime64[s]"})
    batches[4]["data"] = batches[4]["data"].astype({"price": int, "city": "category"})
    batches[5]["data"] = pa.table(batches[5]["data"].iloc[:, ::-1])
    return frame, y, Listed(batches)


@pytest.mark.parametrize("matrix", MATRICES)
def test_a_large_table_with_weights_and_a_rare_value(matrix):
    X, y = numbers(70_000)
    X[:, 3], X[54_321, 3], y[54_321] = X[:, 3] > 0, 2, 1e3
    weight = np.arange(len(y)) % 50 / 7
    batches = Listed(cut([5, 5, 30_000], data=X, label=y, weight=weight))
    assert_same_model(gb.train({}, matrix(batches), 3), fit(X, y, rounds=3, weight=weight))


@pytest.mark.parametrize("method", ["hist", "approx", "exact"])
def test_columns_whose_types_and_categories_differ_by_batch(method):
    frame, y, batches = streamed_orders()
    params, data = {"tree_method": method}, gb.DMatrix(batches)
    assert data.feature_types == ["c", "c", "q", "q"]
    assert_same_model(gb.train(params, data, 5), fit(frame, y, params))


def test_names_types_margins_and_missing():
    X, y = numbers()
    X[:, 4], labels = np.arange(len(X)) % 7 - 1, np.column_stack([y, np.arange(len(X)) % 7 % 3])
    described = {"feature_names": list("abcde"), "feature_types": list("qqqqc")}
    batches = cut(ENDS, data=X, label=labels, base_margin=labels / 2)
    expected = fit(X, labels, missing=-1, base_margin=labels / 2, **described)
    assert_same_model(fit(Listed(batches), None, missing=-1, **described), expected)
    flat = [each | described | {"base_margin": each["base_margin"].ravel()} for each in batches]
    assert_same_model(fit(Listed(flat), None, missing=-1), expected)


def test_the_first_names_settle_the_order_of_columns():
    X, y = numbers()
    frame = pd.DataFrame(X, columns=list("abcde"))
    batches = cut([300, 600], data=frame, label=y)
    batches[0]["data"], batches[2]["data"] = X[:300], frame[600:].iloc[:, ::-1]
    typed = {"feature_types": list("qqqqq")}
    assert_same_model(fit(Listed(batches), None, **typed), fit(frame, y, **typed))
    frame, y = orders()
    batches = cut([300], data=frame, label=y)
    batches[1]["data"] = frame[300:].iloc[:, ::-1]
    assert_same_model(fit(Listed(batches), None, feature_types=list("ccqq")), fit(frame, y))
    with pytest.raises(ValueError, match="other feature_types than its batches"):
        gb.DMatrix(Listed([ROWS | {"feature_types": ["q", "q"]}]), feature_types=["c", "q"])


def test_bounds():
    X, y = numbers()
    bounds = {"label_lower_bound": np.exp(y), "label_upper_bound": np.where(y > 0, np.inf, 2)}
    params = {"objective": "survival:aft"}
    batches = Listed(cut(ENDS, data=X, **bounds))
    assert_same_model(fit(batches, None, params), fit(X, None, params, **bounds))


@pytest.mark.parametrize("way", ["qid", "text", "long", "weights by query", "group"])
def test_a_query_may_span_batches(way):
    X, y = numbers()
    y, qid, params = (y > 0).astype(int), np.arange(len(X)) // 30, {"objective": "rank:ndcg"}
    ids = np.array([f"q{each}" for each in qid], object) if way == "text" else qid
    ends = [60, 90] if way == "group" else [45, 50, 400]
    batches = cut(ends, data=X, label=y, qid=ids, weight=qid + 1)
    if way == "long":  # as pandas would type hashes
        for each, dtype in zip(batches, ["i8", "u8", "i8", "u8"], strict=True):
            each["qid"] = (each["qid"] + 2**62).astype(dtype)
    for each in batches if way in ("weights by query", "group") else ():
        each["weight"], sizes = np.unique(each["weight"], return_counts=True)
        if way == "group":
            each |= {"qid": None, "group": sizes}
    expected = fit(X, y, params, qid=qid, weight=np.arange(30) + 1)
    assert_same_model(fit(Listed(batches), None, params), expected)


def test_sparse_batches_are_stacked():
    X, y = numbers()
    X = sparse.csr_array(np.where(X > 0.5, X, 0))
    batches = cut(ENDS, data=X, label=y)
    batches[-1]["data"] = batches[-1]["data"].toarray()
    data = gb.DMatrix(Listed(batches))
    assert isinstance(data.table.source, Sparse)
    assert_same_model(gb.train({}, data, 5), fit(X, y))


def test_sparse_batches_among_dense_ones():
    X, y = numbers()
    batches = cut(ENDS, data=(X := np.where(X > 0.5, X, 0)), label=y)
    batches[-1]["data"] = sparse.csr_array(batches[-1]["data"])
    assert_same_model(booster := fit(Listed(batches), None), fit(X, y))
    assert_equal(booster.predict(Listed(batches)), booster.predict(X))


def test_an_iterator_may_write_each_batch_over_the_last():
    X, y = numbers()
    buffers = {"data": X[:300].copy(), "label": y[:300].copy()}

    class Reusing(Listed):
        def next(self, input_data):
            def through_buffers(data, label):
                buffers["data"][:], buffers["label"][:] = data, label
                input_data(**buffers)

            return super().next(through_buffers)

    data = gb.DMatrix(Reusing(cut([300, 600], data=X, label=y)))
    assert_same_model(gb.train({}, data, 5), fit(X, y))
    rows = [700, 2, 400]
    assert_equal(fit(X, y).predict(data.slice(rows)), fit(X, y).predict(X[rows]))


def test_an_iterator_of_xgboost_s_own_class():
    xgboost = pytest.importorskip("xgboost")
    X, y = numbers()
    methods = {"next": Listed.next, "reset": Listed.reset}
    theirs = type("Theirs", (xgboost.DataIter,), methods)()
    vars(theirs).update(vars(Listed(cut(ENDS, data=X, label=y))))
    assert_same_model(fit(theirs, None), fit(X, y))


@pytest.mark.parametrize("matrix", MATRICES)
def test_evaluating_and_continuing(matrix):
    frame, y, batches = streamed_orders()
    data, logs = matrix(batches), [{}, {}]
    valid = matrix(streamed_orders()[2], **({} if matrix is gb.DMatrix else {"ref": data}))
    first = gb.train({}, data, 2)
    second = gb.train({}, data, 3, [(valid, "v")], xgb_model=first, evals_result=logs[0])
    whole, evals = gb.DMatrix(frame, y), [(gb.DMatrix(frame, y), "v")]
    assert_same_model(second, gb.train({}, whole, 5, evals, evals_result=logs[1]))
    assert logs[0]["v"]["rmse"] == logs[1]["v"]["rmse"][2:]
    assert second.eval(valid) == second.eval(whole)


def test_predicting_explaining_slicing_and_folds():
    frame, y, batches = streamed_orders()
    data, whole = gb.DMatrix(batches), gb.DMatrix(frame, y)
    booster = gb.train({}, whole, 4)
    for how in ({}, {"pred_leaf": True}, {"pred_contribs": True}):
        assert_equal(booster.predict(data, **how), booster.predict(frame, **how))
    assert_equal(booster.predict(batches), booster.predict(frame))
    shown, expected = (booster.explain(each, plain=True) for each in (data, frame))
    assert str(shown.display_data.tolist()) == str(expected.display_data.tolist())
    for rows in (np.arange(100, 900, 2), np.arange(900)[::-1].repeat(2)):
        assert_same_model(gb.train({}, data.slice(rows), 3), gb.train({}, whole.slice(rows), 3))
    assert gb.cv({}, data, 2, as_pandas=False) == gb.cv({}, whole, 2, as_pandas=False)
    assert_same_model(gb.train({}, pickle.loads(pickle.dumps(data)), 4), booster)


def test_the_passes_are_few():
    _, _, batches = streamed_orders()
    data, valid = gb.QuantileDMatrix(batches), streamed_orders()[2]
    gb.train({}, data, 3, [(gb.QuantileDMatrix(valid, ref=data), "v")])
    assert (batches.n_passes, valid.n_passes) == (3, 2)


def test_the_rows_are_never_held_together():
    class Drawn(Listed):
        def next(self, input_data):
            def draw(seed):
                X = np.random.default_rng(seed).random((20_000, 40))
                input_data(data=X, label=X[:, 0])

            return super().next(draw)

    tracemalloc.start()
    data = gb.QuantileDMatrix(Drawn([{"seed": seed} for seed in range(25)]), device="cpu")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < data.num_row() * data.num_col() * 8 / 2


def edited(name, edit, place=-1):
    def change(batches):
        batches = [dict(each) for each in batches]
        batches[place][name] = edit(batches[place][name].copy())
        return batches

    return change


def nudged(values):
    values.flat[7] = np.nextafter(values.flat[7], 9)
    return values


@pytest.mark.parametrize("changed_pass", [2, 3])
@pytest.mark.parametrize(
    ("change", "message"),
    [
        (edited("data", nudged), r"batch 2 \(from row 600\) differs in its values"),
        (edited("data", np.negative), "its values"),
        (edited("data", lambda X: X[[1, 0, *range(2, 300)]]), "its values"),
        (edited("data", lambda X: X[:, :4]), "its columns"),
        (edited("label", nudged), "its label"),
        (lambda batches: batches[::-1], "batch 0 .* its values"),
        (lambda batches: batches[:2], "end after 600 rows"),
        (lambda batches: [], "end after 0 rows"),
        (lambda batches: batches * 2, "more than 900 rows"),
        (lambda batches: cut([1], **batches[0]), "its number of rows"),
    ],
)
def test_other_data_in_a_later_pass(change, message, changed_pass):
    X, y = numbers()
    with pytest.raises(ValueError, match=f"not the same as when .*{message}"):
        gb.QuantileDMatrix(Listed(cut([300, 600], data=X, label=y), change, changed_pass))


def test_a_renamed_category_is_a_change_but_another_order_of_levels_is_not():
    frame, y = orders()
    batches = cut([300], data=frame, label=y)
    renamed = edited("data", lambda each: each.replace("Quito", "Cusco"))
    with pytest.raises(ValueError, match="differs in its values"):
        fit(Listed(batches, renamed), None)
    levels = pd.CategoricalDtype(["unused", "Quito", "Oslo", "Lima"])
    recoded = edited("data", lambda each: each.astype({"city": levels}))
    assert_same_model(fit(Listed(batches, recoded), None), fit(frame, y))


ROWS = {"data": pd.DataFrame({"a": [1, 2], "b": [3, 4]}), "label": [0, 1]}


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ({"label": [0]}, r"In batch 1 \(from row 2\): label must have .* each of the 2 rows"),
        ({"label": [0, np.nan]}, r"y\[3\] is nan"),
        ({"label": np.ones((2, 3))}, "label has 1 column.* and 3"),
        ({"label": None}, "every batch must have label"),
        ({"weight": [1, 1]}, "every batch must have weight"),
        ({"labels": [1, 1]}, "Did you mean 'label'"),
        ({"feature_types": ["c", "q"]}, "feature_types of the first"),
        ({"data": np.ones((2, 3))}, "row 2.*has 3 columns, but the first has 2"),
        ({"data": {"a": [1, 2], "c": [3, 4]}}, "row 2.*must have the column 'b'"),
        ({"data": {"a": [1, 2], "b": ["x", "y"]}}, "'b' holds categories, but .* numbers"),
    ],
)
def test_batches_that_disagree(second, message):
    with pytest.raises(ValueError, match=message):
        gb.DMatrix(Listed([ROWS, ROWS | second]))


@pytest.mark.parametrize(("n_calls", "result"), [(0, True), (2, True), (1, False), (1, None)])
def test_a_broken_protocol_loses_no_batch_silently(n_calls, result):
    class Broken(Listed):
        def next(self, input_data):
            for _ in range(n_calls):
                input_data(**ROWS)
            return result

    with pytest.raises(ValueError, match=f"Broken.next called input_data {n_calls} time"):
        gb.DMatrix(Broken([]))


@pytest.mark.parametrize("failing_pass", [1, 2, 3])
def test_an_iterator_s_own_error_passes_through_and_loses_nothing(failing_pass):
    class Failing(Listed):
        def next(self, input_data):
            if (self.n_passes, self.place) == (failing_pass, 1):
                raise error
            return super().next(input_data)

    (X, y), error = numbers(), ValueError("The server is away.")
    batches = Failing(cut([300], data=X, label=y))
    with pytest.raises(ValueError, match="away") as caught:
        fit(batches, None)
    assert caught.value is error
    assert_same_model(fit(batches, None), fit(X, y))


def test_labels_come_with_the_batches_or_beside_them():
    X, y = numbers()
    assert_same_model(fit(Listed(cut(ENDS, data=X)), y), fit(X, y))
    with pytest.raises(ValueError, match="label is given both"):
        gb.DMatrix(Listed(cut(ENDS, data=X, label=y)), y)


def test_no_rows():
    frame, _ = orders()
    table = streamed([frame[:0], frame[:0]])
    assert (table.n_rows, table.names, table.categorical) == (0, list(frame), [0, 1])
    with pytest.raises(ValueError, match="no batches"):
        gb.DMatrix(Listed([]))


def test_batches_go_only_into_a_matrix():
    with pytest.raises(TypeError, match="go into a DMatrix"):
        fit(*numbers()).inplace_predict(Listed([ROWS]))
    with pytest.raises(TypeError, match="not a Scanner"):
        gb.DMatrix(dataset.dataset(pa.table(ROWS["data"])).scanner())
    with pytest.raises(TypeError, match="come from a DataIter"):
        gb.DMatrix(each for each in [ROWS["data"]])


def test_too_many_categories_end_the_first_pass(monkeypatch):
    monkeypatch.setattr("gpuboost.data.categories.CATEGORY_LIMIT", 100)
    frame, y = orders()
    with pytest.raises(ValueError, match=r"'shop' has .* categories, and the limit is 100"):
        gb.DMatrix(batches := Listed(cut(range(50, 900, 50), data=frame, label=y)))
    assert batches.place == 3
