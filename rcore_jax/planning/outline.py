"""A config's model at its true sizes, with no clip, no label and no download."""

import functools
from typing import Any

import numpy as np

from input_pipeline.labels.vocabulary import Vocabulary
from rcore_jax.core.config import PAPER_CLIP, Config
from rcore_jax.experiments import building, recipes
from rcore_jax.heads import HEADS
from rcore_jax.layers.spec import TransformerSpec
from rcore_jax.models.architecture import Architecture
from rcore_jax.pretrained import clip, vjepa2
from rcore_jax.pretrained.siglip import SiglipTextSpec
from rcore_jax.probe.video_model import SENTENCE_MODEL
from rcore_jax.towers import families
from rcore_jax.towers.labels import LabelSpec
from rcore_jax.towers.table import TableSpec
from rcore_jax.towers.text import TextSpec, no_text_encoder
from rcore_jax.towers.video import VIDEO_TOWERS, VideoSpec, open_video_tower
from rcore_jax.training import transfer
from rcore_jax.weights import blocks, files, hub

# The labels are as many, and their names as long, as Sth-com's.
VERBS, OBJECTS = 161, 248
# How many prompts have each length, from 8 tokens up: 4,263 tokens in all.
_VERB_PROMPTS = 0, 5, 9, 27, 26, 31, 14, 10, 9, 6, 6, 7, 3, 3, 2, 1, 0, 2
_OBJECT_PROMPTS = 193, 51, 4
_EXTRA_CLASSES = 25, 5

_SIGLIP = "google/siglip-base-patch16-224"
# The models that the shipped configs name. Any other must be on disk.
_CONFIGS: dict[str, dict[str, Any]] = {
    PAPER_CLIP: {"model_type": "clip", "vision_config": {"patch_size": 16}},
    _SIGLIP: {"model_type": "siglip"},
    "facebook/dinov2-small": {"model_type": "dinov2", "hidden_size": 384, "num_attention_heads": 6},
    vjepa2.SELF_SUPERVISED: {"model_type": "vjepa2"},
    vjepa2.ON_SOMETHING_SOMETHING: {
        "model_type": "vjepa2",
        "architectures": ["VJEPA2ForVideoClassification"],
        "id2label": {str(number): f"something {number}" for number in range(174)},
    },
    SENTENCE_MODEL: {"model_type": "bert"},
}
_BERT_LARGE = TransformerSpec(
    width=1024,
    mlp_width=4096,
    layers=19,
    heads=16,
    activation="gelu",
    epsilon=1e-12,
    post_norm=True,
)
_TEXT_MODELS: dict[str, TextSpec] = {
    PAPER_CLIP: clip.text_spec({}),
    _SIGLIP: SiglipTextSpec(
        transformer=blocks.spec_from_config(blocks.BASE_SIZES | {"layer_norm_eps": 1e-6}),
        positions=64,
        projection=768,
        context_tokens=6,
    ),
    str(recipes.INTERNVIDEO2_BASE["model.labels.pretrained"]): clip.text_spec({}),
    str(recipes.INTERNVIDEO2_1B["model.video.pretrained"]): TextSpec(
        transformer=_BERT_LARGE, positions=77, projection=None, pooling="first"
    ),
}


class _Known(hub.Pretrained):
    """A pretrained model whose config, if it is one of `_CONFIGS`, need not be on disk."""

    @functools.cached_property
    def config(self) -> dict[str, Any]:
        return _CONFIGS.get(self.name) or super().config


def vocabulary() -> Vocabulary:
    """Returns made-up names, as many as Sth-com's, with a long-tailed count for each pair."""
    counts = np.random.default_rng(0).zipf(2.0, (VERBS, OBJECTS)).clip(max=200) // 7
    verbs = tuple(f"verb {index:03d}" for index in range(VERBS))
    objects = tuple(f"object {index:03d}" for index in range(OBJECTS))
    return Vocabulary(verbs, objects, counts)


def architecture(config: Config) -> Architecture:
    """Returns the config's architecture for Sth-com's numbers of labels, with no download."""
    model = config.model
    head = HEADS[model.head.kind]
    reader: LabelSpec | None = None
    if model.start_from:
        parent = transfer.parent_of(config)
        video = transfer.video_tower(config, parent.architecture, parent.path)
        if parent.architecture.labels.reads_names:
            reader = parent.architecture.labels
    else:
        video = _video_tower(config)
        if head.embeds_labels and model.labels.kind == "text":
            reader = _text_model(model.labels.pretrained or model.video.pretrained)
    class_counts = _EXTRA_CLASSES[: len(model.head.extras)]
    extras = [tuple(map(str, range(count))) for count in class_counts]
    labels: LabelSpec = head.classes(vocabulary(), extras)
    if head.embeds_labels:
        labels = _with_prompts(reader) if reader else TableSpec.of(vocabulary())
    return building.assemble(config, video, labels)


def _video_tower(config: Config) -> VideoSpec:
    """Returns the tower's spec offline. One that comes as a single file is sized by our config."""
    settings = config.model.video
    if settings.pretrained and files.is_file_name(settings.pretrained):
        return VIDEO_TOWERS[settings.kind].from_scratch(config).configured(settings, config.data)
    return open_video_tower(config, functools.partial(_Known, offline=True)).spec


def _text_model(name: str | None) -> TextSpec:
    """Returns the sizes of a pretrained model's text encoder, from our table or else from disk."""
    if name in _TEXT_MODELS:
        return _TEXT_MODELS[name]
    text = families.text_model(hub.Pretrained(name, offline=True)) if name else None
    if not text:
        raise no_text_encoder(name)
    return text.spec


def _with_prompts(reader: LabelSpec) -> LabelSpec:
    """Gives a text encoder's spec prompts that are as many and as long as Sth-com's."""
    lengths = {"verb_lengths": _lengths(_VERB_PROMPTS), "object_lengths": _lengths(_OBJECT_PROMPTS)}
    return reader.model_copy(update=lengths)


def _lengths(histogram: tuple[int, ...]) -> tuple[int, ...]:
    """From the number of prompts of 8 tokens, of 9 and so on, to each prompt's length."""
    lengths: list[int] = []
    for length, count in enumerate(histogram, start=8):
        lengths += [length] * count
    return tuple(lengths)
