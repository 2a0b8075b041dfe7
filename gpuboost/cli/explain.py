"""`gpuboost explain`: one page of pictures on what a model does with a table."""

import os
import time
from typing import Annotated

import typer

from gpuboost import Booster, files
from gpuboost.cli import destinations, options, reading
from gpuboost.cli.inputs import open_inputs
from gpuboost.cli.output import harmless
from gpuboost.inspection.words import counted

_USUAL_ROWS = 2000
_USUAL_VALUES = 2**24  # SHAP values, which thousands of features or many classes would exceed


@reading.with_options
def explain(
    model: options.ModelFile,
    data: options.Data,
    output: Annotated[str, typer.Option("--output", "-o", help="The HTML file to write.")],
    sample: Annotated[
        int | None,
        typer.Option(metavar="ROWS", min=1, help="How many to draw at random. By default 2,000."),
    ] = None,
    rows: Annotated[
        list[int] | None,
        typer.Option("--row", metavar="N", min=1, help="A row to show, from 1. Repeatable."),
    ] = None,
    classes: Annotated[
        list[str] | None,
        typer.Option("--class", metavar="LABEL", help="A class or output to show. Repeatable."),
    ] = None,
    ignore: options.Ignore = None,
    base_margin: options.BaseMargin = None,
    device: options.Device = None,
    quiet: options.Quiet = False,
    *,
    how: reading.Options,
) -> None:
    """Write a page of pictures on what a model learned, and why it predicts as it does."""
    from gpuboost.cli.report import page, sampling, sections

    started, output = time.perf_counter(), destinations.path_of(output)
    console = destinations.console_beside([output], quiet)
    booster = Booster({"device": device}, model_file=model)
    trees = booster.model
    source = reading.open_source(
        data, how.as_in_training(trees.attributes), trees.feature_names or []
    )
    destinations.check([output], [model, *source.paths])
    outputs = sections.find_outputs(trees, classes or [])
    inputs = open_inputs(trees, source, None, ignore, base_margin)

    width = trees.n_features * trees.n_outputs
    size = sample or max(1, min(_USUAL_ROWS, _USUAL_VALUES // width))
    with console.status("Reading") as status:
        drawn, chosen, n_filled = sampling.draw(inputs, size, rows or [])
        status.update("Explaining")
        explained = [sampling.explain(booster, each) for each in (drawn, chosen) if each]
        status.update("Drawing")
        title = f"{os.path.basename(model)} on {os.path.basename(data)}"
        parts = sections.write(booster, n_filled, outputs, *explained)
        files.write_atomically(output, page.whole(title, parts))
    if n_empty := inputs.n_read - n_filled:
        console.print(f"Left out {counted(n_empty, 'row')} in which every feature is missing.")
    console.print(
        f"Wrote {harmless(output)} in {time.perf_counter() - started:.2f} s, from "
        f"{len(explained[0].numbers):,} of {counted(n_filled, 'row')}. "
        "The page shows values from the table.",
        soft_wrap=True,
    )
