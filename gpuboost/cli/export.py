"""`gpuboost export`: writes a model in another tool's format."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from gpuboost import Booster
from gpuboost.cli import destinations, options
from gpuboost.cli.output import harmless


class Format(StrEnum):
    ONNX = "onnx"
    XGBOOST = "xgboost"


_BY_SUFFIX = {".onnx": Format.ONNX, ".json": Format.XGBOOST}


def export(
    model: options.ModelFile,
    output: Annotated[str, typer.Option("--output", "-o", help="The file to write.")],
    format: Annotated[
        Format | None, typer.Option(help="By default onnx for .onnx, and xgboost for .json.")
    ] = None,
    strict: Annotated[
        bool, typer.Option(help="Refuse a model that XGBoost would only approximate.")
    ] = True,
    quiet: options.Quiet = False,
) -> None:
    """Write a model for ONNX Runtime or XGBoost."""
    output = destinations.path_of(output)
    if (format := format or _BY_SUFFIX.get(Path(output).suffix.lower())) is None:
        raise ValueError(
            f"The name {output} ends in neither .onnx nor .json. "
            "Pass --format onnx or --format xgboost."
        )
    destinations.check([output], [model])
    booster = Booster(model_file=model)
    if format == Format.ONNX:
        booster.to_onnx(output)
    else:
        try:
            booster.to_xgboost(output, strict=strict)
        except ValueError as error:
            raise ValueError(str(error).replace("strict=False", "--no-strict")) from None
    reader = "ONNX Runtime" if format == Format.ONNX else "XGBoost"
    console = destinations.console_beside([output], quiet)
    console.print(f"Wrote {harmless(output)} for {reader}.", soft_wrap=True)
