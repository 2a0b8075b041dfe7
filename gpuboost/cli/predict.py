"""`gpuboost predict`: streams a table through a model."""

import time
from collections.abc import Iterator
from typing import Annotated, Any

import typer

from gpuboost import Booster, classification, files
from gpuboost.cli import destinations, options, reading
from gpuboost.cli.inputs import open_inputs
from gpuboost.cli.output import harmless, listing, new_console
from gpuboost.inspection.words import counted


@reading.with_options
def predict(
    model: options.ModelFile,
    data: options.Data,
    output: Annotated[
        str,
        typer.Option(
            "--output",
            "-o",
            help="A .csv, .tsv (either may add .gz or .zst) or .parquet file. "
            "By default, CSV on standard output.",
            show_default=False,
        ),
    ] = "-",
    ids: Annotated[
        list[str] | None,
        typer.Option("--id", metavar="COLUMNS", help="Columns to copy to the output."),
    ] = None,
    ignore: options.Ignore = None,
    base_margin: options.BaseMargin = None,
    prefix: Annotated[str, typer.Option(help="Goes before the names of the new columns.")] = "",
    verbatim: Annotated[
        bool, typer.Option("--verbatim", help="Put no ' before text that a spreadsheet would run.")
    ] = False,
    device: options.Device = None,
    quiet: options.Quiet = False,
    *,
    how: reading.Options,
) -> None:
    """Predict every row of a table, in order."""
    import pyarrow as pa

    from gpuboost.cli import results, writing

    started, output = time.perf_counter(), destinations.path_of(output)
    writer = writing.Writer(output, verbatim)
    console = new_console(quiet=quiet or files.descriptor_of(output) == 1)  # then just the table
    booster = Booster({"device": device}, model_file=model)
    booster.model = trees = classification.giving_probabilities(booster.model)
    how = how.as_in_training(trees.attributes)
    source = reading.open_source(data, how, trees.feature_names or ids or [])
    destinations.check([output], [model, *source.paths])

    inputs = open_inputs(trees, source, ids, ignore, base_margin)
    header: list[str] = []

    def tables(status: Any) -> Iterator[pa.Table]:
        nonlocal header
        for features, start, copied in inputs.batches():
            new = results.columns_of(trees, booster.predict(features, base_margin=start))
            header = _header(inputs.copied, [prefix + name for name in new])
            yield pa.table([*copied, *new.values()], header)
            status.update(f"Predicted {inputs.n_read:,} rows")

    with console.status("Predicting") as status:
        writer.write(tables(status))
    console.print(
        f"Wrote {counted(inputs.n_read, 'row')} to {harmless(output)} in "
        f"{time.perf_counter() - started:.2f} s: {listing(header, 8)}",
        soft_wrap=True,
    )


def _header(copied: list[str], new: list[str]) -> list[str]:
    for name in sorted({*copied} & {*new}):
        raise ValueError(
            f"The output would have two columns named {name!r}. Pass a --prefix for the new ones."
        )
    return copied + new
