"""What the loop does when it is told to stop."""

import contextlib
import signal
import threading
from collections.abc import Iterator
from types import FrameType

_STOP_SIGNALS = signal.SIGINT, signal.SIGTERM


@contextlib.contextmanager
def deferred_stops() -> Iterator[list[int]]:
    """Collects SIGTERM and Ctrl-C in a list, so the caller can save. A second Ctrl-C raises."""
    received: list[int] = []

    def collect(number: int, frame: FrameType | None) -> None:
        if number == signal.SIGINT and number in received:
            raise KeyboardInterrupt
        received.append(number)

    previous = {}
    # Only the main thread may set handlers.
    if threading.current_thread() is threading.main_thread():
        for number in _STOP_SIGNALS:
            previous[number] = signal.signal(number, collect)
    try:
        yield received
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
