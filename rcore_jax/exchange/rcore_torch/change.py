"""The frozen towers of `quick:light` and of `quick`."""

import functools

import torch
import torch.nn.functional as F
from torch import Tensor

from .blocks import VideoTower
from .pixels import from_first_to_last
from .probe_blocks import ActionFeatures, ProbeTokens, Stills, blocks_of
from .registry import Spec, twin_of
from .siglip import SiglipEncoder
from .vit import VideoEncoder
from .vjepa2 import Vjepa2Encoder

# A block with time describes a clip's start, its middle and its end.
_STEPS = 3


class BlocksEncoder(VideoTower):
    """Hands the `tokens` of a subclass's pretrained models to the blocks."""

    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        self.probe_blocks = [block for block in blocks_of(spec) if not block.source]
        self.width = sum(block.width for block in self.probe_blocks)
        self.steps = spec["frames"]

    def encode(self, clips: Tensor) -> Tensor:
        """Returns all blocks side by side at each step, [B, T, D], for a head that reads time."""
        features = self.block_features(clips)
        sequences = [
            block.over_time(features[block.kind], self.steps) for block in self.probe_blocks
        ]
        return torch.cat(sequences, dim=-1)

    def block_features(self, clips: Tensor) -> dict[str, Tensor]:
        """Returns each block's features, by its name."""
        tokens = self.tokens(clips)
        return {block.kind: block.features(tokens) for block in self.probe_blocks}

    def tokens(self, clips: Tensor) -> ProbeTokens:
        """Runs the pretrained models, and returns what the blocks read."""
        raise NotImplementedError


@twin_of("tower", "change")
class ChangeEncoder(BlocksEncoder):
    """DINOv2, as `motion`, finds the patches that changed. SigLIP, as `looks`, looks at them."""

    sees_order = False

    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        self.motion = VideoEncoder(spec["motion"])
        self.looks = SiglipEncoder(spec["looks"])
        self.motion_side = spec["resolution"] // spec["motion"]["patch"]
        self.looks_side = spec["resolution"] // spec["looks"]["patch"]
        self.change_floor = spec["change_floor"]

    def tokens(self, clips: Tensor) -> ProbeTokens:
        # The first token is the class token.
        patches = F.normalize(self.motion.tokens(clips)[:, :, 1:], dim=-1)
        ends = torch.stack([clips[:, 0], clips[:, -1]], dim=1)
        pool_siglip = functools.partial(self._pool_siglip, self.looks.tokens(ends))
        return ProbeTokens(stills=Stills(patches, self.change_floor, pool_siglip))

    def _pool_siglip(self, tokens: Tensor, patch_weights: Tensor | None) -> Tensor:
        """Pools the two ends' tokens to [B, 2, E], with attention weighted by `patch_weights`."""
        attention_bias = None
        if patch_weights is not None:
            maps = patch_weights.unflatten(1, (1, self.motion_side, self.motion_side))
            weights = F.interpolate(maps, self.looks_side, mode="bilinear").flatten(1)
            attention_bias = weights.log()[:, None].expand(-1, 2, -1).flatten(0, 1)
        pooled = self.looks.head(tokens.flatten(0, 1), attention_bias)
        return F.normalize(pooled, dim=-1).unflatten(0, (-1, 2))


@twin_of("tower", "action")
class ActionEncoder(ChangeEncoder):
    """The same on a clip's first, middle and last frame, with V-JEPA 2 on the moving clip."""

    def __init__(self, spec: Spec) -> None:
        super().__init__(spec | {"frames": _STEPS})
        self.action = Vjepa2Encoder(spec["action"], spec["resolution"])
        self.still_frames = from_first_to_last(spec["frames"], _STEPS)
        self.moving_frames = from_first_to_last(spec["frames"], spec["action"]["frames"])

    def tokens(self, clips: Tensor) -> ProbeTokens:
        action = _action_features(self.action, clips[:, self.moving_frames])
        return super().tokens(clips[:, self.still_frames])._replace(action=action)


@twin_of("tower", "video_only")
class VideoOnlyEncoder(BlocksEncoder):
    """V-JEPA 2 on the moving clip, with no image model."""

    # The blocks' mean over time hides much of which way things go, so a head must read the order.
    sees_order = False

    def __init__(self, spec: Spec) -> None:
        super().__init__(spec | {"frames": _STEPS})
        self.action = Vjepa2Encoder(spec["action"], spec["resolution"])
        self.moving_frames = from_first_to_last(spec["frames"], spec["action"]["frames"])

    def tokens(self, clips: Tensor) -> ProbeTokens:
        return ProbeTokens(action=_action_features(self.action, clips[:, self.moving_frames]))


def _action_features(model: Vjepa2Encoder, clips: Tensor) -> ActionFeatures:
    """Runs V-JEPA 2 once, and pools its tokens for the whole clip and for each tubelet."""
    midway, encoded = model.tokens(clips)
    tubelets, _, _ = model.grid
    tokens = model.to_pool(encoded)
    whole = model.pool(tokens)
    assert model.classifier is not None
    return ActionFeatures(
        whole=F.normalize(whole, dim=-1),
        by_time=F.normalize(model.by_time(tokens), dim=-1),
        tokens=encoded.unflatten(1, (tubelets, -1)).mean(dim=2),
        midway_tokens=midway.unflatten(1, (tubelets, -1)).mean(dim=2),
        logits=model.classifier(whole),
    )
