"""Model files and pickles."""

import copy
import errno
import json
import os
import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gpuboost as gb
from tests.models import assert_same_model, fit
from tests.reference.compare import assert_close, assert_equal
from tests.reference.problems import OBJECTIVES, Problem

DATA = Path(__file__).parent / "data"


@pytest.fixture
def booster():
    p = Problem()
    return fit(p.X, p.y)


@pytest.mark.parametrize("objective", [*OBJECTIVES, "multi:softmax"])
@pytest.mark.parametrize("rounds", [0, 4])
def test_round_trips(objective, rounds, tmp_path):
    p, names = Problem(objective, missing=0.2), ["a b", "[<,", "größe", "7"]
    booster = fit(p.X, p.y, p.params | {"eta": 0.1}, rounds, feature_names=names)
    booster.save_model(tmp_path / "model.json")
    for again in (
        gb.Booster(model_file=tmp_path / "model.json"),
        gb.Booster(model_file=booster.save_raw()),
        pickle.loads(pickle.dumps(booster)),
        copy.deepcopy(booster),
    ):
        assert again.save_raw() == booster.save_raw()
        assert again.feature_names == names
        assert_equal(again.predict(p.X), booster.predict(p.X))


def test_a_model_holds_no_device_or_thread_count(booster):
    p = Problem()
    other = fit(p.X, p.y, {"device": "cpu", "nthread": 1, "verbosity": 0})
    assert_same_model(other, booster)
    assert pickle.dumps(other) == pickle.dumps(booster)


def test_a_version_1_file_still_opens_and_predicts_the_same():
    """Users hold files like this one, so neither it nor its predictions may be made anew."""
    stored = json.loads((DATA / "model_v1_predictions.json").read_text())
    X, model = np.array(stored["X"], np.float64), gb.GPUBoostClassifier()
    model.load_model(DATA / "model_v1.json")
    assert_equal(model.predict(X, output_margin=True), stored["margins"])
    assert_close(model.predict_proba(X), stored["probabilities"], rtol=1e-13)
    assert model.predict(X).tolist() == stored["labels"]

    old = model.get_booster()
    assert old.model.params["max_depth"] == 3 and old.model.params["subsample"] == 1
    again = gb.Booster(model_file=old.save_raw())
    assert_equal(again.predict(X, output_margin=True), stored["margins"])
    assert (
        gb.train({}, gb.DMatrix(X, np.arange(len(X)) % 3), 1, xgb_model=old).num_boosted_rounds()
        == 3
    )


def test_a_version_2_file_still_opens_and_predicts_the_same():
    """As above. It has string categories in sets, and numeric ones with statistics."""
    stored = json.loads((DATA / "model_v2_predictions.json").read_text())
    booster = gb.Booster(model_file=DATA / "model_v2.json")
    assert_equal(booster.predict(pd.DataFrame(stored["X"]), output_margin=True), stored["margins"])
    assert booster.model.attributes == {"note": "kept"}
    assert booster.model.categorical == [0, 2, 3]


def test_a_version_3_file_still_opens_and_predicts_the_same():
    """As above. It continues a model of XGBoost's, and has times, named categories and codes."""
    stored = json.loads((DATA / "model_v3_predictions.json").read_text())
    booster = gb.Booster(model_file=DATA / "model_v3.json")
    X = pd.DataFrame(stored["X"]).astype({"floor": "category", "day": "M8[s]", "stay": "m8[s]"})
    assert_equal(booster.predict(X, output_margin=True), stored["margins"])
    assert_equal(booster.predict(X, pred_leaf=True), stored["leaves"])
    assert booster.model.absent_is_missing and booster.model.crowded == {2}
    assert booster.model.times == {4: "datetime", 5: "duration"}


def test_a_version_4_file_still_opens_and_predicts_the_same():
    """As above. Its parameters were chosen by "auto"."""
    stored = json.loads((DATA / "model_v4_predictions.json").read_text())
    (model := gb.GPUBoostRegressor()).load_model(DATA / "model_v4.json")
    assert_equal(model.predict(np.array(stored["X"])), stored["margins"])
    assert (model.chosen_params_, model.validation_score_) == (stored["chosen"], stored["score"])


@pytest.mark.parametrize("name", ["xgboost_1.3.json", "xgboost_1.7.ubj"])
def test_files_from_old_versions_of_xgboost(name):
    """One lacks num_parallel_tree. The other has categories, and -999 for missing values."""
    stored = json.loads((DATA / f"{Path(name).stem}_predictions.json").read_text())
    model = gb.GPUBoostClassifier()
    model.load_model(DATA / name)
    assert_close(
        model.predict_proba(np.array(stored["X"], float)), stored["probabilities"], atol=1e-6
    )


def test_what_training_knew_is_saved_and_not_sliced(booster):
    state = {"scores": [0.5, 0.25]}
    booster.model = replace(
        booster.model,
        attributes={"z": "größe", "best_score": "0.25"},
        needs_base_margin=True,
        training_state=state,
    )
    model = gb.Booster(model_file=booster.save_raw()).model
    assert model.attributes == booster.model.attributes
    assert model.needs_base_margin and model.training_state == state
    part = model.rounds(slice(1, 3))
    assert (part.n_rounds, part.attributes, part.training_state) == (2, {"z": "größe"}, None)


@pytest.mark.parametrize("failure", [OSError(errno.ENOSPC, "No space left"), KeyboardInterrupt()])
def test_a_failed_save_leaves_the_old_file_and_no_litter(booster, tmp_path, monkeypatch, failure):
    def fail(_):
        raise failure

    path = tmp_path / "model.json"
    path.write_text("old")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(type(failure)):
        booster.save_model(path)
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


def test_a_reader_of_the_old_file_is_not_disturbed(booster, tmp_path):
    path = tmp_path / "model.json"
    path.write_text("old")
    with path.open() as reader:
        booster.save_model(path)
        assert reader.read() == "old"
    assert path.read_bytes() == booster.save_raw()


def test_saving_keeps_links_and_permissions(booster, tmp_path):
    target, link = tmp_path / "model.json", tmp_path / "latest.json"
    target.touch(0o600)
    link.symlink_to(target)
    booster.save_model(link)
    assert link.is_symlink() and target.read_bytes() == booster.save_raw()
    assert target.stat().st_mode & 0o777 == 0o600


def test_a_missing_folder_is_named(booster, tmp_path):
    with pytest.raises(FileNotFoundError, match=r"nowhere/model\.json"):
        booster.save_model(tmp_path / "nowhere" / "model.json")


def test_loading_replaces_the_model_or_changes_nothing(booster):
    p = Problem()
    before, other = booster.predict(p.X), fit(p.X, -p.y)
    with pytest.raises(ValueError, match="cannot be loaded"):
        booster.load_model(b"{")
    assert_equal(booster.predict(p.X), before)
    booster.load_model(other.save_raw())
    assert_equal(booster.predict(p.X), other.predict(p.X))


def test_classes_beyond_int64_keep_their_values():
    y = np.array([1, 2**64 - 1], np.uint64)
    saved, loaded = gb.GPUBoostClassifier().fit([[0], [1]], y), gb.GPUBoostClassifier()
    loaded.load_model(saved.get_booster().save_raw())
    assert loaded.classes_.tolist() == y.tolist()
