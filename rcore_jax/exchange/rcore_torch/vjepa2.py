"""V-JEPA 2's encoder and attentive pooler."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .blocks import (
    Attention,
    Block,
    Transformer,
    VideoTower,
    attend_from_probe,
    blank,
    feed_forward,
)
from .pixels import bilinear_weights
from .registry import Spec, twin_of


@twin_of("tower", "vjepa2")
class Vjepa2Encoder(VideoTower):
    """V-JEPA 2 (Assran et al., 2025). Its pooler's blocks follow the encoder's in one stack."""

    def __init__(self, spec: Spec, given_side: int | None = None) -> None:
        """`given_side` is that of the frames that it is given, if it has to shrink them."""
        super().__init__(spec)
        sizes, patch, side = spec["transformer"], spec["patch"], spec["resolution"]
        self.width, self.layers = sizes["width"], sizes["layers"]
        height = spec["height"] or side
        self.grid = spec["frames"] // spec["tubelet"], height // patch, side // patch
        self.has_frame_features = self.grid[0] > 1
        to_height = bilinear_weights(given_side or side, height).float()
        to_width = bilinear_weights(given_side or side, side).float()
        self.register_buffer("to_height", to_height, persistent=False)
        self.register_buffer("to_width", to_width, persistent=False)
        tubelet = spec["tubelet"], patch, patch
        self.patches = nn.Conv3d(3, self.width, tubelet, tubelet)
        blocks = [Block(sizes) for _ in range(self.layers)]
        for block in blocks:
            block.attn = RotaryAttention(sizes, self.grid)
        self.ln_post = nn.LayerNorm(self.width, sizes["epsilon"])
        pooler = sizes | {"mlp_width": 4 * self.width}
        blocks += [Block(pooler) for _ in range(spec["pooler_layers"] or 0)]
        self.transformer = Transformer(blocks)
        self.pooling = None if spec["pooler_layers"] is None else QueryPooling(pooler)
        self.classifier = nn.Linear(self.width, len(spec["classes"])) if spec["classes"] else None

    def encode(self, clips: Tensor) -> Tensor:
        """From [B, T, R, R, 3] to a vector for each tubelet's frames, [B, tubelets, D]."""
        _, encoded = self.tokens(clips)
        return self.by_time(self.to_pool(encoded))

    def tokens(self, clips: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the normalised tokens after half of the encoder's blocks, and after all.

        Each is [B, N, D], in the order of time, rows and columns.
        """
        pixels = self.standardise(clips).permute(0, 4, 1, 2, 3)
        resized = self.to_height @ pixels @ self.to_width.T
        x = self.patches(resized).flatten(2).mT
        for number, block in enumerate(self.transformer.resblocks[: self.layers]):
            if number == self.layers // 2:
                midway = F.layer_norm(x, [self.width], eps=self.ln_post.eps)
            x = block(x)
        return midway, self.ln_post(x)

    def to_pool(self, tokens: Tensor) -> Tensor:
        """Runs the pooler's blocks, if there are any, on the encoder's tokens."""
        for block in self.transformer.resblocks[self.layers :]:
            tokens = block(tokens)
        return tokens

    def by_time(self, tokens: Tensor) -> Tensor:
        """Pools each tubelet's tokens alone, from [B, N, D] to [B, tubelets, D]."""
        tubelets = tokens.unflatten(1, (self.grid[0], -1))
        return self.pool(tubelets.flatten(0, 1)).unflatten(0, tubelets.shape[:2])

    def pool(self, tokens: Tensor) -> Tensor:
        return tokens.mean(dim=1) if self.pooling is None else self.pooling(tokens)


class RotaryAttention(Attention):
    """Attention with 3D rotary positions: a third of the channels each for time, row, column."""

    def __init__(self, sizes: Spec, grid: tuple[int, int, int]) -> None:
        super().__init__(sizes["width"], sizes["heads"])
        if not sizes["qkv_bias"]:
            self.register_parameter("in_proj_bias", None)
        channels = sizes["width"] // sizes["heads"]
        pairs = channels // 6
        frequencies = (10_000 ** -(torch.arange(pairs).double() / pairs)).repeat(2)
        places = torch.cartesian_prod(*map(torch.arange, grid))
        angles = (places[..., None] * frequencies).flatten(1)
        # Channels that are left over are not rotated.
        angles = F.pad(angles, (0, channels - 6 * pairs))
        signs = torch.tensor([-1, 1]).repeat(channels // 2)
        self.register_buffer("cos", angles.cos().float(), persistent=False)
        self.register_buffer("sin", (angles.sin() * signs).float(), persistent=False)

    def positioned(self, x: Tensor) -> Tensor:
        """Rotates each pair of neighbouring channels of [B, heads, N, d] by its token's angles."""
        partners = torch.stack([x[..., 1::2], x[..., ::2]], dim=-1).flatten(-2)
        return (x * self.cos + partners * self.sin).to(x.dtype)


class QueryPooling(nn.Module):
    """Pools tokens by attention from one learned query, and then applies an MLP."""

    def __init__(self, sizes: Spec) -> None:
        super().__init__()
        width = sizes["width"]
        self.heads = sizes["heads"]
        self.probe = blank(1, 1, width)
        self.qkv = nn.Linear(width, 3 * width)
        self.layer_norm1 = nn.LayerNorm(width, sizes["epsilon"])
        self.layer_norm2 = nn.LayerNorm(width, sizes["epsilon"])
        self.mlp = feed_forward(sizes)

    def forward(self, tokens: Tensor) -> Tensor:
        """From [B, N, D] to [B, D]."""
        tokens = self.layer_norm1(tokens)
        attended = attend_from_probe(self.probe, tokens, self.qkv.weight, self.qkv.bias, self.heads)
        x = self.probe[0] + attended
        return x + self.mlp(self.layer_norm2(x))
