"""From a config and labels to an architecture and its pretrained weights."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from input_pipeline.errors import UserError
from input_pipeline.vocabulary import Vocabulary
from rcore_jax.config import Config, HeadSettings
from rcore_jax.models.architecture import (
    Architecture,
    ClassesSpec,
    LabelSpec,
    TableSpec,
    TextSpec,
    VideoSpec,
)
from rcore_jax.models.recogniser import label_shapes
from rcore_jax.weights import files, keys, prompts, text_encoders, video_towers
from rcore_jax.weights.keys import Tensors

ExtraNames = Sequence[tuple[str, ...]]


def load(
    config: Config, vocabulary: Vocabulary, extras: ExtraNames = ()
) -> tuple[Architecture, Tensors]:
    """Adapters, heads and whatever else has no pretrained weights are left out."""
    model, sources = config.model, files.Sources()
    video, weights = video_towers.load(config, sources)
    labels: LabelSpec = without_text(model.head, vocabulary, extras)
    if model.head.embeds_labels and model.labels.kind == "text":
        name = model.labels.pretrained or model.video.pretrained
        if not (text := name and load_text(name, model.labels.tokenizer, vocabulary, sources)):
            raise UserError(
                f"{name or 'A tower trained from scratch'} has no text encoder. Set "
                "model.labels.kind=table, or model.labels.pretrained to a CLIP, MobileCLIP or BERT."
            )
        labels, weights = text[0], weights | text[1]
    return assemble(config, video, labels), weights


def assemble(config: Config, video: VideoSpec, labels: LabelSpec) -> Architecture:
    if config.torc.weight and not video.has_frame_features:
        raise UserError(
            f"TORC reorders the features of frames, but this {video.kind} tower gives one for the "
            "whole clip. Set torc.weight=0."
        )
    model = config.model
    return Architecture(
        video=video,
        labels=labels,
        head=model.head,
        towers=model.towers,
        frozen_towers=model.frozen_towers,
    )


def without_text(
    head: HeadSettings, vocabulary: Vocabulary, extras: ExtraNames = ()
) -> TableSpec | ClassesSpec:
    verbs, objects = vocabulary.shape
    if head.embeds_labels:
        return TableSpec(verbs=verbs, objects=objects)
    seen = tuple(np.flatnonzero(vocabulary.seen).tolist()) if head.kind == "atomic" else ()
    return ClassesSpec(verbs=verbs, objects=objects, seen_pairs=seen, extras=tuple(extras))


def load_text(
    name: str, tokenizer: str | None, vocabulary: Vocabulary, sources: files.Sources
) -> tuple[TextSpec, Tensors] | None:
    if (encoder := text_encoders.open_encoder(name, sources)) is None:
        return None
    ids = prompts.tokenize(
        files.tokenizer_folder(tokenizer or encoder.tokenizer),
        vocabulary.verbs + vocabulary.objects,
        encoder.spec.positions,
        is_clip=encoder.spec.pooling == "end",
    )
    verb_ids, object_ids = ids[: len(vocabulary.verbs)], ids[len(vocabulary.verbs) :]
    local = Path(name).expanduser()
    spec = encoder.spec.model_copy(
        update={
            "pretrained": str(local.resolve()) if local.exists() else name,
            "verb_lengths": tuple(map(len, verb_ids)),
            "object_lengths": tuple(map(len, object_ids)),
        }
    )
    weights = keys.convert(encoder.tensors, encoder.table, label_shapes(spec), name)
    for kind, kind_ids in ("verb", verb_ids), ("object", object_ids):
        weights |= prompts.prompt_weights(
            kind, kind_ids, encoder.token_table, encoder.position_table
        )
    return spec, weights
