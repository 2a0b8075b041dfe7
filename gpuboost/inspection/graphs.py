"""One tree for Graphviz to draw."""

from collections.abc import Mapping
from typing import Any

from gpuboost import extras
from gpuboost.inspection.dumps import as_dot
from gpuboost.inspection.methods import booster_of
from gpuboost.inspection.nodes import one_tree
from gpuboost.params import foreign


def to_graphviz(
    booster: Any,
    *,
    fmap: str = "",
    tree_idx: int = 0,
    with_stats: bool = False,
    yes_color: str | None = None,
    no_color: str | None = None,
    condition_node_params: Mapping[str, Any] | None = None,
    leaf_node_params: Mapping[str, Any] | None = None,
    num_trees: int | None = None,
    **graph_attributes: Any,
) -> Any:
    """A `graphviz.Source` of a Booster's or an estimator's tree. This needs the package `graphviz`.

    `num_trees` is XGBoost's older name for `tree_idx`. Further arguments, such as `rankdir="LR"`,
    are attributes of the graph.
    """
    graphviz = extras.load("graphviz", "graphviz", "to_graphviz")
    foreign.refuse("fmap", fmap or None)
    model = booster_of(booster, "to_graphviz").model
    (source,) = as_dot(
        model,
        one_tree(model, tree_idx if num_trees is None else num_trees),
        with_stats,
        graph={name: value for name, value in graph_attributes.items() if value is not None},
        split=condition_node_params or {},
        leaf=leaf_node_params or {},
        yes={"color": yes_color} if yes_color else {},
        no={"color": no_color} if no_color else {},
    )
    return graphviz.Source(source)
