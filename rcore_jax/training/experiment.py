"""A whole experiment: read the labels, learn, and test."""

import contextlib
import os
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import jax
from ml_collections import ConfigDict

from input_pipeline import datasets
from input_pipeline.errors import UserError
from input_pipeline.labels import Labels, read_labels
from input_pipeline.labels.rows import Rows, as_cells
from input_pipeline.splits import given_folds
from rcore_jax.core.config import Config
from rcore_jax.devices import compilation_cache, device_errors
from rcore_jax.experiments import config_files, parts
from rcore_jax.heads import HEADS
from rcore_jax.heads.closed_form import ClosedFormHead
from rcore_jax.inference import inputs, training_statistics
from rcore_jax.runs.folder import RunFolder
from rcore_jax.training import crossvalidation, evaluating, hosts, resuming, starting, uncut
from rcore_jax.training.callbacks import Callback
from rcore_jax.training.descent import Descent
from rcore_jax.training.fitting import Fitting
from rcore_jax.training.learner import FinalModel, Learner

FOLDS = 5


def train(
    config: Config | ConfigDict,
    workdir: str | Path,
    *,
    rows: Rows | None = None,
    callbacks: Sequence[Callback] = (),
) -> dict[str, Any]:
    """Trains, going on from any checkpoint, and returns the test metrics of the best epoch.

    With a head that is fitted in closed form, labels with no test split are cross-validated.
    After `jax.distributed.initialize`, every process makes this same call.

    Args:
        config: From `load_config`, or from `default_config`.
        workdir: The run folder.
        rows: In place of `data.labels`: a dictionary for each clip, with the columns of a label
            table. Paths start from `data.videos`, or else from the working directory.
        callbacks: Functions that process 0 calls with each `Event`.
    """
    rows = None if rows is None else list(rows)
    config, run = _checked(config, workdir, rows)
    labels = _read(config, rows)
    with _learner(config, callbacks) as learner:
        labels.require_splits(*learner.required_splits)
        if not labels.split("test"):
            return _keep(*crossvalidation.run_folds(learner, config, labels, FOLDS, run), run, rows)
        learnt = learner.learn(labels, run)
        publish = evaluating.evaluate_best(
            learnt.evaluator, learnt.weights, run.path.name, learnt.epoch, "test", run.path
        )
        return _keep(learnt, publish, run, rows)


def crossvalidate(
    config: Config | ConfigDict,
    out: str | Path,
    *,
    folds: int | Sequence[str | os.PathLike[str]] = FOLDS,
    rows: Rows | None = None,
) -> dict[str, Any]:
    """Tests every clip on models that never met its recording, and returns the pooled metrics.

    Args:
        config: From `load_config`, or from `default_config`. Any split in its labels is ignored.
        out: A run folder, for the pooled results and a final model that is fitted on all clips.
        folds: How many groups to deal the recordings and the pairs to, or a label table with a
            split for each fold.
        rows: As for `train`.
    """
    if jax.process_count() > 1:
        raise UserError("Cross-validation runs in one process.")
    rows = None if rows is None else list(rows)
    config, run = _checked(config, out, rows)
    chosen: int | list[Labels]
    if isinstance(folds, int):
        chosen, labels = folds, _read(config, rows)
    else:
        chosen = given_folds.read_folds(folds, config.data.videos, config.data)
        labels = given_folds.all_clips(chosen)
        table = {"data.dataset": "custom", "data.labels": labels.path}
        config = config_files.parse(config.model_dump(), table)
    with _learner(config, ()) as learner:
        learnt, publish = crossvalidation.run_folds(learner, config, labels, chosen, run)
        return _keep(learnt, publish, run, rows, folds if isinstance(folds, int) else FOLDS)


def learner_for(config: Config) -> type[Fitting] | type[Descent]:
    """The one place that decides between a closed form and gradient descent."""
    return Fitting if issubclass(HEADS[config.model.head.kind], ClosedFormHead) else Descent


def _checked(
    config: Config | ConfigDict, workdir: str | Path, rows: Rows | None
) -> tuple[Config, RunFolder]:
    fields = config.to_dict() if isinstance(config, ConfigDict) else config.model_dump()
    place = {
        "data.dataset": "custom",
        "data.labels": None,
        "data.videos": fields["data"]["videos"] or ".",
    }
    config = config_files.parse(fields, {} if rows is None else place)
    for folder in str(workdir), config.data.cache:
        if re.match(r"[a-z][a-z\d]+:/", folder):
            raise UserError(
                f"{folder} is in a bucket, but runs and the cache need a file system. Mount it, as "
                "with gcsfuse, and give the path of the mount."
            )
    run = RunFolder(Path(workdir).expanduser().resolve())
    config = resuming.as_begun(config, run)
    # A run that has begun goes on with the parts that it has.
    if not run.has_begun:
        parts.check(config)
    compilation_cache.enable(config.data)
    device_errors.start_devices()
    starting.refuse_unequal_processes(config)
    return config, run


def _read(config: Config, rows: Rows | None) -> Labels:
    if rows is None:
        labels = hosts.leader_first(lambda: datasets.read(config.data))
    else:
        labels = read_labels(rows, config.data.videos, config.data)
    (
        labels if any(clip.split for clip in labels.clips) else labels.all_in("train")
    ).warn_of_oddities()
    return labels


@contextlib.contextmanager
def _learner(config: Config, callbacks: Sequence[Callback]) -> Iterator[Learner]:
    with contextlib.ExitStack() as stack, device_errors.explained(config):
        yield learner_for(config)(config, callbacks, stack)


def _keep(
    learnt: FinalModel,
    publish: Callable[[RunFolder], dict[str, Any]],
    run: RunFolder,
    rows: Rows | None,
    folds: int = FOLDS,
) -> dict[str, Any]:
    """Puts the model, its results and its rows into `run` together, and returns the metrics."""
    frame_model = uncut.learn(learnt, folds)

    def write() -> dict[str, Any]:
        with learnt.stored_in(run) as draft:
            if frame_model:
                uncut.write(frame_model, draft)
            if rows is not None:
                draft.write_rows(as_cells(rows))
            return publish(draft)

    metrics = hosts.from_leader(write)
    # Where hosts share the weights, the first timeline measures the footage instead.
    if jax.process_count() == 1:
        labels, config = learnt.evaluator.labels, learnt.evaluator.config
        training_statistics.measure(run, labels, learnt.weights, inputs.of(config), learnt.frozen)
    if hosts.is_leader():
        learnt.announce(metrics)
    return metrics
