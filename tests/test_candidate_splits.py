"""candidate_splits shows what training saw, or refuses."""

import numpy as np
import pandas as pd
import pytest

import gpuboost as gb
from tests.models import fit
from tests.reference import candidates, categories, losses, splits, trees
from tests.reference.compare import assert_close
from tests.reference.problems import Problem
from tests.test_worked_example import EXAMPLE, FEATURES, N_ROUNDS, PARAMS, X, Y

SUMS = ["G_left", "H_left", "G_right", "H_right"]
BARS = [
    *("colsample", "interaction_constraints", "min_child_weight"),
    *("monotone_constraints", "max_cat_threshold"),
]


def check_tree(booster, matrix, tree, every=1, **options):
    """Holds the tables against the stored nodes, and returns the reasons that they give."""
    nodes, reasons = trees.each_tree(booster.model.forest)[tree], set()
    assert len(nodes) > 1
    for place in range(0, len(nodes), every):
        node, table = nodes[place], booster.candidate_splits(matrix, tree, place, **options)
        reasons.update(table["reason"])
        is_barred = table["reason"].isin(BARS)
        assert is_barred.is_monotonic_increasing
        assert table["gain"][~is_barred].is_monotonic_decreasing
        assert table.attrs["H"] == node["cover"]
        assert (table["H_left"] + table["H_right"] == node["cover"]).all()
        assert np.flatnonzero(table["chosen"]).tolist() == [0] * int(node["feature"] >= 0)
        if node["feature"] < 0:
            continue
        best = table.iloc[0]
        assert best["gain"] == node["gain"]
        assert [best["H_left"], best["H_right"]] == nodes["cover"][node["left"] :][:2].tolist()
        np.testing.assert_equal(best["threshold"], node["threshold"])
        assert pd.isna(best["missing"]) or (best["missing"] == "left") == node["missing_left"]
    return reasons


def test_the_worked_example():
    matrix = gb.DMatrix(X, Y, feature_names=FEATURES)
    booster = gb.train(PARAMS, matrix, N_ROUNDS)
    table = booster.candidate_splits(matrix)
    assert table["reason"].tolist() == ["best"] + ["lower gain"] * 4 + ["no gain"] * 6
    assert table.attrs == {"G": -1.5, "H": 3.75, "rows": 15}
    for found, known in zip(
        table.sort_values(["feature", "threshold"]).to_dict("records"),
        EXAMPLE["root_candidates"],
        strict=True,
    ):
        assert (found["feature"], found["threshold"]) == (known["feature"], known["threshold"])
        expected = [known[name] for name in ("GL", "HL", "GR", "HR", "gain")]
        assert_close([found[name] for name in [*SUMS, "gain"]], expected, atol=1e-8)
    tied = booster.candidate_splits(matrix, node=4)[["threshold", "reason"]]
    assert tied[:2].to_numpy().tolist() == [[1.5, "best"], [8.5, "tie"]]
    assert booster.candidate_splits(matrix, node=2).empty  # a single row
    check_tree(booster, matrix, 1)


@pytest.mark.parametrize(
    ("method", "max_bin"), [("exact", 256), ("local", 9), ("approx", 9), ("hist", 1000)]
)
def test_every_candidate_against_the_reference(method, max_bin):
    problem = Problem("multi:softprob", 400, missing=0.2, weighted=True)
    X, y, weights = problem.X, problem.y, problem.weights
    params = {"tree_method": method, "max_bin": max_bin, "max_depth": 3, "alpha": 0.3, "lambda": 2}
    matrix = gb.DMatrix(X, y, weight=weights)
    booster = gb.train(problem.params | params, matrix, 2)
    z = trees.margins(booster[:1].model.forest, booster.model.base_margins, X)
    g, h = (each[:, 1] for each in losses.derivatives(problem.objective, y, z, weights))
    propose = candidates.proposer("exact" if method == "hist" else method, max_bin)
    tree = trees.each_tree(booster.model.forest)[4]
    for place, (_, _, rows) in enumerate(visit_in_order(tree, X)):
        rows, table = rows[h[rows] > 0], booster.candidate_splits(matrix, 4, place)
        pairs = np.column_stack([g, h])[rows]
        for feature, offered in enumerate(propose(X, h, rows)):
            x, own = X[rows, feature], table[table["feature"] == f"f{feature}"]
            lefts = x < own["threshold"].to_numpy()[:, None]
            lefts |= np.isnan(x) & own["missing"].isin(["left"]).to_numpy()[:, None]
            every = [
                (x < t) | (np.isnan(x) & m) for t in (-np.inf, *offered) for m in (False, True)
            ]
            parting = {each.tobytes() for each in every if 0 < each.sum() < len(x)}
            parting.discard((x == x).tobytes())  # which mirrors the split of the missing values
            assert sorted(each.tobytes() for each in lefts) == sorted(parting)
            left, right, total = lefts @ pairs, ~lefts @ pairs, pairs.sum(axis=0)
            assert_close(own[SUMS], np.hstack([left, right]), atol=1e-4)
            gains = splits.split_scores(left, total, 2, 0.3, 0) - splits.score(*total, 2, 0.3)
            assert_close(own["gain"], gains, atol=1e-4)
            is_light = np.minimum(left[:, 1], right[:, 1]) < 1
            assert (own["reason"] == "min_child_weight").tolist() == is_light.tolist()


def visit_in_order(tree, X):
    """`trees.visit` goes depth first and right first, so within a level it runs backwards."""
    return sorted(reversed([*trees.visit(tree, X)]), key=lambda found: found[1])


SETTINGS = [
    ({"subsample": 0.5, "colsample_bytree": 0.7, "seed": 3}, "colsample"),
    ({"subsample": 0.4, "sampling_method": "gradient_based", "gamma": 3}, "gamma"),
    ({"colsample_bylevel": 0.7, "colsample_bynode": 0.5, "num_parallel_tree": 2}, "colsample"),
    ({"monotone_constraints": [1, -1, 0, -1, 0, 1]}, "monotone_constraints"),
    ({"interaction_constraints": [[0, 5], [1, 3]]}, "interaction_constraints"),
    ({"max_delta_step": 0.3, "min_child_weight": 20}, "min_child_weight"),
    ({"grow_policy": "lossguide", "max_leaves": 6, "max_depth": 0}, "max_leaves"),
    ({"max_bin": 16}, "max_depth"),
]


@pytest.mark.parametrize("method", ["hist", "approx", "local", "exact"])
@pytest.mark.parametrize(("params", "reason"), SETTINGS)
def test_sampling_and_constraints(method, params, reason):
    problem = Problem("reg:logistic", 600, 6, missing=0.2, weighted=True)
    matrix = gb.DMatrix(problem.X, problem.y, weight=problem.weights, base_margin=problem.margins())
    booster = gb.train(problem.params | {"tree_method": method, "max_depth": 3} | params, matrix, 3)
    assert reason in check_tree(booster, matrix, len(booster.model.forest) - 1, every=2)


@pytest.mark.parametrize("method", ["approx", "local", "exact"])
def test_features_with_few_values(method):
    problem = Problem("reg:logistic", 500, 5, missing=0.2, levels=12)
    matrix = gb.DMatrix(problem.X**2, problem.y)
    booster = gb.train(problem.params | {"tree_method": method, "subsample": 0.1}, matrix, 2)
    check_tree(booster, matrix, 1, every=2)


def test_on_every_backend(new_backend, monkeypatch):
    monkeypatch.setattr("gpuboost.candidates.replay.open_backend", lambda *_: new_backend())
    problem = Problem(n_rows=200, missing=0.2)
    matrix = gb.DMatrix(problem.X, problem.y)
    params = {"monotone_constraints": [1, 0, -1, 1], "colsample_bynode": 0.5, "max_depth": 3}
    check_tree(gb.train(params, matrix, 2), matrix, 1, every=3)


@pytest.mark.parametrize("n_levels", [3, 8])
def test_sets_of_categories(n_levels):
    rng = np.random.default_rng(0)
    x = np.where(rng.random(300) < 0.1, np.nan, rng.integers(n_levels, size=300))
    y = np.sin(3 * np.nan_to_num(x, nan=2.5)) + rng.normal(size=300) / 3
    matrix = gb.DMatrix(x[:, None], y, feature_types=["c"])
    booster = gb.train({"lambda": 0, "base_score": 0}, matrix, 1)
    table = booster.candidate_splits(matrix)
    best = categories.best_gain(x, -y, np.ones(300), one_at_a_time=n_levels == 3)
    assert_close(table["gain"][0], best, rtol=1e-5)
    for row in table.itertuples():
        left = np.isin(x, row.categories.tolist()) | (np.isnan(x) & (row.missing == "left"))
        assert_close([row.G_left, row.H_left], [-y[left].sum(), left.sum()], atol=1e-4)
    check_tree(booster, matrix, 0)


@pytest.mark.parametrize("method", ["hist", "exact"])
def test_many_categories_and_several_outputs(method):
    rng = np.random.default_rng(0)
    shop, town = rng.integers(400, size=3000), rng.integers(30, size=3000)
    frame = pd.DataFrame({"shop": shop.astype(str), "town": town.astype(str), "id": range(3000)})
    matrix = gb.DMatrix(frame.astype({"id": str}), (shop % 3 + (town % 4 == 0)) % 3)
    params = {"objective": "multi:softprob", "max_cat_threshold": 4, "max_depth": 3}
    booster = gb.train(params | {"tree_method": method}, matrix, 2)
    assert "max_cat_threshold" in check_tree(booster, matrix, 5, every=2)
    table, forest = booster.candidate_splits(matrix, per_feature=2), booster.model.forest
    assert table["feature"].tolist() == ["shop", "shop", "town", "town"]
    assert set(table["categories"][0]) == categories.sides(forest, forest.sets[0])[0]


def test_ranking_and_a_quantile_matrix():
    problem = Problem("multi:softprob")
    matrix = gb.QuantileDMatrix(problem.X, problem.y, group=[30] * 10, max_bin=32)
    params = {"objective": "rank:ndcg", "lambdarank_pair_method": "mean", "max_depth": 3}
    check_tree(gb.train(params, matrix, 3), matrix, 2)


def test_trees_are_numbered_as_in_a_dump():
    problem = Problem("multi:softprob")
    matrix = gb.DMatrix(problem.X, problem.y)
    booster = gb.train(problem.params | {"num_parallel_tree": 2, "subsample": 0.7}, matrix, 2)
    for root in booster.trees_to_dataframe().query("Node == 0").itertuples():
        assert booster.candidate_splits(matrix, root.Tree)["gain"][0] == root.Gain


def test_estimators_take_the_data_as_fit_does():
    problem = Problem("multi:softprob", weighted=True)
    X, y, weights = problem.X, problem.y, problem.weights
    for model, labels, arguments in [
        (gb.GPUBoostClassifier(class_weight="balanced"), y.astype(str), {"sample_weight": weights}),
        (gb.GPUBoostRegressor(objective=lambda y, z: (np.tanh(z - y), 1 + 0 * z)), y, {}),
        (gb.GPUBoostRanker(), y, {"qid": np.arange(300) // 20}),
    ]:
        model.set_params(n_estimators=4, subsample=0.8, random_state=np.random.default_rng(0))
        nodes = trees.each_tree(model.fit(X, labels, **arguments).booster_.model.forest)[3]
        assert model.candidate_splits(X, labels, 3, 1, **arguments)["gain"][0] == nodes["gain"][1]


def test_a_continued_estimator_takes_the_earlier_parameters():
    first = gb.GPUBoostRegressor(n_estimators=2, max_depth=2).fit(X, Y)
    second = gb.GPUBoostRegressor(n_estimators=1, max_depth=1).fit(X, Y, xgb_model=first)
    with pytest.raises(ValueError, match="as params"):
        second.candidate_splits(X, Y, 1)
    table = second.candidate_splits(X, Y, 1, params={"max_depth": 2})
    pd.testing.assert_frame_equal(table, first.candidate_splits(X, Y, 1))


def test_too_many_candidates_are_refused(monkeypatch):
    booster, matrix = fit(X, Y, PARAMS, 1), gb.DMatrix(X, Y)
    count = len(booster.candidate_splits(matrix))
    monkeypatch.setattr("gpuboost.candidates.table.CANDIDATE_LIMIT", count - 1)
    with pytest.raises(ValueError, match=f"the limit, {count - 1}. Pass per_feature"):
        booster.candidate_splits(matrix)
    assert len(booster.candidate_splits(matrix, per_feature=1)) == X.shape[1]


def test_a_custom_objective_must_be_passed():
    problem = Problem()
    matrix = gb.DMatrix(problem.X, problem.y)

    def log_cosh(z, data):
        g = np.tanh(z - data.get_label())
        return g, 1.01 - g * g

    booster = gb.train({"max_depth": 2}, matrix, 3, obj=log_cosh)
    for tree in (0, 2):
        check_tree(booster, matrix, tree, obj=log_cosh)
    with pytest.raises(ValueError, match="custom objective as obj"):
        booster.candidate_splits(matrix, 2)


def test_a_saved_model_with_a_schedule_and_continued_training():
    first, second = (gb.DMatrix(each.X, each.y) for each in (Problem(), Problem(seed=1)))
    schedule = gb.callback.LearningRateScheduler([0.5, 0.1])
    booster = gb.train({"max_depth": 2}, first, 2, callbacks=[schedule])
    booster = gb.train({"max_depth": 3, "lambda": 5}, second, 1, xgb_model=booster)
    booster = gb.Booster(model_file=booster.save_raw())
    check_tree(booster, second, 2)
    check_tree(booster, first, 1, params={"max_depth": 2, "lambda": 1})
    with pytest.raises(ValueError, match="changed when training continued"):
        booster.candidate_splits(first, 1)


@pytest.mark.parametrize("gamma", [0, 1e9])
def test_other_data_is_refused(gamma):
    problem = Problem()
    X, y = problem.X, problem.y
    booster = fit(X, y, {"gamma": gamma, "base_score": 0}, 2)
    assert booster.candidate_splits(gb.DMatrix(X, y))["reason"][0] == ("gamma" if gamma else "best")
    one_label = np.append(y[0] + 0.01, y[1:])
    for other in (
        gb.DMatrix(X[1:], y[1:]),
        gb.DMatrix(X, one_label),
        gb.DMatrix(X, y, weight=y * y),
    ):
        with pytest.raises(ValueError, match="gave a different tree"):
            booster.candidate_splits(other)
    with pytest.raises(ValueError, match="must start at round 0"):
        booster[1:].candidate_splits(gb.DMatrix(X, y))


def test_xgboosts_trees_are_refused():
    xgboost, problem = pytest.importorskip("xgboost"), Problem()
    theirs = xgboost.train({}, xgboost.DMatrix(problem.X, problem.y), 1)
    matrix = gb.DMatrix(problem.X, problem.y)
    booster = gb.train({"max_depth": 2}, matrix, 1, xgb_model=theirs)
    check_tree(booster, matrix, 1)
    with pytest.raises(ValueError, match="from XGBoost's file"):
        booster.candidate_splits(matrix, 0)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"tree": 2}, "tree's number must be a whole number from 0 to 1, but is 2"),
        ({"node": 9}, "node of tree 0 must be a whole number from 0 to 8, but is 9"),
        ({"per_feature": 0}, "per_feature must be"),
        ({"dtrain": X, "tree": Y}, "must be a DMatrix"),
        ({"dtrain": gb.DMatrix(X)}, "label"),
        ({"dtrain": gb.DMatrix(X[:, :1], Y)}, "has 1 features"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fit(X, Y, PARAMS, 2).candidate_splits(**{"dtrain": gb.DMatrix(X, Y)} | arguments)
