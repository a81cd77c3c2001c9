"""Changes to a run as a whole: locking its folder, starting it, and replacing its model."""

import contextlib
import shutil
from collections.abc import Iterator, Mapping, Sequence

import filelock
import numpy as np

from input_pipeline import files
from input_pipeline.errors import UserError
from input_pipeline.labels import Labels
from rcore_jax.evaluation import results
from rcore_jax.runs import folder, tower_files, trained_clips, training_labels
from rcore_jax.runs.folder import RunFolder
from rcore_jax.runs.manifest import FILE as MANIFEST
from rcore_jax.runs.manifest import Manifest

# What was computed with a model's weights, and so is wrong for any other weights.
_DERIVED_FROM_WEIGHTS = folder.EMBEDDINGS, folder.KNOWN_FOOTAGE


@contextlib.contextmanager
def locked(run: RunFolder) -> Iterator[None]:
    """Makes the run's folder if need be, and keeps other runs out of it during the block."""
    run.path.mkdir(parents=True, exist_ok=True)
    _refuse_a_foreign_folder(run)
    lock = filelock.FileLock(run.path / ".lock", blocking=False)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise UserError(
            f"Another run is using {run.path}. Wait for it, or choose another --workdir."
        ) from None
    try:
        yield
    finally:
        lock.release()


def _refuse_a_foreign_folder(run: RunFolder) -> None:
    """Raises if the folder has another program's manifest or checkpoints, which we would ruin."""
    if (run.path / MANIFEST).exists():
        Manifest.read(run.path)
    elif run.checkpoints.is_dir() and any(run.checkpoints.iterdir()):
        raise UserError(f"{run.path} holds checkpoints of no known run. Choose another --workdir.")


def start(
    run: RunFolder,
    manifest: Manifest,
    labels: Labels,
    frozen: Mapping[str, np.ndarray],
    parent: RunFolder | None = None,
) -> None:
    """Writes all that is known before training: frozen weights, names, clips and the manifest.

    `parent` is the model that the run is fine-tuned from. The run inherits its seen pairs, its
    list of training clips, and the exact names of its pretrained models.
    """
    vocabulary = labels.vocabulary
    inherited_clips = []
    if parent:
        vocabulary = vocabulary.knowing(parent.vocabulary)
        inherited_clips = training_labels.trained_clips_of(parent)
        manifest = manifest.updated(pretrained=manifest.pretrained | parent.manifest.pretrained)
    run.write_frozen_weights(frozen, manifest)
    run.write_vocabulary(vocabulary)
    run.write_trained_clips(trained_clips.of(labels.split("train")), inherited_clips)
    manifest.write(run.path)


def replacing_with_epoch(
    run: RunFolder, epoch: int
) -> contextlib.AbstractContextManager[RunFolder]:
    """Opens a draft for the model of this epoch and its results, to replace the run's together.

    What was derived from the stored weights stays only if they are of that same epoch.
    """
    is_same_model = epoch == run.best_epoch()
    return _draft(run, obsolete=() if is_same_model else _DERIVED_FROM_WEIGHTS)


def replacing_with_fit(run: RunFolder) -> contextlib.AbstractContextManager[RunFolder]:
    """Opens a draft for a closed-form fit and its results, to replace the run's together.

    Everything that came from an earlier fit goes. That includes its results of `rcore evaluate`,
    which name no epoch, and so could not be told from the new model's.
    """
    evaluations = [f"evaluation-*/{name}" for name in results.FILES]
    of_timelines = folder.FRAME_MODEL, folder.HELD_OUT_TIMELINES
    return _draft(run, obsolete=[*_DERIVED_FROM_WEIGHTS, *of_timelines, *evaluations])


@contextlib.contextmanager
def _draft(run: RunFolder, obsolete: Sequence[str]) -> Iterator[RunFolder]:
    """Yields a scratch run, which begins with a copy of this run's manifest and list of clips.

    If the block succeeds, its files move into `run` together, and those that match the glob
    patterns in `obsolete` are removed. If it fails, the run stays as it was.
    """
    with files.staged(run.path, obsolete) as stage:
        for name in MANIFEST, folder.TRAINED_CLIPS:
            if (run.path / name).exists():
                shutil.copyfile(run.path / name, stage / name)
        yield RunFolder(stage, draft_of=run.path)
    tower_files.remove_unlisted(run.path)
