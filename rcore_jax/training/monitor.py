"""Tells people how a run is going: log lines, TensorBoard and callbacks."""

import datetime
import logging
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from rcore_jax.core.config import Config, flatten
from rcore_jax.evaluation import headline
from rcore_jax.runs.progress import EpochRecord
from rcore_jax.training.callbacks import Callback, Event
from rcore_jax.training.tensorboard import EventWriter

log = logging.getLogger(__name__)


class Monitor:
    def __init__(
        self,
        folder: Path,
        config: Config,
        first_step: int,
        steps_per_epoch: int,
        callbacks: Sequence[Callback] = (),
    ) -> None:
        self._steps_per_epoch, self._callbacks = steps_per_epoch, callbacks
        self._epochs, self._batch_size = config.train.epochs, config.train.batch_size
        self._events = EventWriter(folder, config, first_step)
        self._warm: tuple[int, float] | None = None
        self._lap = first_step, time.monotonic()
        self._validation_seconds = 0.0

    def training(self, step: int, scalars: Mapping[str, float]) -> None:
        now = time.monotonic()
        (lap_step, lap_time), self._lap = self._lap, (step, now)
        seconds, self._validation_seconds = now - lap_time - self._validation_seconds, 0.0
        total = self._steps_per_epoch * self._epochs
        line = f"step {step}/{total}  loss {scalars['loss']:.3f}"
        if self._warm is None:
            self._warm = step, now
            log.info("%s  (%.0f s, with compilation)", line, seconds)
        else:
            rate = (step - lap_step) * self._batch_size / seconds
            left = (total - step) * (now - self._warm[1]) / (step - self._warm[0])
            scalars = {**scalars, "clips_per_second": rate}
            shown = f"{rate:.0f}" if rate >= 10 else f"{rate:.2f}"
            log.info("%s  %s clips/s  %s left", line, shown, datetime.timedelta(seconds=int(left)))
        self._emit("step", step, {"train": scalars})

    def validation(self, row: EpochRecord, is_best: bool, seconds: float) -> None:
        self._validation_seconds += seconds
        if row["val"] is None:
            return
        epoch = f"epoch {row['epoch']}/{self._epochs}"
        log.info("%s  val  %s%s", epoch, headline.line(row["val"]), "  (best)" if is_best else "")
        self._emit("epoch", row["step"], {"val": row["val"]})

    def end(self, step: int, metrics: Mapping[str, Any]) -> None:
        tested = {name: metrics[name] for name in ("open_world", "closed_world", "shortcuts")}
        self._emit("end", step, {"test": tested})

    def close(self) -> None:
        self._events.close()

    def _emit(self, kind: Any, step: int, values: Mapping[str, Any]) -> None:
        numbers = {tag: value for tag, value in flatten(values, "/").items() if value is not None}
        self._events.write(step, numbers)
        for callback in self._callbacks:
            callback(Event(kind, step, -(-step // self._steps_per_epoch), dict(numbers)))
