"""From a config and labels to an architecture and its pretrained weights."""

from collections.abc import Sequence
from typing import Any

from input_pipeline.labels.vocabulary import Vocabulary
from rcore_jax.core.config import Config
from rcore_jax.experiments import parts
from rcore_jax.heads import HEADS
from rcore_jax.models.architecture import Architecture
from rcore_jax.towers.labels import LABEL_TOWERS, LabelSpec
from rcore_jax.towers.video import Published, VideoSpec, open_video_tower
from rcore_jax.weights import hub
from rcore_jax.weights.keys import Tensors

# The class names of each component beyond verb and object, such as the targets and the tools.
ExtraNames = Sequence[tuple[str, ...]]


def load(
    config: Config, vocabulary: Vocabulary, extras: ExtraNames = ()
) -> tuple[Architecture, Tensors]:
    """Returns the architecture and its pretrained weights, which omit adapters and heads.

    Whatever the models' configs show to be wrong is refused before any weights are fetched.
    """
    model = published(config, vocabulary, extras, hub.opener())
    return model.spec, model.weights()


def published(
    config: Config, vocabulary: Vocabulary, extras: ExtraNames, open_model: hub.Open
) -> Published[Architecture]:
    """Returns the architecture, and a function that reads its pretrained weights."""
    head = HEADS[config.model.head.kind]
    video = open_video_tower(config, open_model)
    labels: Published[Any] = Published(head.classes(vocabulary, extras))
    if head.embeds_labels:
        labels = LABEL_TOWERS[config.model.labels.kind].open(config.model, vocabulary, open_model)
    architecture = assemble(config, video.spec, labels.spec)
    return Published(architecture, lambda: video.weights() | labels.weights())


def assemble(config: Config, video: VideoSpec, labels: LabelSpec) -> Architecture:
    """Joins two towers' specs with the config's head, and refuses a tower that cannot serve it."""
    parts.check_tower(config, video)
    model = config.model
    return Architecture(
        video=video,
        labels=labels,
        head=model.head,
        towers=model.towers,
        frozen_towers=model.frozen_towers,
    )
