"""Pairs of integers without their zeros and unused bits. exchange.cu has the layout."""

from gpuboost.backend.abi import Buffer
from gpuboost.backend.base import Backend, Launch

_STRETCH_WORDS = 128


def most_words(n_words: int) -> int:
    """That so many take when squeezed."""
    return 1 + 2 * -(-n_words // _STRETCH_WORDS) + n_words


def squeeze(backend: Backend, cells: Buffer, room: Buffer) -> Buffer:
    """Returns the start of `room`."""
    backend.clear(room[:1])
    backend.run(_launch(backend, "squeeze_cells", cells, room))
    return room[: most_words(cells.size) - cells.size + int(backend.download(room[:1])[0])]


def add_squeezed(backend: Backend, squeezed: Buffer, cells: Buffer) -> None:
    backend.run(_launch(backend, "add_squeezed", cells, squeezed))


def _launch(backend: Backend, name: str, cells: Buffer, squeezed: Buffer) -> Launch:
    n_cells = cells.size // 2
    return backend.launch_on_rows(name, n_cells, cells=cells, n_cells=n_cells, squeezed=squeezed)
