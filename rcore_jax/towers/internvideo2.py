"""The video tower InternVideo2: a joint transformer with attention pooling, and its files."""

import re

from input_pipeline.errors import UserError
from rcore_jax.core.config import Config
from rcore_jax.towers.joint import JointSpec, JointTransformer, PoolingSpec
from rcore_jax.towers.video import Published, register_tower
from rcore_jax.weights import hub, keys
from rcore_jax.weights.keys import Tensors

_PREFIX = "vision_encoder."
_NATIVE_RESOLUTION = 224
_POOLING = PoolingSpec(heads=16, width=768)
# For single images, and for the teachers that it was distilled from.
_UNUSED = r"(clip_)?img_pos_embed|clip_pos_embed|(final_)?clip_decoder\..*"


@register_tower("internvideo2")
class InternVideo2(JointTransformer):
    reads = ("lora", "overlay")

    @classmethod
    def from_scratch(cls, config: Config) -> JointSpec:
        """Returns the spec at the config's sizes, since no file says how many heads it has."""
        plain = super().from_scratch(config)
        if plain.transformer.width % _POOLING.heads:
            raise UserError(
                f"model.video.scratch.width must be a multiple of InternVideo2's {_POOLING.heads} "
                "pooling heads."
            )
        block = {
            "epsilon": 1e-6,
            "layer_scale": True,
            "norm": "rms",
            "qkv_bias": False,
            "qk_norm": True,
        }
        return plain.model_copy(
            update={"transformer": plain.transformer.model_copy(update=block), "pooling": _POOLING}
        )

    @classmethod
    def from_pretrained(cls, config: Config, open_model: hub.Open) -> Published[JointSpec]:
        """Opens the vision weights, with any `overlay` of further training laid over them."""
        settings = config.model.video
        sized = cls.from_scratch(config)
        name = str(settings.pretrained)
        tensors = _vision_tensors(open_model(name))
        if "pos_embed" not in tensors:
            if any(key.startswith("clip_projector.") for key in tensors):
                raise UserError(
                    f"{name} is only the small overlay that InternVideo2's CLIP training adds: the "
                    "pooling, and none of the tower. Give it as model.video.overlay, and the "
                    "vision weights (stage1/B14/B14_dist_1B_stage2) as model.video.pretrained."
                )
            raise UserError(f"{name} is not InternVideo2: it has no pos_embed.")
        if settings.overlay:
            overlay = _vision_tensors(open_model(settings.overlay))
            if not overlay.keys() & tensors.keys():
                raise UserError(f"{settings.overlay} holds none of InternVideo2's vision tensors.")
            tensors |= overlay
        native = _at_native_size(sized, tensors["pos_embed"].shape[-2] - 1)
        table = native.module().key_table()
        return Published(native, lambda: keys.convert(tensors, table, native.shapes(), name))


def _vision_tensors(model: hub.Pretrained) -> Tensors:
    """Returns the vision tower's tensors that we use, from a file that may hold a whole model."""
    tensors = model.file_tensors
    if any(name.startswith(_PREFIX) for name in tensors):
        tensors = keys.under(tensors, _PREFIX)
    # Copies that were saved through transformers call LayerScale's gamma a weight.
    named = {re.sub(r"(\.ls\d)\.weight$", r"\1.gamma", name): t for name, t in tensors.items()}
    return keys.other_than(named, _UNUSED)


def _at_native_size(sized: JointSpec, tokens: int) -> JointSpec:
    """Returns the spec at the sizes that the file was trained at, given its `tokens` positions.

    The resolution is taken to be 224 if that divides them evenly, and otherwise the config's.
    """
    grid = _NATIVE_RESOLUTION // sized.patch
    if tokens % grid**2:
        grid = max(sized.grid, 1)
    changes = {"resolution": grid * sized.patch, "frames": max(tokens // grid**2, 1)}
    return sized.model_copy(update=changes)
