"""What the loop does when it is told to stop, runs out of memory, or loses another process."""

import contextlib
import re
import signal
import threading
from collections.abc import Iterator
from types import FrameType

import jax

from input_pipeline.errors import UserError
from rcore_jax.config import Config

_STOP_SIGNALS = signal.SIGINT, signal.SIGTERM


@contextlib.contextmanager
def deferred_stops() -> Iterator[list[int]]:
    """Collects SIGTERM and Ctrl-C, so that the caller can save first. A second Ctrl-C acts."""
    received: list[int] = []

    def collect(number: int, frame: FrameType | None) -> None:
        if number == signal.SIGINT and number in received:
            raise KeyboardInterrupt
        received.append(number)

    # Only the main thread may set handlers.
    numbers = _STOP_SIGNALS if threading.current_thread() is threading.main_thread() else ()
    previous = {number: signal.signal(number, collect) for number in numbers}
    try:
        yield received
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


@contextlib.contextmanager
def explained_device_errors(config: Config) -> Iterator[None]:
    try:
        yield
    except (jax.errors.JaxRuntimeError, ValueError) as error:
        if re.search("Gloo|NCCL", str(error)):
            raise UserError(
                f"Lost contact with another process ({str(error).strip()[:200]}). The checkpoints "
                "are intact: start all processes again."
            ) from None
        if "RESOURCE_EXHAUSTED" not in str(error) and "Out of memory" not in str(error):
            raise
        raise UserError(
            "The device ran out of memory. Lower train.device_batch_size (now "
            f"{config.train.device_batch_size}), or set train.remat: the batch stays the same. "
            f"Or, in a new run, lower data.frames ({config.data.frames}) or data.resolution "
            f"({config.data.resolution})."
        ) from None
