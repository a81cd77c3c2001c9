"""A run's manifest, `config.json`: the record of how its model was made."""

import importlib.metadata
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, Self

import pydantic
from pydantic import Field, JsonValue

from input_pipeline import files
from input_pipeline.errors import UserError, bulleted
from input_pipeline.labels import Labels
from input_pipeline.settings import Settings
from rcore_jax.core.config import Config, ModelSettings
from rcore_jax.core.prior import PairPrior
from rcore_jax.experiments import config_files, plugins
from rcore_jax.experiments.plugins import Plugin
from rcore_jax.models.architecture import Architecture
from rcore_jax.probe.tower import BlocksTower
from rcore_jax.runs import migrations
from rcore_jax.runs.progress import Selection
from rcore_jax.towers.video import VIDEO_TOWERS
from rcore_jax.weights.hub import Pretrained

FILE = "config.json"
FORMAT = "rcore-jax run"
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


class KeptField(Settings):
    """A dotted config field that a run keeps if it is asked to go on with the values in `when`."""

    name: str
    when: dict[str, JsonValue]


class Manifest(Settings):
    """How a run's model was made.

    Attributes:
        config: The config, with absolute paths.
        architecture: The fields of an `Architecture`. They stay unparsed here, since parsing them
            needs the run's plug-ins to be loaded.
        labels_digest: Identifies the clips and labels that the run began with.
        skipped_clips: The reason for leaving out each unreadable clip, by its id.
        select: The rule that chooses the best epoch.
        prior: The prior on unseen pairs that the model predicts with.
        plugins: The parts that are not built in, by kind and name, such as `head.bilinear`.
        pretrained: For each pretrained model's name in the config, a name that will always mean
            the same weights: a hub name with its commit, or an absolute path.
        versions: The libraries that last trained it.
        kept_fields: Dotted fields or sections whose stored values win over those of the config
            that resumes the run, so that it goes on with the maths that it began with.
        kept_fields_if: The same, each under a condition.
        earlier_readings: Settings for reading labels, one set of which gives the clips that the
            run began with, if its release read some files otherwise than this one does.
        step: The devices, precision, passes and memory of the training step.
        clips_per_pass: The clips in one forward pass, if a loss compares them with each other.
        extended_from: Each number of epochs at which it finished, and was then given more.
        cross_validated: Whether it learnt from all clips, and its results are those of its folds.
        chosen: The hyperparameters that a closed-form fit chose. Other runs have None.
        choices: What that fit chose that its user should know, such as its size, in sentences.
        asked_size: The dotted fields that decide its size, as they were before it chose one.
        descriptions: Identifies the descriptions of the names that a closed-form fit read.
        timeline: The cross-validated scores of its frame model, if it has one.
        usual_timeline: The start, end, verb and object of each action of the timeline that is
            guessed without the video, as a baseline.
        imported: The checkpoint that the model was imported from, if it was not trained here.
        unused_tensors: That checkpoint's tensors for which the model has no place.
    """

    format: str = FORMAT
    format_version: int = migrations.FORMAT_VERSION
    config: Config
    architecture: dict[str, Any]
    labels_digest: str
    skipped_clips: dict[str, str]
    select: Selection
    prior: PairPrior
    plugins: dict[str, Plugin]
    pretrained: dict[str, str] = Field(default_factory=dict)
    versions: dict[str, str]
    kept_fields: tuple[str, ...] = ()
    kept_fields_if: tuple[KeptField, ...] = ()
    earlier_readings: tuple[dict[str, JsonValue], ...] = ()
    step: dict[str, JsonValue] | None = None
    clips_per_pass: int | None = None
    extended_from: tuple[int, ...] = ()
    cross_validated: bool = False
    chosen: dict[str, float] | None = None
    choices: tuple[str, ...] = ()
    asked_size: dict[str, JsonValue] = Field(default_factory=dict)
    descriptions: str | None = None
    timeline: dict[str, Any] | None = None
    usual_timeline: tuple[tuple[float, float, str, str], ...] = ()
    imported: str | None = None
    unused_tensors: tuple[str, ...] = ()

    @classmethod
    def new(cls, config: Config, architecture: Architecture, labels: Labels) -> Self:
        """Returns the manifest of a run that is about to learn this model from these labels."""
        pretrained_names = _pretrained_names(config.model).values()
        return cls(
            config=_with_absolute_paths(config),
            architecture=architecture.model_dump(mode="json"),
            labels_digest=labels.digest(config.model.head.extras),
            skipped_clips=_skipped_clips(labels),
            select=config.train.select,
            prior=PairPrior(config.model.head.options.get("new_share")),  # type: ignore[arg-type]
            plugins=plugins.used_by(config),
            pretrained={name: Pretrained(name).lasting_name for name in pretrained_names},
            versions=_library_versions(),
        )

    @classmethod
    def read(cls, folder: Path) -> Self:
        """Reads the manifest of the run in `folder`, and migrates it to the current format."""
        path = folder / FILE
        if not path.is_file():
            raise UserError(f"{folder} is not a run or model folder: it has no {FILE}.")
        stored = files.read_json(path)
        if not isinstance(stored, dict) or stored.get("format") != FORMAT:
            raise UserError(f"{folder} is not a run folder: its {FILE} is something else's.")
        if stored["format_version"] > migrations.FORMAT_VERSION:
            raise UserError(
                f"{folder} was written by rcore-jax {stored['versions']['rcore-jax']}, in a "
                "format that this version does not know. Upgrade rcore-jax."
            )
        try:
            return cls.model_validate(migrations.up_to_date(stored))
        except pydantic.ValidationError as error:
            problems = config_files.problems_in(error)
            raise UserError(f"{path} is damaged:{bulleted(problems)}") from None

    def write(self, folder: Path) -> None:
        files.write_json(folder / FILE, self.model_dump(mode="json"))

    def updated(self, **changes: object) -> Self:
        """Returns a copy with these fields changed. Unlike `model_copy`, it checks the changes."""
        return self.model_validate(dict(self) | changes)

    def resumed(self, config: Config, labels: Labels) -> Self:
        """Returns a copy with what resuming may change: config, skipped clips and libraries."""
        return self.updated(
            config=_with_absolute_paths(config),
            skipped_clips=_skipped_clips(labels),
            versions=_library_versions(),
        )

    @property
    def is_closed_form(self) -> bool:
        """Whether the model was fitted at once, and so has no epochs or checkpoints."""
        return self.chosen is not None

    def fields_kept_against(self, asked: Mapping[str, Any]) -> list[str]:
        """Returns the fields that stay as stored when a config with the `asked` fields resumes."""
        kept = list(self.kept_fields)
        for field in self.kept_fields_if:
            if all(asked[name] == value for name, value in field.when.items()):
                kept.append(field.name)
        return kept

    def settings(self) -> dict[str, Any]:
        """Returns all that decided the model, by dotted name, for `metrics.json` to record.

        `rcore compare` treats runs whose settings differ only in `seed` as repeats of one system.
        """
        if self.imported:
            return {"imported": self.imported, "data.frames": self.config.data.frames}
        # Seeds of one command are one system, whichever sizes they chose.
        settings = self.config.defining_fields() | self.asked_size
        settings["train.select"] = self.select
        settings["labels_digest"] = self.labels_digest
        for name, plugin in self.plugins.items():
            settings[f"plugins.{name}"] = plugin.digest
        if self.clips_per_pass:
            settings["clips_per_pass"] = self.clips_per_pass
        if self.extended_from:
            settings["extended_from"] = list(self.extended_from)
        if self.descriptions:
            settings["descriptions"] = self.descriptions
        return settings

    def pinned(self, config: Config) -> Config:
        """Returns `config`, with each pretrained model that this run used named as exactly those
        weights, so that a later change on the hub cannot swap them.

        A local model that has moved since keeps the name that it has in `config`.
        """
        pins = {}
        for field, name in _pretrained_names(config.model).items():
            pin = self.pretrained.get(name)
            if pin is None:
                continue
            has_moved = Path(pin).is_absolute() and not Path(pin).exists()
            if not has_moved:
                pins[field] = pin
        return config_files.parse(config.model_dump(), pins)

    def tower_sources(self, scopes: Collection[str]) -> dict[str, str]:
        """Returns the checkpoint, run or pretrained model that each of these towers came from.

        A scope is what a tower's weights' names begin with. One with no source is left out.
        """
        model = self.config.model
        earlier_model = self.imported or model.start_from
        if earlier_model:
            return dict.fromkeys(scopes, earlier_model)
        names = {
            "video": model.video.pretrained,
            "labels": model.labels.pretrained or model.video.pretrained,
        }
        tower = VIDEO_TOWERS[model.video.kind]
        if issubclass(tower, BlocksTower):
            for part, name in tower.model_names(model.video).items():
                names[f"video.{part}"] = name
        return {
            scope: Pretrained(name).lasting_name
            for scope, name in names.items()
            if name and scope in scopes
        }

    def as_in_training(self, labels: Labels) -> Labels:
        """Returns freshly read labels as the run used them.

        The clips that it skipped are left out. If it was cross-validated, all are in train.
        """
        if self.cross_validated:
            labels = labels.all_in("train")
        reasons = self.skipped_clips
        skipped = [(clip, reasons[clip.id]) for clip in labels.clips if clip.id in reasons]
        return labels.without(skipped)

    def began_with(self, labels: Labels) -> bool:
        """Says whether these are the very clips, names and splits that the run began with."""
        return labels.digest(self.config.model.head.extras) == self.labels_digest


def _pretrained_names(model: ModelSettings) -> dict[str, str]:
    """Returns the pretrained models that these settings name, by their dotted config field."""
    names = {
        "model.video.pretrained": model.video.pretrained,
        "model.labels.pretrained": model.labels.pretrained,
        "model.labels.tokenizer": model.labels.tokenizer,
    }
    return {field: name for field, name in names.items() if name}


def _with_absolute_paths(config: Config) -> Config:
    """Returns a config that finds its labels and videos from any working directory."""
    data = config.data
    paths: dict[str, object] = {"more_labels": tuple(map(_absolute, data.more_labels))}
    for name in "labels", "videos", "annotations", "label_map":
        path = getattr(data, name)
        if path:
            paths[name] = _absolute(path)
    return config.model_copy(update={"data": data.model_copy(update=paths)})


def _absolute(path: str) -> str:
    """Returns a path that means the same from any working directory."""
    return str(Path(path).expanduser().resolve())


def _skipped_clips(labels: Labels) -> dict[str, str]:
    """Maps the id of each clip that could not be read to the reason."""
    return {clip.id: reason for clip, reason in labels.skipped}


def _library_versions() -> dict[str, str]:
    return {name: importlib.metadata.version(name) for name in _LIBRARIES}
