"""Tells people how a run is going: log lines and TensorBoard."""

import datetime
import logging
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tensorboardX

from rcore_jax.config import flatten
from rcore_jax.evaluation import headline

log = logging.getLogger(__name__)


class Monitor:
    def __init__(
        self, folder: Path, first_step: int, steps_per_epoch: int, epochs: int, batch_size: int
    ) -> None:
        self._steps_per_epoch, self._epochs, self._batch_size = steps_per_epoch, epochs, batch_size
        # `purge_step` hides what a killed run logged after its last checkpoint.
        self._events = tensorboardX.SummaryWriter(str(folder), purge_step=first_step + 1)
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
        self._write(step, {"train": scalars})

    def validation(self, row: Mapping[str, Any], is_best: bool, seconds: float) -> None:
        self._validation_seconds += seconds
        epoch = f"epoch {row['epoch']}/{self._epochs}"
        log.info("%s  val  %s%s", epoch, headline.line(row["val"]), "  (best)" if is_best else "")
        self._write(row["step"], {"val": row["val"]})

    def close(self) -> None:
        self._events.close()

    def _write(self, step: int, values: Mapping[str, Any]) -> None:
        for tag, value in flatten(values, "/").items():
            if value is not None:
                self._events.add_scalar(tag, value, step)
        self._events.flush()
