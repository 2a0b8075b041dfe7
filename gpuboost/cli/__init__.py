"""The `gpuboost` command. Each subcommand has a module of its own."""

import atexit
import gc
import signal
import sys

import typer

from gpuboost.cli import demo, doctor, explain, export, predict, train
from gpuboost.cli.output import reporting_errors

app = typer.Typer(
    help="Gradient-boosted trees on CUDA kernels, with the same model on any device.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

_COMMANDS = train.train, predict.predict, explain.explain, export.export, demo.demo, doctor.doctor
for _command in _COMMANDS:
    app.command()(reporting_errors(_command))


class _WithoutPandas:
    """PyArrow imports pandas if it can, which would take a fifth of a short command."""

    def find_spec(self, name: str, *_: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError("The gpuboost command does not use pandas.", name=name)


def _hang_up(number: int, _: object) -> None:
    """A closed terminal counts as SIGTERM, which saves a checkpoint and removes drafts."""
    signal.signal(number, signal.SIG_IGN)  # the shell sends one too
    signal.raise_signal(signal.SIGTERM)


def main() -> None:
    """Runs the command in a process of its own."""
    sys.meta_path.insert(0, _WithoutPandas())
    gc.freeze()  # searching the modules for garbage, now and at the end, would take another sixth
    atexit.register(gc.freeze)
    if signal.getsignal(signal.SIGHUP) == signal.SIG_DFL:  # not under nohup
        signal.signal(signal.SIGHUP, _hang_up)
    app(prog_name="gpuboost")
