"""Streams, events and graphs. Work is done as late as CUDA allows: when something waits for it."""

from collections import deque

from tests.cupy_double.errors import CUDARuntimeError, Status
from tests.cupy_double.machine import current


class Stream:
    def __init__(self, null=False, non_blocking=False, ptds=False, priority=None):
        self._machine = machine = current()
        machine.call("streamCreate")
        self.device_id, self.ptr = machine.device, machine.new_handle(self)
        self._is_null, self._blocks = null, not non_blocking
        self._queue, self._n_queued, self._n_done = deque(), 0, 0
        self._captured, self._is_spoilt = None, False

    def __enter__(self):
        self._machine.require_current(self.device_id, "the stream")
        self._machine.thread.streams.append(self)
        return self

    def __exit__(self, *args):
        self._machine.thread.streams.pop()

    def synchronize(self):
        self._forbid_capture()
        self._finish(self._n_queued)
        self._machine.call("streamSynchronize")  # a signal is seen only once the wait is over

    def record(self, event=None):
        event = event or Event(disable_timing=True)
        event.record(self)
        return event

    def wait_event(self, event):
        """Later work waits for the event's last `record` so far, if it has one."""
        self._machine.call("streamWaitEvent")
        if (other := event._stream) is not None:
            place = event._place
            self._submit(lambda: other._finish(place))

    def begin_capture(self, mode=None):
        self._machine.call("beginCapture")
        if self._is_null or self._blocks:
            self._machine.violate("other threads' work would spoil a capture on this stream")
        if self._captured is not None:
            raise CUDARuntimeError(Status.IllegalState)
        self._captured, self._is_spoilt = [], False

    def end_capture(self):
        self._machine.call("endCapture")
        work, self._captured = self._captured, None
        if work is None:
            raise CUDARuntimeError(Status.IllegalState)
        if self._is_spoilt:
            raise CUDARuntimeError(Status.StreamCaptureInvalidated)
        return Graph(work, self.device_id)

    def _submit(self, work, error=CUDARuntimeError):
        self._machine.require_current(self.device_id, "the stream")
        if self._captured is None:
            with self._machine.lock:
                self._queue.append(work)
                self._n_queued += 1
        elif self._is_spoilt:
            raise error(Status.StreamCaptureInvalidated)
        else:
            self._captured.append(work)

    def _forbid_capture(self):
        if self._captured is not None:
            self._is_spoilt = True
            raise CUDARuntimeError(Status.StreamCaptureUnsupported)

    def _finish(self, count):
        with self._machine.lock:
            while self._n_done < count:
                self._n_done += 1
                self._queue.popleft()()


def get_current_stream(device_id=-1):
    machine = current()
    for stream in reversed(machine.thread.streams):
        if stream.device_id == machine.device:
            return stream
    with machine.lock:
        if machine.device not in machine.null_streams:
            machine.null_streams[machine.device] = Stream(null=True)
    return machine.null_streams[machine.device]


class Event:
    def __init__(self, block=False, disable_timing=False, interprocess=False):
        self._machine = current()
        self._machine.call("eventCreate")
        self._device, self._stream, self._place = self._machine.device, None, 0

    def record(self, stream=None):
        self._machine.call("eventRecord")
        self._machine.require_current(self._device, "the event")
        self._stream = stream or get_current_stream()
        self._stream._submit(lambda: None)
        self._place = self._stream._n_queued

    def synchronize(self):
        """Finishes the work before the last `record`, and nothing after it."""
        if self._stream is not None:
            self._stream._forbid_capture()
            self._stream._finish(self._place)
        self._machine.call("eventSynchronize")


class Graph:
    """Replays launches with the arguments they had at capture. It keeps no memory alive."""

    def __init__(self, work, device):
        self._work, self._device = tuple(work), device

    def launch(self, stream=None):
        current().call("graphLaunch")
        current().require_current(self._device, "the graph")
        for work in self._work:
            (stream or get_current_stream())._submit(work)
