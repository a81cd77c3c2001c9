"""The head of `quick`. It reads the tower's blocks by name, and its scores are logits."""

import torch
from torch import Tensor, nn

from .blocks import blank
from .probe_blocks import blocks_of
from .registry import Spec, twin_of


@twin_of("head", "ridge")
class RidgeHead(nn.Module):
    reads_blocks = True

    def __init__(self, spec: Spec) -> None:
        super().__init__()
        self.probe_blocks = blocks_of(spec["video"])
        width = sum(block.width for block in self.probe_blocks)
        verbs, objects = spec["labels"]["verbs"], spec["labels"]["objects"]
        self.verb = nn.Linear(width, verbs)
        self.object = nn.Linear(width, objects)
        self.prior = blank(verbs, objects)

    def forward(self, features: dict[str, Tensor], labels: None) -> dict[str, Tensor]:
        x = self.clip_vectors(features)
        verb, object_ = self.verb(x), self.object(x)
        pair = verb[..., None] + object_[:, None] + self.prior
        return {"verb": verb, "object": object_, "pair": pair}

    def clip_vectors(self, features: dict[str, Tensor]) -> Tensor:
        """Returns all blocks' vectors side by side, [B, E], each scaled to the length √share."""
        scaled = []
        for block in self.probe_blocks:
            vector = block.vector(features[block.source or block.kind])
            squared_length = vector.square().sum(dim=1, keepdim=True)
            length = (squared_length + block.spec["floor"] ** 2).sqrt()
            scaled.append(block.spec["share"] ** 0.5 * vector / length)
        return torch.cat(scaled, dim=1)
