"""The one table of parameters: names, aliases, defaults, ranges and descriptions."""

from dataclasses import dataclass
from typing import Any

from gpuboost.params.values import (
    CLASS_LIMIT,
    DEPTH_LIMIT,
    Values,
    by_feature,
    choice,
    feature_groups,
    flag,
    n_bytes,
    number,
    one_or_more,
    real,
    text,
    whole,
)

_AMOUNT = number(0)
_POSITIVE = number(0, ends="(]")
_FRACTION = number(0, 1, "(]")
_FLAG = Values("true or false", flag)
_OBJECTIVE = Values(
    "an objective's name", lambda value: text(value).replace("reg:linear", "reg:squarederror")
)
_DEVICE = Values(
    '"auto", "cpu", "cuda" or "cuda:N"',
    lambda value: text(value, r"auto|cpu|(cuda|gpu)(:[0-9]+)?").replace("gpu", "cuda"),
)


@dataclass(frozen=True)
class Parameter:
    name: str
    aliases: tuple[str, ...]
    default: Any
    values: Values
    description: str
    in_model: bool = True  # False for those that only say how or where to run


# fmt: off
TREES = (
    Parameter("learning_rate", ("eta",), 0.3, _AMOUNT,
              "Multiplies every leaf."),
    Parameter("max_depth", (), 6, whole(0, DEPTH_LIMIT),
              f"The most splits between a root and a leaf. 0 stands for {DEPTH_LIMIT}."),
    Parameter("max_leaves", (), 0, whole(0, 2**31 - 1),
              "The most leaves in a tree. 0 sets no limit."),
    Parameter("grow_policy", (), "depthwise", choice("depthwise", "lossguide"),
              "Which splits `max_leaves` keeps: the shallowest, or those with the highest gain."),
    Parameter("min_child_weight", (), 1.0, _AMOUNT,
              "The least sum of h that a leaf may have."),
    Parameter("reg_lambda", ("lambda",), 1.0, _AMOUNT,
              "L2 penalty on leaf weights."),
    Parameter("reg_alpha", ("alpha",), 0.0, _AMOUNT,
              "L1 penalty on leaf weights."),
    Parameter("gamma", ("min_split_loss",), 0.0, _AMOUNT,
              "The least gain that a split must bring."),
    Parameter("max_delta_step", (), 0.0, _AMOUNT,
              "The largest size of a leaf, before `learning_rate`. 0 sets no limit."),
    Parameter("tree_method", (), "hist", choice("hist", "auto", "approx", "local", "exact"),
              "How candidate splits are found."),
    Parameter("max_bin", (), 256, whole(3, 65_536),
              "The most bins or buckets for a feature, counting the one for missing values."),
    Parameter("max_cat_to_onehot", (), 4, whole(1, 2**31 - 1),
              "A feature with fewer categories splits off one at a time."),
    Parameter("max_cat_threshold", (), 64, whole(1, 2**31 - 1),
              "The most categories on the smaller side of a split."),
    Parameter("monotone_constraints", (), None,
              Values("-1, 0 or 1 for each feature, as a list or a dict",
                     by_feature(whole(-1, 1).read)),
              "Predictions never fall (1) or never rise (-1) as the feature rises."),
    Parameter("interaction_constraints", (), None,
              Values("lists of features' names or positions", feature_groups),
              "Features share a path from root to leaf only if one list holds them all."),
    Parameter("num_parallel_tree", (), 1, whole(1, 10_000),
              "Trees for each output in a round. They are averaged, as in a random forest."),
    Parameter("subsample", (), 1.0, _FRACTION,
              "The expected share of the rows that each tree sees."),
    Parameter("sampling_method", (), "uniform", choice("uniform", "gradient_based"),
              "Whether `subsample` draws all rows alike, or favours large gradients."),
    Parameter("colsample_bytree", (), 1.0, _FRACTION,
              "The share of the features that each tree may use."),
    Parameter("colsample_bylevel", (), 1.0, _FRACTION,
              "The share of a tree's features that each level may use."),
    Parameter("colsample_bynode", (), 1.0, _FRACTION,
              "The share of a level's features that each node may use."),
    Parameter("random_state", ("seed",), 0, whole(-(2**63), 2**63 - 1),
              "Decides every random draw."),
    Parameter("booster", (), "gbtree", choice("gbtree"),
              "The kind of model."),
    Parameter("multi_strategy", (), "one_output_per_tree", choice("one_output_per_tree"),
              "Each output has its own trees."),
)

_AGAINST_NOISE = (
    Parameter("reg_rows", (), 0.0, _AMOUNT,
              "Adds this many rows' worth of each tree's mean h to `reg_lambda`."),
    Parameter("noise_penalty", (), 0.0, _AMOUNT,
              "Takes this many times what chance would give off each split's gain."),
    Parameter("split_jitter", (), 0.0, number(0, 1),
              "How strongly each node favours the splits near a random quantile of each feature."),
    Parameter("feature_trust", (), None,
              Values("a number from 0.01 to 1 for each feature, as a list or a dict",
                     by_feature(number(0.01, 1).read)),
              "The share of each feature's gain that is believed when splits compete."),
)

_LOSSES = (
    Parameter("objective", (), "reg:squarederror", _OBJECTIVE,
              "The loss to minimise."),
    Parameter("num_class", (), None, whole(1, CLASS_LIMIT),
              "The number of classes for softmax. By default, the largest label plus one."),
    Parameter("num_target", (), None, whole(1, CLASS_LIMIT),
              "The number of columns of labels. It is only checked against them.", in_model=False),
    Parameter("eval_metric", (), None, Values("a metric's name, or a list", one_or_more(text)),
              "What evaluation sets report. By default, the objective's own metric."),
    Parameter("disable_default_eval_metric", (), False, _FLAG,
              "Leaves out the objective's own metric."),
    Parameter("base_score", (), None,
              Values("a number, or one for each output", one_or_more(real)),
              "The prediction before any tree; margins for softmax. By default, a best fit."),
    Parameter("scale_pos_weight", (), 1.0, _AMOUNT,
              "Multiplies the weight of positive rows in binary losses."),
    Parameter("huber_slope", (), 1.0, _POSITIVE,
              "The residual at which the pseudo-Huber loss turns from square to straight."),
    Parameter("quantile_alpha", (), None,
              Values("a number between 0 and 1, or a list", one_or_more(number(0, 1, "()").read)),
              "The quantiles that `reg:quantileerror` predicts."),
    Parameter("tweedie_variance_power", (), 1.5, number(1, 2, "[)"),
              "From 1, which is Poisson, towards 2, which is gamma."),
    Parameter("aft_loss_distribution", (), "normal", choice("normal", "logistic", "extreme"),
              "The noise in the log of the survival time."),
    Parameter("aft_loss_distribution_scale", (), 1.0, _POSITIVE,
              "The size of that noise."),
    Parameter("lambdarank_pair_method", (), "topk", choice("topk", "mean"),
              "Pairs each of a query's top rows with all below, or each row with random others."),
    Parameter("lambdarank_num_pair_per_sample", (), None, whole(1, 2**31 - 1),
              'How many top rows (by default 32), or with "mean" how many others (1).'),
    Parameter("lambdarank_normalization", (), True, _FLAG,
              "Damps the gradients of queries with many pairs."),
    Parameter("lambdarank_score_normalization", (), True, _FLAG,
              "Divides a pair's weight by the gap between its margins."),
    Parameter("ndcg_exp_gain", (), True, _FLAG,
              "NDCG's gain is 2^label - 1, or if false the label."),
)

_RUNNING = (
    Parameter("device", (), "auto", _DEVICE,
              "Where to run.", in_model=False),
    Parameter("n_jobs", ("nthread",), 0, whole(-(2**16), 2**16),
              "The most CPU threads. 0 or -1 means all, and -2 all but one.", in_model=False),
    Parameter("memory_limit", (), None, Values('bytes, or text such as "8GB"', n_bytes),
              "The most device memory for a fit. By default, what a GPU has free.", in_model=False),
    Parameter("verbosity", (), 1, whole(0, 3),
              "0 hides the progress bar.", in_model=False),
    Parameter("validate_parameters", (), True, _FLAG,
              "Accepted as in XGBoost. Parameters are always checked.", in_model=False),
)
# fmt: on

PARAMETERS = (*_LOSSES, *TREES, *_AGAINST_NOISE, *_RUNNING)
BY_NAME = {name: each for each in PARAMETERS for name in (each.name, *each.aliases)}
IN_MODEL = tuple(each.name for each in PARAMETERS if each.in_model)
