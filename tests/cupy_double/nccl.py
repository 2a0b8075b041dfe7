"""cupy.cuda.nccl, for communicators on the threads of one process."""

import os
import threading
from collections import defaultdict

import numpy as np

from tests.cupy_double.machine import POISON, current
from tests.cupy_double.streams import get_current_stream

EXPORTS = (
    "NCCL_INT32", "NCCL_INT64", "NCCL_MAX", "NCCL_SUM", "NcclCommunicator", "NcclError",
    "available", "get_unique_id",
)  # fmt: skip

NCCL_INT32, NCCL_INT64, NCCL_SUM, NCCL_MAX = 2, 4, 0, 2
available = True

_INVALID_ARGUMENT, _INVALID_USAGE = 4, 5
_PATIENCE_SECONDS = 30  # NCCL's has no end
_cliques = {}


class NcclError(RuntimeError):
    def __init__(self, status):
        super().__init__(f"NCCL_ERROR: status {status}")
        self.status = status


class _Clique:
    def __init__(self):
        self.changed = threading.Condition(current().lock)
        self.devices = {}  # by rank
        self.calls = defaultdict(dict)  # by number and rank: what was asked, and the values


def get_unique_id():
    _cliques[unique_id := os.urandom(128)] = _Clique()
    return unique_id


class NcclCommunicator:
    def __init__(self, ndev, commId, rank, config=None):
        self._machine, self._clique = current(), _cliques[commId]
        self._size, self._rank, self._device = ndev, rank, self._machine.device
        self._n_calls, self._is_live = 0, True
        self._machine.call("ncclCommInitRank")
        with self._clique.changed:
            self._clique.devices[rank] = self._device
            self._wait_for(lambda: len(self._clique.devices) == ndev)
        if len(set(self._clique.devices.values())) < ndev:
            raise NcclError(_INVALID_USAGE)

    def _wait_for(self, condition):
        self._clique.changed.notify_all()
        if not self._clique.changed.wait_for(condition, _PATIENCE_SECONDS):
            self._machine.violate("NCCL would wait for ever")

    def allReduce(self, sendbuf, recvbuf, count, datatype, op, stream):
        """An aborted one ends without an error, and leaves nonsense."""
        machine, clique = self._machine, self._clique
        machine.call("ncclAllReduce")
        self.check_async_error()
        machine.require_current(self._device, "the communicator")
        dtype = np.dtype({NCCL_INT32: np.int32, NCCL_INT64: np.int64}[datatype])
        call, self._n_calls = clique.calls[self._n_calls], self._n_calls + 1

        def work():
            source, target = (
                machine.live_bytes(each, count * dtype.itemsize, self._device, "a sum's buffer")
                for each in (sendbuf, recvbuf)
            )
            call[self._rank] = (count, datatype, op), source.view(dtype).copy()
            self._wait_for(lambda: len(call) == self._size or not self._is_live)
            if not self._is_live:
                return target.fill(POISON)
            asked, values = zip(*call.values(), strict=True)
            if len(set(asked)) > 1:
                machine.violate(f"the ranks disagree on a sum: {asked}")
            join = {NCCL_SUM: np.add, NCCL_MAX: np.maximum}[op]
            target.view(dtype)[:] = join.reduce(values, dtype=dtype)

        (machine.owner(stream) if stream else get_current_stream())._submit(work)

    def check_async_error(self):
        if not self._is_live:  # CuPy then passes a null handle
            raise NcclError(_INVALID_ARGUMENT)

    def abort(self):
        with self._clique.changed:
            if self._is_live:
                self._machine.call("ncclCommAbort")
            self._is_live = False
            self._clique.changed.notify_all()
