"""Fits under a memory limit, and what they were seen to do."""

import re
from contextlib import contextmanager
from unittest import mock

import pytest

from gpuboost.params.values import n_bytes
from gpuboost.room import Room


@contextmanager
def arrangements():
    """Collects (backend, layout) for each fit that starts inside it."""
    seen, arrange = [], Room.arrange

    def note(room, *arguments, **options):
        layout = arrange(room, *arguments, **options)
        if type(room.backend).__name__ != "Rehearsal":
            seen.append((room.backend, layout))
        return layout

    with mock.patch.object(Room, "arrange", note):
        yield seen


def needed(fit, limit=1):
    """The bytes that `fit(memory_limit)` asks for when it is refused."""
    with pytest.raises(MemoryError, match="Training needs") as caught:
        fit(limit)
    return n_bytes(re.search(r"needs (\S+ \S+)", str(caught.value))[1])
