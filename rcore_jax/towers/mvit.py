"""The video tower MViTv2 (Li et al., 2022), whose attention pools its queries, keys and values."""

import dataclasses
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Self

import einops
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, Float, Int, UInt8

from input_pipeline.errors import UserError
from input_pipeline.settings import DataSettings
from rcore_jax.core.config import Config, VideoTowerSettings
from rcore_jax.layers import attention, drop_path, patches, positions
from rcore_jax.layers.block import layer_norm
from rcore_jax.layers.stack import run_block
from rcore_jax.towers.video import (
    Published,
    VideoSpec,
    VideoTower,
    register_tower,
    require_multiple,
)
from rcore_jax.weights import hub, keys, torchvision_mvit

_EPSILON = 1e-6
_STEM_KERNEL, _STEM_STRIDES = (3, 7, 7), (2, 4, 4)
_FIRST_KEY_STRIDE = 8
_SMALL = nn.initializers.normal(0.02)

Grid = tuple[int, int, int]


class MvitSpec(VideoSpec):
    """MViT's sizes. Each stage after the first doubles width and heads, and halves the grid."""

    kind: str = "mvit"
    frames: int
    width: int
    heads: int
    depths: tuple[int, int, int, int]

    @property
    def feature_width(self) -> int:
        return 8 * self.width

    @property
    def has_frame_features(self) -> bool:
        return False

    def configured(self, settings: VideoTowerSettings, data: DataSettings) -> Self:
        require_multiple("data.frames", data.frames, "stride in time", _STEM_STRIDES[0])
        require_multiple("data.resolution", data.resolution, "stride", 8 * _STEM_STRIDES[1])
        return super().configured(settings, data)

    def resampled(self, name: str, weight: np.ndarray, native: Self) -> np.ndarray:
        """Resizes the tables of relative positions. No other weight depends on the clip's size."""
        if ".relative_" not in name:
            return weight
        return positions.resampled_rows(weight, self.shapes()[f"video.{name}"][0])

    def describe(self) -> str:
        return "MViT"


@dataclasses.dataclass(frozen=True)
class Layout:
    """One block's sizes. `grid` is its input's frames, rows and columns; strides are spatial."""

    width: int
    heads: int
    grid: Grid
    query_stride: int
    key_stride: int

    def pooled(self, stride: int) -> Grid:
        """Returns the grid after pooling by this stride in space."""
        frames, rows, columns = self.grid
        return frames, rows // stride, columns // stride


def layouts(spec: MvitSpec) -> Iterator[Layout]:
    """Yields each block's sizes. The first block of each later stage halves the grid."""
    side = spec.resolution // _STEM_STRIDES[1]
    grid = spec.frames // _STEM_STRIDES[0], side, side
    for stage, depth in enumerate(spec.depths):
        for index in range(depth):
            stride = 2 if stage > 0 and index == 0 else 1
            layout = Layout(
                width=spec.width * 2**stage,
                heads=spec.heads * 2**stage,
                grid=grid,
                query_stride=stride,
                key_stride=_FIRST_KEY_STRIDE // 2**stage,
            )
            grid = layout.pooled(stride)
            yield layout


class Pool(nn.Module):
    """Pools all tokens but the class token by a depthwise 3 × 3 × 3 filter that heads share."""

    layout: Layout
    stride: int
    dtype: DTypeLike

    @nn.compact
    def __call__(self, x: Float[Array, "B N heads d"]) -> Float[Array, "B pooled heads d"]:
        kernel = self.param("kernel", nn.initializers.lecun_normal(), (3, 3, 3, 1, x.shape[-1]))
        volume = x[:, 1:].reshape(len(x), *self.layout.grid, -1)
        pooled = jax.lax.conv_general_dilated(
            volume,
            jnp.tile(kernel, self.layout.heads).astype(volume.dtype),
            window_strides=(1, self.stride, self.stride),
            padding=[(1, 1)] * 3,
            dimension_numbers=("NTHWC", "THWIO", "NTHWC"),
            feature_group_count=volume.shape[-1],
        )
        x = jnp.concatenate([x[:, :1], pooled.reshape(len(x), -1, *x.shape[2:])], axis=1)
        return layer_norm(_EPSILON, self.dtype, "norm")(x)


class PoolingAttention(nn.Module):
    """Attention among pooled queries, keys and values, with relative positions."""

    layout: Layout
    dtype: DTypeLike

    @nn.compact
    def __call__(self, x: Float[Array, "B N D"]) -> Float[Array, "B pooled width"]:
        layout, dtype = self.layout, self.dtype
        qkv = nn.Dense(3 * layout.width, kernel_init=_SMALL, dtype=dtype, name="qkv")(x)
        q, k, v = einops.rearrange(qkv, "b n (three h d) -> three b n h d", three=3, h=layout.heads)
        q = Pool(layout, layout.query_stride, dtype, name="query_pool")(q)
        k = Pool(layout, layout.key_stride, dtype, name="key_pool")(k)
        v = Pool(layout, layout.key_stride, dtype, name="value_pool")(v)
        # The class token has no position, and no part in the residual from the pooled queries.
        bias = jnp.pad(self._relative_positions(q[:, 1:]), ((0, 0), (0, 0), (1, 0), (1, 0)))
        attended = attention.over_tokens(q, k, v, bias=bias) + q.at[:, 0].set(0)
        attended = einops.rearrange(attended, "b n h d -> b n (h d)")
        return nn.Dense(layout.width, kernel_init=_SMALL, dtype=dtype, name="out")(attended)

    def _relative_positions(
        self, q: Float[Array, "B queries heads d"]
    ) -> Float[Array, "B heads queries keys"]:
        """Returns the attention's bias by decomposed relative positions (Li et al., section 4.1).

        Along each of time, height and width, it is the unscaled query's dot product with a learned
        vector for its distance from the key. The three are added.
        """
        queries = self.layout.pooled(self.layout.query_stride)
        keys = self.layout.pooled(self.layout.key_stride)
        q = q.reshape(len(q), *queries, *q.shape[2:])
        along = []
        for axis, query_count, key_count in zip("thw", queries, keys, strict=True):
            shape = 2 * max(query_count, key_count) - 1, q.shape[-1]
            table = jnp.asarray(self.param(f"relative_{axis}", _SMALL, shape), self.dtype)
            vectors = table[_distances(query_count, key_count)]
            along.append(jnp.einsum(f"bthwnd,{axis}kd->bnthwk", q, vectors))
        time, rows, columns = along
        total = time[..., None, None] + rows[..., None, :, None] + columns[..., None, None, :]
        return total.reshape(*total.shape[:2], math.prod(queries), math.prod(keys))


class MultiscaleBlock(nn.Module):
    """A transformer block that may halve its grid. `gates` are stochastic depth's factors."""

    layout: Layout
    dtype: DTypeLike

    @nn.compact
    def __call__(
        self, x: Float[Array, "B N D"], gates: Float[Array, "B 2"]
    ) -> Float[Array, "B pooled width"]:
        layout, dtype = self.layout, self.dtype

        def dense(width: int, name: str) -> nn.Dense:
            return nn.Dense(width, kernel_init=_SMALL, dtype=dtype, name=name)

        attention_gate, mlp_gate = gates.astype(x.dtype).T[..., None, None]
        y = layer_norm(_EPSILON, dtype, "attention_norm")(x)
        if layout.query_stride > 1:
            # The skip path widens the normalised input, then keeps the largest of each 3 × 3.
            x = dense(layout.width, "skip")(y)
            volume = x[:, 1:].reshape(len(x), *layout.grid, -1)
            volume = nn.max_pool(volume, (1, 3, 3), (1, 2, 2), ((0, 0), (1, 1), (1, 1)))
            x = patches.prepend(x[:, 0], volume.reshape(len(x), -1, layout.width))
        x += attention_gate * PoolingAttention(layout, dtype, name="attention")(y)
        y = dense(4 * layout.width, "mlp_in")(layer_norm(_EPSILON, dtype, "mlp_norm")(x))
        return x + mlp_gate * dense(layout.width, "mlp_out")(nn.gelu(y, approximate=False))


@register_tower("mvit")
class Mvit(VideoTower):
    spec: MvitSpec

    Spec = MvitSpec

    @classmethod
    def from_scratch(cls, config: Config) -> MvitSpec:
        """Returns the config's spec. The third stage gets the spare layers: (1, 2, 11, 2) of 16."""
        sizes = config.model.video.scratch
        if sizes.layers < 4:
            raise UserError(
                "MViT has four stages, so model.video.scratch.layers must be 4 or more."
            )
        short = 2 if sizes.layers > 5 else 1
        return MvitSpec(
            frames=16,
            resolution=224,
            width=sizes.width,
            heads=sizes.heads,
            depths=(1, short, sizes.layers - 1 - 2 * short, short),
            pixel_mean=(0.45, 0.45, 0.45),
            pixel_std=(0.225, 0.225, 0.225),
        )

    @classmethod
    def from_pretrained(cls, config: Config, open_model: hub.Open) -> Published[MvitSpec]:
        """Opens a file of torchvision's `mvit_v2_s`, and leaves out its classifier."""
        name, native = str(config.model.video.pretrained), cls.from_scratch(config)
        if name == Path(torchvision_mvit.KINETICS_400).name and not Path(name).exists():
            raise UserError(
                f"Download torchvision's Kinetics-400 weights from {torchvision_mvit.KINETICS_400} "
                "into this folder, or give their path as model.video.pretrained."
            )
        tensors = keys.other_than(open_model(name).file_tensors, r"head\..*")
        table = native.module().key_table()
        return Published(native, lambda: keys.convert(tensors, table, native.shapes(), name))

    @nn.compact
    def __call__(
        self, clips: UInt8[Array, "B T R R 3"], clip_keys: drop_path.ClipKeys = None
    ) -> Float[Array, "B 1 D"]:
        spec, dtype = self.spec, self.compute.dtype
        padding = [side // 2 for side in _STEM_KERNEL]
        stem = nn.Conv(spec.width, _STEM_KERNEL, _STEM_STRIDES, padding, dtype=dtype, name="stem")
        x = stem(self.standardise(clips)).reshape(len(clips), -1, spec.width)
        x = patches.prepend(self.param("class_token", _SMALL, (spec.width,)).astype(dtype), x)
        gates = drop_path.gates(len(clips), sum(spec.depths), spec.stochastic_depth, clip_keys)
        for layer, layout in enumerate(layouts(spec)):
            block = MultiscaleBlock(layout, dtype, parent=None)
            x = run_block(self, f"block_{layer}", block, x, gates[:, layer])
        return layer_norm(_EPSILON, name="post_norm")(x[:, :1].astype(jnp.float32))

    @nn.nowrap
    def key_table(self) -> list[keys.Key]:
        return torchvision_mvit.key_table(sum(self.spec.depths))


def _distances(queries: int, keys: int) -> Int[np.ndarray, "queries keys"]:
    """Returns each query's offset from each key on the finer grid, shifted to begin at 0."""
    finer = max(queries, keys)
    return np.add.outer(
        np.arange(queries) * (finer // queries), np.arange(keys)[::-1] * (finer // keys)
    )
