"""The objectives that gpuboost shares with XGBoost, and where its files keep their parameters."""

# A block beside the objective's name, and the parameters in it. Both libraries name them alike.
Block = tuple[str, tuple[str, ...]]

_WEIGHTED = ("reg_loss_param", ("scale_pos_weight",))
_CLASSES = ("softmax_multiclass_param", ("num_class",))
_RANKING = (
    "lambdarank_param",
    (
        "lambdarank_normalization",
        "lambdarank_num_pair_per_sample",
        "lambdarank_pair_method",
        "lambdarank_score_normalization",
        "ndcg_exp_gain",
    ),
)

UNSET_PAIRS = "4294967295"  # how a file says that lambdarank_num_pair_per_sample is unset

BLOCKS: dict[str, Block | None] = {
    "reg:squarederror": _WEIGHTED,
    "reg:squaredlogerror": None,
    "reg:pseudohubererror": ("pseudo_huber_param", ("huber_slope",)),
    "reg:absoluteerror": None,
    "reg:quantileerror": ("quantile_loss_param", ("quantile_alpha",)),
    "count:poisson": ("poisson_regression_param", ("max_delta_step",)),
    "reg:gamma": _WEIGHTED,
    "reg:tweedie": ("tweedie_regression_param", ("tweedie_variance_power",)),
    "reg:logistic": _WEIGHTED,
    "binary:logistic": _WEIGHTED,
    "binary:logitraw": _WEIGHTED,
    "binary:hinge": None,
    "multi:softprob": _CLASSES,
    "multi:softmax": _CLASSES,
    "survival:aft": ("aft_loss_param", ("aft_loss_distribution", "aft_loss_distribution_scale")),
    "survival:cox": None,
    "rank:ndcg": _RANKING,
    "rank:map": _RANKING,
    "rank:pairwise": _RANKING,
}
