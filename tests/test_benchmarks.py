"""The benchmarks run, and compare like with like. Nothing here looks at a time."""

import json
from unittest import mock

import numpy as np
import pandas as pd
import pytest

from benchmarks import (
    accuracy,
    cases,
    features,
    fit,
    libraries,
    profile,
    scale,
    sparse,
    tables,
    tasks,
    uses,
)
from gpuboost.backend import abi


def test_fit_benchmark_reaches_the_loss_of_xgboost(tmp_path):
    pytest.importorskip("xgboost")
    out = tmp_path / "results.json"
    fit.main(["--quick", "--shape", "5000,8,3,3", "--peers", "xgboost", "--json", str(out)])
    losses = {each["library"]: each["test_loss"] for each in json.loads(out.read_text())}
    assert losses["gpuboost"] == pytest.approx(losses["xgboost"], rel=0.005)


def test_accuracy_benchmark_tells_the_tasks_apart_and_beats_a_constant(tmp_path, capsys):
    pytest.importorskip("xgboost")
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": (x := rng.random(64)), "kind": rng.choice(["a", "b"], 64)})
    targets = {
        "classes": {"target": np.where(x > 0.5, "high", "low")},
        "regression": {"target": x},
        "counts": {"target": rng.poisson(20 * x), "exposure": 1.0},
        "survival": {"target": np.exp(5 * x), "event": rng.random(64) < 0.8},
    }
    for name, columns in targets.items():
        frame.assign(**columns).to_csv(tmp_path / f"{name}.csv", index=False)
    out, libraries = tmp_path / "results.json", ["--libraries", "gpuboost", "xgboost"]
    with mock.patch.object(accuracy, "best_time", lambda call, _: (1.0, call())):
        accuracy.main([str(tmp_path), "--splits=1", *libraries, "--add=ids", f"--json={out}"])
    assert "geometric mean" in capsys.readouterr().out
    results = json.loads(out.read_text())
    assert len(results) == 4 * 3
    for each in results:
        _, test = tasks.read_task(tmp_path / f"{each['table']}.csv").split(0)
        constant = np.ones((16, 2)) if test.kind == "classes" else np.zeros(16)
        assert test.kind == each["table"] and each["loss"] < test.loss(constant)


def test_profile_lists_the_kernels_of_a_round(capsys):
    profile.main(["--shape", "500,8,3"])
    listed = set(capsys.readouterr().out.split()) & set(abi.kernels())
    assert {"compute_gradients", "build_histograms", "partition_rows", "add_forest"} <= listed


def test_a_peer_on_the_wrong_device_is_not_timed():
    fitted = pytest.importorskip("xgboost").XGBClassifier(n_estimators=1).fit([[0], [1]], [0, 1])
    with pytest.raises(RuntimeError, match="fell back from cuda to cpu"):
        libraries.require_device("xgboost", fitted, "cuda")


def test_every_feature_case_runs_and_scores_about_as_xgboost_does(tmp_path, monkeypatch):
    pytest.importorskip("xgboost")
    monkeypatch.setattr(features, "best_time", lambda call, _: (1.0, call()))
    monkeypatch.setattr(tables, "TEST_ROWS", 1000)
    out = tmp_path / "results.json"
    features.main(["--quick", "--shape", "3000,4,2", "--peers", "xgboost", "--json", str(out)])
    results = json.loads(out.read_text())
    assert results.keys() == cases.cases(4).keys()
    assert all(each.keys() == {"gpuboost", "xgboost"} for each in results.values())
    for name in ("exact", "lossguide, 31 leaves", "count:poisson", "survival:cox", "cv"):
        assert results[name]["gpuboost"][1] == pytest.approx(results[name]["xgboost"][1], rel=0.01)


def test_cluster_benchmark_runs(tmp_path):
    pytest.importorskip("xgboost")
    from benchmarks import clusters

    out, only = tmp_path / "results.json", ["--only", "predict, array, 10k", "classifier"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(clusters, "best_time", lambda call, _: (1.0, call()))
        clusters.main(
            [*only, "--scale", "0.01", "--rounds", "2", "--workers", "1", "--json", str(out)]
        )
    assert len(json.loads(out.read_text())) == 2


@pytest.mark.parametrize("group", uses.GROUPS)
def test_every_use_runs(group, tmp_path, monkeypatch):
    pytest.importorskip("xgboost")
    monkeypatch.setattr(uses, "best_time", lambda call, _: (1.0, call()))
    out = tmp_path / "results.json"
    uses.main([group, "--scale", "0.01", "--json", str(out)])
    assert list(json.loads(out.read_text())) == [name for name, _ in uses.cases(group)]


def test_the_scale_benchmark_runs(tmp_path, monkeypatch):
    pytest.importorskip("xgboost")
    monkeypatch.setattr(scale, "best_time", lambda call, _: (1.0, call()))
    monkeypatch.setattr(scale, "_apart", lambda function, *arguments: function(*arguments))
    out = tmp_path / "results.json"
    scale.main(["--scale", "0.0005", "--rounds", "5", "--json", str(out)])
    results = json.loads(out.read_text())
    assert {name.split(":")[0] for name in results} == scale.PARTS.keys()
    assert results["huge: DataIter, 8,500 x 128"]["error"] < 0.3


def test_the_sparse_benchmark_runs(capsys):
    pytest.importorskip("xgboost")
    assert all(sparse.make(name, 50)[0].nnz for name in sparse.SHAPES)
    sparse.main(["--scale", "0.002", "--rounds", "1", "--only", "one-hot"])
    row = capsys.readouterr().out.splitlines()[-1]
    assert row.startswith("| one-hot") and row.count(" / ") == 3 and "nan" not in row
