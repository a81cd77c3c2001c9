"""The heads that compare features with label embeddings, and their parts."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .registry import Spec, twin_of

Features = dict[str, Tensor]
Embeddings = tuple[Tensor, Tensor]


class VerbEncoder(nn.Module):
    """Two convolutions over time, from frame features [B, T, inputs] to a vector [B, width]."""

    def __init__(self, inputs: int, width: int, head: Spec) -> None:
        super().__init__()
        hidden = head["hidden"]
        first = nn.Conv1d(inputs, hidden, 3, padding=1)
        second = nn.Conv1d(hidden, width, 3, padding=1)
        self.mod = nn.ModuleList([first, nn.LayerNorm(hidden), nn.ReLU(), second])
        self.motion_gain = head["motion_gain"]
        attends = head["pooling"] == "attention"
        self.attention = nn.Linear(width, 1, bias=False) if attends else None

    def forward(self, features: Tensor) -> Tensor:
        first, norm, relu, second = self.mod
        # Each frame's difference from the clip's mean is multiplied by the gain.
        features = features.mean(dim=1, keepdim=True).lerp(features, self.motion_gain)
        # Convolutions take time last, and the norm takes channels last.
        x = relu(norm(first(features.mT).mT))
        x = second(x.mT).mT
        if self.attention is None:
            return x.mean(dim=1)
        return (self.attention(x).softmax(dim=1) * x).sum(dim=1)


class ObjectEncoder(nn.Module):
    """An MLP on the mean frame, from features [B, T, inputs] to a vector [B, width]."""

    def __init__(self, inputs: int, width: int, head: Spec) -> None:
        super().__init__()
        hidden = head["hidden"]
        self.mod = nn.Sequential(
            nn.Linear(inputs, hidden), nn.LayerNorm(hidden), nn.ReLU(), nn.Linear(hidden, width)
        )

    def forward(self, features: Tensor) -> Tensor:
        return self.mod(features.mean(dim=1))


@twin_of("head", "aim")
class AimHead(nn.Module):
    """Scores mean features by cosine. `spec` is `model.head`, plus `inputs` and label `width`."""

    is_flat = True

    def __init__(self, spec: Spec) -> None:
        super().__init__()
        self.join = torch.mul if spec["pair_score"] == "product" else torch.add

    def forward(self, features: Features, labels: Embeddings) -> dict[str, Tensor]:
        verbs, objects = labels
        verb = similarity(features["verb"].mean(1), verbs)
        object_ = similarity(features["object"].mean(1), objects)
        return {
            "verb": verb,
            "object": object_,
            "pair": self.join(verb[..., None], object_[:, None]),
        }


@twin_of("head", "c2c")
class C2cHead(AimHead):
    """C2C (Li et al., 2024): scores a pair as object given verb, plus verb given object."""

    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        inputs, width = spec["inputs"], spec["width"]
        self.c2c_VE1 = VerbEncoder(inputs, width, spec)
        self.c2c_VE2 = VerbEncoder(inputs, width, spec)
        self.c2c_OE1 = ObjectEncoder(inputs, width, spec)
        self.c2c_OE2 = ObjectEncoder(inputs, width, spec)
        self.c2c_f_v_e_o_com = nn.Linear(2 * width, width)
        self.c2c_f_o_e_v_com = nn.Linear(2 * width, width)

    def forward(self, features: Features, labels: Embeddings) -> dict[str, Tensor]:
        verbs, objects = labels
        verb = similarity(self.c2c_VE1(features["verb"]), verbs)
        object_ = similarity(self.c2c_OE1(features["object"]), objects)

        per_object = condition(self.c2c_f_v_e_o_com, self.c2c_VE2(features["verb"]), objects)
        per_verb = condition(self.c2c_f_o_e_v_com, self.c2c_OE2(features["object"]), verbs)
        verb_given_object = similarity(per_object, verbs).mT
        object_given_verb = similarity(per_verb, objects)

        through_object = self.join(verb_given_object, object_[:, None])
        through_verb = self.join(object_given_verb, verb[..., None])
        return {"verb": verb, "object": object_, "pair": through_object + through_verb}


def similarity(features: Tensor, labels: Tensor) -> Tensor:
    """Returns the cosine of [..., D] with unit vectors [C, D], rescaled to [0, 1]."""
    return F.normalize(features, dim=-1) @ labels.T / 2 + 0.5


def condition(layer: nn.Linear, features: Tensor, labels: Tensor) -> Tensor:
    """Returns `layer([feature; label])` for each of [B, D] with each of [C, D], as [B, C, D]."""
    for_features, for_labels = layer.weight.chunk(2, dim=1)
    return F.linear(features, for_features)[:, None] + F.linear(labels, for_labels, layer.bias)
