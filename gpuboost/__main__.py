"""`python -m gpuboost` is the `gpuboost` command."""

from gpuboost.cli import app

app(prog_name="gpuboost")
