"""The parts of the heads."""

import torch.nn.functional as F
from torch import Tensor, nn

from .blocks import Spec


class VerbEncoder(nn.Module):
    def __init__(self, inputs: int, width: int, head: Spec) -> None:
        super().__init__()
        hidden = head["hidden"]
        first, second = (
            nn.Conv1d(inputs, hidden, 3, padding=1),
            nn.Conv1d(hidden, width, 3, padding=1),
        )
        self.mod = nn.ModuleList([first, nn.LayerNorm(hidden), nn.ReLU(), second])
        self.motion_gain = head.get("motion_gain", 1)
        attends = head.get("pooling") == "attention"
        self.attention = nn.Linear(width, 1, bias=False) if attends else None

    def forward(self, features: Tensor) -> Tensor:
        first, norm, relu, second = self.mod
        features = features.mean(dim=1, keepdim=True).lerp(features, self.motion_gain)
        x = second(relu(norm(first(features.mT).mT)).mT).mT
        if self.attention is None:
            return x.mean(dim=1)
        return (self.attention(x).softmax(dim=1) * x).sum(dim=1)


class ObjectEncoder(nn.Module):
    def __init__(self, inputs: int, width: int, head: Spec) -> None:
        super().__init__()
        hidden = head["hidden"]
        self.mod = nn.Sequential(
            nn.Linear(inputs, hidden), nn.LayerNorm(hidden), nn.ReLU(), nn.Linear(hidden, width)
        )

    def forward(self, features: Tensor) -> Tensor:
        return self.mod(features.mean(dim=1))


def similarity(features: Tensor, labels: Tensor) -> Tensor:
    """The cosine of [..., D] with unit vectors [C, D], moved to [0, 1]."""
    return F.normalize(features, dim=-1) @ labels.T / 2 + 0.5


def condition(layer: nn.Linear, features: Tensor, labels: Tensor) -> Tensor:
    """`layer([feature; label])` for each of [B, D] with each of [C, D]: [B, C, D]."""
    for_features, for_labels = layer.weight.chunk(2, dim=1)
    return F.linear(features, for_features)[:, None] + F.linear(labels, for_labels, layer.bias)
