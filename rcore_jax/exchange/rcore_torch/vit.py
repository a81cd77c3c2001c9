"""An image ViT with AIM adapters."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .blocks import Block, Transformer, VideoTower, blank, drop_clips, drop_rates
from .registry import Spec, twin_of


@twin_of("tower", "vit")
class VideoEncoder(VideoTower):
    """An image ViT on each frame. From `first_adapted_layer` on, it also attends across time."""

    sees_order = False
    has_class_token = True

    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        sizes, patch = spec["transformer"], spec["patch"]
        width = sizes["width"]
        self.width = spec["projection"] or width
        self.conv1 = nn.Conv2d(3, width, patch, patch, bias=spec["patch_bias"])
        self.class_embedding = blank(width) if self.has_class_token else None
        tokens = (spec["resolution"] // patch) ** 2
        if self.has_class_token:
            tokens += 1
        self.positional_embedding = blank(tokens, width)
        self.temporal_embedding = blank(1, 1, width)
        self.ln_pre = nn.LayerNorm(width, sizes["epsilon"]) if spec["pre_norm"] else nn.Identity()
        first_adapted = spec["first_adapted_layer"]
        blocks = []
        for layer, rate in enumerate(drop_rates(spec["stochastic_depth"], sizes["layers"])):
            is_adapted = first_adapted is not None and layer >= first_adapted
            blocks.append(AdaptedBlock(sizes, rate) if is_adapted else Block(sizes))
        self.transformer = Transformer(blocks)
        self.ln_post = nn.LayerNorm(width, sizes["epsilon"])
        self.proj = blank(width, spec["projection"]) if spec["projection"] else None

    def encode(self, clips: Tensor) -> Tensor:
        """From [B, T, R, R, 3] to a vector per frame, [B, T, D]."""
        return self.pool(self.tokens(clips))

    def tokens(self, clips: Tensor) -> Tensor:
        """Returns each frame's final tokens, [B, T, N, D], with any class token first."""
        frames = self.standardise(clips).flatten(0, 1).permute(0, 3, 1, 2)
        x = self.conv1(frames).flatten(2).mT
        if self.class_embedding is not None:
            x = torch.cat([self.class_embedding.expand(x.shape[0], 1, -1), x], dim=1)
        x = self.ln_pre(x + self.positional_embedding + self.temporal_embedding)
        return self.ln_post(self.transformer(x.unflatten(0, clips.shape[:2])))

    def pool(self, tokens: Tensor) -> Tensor:
        """From tokens [B, T, N, D] to each frame's class token, projected if the tower does so."""
        class_token = tokens[:, :, 0]
        return class_token if self.proj is None else class_token @ self.proj


class AdaptedBlock(Block):
    """AIM: the same attention runs across time, then within frames, with adapters around it."""

    def __init__(self, sizes: Spec, drop: float) -> None:
        super().__init__(sizes)
        self.drop = drop
        self.T_Adapter_in = Adapter(sizes["width"])
        self.T_Adapter = Adapter(sizes["width"])
        self.S_Adapter = Adapter(sizes["width"])
        self.MLP_Adapter = Adapter(sizes["width"])

    def forward(self, x: Tensor, visible: Tensor | None = None) -> Tensor:
        """Runs the block on tokens [B, T, N, D], and returns the same shape."""
        by_patch = self.ln_1(x).transpose(1, 2)
        temporal = self.ls_1 * self.attn(by_patch + self.T_Adapter_in(by_patch)).transpose(1, 2)
        x = x + drop_clips(self.T_Adapter(temporal), self.drop, self.training)

        spatial = self.ls_1 * self.attn(self.ln_1(x))
        x = x + spatial + self.S_Adapter(spatial)

        normed = self.ln_2(x)
        adapted = drop_clips(0.5 * self.MLP_Adapter(normed), self.drop, self.training)
        return x + self.ls_2 * self.mlp(normed) + adapted


class Adapter(nn.Module):
    """AIM's bottleneck MLP (Yang et al., 2023), a quarter as wide inside."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.D_fc1, self.D_fc2 = nn.Linear(width, width // 4), nn.Linear(width // 4, width)

    def forward(self, x: Tensor) -> Tensor:
        return self.D_fc2(F.gelu(self.D_fc1(x)))
