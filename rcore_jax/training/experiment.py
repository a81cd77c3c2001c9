"""A whole experiment: prepare the clips, train or resume, and test the best epoch."""

import contextlib
import logging
from pathlib import Path
from typing import Any

import jax
import numpy as np

from input_pipeline import datasets, loader, records
from input_pipeline.clips import SPLITS
from input_pipeline.labels import Labels
from rcore_jax.config import Config
from rcore_jax.evaluation import metrics
from rcore_jax.evaluation.summaries import summarise
from rcore_jax.models.recogniser import Recogniser, Weights
from rcore_jax.training.checkpoints import Checkpoints
from rcore_jax.training.devices import Devices
from rcore_jax.training.inference import Scorer
from rcore_jax.training.loop import Loop
from rcore_jax.training.progress import Progress
from rcore_jax.training.run_folder import RunFolder
from rcore_jax.training.state import TrainState
from rcore_jax.training.step import Constants, Step
from rcore_jax.weights import pretrained

log = logging.getLogger(__name__)


def train(config: Config, workdir: str | Path) -> dict[str, Any]:
    """Trains in `workdir`, going on from its last checkpoint. Returns the test metrics."""
    labels = datasets.read(config.data)
    labels.require_splits(*SPLITS)
    _warn_of_surprises(config, labels)
    run = RunFolder(Path(workdir).expanduser().resolve())
    with run.claimed(), contextlib.closing(Checkpoints(run.checkpoints)) as checkpoints:
        return _train(config, labels, run, checkpoints)


def _train(
    config: Config, labels: Labels, run: RunFolder, checkpoints: Checkpoints
) -> dict[str, Any]:
    devices, vocabulary = Devices.all(), labels.vocabulary
    accumulation_steps = devices.accumulation_steps(config.train)
    start = _start if checkpoints.latest_step is None else _resume
    state, progress = start(config, labels, run, checkpoints, devices)
    run.write_history(progress.history)
    splits = records.prepare({name: labels.split(name) for name in SPLITS}, config.data)

    model = Recogniser(run.architecture, devices.compute(config.train))
    frozen = devices.replicate_frozen(run.frozen_weights(), model.compute)
    scorer = Scorer(model, devices, config)

    def evaluate(weights: Weights, split: str = "val") -> dict[str, Any]:
        scores = scorer.pair_scores(weights, splits[split])
        return metrics.open_world(summarise(scores, labels.pair_indices(split)), vocabulary)

    steps_per_epoch = max(len(splits["train"]) // config.train.batch_size, 1)
    step = Step(model, config, steps_per_epoch, accumulation_steps)
    _introduce(step, labels, state, devices)
    tables = vocabulary.seen, vocabulary.frequent_by_conditionals, np.int32(config.seed)
    verbs, objects = np.divmod(labels.pair_indices("train"), len(vocabulary.objects))
    Loop(
        step=step,
        constants=Constants(frozen, *devices.replicate(tables)),
        training_set=loader.TrainingSet(
            splits["train"], verbs, objects, config.data.resolution, config.cpr.mixing
        ),
        validate=evaluate,
        devices=devices,
        run=run,
        checkpoints=checkpoints,
    ).run_to_end(state, progress)

    best = progress.best
    assert best is not None
    trainable = checkpoints.trainable(best["step"], _trainable_shapes(model, devices))
    provenance = {
        "split": "test",
        "epoch": best["epoch"],
        "step": best["step"],
        "seed": config.seed,
    }
    results = evaluate(trainable | frozen, "test") | {
        "provenance": provenance | {"labels_digest": labels.digest()},
        "format_version": metrics.FORMAT_VERSION,
    }
    run.write_metrics(results)
    return results


def _start(
    config: Config, labels: Labels, run: RunFolder, checkpoints: Checkpoints, devices: Devices
) -> tuple[TrainState, Progress]:
    architecture, given = pretrained.load(config, labels.vocabulary)
    model = Recogniser(architecture)
    trainable, frozen = model.partition(model.initialise(config.seed, given))
    run.start(config, architecture, labels, frozen)
    return devices.replicate(TrainState.initial(trainable)), Progress()


def _resume(
    config: Config, labels: Labels, run: RunFolder, checkpoints: Checkpoints, devices: Devices
) -> tuple[TrainState, Progress]:
    run.resume(config, labels)
    log.info("Resuming %s from step %d", run.path, checkpoints.latest_step)
    like = _trainable_shapes(Recogniser(run.architecture), devices)
    return checkpoints.state(like), checkpoints.progress()


def _trainable_shapes(model: Recogniser, devices: Devices) -> Weights:
    shapes, _ = model.partition(model.shapes())
    return {
        name: jax.ShapeDtypeStruct(shape, np.float32, sharding=devices.replicated)
        for name, shape in shapes.items()
    }


def _warn_of_surprises(config: Config, labels: Labels) -> None:
    vocabulary = labels.vocabulary
    for kind, names in zip(("verbs", "objects"), vocabulary.untrained_names(), strict=True):
        if names:
            shown = ", ".join(map(repr, names[:10])) + (", ..." if len(names) > 10 else "")
            log.warning("No training clip shows %d of the %s: %s.", len(names), kind, shown)
    seen = vocabulary.seen.ravel()[labels.pair_indices("val")]
    if seen.all() or not seen.any():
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
