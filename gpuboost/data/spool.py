"""Arrow tables that wait in a temporary file, which has no name and so outlives no process."""

import os
import tempfile
import weakref
from typing import Any, NamedTuple

import pyarrow as pa


class Ticket(NamedTuple):
    offset: int
    size: int


class Spool:
    """Threads may share its `get`. It maps nothing, so what is on disk counts as no memory."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.raw.close)  # what is left unwritten is of no use

    def put(self, table: Any) -> Ticket:
        offset = self._file.seek(0, os.SEEK_END)
        try:
            _write(table, self._file)
            self._file.flush()
        except OSError as error:
            raise OSError(
                f"Can't keep the table's rows in {tempfile.gettempdir()}: {error}. "
                "Set TMPDIR to a folder that has room for them."
            ) from None
        return Ticket(offset, self._file.tell() - offset)

    def get(self, ticket: Ticket) -> Any:
        return _read(os.pread(self._file.fileno(), ticket.size, ticket.offset))


def copied(table: Any) -> Any:
    """In memory of its own. Unlike a concatenation, it leaves each chunk its own dictionary."""
    _write(table, content := pa.BufferOutputStream())
    return _read(content.getvalue())


def _write(table: Any, file: Any) -> None:
    with pa.ipc.new_stream(file, table.schema) as writer:
        writer.write_table(table)


def _read(content: Any) -> Any:
    return pa.ipc.open_stream(content).read_all()
