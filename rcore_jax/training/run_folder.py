"""The files of a run, and their formats. The folder alone is enough to use the model."""

import contextlib
import dataclasses
import importlib.metadata
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock

from input_pipeline import files
from input_pipeline.errors import UserError, bulleted
from input_pipeline.labels import Labels
from input_pipeline.vocabulary import Vocabulary
from rcore_jax.config import Config, TrainSettings
from rcore_jax.evaluation import headline
from rcore_jax.evaluation.results import Results
from rcore_jax.models.architecture import Architecture
from rcore_jax.models.recogniser import Recogniser, Weights
from rcore_jax.training.devices import Devices
from rcore_jax.training.progress import Progress
from rcore_jax.weights.files import read_safetensors, write_safetensors
from rcore_jax.weights.keys import Tensors

FORMAT = "rcore-jax run"
FORMAT_VERSION = 2
_LIBRARIES = (
    "rcore-jax",
    "jax",
    "jaxlib",
    "flax",
    "optax",
    "orbax-checkpoint",
    "grain",
    "av",
    "numpy",
)


@dataclasses.dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def checkpoints(self) -> Path:
        return self.path / "checkpoints"

    @property
    def events(self) -> Path:
        return self.path / "tensorboard"

    @property
    def manifest(self) -> dict[str, Any]:
        if not (self.path / "config.json").is_file():
            raise UserError(f"{self.path} is not a run or model folder: it has no config.json.")
        manifest = files.read_json(self.path / "config.json")
        if not isinstance(manifest, dict) or manifest.get("format") != FORMAT:
            raise UserError(
                f"{self.path} is not a run folder: its config.json is something else's."
            )
        if manifest["format_version"] > FORMAT_VERSION:
            raise UserError(
                f"{self.path} was written by rcore-jax {manifest['versions']['rcore-jax']}, in a "
                "format that this version does not know. Upgrade rcore-jax."
            )
        return manifest

    @property
    def config(self) -> Config:
        fields = self.manifest["config"]
        # Format version 1 had only exact masks.
        fields["cpr"]["mixing"].setdefault("mask_resolution", None)
        return Config.model_validate(fields)

    @property
    def architecture(self) -> Architecture:
        return Architecture.model_validate(self.manifest["architecture"])

    @property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary.from_json(files.read_json(self.path / "vocabulary.json"))

    def history(self) -> list[dict[str, Any]]:
        return files.read_json_lines(self.path / "history.jsonl")

    def frozen_weights(self) -> Tensors:
        return read_safetensors(self.path / "frozen.safetensors")

    def best_weights(self) -> tuple[Tensors, int | None]:
        """The trainable weights, and the epoch they are from: so far, if the run is unfinished."""
        if self._trainable.exists():
            return read_safetensors(self._trainable), self._best_epoch()

        from rcore_jax.training.checkpoints import Checkpoints

        with contextlib.closing(Checkpoints(self.checkpoints, read_only=True)) as checkpoints:
            best = None if checkpoints.latest_step is None else checkpoints.progress().best
            if best is None:
                raise UserError(f"The run in {self.path} has not finished an epoch yet.")
            return checkpoints.trainable(best["step"], Recogniser(self.architecture)), best["epoch"]

    def weights_on(self, devices: Devices, settings: TrainSettings) -> tuple[Weights, int | None]:
        """All of the best weights, and their epoch."""
        trainable, epoch = self.best_weights()
        frozen = devices.place_frozen(self.frozen_weights(), settings)
        return devices.replicate(trainable) | frozen, epoch

    def metrics(self) -> dict[str, Any] | None:
        """The run's own or, as for an imported model, those that `rcore evaluate` left in it."""
        for folder in self.path, self.evaluation("test"), self.evaluation("val"):
            if (folder / "metrics.json").exists():
                metrics = Results.read(folder).metrics
                if metrics["provenance"].get("epoch") == self._best_epoch():
                    return metrics
        return None

    def evaluation(self, split: str) -> Path:
        return self.path / f"evaluation-{split}"

    def unseen_bias(self) -> float | None:
        return headline.look_up(self.metrics() or {}, "calibrated.bias")

    def imported_extras(self) -> Tensors:
        """Tensors of an imported checkpoint that only an export needs."""
        is_imported = "imported" in self.manifest
        return read_safetensors(self.path / "extras.safetensors") if is_imported else {}

    def write_imported_extras(self, extras: Tensors) -> None:
        write_safetensors(self.path / "extras.safetensors", extras)

    def write_best_weights(self, trainable: Tensors) -> None:
        write_safetensors(self._trainable, trainable)

    @contextlib.contextmanager
    def claimed(self) -> Iterator[None]:
        """Makes the folder if need be, and keeps other runs out of it."""
        self.path.mkdir(parents=True, exist_ok=True)
        if (self.path / "config.json").exists():
            _ = self.manifest
        elif self.checkpoints.is_dir() and any(self.checkpoints.iterdir()):
            raise UserError(
                f"{self.path} holds checkpoints of no known run. Choose another --workdir."
            )
        lock = filelock.FileLock(self.path / ".lock", blocking=False)
        try:
            lock.acquire()
        except filelock.Timeout:
            raise UserError(
                f"Another run is using {self.path}. Wait for it, or choose another --workdir."
            ) from None
        try:
            yield
        finally:
            lock.release()

    def refuse_to_start_over(self) -> None:
        if self._trainable.exists():
            raise UserError(
                f"{self.path} holds a finished model, and no checkpoint to resume from. "
                "Choose another --workdir."
            )

    def start(
        self,
        config: Config,
        architecture: Architecture,
        labels: Labels,
        frozen: Tensors,
        **origin: str,
    ) -> None:
        write_safetensors(self.path / "frozen.safetensors", frozen)
        files.write_json(self.path / "vocabulary.json", labels.vocabulary.to_json())
        self._write_manifest(config, architecture.model_dump(), labels, **origin)

    def refuse_other_maths(self, config: Config) -> None:
        before, now = self.config.maths(), config.maths()
        changed = [name for name in now if before[name] != now[name]]
        if changed:
            changes = (f"{name} was {before[name]!r}, and is now {now[name]!r}" for name in changed)
            raise UserError(
                f"{self.path} holds a run with other settings. Restore them to resume it, or "
                f"choose another --workdir:{bulleted(changes)}"
            )

    def resume(self, config: Config, labels: Labels) -> None:
        """Notes where the data is now, if it is the same data."""
        if labels.digest(config.model.head.extras) != self.manifest["labels_digest"]:
            raise UserError(
                f"data.labels: the usable clips of {labels.path}, or their labels, are not those "
                f"that the run in {self.path} began with. Restore them, or use another --workdir."
            )
        self._write_manifest(config, self.manifest["architecture"], labels)

    def write_history(self, rows: list[dict[str, Any]]) -> None:
        files.write_text(
            self.path / "history.jsonl", "".join(f"{json.dumps(row)}\n" for row in rows)
        )

    @property
    def _trainable(self) -> Path:
        return self.path / "trainable.safetensors"

    def _best_epoch(self) -> int | None:
        best = Progress(history=self.history(), select=self.config.train.select).best
        return best["epoch"] if best else None

    def _write_manifest(
        self, config: Config, architecture: dict[str, Any], labels: Labels, **origin: str
    ) -> None:
        fields = config.model_dump()
        for name in "labels", "videos", "annotations":
            if location := fields["data"][name]:
                fields["data"][name] = str(Path(location).expanduser().resolve())
        manifest = {
            "format": FORMAT,
            "format_version": FORMAT_VERSION,
            "config": fields,
            "architecture": architecture,
            "labels_digest": labels.digest(config.model.head.extras),
            "skipped_clips": {clip.id: reason for clip, reason in labels.skipped},
            "versions": {name: importlib.metadata.version(name) for name in _LIBRARIES},
        }
        files.write_json(self.path / "config.json", manifest | origin)
