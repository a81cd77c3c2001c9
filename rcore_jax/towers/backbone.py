"""A frozen image model inside a video tower, which other models may run on single pictures."""

import dataclasses
from collections.abc import Callable
from typing import Protocol, runtime_checkable

from rcore_jax.towers.vit import VitSpec
from rcore_jax.weights.keys import Tensors

# Returns at least those of a run's frozen weights whose names begin with the given text.
ReadWeights = Callable[[str], Tensors]


@dataclasses.dataclass(frozen=True)
class ImageBackbone:
    """An image ViT and its weights.

    Attributes:
        spec: Its sizes.
        weights: By their names within the ViT, such as `positions`.
        scope: Where the ViT lies in its video tower. It matters only to `stored_weights`.
    """

    spec: VitSpec
    weights: Tensors
    scope: str

    @property
    def stored_weights(self) -> Tensors:
        """The weights in order, as their run names them. Cached features are keyed by these."""
        return {f"{self.scope}.{name}": self.weights[name] for name in sorted(self.weights)}

    def at_resolution(self, resolution: int) -> tuple[VitSpec, Tensors]:
        """Returns the spec and weights of a video tower that is this ViT at another resolution."""
        spec = self.spec.model_copy(update={"resolution": resolution})
        weights = {
            f"video.{name}": spec.resampled(name, weight, self.spec)
            for name, weight in self.weights.items()
        }
        return spec, weights


@runtime_checkable
class HasImageBackbone(Protocol):
    """The spec of a video tower that can lend an image model with good patch tokens."""

    def image_backbone(self, read_weights: ReadWeights) -> ImageBackbone:
        """Returns that model. It need not read the tower's other weights, which may be large."""
