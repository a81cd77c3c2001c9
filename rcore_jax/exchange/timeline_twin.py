"""The PyTorch twin of a frame model's image model, which exists to be traced for ONNX."""

import torch
from torch import Tensor, nn

from rcore_jax.exchange.rcore_torch.pixels import bilinear_weights
from rcore_jax.exchange.rcore_torch.vit import VideoEncoder
from rcore_jax.layers.compute import Compute
from rcore_jax.timeline.frames.encoder import APPEARANCE_GRID
from rcore_jax.towers.vit import VitSpec
from rcore_jax.weights.keys import Tensors


class AppearanceTwin(nn.Module):
    """Does what `encoder.Appearance` does, with the same spec and weights."""

    def __init__(self, spec: VitSpec, weights: Tensors) -> None:
        super().__init__()
        self.tower = VideoEncoder(spec.model_dump())
        state: Tensors = {}
        for key in spec.module(Compute()).key_table():
            if key.ours in weights:
                state |= key.to_theirs(weights[key.ours])
        self.tower.load_state_dict({name: torch.tensor(value) for name, value in state.items()})
        # Resizing a grid along both its axes is one product with its flattened patches.
        along_one_axis = bilinear_weights(spec.grid, APPEARANCE_GRID)
        self.register_buffer("to_coarse_grid", torch.kron(along_one_axis, along_one_axis).float())

    def forward(self, pictures: Tensor) -> Tensor:
        """From uint8 RGB [N, R, R, 3] to each picture's class token and coarse grid, [N, E]."""
        # The tower takes clips, so each picture goes in as a clip of one frame.
        tokens = self.tower.tokens(pictures[:, None])
        class_tokens = self.tower.pool(tokens)[:, 0]
        coarse = self.to_coarse_grid @ tokens[:, 0, 1:]
        return torch.cat([class_tokens, coarse.flatten(1)], dim=1)
