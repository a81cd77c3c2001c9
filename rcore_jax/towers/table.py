"""The label tower that ignores names: one learned vector per verb and per object."""

from collections.abc import Mapping
from typing import ClassVar

import flax.linen as nn

from input_pipeline.labels.vocabulary import Vocabulary
from rcore_jax.core.config import ModelSettings
from rcore_jax.core.scores import LabelEmbeddings, normalise
from rcore_jax.towers.labels import LabelSpec, LabelTower, register_label_tower
from rcore_jax.towers.video import Published
from rcore_jax.weights import hub, keys


class TableSpec(LabelSpec):
    kind: str = "table"
    verbs: int
    objects: int

    @classmethod
    def of(cls, vocabulary: Vocabulary) -> "TableSpec":
        return cls(verbs=len(vocabulary.verbs), objects=len(vocabulary.objects))


@register_label_tower("table")
class TableTower(LabelTower):
    spec: TableSpec

    Spec = TableSpec
    rows_by_name: ClassVar[Mapping[str, str]] = {"labels.verbs": "verb", "labels.objects": "object"}

    @classmethod
    def open(
        cls, model: ModelSettings, vocabulary: Vocabulary, open_model: hub.Open
    ) -> Published[LabelSpec]:
        return Published(TableSpec.of(vocabulary))

    @nn.compact
    def __call__(self) -> LabelEmbeddings:
        init = nn.initializers.normal(self.width**-0.5)
        return LabelEmbeddings(
            verbs=normalise(self.param("verbs", init, (self.spec.verbs, self.width))),
            objects=normalise(self.param("objects", init, (self.spec.objects, self.width))),
        )

    @nn.nowrap
    def key_table(self) -> list[keys.Key]:
        return [
            *keys.tensor("labels.verbs", "verb_table"),
            *keys.tensor("labels.objects", "object_table"),
        ]
