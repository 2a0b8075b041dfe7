"""The `gpuboost` command. Each subcommand has a module of its own."""

import atexit
import gc

import typer

from gpuboost.cli import demo, doctor, export, predict, train
from gpuboost.cli.output import reporting_errors

app = typer.Typer(
    help="Gradient-boosted trees on CUDA kernels, with the same model on any device.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

for _command in (train.train, predict.predict, export.export, demo.demo, doctor.doctor):
    app.command()(reporting_errors(_command))

atexit.register(gc.freeze)  # a last search for garbage would take a tenth of a short command
