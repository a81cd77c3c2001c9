"""Learning step by step: start or resume, run the loop, and keep the best epoch."""

import contextlib
import dataclasses
import logging
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import numpy as np

from input_pipeline.clips import SPLITS
from input_pipeline.errors import UserError
from input_pipeline.labels import Labels
from rcore_jax import losses
from rcore_jax.core.config import Config
from rcore_jax.devices import Devices
from rcore_jax.evaluation.metrics import brief
from rcore_jax.experiments import config_files, parts
from rcore_jax.experiments.methods import NO_CPR
from rcore_jax.inference import features, inputs
from rcore_jax.inference.evaluator import Evaluator
from rcore_jax.models.recogniser import Weights
from rcore_jax.runs import writing
from rcore_jax.runs.folder import RunFolder
from rcore_jax.runs.progress import Progress
from rcore_jax.runs.state import TrainState
from rcore_jax.training import compiling, hosts, resuming, starting
from rcore_jax.training.callbacks import Callback
from rcore_jax.training.learner import FinalModel, Learnt
from rcore_jax.training.loop import Loop, Outputs
from rcore_jax.training.monitor import Monitor
from rcore_jax.training.starting import ReadyRun
from rcore_jax.training.step import Constants, Step
from rcore_jax.training.tensorboard import EventWriter

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class TrainedModel(FinalModel):
    """The best epoch of a run by gradient descent. Only process 0 has a `monitor`."""

    epoch: int
    trainable: Weights
    progress: Progress
    monitor: Monitor | None

    @contextlib.contextmanager
    def stored_in(self, run: RunFolder) -> Iterator[RunFolder]:
        with writing.replacing_with_epoch(run, self.epoch) as draft:
            draft.write_history(self.progress.history)
            draft.write_best_weights(self.trainable)
            yield draft

    def announce(self, metrics: dict[str, Any]) -> None:
        if self.monitor:
            self.monitor.end(self.progress.step, metrics)


@dataclasses.dataclass(frozen=True)
class Descent:
    """The `Learner` by gradient descent. It keeps val's best epoch or, without val, the last.

    The run's lock and its open files close with `stack`.
    """

    config: Config
    callbacks: Sequence[Callback]
    stack: contextlib.ExitStack

    has_steps = True
    required_splits = SPLITS

    @classmethod
    def cache_features(cls, config: Config, labels: Labels) -> int:
        """Caches the frozen towers' features of every clip, and returns how many clips that is."""
        model, weights = starting.initial_model(config, labels)
        records, _ = features.cached(
            model.architecture, weights, labels.clips, config.data, config.train
        )
        return len(records)

    def learn(self, labels: Labels, run: RunFolder, cross_validated: bool = False) -> TrainedModel:
        config = _without_cpr_on_one_object(self.config, labels)
        devices = Devices.all()
        _warn_of_surprises(config, labels)
        # A batch that the devices cannot share is refused before any clip is decoded.
        devices.accumulation_steps(config.train)
        own_clips = len(devices.own_rows(config.train.batch_size))
        workers = inputs.of(config.data, config.train).loader_workers(
            own_clips, hosts.processes_here()
        )
        loading = config_files.parse(config.model_dump(), {"data.workers": workers})
        ready = starting.start_or_resume(config, labels, run, self.stack, cross_validated)
        return self._run(config_files.with_sections(run.config, loading, ["data"]), ready, run)

    def learn_fold(self, labels: Labels, run: RunFolder) -> Learnt:
        with contextlib.ExitStack() as stack:
            learnt = Descent(self.config, (), stack).learn(labels, run)
            with learnt.stored_in(run):
                return learnt

    def _run(self, config: Config, ready: ReadyRun, run: RunFolder) -> TrainedModel:
        """Trains from where `ready` stands to the last epoch, and returns the best epoch."""
        devices = Devices.all()
        labels = ready.labels
        splits = ready.splits
        state = devices.replicate(hosts.leaders_arrays(ready.state))
        progress = Progress(**hosts.from_leader(lambda: dataclasses.asdict(ready.progress)))
        frozen = devices.place_frozen(run.frozen_weights(), config.train)
        constants = Constants(
            frozen=frozen,
            pairs=devices.replicate(losses.Pairs.of(labels.vocabulary)),
            seed=devices.replicate(np.int32(config.seed)),
        )

        per_epoch = max(len(splits["train"]) // config.train.batch_size, 1)
        step = compiling.step_for(config, run.architecture, devices, per_epoch)
        update = None
        if progress.step < config.train.epochs * per_epoch:
            step, update = _compiled(step, devices, state, constants, run)
        _introduce(step, labels, state, devices)
        model = step.model
        reading = inputs.of(step.config.data, step.config.train)
        evaluator = Evaluator(model, devices, reading, run.vocabulary, labels, splits, run.prior)

        def validate(weights: Weights) -> dict[str, Any] | None:
            if "val" not in splits:
                return None
            return brief(evaluator.evaluate(weights, "val").main)

        outputs = None
        if ready.checkpoints:
            events = EventWriter(run.events, config.defining_fields(), progress.step)
            monitor = Monitor(events, config.train, self.callbacks, progress.step, per_epoch)
            self.stack.callback(monitor.close)
            outputs = Outputs(run, ready.checkpoints, monitor)
        if update:
            training_set = reading.training_set.of(
                labels,
                splits["train"],
                config.data,
                config.cpr.mixing,
                model.architecture.extra_names,
            )
            loop = Loop(step, update, constants, training_set, validate, devices, outputs)
            loop.run_to_end(state, progress)

        best = ready.state.trainable
        if outputs:
            best = outputs.checkpoints.best_trainable(progress, model)

        assert progress.best
        weights = devices.replicate(hosts.leaders_arrays(best)) | frozen
        return TrainedModel(
            evaluator=evaluator,
            weights=weights,
            epoch=progress.best["epoch"],
            frozen=None,
            trainable=best,
            progress=progress,
            monitor=outputs.monitor if outputs else None,
        )


def _without_cpr_on_one_object(config: Config, labels: Labels) -> Config:
    """Turns mixing off if train has no second object to mix in, as with plain classes."""
    trained_objects = np.count_nonzero(labels.vocabulary.seen.any(axis=0))
    if trained_objects > 1 or not config.cpr.mixing.probability:
        return config
    log.info("There is no other object to mix into a clip, so this run has no CPR.")
    return config_files.parse(config.model_dump(), NO_CPR)


def _compiled(
    step: Step, devices: Devices, state: TrainState, constants: Constants, run: RunFolder
) -> tuple[Step, jax.stages.Compiled]:
    """Compiles the step in passes that fit every device, and notes in the run how it did."""
    limit = min(hosts.together(devices.memory_limit))
    arguments = state, constants, compiling.abstract_batch(step, devices)
    step, program = compiling.fitted(step, devices, arguments, limit)
    if program.compiled is None:
        raise UserError(f"The step does not fit the devices' memory. {compiling.ADVICE}")
    if program.share_of(limit) > 1:
        log.warning("The step is unlikely to fit the devices' memory. %s", compiling.ADVICE)
    if hosts.is_leader():
        run.note(step=compiling.summary(step, program, devices))
    return step, program.compiled


def _warn_of_surprises(config: Config, labels: Labels) -> None:
    """Warns of settings that will not do what they seem to."""
    vocabulary = labels.vocabulary
    seen = vocabulary.seen.ravel()[labels.pair_indices("val")]
    has_one_kind = seen.size and (seen.all() or not seen.any())
    if config.train.select == "harmonic_mean" and vocabulary.has_objects and has_one_kind:
        absent = "unseen" if seen.all() else "seen"
        log.warning("val has no %s pairs, so accuracy chooses the best epoch, not H.M.", absent)
    ramps = {
        term.field: term.ramp(config)
        for term in losses.terms_of(config).values()
        if term.is_on(config)
    }
    for name, ramp in ramps.items():
        if ramp.first_epoch >= config.train.epochs:
            log.warning(
                "%s will have no effect: training ends before it starts. Lower its start_epoch "
                "and end_epoch, or raise train.epochs.",
                name,
            )
    if config.model.video.use_lora and "model.video.lora" in parts.unread_fields(config.model):
        log.warning("A %s tower has no LoRA.", config.model.video.kind)


def _introduce(step: Step, labels: Labels, state: TrainState, devices: Devices) -> None:
    verbs, objects = labels.vocabulary.shape
    clips = ", ".join(f"{len(labels.split(name)):,} {name}" for name in SPLITS)
    if labels.vocabulary.has_objects:
        log.info("%d verbs × %d objects; %s clips", verbs, objects, clips)
    else:
        log.info("%d classes; %s clips", verbs, clips)
    log.info(
        "%s trainable weights on %s, in %s; each batch of %d takes %d pass(es) of %d a device",
        f"{sum(weight.size for weight in state.trainable.values()):,}",
        devices.describe(),
        np.dtype(step.model.compute.dtype).name,
        step.config.train.batch_size,
        step.accumulation_steps,
        step.clips_per_pass,
    )
    if step.accumulation_steps > 1 and resuming.clips_per_pass(step.config, devices):
        log.warning(
            "Losses that compare clips, such as C2C's independence and prior terms, see those of "
            "one pass, not of the batch. If memory allows, raise train.device_batch_size, perhaps "
            "with train.remat."
        )
