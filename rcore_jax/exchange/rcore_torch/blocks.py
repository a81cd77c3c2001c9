"""The transformer block of the image and text towers, and what all towers share."""

from collections import OrderedDict
from collections.abc import Iterable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .registry import Spec


class VideoTower(nn.Module):
    """The base of towers. Set `width`, and define `encode`: [B, T, R, R, 3] to [B, T or 1, width].

    Frame features that meet label embeddings are unit vectors.
    """

    has_frame_features = True
    sees_order = True
    gives_unit_vectors = False

    def __init__(self, spec: Spec) -> None:
        super().__init__()
        self.register_buffer("mean", torch.tensor(spec["pixel_mean"]), persistent=False)
        self.register_buffer("std", torch.tensor(spec["pixel_std"]), persistent=False)

    def forward(self, clips: Tensor) -> Tensor:
        features = self.encode(clips)
        return F.normalize(features, dim=-1) if self.gives_unit_vectors else features

    def standardise(self, clips: Tensor) -> Tensor:
        """From RGB in 0–255 to the zero mean and unit variance that the tower was trained on."""
        return (clips.to(self.mean.dtype) / 255 - self.mean) / self.std


class Transformer(nn.Module):
    """A stack of blocks. `visible` marks the keys that each query may attend to."""

    def __init__(self, blocks: Iterable[nn.Module]) -> None:
        super().__init__()
        self.resblocks = nn.ModuleList(blocks)

    def forward(self, x: Tensor, visible: Tensor | None = None) -> Tensor:
        for block in self.resblocks:
            x = block(x, visible)
        return x


class Block(nn.Module):
    """Self-attention and an MLP, each with a residual. BERT norms after them, others before."""

    def __init__(self, sizes: Spec) -> None:
        super().__init__()
        width = sizes["width"]
        self.ln_1 = nn.LayerNorm(width, sizes["epsilon"])
        self.ln_2 = nn.LayerNorm(width, sizes["epsilon"])
        self.ls_1 = blank(width) if sizes["layer_scale"] else 1.0
        self.ls_2 = blank(width) if sizes["layer_scale"] else 1.0
        self.post_norm = sizes["post_norm"]
        self.attn = Attention(width, sizes["heads"])
        self.mlp = feed_forward(sizes, ("c_fc", "gelu", "c_proj"))

    def forward(self, x: Tensor, visible: Tensor | None = None) -> Tensor:
        if self.post_norm:
            x = self.ln_1(x + self.attn(x, visible))
            return self.ln_2(x + self.mlp(x))
        x = x + self.ls_1 * self.attn(self.ln_1(x), visible)
        return x + self.ls_2 * self.mlp(self.ln_2(x))


class Attention(nn.Module):
    """Multi-head self-attention, with the parameter names of `nn.MultiheadAttention`."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.in_proj_weight = blank(3 * width, width)
        self.in_proj_bias = blank(3 * width)
        self.out_proj = nn.Linear(width, width)

    def forward(self, x: Tensor, visible: Tensor | None = None) -> Tensor:
        """Applies self-attention over the N of [..., N, D], under any mask `visible`."""
        qkv = F.linear(x.flatten(0, -3), self.in_proj_weight, self.in_proj_bias)
        q, k, v = qkv.unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        q, k = self.positioned(q), self.positioned(k)
        attended = F.scaled_dot_product_attention(q, k, v, visible)
        return self.out_proj(attended.transpose(1, 2).reshape(x.shape))

    def positioned(self, x: Tensor) -> Tensor:
        """Lets a subclass give queries and keys, [B, heads, N, d], their positions."""
        return x


def attend_from_probe(
    probe: Tensor,
    tokens: Tensor,
    weight: Tensor,
    bias: Tensor,
    heads: int,
    mask: Tensor | None = None,
) -> Tensor:
    """Lets one learned query, `probe` [1, 1, D], attend to `tokens` [B, N, D], and returns [B, D].

    `weight` [3D, D] and `bias` [3D] stack the projections of queries, keys and values.
    """
    inputs = probe.expand(tokens.shape[0], 1, -1), tokens, tokens
    projected = []
    for x, own_weight, own_bias in zip(inputs, weight.chunk(3), bias.chunk(3), strict=True):
        by_head = F.linear(x, own_weight, own_bias).unflatten(-1, (heads, -1))
        projected.append(by_head.transpose(1, 2))
    q, k, v = projected
    return F.scaled_dot_product_attention(q, k, v, mask).flatten(1)


class QuickGelu(nn.Module):
    """CLIP's approximation of GELU (Hendrycks and Gimpel, 2016)."""

    def forward(self, x: Tensor) -> Tensor:
        return x * torch.sigmoid(1.702 * x)


def activation_layer(name: str) -> nn.Module:
    layers = {"gelu": nn.GELU(), "gelu_tanh": nn.GELU("tanh"), "quick_gelu": QuickGelu()}
    if name not in layers:
        raise ValueError(f"This file has no activation {name!r}, only {', '.join(layers)}.")
    return layers[name]


def feed_forward(sizes: Spec, names: Iterable[str] = ("fc1", "act", "fc2")) -> nn.Sequential:
    """Returns a block's MLP, with these names for its two layers and the activation between."""
    width, hidden, activation = sizes["width"], sizes["mlp_width"], sizes["activation"]
    layers = nn.Linear(width, hidden), activation_layer(activation), nn.Linear(hidden, width)
    return nn.Sequential(OrderedDict(zip(names, layers, strict=True)))


def blank(*shape: int) -> nn.Parameter:
    """Returns a parameter of zeros, for `load_state_dict` to fill."""
    return nn.Parameter(torch.zeros(shape))


def drop_rates(last: float, layers: int) -> list[float]:
    """Returns each layer's rate of stochastic depth, rising linearly from 0 to `last`."""
    return [last * layer / max(layers - 1, 1) for layer in range(layers)]


def drop_clips(x: Tensor, rate: float, training: bool) -> Tensor:
    """Applies stochastic depth: in training, it zeroes each clip with probability `rate`."""
    if not training:
        return x
    one_per_clip = (x.shape[0],) + (1,) * (x.ndim - 1)
    return x * F.dropout(x.new_ones(one_per_clip), rate)
