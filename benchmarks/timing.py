"""How work that a device does in the background is timed."""

import resource
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

_CALLS_BETWEEN_WAITS = 10


def seconds(call: Callable[[], Any], wait: Callable[[Any], Any], calls: int) -> tuple[float, float]:
    """The first call's time, with any compilation, and then a call's median time."""

    def timed(count: int) -> float:
        started = time.perf_counter()
        for _ in range(count):
            result = call()
        wait(result)
        return (time.perf_counter() - started) / count

    # As in training, the host runs ahead of a fast device rather than waiting for each call.
    group = min(_CALLS_BETWEEN_WAITS, max(calls // 3, 1))
    first = timed(1)
    return first, statistics.median(timed(group) for _ in range(calls // group))


def peak_resident_bytes() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )
