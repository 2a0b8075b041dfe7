"""Lets a fit save its work before SIGTERM ends the process."""

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def unwinding_on_sigterm() -> Iterator[None]:
    """SIGTERM raises SystemExit inside the block, and ends the process after it as it would have.

    A handler of the program's own is left alone, and only the main thread can receive signals.
    """
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return
    pid, received = os.getpid(), False

    def unwind(number: int, _: object) -> None:
        nonlocal received
        received = True
        signal.signal(number, signal.SIG_DFL)  # a second one doesn't wait
        if os.getpid() != pid:  # a forked child inherits the handler, but not the fit
            signal.raise_signal(number)
        raise SystemExit(128 + number)

    try:
        signal.signal(signal.SIGTERM, unwind)
        yield
    finally:
        if signal.getsignal(signal.SIGTERM) is unwind:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
        if received:
            signal.raise_signal(signal.SIGTERM)
