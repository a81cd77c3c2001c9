"""MViTv2, under torchvision's names."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .blocks import VideoTower, blank, drop_clips, drop_rates
from .registry import Spec, twin_of

Grid = tuple[int, int, int]


@twin_of("tower", "mvit")
class MvitEncoder(VideoTower):
    """MViTv2 (Li et al., 2022). Each later stage halves the side and doubles the width."""

    has_frame_features = False

    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        width, side = spec["width"], spec["resolution"] // 4
        self.conv_proj = nn.Conv3d(3, width, (3, 7, 7), (2, 4, 4), (1, 3, 3))
        self.pos_encoding = nn.ParameterDict({"class_token": blank(width)})
        self.blocks = nn.Sequential()
        rates = iter(drop_rates(spec["stochastic_depth"], sum(spec["depths"])))
        for stage, depth in enumerate(spec["depths"]):
            for index in range(depth):
                query_stride = 2 if stage > 0 and index == 0 else 1
                block = MultiscaleBlock(
                    width=width * 2**stage,
                    heads=spec["heads"] * 2**stage,
                    grid=(spec["frames"] // 2, side, side),
                    query_stride=query_stride,
                    key_stride=8 // 2**stage,
                    drop=next(rates),
                )
                self.blocks.append(block)
                side //= query_stride
        self.width = 8 * width
        self.norm = nn.LayerNorm(self.width, 1e-6)

    def encode(self, clips: Tensor) -> Tensor:
        """From [B, T, R, R, 3] to the class token, [B, 1, D]."""
        channels_first = self.standardise(clips).movedim(-1, 1)
        x = self.conv_proj(channels_first).flatten(2).mT
        x = torch.cat([self.pos_encoding["class_token"].expand(x.shape[0], 1, -1), x], dim=1)
        return self.norm(self.blocks(x)[:, :1])


class MultiscaleBlock(nn.Module):
    """An MViT block. One that pools its queries gives fewer tokens, of twice the width."""

    def __init__(
        self, width: int, heads: int, grid: Grid, query_stride: int, key_stride: int, drop: float
    ) -> None:
        super().__init__()
        self.grid, self.drop = grid, drop
        inputs = width // query_stride
        self.norm1, self.norm2 = nn.LayerNorm(inputs, 1e-6), nn.LayerNorm(width, 1e-6)
        self.attn = PoolingAttention(inputs, width, heads, grid, query_stride, key_stride)
        self.project = nn.Linear(inputs, width) if inputs != width else None
        self.pool_skip = nn.MaxPool3d((1, 3, 3), (1, 2, 2), (0, 1, 1))
        self.mlp = nn.Sequential(
            nn.Linear(width, 4 * width), nn.GELU(), nn.Identity(), nn.Linear(4 * width, width)
        )

    def forward(self, x: Tensor) -> Tensor:
        y = self.norm1(x)
        if self.project is not None:
            x = pool_tokens(self.project(y), self.grid, self.pool_skip)
        x = x + drop_clips(self.attn(y), self.drop, self.training)
        return x + drop_clips(self.mlp(self.norm2(x)), self.drop, self.training)


class PoolingAttention(nn.Module):
    """Attention among pooled queries, keys and values, with relative positions."""

    def __init__(
        self, inputs: int, width: int, heads: int, grid: Grid, query_stride: int, key_stride: int
    ) -> None:
        super().__init__()
        self.heads = heads
        self.qkv = nn.Linear(inputs, 3 * width)
        self.project = nn.Sequential(nn.Linear(width, width))
        head_width = width // heads
        self.pool_q = Pool(head_width, grid, query_stride)
        self.pool_k = Pool(head_width, grid, key_stride)
        self.pool_v = Pool(head_width, grid, key_stride)
        frames, rows, columns = grid
        self.query_grid = frames, rows // query_stride, columns // query_stride
        self.key_grid = frames, rows // key_stride, columns // key_stride
        # A vector for each distance between a query and a key, on the finer of their grids.
        finer_stride = min(query_stride, key_stride)
        self.rel_pos_t = blank(2 * frames - 1, head_width)
        self.rel_pos_h = blank(2 * (rows // finer_stride) - 1, head_width)
        self.rel_pos_w = blank(2 * (columns // finer_stride) - 1, head_width)

    def forward(self, x: Tensor) -> Tensor:
        q, k, v = self.qkv(x).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        q, k, v = self.pool_q(q), self.pool_k(k), self.pool_v(v)
        # The class token, which comes first, has no position and no residual.
        patch_queries = q[:, :, 1:]
        bias = F.pad(self._relative_positions(patch_queries), (1, 0, 1, 0))
        residual = F.pad(patch_queries, (0, 0, 1, 0))
        attended = F.scaled_dot_product_attention(q, k, v, bias) + residual
        return self.project(attended.transpose(1, 2).flatten(2))

    def _relative_positions(self, q: Tensor) -> Tensor:
        """From queries [B, heads, N, d] to what positions add to the logits, [B, heads, N, keys].

        It is a sum over time, rows and columns, of the query times the vector of its distance.
        """
        q = q.unflatten(2, self.query_grid)
        tables = self.rel_pos_t, self.rel_pos_h, self.rel_pos_w
        along = []
        for axis, table, queries, keys in zip(
            "thw", tables, self.query_grid, self.key_grid, strict=True
        ):
            finer = max(queries, keys)
            at_query = torch.arange(0, finer, finer // queries)
            at_key = torch.arange(0, finer, finer // keys)
            # Reversed keys give query − key, shifted so that the least distance is row 0.
            vectors = table[at_query[:, None] + at_key.flip(0)]
            along.append(torch.einsum(f"bnthwd,{axis}kd->bnthwk", q, vectors).flatten(2, 4))
        time, rows, columns = along
        total = time[..., None, None] + rows[..., None, :, None] + columns[..., None, None, :]
        return total.flatten(3)


class Pool(nn.Module):
    """A depthwise convolution that pools a `grid` of tokens in space, and a norm."""

    def __init__(self, width: int, grid: Grid, stride: int) -> None:
        super().__init__()
        self.grid = grid
        self.norm_act = nn.Sequential(nn.LayerNorm(width, 1e-6))
        self.pool = nn.Conv3d(width, width, 3, (1, stride, stride), 1, groups=width, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        """Pools each head's tokens, from [B, heads, N, d] to fewer tokens, and normalises them."""
        pooled = pool_tokens(x.flatten(0, 1), self.grid, self.pool)
        return self.norm_act(pooled).unflatten(0, x.shape[:2])


def pool_tokens(x: Tensor, grid: Grid, pool: nn.Module) -> Tensor:
    """Applies a 3D `pool` to tokens [B, N, D] laid out on `grid`. The class token skips it."""
    class_token, patches = x[:, :1], x[:, 1:]
    pooled = pool(patches.mT.unflatten(2, grid))
    return torch.cat([class_token, pooled.flatten(2).mT], dim=1)
