"""`gpuboost train`, from its options to a saved model."""

import hashlib
import json
import math
import time
import warnings
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import typer

from gpuboost import Booster, DMatrix, auto, devices, files
from gpuboost import params as parameters
from gpuboost.classification import Classified
from gpuboost.cli import destinations, options, reading
from gpuboost.cli.options import Task
from gpuboost.cli.output import harmless, listing
from gpuboost.cli.training import fitting, holdout, summary, tasks
from gpuboost.cli.training.examples import Examples
from gpuboost.inspection.words import counted
from gpuboost.training.plan import Plan, whole


@dataclass(frozen=True)
class Request:
    data: str
    valid: str | None
    how: reading.Options
    roles: dict[str, str]  # the columns that are the "target", the "weight" and the "group"
    ignore: list[str]
    drop_unlabelled: bool
    task: Task | None
    params: dict[str, Any]
    n_rounds: int | None  # None for auto
    patience: int | None
    missing: float | None
    class_weight: Any
    holdout: float | None
    checkpoints: Path | None
    checkpoint_every: int | None
    resume: bool
    output: str
    report: str | None
    quiet: bool


class Run:
    """The stages come in order. Each prints what it found, and adds that to the report."""

    def __init__(self, request: Request) -> None:
        """Checks all that can be checked without reading the rows."""
        self._started, self._request, self._params = time.perf_counter(), request, request.params
        self._report: dict[str, Any] = {}
        paths = [path for path in (request.data, request.valid) if path is not None]
        expected = [name for role, name in request.roles.items() if role == "target"]
        self._sources = [reading.open_source(path, request.how, expected) for path in paths]
        self._libsvm = [each for each in self._sources if isinstance(each, reading.Libsvm)]
        if 0 < len(self._libsvm) < len(paths):
            raise ValueError("Either both DATA and --valid must be LIBSVM files, or neither.")
        if not (expected or self._libsvm):
            raise typer.BadParameter("Name the column to predict.", param_hint="'--target'")
        outputs = [path for path in (request.output, request.report) if path is not None]
        self._checkpoints = None
        if request.checkpoints is not None:
            self._checkpoints = fitting.Checkpoints(
                request.checkpoints, request.checkpoint_every, request.resume
            )
        destinations.check(outputs, [path for each in self._sources for path in each.paths])
        self._console = destinations.console_beside(outputs, request.quiet)
        device = parameters.with_defaults(self._params)["device"]
        with self._console.status("Starting the device"), devices.open_backend(device) as backend:
            self._device = backend.device

    def carry_out(self) -> None:
        request, (classes, (data, *valid)) = self._request, self._prepare()
        if request.n_rounds is None:
            booster = self._fit_as_chosen(data, valid[0] if valid else None, classes)
        elif valid:
            booster = self._fitter().fit(
                "model", data, request.n_rounds, valid[0], request.patience
            )
            self._show_scores([(booster, valid[0])], data.num_row())
        else:
            n_rounds = self._try_on_holdout(data, classes, request.n_rounds)
            booster = self._fitter().fit("model", data, n_rounds)
        booster.set_attr(**request.how.for_the_model)
        self._save(booster, data.num_row())

    def _prepare(self) -> tuple[Any, list[DMatrix]]:
        """The classes and the matrices. What else was read is freed before the fit."""
        request = self._request
        with self._console.status("Reading"):
            examples = self._read_libsvm() if self._libsvm else self._read()
        choice = tasks.choose(examples[0], request.task, self._params.get("objective"))
        classes = tasks.settle(examples[0], choice.task, self._params)
        matrices = self._matrices(examples, classes)
        if self._checkpoints:
            own = [request.patience, request.holdout, request.missing, request.class_weight]
            own += [auto.AUTO] if request.n_rounds is None else []
            self._checkpoints.identify([each.fingerprint() for each in examples], self._params, own)
        self._show_data(examples[0], choice, matrices[0], classes)
        return classes, matrices

    def _read(self) -> list[Examples]:
        """The training rows, and then any for validation, with the same kinds of column."""
        request, (source, *others) = self._request, self._sources
        roles, ignored = request.roles, options.column_names(request.ignore, source)
        source.require(roles.values())
        if len({*roles.values()}) < len(roles):
            raise ValueError("--target, --weight and --group must name different columns.")
        left_out = {*ignored, *roles.values()}
        features = [name for name in source.names if name not in left_out]
        if not features:
            raise ValueError(f"{request.data} has no column left to learn from.")
        for other in others:
            other.require([*features, *(name for role, name in roles.items() if role != "weight")])
        table = source.read(dict.fromkeys([*features, *roles.values()]))
        self._n_read, found = len(table), [Examples(request.data, table, roles)]
        for other in others:  # which needs no weights
            kinds = reading.kinds_of_table(table)
            read = other.read({name: kinds[name] for name in kinds.keys() & other.names})
            own = {role: name for role, name in roles.items() if name in other.names}
            found.append(Examples(str(request.valid), read.select([*features, *own.values()]), own))
        return [each.complete(request.drop_unlabelled) for each in found]

    def _read_libsvm(self) -> list[Examples]:
        """Queries make it a ranking, unless the task or the objective says otherwise."""
        request, roles = self._request, {"target": "label"}
        if request.ignore or "weight" in request.roles:
            raise ValueError("--ignore and --weight don't apply to a LIBSVM file.")
        may_rank = self._params.get("objective", "rank:").startswith("rank:")
        if may_rank and request.task in (None, Task.RANKING) and "qid" in self._libsvm[0].names:
            roles["group"] = "qid"
        roles, found = roles | request.roles, list[Examples]()
        for path, source in zip([request.data, request.valid], self._libsvm, strict=False):
            source.require(roles.values())
            features, table = source.contents()
            found.append(
                Examples(str(path), table.select([*roles.values()]), roles, None, features)
            )
        self._n_read = len(found[0])
        return [each.complete(request.drop_unlabelled) for each in found]

    def _matrices(self, examples: list[Examples], classes: Any) -> list[DMatrix]:
        """As an estimator makes them. Labels are checked now, when an error can name their row."""
        parts, matrices = [each.arguments(classes) for each in examples], list[DMatrix]()
        if (class_weight := self._request.class_weight) is not None:
            with examples[0].naming_rows():
                tasks.weigh(class_weight, classes, parts)
        for each, part, name in zip(examples, parts, ["training", "validation"], strict=False):
            with each.naming_rows():
                matrix = Classified(**part, missing=self._request.missing)
                matrix.classes = classes
                Plan(self._params, checked := whole(matrix), {name: checked})
            matrices.append(matrix)
        return matrices

    def _fitter(self, chosen: dict[str, Any] | None = None) -> fitting.Fitter:
        params = (chosen or {}) | self._params
        return fitting.Fitter(params, self._checkpoints, lambda text: self._say(Resumed=text))

    def _fit_as_chosen(self, data: DMatrix, valid: DMatrix | None, classes: Any) -> Booster:
        """As an estimator does. Without `valid`, the scores are those of the best trial."""
        request, tried = self._request, (data, valid)
        if request.holdout:
            seed = self._params.get("random_state", 0)
            tried = holdout.split(data, classes is not None, request.holdout, 1, seed) or tried
        patience = request.patience if valid else None
        choice = auto.choose(auto.Task(self._params, *tried, patience=request.patience))
        self._say(Chosen=summary.choice_view(choice.params, data.feature_names))
        self._report["chosen"] = choice.params
        stopping = [] if patience or not valid else choice.stopping(fitting.VALIDATION)
        fitter = self._fitter(choice.params)
        n_rounds = choice.most_rounds if valid else choice.n_rounds
        booster = fitter.fit("model", data, n_rounds, valid, patience, stopping)
        choice.write_note(booster, fitter.log.get(fitting.VALIDATION, {}))
        if valid:
            self._show_scores([(booster, valid)], data.num_row())
        elif choice.trial is None:
            self._show_no_score()
        else:
            held = [(fold.bst, fold.dtest) for fold in choice.trial.folds]
            self._show_scores(held, tried[0].num_row() - (not tried[1]) * held[0][1].num_row())
        return booster

    def _try_on_holdout(self, data: DMatrix, classes: Any, n_rounds: int) -> int:
        """Scores a fit that leaves some rows out, and returns the rounds for the fit on all."""
        request, parts = self._request, None
        if request.holdout != 0:
            is_sampled = request.holdout is None and not request.patience
            parts = holdout.split(
                data,
                classes is not None,
                request.holdout or holdout.SHARE,
                holdout.sample_share(data.num_row()) if is_sampled else 1,
                self._params.get("random_state", 0),
            )
        if parts is None:
            self._show_no_score(is_needed=bool(request.patience))
            return n_rounds
        trial = self._fitter().fit("holdout", parts[0], n_rounds, parts[1], request.patience)
        self._show_scores([(trial, parts[1])], parts[0].num_row())
        return trial.num_boosted_rounds()

    def _show_no_score(self, is_needed: bool = False) -> None:
        request = self._request
        units = "queries" if "group" in request.roles else "rows"
        why = "--holdout is 0" if request.holdout == 0 else f"too few {units} can be held out"
        if is_needed:
            raise ValueError(f"Early stopping needs a score, but {why}. Pass --valid.")
        self._say(Score=f"none, as {why}")
        self._report["score"] = None

    def _say(self, **facts: str) -> None:
        self._console.print(summary.facts_view(facts))

    def _show_data(
        self, examples: Examples, choice: tasks.Choice, data: DMatrix, classes: Any
    ) -> None:
        source, n_dropped = self._sources[0], self._n_read - len(examples)
        with self._console.status("Reading"):
            columns, view = summary.describe_columns(source.names, examples)
        self._report |= {
            "task": choice.task,
            "target": examples.roles["target"],
            "classes": None if classes is None else classes.tolist(),
            "rows": len(examples),
            "dropped_rows": n_dropped,
            "columns": columns,
        }
        size = f"{counted(len(examples), 'row')}, {counted(data.num_col(), 'feature')}"
        dropped = [f"left out {counted(n_dropped, 'row')} without a target"] if n_dropped else []
        self._say(
            Data=f"{harmless(examples.path)}: {'; '.join([size, *source.notes, *dropped])}",
            Target=summary.target_view(examples.roles["target"], data.get_label(), classes),
            Task=f"{choice.task}, as {choice.reason}"
            + (f" (or pass --task {choice.other})" if choice.other else ""),
        )
        self._console.print("", view, "")
        if ids := summary.likely_ids(columns, len(examples)):
            warnings.warn(
                f"Every row has its own text in {listing(ids, 5)}. Leave IDs out with --ignore.",
                stacklevel=1,
            )

    def _show_scores(self, held: Sequence[tuple[Booster, DMatrix]], n_training: int) -> None:
        """Each model with the rows that it has not seen: one, or one for each fold."""
        path, n_rows = self._request.valid, sum(rows.num_row() for _, rows in held)
        scores, rows = holdout.mean_scores(held, self._params), counted(n_rows, "row")
        self._report["score"] = {
            "on": "validation" if path else "folds" if held[1:] else "holdout",
            "rows": n_rows,
            "training_rows": n_training,
            "metrics": {
                name: {who: score if math.isfinite(score) else None for who, score in both.items()}
                for name, both in scores.items()
            },
        }
        if path:
            where = f"on the {rows} of {harmless(path)}"
        elif held[1:]:
            where = f"on {rows} in {len(held)} folds, each after a trial fit on the others"
        else:
            where = f"on {rows} held out at random, after a trial fit on {n_training:,} others"
        if self._request.class_weight is not None:
            where += ", with the classes weighted as in training"
        elif "weight" in self._request.roles:
            where += ", with weights" if len(held[0][1].get_weight()) else ", without weights"
        if scores:
            self._say(Score=where)
            self._console.print("", summary.scores_view(scores), "")

    def _save(self, booster: Booster, n_rows: int) -> None:
        request, content = self._request, bytes(booster.save_raw())
        n_rounds, seconds = booster.num_boosted_rounds(), time.perf_counter() - self._started
        self._report |= {
            "params": booster.model.params,
            "rounds": n_rounds,
            "device": self._device,
            "seconds": round(seconds, 3),
            "model": request.output,
            "sha256": hashlib.sha256(content).hexdigest(),
        }
        outputs = {request.output: content}
        if request.report:
            outputs[request.report] = json.dumps(self._report, indent=1).encode() + b"\n"
        with ExitStack() as stack:  # neither replaces an old file unless both are written
            for path, each in outputs.items():
                file = stack.enter_context(files.replacing(path))
                file.write(each)
                file.flush()
        rounds = counted(n_rounds, "round")
        if request.patience and request.n_rounds is not None:
            rounds += f" (the best of up to {request.n_rounds:,})"
            if n_rounds == request.n_rounds:
                warnings.warn("The last round scored best. Try more --rounds.", stacklevel=1)
        self._say(
            Model=f"{harmless(request.output)}: {rounds} of {self._params['objective']} on "
            f"{'all ' if n_rows > 1 else ''}{counted(n_rows, 'row')}",
            Report=harmless(request.report or ""),
            Time=f"{seconds:.2f} s on {self._device}",
        )
