"""Fits under a memory limit, and what they were seen to do."""

import re
from contextlib import contextmanager
from unittest import mock

import pytest

from gpuboost.backend.rehearsal import Rehearsal
from gpuboost.boosting import Boosting
from gpuboost.params.values import n_bytes


@contextmanager
def arrangements():
    """Collects (backend, layout) for each fit that starts inside it."""
    seen, set_up = [], Boosting.set_up_growth

    def note(boosting, backend, layout):
        if not isinstance(backend, Rehearsal):
            seen.append((backend, layout))
        return set_up(boosting, backend, layout)

    with mock.patch.object(Boosting, "set_up_growth", note):
        yield seen


def needed(fit, limit=1):
    """The bytes that `fit(memory_limit)` asks for when it is refused."""
    with pytest.raises(MemoryError, match="Training needs") as caught:
        fit(limit)
    return n_bytes(re.search(r"needs at least (\S+ \S+)", str(caught.value))[1])
