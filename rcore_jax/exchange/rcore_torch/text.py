"""Learned prompts, and how a text encoder reads them."""

import torch
from torch import Tensor, nn

from .blocks import blank


class Prompts(nn.Module):
    def __init__(self, lengths: list[int], positions: int, width: int) -> None:
        super().__init__()
        self.longest = max(lengths)
        self.ctx, self.positional_embedding = blank(4, width), blank(1, positions, width)
        self.register_buffer("token_prefix", torch.zeros(len(lengths), 1, width))
        self.register_buffer("token_suffix", torch.zeros(len(lengths), positions - 5, width))
        self.register_buffer("ends", torch.tensor(lengths) - 1, persistent=False)

    def forward(self) -> Tensor:
        """[C, N, D]. No token sees what follows its prompt, so the longest is long enough."""
        context = self.ctx.expand(len(self.ends), -1, -1)
        tokens = torch.cat([self.token_prefix, context, self.token_suffix], dim=1)
        return (tokens + self.positional_embedding)[:, : self.longest]

    def read(self, blocks: nn.ModuleList, norm: nn.Module, pooling: str) -> Tensor:
        """[C, D]. CLIP is causal and read at the `end`. A BERT has its norm before the blocks."""
        x, is_clip = self(), pooling == "end"
        slots = torch.arange(x.shape[1], device=x.device)
        inside = slots <= self.ends[:, None]
        visible = slots <= slots[:, None] if is_clip else inside[:, None, None]
        x = x if is_clip else norm(x)
        for block in blocks:
            x = block(x, visible)
        if is_clip:
            return norm(x[torch.arange(len(x), device=x.device), self.ends])
        if pooling == "first":
            return x[:, 0]
        return (x * inside[..., None]).sum(dim=1) / inside.sum(dim=1, keepdim=True)
