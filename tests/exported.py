"""Runs exported models in XGBoost and ONNX Runtime, fed as docs/exporting.md says."""

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import xgboost


def in_xgboost(booster, folder, **options):
    booster.to_xgboost(folder / "exported.json", **options)
    return xgboost.Booster({"nthread": 1}, model_file=folder / "exported.json")


def for_xgboost(theirs, X, **options):
    """A frame's categories become those that the model knows, so that the others are missing."""
    if isinstance(X, pd.DataFrame) and "c" in theirs.feature_types:
        X = X.copy()
        for name, known in theirs.get_categories(export_to_arrow=True).to_arrow():
            if known is not None:
                X[name] = X[name].astype("category").cat.set_categories(known.to_pylist())
    return xgboost.DMatrix(X, enable_categorical=True, nthread=1, **options)


def in_onnx(booster, folder):
    booster.to_onnx(folder / "exported.onnx")
    onnx.checker.check_model(folder / "exported.onnx", full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(folder / "exported.onnx", options)


def run_onnx(session, X, **more):
    missing = session.get_modelmeta().custom_metadata_map["missing_string"]
    feed = {}
    for each in session.get_inputs():
        if each.name in more:
            feed[each.name] = more[each.name]
        elif each.name == "X":
            feed["X"] = np.asarray(X, float)
        elif each.type == "tensor(string)":
            feed[each.name] = X[[each.name]].astype(object).fillna(missing).to_numpy()
        else:
            feed[each.name] = X[[each.name]].to_numpy(float)
    return session.run(None, feed)
