"""The benchmarks run, and compare like with like. Nothing here looks at a time."""

import json

import pytest

from benchmarks import cases, features, fit, libraries, profile, scale, sparse, tables, uses
from gpuboost.backend import abi


def test_fit_benchmark_reaches_the_loss_of_xgboost(tmp_path):
    pytest.importorskip("xgboost")
    out = tmp_path / "results.json"
    fit.main(["--quick", "--shape", "5000,8,3,3", "--peers", "xgboost", "--json", str(out)])
    losses = {each["library"]: each["test_loss"] for each in json.loads(out.read_text())}
    assert losses["gpuboost"] == pytest.approx(losses["xgboost"], rel=0.005)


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
