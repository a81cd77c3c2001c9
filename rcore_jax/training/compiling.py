"""Compiling the step from shapes alone, in passes that fit the devices' memory."""

import dataclasses
import functools
import logging
from typing import Any

import jax
import numpy as np
from jax.typing import DTypeLike

from input_pipeline.errors import first_line
from input_pipeline.loading.training_set import Batch
from rcore_jax import losses
from rcore_jax.core.config import Config
from rcore_jax.devices import Devices, device_errors
from rcore_jax.experiments import config_files, plugins
from rcore_jax.inference import inputs
from rcore_jax.models.architecture import Architecture
from rcore_jax.runs.state import TrainState
from rcore_jax.training import hosts, resuming
from rcore_jax.training.step import Constants, Step

Arguments = tuple[TrainState, Constants, Batch]

GIB = 2**30
ADVICE = (
    "Lower train.device_batch_size, data.frames or data.resolution, or use more devices with "
    "train.shard_frozen."
)
# The rest is for the batches that wait on the device, the program itself, and fragmentation.
USABLE = 0.93

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Program:
    """A traced function and its executable, or None if compiling ran out of memory, as on TPUs."""

    traced: jax.stages.Traced
    compiled: jax.stages.Compiled | None

    @classmethod
    def of(cls, jitted: jax.stages.Wrapped, *arguments: Any) -> "Program":
        traced = jitted.trace(*arguments)
        try:
            return cls(traced, traced.lower().compile())
        except jax.errors.JaxRuntimeError as error:
            if not device_errors.is_out_of_memory(error):
                raise
            log.info("The compiler gave up: %s", first_line(error))
            return cls(traced, None)

    @functools.cached_property
    def memory(self) -> int | None:
        """The bytes of its arguments, temporaries and results on each device."""
        sizes = self.compiled.memory_analysis() if self.compiled else None
        if not sizes:
            return None
        results = sizes.output_size_in_bytes - sizes.alias_size_in_bytes
        return sizes.argument_size_in_bytes + sizes.temp_size_in_bytes + results

    def share_of(self, limit: float) -> float:
        """Returns its memory over the usable part of `limit`. Above 1, it does not fit."""
        if self.compiled is None:
            # The compiler gave up, so its need is unknown, and the next try takes half the clips.
            return 2
        return (self.memory or 0) / (USABLE * limit)


def step_for(config: Config, architecture: Architecture, devices: Devices, per_epoch: int) -> Step:
    """Returns the config's step on these devices, for `per_epoch` steps in an epoch."""
    model = inputs.of(config.data, config.train).recogniser(architecture, devices)
    return Step(model, config, per_epoch, devices.accumulation_steps(config.train))


def fitted(
    step: Step, devices: Devices, arguments: Arguments, limit: float
) -> tuple[Step, Program]:
    """Compiles ever leaner steps, and returns the first to fit `limit` bytes, or else the last."""
    program = Program.of(_jitted(step), *arguments)
    excess = max(hosts.together(lambda: program.share_of(limit)))
    if excess <= 1:
        return step, program
    saving = _memory_saving(step, devices, excess)
    if saving is None:
        return step, program
    field, value = saving
    log.info(
        "A pass of %d clip(s) a device does not fit in %.1f GiB. Trying %s=%s.",
        step.clips_per_pass,
        USABLE * limit / GIB,
        field,
        value,
    )
    config = config_files.parse(step.config.model_dump(), {field: value})
    leaner = step_for(config, step.model.architecture, devices, step.steps_per_epoch)
    return fitted(leaner, devices, arguments, limit)


def _jitted(step: Step) -> jax.stages.Wrapped:
    """Returns `step.jitted()`. Equal steps, as those of most folds are, get one and trace once."""
    # A plug-in's code may change between two runs in a notebook, while the step stays equal.
    if plugins.used_by(step.config):
        return step.jitted()
    return _jitted_once(step)


@functools.lru_cache(maxsize=8)
def _jitted_once(step: Step) -> jax.stages.Wrapped:
    return step.jitted()


def summary(step: Step, program: Program, devices: Devices) -> dict[str, Any]:
    """Returns the devices, precision, passes and memory of a step, for a run's record or a plan."""
    return {
        "devices": devices.describe(),
        "precision": step.model.compute.precision,
        "passes": step.accumulation_steps,
        "clips_per_pass": step.clips_per_pass,
        "remat": step.model.compute.remat,
        "memory_gib": program.memory and program.memory / GIB,
    }


def abstract_arguments(step: Step, devices: Devices, pairs: losses.Pairs) -> Arguments:
    """Returns the arguments of `step.update` as shapes and shardings, with no data."""
    model = step.model
    replicated = devices.replicated
    weights = {name: _array(replicated, *shape) for name, shape in model.shapes().items()}
    trainable, frozen = model.partition(weights)
    counter = _array(replicated, dtype=np.int32)
    tables = jax.tree.map(lambda table: _array(replicated, *table.shape, dtype=table.dtype), pairs)
    return (
        TrainState(counter, trainable, trainable, trainable),
        Constants(devices.frozen_layout(frozen, step.config.train), tables, counter),
        abstract_batch(step, devices),
    )


def abstract_batch(step: Step, devices: Devices) -> Batch:
    """Returns the shapes and shardings of a whole batch."""
    model = step.model
    rows = devices.by_row
    clips = step.config.train.batch_size
    clip = model.abstract_clip(step.config.data.frames)
    index = _array(rows, clips, dtype=np.int32)
    return Batch(
        clips=_array(rows, clips, *clip.shape, dtype=clip.dtype),
        verb=index,
        object=index,
        donor_verb=index,
        donor_object=index,
        mix_weight=_array(rows, clips),
        extras=_array(rows, clips, len(model.architecture.head.extras), dtype=np.int32),
    )


def _array(sharding: jax.NamedSharding, *shape: int, dtype: DTypeLike = np.float32) -> Any:
    """Returns a stand-in for an array, which the step's arguments take wherever one belongs."""
    return jax.ShapeDtypeStruct(shape, dtype, sharding=sharding)


def _memory_saving(step: Step, devices: Devices, excess: float) -> tuple[str, int | bool] | None:
    """Returns a (field, value) that saves memory and leaves the gradients the same, or None.

    So where a loss compares the clips of a pass, the pass keeps them all.
    """
    if step.clips_per_pass > 1 and not resuming.clips_per_pass(step.config, devices):
        return "train.device_batch_size", max(int(step.clips_per_pass / excess), 1)
    if not step.config.train.remat:
        return "train.remat", True
    return None
