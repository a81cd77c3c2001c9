"""The blocks of `quick`. Each turns the towers' tokens into one named kind of feature."""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from .registry import Spec, twin, twin_of


def blocks_of(tower: Spec) -> list["ProbeBlock"]:
    """Builds the blocks that the tower's description lists, in its order."""
    return [twin("block", spec)(spec, tower) for spec in tower["blocks"]]


class ActionFeatures(NamedTuple):
    """V-JEPA 2's unit vectors for the `whole` clip [B, D] and `by_time` [B, tubelets, D].

    `tokens` and `midway_tokens` [B, tubelets, D] are each tubelet's mean token after its encoder,
    and halfway through it. `logits` [B, C] are its scores for the classes that it was trained on.
    """

    whole: Tensor
    by_time: Tensor
    tokens: Tensor
    midway_tokens: Tensor
    logits: Tensor


class Stills(NamedTuple):
    """The image models' outputs.

    Attributes:
        patches: DINOv2's unit token for each patch of each frame, [B, T, N, D].
        change_floor: Added to every patch's weight, so that a still clip weights them evenly.
        pool_siglip: Takes weights on the patches [B, N], or None for even ones. Returns SigLIP's
            unit vector for the first and the last frame [B, 2, E], with its attention so weighted.
    """

    patches: Tensor
    change_floor: float
    pool_siglip: Callable[[Tensor | None], Tensor]

    @property
    def changed(self) -> Tensor:
        """Weights on the patches [B, N], high where the last frame differs from the first."""
        return self.weights_by_size(self.patches[:, -1] - self.patches[:, 0])

    def weights_by_size(self, differences: Tensor) -> Tensor:
        """Weights the N patches of [..., N, D] by their lengths' fourth power, to a sum of 1."""
        weights = differences.square().sum(dim=-1).square() + self.change_floor
        return weights / weights.sum(dim=-1, keepdim=True)


class ProbeTokens(NamedTuple):
    """What a block reads. A part is None in a model that lacks its towers, and so its blocks."""

    stills: Stills | None = None
    action: ActionFeatures | None = None


class ProbeBlock:
    """The base of blocks. Define `features`, and set `tower` to the one whose width they have.

    A block with a `source` has no features of its own, and pools those of that other block.
    """

    tower = "motion"
    source = ""

    def __init__(self, spec: Spec, tower: Spec) -> None:
        self.spec = spec
        self.kind = spec["kind"]
        self.width = tower[self.tower]["transformer"]["width"]

    def features(self, tokens: ProbeTokens) -> Tensor:
        """Returns [B, W], or [B, T, W] if the block has time."""
        raise NotImplementedError

    def vector(self, features: Tensor) -> Tensor:
        """Returns the one vector for each clip, [B, W], that the ridge head reads."""
        return features

    def over_time(self, features: Tensor, steps: int) -> Tensor:
        """Returns the features at each step through the clip, [B, T, W]. By default, the same."""
        return features[:, None].expand(-1, steps, -1)


class SequenceBlock(ProbeBlock):
    """A block that has time: its features are [B, T, W]."""

    def over_time(self, features: Tensor, steps: int) -> Tensor:
        return features


class EndsBlock(ProbeBlock):
    """A block whose features, [B, 2, W], are those of a clip's start and of its end."""

    def vector(self, features: Tensor) -> Tensor:
        return features[:, 0] + features[:, 1]

    def over_time(self, features: Tensor, steps: int) -> Tensor:
        progress = torch.linspace(0, 1, steps).to(features)[:, None]
        return features[:, :1] * (1 - progress) + features[:, 1:] * progress


@twin_of("block", "focus")
class FocusBlock(EndsBlock):
    """What is where the clip changed."""

    tower = "looks"

    def features(self, tokens: ProbeTokens) -> Tensor:
        stills = tokens.stills
        assert stills
        return stills.pool_siglip(stills.changed)


@twin_of("block", "scene")
class SceneBlock(EndsBlock):
    """What the whole picture shows."""

    tower = "looks"

    def features(self, tokens: ProbeTokens) -> Tensor:
        stills = tokens.stills
        assert stills
        return stills.pool_siglip(None)


@twin_of("block", "patches")
class PatchesBlock(SequenceBlock):
    """What the patches that changed look like in each frame."""

    def features(self, tokens: ProbeTokens) -> Tensor:
        stills = tokens.stills
        assert stills
        return (stills.changed[:, None, :, None] * stills.patches).sum(dim=2)

    def vector(self, features: Tensor) -> Tensor:
        return features[:, 0] + features[:, -1]


@twin_of("block", "difference")
class DifferenceBlock(ProbeBlock):
    """How those patches differ between the first frame and the last."""

    source = "patches"

    def vector(self, features: Tensor) -> Tensor:
        return features[:, -1] - features[:, 0]


@twin_of("block", "second_difference")
class SecondDifferenceBlock(SequenceBlock):
    """How the frames in between depart from a straight line from the first frame to the last."""

    def features(self, tokens: ProbeTokens) -> Tensor:
        stills = tokens.stills
        assert stills
        patches = stills.patches
        progress = torch.linspace(0, 1, patches.shape[1]).to(patches)[:, None, None]
        residuals = patches - patches[:, :1] * (1 - progress) - patches[:, -1:] * progress
        return (stills.weights_by_size(residuals)[..., None] * residuals).sum(dim=2)

    def vector(self, features: Tensor) -> Tensor:
        inner_frames = max(features.shape[1] - 2, 1)
        return features.sum(dim=1) / inner_frames


@twin_of("block", "flow")
class FlowBlock(ProbeBlock):
    """Which way the patches that changed have moved, in each cell of a coarse grid."""

    def __init__(self, spec: Spec, tower: Spec) -> None:
        super().__init__(spec, tower)
        self.width = 2 * spec["cells"] ** 2

    def features(self, tokens: ProbeTokens) -> Tensor:
        stills = tokens.stills
        assert stills
        first, last = stills.patches[:, 0], stills.patches[:, -1]
        positions = _cell_centres(math.isqrt(first.shape[1])).to(first)
        matches = first @ last.mT / self.spec["temperature"]
        # Half of (where a position's content went) − (where its new content came from).
        moves = (matches.softmax(-1) - matches.mT.softmax(-1)) @ positions / 2

        offsets = _cell_centres(self.spec["cells"]).to(first)[:, None] - positions
        windows = torch.exp(-offsets.square().sum(dim=-1) / (2 * self.spec["sigma"] ** 2))
        by_cell = windows @ (stills.changed[..., None] * moves)
        return by_cell.flatten(1)

    def over_time(self, features: Tensor, steps: int) -> Tensor:
        ramp = torch.linspace(-1, 1, steps).to(features)[:, None]
        return features[:, None] * ramp


@twin_of("block", "action")
class ActionBlock(SequenceBlock):
    """V-JEPA 2's feature of the clip's first half, of all of it, and of its second half."""

    tower = "action"

    def features(self, tokens: ProbeTokens) -> Tensor:
        assert tokens.action
        early, late = tokens.action.by_time.chunk(2, dim=1)
        return torch.stack([early.mean(dim=1), tokens.action.whole, late.mean(dim=1)], dim=1)

    def vector(self, features: Tensor) -> Tensor:
        return features[:, 1]


@twin_of("block", "action_difference")
class ActionDifferenceBlock(DifferenceBlock):
    """How V-JEPA 2's second half of the clip differs from its first."""

    tower = "action"
    source = "action"


@twin_of("block", "action_tokens")
class ActionTokensBlock(EndsBlock):
    """The mean of the tokens of V-JEPA 2's encoder, in each half of the clip."""

    tower = "action"

    def features(self, tokens: ProbeTokens) -> Tensor:
        assert tokens.action
        return _halves(tokens.action.tokens)


@twin_of("block", "action_tokens_difference")
class ActionTokensDifferenceBlock(DifferenceBlock):
    """How those differ between the two halves."""

    tower = "action"
    source = "action_tokens"


@twin_of("block", "midway")
class MidwayBlock(EndsBlock):
    """The mean of V-JEPA 2's tokens halfway through its encoder, in each half of the clip."""

    tower = "action"

    def features(self, tokens: ProbeTokens) -> Tensor:
        assert tokens.action
        return _halves(tokens.action.midway_tokens)


@twin_of("block", "midway_difference")
class MidwayDifferenceBlock(DifferenceBlock):
    """How those differ between the two halves."""

    tower = "action"
    source = "midway"


@twin_of("block", "classes")
class ClassesBlock(ProbeBlock):
    """V-JEPA 2's logits for its own classes, less their mean and at unit length."""

    tower = "action"

    def __init__(self, spec: Spec, tower: Spec) -> None:
        super().__init__(spec, tower)
        self.width = len(tower["action"]["classes"])

    def features(self, tokens: ProbeTokens) -> Tensor:
        assert tokens.action
        logits = tokens.action.logits
        return F.normalize(logits - logits.mean(dim=1, keepdim=True))


def _halves(by_time: Tensor) -> Tensor:
    """From [B, tubelets, W] to the mean of each half, [B, 2, W], at a length of about 1."""
    return by_time.unflatten(1, (2, -1)).mean(dim=2) / by_time.shape[-1] ** 0.5


def _cell_centres(side: int) -> Tensor:
    """Returns the (y, x) of each cell's centre in a square grid, row by row, from −1 to 1."""
    axis = (torch.arange(side) + 0.5) / side * 2 - 1
    return torch.stack([axis.repeat_interleave(side), axis.repeat(side)], dim=1)
