"""Python's view of the kernels' constants, structs and signatures, read from their source."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

_SCALARS = {
    "u8": "u1", "int": "i4", "u32": "u4", "i64": "i8", "u64": "u8", "float": "f4", "double": "f8"
}  # fmt: skip


@dataclass(frozen=True, slots=True)
class Buffer:
    """A flat array in a backend's memory. It is valid until that backend is closed."""

    address: int
    size: int
    dtype: np.dtype[Any]

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def __getitem__(self, part: slice) -> "Buffer":
        start, stop, _ = part.indices(self.size)
        return Buffer(self.address + start * self.dtype.itemsize, stop - start, self.dtype)


@dataclass(frozen=True)
class Record:
    """The layout of a struct, or of a kernel's arguments."""

    name: str
    types: dict[str, str]  # by member; a pointer's ends in "*"
    dtype: np.dtype[Any]

    def pack(self, values: Mapping[str, Any]) -> NDArray[np.void]:
        """An array of one record. Nested structs are mappings, and pointers are buffers or None."""
        return np.array([self._fields(values)], self.dtype)

    def _fields(self, values: Mapping[str, Any]) -> tuple[Any, ...]:
        if values.keys() != self.types.keys():
            raise TypeError(f"{self.name} takes {list(self.types)}, but got {list(values)}")
        return tuple(self._field(member, values[member]) for member in self.types)

    def _field(self, member: str, value: Any) -> Any:
        kind = self.types[member]
        if not kind.endswith("*"):
            if isinstance(value, Packed):
                return value.record
            return value if kind in _SCALARS else structs()[kind]._fields(value)
        if value is None:
            return 0
        if kind != "void*" and value.dtype != dtype(kind[:-1]):
            raise TypeError(f"{self.name}: {member} is {kind}, but got a buffer of {value.dtype}")
        return value.address


class Packed(dict[str, Any]):
    """A struct's members, packed once for the many launches that take it. Don't change them."""

    def __init__(self, kind: str, members: Mapping[str, Any]) -> None:
        super().__init__(members)
        self.record = structs()[kind].pack(members)[0]


@dataclass(frozen=True)
class Kernel:
    name: str
    threads: int  # in a CUDA block
    shared_bytes: int  # of dynamic shared memory
    arguments: Record


@cache
def library_folder() -> Path:
    """Where the install put the CPU builds and the kernels' source."""
    from importlib.metadata import distribution

    return Path(str(distribution("gpuboost").locate_file("gpuboost/lib")))


def source_folder() -> Path:
    return library_folder() / "kernels"


@cache
def _source(pattern: str) -> str:
    text = "".join(path.read_text("utf-8") for path in sorted(source_folder().glob(pattern)))
    return re.sub(r"//.*", "", text)


@cache
def _types() -> str:
    return "".join(map(_source, re.findall(r'#include "(.*)"', _source("types.cuh"))))


def _record(name: str, declarations: list[str], known: Mapping[str, Record]) -> Record:
    types = {}
    for declaration in filter(str.strip, declarations):
        kind, *members = re.findall(r"[\w*]+", declaration.replace("const ", ""))
        types.update(dict.fromkeys(members, kind))
    fields = [
        (member, "u8" if kind.endswith("*") else _SCALARS.get(kind) or known[kind].dtype)
        for member, kind in types.items()
    ]
    return Record(name, types, np.dtype(fields, align=True))


@cache
def structs() -> dict[str, Record]:
    found: dict[str, Record] = {}
    for name, body in re.findall(r"struct [^{]*?(\w+) \{(.*?)\};", _types(), re.S):
        found[name] = _record(name, body.split(";"), found)
    return found


@cache
def constants() -> dict[str, int]:
    """The integer constants and the enumerators."""
    source = _types()
    found = {name: int(text) for name, text in re.findall(r"constexpr int (\w+) = (\d+);", source)}
    for body in re.findall(r"enum \w+ \{(.*?)\};", source, re.S):
        found.update({name: i for i, name in enumerate(re.findall(r"\w+", body))})
    return found


@cache
def kernels() -> dict[str, Kernel]:
    shared_bytes = {"build_histograms": constants()["kHistogramBytes"]}
    return {
        name: Kernel(
            name, int(threads), shared_bytes.get(name, 0), _record(name, rest.split(","), structs())
        )
        for name, threads, rest in re.findall(r"KERNEL\((\w+), (\d+),([^)]*)\)", _source("**/*.cu"))
    }


@cache
def dtype(name: str) -> np.dtype[Any]:
    """The NumPy type of a kernel scalar or struct, by its name in the kernels."""
    return np.dtype(_SCALARS[name]) if name in _SCALARS else structs()[name].dtype
