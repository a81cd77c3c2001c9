"""Getting a run ready for its next step: started or resumed, in every process."""

import contextlib
import dataclasses
import logging

from input_pipeline import preparation
from input_pipeline.clips import SPLITS
from input_pipeline.errors import UserError
from input_pipeline.labels import Labels
from input_pipeline.records import Records
from rcore_jax.config import Config, flatten
from rcore_jax.models.architecture import Architecture
from rcore_jax.models.recogniser import Recogniser, Weights
from rcore_jax.training import hosts, transfer
from rcore_jax.training.checkpoints import Checkpoints
from rcore_jax.training.progress import Progress
from rcore_jax.training.run_folder import RunFolder
from rcore_jax.training.state import TrainState
from rcore_jax.weights import pretrained

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Opened:
    """A run that is ready for its next step. Only the leader knows its state and progress."""

    labels: Labels
    splits: dict[str, Records]
    state: TrainState
    progress: Progress
    checkpoints: Checkpoints | None


def refuse_unequal_processes(config: Config) -> None:
    """They would wait for one another for ever, or train on different streams."""
    leaders, *others = hosts.together(lambda: flatten(config.model_dump()))
    changed = {name for fields in others for name in leaders if fields.get(name) != leaders[name]}
    if changed := changed - {"data.workers"}:
        raise UserError(f"The processes differ in {', '.join(sorted(changed))}. Make them alike.")


def open_run(config: Config, labels: Labels, run: RunFolder, stack: contextlib.ExitStack) -> Opened:
    """`stack` holds the folder's lock and its checkpoints."""
    return hosts.leader_first(
        lambda: _lead(config, labels, run, stack), lambda: _follow(config, labels, run)
    )


def _lead(config: Config, labels: Labels, run: RunFolder, stack: contextlib.ExitStack) -> Opened:
    stack.enter_context(run.claimed())
    checkpoints = stack.enter_context(contextlib.closing(Checkpoints(run.checkpoints)))
    if checkpoints.latest_step is None:
        labels, splits, state = _start(config, labels, run)
        progress = Progress(select=config.train.select)
    else:
        run.refuse_other_maths(config)
        _warn_of_other_masks(run.config, config)
        labels, splits = preparation.prepare(labels, SPLITS, config.data)
        run.resume(config, labels)
        log.info("Resuming %s from step %d", run.path, checkpoints.latest_step)
        state, progress = checkpoints.state(Recogniser(run.architecture)), checkpoints.progress()
    run.write_history(progress.history)
    return Opened(labels, splits, state, progress, checkpoints)


def _follow(config: Config, labels: Labels, run: RunFolder) -> Opened:
    if not run.path.is_dir() or not preparation.is_prepared(labels, SPLITS, config.data):
        raise UserError(
            f"Cannot see the run in {run.path}, or its records in {config.data.cache}. The run "
            "folder, the clips and data.cache must be on a file system that all hosts share."
        )
    labels, splits = preparation.prepare(labels, SPLITS, config.data)
    blank = Recogniser(run.architecture).blank_trainable()
    return Opened(labels, splits, TrainState.initial(blank), Progress(), None)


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


def _warn_of_other_masks(before: Config, now: Config) -> None:
    side = now.data.resolution
    cells = [min(config.cpr.mixing.mask_resolution or side, side) for config in (before, now)]
    if now.cpr.mixing.probability and cells[0] != cells[1]:
        log.warning(
            "The motion masks will be slightly different from here on. To keep them, set "
            "cpr.mixing.mask_resolution=%s.",
            before.cpr.mixing.mask_resolution,
        )
