"""A checkpoint in the authors' layout as a model folder."""

import json
import logging
import math
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors

from input_pipeline import datasets
from input_pipeline.errors import UserError, bulleted
from input_pipeline.files import recover, staged
from input_pipeline.labels import Labels
from input_pipeline.labels.label_files import DEFAULTS
from input_pipeline.labels.vocabulary import Vocabulary
from input_pipeline.settings import DataSettings, ReadingSettings
from rcore_jax.core.config import HeadSettings
from rcore_jax.core.prior import PairPrior
from rcore_jax.exchange import exporting, layout, prompt_buffers
from rcore_jax.experiments import config_files, plugins
from rcore_jax.layers.spec import TransformerSpec
from rcore_jax.models.architecture import Architecture
from rcore_jax.models.recogniser import Recogniser
from rcore_jax.runs import migrations, writing
from rcore_jax.runs.folder import RunFolder
from rcore_jax.runs.manifest import Manifest
from rcore_jax.towers.text import TextSpec
from rcore_jax.towers.vit import VitSpec
from rcore_jax.weights import files, keys
from rcore_jax.weights.keys import Shape, Tensors

_HEAD_WIDTH = 64
_PAPER_FRAMES, _PAPER_STOCHASTIC_DEPTH = 16, 0.2
_MOST_NAMED = 50

log = logging.getLogger(__name__)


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
    data = {
        "dataset": dataset,
        "labels": str(labels_path),
        "videos": videos and str(videos),
        "annotations": annotations and str(annotations),
        **reading.model_dump(),
    }
    labels = _read_labels(DataSettings.model_validate(data))
    state, ours = _read(checkpoint)
    if ours:
        _refuse_other_names(ours, labels)
        used = {name: plugins.Plugin(**plugin) for name, plugin in ours["plugins"].items()}
        plugins.require(used, checkpoint, "tower", "head")
        architecture = Architecture.model_validate(ours["architecture"])
    else:
        architecture = _read_sizes(state, labels.vocabulary, tokenizer, checkpoint)
    weights, extras = layout.from_state_dict(state, architecture, str(checkpoint))
    if frames is None:
        frames = ours["preprocessing"]["frames"] if ours else _PAPER_FRAMES
    if architecture.video.tower.sees_order and frames != architecture.video.frame_count:
        raise UserError(
            f"This tower's positions are for {architecture.video.frame_count} frames. Leave out "
            "--frames, or fine-tune it with another data.frames."
        )
    fields = {
        "data": data,
        "model": {
            "head": architecture.head.model_dump(),
            "labels": {"kind": architecture.labels.setting},
            "video": {"kind": architecture.video.kind} | ({"pretrained": None} if ours else {}),
            "towers": architecture.towers,
        },
        "cpr": {"mixing": {"probability": 0}},
        "torc": {"weight": 0},
    }
    framing = ours["preprocessing"]["framing"] if ours else "crop"
    config = config_files.parse(
        fields,
        {
            "data.frames": frames,
            "data.resolution": architecture.video.resolution,
            "data.framing": framing,
        },
    )
    trainable, frozen = Recogniser(architecture).partition(weights)
    run, unused = RunFolder(out), layout.unused(state, architecture)
    manifest = Manifest.new(config, architecture, labels).updated(
        prior=PairPrior(**ours["prior"]) if ours else PairPrior(),
        imported=str(checkpoint.resolve()),
        unused_tensors=unused,
    )
    with writing.locked(run), staged(out) as stage:
        draft = RunFolder(stage)
        writing.start(draft, manifest, labels, frozen)
        if ours and ours["train_counts"] is not None:
            draft.write_vocabulary(Vocabulary.from_json(ours))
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
    """The state dict, and the header that an export of ours has."""
    state, ours = files.read_weights(path), None
    if path.suffix.lower() == ".safetensors":
        with safetensors.safe_open(path, "np") as file:
            ours = json.loads((file.metadata() or {}).get(exporting.METADATA_KEY, "null"))
    if ours and ours["format_version"] > migrations.FORMAT_VERSION:
        raise UserError(f"{path} was exported by a newer rcore-jax. Upgrade to read it.")
    if ours:
        return state, migrations.export_up_to_date(ours)
    return _unwrapped(state), None


def _unwrapped(state: Tensors) -> Tensors:
    """The authors' loader also takes the model from under `module.target.`."""
    inner = keys.under(state, "target.")
    # An outer tensor of the same name is kept apart, to be reported as unused.
    return inner | {
        f"module.{name}" if name in inner else name: tensor
        for name, tensor in keys.other_than(state, r"target\..*").items()
    }


def _refuse_other_names(header: Mapping[str, Any], labels: Labels) -> None:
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


def _read_sizes(
    state: Tensors, vocabulary: Vocabulary, tokenizer: Path | None, source: Path
) -> Architecture:
    def shape(name: str, rank: int) -> Shape:
        if name not in state or state[name].ndim != rank:
            raise UserError(
                f"{source} has no {rank}-dimensional tensor {name}, so it is not a whole "
                f"checkpoint of RCORE or C2C with CLIP. It begins with:{bulleted(state, 5)}"
            )
        return state[name].shape

    def layers(prefix: str, suffix: str = "") -> list[int]:
        matches = (re.match(rf"{re.escape(prefix)}\.(\d+)\..*{suffix}", name) for name in state)
        return [int(match[1]) for match in matches if match]

    def transformer(prefix: str) -> TransformerSpec:
        hidden, width = shape(f"{prefix}.0.mlp.c_fc.weight", 2)
        if width % _HEAD_WIDTH:
            raise UserError(
                f"{prefix} in {source} is {width} wide, but CLIP's heads are {_HEAD_WIDTH} each."
            )
        return TransformerSpec(
            width=width,
            layers=max(layers(prefix)) + 1,
            heads=width // _HEAD_WIDTH,
            mlp_width=hidden,
            activation="quick_gelu",
            epsilon=1e-5,
        )

    blocks, patch = (
        "video_encoder.transformer.resblocks",
        shape("video_encoder.conv1.weight", 4)[-1],
    )
    positions = shape("prompt_learner_verb.positional_embedding", 3)[1]
    lengths = prompt_buffers.complete(state, vocabulary, tokenizer, positions, source)
    return Architecture(
        video=VitSpec(
            transformer=transformer(blocks),
            resolution=patch * math.isqrt(shape("video_encoder.positional_embedding", 2)[0] - 1),
            patch=patch,
            patch_bias=False,
            pre_norm=True,
            projection=shape("video_encoder.proj", 2)[1],
            first_adapted_layer=min(layers(blocks, "Adapter"), default=None),
            stochastic_depth=_PAPER_STOCHASTIC_DEPTH,
        ),
        labels=TextSpec(
            transformer=transformer("text_encoder.resblocks"),
            positions=positions,
            projection=shape("text_projection", 2)[1],
            verb_lengths=lengths["verb"],
            object_lengths=lengths["object"],
        ),
        head=HeadSettings(hidden=shape("c2c_OE1.mod.0.weight", 2)[0]),
    )
