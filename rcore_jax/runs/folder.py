"""The files of a run: where each lies, and how it is read and written.

The folder alone is enough to use the model. `writing.py` starts, locks and replaces a whole run.
"""

import contextlib
import dataclasses
import functools
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from input_pipeline import files
from input_pipeline.errors import UserError
from input_pipeline.labels import tables
from input_pipeline.labels.vocabulary import Vocabulary
from rcore_jax.core.config import Config
from rcore_jax.core.prior import PairPrior
from rcore_jax.experiments import plugins
from rcore_jax.models.architecture import Architecture
from rcore_jax.models.recogniser import Recogniser
from rcore_jax.runs import tower_files
from rcore_jax.runs.manifest import Manifest
from rcore_jax.runs.progress import EpochRecord, Progress
from rcore_jax.runs.trained_clips import TrainedClip
from rcore_jax.weights.files import read_safetensors, write_safetensors
from rcore_jax.weights.frozen import FrozenWeights
from rcore_jax.weights.keys import Tensors

EMBEDDINGS = "embeddings.safetensors"
FRAME_MODEL = "frame_model.safetensors"
HELD_OUT_TIMELINES = "held_out_timelines.csv"
HISTORY = "history.jsonl"
IMPORTED_EXTRAS = "extras.safetensors"
KNOWN_FOOTAGE = "known_footage.safetensors"
ROWS = "rows.csv"
TRAINABLE = "trainable.safetensors"
TRAINED_CLIPS = "trained_clips.json"
VOCABULARY = "vocabulary.json"


class BestWeights(NamedTuple):
    """The trainable weights to predict with, and their epoch, if they were trained in epochs."""

    trainable: Tensors
    epoch: int | None


@dataclasses.dataclass(frozen=True)
class RunFolder:
    """Reads and writes the files of the run at `path`.

    A draft's files will move into the folder `draft_of`. It lacks any tower that is there.
    """

    path: Path
    draft_of: Path | None = None

    def __post_init__(self) -> None:
        # A process may have been killed while it replaced the files.
        files.recover(self.path)

    @property
    def checkpoints(self) -> Path:
        return self.path / "checkpoints"

    @property
    def events(self) -> Path:
        return self.path / "tensorboard"

    def evaluation(self, split: str) -> Path:
        """Returns the folder in which `rcore evaluate` puts a split's results by default."""
        return self.path / f"evaluation-{split}"

    @property
    def has_begun(self) -> bool:
        """Whether there is a checkpoint to resume from. Each is a folder named by its step."""
        return any(self.checkpoints.glob("[0-9]*"))

    @property
    def is_finished(self) -> bool:
        """Whether it holds a final model, whose weights are written only once learning ends."""
        return (self.path / TRAINABLE).exists()

    @property
    def manifest(self) -> Manifest:
        """The record of how the model was made. It is read anew each time, as it may change."""
        return Manifest.read(self.path)

    def note(self, **changes: object) -> None:
        """Changes these fields of the stored manifest."""
        self.manifest.updated(**changes).write(self.path)

    @property
    def config(self) -> Config:
        """The stored config. Labels that came from code are read from the run's own copy."""
        config = self.manifest.config
        rows = self.path / ROWS
        if config.data.labels is not None or not rows.exists():
            return config
        data = config.data.model_copy(update={"labels": str(rows.resolve())})
        return config.model_copy(update={"data": data})

    @property
    def prior(self) -> PairPrior:
        return self.manifest.prior

    @functools.cached_property
    def architecture(self) -> Architecture:
        """The model's sizes. It raises `UserError` if a plug-in that they need is not loaded."""
        manifest = self.manifest
        plugins.require(manifest.plugins, self.path, "tower", "head")
        return Architecture.model_validate(manifest.architecture)

    @property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary.from_json(files.read_json(self.path / VOCABULARY))

    def write_vocabulary(self, vocabulary: Vocabulary) -> None:
        files.write_json(self.path / VOCABULARY, vocabulary.to_json())

    def write_rows(self, cells: list[list[str]]) -> None:
        """Stores labels that came from code as a table, to evaluate the run without that code."""
        tables.write_table(self.path / ROWS, cells)

    def trained_clips(self, inherited: bool = True) -> list[TrainedClip] | None:
        """Returns its training clips, or None if the folder has no list of them.

        With `inherited`, those of the model that it was fine-tuned from follow its own.
        """
        path = self.path / TRAINED_CLIPS
        if not path.exists():
            return None
        lists = files.read_json(path)
        rows = lists["own"]
        if inherited:
            rows += lists["inherited"]
        return [TrainedClip.from_json(row) for row in rows]

    def write_trained_clips(
        self, own: Sequence[TrainedClip], inherited: Sequence[TrainedClip]
    ) -> None:
        """Stores its training clips, and those of the model that it is fine-tuned from."""
        lists = {
            "own": [clip.to_json() for clip in own],
            "inherited": [clip.to_json() for clip in inherited],
        }
        files.write_text(self.path / TRAINED_CLIPS, json.dumps(lists))

    def history(self) -> list[EpochRecord]:
        """Returns each finished epoch's losses and validation metrics."""
        return files.read_json_lines(self.path / HISTORY)

    def write_history(self, epochs: Sequence[EpochRecord]) -> None:
        """Stores the epochs so far, unless the run is a finished one that is taking more epochs.

        Such a run's history must describe its stored model, until a new one replaces both.
        """
        if not self.is_finished:
            lines = "".join(f"{json.dumps(epoch)}\n" for epoch in epochs)
            files.write_text(self.path / HISTORY, lines)

    def best_epoch(self) -> int | None:
        """Returns the epoch that the run's rule selects, from 1, or None if it has no epochs."""
        best = Progress(history=self.history(), select=self.manifest.select).best
        return best["epoch"] if best else None

    def frozen_weights(self, prefix: str = "") -> Tensors:
        """Returns the weights that were not trained, or only those whose names have `prefix`."""
        return tower_files.read(self.path, prefix)

    def write_frozen_weights(self, frozen: Mapping[str, np.ndarray], manifest: Manifest) -> None:
        """Stores the frozen weights of the model in `manifest`, in files that runs share."""
        scopes = Architecture.model_validate(manifest.architecture).tower_scopes
        by_tower = FrozenWeights.of(frozen, scopes)
        shared = tower_files.SharedTowers(self.draft_of or self.path, manifest.config.data)
        shared.write(by_tower, manifest.tower_sources(by_tower.towers), self.path)
        tower_files.remove_unlisted(self.path)

    def towers(self) -> tuple[Architecture, Tensors]:
        """Returns the architecture and the frozen weights, which suffice to compute features."""
        return self.architecture, self.frozen_weights()

    def best_weights(self) -> BestWeights:
        """Returns the final trainable weights or, for an unfinished run, the best so far."""
        if self.is_finished:
            return BestWeights(read_safetensors(self.path / TRAINABLE), self.best_epoch())
        best = self._best_checkpoint() if self.has_begun else None
        if best is None:
            raise UserError(f"The run in {self.path} has not finished an epoch yet.")
        return best

    def _best_checkpoint(self) -> BestWeights | None:
        """Reads the best epoch's weights from the checkpoints. None if no epoch has ended."""
        # Orbax is slow to import, and a finished run does not need it.
        from rcore_jax.runs.checkpoints import Checkpoints

        with contextlib.closing(Checkpoints(self.checkpoints, read_only=True)) as checkpoints:
            if checkpoints.latest_step is None:
                return None
            progress = checkpoints.progress()
            if progress.best is None:
                return None
            trainable = checkpoints.best_trainable(progress, Recogniser(self.architecture))
            return BestWeights(trainable, progress.best["epoch"])

    def write_best_weights(self, trainable: Tensors) -> None:
        """Stores the final trainable weights, which marks the run as finished."""
        write_safetensors(self.path / TRAINABLE, trainable)

    def embeddings(self) -> Float[np.ndarray, "N E"] | None:
        """Returns a vector for each of its own training clips, or None if none are stored."""
        arrays = self._optional_arrays(EMBEDDINGS)
        return None if arrays is None else arrays["clips"]

    def write_embeddings(self, embeddings: Float[np.ndarray, "N E"]) -> None:
        """Stores a vector for each of its own training clips, in half precision to save space."""
        write_safetensors(self.path / EMBEDDINGS, {"clips": embeddings.astype(np.float16)})

    def known_footage(self) -> Tensors | None:
        """Returns the arrays that tell actions from idle footage, or None if none are stored."""
        return self._optional_arrays(KNOWN_FOOTAGE)

    def write_known_footage(self, arrays: Tensors) -> None:
        write_safetensors(self.path / KNOWN_FOOTAGE, arrays)

    def frame_model(self) -> Tensors | None:
        """Returns the arrays of the model that it learnt from uncut recordings, if there is one."""
        return self._optional_arrays(FRAME_MODEL)

    def write_frame_model(self, arrays: Tensors) -> None:
        write_safetensors(self.path / FRAME_MODEL, arrays)

    def imported_extras(self) -> Tensors:
        """Returns the tensors of an imported checkpoint that only an export needs, if any."""
        if self.manifest.imported is None:
            return {}
        return read_safetensors(self.path / IMPORTED_EXTRAS)

    def write_imported_extras(self, extras: Tensors) -> None:
        write_safetensors(self.path / IMPORTED_EXTRAS, extras)

    def _optional_arrays(self, name: str) -> Tensors | None:
        """Reads one of the run's safetensors files, or returns None if the run lacks it."""
        path = self.path / name
        return read_safetensors(path) if path.exists() else None
