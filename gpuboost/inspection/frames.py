"""All of a model's nodes as a data frame, with XGBoost's columns."""

from typing import Any

import numpy as np

from gpuboost import extras
from gpuboost.forest import Model
from gpuboost.inspection.nodes import Questions, all_trees
from gpuboost.inspection.words import feature_names


def trees_to_dataframe(model: Model) -> Any:
    pandas = extras.load("pandas", "pandas", "trees_to_dataframe")
    asked = Questions(forest := all_trees(model))
    nodes, is_split = forest.nodes, asked.is_split
    pairs = zip(asked.trees.tolist(), asked.numbers.tolist(), strict=True)
    ids = pandas.array([f"{tree}-{number}" for tree, number in pairs], "string")
    frame = pandas.DataFrame(
        {
            "Tree": pandas.array(asked.trees, "Int64"),
            "Target": pandas.array(model.tree_order[asked.trees] % model.n_outputs, "Int64"),
            "Node": pandas.array(asked.numbers, "Int64"),
            "ID": ids,
            "Feature": pandas.array([*feature_names(model), "Leaf"], "string").take(
                nodes["feature"]
            ),
            "Split": pandas.array(np.where(is_split, nodes["threshold"], np.nan), "Float64"),
            **{
                name: ids.take(np.where(is_split, child, -1), allow_fill=True)
                for name, child in (
                    ("Yes", asked.yes),
                    ("No", asked.no),
                    ("Missing", asked.missing),
                )
            },
            "Gain": pandas.array(np.where(is_split, nodes["gain"], nodes["value"]), "Float64"),
            "Cover": pandas.array(nodes["cover"], "Float64"),
            "Category": asked.categories,
        },
        copy=False,
    )
    return (
        frame if forest.numbers is None else frame.sort_values(["Tree", "Node"], ignore_index=True)
    )
