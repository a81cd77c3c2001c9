"""Orbax checkpoints of a run: the latest, to resume from, and the best, to use."""

import contextlib
import dataclasses
import functools
import logging
import os
import re
import sys
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import orbax.checkpoint as ocp

from input_pipeline.errors import UserError, first_line
from rcore_jax.models.recogniser import Recogniser, Weights
from rcore_jax.runs.progress import Progress
from rcore_jax.runs.state import TrainState


@dataclasses.dataclass
class _KeepLatestAndBest(ocp.checkpoint_managers.PreservationPolicy):
    """Tells Orbax to delete every checkpoint but the latest and those at `best_steps`."""

    best_steps: Collection[int] = ()

    def should_preserve(
        self,
        checkpoints: Sequence[ocp.checkpoint_managers.PolicyCheckpointInfo],
        *,
        context: ocp.checkpoint_managers.PreservationContext,
    ) -> list[bool]:
        """Says for each checkpoint whether to keep it."""
        steps = [checkpoint.step for checkpoint in checkpoints]
        latest = max(steps, default=None)
        return [step == latest or step in self.best_steps for step in steps]


class Checkpoints:
    """Saves in the background. Older checkpoints go only once the new one is complete."""

    def __init__(self, folder: Path, read_only: bool = False) -> None:
        self._policy = _KeepLatestAndBest()
        if not read_only:
            folder.mkdir(exist_ok=True)
            _hide_echoes_of_failed_saves()
        # Every process holds the whole state, so one can save it without waiting for the others.
        process = jax.process_index()
        options = ocp.CheckpointManagerOptions(
            multiprocessing_options=ocp.options.MultiprocessingOptions(
                primary_host=process, active_processes={process}
            ),
            # A mounted bucket may refuse to rename a folder, which is Orbax's other way to commit.
            atomicity_options=ocp.options.AtomicityOptions(ocp.options.AtomicityMode.COMMIT_FILE),
            preservation_policy=None if read_only else self._policy,
            cleanup_tmp_directories=not read_only,
            create=False,
            read_only=read_only,
        )
        self._manager = ocp.CheckpointManager(folder.resolve(), options=options)

    @property
    def latest_step(self) -> int | None:
        """The step of the newest whole checkpoint, or None if there is none."""
        return self._manager.latest_step()

    def save(self, state: TrainState, progress: Progress) -> None:
        """Begins to save the weights, moments and progress, once any earlier save has ended."""
        self.wait()
        self._policy.best_steps = progress.best_steps
        state = jax.device_get(state)
        moments = {"first": state.first_moments, "second": state.second_moments}
        items = ocp.args.Composite(
            trainable=ocp.args.StandardSave(state.trainable),
            moments=ocp.args.StandardSave(moments),
            progress=ocp.args.JsonSave(dataclasses.asdict(progress)),
        )
        with self._saving():
            self._manager.save(progress.step, args=items, force=True)

    def progress(self) -> Progress:
        """Returns the steps and the history as of the latest checkpoint."""
        fields = self._restore(self.latest_step, "progress", ocp.args.JsonRestore())
        return Progress(**fields)

    def trainable(self, step: int | None, model: Recogniser) -> Weights:
        """Returns the weights at a step, as NumPy arrays, whichever devices saved them."""
        return self._restore(step, "trainable", ocp.args.StandardRestore(model.blank_trainable()))

    def best_trainable(self, progress: Progress, model: Recogniser) -> Weights:
        """Returns the best epoch's weights.

        With independent towers, the weights that serve the verb come from the verb's best epoch,
        and those that serve the object from the object's.
        """
        assert progress.best
        best_step = progress.best["step"]
        step_of_tower = {
            model.architecture.tower_of[component]: record["step"]
            for component, record in progress.best_by_component.items()
        }
        weights_at = {step: self.trainable(step, model) for step in progress.best_steps}
        best = {}
        for name in weights_at[best_step]:
            step = step_of_tower.get(model.owner(name), best_step)
            best[name] = weights_at[step][name]
        return best

    def state(self) -> TrainState:
        """Returns the weights and Adam's moments of the latest checkpoint, to resume from.

        Their shapes are read from the checkpoint, since tracing the model for them takes seconds.
        """
        step = self.latest_step
        folder = self._manager.directory / str(step) / "trainable"
        saved = ocp.StandardCheckpointHandler().metadata(folder).tree
        blank = {name: np.zeros(array.shape, np.float32) for name, array in saved.items()}
        trainable = self._restore(step, "trainable", ocp.args.StandardRestore(blank))
        blank_moments = {"first": blank, "second": blank}
        moments = self._restore(step, "moments", ocp.args.StandardRestore(blank_moments))
        return TrainState(jnp.int32(step), trainable, moments["first"], moments["second"])

    def wait(self) -> None:
        """Waits for a background save, and raises `UserError` if it failed."""
        with self._saving():
            self._manager.wait_until_finished()

    def close(self) -> None:
        """Finishes any background save, and stops Orbax's threads."""
        with self._saving():
            self._manager.close()

    @contextlib.contextmanager
    def _saving(self) -> Iterator[None]:
        """Turns a failure to write in its block, such as a full disk, into a short `UserError`."""
        try:
            yield
        except (OSError, ValueError) as error:
            # TensorStore gives the system's reason last, after hundreds of characters of paths.
            code = re.search(r"os_error_code='(\d+)'", str(error))
            reason = os.strerror(int(code[1])) if code else first_line(error)
            raise UserError(
                f"Cannot save a checkpoint in {self._manager.directory}: {reason}\n"
                "The earlier ones are intact. Check the disk's free space, or try the folder with "
                "`rcore doctor --workdir=DIR`, and run this again."
            ) from None

    def _restore(self, step: int | None, item: str, args: ocp.args.CheckpointArgs) -> Any:
        """Reads one item of the checkpoint at `step`: `trainable`, `moments` or `progress`."""
        return self._manager.restore(step, args=ocp.args.Composite(**{item: args}))[item]


@functools.cache
def _hide_echoes_of_failed_saves() -> None:
    """Silences, for the whole process, the tracebacks that repeat a failed save's error.

    The error is raised to us, but Orbax's threads and each pending write would print it too.
    """
    logging.getLogger("absl").addFilter(_is_not_an_orbax_traceback)
    sys.unraisablehook = functools.partial(_report_unless_a_late_write, sys.unraisablehook)


def _is_not_an_orbax_traceback(record: logging.LogRecord) -> bool:
    """Filters Orbax's own tracebacks out of the log, since we report a failed save ourselves."""
    return not (record.exc_info and "orbax" in record.pathname)


def _report_unless_a_late_write(
    report: Callable[["sys.UnraisableHookArgs"], object], unraisable: "sys.UnraisableHookArgs"
) -> None:
    """Passes an exception that could not be raised on to `report`, unless it is a harmless one.

    After a failed save, TensorStore's writes end once Orbax has closed the loop that awaited them.
    """
    is_late_write = (
        unraisable.object is None and str(unraisable.exc_value) == "Event loop is closed"
    )
    if not is_late_write:
        report(unraisable)
