"""The folder that keeps compiled kernels and self-check results. It only ever saves time."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

from gpuboost.files import write_atomically

_DIGEST_BYTES = 32


def folder() -> Path:
    if chosen := os.environ.get("GPUBOOST_CACHE_DIR"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")) / "gpuboost"


def key(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


def read(name: str) -> bytes | None:
    """What `write` stored, or None if it is absent, unreadable or damaged."""
    try:
        stored = (folder() / name).read_bytes()
    except OSError:
        return None
    content = stored[_DIGEST_BYTES:]
    return content if hashlib.sha256(content).digest() == stored[:_DIGEST_BYTES] else None


def write(name: str, content: bytes) -> None:
    with suppress(OSError):  # a read-only folder means compiling again next time
        folder().mkdir(parents=True, exist_ok=True)
        write_atomically(folder() / name, hashlib.sha256(content).digest() + content)
