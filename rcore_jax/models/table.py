"""Label towers that ignore names: one learned vector per verb and per object, or nothing."""

import flax.linen as nn

from rcore_jax.models.architecture import ClassesSpec, TableSpec
from rcore_jax.models.compute import Compute
from rcore_jax.models.roles import Role
from rcore_jax.models.scores import LabelEmbeddings, normalise


class TableTower(nn.Module):
    spec: TableSpec
    width: int
    compute: Compute

    @nn.compact
    def __call__(self) -> LabelEmbeddings:
        init = nn.initializers.normal(self.width**-0.5)
        return LabelEmbeddings(
            verbs=normalise(self.param("verbs", init, (self.spec.verbs, self.width))),
            objects=normalise(self.param("objects", init, (self.spec.objects, self.width))),
        )

    @nn.nowrap
    def role(self, name: str) -> Role:
        return Role.VISUAL


class NoTower(nn.Module):
    """For heads that classify."""

    spec: ClassesSpec
    width: int
    compute: Compute

    def __call__(self) -> None:
        return None
