"""Tells people how a run is going: log lines, TensorBoard and callbacks."""

import datetime
import logging
import math
import time
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from rcore_jax.core.config import TrainSettings, flatten
from rcore_jax.evaluation import headline
from rcore_jax.runs.progress import EpochRecord
from rcore_jax.training.callbacks import Callback, Event, EventKind
from rcore_jax.training.tensorboard import EventWriter

log = logging.getLogger(__name__)


class _Moment(NamedTuple):
    """A step, and the clock's seconds when it was logged."""

    step: int
    seconds: float


class Monitor:
    """Reports a run's steps, epochs and test metrics. It closes `events` when it is closed."""

    def __init__(
        self,
        events: EventWriter,
        settings: TrainSettings,
        callbacks: Sequence[Callback],
        first_step: int = 0,
        steps_per_epoch: int = 1,
    ) -> None:
        self._events = events
        self._settings = settings
        self._callbacks = callbacks
        self._steps_per_epoch = steps_per_epoch
        self._last_logged = _Moment(first_step, time.monotonic())
        # The first logged step includes compilation, so the pace is measured from its end.
        self._first_logged: _Moment | None = None
        self._validation_seconds = 0.0

    def training(self, step: int, scalars: Mapping[str, float]) -> None:
        """Reports a step's losses, with the speed since the last report and the time left."""
        now = _Moment(step, time.monotonic())
        steps = now.step - self._last_logged.step
        seconds = now.seconds - self._last_logged.seconds - self._validation_seconds
        self._last_logged = now
        self._validation_seconds = 0.0

        total_steps = self._steps_per_epoch * self._settings.epochs
        line = f"step {step}/{total_steps}  loss {scalars['loss']:.3f}"
        if self._first_logged is None:
            self._first_logged = now
            log.info("%s  (%.0f s, with compilation)", line, seconds)
        else:
            rate = steps * self._settings.batch_size / seconds
            scalars = {**scalars, "clips_per_second": rate}
            shown_rate = f"{rate:.0f}" if rate >= 10 else f"{rate:.2f}"
            left = _time_left(self._first_logged, now, total_steps)
            log.info("%s  %s clips/s  %s left", line, shown_rate, left)
        self._emit("step", step, {"train": scalars})

    def validation(self, record: EpochRecord, is_best: bool, seconds: float) -> None:
        """Reports an epoch's val metrics. Their `seconds` do not count against training's speed."""
        self._validation_seconds += seconds
        metrics = record["val"]
        if metrics is None:
            return
        epoch = f"epoch {record['epoch']}/{self._settings.epochs}"
        log.info("%s  val  %s%s", epoch, headline.line(metrics), "  (best)" if is_best else "")
        self._emit("epoch", record["step"], {"val": metrics})

    def end(self, step: int, metrics: Mapping[str, Any]) -> None:
        """Reports the accuracies and shortcut measures of the final test."""
        tested = {name: metrics[name] for name in ("open_world", "closed_world", "shortcuts")}
        self._emit("end", step, {"test": tested})

    def close(self) -> None:
        self._events.close()

    def _emit(self, kind: EventKind, step: int, values: Mapping[str, Any]) -> None:
        """Sends nested numbers to TensorBoard and the callbacks, under tags like `train/loss`."""
        numbers = {tag: value for tag, value in flatten(values, "/").items() if value is not None}
        self._events.write(step, numbers)
        epoch = math.ceil(step / self._steps_per_epoch)
        for callback in self._callbacks:
            callback(Event(kind, step, epoch, dict(numbers)))


def _time_left(since: _Moment, now: _Moment, total_steps: int) -> datetime.timedelta:
    """Estimates the time to the last step, at the mean pace between the two moments."""
    seconds_per_step = (now.seconds - since.seconds) / (now.step - since.step)
    return datetime.timedelta(seconds=int((total_steps - now.step) * seconds_per_step))
