"""Ends a process that hangs, as in caffe2.python.timeout_guard."""

from __future__ import annotations

import faulthandler
import logging
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

__all__ = ["CompleteInTimeOrDie", "EuthanizeIfNecessary"]

_GRACE_SECONDS = 10
_STDERR = 2


def _interrupt(timeout_secs: float) -> None:
    logging.getLogger("doppio").error("not finished after %s s; ending the process", timeout_secs)
    faulthandler.dump_traceback(_STDERR)
    faulthandler.dump_traceback_later(_GRACE_SECONDS, file=_STDERR, exit=True)
    # Only a signal to the main thread itself ends a sleep there.
    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)


def _start_timer(timeout_secs: float) -> threading.Timer:
    timer = threading.Timer(timeout_secs, _interrupt, [timeout_secs])
    timer.daemon = True
    timer.start()
    return timer


@contextmanager
def CompleteInTimeOrDie(timeout_secs: float) -> Iterator[None]:
    """If the block takes longer, this prints every thread's stack and interrupts the process as
    Ctrl-C does. A process that is still there 10 s later exits with an error."""
    timer = _start_timer(timeout_secs)
    try:
        yield
    finally:
        timer.cancel()


def EuthanizeIfNecessary(timeout_secs: float = 120) -> None:
    """The same for the rest of the program, in case it hangs while it exits."""
    _start_timer(timeout_secs)
