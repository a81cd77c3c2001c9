"""A whole experiment: read the labels, learn, and test."""

import contextlib
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import jax
from ml_collections import ConfigDict

from input_pipeline import datasets
from input_pipeline.errors import UserError
from input_pipeline.labels import Labels, read_labels
from input_pipeline.labels.rows import Rows, as_cells
from input_pipeline.settings import DataSettings
from input_pipeline.splits import given_folds
from rcore_jax.core.config import Config
from rcore_jax.devices import compilation_cache, device_errors
from rcore_jax.experiments import config_files, parts
from rcore_jax.heads import HEADS
from rcore_jax.heads.closed_form import ClosedFormHead
from rcore_jax.inference import training_statistics
from rcore_jax.runs.folder import RunFolder
from rcore_jax.timeline.frames.training import Trained
from rcore_jax.training import crossvalidation, evaluating, hosts, resuming, starting, uncut
from rcore_jax.training.callbacks import Callback
from rcore_jax.training.descent import Descent
from rcore_jax.training.fitting import FittedModel, Fitting
from rcore_jax.training.learner import FinalModel, Learner, TestResults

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
    config, run = _prepared(config, workdir, has_rows=rows is not None)
    labels = _read_labels(config.data, rows)
    with _learner(config, callbacks) as learner:
        labels.require_splits(*learner.required_splits)
        if not labels.split("test"):
            pooled = crossvalidation.run_folds(learner, config.seed, labels, FOLDS, run)
            return _finish(pooled.final, pooled, run, rows)
        final = learner.learn(labels, run)
        tested = evaluating.evaluate_split(
            final.evaluator, final.weights, final.frozen, "test", title=run.path.name, out=run.path
        )
        return _finish(final, tested, run, rows)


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
    config, run = _prepared(config, out, has_rows=rows is not None)
    chosen: int | list[Labels]
    if isinstance(folds, int):
        chosen = folds
        labels = _read_labels(config.data, rows)
    else:
        chosen = given_folds.read_folds(folds, config.data.videos, config.data)
        labels = given_folds.all_clips(chosen)
        table = {"data.dataset": "custom", "data.labels": labels.path}
        config = config_files.parse(config.model_dump(), table)
    with _learner(config, ()) as learner:
        pooled = crossvalidation.run_folds(learner, config.seed, labels, chosen, run)
        timeline_folds = folds if isinstance(folds, int) else FOLDS
        return _finish(pooled.final, pooled, run, rows, timeline_folds)


def learner_for(config: Config) -> type[Fitting] | type[Descent]:
    """The one place that decides between a closed form and gradient descent."""
    return Fitting if issubclass(HEADS[config.model.head.kind], ClosedFormHead) else Descent


def _prepared(
    asked: Config | ConfigDict, workdir: str | Path, has_rows: bool
) -> tuple[Config, RunFolder]:
    """Refuses what is wrong before any long work, and starts the devices.

    Returns the validated config, with any fields that a run in `workdir` keeps, and that run.
    """
    config = _validated(asked, has_rows)
    _refuse_a_bucket(str(workdir))
    _refuse_a_bucket(config.data.cache)
    run = RunFolder(Path(workdir).expanduser().resolve())
    config = resuming.as_begun(config, run)
    # A run that has begun goes on with the parts that it has.
    if not run.has_begun:
        parts.check(config)
    compilation_cache.enable(config.data)
    device_errors.start_devices()
    starting.refuse_unequal_processes(config)
    return config, run


def _validated(config: Config | ConfigDict, has_rows: bool) -> Config:
    """Returns the config as a `Config`. Where rows are the labels, it names no others."""
    fields = config.to_dict() if isinstance(config, ConfigDict) else config.model_dump()
    if not has_rows:
        return config_files.parse(fields, {})
    for_rows = {
        "data.dataset": "custom",
        "data.labels": None,
        "data.videos": fields["data"]["videos"] or ".",
    }
    return config_files.parse(fields, for_rows)


def _refuse_a_bucket(folder: str) -> None:
    """Raises for an address such as `gs://bucket`. One letter before the colon is a drive's."""
    if re.match(r"[a-z][a-z\d]+:/", folder):
        raise UserError(
            f"{folder} is in a bucket, but runs and the cache need a file system. Mount it, as "
            "with gcsfuse, and give the path of the mount."
        )


def _read_labels(data: DataSettings, rows: Rows | None) -> Labels:
    """Reads the `rows`, or else the config's dataset, and warns of what looks like a mistake."""
    if rows is None:
        labels = hosts.leader_first(lambda: datasets.read(data))
    else:
        labels = read_labels(rows, data.videos, data)
    if any(clip.split for clip in labels.clips):
        labels.warn_of_oddities()
    else:
        labels.all_in("train").warn_of_oddities()
    return labels


@contextlib.contextmanager
def _learner(config: Config, callbacks: Sequence[Callback]) -> Iterator[Learner]:
    """Yields the config's learner. Its locks and open files close when the block ends."""
    with contextlib.ExitStack() as stack, device_errors.explained(config.data):
        learner_class = learner_for(config)
        yield learner_class(config, callbacks, stack)


def _finish(
    final: FinalModel,
    results: TestResults,
    run: RunFolder,
    rows: Rows | None,
    timeline_folds: int = FOLDS,
) -> dict[str, Any]:
    """Stores the model with its results, adds what timelines need, and returns the metrics."""
    frame_model = None
    if isinstance(final, FittedModel):
        frame_model = uncut.learn(final, timeline_folds)
    metrics = hosts.from_leader(lambda: _store(final, results, frame_model, rows, run))
    # Where hosts share the weights, the first timeline measures the footage instead.
    if jax.process_count() == 1:
        labels = final.evaluator.labels
        reading = final.evaluator.reading
        training_statistics.measure(run, labels, final.weights, reading, final.frozen)
    if hosts.is_leader():
        final.announce(metrics)
    return metrics


def _store(
    final: FinalModel,
    results: TestResults,
    frame_model: Trained | None,
    rows: Rows | None,
    run: RunFolder,
) -> dict[str, Any]:
    """Puts all of these into `run` together, or none if one fails. Returns the metrics."""
    with final.stored_in(run) as draft:
        if frame_model:
            uncut.write(frame_model, draft)
        if rows is not None:
            draft.write_rows(as_cells(rows))
        return results.publish(draft, draft.best_epoch())
