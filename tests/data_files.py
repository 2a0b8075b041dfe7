"""Writes small data files, and reads them as the command line does."""

import pyarrow as pa

from gpuboost.cli.reading import Options, Source


def write(content, path="t.csv"):
    with open(path, "wb") as file:
        file.write(content if isinstance(content, bytes) else content.encode())
    return path


def read(path, expected=(), **options):
    source = Source(path, Options(**options), expected)
    return source.read(dict.fromkeys(source.names))


def stream(path, columns, **options):
    return pa.concat_tables(Source(path, Options(**options), list(columns)).batches(columns))


def lines(cells):
    return write("id\tx\n" + "".join(f"{row}\t{cell}\n" for row, cell in enumerate(cells)))
