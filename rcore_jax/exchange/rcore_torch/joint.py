"""InternVideo2, or a plain ViT over space and time, under InternVideo2's names."""

from collections import OrderedDict

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .blocks import VideoTower, blank, drop_clips, drop_rates, feed_forward
from .registry import Spec, twin_of


@twin_of("tower", "joint")
class JointEncoder(VideoTower):
    """A transformer in which the patches of all frames attend to each other."""

    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        sizes, patch = spec["transformer"], spec["patch"]
        width = sizes["width"]
        self.width = spec["pooling"]["width"] if spec["pooling"] else width
        self.has_frame_features = bool(spec["pooling"])
        window = 1, patch, patch
        self.patch_embed = nn.Sequential(OrderedDict(proj=nn.Conv3d(3, width, window, window)))
        self.cls_token = blank(1, 1, width)
        patches_per_frame = (spec["resolution"] // patch) ** 2
        self.pos_embed = blank(1, 1 + spec["frames"] * patches_per_frame, width)
        rates = drop_rates(spec["stochastic_depth"], sizes["layers"])
        self.blocks = nn.Sequential(*(JointBlock(sizes, rate) for rate in rates))
        self.clip_projector = AttentionPooling(width, spec["pooling"]) if spec["pooling"] else None
        self.norm = nn.Identity() if spec["pooling"] else nn.LayerNorm(width, sizes["epsilon"])

    def encode(self, clips: Tensor) -> Tensor:
        """From [B, T, R, R, 3] to [B, T, D] with pooling, or else to the class token, [B, 1, D]."""
        channels_first = self.standardise(clips).movedim(-1, 1)
        x = self.patch_embed(channels_first).flatten(2).mT
        x = torch.cat([self.cls_token.expand(x.shape[0], 1, -1), x], dim=1)
        x = self.blocks(x + self.pos_embed)
        if self.clip_projector is None:
            return self.norm(x[:, :1])
        frames = x[:, 1:].unflatten(1, (clips.shape[1], -1))
        class_token = x[:, None, :1].expand(-1, clips.shape[1], -1, -1)
        return self.clip_projector(torch.cat([class_token, frames], dim=2))


class JointBlock(nn.Module):
    """A pre-norm block, whose two branches are each dropped for a share `drop` of clips."""

    def __init__(self, sizes: Spec, drop: float) -> None:
        super().__init__()
        width = sizes["width"]
        self.drop = drop
        norm = nn.RMSNorm if sizes["norm"] == "rms" else nn.LayerNorm
        self.norm1 = norm(width, sizes["epsilon"])
        self.norm2 = norm(width, sizes["epsilon"])
        self.ls1 = LayerScale(width) if sizes["layer_scale"] else nn.Identity()
        self.ls2 = LayerScale(width) if sizes["layer_scale"] else nn.Identity()
        self.attn = JointAttention(sizes)
        self.mlp = feed_forward(sizes)

    def forward(self, x: Tensor) -> Tensor:
        x = x + drop_clips(self.ls1(self.attn(self.norm1(x))), self.drop, self.training)
        return x + drop_clips(self.ls2(self.mlp(self.norm2(x))), self.drop, self.training)


class JointAttention(nn.Module):
    """Self-attention, which may norm its queries and keys over all heads together."""

    def __init__(self, sizes: Spec) -> None:
        super().__init__()
        width = sizes["width"]
        self.heads = sizes["heads"]
        self.qkv = nn.Linear(width, 3 * width, sizes["qkv_bias"])
        self.proj = nn.Linear(width, width)
        self.q_norm = nn.RMSNorm(width, sizes["epsilon"]) if sizes["qk_norm"] else nn.Identity()
        self.k_norm = nn.RMSNorm(width, sizes["epsilon"]) if sizes["qk_norm"] else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        q, k, v = self.qkv(x).chunk(3, dim=-1)
        return self.proj(attend(self.q_norm(q), self.k_norm(k), v, self.heads))


class LayerScale(nn.Module):
    """Multiplies each channel by a learned factor (Touvron et al., 2021)."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.gamma = blank(width)

    def forward(self, x: Tensor) -> Tensor:
        return self.gamma * x


class AttentionPooling(nn.Module):
    """Pools each frame's tokens by attention, with their mean as the query."""

    def __init__(self, width: int, spec: Spec) -> None:
        super().__init__()
        self.norm1_q, self.norm1_k, self.norm1_v = (nn.LayerNorm(width) for _ in range(3))
        self.cross_attn = CrossAttention(width, spec)

    def forward(self, x: Tensor) -> Tensor:
        """From [B, T, N, D] to [B, T, width]."""
        query = self.norm1_q(x.mean(dim=2, keepdim=True))
        return self.cross_attn(query, self.norm1_k(x), self.norm1_v(x))[:, :, 0]


class CrossAttention(nn.Module):
    """Multi-head attention from queries to other tokens, projected to `spec["width"]`."""

    def __init__(self, width: int, spec: Spec) -> None:
        super().__init__()
        self.heads = spec["heads"]
        self.proj = nn.Linear(width, spec["width"])
        self.q, self.k, self.v = (nn.Linear(width, width, bias=False) for _ in range(3))
        self.q_bias, self.k_bias, self.v_bias = (blank(width) for _ in range(3))

    def forward(self, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        q = self.q(q) + self.q_bias
        k = self.k(k) + self.k_bias
        v = self.v(v) + self.v_bias
        return self.proj(attend(q, k, v, self.heads))


def attend(q: Tensor, k: Tensor, v: Tensor, heads: int) -> Tensor:
    """Applies multi-head attention over the N of [..., N, D]."""
    split = (x.flatten(0, -3).unflatten(-1, (heads, -1)).transpose(1, 2) for x in (q, k, v))
    return F.scaled_dot_product_attention(*split).transpose(1, 2).reshape(q.shape)
