"""Each kind of video tower: its sizes and weights as published, and as a config wants them."""

import dataclasses
from collections.abc import Callable

import cv2
import numpy as np
from jaxtyping import Float

from input_pipeline.errors import UserError
from input_pipeline.settings import DataSettings
from rcore_jax.config import Config, VideoTowerSettings
from rcore_jax.models.architecture import JointSpec, MvitSpec, TransformerSpec, VideoSpec, VitSpec
from rcore_jax.models.recogniser import video_shapes
from rcore_jax.weights import families, internvideo2, torchvision_mvit
from rcore_jax.weights.files import Sources
from rcore_jax.weights.keys import Tensors

_MVIT_STRIDES = 2, 32


@dataclasses.dataclass(frozen=True)
class _Kind:
    from_scratch: Callable[[Config], VideoSpec]
    published: Callable[[Config, Sources], tuple[VideoSpec, Tensors]] | None


def load(config: Config, sources: Sources) -> tuple[VideoSpec, Tensors]:
    settings = config.model.video
    kind = _KINDS[settings.kind]
    if settings.pretrained is None:
        return configured(from_scratch(config), settings, config.data), {}
    if kind.published is None:
        raise UserError(
            f"A {settings.kind} tower trains from scratch. Set model.video.pretrained=None."
        )
    native, weights = kind.published(config, sources)
    spec = configured(native, settings, config.data)
    return spec, resampled(weights, native, spec)


def from_scratch(config: Config) -> VideoSpec:
    return _KINDS[config.model.video.kind].from_scratch(config)


def configured(native: VideoSpec, settings: VideoTowerSettings, data: DataSettings) -> VideoSpec:
    changes = {
        "resolution": data.resolution,
        "frames": data.frames,
        "frozen": settings.frozen and settings.pretrained is not None,
        "frozen_temporal_embedding": settings.frozen_temporal_embedding,
        "stochastic_depth": settings.stochastic_depth,
        "lora": settings.lora,
    }
    if isinstance(native, MvitSpec):
        _require_multiple("data.frames", data.frames, "stride in time", _MVIT_STRIDES[0])
        _require_multiple("data.resolution", data.resolution, "stride", _MVIT_STRIDES[1])
    else:
        _require_multiple("data.resolution", data.resolution, "patch", native.patch)
        changes["first_adapted_layer"] = _first_adapted_layer(native, settings)
    fields = type(native).model_fields
    return native.model_copy(update={name: changes[name] for name in changes if name in fields})


def resampled(weights: Tensors, native: VideoSpec, spec: VideoSpec) -> Tensors:
    """The weights of `native`, with position tables for the frames and resolution of `spec`."""
    if (native.resolution, native.frame_count) == (spec.resolution, spec.frame_count):
        return weights
    fitted = dict(weights)
    for name, table in weights.items():
        part, _, rest = name.partition(".")
        if not part.endswith("video"):
            continue
        if isinstance(native, MvitSpec) or isinstance(spec, MvitSpec):
            if ".relative_" in name:
                rows = video_shapes(spec)[f"video.{rest}"][0]
                fitted[name] = _resampling(len(table), rows, cv2.INTER_LINEAR) @ table
        elif rest == "positions":
            fitted[name] = _resampled_positions(table, native, spec)
    return fitted


def _resampled_positions(
    table: Float[np.ndarray, "tokens D"], native: VitSpec | JointSpec, spec: VitSpec | JointSpec
) -> Float[np.ndarray, "new_tokens D"]:
    """Bicubic in space, as transformers does, and linear in time. The class token's row is kept."""
    space = _resampling(native.grid, spec.grid, cv2.INTER_CUBIC)
    time = _resampling(native.frame_count, spec.frame_count, cv2.INTER_LINEAR)
    volume = table[1:].reshape(native.frame_count, native.grid, native.grid, -1).astype(np.float64)
    volume = np.einsum("ts,hi,wj,sijd->thwd", time, space, space, volume, optimize=True)
    return np.concatenate([table[:1], volume.reshape(-1, table.shape[1])], dtype=np.float32)


def _resampling(old: int, new: int, interpolation: int) -> Float[np.ndarray, "new old"]:
    """With half-pixel centres."""
    return cv2.resize(np.eye(old), (old, new), interpolation=interpolation).astype(np.float32)


def _first_adapted_layer(native: VitSpec | JointSpec, settings: VideoTowerSettings) -> int | None:
    layers = native.transformer.layers
    usual = layers // 2 if isinstance(native, VitSpec) else 0
    choices = settings.first_adapted_layer, native.first_adapted_layer, usual
    first = next(choice for choice in choices if choice is not None)
    if first >= layers:
        raise UserError(
            f"model.video.first_adapted_layer is {first}, but the tower's layers are "
            f"0 to {layers - 1}."
        )
    return first if settings.adapters else None


def _require_multiple(field: str, value: int, name: str, step: int) -> None:
    if value % step:
        raise UserError(
            f"{field} is {value}, but must be a multiple of the tower's {name}, {step}. "
            f"Try {value + step - value % step}."
        )


def _plain_transformer(config: Config) -> TransformerSpec:
    sizes = config.model.video.scratch
    return TransformerSpec(
        width=sizes.width,
        layers=sizes.layers,
        heads=sizes.heads,
        mlp_width=sizes.mlp_width or 4 * sizes.width,
        activation="gelu",
        epsilon=1e-5,
    )


def _plain_vit(config: Config) -> VitSpec:
    patch, resolution = config.model.video.scratch.patch, config.data.resolution
    return VitSpec(transformer=_plain_transformer(config), resolution=resolution, patch=patch)


def _plain_joint(config: Config) -> JointSpec:
    return JointSpec(
        transformer=_plain_transformer(config),
        resolution=config.data.resolution,
        frames=config.data.frames,
        patch=config.model.video.scratch.patch,
    )


def _internvideo2(config: Config) -> JointSpec:
    return internvideo2.spec(_plain_joint(config))


_KINDS = {
    "vit": _Kind(_plain_vit, families.load_image_model),
    "joint": _Kind(_plain_joint, None),
    "internvideo2": _Kind(
        _internvideo2,
        lambda config, sources: internvideo2.load(
            _internvideo2(config), config.model.video, sources
        ),
    ),
    "mvit": _Kind(torchvision_mvit.spec, torchvision_mvit.load),
}
