"""What the page shows, and what it says about each picture."""

from collections.abc import Iterator, Sequence

import numpy as np

from gpuboost import Booster, classification, plots
from gpuboost.cli.report.page import notice, picture, pictures, tag
from gpuboost.cli.report.sampling import Rows
from gpuboost.forest import Model
from gpuboost.inspection.words import counted, output_names
from gpuboost.objectives import find_objective
from gpuboost.plots.explained import Explained, find_output
from gpuboost.plots.lettering import brief, number, output_text

_MOST_OUTPUTS = 3  # unless they are named

_REVEALS = (
    "This page reveals part of the data: the names of columns and categories, the values of the "
    "explained rows as dots, the main values of each row that is shown by itself, and some of the "
    "model's thresholds. Share it only with those who may see the table."
)
_SHAP = (
    "A row's SHAP values divide its margin among its features: added to the base value, they give "
    "that margin. They describe the model, and not causes in the world."
)
_GRID = "A darker cell means that the feature moves that output further, on average over the rows."
_SUMMARY = (
    "Each dot is a row. To the right of 0 the feature raised that row's margin, and to the left it "
    "lowered it. The features that move it most come first. Where orange dots lie to the right, "
    "high values raise the margin."
)
_DEPENDENCE = (
    "Each dot is a row, placed by the feature's value and by its SHAP value. The trend is what the "
    "model learned. Where rows of one value spread out, the effect depends on other features."
)
_WATERFALL = (
    "Read from the top: the margin starts at the base value, and each feature moves it up (orange) "
    "or down (blue). Rows count from 1."
)
_IMPORTANCE = (
    "A longer bar means that splits on the feature lowered the training loss more. This comes "
    "from the model alone, so it may differ from the order of the SHAP values."
)
_TREE = (
    "A row answers the questions from the top, and the leaf that it reaches is added to its "
    "margin. A dashed box stands for a deeper branch, and gives the mean of its leaves."
)


def find_outputs(model: Model, labels: Sequence[str]) -> list[int]:
    if labels and model.n_outputs == 1:
        raise ValueError("The model has one output, which the page shows, so leave out --class.")
    return list(dict.fromkeys(find_output(output_names(model), label) for label in labels))


def write(
    booster: Booster, n_rows: int, outputs: list[int], sample: Rows, chosen: Rows | None = None
) -> Iterator[str]:
    """`sample` is drawn from `n_rows`. Without `chosen`, its two extreme rows are shown."""
    model, explained = booster.model, Explained(sample.explanation)
    yield booster._repr_html_()
    rows = f"{explained.n_rows:,} rows drawn at random from the table's {n_rows:,}"
    rows = rows if explained.n_rows < n_rows else f"the table's {counted(n_rows, 'row')}"
    yield tag("p", f"The pictures of SHAP values explain {rows}. {_SHAP}")
    yield tag("p", _margin(model))
    yield notice(_REVEALS)

    if model.n_outputs > 1:
        yield tag("h2", "All outputs")
        yield tag("p", _GRID)
        yield picture(plots.plot_summary, sample.explanation)
    if not outputs:
        outputs = _commonest(model, sample)
        if len(outputs) < model.n_outputs:
            which = "commonest predictions" if _is_multiclass(model) else "first outputs"
            yield tag("p", f"The {len(outputs)} {which} follow. --class chooses others.")
    for output in outputs:
        yield from _one_output(model, explained, output, sample, chosen)

    yield tag("h2", "Inside the model")
    if total := sum((gains := booster.get_score(importance_type="total_gain")).values()):
        yield tag("p", _IMPORTANCE)
        shares = {name: 100 * gain / total for name, gain in gains.items()}
        look = {"xlabel": "Share of the total gain, %", "ylabel": None, "values_format": "{v:.1f}"}
        yield picture(plots.plot_importance, shares, max_num_features=15, **look)
    if len(model.forest):
        yield tag("h3", "The first tree")
        yield tag("p", _TREE)
        first = np.argmax(model.tree_order % model.n_outputs == outputs[0])
        yield picture(plots.plot_tree, booster, int(first))


def _one_output(
    model: Model, explained: Explained, output: int, sample: Rows, chosen: Rows | None
) -> Iterator[str]:
    label = explained.outputs[output] if model.n_outputs > 1 else None
    yield tag("h2", "What moves the margin" + (f" for {output_text(label)}" if label else ""))
    yield tag("p", _SUMMARY)
    yield picture(plots.plot_summary, sample.explanation, output=label)

    sizes = explained.sizes(slice(output, output + 1))[:, 0]
    most = min(6 if label is None else 2, np.count_nonzero(sizes))
    if features := np.argsort(-sizes, kind="stable")[:most].tolist():
        yield tag("h3", "The main features")
        yield tag("p", _DEPENDENCE)
        yield pictures(
            picture(plots.plot_dependence, sample.explanation, each, output=label)
            for each in features
        )

    margins = explained.margins()[:, output]
    rows = chosen or sample
    shown = range(len(rows.numbers)) if chosen else [int(margins.argmax()), int(margins.argmin())]
    yield tag("h3", "Single rows" if chosen else "The highest and the lowest margin")
    yield tag("p", _WATERFALL)
    for row in dict.fromkeys(shown):
        title = f"Row {rows.numbers[row]:,}: {_prediction(model, rows, row, output)}"
        yield picture(plots.plot_waterfall, rows.explanation, row, output=label, title=title)


def _commonest(model: Model, sample: Rows) -> list[int]:
    counts = np.zeros(model.n_outputs, np.intp)
    if _is_multiclass(model):
        counts = np.bincount(sample.predicted.argmax(axis=1), minlength=model.n_outputs)
    return [int(each) for each in np.argsort(-counts, kind="stable")[:_MOST_OUTPUTS]]


def _is_multiclass(model: Model) -> bool:
    return find_objective(model.params["objective"]).is_multiclass


def _subject(model: Model) -> str:
    """What a model of two classes gives the probability of."""
    if model.n_outputs > 1:
        return "each label"
    return f"class {brief(classification.classes_of(model)[-1], 30)}"


def _margin(model: Model) -> str:
    objective = model.params["objective"]
    if _is_multiclass(model):
        return "Each class has a margin, and the class with the highest is predicted."
    if objective == "binary:hinge":
        return f"A margin above 0 predicts {_subject(model)}."
    if objective in classification.BINARY:
        subject = _subject(model) if classification.is_classifier(model) else "the prediction"
        return f"The margin is the log-odds of {subject}: 0 means 50%, and 2 means 88%."
    return {
        "kExponential": "The margin is the natural logarithm of the prediction.",
        "kAscending": "The margins are the predicted quantiles, before they are put in order.",
    }.get(find_objective(objective).link, "The margin is the prediction.")


def _prediction(model: Model, rows: Rows, row: int, output: int) -> str:
    predicted = rows.predicted[row : row + 1]
    if not classification.is_classifier(model) or model.params["objective"] == "binary:hinge":
        return f"predicted {number(predicted.ravel()[output])}"
    p = classification.probabilities(model, predicted)[0, output if model.n_outputs > 1 else -1]
    share = "over 99.9%" if p > 0.999 else "under 0.1%" if p < 0.001 else f"{p:.1%}"
    subject = output_text(output_names(model)[output]) if model.n_outputs > 1 else _subject(model)
    return f"{share} for {subject}"
