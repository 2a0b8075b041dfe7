"""`gpuboost train`: its options. The work is in training/."""

from pathlib import Path
from typing import Annotated, Any

import typer

from gpuboost import auto
from gpuboost import params as parameters
from gpuboost.cli import destinations, options, reading
from gpuboost.training.rounds import ROUNDS

_ROUND_NAMES = ("n_estimators", "num_boost_round", "num_round")


def _option(panel: str, metavar: str | None, text: str, *names: str, **more: Any) -> Any:
    return typer.Option(*names, metavar=metavar, help=text, rich_help_panel=panel, **more)


@reading.with_options
def train(
    data: options.Data,
    output: Annotated[
        str, typer.Option("--output", "-o", metavar="FILE", help="Where to save the model.")
    ],
    target: Annotated[
        str | None,
        typer.Option(
            "--target", "-t", metavar="COLUMN", help="The column to predict. LIBSVM needs none."
        ),
    ] = None,
    task: Annotated[
        options.Task | None,
        typer.Option(
            "--task",
            metavar="TASK",
            help="classification, regression or ranking. By default, inferred.",
        ),
    ] = None,
    param: Annotated[
        list[str] | None,
        typer.Option(
            "--param", "-p", metavar="NAME=VALUE", help="A parameter, such as eta=0.1. Repeatable."
        ),
    ] = None,
    rounds: Annotated[
        str | None,
        typer.Option(
            "--rounds",
            "-n",
            metavar="N",
            help="Rounds of boosting. The default, auto, chooses them and all unset parameters.",
        ),
    ] = None,
    device: options.Device = None,
    report: Annotated[
        str | None, typer.Option(metavar="FILE", help="Also write what was found, as JSON.")
    ] = None,
    quiet: options.Quiet = False,
    ignore: Annotated[
        list[str] | None, _option("Columns", "COLUMNS", "Columns to leave out, such as IDs.")
    ] = None,
    weight: Annotated[str | None, _option("Columns", "COLUMN", "How much each row counts.")] = None,
    group: Annotated[
        str | None, _option("Columns", "COLUMN", "Each row's query, for ranking.")
    ] = None,
    drop_unlabelled: Annotated[
        bool, _option("Columns", None, "Leave out rows without a target.", "--drop-unlabelled")
    ] = False,
    valid: Annotated[
        str | None, _option("Scoring", "DATA", "A table to score on, in place of a holdout.")
    ] = None,
    holdout: Annotated[
        float | None,
        _option(
            "Scoring",
            "SHARE",
            "The share of rows to score on: 0.2 by default, or folds.",
        ),
    ] = None,
    early_stopping: Annotated[
        int | None,
        _option("Scoring", "N", "Stop after N rounds without a better score."),
    ] = None,
    checkpoints: Annotated[
        Path | None,
        _option("Checkpoints", "FOLDER", "Save the fit as it goes, and on Ctrl-C or SIGTERM."),
    ] = None,
    checkpoint_every: Annotated[
        int | None,
        _option("Checkpoints", "N", "Save every N rounds: by default a tenth of all.", min=1),
    ] = None,
    resume: Annotated[
        bool, _option("Checkpoints", None, "Go on from the last checkpoint, if any.", "--resume")
    ] = False,
    *,
    how: reading.Options,
) -> None:
    """Train a model on a table, and score it on rows that it has not seen."""
    if checkpoints is None and (resume or checkpoint_every):
        raise ValueError("--resume and --checkpoint-every need a folder. Pass --checkpoints.")
    if holdout is not None:
        parameters.check("--holdout", holdout, parameters.number(0, 1, "[)"))
        if valid:
            raise ValueError("Pass either --valid or --holdout, not both.")
    if output.lower().endswith(".onnx"):
        raise ValueError("train saves a .json model. Make ONNX from that with gpuboost export.")

    pairs = options.read_params(param or [])
    n_rounds = _take(pairs, "--rounds", rounds, _ROUND_NAMES, auto.ROUNDS)
    patience = _take(pairs, "--early-stopping", early_stopping, ["early_stopping_rounds"], ROUNDS)
    missing = _take(pairs, "missing", None, ["missing"], parameters.number(-parameters.LARGEST))
    class_weight = dict(pairs).get("class_weight")
    pairs = [pair for pair in pairs if pair[0] != "class_weight"]
    if patience and holdout == 0 and n_rounds not in (None, auto.AUTO):
        raise ValueError(
            "Early stopping needs a score, but --holdout is 0. Raise it, or use --valid."
        )
    params = parameters.parse([*pairs, ("device", device)]) | ({"verbosity": 0} if quiet else {})
    roles = {"target": target, "weight": weight, "group": group}

    from gpuboost.cli.training.run import Request, Run

    request = Request(
        data=data,
        valid=valid,
        how=how,
        roles={role: name for role, name in roles.items() if name is not None},
        ignore=ignore or [],
        drop_unlabelled=drop_unlabelled,
        task=task,
        params=params,
        n_rounds=None if n_rounds == auto.AUTO else n_rounds,
        patience=patience or None,
        missing=missing,
        class_weight=class_weight,
        holdout=holdout,
        checkpoints=checkpoints,
        checkpoint_every=checkpoint_every,
        resume=resume,
        output=destinations.path_of(output),
        report=None if report is None else destinations.path_of(report),
        quiet=quiet,
    )
    Run(request).carry_out()


def _take(
    pairs: list[tuple[str, Any]], option: str, given: Any, names: Any, values: parameters.Values
) -> Any:
    """An estimator's own parameter, from its option or from `pairs`, which loses it."""
    found = [(option, given), *(pair for pair in pairs if pair[0] in names)]
    pairs[:] = [pair for pair in pairs if pair[0] not in names]
    checked = {parameters.check(name, each, values) for name, each in found if each is not None}
    if len(checked) > 1:
        raise ValueError(f"{option} is set to both {' and '.join(sorted(map(str, checked)))}.")
    return next(iter(checked), None)
