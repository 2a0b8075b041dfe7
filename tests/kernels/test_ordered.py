"""The kernels of ranking, Cox's loss and the metrics that sort, at given margins."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
import xgboost
from scipy.special import softmax
from sklearn.metrics import ndcg_score, roc_auc_score

from gpuboost.backend import abi
from gpuboost.backend.cpu import BUILDS, CpuBackend, load_build, widest_build
from gpuboost.data.labels import Labelled, pad
from gpuboost.data.shard import Shard
from gpuboost.metrics import find_metrics
from gpuboost.objectives import find_objective
from gpuboost.params import with_defaults
from gpuboost.tallies import Targets
from tests.reference import ordered as reference
from tests.reference.compare import assert_close

RANKERS = ["rank:ndcg", "rank:map", "rank:pairwise"]
MIXED_SIZES = [1, 2, 700, 33, 512, 1, 513, 257, 9]  # on both sides of a tile and of a short query


def labelled(y, z, weights=None, sizes=None):
    """With `sizes`, weights are by query."""
    y, z = np.asarray(y, float), np.asarray(z, float).reshape(len(y), -1)
    weights = (
        np.ones(len(y if sizes is None else sizes)) if weights is None else np.asarray(weights)
    )
    if sizes is None:
        return Labelled(Shard.whole(len(y)), pad(y), pad(weights, np.float32), z)
    return Labelled(
        Shard.whole(len(y)),
        pad(y),
        pad(np.repeat(weights, sizes), np.float32),
        z,
        group_starts=np.cumsum([0, *sizes]).astype(np.int32),
        group_weights=weights.astype(np.float32),
    )


def start(backend, data):
    targets = Targets(backend, data, data.base_margin.shape[1])
    targets.start(np.zeros(targets.n_outputs))
    return targets


def gradients(new_backend, objective, data, round_number=0, **params):
    counters = np.zeros(1, abi.dtype("Counters"))
    counters["first_round"] = round_number
    with new_backend() as backend:
        targets = start(backend, data)
        gh = backend.upload(np.ones(targets.stride, abi.dtype("Pair")))
        steps = find_objective(objective).gradients(
            targets, with_defaults(params), gh, backend.upload(counters)
        )
        backend.record_steps(steps)(2)
        found = backend.download(gh).view(np.float32).reshape(-1, 2)
    assert not found[data.weights == 0].any()
    return found[: data.n_rows].T.astype(float)


def score(new_backend, metric, data, objective="binary:logistic", **params):
    objective = find_objective(objective)
    with new_backend() as backend:
        scorer = find_metrics([metric], objective, {})[0].scorer(
            start(backend, data), objective, with_defaults(params), backend.zeros(1, "Counters"), 1
        )
        backend.record_steps(scorer.steps)(2)
        return scorer.collect(1)[0]


def xgboost_score(metric, y, z, objective="binary:logitraw", params=(), **matrix):
    data, history = xgboost.DMatrix(np.zeros((len(y), 1)), y, base_margin=z, **matrix), {}
    params = {"objective": objective, "eta": 0, "eval_metric": metric, "nthread": 1, **dict(params)}
    xgboost.train(params, data, 1, evals=[(data, "x")], evals_result=history, verbose_eval=False)
    return history["x"][metric][0]


def queries(sizes, grades=2, seed=0):
    """Labels, margins with ties, query weights, and each query's slice."""
    rng = np.random.default_rng(seed)
    y = rng.integers(0, grades, sum(sizes)).astype(float)
    z = np.round(8 * rng.normal(y / grades)) / 8
    slices = [slice(*ends) for ends in pairwise(np.cumsum([0, *sizes]))]
    return y, z, rng.integers(1, 9, len(sizes)) / 4, slices


def survival(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.integers(1, 2 + n_rows // 3, n_rows) * rng.choice([-1, 1, 1], n_rows)
    return y, rng.normal(size=n_rows), rng.integers(0, 9, n_rows) / 4 + (np.arange(n_rows) == 0)


# ---- Gradients ----


@pytest.mark.parametrize("objective", RANKERS)
@pytest.mark.parametrize(
    ("top", "damped", "by_gap", "exp_gain"),
    [(32, True, True, True), (3, True, False, False), (9, False, True, True)],
)
def test_lambdas_are_derivatives_of_the_pairs_loss(
    new_backend, objective, top, damped, by_gap, exp_gain
):
    sizes = [1, 2, 19, 5, 4, 6]
    y, z, weights, slices = queries(sizes, 2 if objective == "rank:map" else 5)
    y[slices[3]], z[slices[4]] = 0, 0.5
    g, h = gradients(
        new_backend,
        objective,
        labelled(y, z, weights, sizes),
        lambdarank_num_pair_per_sample=top,
        lambdarank_normalization=damped,
        lambdarank_score_normalization=by_gap,
        ndcg_exp_gain=exp_gain,
    )
    for rows, weight in zip(slices, weights / weights.mean(), strict=True):
        pairs = reference.pair_weights(objective, y[rows], z[rows], top, exp_gain, by_gap)
        first, second = reference.derivatives(reference.pair_loss(pairs), z[rows])
        factor = weight * (reference.damping(pairs, z[rows]) if damped else 1)
        assert_close(g[rows], factor * first, rtol=1e-5, atol=1e-6)
        assert_close(h[rows], factor * second * 2, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("objective", RANKERS)
@pytest.mark.parametrize("spread", [1, 300])
def test_lambdas_of_a_long_query(new_backend, objective, spread):
    y, z, _, _ = queries([530])
    z *= spread
    found = gradients(new_backend, objective, labelled(y, z), lambdarank_num_pair_per_sample=2)
    pairs = reference.pair_weights(objective, y, z, 2)
    expected = reference.pair_gradient(pairs, z) * reference.damping(pairs, z)
    assert_close(found[0], expected, rtol=1e-6, atol=1e-10)
    assert (found[1][found[0] != 0] > 0).all()


@pytest.mark.parametrize("objective", RANKERS)
def test_random_pairs_average_to_all_pairs(new_backend, objective):
    y, z, _, _ = queries([9], 2 if objective == "rank:map" else 4, seed=1)
    params = {"lambdarank_pair_method": "mean", "lambdarank_num_pair_per_sample": 4000}
    g, h = gradients(new_backend, objective, labelled(y, z), **params)
    chance = 1 / (y[:, None] != y).sum(1)
    pairs = reference.pair_weights(objective, y, z)
    pairs = [(a, b, weight * (chance[a] + chance[b])) for a, b, weight in pairs]
    first, second = reference.derivatives(reference.pair_loss(pairs), z)
    assert_close(g, first, atol=0.05 * abs(first).max())
    assert_close(h, 2 * second, rtol=0.05)


def test_random_pairs_follow_the_seed_and_the_round(new_backend):
    data = labelled(*queries([50])[:2])
    draws = [
        gradients(new_backend, "rank:ndcg", data, at, lambdarank_pair_method="mean", random_state=s)
        for at, s in [(0, 0), (0, 0), (1, 0), (0, -1)]
    ]
    assert len({each.tobytes() for each in draws}) == 3


@pytest.mark.parametrize("n_rows", [1, 2, 40])
@pytest.mark.parametrize(("spread", "shift"), [(1, 0), (1, 44), (1, -5000), (2000, 0)])
def test_cox_gradients_are_derivatives_of_its_loss(new_backend, n_rows, spread, shift):
    y, z, weights = survival(n_rows)
    z = z * spread + shift
    g, h = gradients(new_backend, "survival:cox", labelled(y, z, weights))
    first, second = reference.derivatives(lambda z: reference.cox_loss(y, z, weights), z, 1e-2)
    assert_close(g, first, rtol=1e-4, atol=1e-4)
    assert_close(h, second, rtol=1e-4, atol=1e-4)
    assert (h[weights > 0] > 0).all()


def test_cox_gradients_of_many_rows(new_backend):
    y, z, weights = survival(2100)
    at_risk = (abs(y) >= abs(y)[:, None]) * weights * np.exp(z)
    events = weights * (y > 0)
    shares = at_risk[events > 0] / at_risk[events > 0].sum(1, keepdims=True)
    g, h = gradients(new_backend, "survival:cox", labelled(y, z, weights))
    assert_close(g, events[events > 0] @ shares - events, rtol=1e-6, atol=1e-12)
    assert_close(h, events[events > 0] @ (shares * (1 - shares)), rtol=1e-6, atol=1e-12)


# ---- Metrics ----


@pytest.mark.parametrize("spread", [1, 2000])
def test_cox_metric(new_backend, spread):
    y, z, weights = survival(700)
    found = score(new_backend, "cox-nloglik", labelled(y, z * spread, weights), "survival:cox")
    expected = reference.cox_loss(y, z * spread, weights) / weights[y > 0].sum()
    assert_close(found, expected, rtol=1e-11)


def test_cox_metric_matches_xgboost(new_backend):
    y, z, _ = survival(300)
    found = score(new_backend, "cox-nloglik", labelled(y, z), "survival:cox")
    assert_close(found, xgboost_score("cox-nloglik", y, z, "survival:cox"), rtol=1e-6)


@pytest.mark.parametrize(
    "metric",
    ["ndcg", "ndcg-", "ndcg@5", "ndcg@600-", "map", "map@3-", "map@1000", "pre", "pre@4"],
)
def test_ranking_metrics_match_xgboost(new_backend, metric):
    y, z, weights, slices = queries(MIXED_SIZES, 5 if "ndcg" in metric else 2)
    y[slices[-1]] = 0
    weights[[not y[rows].any() for rows in slices]] = 1  # XGBoost's NDCG doesn't weigh these
    found = score(new_backend, metric, labelled(y, z, weights, MIXED_SIZES))
    expected = xgboost_score(metric, y, z, "rank:pairwise", group=MIXED_SIZES, weight=weights)
    assert_close(found, expected, rtol=1e-7)


def test_linear_ndcg_matches_scikit_learn(new_backend):
    y, z = np.random.default_rng(0).random((2, 6, 50))
    data = labelled(y.ravel(), z.ravel(), np.arange(6), [50] * 6)
    found = score(new_backend, "ndcg", data, ndcg_exp_gain=False, lambdarank_pair_method="mean")
    assert_close(found, ndcg_score(y, z, sample_weight=np.arange(6)), rtol=1e-12)


@pytest.mark.parametrize("n_rows", [7, 512, 1100])
@pytest.mark.parametrize("step", [1e-12, 0.25, 1000])
def test_binary_areas(new_backend, n_rows, step):
    rng = np.random.default_rng(n_rows)
    y, weights = np.arange(n_rows) % 3 == 0, rng.integers(0, 9, n_rows) / 4
    z = np.round(rng.normal(y) / step) * step
    data = labelled(y, z, weights)
    expected = roc_auc_score(y, z, sample_weight=weights)
    assert_close(score(new_backend, "auc", data), expected, rtol=1e-12)
    kept = weights > 0
    expected = xgboost_score("aucpr", y[kept], z[kept], weight=weights[kept])
    assert_close(score(new_backend, "aucpr", data), expected, rtol=1e-6)


def test_a_soft_label_is_a_positive_and_a_negative_row(new_backend):
    y, z = np.random.default_rng(0).random((2, 100))
    expected = roc_auc_score([1] * 100 + [0] * 100, [*z, *z], sample_weight=[*y, *1 - y])
    assert_close(score(new_backend, "auc", labelled(y, z)), expected, rtol=1e-12)


def test_areas_of_classes_and_of_label_columns(new_backend):
    rng = np.random.default_rng(0)
    y, weights = rng.choice(3, 200, p=[0.6, 0.3, 0.1]), rng.integers(1, 9, 200) / 4
    columns = np.eye(3)[y]
    z = rng.normal(size=(20, 3))[rng.integers(0, 20, 200)] + columns
    expected = roc_auc_score(
        y, softmax(z, 1), sample_weight=weights, multi_class="ovr", average="weighted"
    )
    for labels in (y, columns):
        found = score(new_backend, "auc", labelled(labels, z, weights), "multi:softprob")
        assert_close(found, expected, rtol=1e-12)
    found = score(new_backend, "auc", labelled(columns, z, weights))
    assert_close(found, roc_auc_score(columns, z, sample_weight=weights), rtol=1e-12)
    found = score(new_backend, "aucpr", labelled(y, z, weights), "multi:softmax")
    expected = xgboost_score("aucpr", y, z, "multi:softprob", {"num_class": 3}, weight=weights)
    assert_close(found, expected, rtol=1e-6)


def test_a_class_without_rows_is_left_out_of_the_mean(new_backend):
    y, z = np.arange(40) % 2, np.random.default_rng(0).normal(size=(40, 3))
    expected = np.mean([roc_auc_score(y == k, softmax(z, 1)[:, k]) for k in (0, 1)])
    assert_close(score(new_backend, "auc", labelled(y, z), "multi:softprob"), expected, rtol=1e-12)


@pytest.mark.parametrize("grades", [2, 4])
def test_auc_within_queries_is_the_share_of_pairs_in_order(new_backend, grades):
    y, z, weights, slices = queries(MIXED_SIZES, grades)
    shares = np.array([reference.concordance(y[rows], z[rows]) for rows in slices], float)
    expected = np.average(shares[shares >= 0], weights=weights[shares >= 0])
    found = score(new_backend, "auc", labelled(y, z, weights, MIXED_SIZES))
    assert_close(found, expected, rtol=1e-12)


def test_aucpr_within_queries_matches_xgboost(new_backend):
    y, z, _, _ = queries(MIXED_SIZES)
    found = score(new_backend, "aucpr", labelled(y, z, None, MIXED_SIZES))
    assert_close(found, xgboost_score("aucpr", y, z, "rank:map", group=MIXED_SIZES), rtol=1e-6)


def test_auc_of_many_rows(new_backend):
    """Enough for three levels of totals in a scan."""
    y, z, _, _ = queries([33_000])
    assert_close(score(new_backend, "auc", labelled(y, z)), roc_auc_score(y, z), rtol=1e-12)


# ---- Everything at once ----


def every_result(new_backend, data):
    plain = replace(data, group_starts=None, group_weights=None)
    times = replace(plain, labels=pad((2 * data.y - 1) * (1 + np.abs(data.base_margin[:, 0]) // 1)))
    found = [
        gradients(new_backend, objective, data, lambdarank_pair_method=method)
        for objective, method in zip(RANKERS, ["topk", "topk", "mean"], strict=True)
    ]
    found.append(gradients(new_backend, "survival:cox", times))
    scores = [score(new_backend, name, data) for name in ("ndcg", "map", "pre", "auc", "aucpr")]
    scores += [score(new_backend, "auc", plain)]
    scores += [score(new_backend, "cox-nloglik", times, "survival:cox")]
    return np.array(found)[..., data.weights[: data.n_rows] > 0].tobytes(), scores


def test_rows_and_queries_without_weight_are_absent():
    y, z, weights, slices = queries(MIXED_SIZES)
    kept = np.random.default_rng(0).random(len(y)) < 0.9
    kept[slices[0]] = kept[slices[3]] = False
    sizes = np.array([kept[rows].sum() for rows in slices])
    without = labelled(y[kept], z[kept], weights[sizes > 0], list(sizes[sizes > 0]))
    masked = labelled(y, z, weights, MIXED_SIZES).only(kept)
    assert every_result(lambda: CpuBackend(2), masked) == every_result(
        lambda: CpuBackend(2), without
    )


def test_every_build_gives_the_same_bytes(new_backend):
    y, z, weights, _ = queries(MIXED_SIZES)
    data = labelled(y, z + np.random.default_rng(0).normal(size=len(y)), weights / 3, MIXED_SIZES)
    found = every_result(new_backend, data)
    for threads, build in enumerate(BUILDS[: BUILDS.index(widest_build()) + 1], 1):
        library = load_build(build)
        assert every_result(lambda n=threads, lib=library: CpuBackend(n, lib), data) == found
