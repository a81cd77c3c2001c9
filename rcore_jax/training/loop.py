"""The training loop: steps, validation after each epoch, and checkpoints."""

import contextlib
import dataclasses
import logging
import math
import signal
import time
from collections.abc import Callable
from typing import Any

import grain
import jax

from input_pipeline.errors import UserError
from input_pipeline.loading import loader
from input_pipeline.loading.training_set import Batch, TrainingSet
from rcore_jax.devices import Devices
from rcore_jax.models.recogniser import Weights
from rcore_jax.runs.checkpoints import Checkpoints
from rcore_jax.runs.folder import RunFolder
from rcore_jax.runs.progress import Progress
from rcore_jax.runs.state import TrainState
from rcore_jax.training import hosts
from rcore_jax.training.monitor import Monitor
from rcore_jax.training.signals import deferred_stops
from rcore_jax.training.step import Constants, Scalars, Step

_BATCHES_ON_DEVICE = 2

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Outputs:
    """Where a run is written down. Only the leader has them."""

    run: RunFolder
    checkpoints: Checkpoints
    monitor: Monitor


@dataclasses.dataclass(frozen=True)
class Loop:
    """`update` is `step` compiled. `validate` gives val's metrics for some weights, if any."""

    step: Step
    update: Callable[[TrainState, Constants, Batch], tuple[TrainState, Scalars]]
    constants: Constants
    training_set: TrainingSet
    validate: Callable[[Weights], dict[str, Any] | None]
    devices: Devices
    outputs: Outputs | None

    def run_to_end(self, state: TrainState, progress: Progress) -> None:
        """Trains to the last epoch, updating `progress`. A signal to stop saves, then exits."""
        settings = self.step.config.train
        per_epoch = self.step.steps_per_epoch
        steps = range(progress.step, settings.epochs * per_epoch)
        outputs = self.outputs
        vote = hosts.StopVote(self.devices)
        unread: list[Scalars] = []
        with (
            deferred_stops() as signals,
            loader.explained_worker_deaths(),
            contextlib.closing(self._batches(steps)) as batches,
        ):
            for done, batch in enumerate(batches, steps.start + 1):
                state, scalars = self.update(state, self.constants, batch)
                unread.append(scalars)
                stop_signal = vote.cast(signals[0] if signals else 0)
                logs = done % settings.log_every_steps == 0 or done == steps.start + 1
                ends_epoch = done % per_epoch == 0
                saves = ends_epoch or stop_signal or done % settings.checkpoint_every_steps == 0
                # Between these moments the host runs ahead of the devices, and never waits.
                if logs or saves:
                    latest = _read(unread, progress)
                if logs and outputs:
                    outputs.monitor.training(done, latest)
                if ends_epoch:
                    self._end_epoch(state, progress)
                elif saves and outputs:
                    outputs.checkpoints.save(state, progress)
                if stop_signal:
                    break
            hosts.from_leader(lambda: outputs.checkpoints.wait() if outputs else None)

        if not stop_signal:
            stop_signal = vote.settle(signals[0] if signals else 0)
        if stop_signal:
            log.info("Stopped, and saved step %d. Run the same command to go on.", progress.step)
            if stop_signal == signal.SIGINT:
                raise KeyboardInterrupt
            raise SystemExit(128 + stop_signal)

    def _batches(self, steps: range) -> grain.DatasetIterator[Batch]:
        """Loads this host's rows of each step's batch, and puts them on the devices in advance."""
        config = self.step.config
        batches = loader.training_batches(
            self.training_set,
            batch_size=config.train.batch_size,
            steps=steps,
            seed=config.seed,
            workers=config.data.worker_count,
            rows=self.devices.own_rows(config.train.batch_size),
            group_size=config.cpr.group_size,
        )
        return grain.experimental.ThreadPrefetchIterDataset(
            batches.map(self.devices.shard), prefetch_buffer_size=_BATCHES_ON_DEVICE
        ).__iter__()

    def _end_epoch(self, state: TrainState, progress: Progress) -> None:
        """Validates, and then records the epoch in the history, a checkpoint and the log."""
        started = time.monotonic()
        row = progress.end_epoch(self.validate(state.trainable | self.constants.frozen))
        if self.outputs:
            seconds = time.monotonic() - started
            self.outputs.run.write_history(progress.history)
            # Saved first, so that a callback which raises loses no epoch.
            self.outputs.checkpoints.save(state, progress)
            self.outputs.monitor.validation(row, row is progress.best, seconds)


def _read(unread: list[Scalars], progress: Progress) -> dict[str, float]:
    """Waits for these steps, counts them, and returns the last one's scalars."""
    for fetched in jax.device_get(unread):
        scalars = {name: float(value) for name, value in fetched.items()}
        if not all(map(math.isfinite, scalars.values())):
            raise UserError(
                f"The loss or the weights are not finite at step {progress.step + 1}. The "
                "checkpoints are from before that. Lower train.learning_rate in a new run, or "
                "resume with train.precision=float32."
            )
        progress.add_step(scalars)
    unread.clear()
    return scalars
