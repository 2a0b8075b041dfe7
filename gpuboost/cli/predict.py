"""`gpuboost predict`: streams a table through a model."""

import time
from collections.abc import Iterator
from dataclasses import replace
from typing import Annotated, Any

import numpy as np
import typer

from gpuboost import Booster, classification, files
from gpuboost.cli import destinations, options, reading
from gpuboost.cli.output import counted, harmless, listing, new_console
from gpuboost.forest import Model

_MOST_RESULTS = 2**23  # numbers at once, which matters with hundreds of classes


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
    ignore: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMNS", help="Columns to skip, if the model's have no names."),
    ] = None,
    base_margin: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMNS", help="Where the margins start: a column for each output."),
    ] = None,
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
    source = reading.Source(data, how, trees.feature_names or ids or [])
    destinations.check([output], [model, *source.paths])

    copied, skipped, margins = (
        options.column_names(each, source) for each in (ids, ignore, base_margin)
    )
    if trees.needs_base_margin and not margins:
        raise ValueError("The model was trained with a base margin. Name it with --base-margin.")
    if margins and len(margins) != trees.n_outputs:
        raise ValueError(
            f"--base-margin names {counted(len(margins), 'column')}, but the model has "
            f"{counted(trees.n_outputs, 'output')}. Name a column for each."
        )
    names = trees.feature_names or _by_position(trees, source, {*copied, *skipped, *margins})
    kinds = reading.kinds_of_model(replace(trees, feature_names=names))
    kinds |= {names[i]: reading.Kind.NUMBER for i in _features_that_read(trees, "codes")}
    wanted = [
        *kinds.items(),
        *((name, reading.Kind.NUMBER) for name in margins),
        *((name, reading.Kind.RAW) for name in copied),
    ]
    first_copied, n_rows, header = len(wanted) - len(copied), 0, []

    def tables(status: Any) -> Iterator[pa.Table]:
        nonlocal n_rows, header
        for batch in _in_pieces(source.batches(wanted), _MOST_RESULTS // trees.n_outputs):
            start = _base_margin(batch.select(range(len(names), first_copied)), n_rows)
            predicted = booster.predict(_features(trees, batch), base_margin=start)
            new = results.columns_of(trees, predicted)
            header = _header(copied, [prefix + name for name in new])
            yield pa.table([*batch.columns[first_copied:], *new.values()], header)
            n_rows += len(batch)
            status.update(f"Predicted {n_rows:,} rows")

    with console.status("Predicting") as status:
        writer.write(tables(status))
    console.print(
        f"Wrote {counted(n_rows, 'row')} to {harmless(output)} in "
        f"{time.perf_counter() - started:.2f} s: {listing(header, 8)}",
        soft_wrap=True,
    )


def _by_position(model: Model, source: "reading.Source", others: set[str]) -> list[str]:
    names = [name for name in source.names if name not in others]
    if len(names) != model.n_features:
        raise ValueError(
            f"The model has {counted(model.n_features, 'feature')} without names, which are taken "
            f"in order, but the table has {len(names):,}: {listing(names, 8)}. "
            "Name those that are not features with --id or --ignore."
        )
    return names


def _in_pieces(tables: Iterator[Any], most_rows: int) -> Iterator[Any]:
    for table in tables:
        for start in range(0, max(1, len(table)), most_rows):
            yield table.slice(start, most_rows)


def _features_that_read(model: Model, what: str) -> set[int]:
    return {each.feature for each in model.forest.encodings if each.reads == what}


def _base_margin(columns: Any, first_row: int) -> Any:
    if not columns.num_columns:
        return None
    margins = np.array([each.to_numpy() for each in columns.columns], np.float64).T
    for row, column in np.argwhere(~np.isfinite(margins))[:1]:
        raise ValueError(
            f"Every row needs a finite base margin, but {columns.column_names[column]!r} is "
            f"missing or infinite in row {first_row + row + 1:,}."
        )
    return margins


def _features(model: Model, batch: Any) -> Any:
    """They come first. XGBoost's models take numbers as categories only if they are marked so."""
    table = batch.select(range(model.n_features))
    for i in _features_that_read(model, "levels"):
        table = table.set_column(i, table.field(i).name, table[i].dictionary_encode())
    return table


def _header(copied: list[str], new: list[str]) -> list[str]:
    for name in sorted({*copied} & {*new}):
        raise ValueError(
            f"The output would have two columns named {name!r}. Pass a --prefix for the new ones."
        )
    return copied + new
