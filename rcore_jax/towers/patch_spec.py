"""The sizes that all towers of patches and transformer blocks have."""

from typing import Any, Self

import numpy as np

from input_pipeline.errors import UserError
from input_pipeline.settings import DataSettings
from rcore_jax.core.config import LoraSettings, ScratchSettings, VideoTowerSettings
from rcore_jax.layers import lora, positions
from rcore_jax.layers.spec import TransformerSpec
from rcore_jax.towers.video import VideoSpec, require_multiple
from rcore_jax.weights.keys import Tensors


class PatchSpec(VideoSpec):
    """A ViT's sizes. Blocks from `first_adapted_layer` on have `lora`, or without it adapters."""

    transformer: TransformerSpec
    patch: int
    first_adapted_layer: int | None = None
    lora: LoraSettings | None = None

    @classmethod
    def plain(cls, sizes: ScratchSettings, resolution: int, **more: Any) -> Self:
        """Returns a plain ViT's spec at the sizes in `model.video.scratch`, with `more` fields."""
        transformer = TransformerSpec(
            width=sizes.width,
            layers=sizes.layers,
            heads=sizes.heads,
            mlp_width=sizes.mlp_width or 4 * sizes.width,
            activation="gelu",
            epsilon=1e-5,
        )
        return cls(transformer=transformer, resolution=resolution, patch=sizes.patch, **more)

    @property
    def grid(self) -> int:
        """The number of patches along each side of a frame."""
        return self.resolution // self.patch

    def is_adapted(self, layer: int) -> bool:
        """Whether the block of this number has LoRA or adapters."""
        return self.first_adapted_layer is not None and layer >= self.first_adapted_layer

    def configured(self, settings: VideoTowerSettings, data: DataSettings) -> Self:
        """Returns this spec at the data's sizes, with the adapters or LoRA that are asked for.

        Unless the settings or the spec say where they begin, LoRA is in every block, and adapters
        are in the second half.
        """
        require_multiple("data.resolution", data.resolution, "patch", self.patch)
        layers = self.transformer.layers
        low_rank = self._lora(settings)
        first = settings.first_adapted_layer
        if first is None:
            first = self.first_adapted_layer
        if first is None:
            first = 0 if low_rank else layers // 2
        if first >= layers:
            raise UserError(
                f"model.video.first_adapted_layer is {first}, but the tower's layers are "
                f"0 to {layers - 1}."
            )
        changes = {"first_adapted_layer": first if settings.adapters else None, "lora": low_rank}
        return super().configured(settings, data).model_copy(update=changes)

    def resampled(self, name: str, weight: np.ndarray, native: Self) -> np.ndarray:
        """Resizes the position table from the sizes of `native`, and leaves other weights."""
        if name != "positions":
            return weight
        old = native.frame_count, native.grid
        return positions.resampled_volume(weight, old, (self.frame_count, self.grid))

    def without_lora(self, weights: Tensors) -> tuple[Self, Tensors]:
        if self.lora is None or self.first_adapted_layer is None:
            return self, weights
        # Unfrozen, so that independent towers share nothing: each now has other matrices.
        plain = self.model_copy(update={"first_adapted_layer": None, "frozen": False})
        return plain, lora.merged(weights, self.lora)

    def describe(self) -> str:
        sizes = self.transformer
        return (
            f"{sizes.layers} blocks of width {sizes.width}, first adapted: "
            f"{self.first_adapted_layer}"
        )

    def _lora(self, settings: VideoTowerSettings) -> LoraSettings | None:
        """Returns the LoRA that adapts this kind of tower, or None if AIM's adapters do."""
        return settings.lora
