"""Drawing each picture and saving it as PNG, beside XGBoost's, scikit-learn's or shap's.

The peers draw as many features, but every row, as they do by default. `gpuboost explain` runs
beside a script that draws the same SHAP pictures of as many rows, from the very same trees.
"""

import io
from functools import partial

import numpy as np
import shap
import xgboost
from matplotlib import pyplot
from sklearn import tree

import gpuboost as gb
from benchmarks.commands import _python, _write

_SCRIPT = """
import matplotlib.pyplot as plt, pandas, shap, xgboost
model = xgboost.Booster(model_file="theirs.json")
X = pandas.read_csv("new.csv", usecols=model.feature_names)
X = X.sample(min(2000, len(X)))
found = shap.TreeExplainer(model)(X)
order, margins = abs(found.values).mean(axis=0).argsort(), found.values.sum(axis=1)
plots = [lambda: shap.plots.beeswarm(found, max_display=15, show=False)]
plots += [lambda i=i: shap.plots.scatter(found[:, i], show=False) for i in order[-6:].tolist()]
rows = margins.argmax(), margins.argmin()
plots += [lambda row=row: shap.plots.waterfall(found[row], show=False) for row in rows]
for i, plot in enumerate([*plots, lambda: xgboost.plot_importance(model, max_num_features=15)]):
    plot()
    plt.savefig(f"{i}.png")
    plt.close()
"""


def _saving(*plots):
    def save(plot):
        plot()
        pyplot.savefig(io.BytesIO(), format="png")
        pyplot.close()

    return [partial(save, plot) for plot in plots]


def _table(n_features):
    X = np.random.default_rng(0).normal(size=(2000, n_features))
    return X, np.sin(3 * X).sum(axis=1)


def _importance(n_features, scale, folder):
    data = gb.DMatrix(*_table(n_features))
    ours = gb.train({"eta": 0.03, "verbosity": 0}, data, max(2, int(300 * scale)))
    ours.to_xgboost(folder / "theirs.json")
    theirs = xgboost.Booster(model_file=folder / "theirs.json")
    return _saving(
        partial(gb.plot_importance, ours),
        partial(xgboost.plot_importance, theirs, max_num_features=30),
    )


def _tree(scale, folder):
    """XGBoost's needs Graphviz, so the peer is scikit-learn's."""
    X, y = _table(20)
    ours = gb.train({"max_depth": 4}, gb.DMatrix(X, y), 1)
    theirs = tree.DecisionTreeRegressor(max_depth=4).fit(X, y)
    return _saving(partial(gb.plot_tree, ours), partial(tree.plot_tree, theirs, filled=True))


def _explained(ours, theirs, n_rows, n_features, scale, folder):
    random = np.random.default_rng(0)
    X = random.normal(size=(max(20, int(n_rows * scale)), n_features))
    values = np.sin(X) * random.random(n_features) + 0.1 * random.normal(size=X.shape)
    names = [f"x{i}" for i in range(n_features)]
    explanation = shap.Explanation(values, np.zeros(len(X)), X, feature_names=names)
    return _saving(partial(ours, explanation), partial(theirs, explanation))


_summary = partial(
    _explained, gb.plot_summary, partial(shap.plots.beeswarm, max_display=15, show=False)
)
_dependence = partial(
    _explained,
    partial(gb.plot_dependence, feature=0),
    lambda explanation: shap.plots.scatter(explanation[:, 0], show=False),
)
_waterfall = partial(
    _explained,
    gb.plot_waterfall,
    lambda explanation: shap.plots.waterfall(explanation[0], max_display=11, show=False),
)


def _command(n_rows, scale, folder):
    """On numbers alone, since shap's plots take no categories."""
    _write(folder / "few.csv", max(500, int(20_000 * scale)))
    _write(folder / "new.csv", max(100, int(n_rows * scale)))
    train = "-m gpuboost train few.csv -t y --ignore id,c0,c1,c2,c3 --holdout 0 -n 100 -o ours.json"
    _python(folder, *train.split())()
    gb.Booster(model_file=folder / "ours.json").to_xgboost(folder / "theirs.json")
    ours = "-m gpuboost explain ours.json new.csv -o report.html"
    return _python(folder, *ours.split()), _python(folder, "-c", _SCRIPT)


CASES = [
    ("plot_importance, 300 trees, 30 features", partial(_importance, 30)),
    ("plot_tree, depth 4", _tree),
    ("plot_summary, 1k x 20", partial(_summary, 1000, 20)),
    ("plot_summary, 20k x 1,000", partial(_summary, 20_000, 1000)),
    ("plot_dependence, 1k rows", partial(_dependence, 1000, 2)),
    ("plot_dependence, 200k rows", partial(_dependence, 200_000, 2)),
    ("plot_waterfall, 20 features", partial(_waterfall, 1000, 20)),
    ("gpuboost explain, CSV of 500k x 16", partial(_command, 500_000)),
]
