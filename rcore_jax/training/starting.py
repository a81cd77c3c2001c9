"""Getting a run ready for its next step: started or resumed, in every process."""

import contextlib
import dataclasses
import logging
from collections.abc import Mapping

from input_pipeline.cache.records import Records
from input_pipeline.clips import SPLITS
from input_pipeline.errors import UserError
from input_pipeline.labels import Labels
from input_pipeline.loading.feature_set import FeatureRecords
from rcore_jax.core.config import Config, flatten
from rcore_jax.devices import Devices
from rcore_jax.experiments import building, parts
from rcore_jax.inference import inputs
from rcore_jax.models.recogniser import Recogniser, Weights
from rcore_jax.runs import writing
from rcore_jax.runs.checkpoints import Checkpoints
from rcore_jax.runs.folder import RunFolder
from rcore_jax.runs.manifest import Manifest
from rcore_jax.runs.progress import BY_COMPONENT, Progress
from rcore_jax.runs.state import TrainState
from rcore_jax.training import hosts, resuming, transfer

Splits = Mapping[str, Records | FeatureRecords]

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class ReadyRun:
    """A run before its next step. Outside process 0, `state` and `progress` are blanks."""

    labels: Labels
    splits: Splits
    state: TrainState
    progress: Progress
    checkpoints: Checkpoints | None


def refuse_unequal_processes(config: Config) -> None:
    """Processes with different configs would wait for ever, or train on different batches."""
    leaders, *others = hosts.together(lambda: flatten(config.model_dump()))
    changed = {name for fields in others for name in leaders if fields.get(name) != leaders[name]}
    changed.discard("data.workers")
    if changed:
        raise UserError(f"The processes differ in {', '.join(sorted(changed))}. Make them alike.")


def start_or_resume(
    config: Config,
    labels: Labels,
    run: RunFolder,
    stack: contextlib.ExitStack,
    cross_validated: bool,
) -> ReadyRun:
    """Caches the clips, and starts `run` or loads its latest checkpoint.

    The folder's lock and the checkpoints close with `stack`. A new manifest records
    `cross_validated`. Afterwards use `run.config`, which has any fields that the run inherited.
    """
    return hosts.leader_first(
        lambda: _lead(config, labels, run, stack, cross_validated),
        lambda: _follow(config, labels, run),
    )


def _lead(
    config: Config,
    labels: Labels,
    run: RunFolder,
    stack: contextlib.ExitStack,
    cross_validated: bool,
) -> ReadyRun:
    """Does process 0's part: it alone takes the folder, fills the cache and reads checkpoints."""
    stack.enter_context(writing.locked(run))
    checkpoints = stack.enter_context(contextlib.closing(Checkpoints(run.checkpoints)))
    if checkpoints.latest_step is None:
        labels, splits, state = _start(config, labels, run, cross_validated)
        progress = Progress(select=run.manifest.select)
    else:
        config = resuming.continued(config, run, Devices.all())
        labels, splits = _prepare_again(config, labels, run)
        resuming.record(config, labels, run)
        log.info("Resuming %s from step %d", run.path, checkpoints.latest_step)
        state = checkpoints.state()
        progress = checkpoints.progress()
    run.write_history(progress.history)
    return ReadyRun(labels, splits, state, progress, checkpoints)


def _follow(config: Config, labels: Labels, run: RunFolder) -> ReadyRun:
    """Does another process's part, once process 0 has done its own: it only opens the clips."""
    if not run.path.is_dir() or not inputs.of(config.data, config.train).is_prepared(labels):
        raise UserError(
            f"Cannot see the run in {run.path}, or its clips in {config.data.cache}. The run "
            "folder, the clips and data.cache must be on a file system that all hosts share."
        )
    labels, splits = _prepare_again(config, labels, run)
    blank = Recogniser(run.architecture).blank_trainable()
    return ReadyRun(labels, splits, TrainState.initial(blank), Progress(), None)


def _start(
    config: Config, labels: Labels, run: RunFolder, cross_validated: bool
) -> tuple[Labels, Splits, TrainState]:
    """Writes a new run's folder. Returns the usable labels, their splits and the first state."""
    if run.is_finished:
        raise UserError(
            f"{run.path} holds a finished model, and no checkpoint to resume from. "
            "Choose another --workdir."
        )
    parts.check(config)
    # A model that does not load is refused before the long preparation.
    model, weights = initial_model(config, labels)
    labels, splits = inputs.of(config.data, config.train).prepare(
        lambda: (model.architecture, weights), labels, _splits(labels)
    )
    if labels.skipped:
        # A name may have gone with the clips that were skipped.
        model, weights = initial_model(config, labels)
    trainable, frozen = model.partition(weights)
    parent = None
    if config.model.start_from:
        parent = transfer.parent_of(config)
        config = transfer.as_built(config, model.architecture)
    manifest = Manifest.new(config, model.architecture, labels).updated(
        cross_validated=cross_validated,
        clips_per_pass=resuming.clips_per_pass(config, Devices.all()),
    )
    recognisers = {model.owner(name) for name in trainable}
    if config.train.select == "seen" and len(recognisers) > 1:
        manifest = manifest.updated(select=BY_COMPONENT)
    writing.start(run, manifest, labels, frozen, parent)
    return labels, splits, TrainState.initial(trainable)


def _prepare_again(config: Config, labels: Labels, run: RunFolder) -> tuple[Labels, Splits]:
    return inputs.of(config.data, config.train).prepare(run.towers, labels, _splits(labels))


def _splits(labels: Labels) -> list[str]:
    return [name for name in SPLITS if labels.split(name)]


def initial_model(config: Config, labels: Labels) -> tuple[Recogniser, Weights]:
    """Returns the config's model for these labels, with all of its weights before training."""
    load = transfer.start_from if config.model.start_from else building.load
    extras = [labels.extra_names(component) for component in config.model.head.extras]
    architecture, given = load(config, labels.vocabulary, extras)
    model = Recogniser(architecture)
    return model, model.initialise(config.seed, given)
