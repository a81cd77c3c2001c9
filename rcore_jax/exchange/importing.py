"""A checkpoint in the authors' layout as a model folder."""

import dataclasses
import json
import logging
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors

from input_pipeline import datasets
from input_pipeline.cache import prepared
from input_pipeline.errors import UserError, bulleted
from input_pipeline.files import recover, staged
from input_pipeline.labels import Labels
from input_pipeline.labels.label_files import DEFAULTS
from input_pipeline.labels.vocabulary import Vocabulary
from input_pipeline.settings import DataSettings, ReadingSettings
from rcore_jax.core.config import PAPER_CLIP, Config
from rcore_jax.core.prior import PairPrior
from rcore_jax.exchange import authors_sizes, exporting, layout
from rcore_jax.experiments import config_files, plugins
from rcore_jax.models.architecture import Architecture
from rcore_jax.models.recogniser import Recogniser
from rcore_jax.runs import migrations, writing
from rcore_jax.runs.folder import RunFolder
from rcore_jax.runs.manifest import Manifest
from rcore_jax.weights import files, keys
from rcore_jax.weights.keys import Tensors

_PAPER_FRAMES = 16
_MOST_NAMED = 50

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class _Model:
    """What a checkpoint says of its model. The defaults are those of the authors' checkpoints.

    `pretrained` names the model that the towers began from, if that is known. `vocabulary` has
    the pairs that it was trained on, if those are not to be taken from the labels.
    """

    architecture: Architecture
    pretrained: str | None = PAPER_CLIP
    frames: int = _PAPER_FRAMES
    framing: str = "crop"
    prior: PairPrior = dataclasses.field(default_factory=PairPrior)
    vocabulary: Vocabulary | None = None


def import_checkpoint(
    checkpoint: Path,
    labels_path: Path,
    out: Path,
    *,
    tokenizer: Path | None = None,
    frames: int | None = None,
    videos: Path | None = None,
    reading: ReadingSettings = DEFAULTS,
    dataset: str = "custom",
    annotations: Path | None = None,
) -> RunFolder:
    """Makes a model folder at `out`, which appears whole or not at all, and returns it.

    `checkpoint` is the authors' or an export of ours, and `labels_path` has the names that it was
    trained on. The other arguments are the flags of `rcore import`.
    """
    recover(out)
    if out.is_file() or any(out.glob("[!.]*")):
        raise UserError(f"{out} is not empty. Choose another --out.")
    data = DataSettings(
        dataset=dataset,
        labels=str(labels_path),
        videos=str(videos) if videos else None,
        annotations=str(annotations) if annotations else None,
        **reading.model_dump(),
    )
    if prepared.is_named_by(data):
        data = data.model_copy(update=prepared.PreparedFolder.read(labels_path).settings)
    labels = _read_labels(data)
    state, header = _read(checkpoint)
    if header:
        model = _described_by(header, labels, checkpoint)
    else:
        architecture = authors_sizes.architecture(state, labels.vocabulary, tokenizer, checkpoint)
        model = _Model(architecture)
    weights, extras = layout.from_state_dict(state, model.architecture, str(checkpoint))
    trainable, frozen = Recogniser(model.architecture).partition(weights)
    unused = layout.unused(state, model.architecture)

    config = _config_for(model, data, model.frames if frames is None else frames)
    manifest = Manifest.new(config, model.architecture, labels).updated(
        prior=model.prior, imported=str(checkpoint.resolve()), unused_tensors=unused
    )
    run = RunFolder(out)
    with writing.locked(run), staged(out) as stage:
        draft = RunFolder(stage, draft_of=out)
        writing.start(draft, manifest, labels, frozen)
        if model.vocabulary:
            draft.write_vocabulary(model.vocabulary)
        draft.write_imported_extras(extras)
        draft.write_best_weights(trainable)
    if unused:
        log.warning(
            "The model has no place for these tensors of %s, so they were left out. If its makers' "
            "code computed with them, its scores differ here. config.json lists them all.%s",
            checkpoint,
            bulleted(unused, _MOST_NAMED),
        )
    return run


def _described_by(header: dict[str, Any], labels: Labels, checkpoint: Path) -> _Model:
    """Returns the model that the header of one of our exports describes, if it fits the labels."""
    _refuse_other_names(header, labels)
    used = {name: plugins.Plugin(**plugin) for name, plugin in header["plugins"].items()}
    plugins.require(used, checkpoint, "tower", "head")
    return _Model(
        architecture=Architecture.model_validate(header["architecture"]),
        pretrained=None,
        frames=header["preprocessing"]["frames"],
        framing=header["preprocessing"]["framing"],
        prior=PairPrior(**header["prior"]),
        vocabulary=None if header["train_counts"] is None else Vocabulary.from_json(header),
    )


def _config_for(model: _Model, data: DataSettings, frames: int) -> Config:
    """Returns a config under which the model reads clips as it was trained to, `frames` each."""
    architecture = model.architecture
    video = architecture.video
    if video.tower.sees_order and frames != video.frame_count:
        raise UserError(
            f"This tower's positions are for {video.frame_count} frames. Leave out "
            "--frames, or fine-tune it with another data.frames."
        )
    sections = {"data": data.model_dump(), "model.head": architecture.head.model_dump()}
    fields = {
        "data.frames": frames,
        "data.resolution": video.resolution,
        "data.framing": model.framing,
        "model.labels.kind": architecture.labels.setting,
        "model.video.kind": video.kind,
        "model.video.pretrained": model.pretrained,
        "model.towers": architecture.towers,
        # Not every model could be trained with these, and this one was not trained here.
        "cpr.mixing.probability": 0,
        "torc.weight": 0,
    }
    return config_files.parse(sections, fields)


def _read_labels(data: DataSettings) -> Labels:
    """Reads the labels as `rcore evaluate` will, so that their faults show now."""
    try:
        labels = datasets.read(data)
    except UserError as error:
        # Readers name the config's fields, which are flags of their own here.
        flags = re.sub(r"--config\.data\.(?=labels|videos|annotations)", "--", str(error))
        raise UserError(flags) from None
    labels.require_splits("train")
    if data.videos and not any(os.path.exists(clip.source.path) for clip in labels.clips):
        log.warning(
            "None of the clips are in %s, so the model can predict, but not be evaluated on them. "
            "For EK100-com's whole recordings, import with --annotations=FOLDER_OF_EPICS_TABLES.",
            data.videos,
        )
    return labels


def _read(path: Path) -> tuple[Tensors, dict[str, Any] | None]:
    """Returns a checkpoint's state dict and, if it is an export of ours, its header."""
    state = files.read_weights(path)
    header = None
    if path.suffix.lower() == ".safetensors":
        with safetensors.safe_open(path, "np") as file:
            metadata = file.metadata() or {}
        header = json.loads(metadata.get(exporting.METADATA_KEY, "null"))
    if not header:
        return _unwrapped(state), None
    if header["format_version"] > migrations.FORMAT_VERSION:
        raise UserError(f"{path} was exported by a newer rcore-jax. Upgrade to read it.")
    return state, migrations.export_up_to_date(header)


def _unwrapped(state: Tensors) -> Tensors:
    """Strips `target.` from names, since the authors' loader also finds a model under it."""
    inner = keys.under(state, "target.")
    # An outer tensor of the same name is kept apart, to be reported as unused.
    return inner | {
        f"module.{name}" if name in inner else name: tensor
        for name, tensor in keys.other_than(state, r"target\..*").items()
    }


def _refuse_other_names(header: Mapping[str, Any], labels: Labels) -> None:
    """Raises unless the labels have exactly the verbs and the objects in an export's header."""
    differences = []
    for kind in "verbs", "objects":
        theirs, given = set(header[kind]), set(getattr(labels.vocabulary, kind))
        differences += [
            f"{name!r} is not among the model's {kind}" for name in sorted(given - theirs)
        ]
        differences += [
            f"{name!r} is not among the labels' {kind}" for name in sorted(theirs - given)
        ]
    if differences:
        raise UserError(f"{labels.path} is not this model's vocabulary:{bulleted(differences)}")
