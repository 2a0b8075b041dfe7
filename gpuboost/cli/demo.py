"""`gpuboost demo`: learns to read handwritten digits."""

import hashlib
import time
from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np
import typer
from numpy.typing import NDArray
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from gpuboost import DMatrix, devices, params, train
from gpuboost.backend import cpu
from gpuboost.cli.output import facts_table, new_console

_PARAMS = {"objective": "multi:softprob", "learning_rate": 0.1, "max_depth": 4}
_ROUNDS = 200
_ROUNDS_SHOWN = (1, 2, 5, 10, 20, 50, 100, _ROUNDS)
_CREDIT = (
    "Data: Optical Recognition of Handwritten Digits, by E. Alpaydin and C. Kaynak\n"
    "(UCI Machine Learning Repository), as bundled with scikit-learn."
)
_SIDE, _FULL_INK = 8, 16  # of a digit's image


def demo(
    device: Annotated[str, typer.Option(help="auto, cpu, cuda or cuda:N.")] = "auto",
) -> None:
    """Train on a real table of handwritten digits, and show the time and the test score."""
    console = new_console()
    params.parse({"device": device})
    # Starting a GPU may compile and check the kernels, which is not part of the time shown.
    with console.status("Starting the device"), devices.open_backend(device) as backend:
        device = backend.device
    with console.status("Loading the data"):
        from sklearn.datasets import load_digits

        images, digits = load_digits(return_X_y=True)
    held_out = np.arange(len(digits)) % 4 == 0
    test_images, test_digits = images[held_out], digits[held_out]
    console.print(f"Learning to read digits from {np.sum(~held_out):,} images", style="bold")
    console.print(_CREDIT, end="\n\n", style="dim")

    scores: dict[str, Any] = {}
    started = time.perf_counter()
    booster = train(
        _PARAMS | {"device": device},
        DMatrix(images[~held_out], digits[~held_out]),
        _ROUNDS,
        [(DMatrix(test_images, test_digits), "test")],
        evals_result=scores,
    )
    seconds = time.perf_counter() - started
    probabilities = booster.predict(test_images)
    right = np.sum(probabilities.argmax(axis=1) == test_digits)

    console.print(_learning_curve(scores["test"]["mlogloss"]), "")
    if console.color_system in ("256", "truecolor") and not console.options.ascii_only:
        shown = slice(min(8, console.width // (_SIDE + 2)))
        console.print(_gallery(test_images[shown], probabilities[shown]), "")
    facts = {
        "Device": _describe(device),
        "Time": f"{seconds:.2f} s for {len(booster.model.forest):,} trees",
        "Test accuracy": f"{right / len(test_digits):.1%} ({right} of {len(test_digits)} images)",
        "Model hash": hashlib.sha256(booster.save_raw()).hexdigest()[:12],
    }
    console.print(facts_table(facts))


def _describe(device: str) -> str:
    if device == "cpu":
        return f"cpu ({cpu.widest_build()}, threads: {cpu.thread_count()})"
    return f"{device} ({devices.checked_gpu(int(device.partition(':')[2])).name})"


def _learning_curve(losses: Sequence[float]) -> Table:
    table = Table(box=None, pad_edge=False)
    table.add_column("Round", justify="right")
    table.add_column("Test log loss", justify="right")
    table.add_column()
    for rounds in _ROUNDS_SHOWN:
        loss = losses[rounds - 1]
        bar = ProgressBar(max(losses), loss, 40, complete_style="cyan", finished_style="cyan")
        table.add_row(str(rounds), f"{loss:.3f}", bar)
    return table


def _gallery(images: NDArray[Any], probabilities: NDArray[Any]) -> Table:
    """Test images, each above the model's reading of it."""
    table = Table.grid(padding=(0, 2))
    table.add_row(*map(_picture, images))
    table.add_row(*(Text(f"{p.argmax()}: {p.max():.0%}", justify="center") for p in probabilities))
    return table


def _picture(image: NDArray[Any]) -> Text:
    """Each character shows two pixels: the upper in its colour, the lower in its background."""
    greys = [f"rgb({grey},{grey},{grey})" for grey in (image * 255 / _FULL_INK).astype(int)]
    return Text("\n").join(
        Text.assemble(
            *(("▀", f"{greys[i]} on {greys[i + _SIDE]}") for i in range(start, start + _SIDE))
        )
        for start in range(0, len(greys), 2 * _SIDE)
    )
