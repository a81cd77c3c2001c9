"""A whole experiment: prepare the clips, train or resume, and test the best epoch."""

import contextlib
import dataclasses
import logging
from pathlib import Path
from typing import Any

import numpy as np

from input_pipeline import datasets, loader, preparation
from input_pipeline.clips import SPLITS
from input_pipeline.errors import UserError
from input_pipeline.labels import Labels
from input_pipeline.records import Records
from input_pipeline.training_set import TrainingSet
from rcore_jax.config import Config, flatten
from rcore_jax.losses import Pairs
from rcore_jax.models.architecture import Architecture
from rcore_jax.models.recogniser import Recogniser, Weights
from rcore_jax.training import compilation, faults, hosts, testing, transfer
from rcore_jax.training.checkpoints import Checkpoints
from rcore_jax.training.devices import Devices
from rcore_jax.training.evaluator import Evaluator
from rcore_jax.training.loop import Journal, Loop
from rcore_jax.training.monitor import Monitor
from rcore_jax.training.progress import Progress
from rcore_jax.training.run_folder import RunFolder
from rcore_jax.training.state import TrainState
from rcore_jax.training.step import Constants, Step
from rcore_jax.weights import pretrained

log = logging.getLogger(__name__)


def train(config: Config, workdir: str | Path) -> dict[str, Any]:
    """Trains in `workdir`, going on from its last checkpoint. Returns the test metrics.

    After `jax.distributed.initialize`, every process makes this same call.
    """
    compilation.keep_programs(config.data)
    labels = hosts.leader_first(lambda: datasets.read(config.data))
    labels.require_splits(*SPLITS)
    _warn_of_surprises(config, labels)
    _refuse_unequal_processes(config)
    run = RunFolder(Path(workdir).expanduser().resolve())
    with contextlib.ExitStack() as stack, faults.explained_device_errors(config):
        return _train(config, labels, run, stack)


def _train(
    config: Config, labels: Labels, run: RunFolder, stack: contextlib.ExitStack
) -> dict[str, Any]:
    devices, batch_size = Devices.all(), config.train.batch_size
    accumulation_steps = devices.accumulation_steps(config.train)
    loader.check_shared_memory(config.data, len(devices.own_rows(batch_size)))
    opened = hosts.leader_first(
        lambda: (_lead if hosts.is_leader() else _follow)(config, labels, run, stack)
    )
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


@dataclasses.dataclass(frozen=True)
class _Opened:
    """A run that is ready for its next step. Only the leader knows its state and progress."""

    labels: Labels
    splits: dict[str, Records]
    state: TrainState
    progress: Progress
    checkpoints: Checkpoints | None


def _lead(config: Config, labels: Labels, run: RunFolder, stack: contextlib.ExitStack) -> _Opened:
    stack.enter_context(run.claimed())
    checkpoints = stack.enter_context(contextlib.closing(Checkpoints(run.checkpoints)))
    if checkpoints.latest_step is None:
        labels, splits, state = _start(config, labels, run)
        progress = Progress(select=config.train.select)
    else:
        run.refuse_other_maths(config)
        labels, splits = preparation.prepare(labels, SPLITS, config.data)
        run.resume(config, labels)
        log.info("Resuming %s from step %d", run.path, checkpoints.latest_step)
        state, progress = checkpoints.state(Recogniser(run.architecture)), checkpoints.progress()
    run.write_history(progress.history)
    return _Opened(labels, splits, state, progress, checkpoints)


def _follow(config: Config, labels: Labels, run: RunFolder, stack: contextlib.ExitStack) -> _Opened:
    if not run.path.is_dir():
        raise UserError(
            f"This process cannot see {run.path}, which the first one made. The run folder and "
            "data.cache must be on a file system that all hosts share."
        )
    labels, splits = preparation.prepare(labels, SPLITS, config.data)
    blank = Recogniser(run.architecture).blank_trainable()
    return _Opened(labels, splits, TrainState.initial(blank), Progress(), None)


def _start(
    config: Config, labels: Labels, run: RunFolder
) -> tuple[Labels, dict[str, Records], TrainState]:
    run.refuse_to_start_over()
    # A model that does not load is refused before the long preparation.
    architecture, given = _load(config, labels)
    labels, splits = preparation.prepare(labels, SPLITS, config.data)
    if labels.skipped:
        architecture, given = _load(config, labels)
    model = Recogniser(architecture)
    trainable, frozen = model.partition(model.initialise(config.seed, given))
    run.start(config, architecture, labels, frozen)
    return labels, splits, TrainState.initial(trainable)


def _load(config: Config, labels: Labels) -> tuple[Architecture, Weights]:
    load = transfer.start_from if config.model.start_from else pretrained.load
    return load(config, labels.vocabulary, [*map(labels.extra_names, config.model.head.extras)])


def _refuse_unequal_processes(config: Config) -> None:
    """They would wait for one another for ever, or train on different streams."""
    fields = {name: str(value) for name, value in flatten(config.model_dump()).items()}
    leaders = hosts.from_leader(lambda: fields)
    changed = [name for name in fields if fields[name] != leaders.get(name)]
    if changed := [name for name in changed if name != "data.workers"]:
        raise UserError(f"This process and the first one differ in {', '.join(changed)}.")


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
