"""A whole experiment: prepare the clips, train or resume, and test the best epoch."""

import contextlib
import dataclasses
import logging
from pathlib import Path
from typing import Any

import numpy as np

from input_pipeline import datasets, loader
from input_pipeline.clips import SPLITS
from input_pipeline.labels import Labels
from input_pipeline.training_set import TrainingSet
from rcore_jax.config import Config
from rcore_jax.losses import Pairs
from rcore_jax.models.recogniser import Recogniser
from rcore_jax.training import compilation, faults, hosts, opening, testing
from rcore_jax.training.devices import Devices
from rcore_jax.training.evaluator import Evaluator
from rcore_jax.training.loop import Journal, Loop
from rcore_jax.training.monitor import Monitor
from rcore_jax.training.progress import Progress
from rcore_jax.training.run_folder import RunFolder
from rcore_jax.training.state import TrainState
from rcore_jax.training.step import Constants, Step

log = logging.getLogger(__name__)


def train(config: Config, workdir: str | Path) -> dict[str, Any]:
    """Trains in `workdir`, going on from its last checkpoint. Returns the test metrics.

    After `jax.distributed.initialize`, every process makes this same call.
    """
    compilation.keep_programs(config.data)
    opening.refuse_unequal_processes(config)
    labels = hosts.leader_first(lambda: datasets.read(config.data))
    labels.require_splits(*SPLITS)
    _warn_of_surprises(config, labels)
    run = RunFolder(Path(workdir).expanduser().resolve())
    with contextlib.ExitStack() as stack, faults.explained_device_errors(config):
        return _train(config, labels, run, stack)


def _train(
    config: Config, labels: Labels, run: RunFolder, stack: contextlib.ExitStack
) -> dict[str, Any]:
    devices, batch_size = Devices.all(), config.train.batch_size
    accumulation_steps = devices.accumulation_steps(config.train)
    own_clips = len(devices.own_rows(batch_size))
    hosts.together(lambda: loader.check_shared_memory(config.data, own_clips))
    opened = opening.open_run(config, labels, run, stack)
    labels, splits, checkpoints = opened.labels, opened.splits, opened.checkpoints
    state = devices.replicate(hosts.leaders_arrays(opened.state))
    progress = Progress(**hosts.from_leader(lambda: dataclasses.asdict(opened.progress)))

    vocabulary = labels.vocabulary
    model = Recogniser(run.architecture, devices.compute(config.train))
    frozen = devices.place_frozen(run.frozen_weights(), config.train)
    evaluator = Evaluator(model, devices, config, vocabulary, labels, splits)
    per_epoch = max(len(splits["train"]) // batch_size, 1)
    step = Step(model, config, per_epoch, accumulation_steps)
    _introduce(step, labels, state, devices)

    journal = None
    if checkpoints:
        monitor = Monitor(run.events, progress.step, per_epoch, config.train.epochs, batch_size)
        journal = Journal(run, checkpoints, stack.enter_context(contextlib.closing(monitor)))
    Loop(
        step=step,
        constants=Constants(
            frozen, *devices.replicate((Pairs.of(vocabulary), np.int32(config.seed)))
        ),
        training_set=TrainingSet.of(
            labels, splits["train"], config.data, config.cpr.mixing, model.architecture.extra_names
        ),
        validate=lambda weights: evaluator.evaluate(weights, "val").brief(),
        devices=devices,
        journal=journal,
    ).run_to_end(state, progress)

    best, trainable = progress.best, opened.state.trainable
    assert best is not None
    if checkpoints:
        run.write_best_weights(trainable := checkpoints.trainable(best["step"], model))
    weights = devices.replicate(hosts.leaders_arrays(trainable)) | frozen
    return testing.conclude(evaluator, weights, run, best["epoch"], "test", run.path)


def _warn_of_surprises(config: Config, labels: Labels) -> None:
    vocabulary = labels.vocabulary
    labels.warn_of_oddities()
    seen = vocabulary.seen.ravel()[labels.pair_indices("val")]
    if config.train.select == "harmonic_mean" and (seen.all() or not seen.any()):
        absent = "unseen" if seen.all() else "seen"
        log.warning("val has no %s pairs, so accuracy chooses the best epoch, not H.M.", absent)
    for name, ramp in ("torc", config.torc), ("cpr.margin_loss", config.cpr.margin_loss):
        first_active = ramp.start_epoch + (ramp.end_epoch > ramp.start_epoch)
        if ramp.weight and first_active >= config.train.epochs:
            log.warning(
                "%s will have no effect: training ends before it starts. Lower its start_epoch "
                "and end_epoch, or raise train.epochs.",
                name,
            )


def _introduce(step: Step, labels: Labels, state: TrainState, devices: Devices) -> None:
    verbs, objects = labels.vocabulary.shape
    clips = ", ".join(f"{len(labels.split(name)):,} {name}" for name in SPLITS)
    log.info("%d verbs × %d objects; %s clips", verbs, objects, clips)
    log.info(
        "%s trainable weights on %s, in %s; each batch of %d takes %d pass(es)",
        f"{sum(weight.size for weight in state.trainable.values()):,}",
        devices.describe(),
        np.dtype(step.model.compute.dtype).name,
        step.config.train.batch_size,
        step.accumulation_steps,
    )
    loss = step.config.loss
    if step.accumulation_steps > 1 and loss.independence_weight + loss.prior_weight:
        log.warning(
            "C2C's independence and prior terms see the clips of one pass, not of the batch. If "
            "memory allows, raise train.device_batch_size, perhaps with train.remat."
        )
