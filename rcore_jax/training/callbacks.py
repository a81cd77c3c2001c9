"""What `train` tells its callbacks."""

import dataclasses
from collections.abc import Callable
from typing import Literal

EventKind = Literal["step", "epoch", "end"]


@dataclasses.dataclass(frozen=True)
class Event:
    """What a callback is called with.

    Attributes:
        kind: `step` whenever a step is logged, `epoch` after each validation, and `end` once.
        step: The updates done so far.
        epoch: The epoch that they belong to, from 1.
        metrics: Numbers, under TensorBoard's names, such as `train/loss`. At the end, the test's.
    """

    kind: EventKind
    step: int
    epoch: int
    metrics: dict[str, float]


Callback = Callable[[Event], object]
