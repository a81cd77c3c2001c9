"""What a config's step will need of its devices and their host, by the compiler's counts."""

import math
from typing import Any

import jax
import numpy as np

from input_pipeline.loading import loader
from rcore_jax import losses
from rcore_jax.core.config import Config
from rcore_jax.devices import Devices
from rcore_jax.experiments import parts
from rcore_jax.inference import features, inputs
from rcore_jax.models.recogniser import Recogniser
from rcore_jax.planning import counts, outline
from rcore_jax.planning.targets import Target
from rcore_jax.towers.video import is_video
from rcore_jax.training import compiling
from rcore_jax.training.compiling import GIB, Program
from rcore_jax.training.experiment import learner_for

FORMAT_VERSION = 1
# What `benchmarks.host` measures for a mixed clip of 16 × 224², on one core of a 2 GHz Xeon.
_SECONDS_PER_PIXEL = 0.026 / (16 * 224**2)
# Few training steps reach more of a device's peak rate.
_SHARE_OF_PEAK = 0.5
_MOST_CORES_PER_DEVICE = 16
# However little a pass computes, launching its kernels takes about this long.
_LEAST_PASS_SECONDS = 0.01
_COUNTS = (
    "memory_gib, traffic_gb, tflop and the collectives are the compiler's counts for each device, "
    "of one pass and the update. They are not measurements, and are null where it gives none."
)


def plan(config: Config, target: Target) -> dict[str, Any]:
    """Compiles the config's step for `target`, and returns what `rcore plan --json` prints."""
    parts.check(config)
    if learner_for(config).has_steps:
        program, choices = _training(config, target)
    else:
        program, choices = _encoding(config, target)
    costs: dict[str, float] = {}
    exchanged = None
    if program.compiled:
        costs = program.compiled.cost_analysis() or {}
        text = program.compiled.as_text()
        if text:
            exchanged = [size for _, size in counts.collectives(text)]
    limit = compiling.USABLE * target.memory
    return {
        "format_version": FORMAT_VERSION,
        **choices,
        "fits": program.share_of(target.memory) <= 1,
        "memory_limit_gib": limit / GIB if math.isfinite(limit) else None,
        "traffic_gb": _in_units(costs.get("bytes accessed"), 1e9),
        "tflop": _in_units(costs.get("flops"), 1e12),
        "collectives": None if exchanged is None else len(exchanged),
        "exchanged_mb": None if exchanged is None else sum(exchanged) / 1e6,
        "counts": _COUNTS,
        "assumed_labels": {"verbs": outline.VERBS, "objects": outline.OBJECTS},
    }


def _training(config: Config, target: Target) -> tuple[Program, dict[str, Any]]:
    """Compiles the training step. Returns it, with its passes and what its host needs."""
    devices = target.devices
    pairs = losses.Pairs.of(outline.vocabulary())
    step = compiling.step_for(config, outline.architecture(config), devices, per_epoch=1000)
    arguments = compiling.abstract_arguments(step, devices, pairs)
    step, program = compiling.fitted(step, devices, arguments, target.memory)
    work = counts.matrix_work(program.traced.jaxpr) / devices.count
    seconds = work / (_SHARE_OF_PEAK * target.rate(step.model.compute.dtype))
    summary = compiling.summary(step, program, devices)
    seconds = max(seconds, summary["passes"] * _LEAST_PASS_SECONDS)
    return program, {
        "program": "training step",
        "batch_size": config.train.batch_size,
        **summary,
        "host": _host(config, devices, seconds),
    }


def _encoding(config: Config, target: Target) -> tuple[Program, dict[str, Any]]:
    """Compiles the towers for one batch, which is all that a closed-form head needs of a device."""
    devices = Devices.of([target.devices.mesh.devices.flat[0]])
    model = Recogniser(outline.architecture(config), devices.compute(config.train))
    towers = {
        name: jax.ShapeDtypeStruct(shape, np.float32)
        for name, shape in model.shapes().items()
        if is_video(name)
    }
    clip = model.abstract_clip(config.data.frames)
    size = devices.inference_batch_size(config.train)
    clips = clip.update(shape=(size, *clip.shape), sharding=devices.replicated)
    encode = features.encoder(model)
    program = Program.of(encode, devices.frozen_layout(towers, config.train), clips)
    return program, {
        "program": "frozen towers",
        "batch_size": size,
        "devices": devices.describe(),
        "precision": model.compute.precision,
        "passes": 1,
        "clips_per_pass": size,
        "remat": False,
        "memory_gib": _in_units(program.memory, GIB),
        "host": None,
    }


def _host(config: Config, devices: Devices, step_seconds: float) -> dict[str, Any] | None:
    """Returns the cores and memory that load a batch in a step's time. None without pixels."""
    data = config.data
    everywhere = devices.mesh.devices.ravel()
    own = sum(device.process_index == everywhere[0].process_index for device in everywhere)
    clips = config.train.batch_size * own // devices.count
    pixels = clips * inputs.of(config.data, config.train).pixels_per_clip
    if not pixels:
        return None
    needed = math.ceil(pixels * _SECONDS_PER_PIXEL / step_seconds)
    loading = min(needed, own * _MOST_CORES_PER_DEVICE)
    workers = loading if data.workers is None else data.workers
    return {
        "devices": own,
        "cores": loading + 1,
        "keeps_up": needed == loading,
        "workers": workers,
        "shared_memory_gb": loader.shared_memory(data, clips, workers) / 1e9,
    }


def _in_units(count: float | None, unit: float) -> float | None:
    """Returns `count / unit`, or None for a count that XLA does not know and gives as negative."""
    return count / unit if count is not None and count >= 0 else None
