"""Opens a model, whichever format it is in."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

import numpy as np

from gpuboost.forest import Model
from gpuboost.formats import from_xgboost, native, ubjson
from gpuboost.formats.checks import check_nesting, check_size, expect

_HEAD = 4096  # bytes that tell a file's format
_LONGEST_CAUSE = 400  # characters, as one may quote a value of any size
_NOT_A_MODEL = "it is not a gpuboost model, nor XGBoost's JSON or UBJSON"
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'[]{}"'))


@runtime_checkable
class XGBoostBooster(Protocol):
    def save_raw(self, raw_format: str = ...) -> bytearray: ...

    def save_config(self) -> str: ...


ModelSource = str | os.PathLike[str] | bytes | bytearray | XGBoostBooster


def load(source: ModelSource, name: str = "The model") -> Model:
    """The model at a path, in bytes or in XGBoost's hands. `name` is what the caller calls it."""
    if isinstance(source, bytes | bytearray):
        return loads(source)
    if isinstance(source, XGBoostBooster):
        with _loading("XGBoost's Booster"):
            document = ubjson.loads(bytes(source.save_raw("ubj")))
            return from_xgboost.read(document, json.loads(source.save_config()))
    if not isinstance(source, str | os.PathLike):
        raise TypeError(f"{name} must be a Booster, a path or bytes, but is {type(source)}.")
    with Path(source).expanduser().open("rb", _HEAD) as file, _loading(os.fspath(source)):
        check_size(os.fstat(file.fileno()).st_size)
        head = file.read(_HEAD)
        _check_head(head)
        return _read(head + file.read())


def loads(content: bytes | bytearray, source: str = "The model") -> Model:
    """The model in `content`, checked so thoroughly that the kernels can trust it."""
    with _loading(source):
        return _read(content)


@contextmanager
def _loading(source: str) -> Iterator[None]:
    """Whatever a field of the wrong kind raises becomes one ValueError."""
    try:
        yield
        return
    except (json.JSONDecodeError, UnicodeDecodeError) as error:
        cause = f"it is cut short or damaged ({error})"
    except KeyError as error:
        cause = f"the field {error} is missing"
    except ValueError as error:
        cause = str(error).rstrip(".")
    except (TypeError, AttributeError, IndexError, OverflowError, RecursionError) as error:
        cause = f"it is damaged ({error})"
    raise ValueError(f"{source} cannot be loaded: {cause[:_LONGEST_CAUSE]}.") from None


def _check_head(head: bytes | bytearray) -> None:
    if re.match(rb"(\xef\xbb\xbf)?\s*{", head):
        return
    expect(not re.match(rb"\x80[\x02-\x05]", head), "it is a pickle. Open it, and call save_model")
    expect(
        not re.search(rb"^binf|\0{7}(gbtree|gblinear|dart)", head),
        "it is in XGBoost's old binary format. Open it with XGBoost 3.0 or older, and save it "
        "under a name that ends in .json",
    )
    raise ValueError(_NOT_A_MODEL)


def _read(content: bytes | bytearray) -> Model:
    check_size(len(content))
    _check_head(content[:_HEAD])
    document = ubjson.loads(bytes(content)) if ubjson.is_object(content) else _parse_json(content)
    if document.get("format") == native.FORMAT:
        return native.read(document)
    expect("learner" in document, _NOT_A_MODEL)
    return from_xgboost.read(document)


def _parse_json(content: bytes | bytearray) -> Any:
    """The parser recurses, so the nesting is measured first."""
    plain = re.sub(rb"\\.", b"", content) if b"\\" in content else content
    marks = np.frombuffer(plain.translate(None, _NOT_STRUCTURE), np.uint8)
    quotes = marks == ord('"')
    brackets = marks[~(quotes | np.logical_xor.accumulate(quotes))]
    steps = np.where((brackets == ord("[")) | (brackets == ord("{")), np.int8(1), np.int8(-1))
    depths = steps.cumsum(dtype=np.int8)  # which pass the limit before they wrap
    check_nesting(int(depths.max(initial=0)))
    return json.loads(content.decode("utf-8-sig"))
