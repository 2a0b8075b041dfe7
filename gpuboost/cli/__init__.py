"""The `gpuboost` command. Each subcommand has a module of its own."""

import typer

from gpuboost.cli import demo, doctor
from gpuboost.cli.output import reporting_errors

app = typer.Typer(
    help="Gradient-boosted trees on CUDA kernels, with the same model on any device.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

for _command in (demo.demo, doctor.doctor):
    app.command()(reporting_errors(_command))
