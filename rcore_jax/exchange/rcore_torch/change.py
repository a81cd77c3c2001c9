"""The frozen towers of `quick:light` and of `quick`."""

import functools

import torch
import torch.nn.functional as F
from torch import Tensor

from .blocks import VideoTower
from .pixels import from_first_to_last
from .probe_blocks import ActionFeatures, ProbeTokens, blocks_of
from .registry import Spec, twin_of
from .siglip import SiglipEncoder
from .vit import VideoEncoder
from .vjepa2 import Vjepa2Encoder

_STILLS = 3


@twin_of("tower", "change")
class ChangeEncoder(VideoTower):
    """DINOv2, as `motion`, finds the patches that changed. SigLIP, as `looks`, looks at them."""

    sees_order = False

    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        self.motion = VideoEncoder(spec["motion"])
        self.looks = SiglipEncoder(spec["looks"])
        self.motion_side = spec["resolution"] // spec["motion"]["patch"]
        self.looks_side = spec["resolution"] // spec["looks"]["patch"]
        self.probe_blocks = [block for block in blocks_of(spec) if not block.source]
        self.width = sum(block.width for block in self.probe_blocks)
        self.change_floor = spec["change_floor"]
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
        return self._from_stills(clips, None)

    def _from_stills(self, stills: Tensor, action: ActionFeatures | None) -> dict[str, Tensor]:
        """Runs the image models, and hands their tokens and any `action` to each block."""
        # The first token is the class token.
        patches = F.normalize(self.motion.tokens(stills)[:, :, 1:], dim=-1)
        ends = torch.stack([stills[:, 0], stills[:, -1]], dim=1)
        pool_siglip = functools.partial(self._pool_siglip, self.looks.tokens(ends))
        tokens = ProbeTokens(patches, self.change_floor, pool_siglip, action)
        return {block.kind: block.features(tokens) for block in self.probe_blocks}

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
        super().__init__(spec | {"frames": _STILLS})
        self.action = Vjepa2Encoder(spec["action"])
        self.still_frames = from_first_to_last(spec["frames"], _STILLS)
        self.moving_frames = from_first_to_last(spec["frames"], spec["action"]["frames"])

    def block_features(self, clips: Tensor) -> dict[str, Tensor]:
        tokens = self.action.tokens(clips[:, self.moving_frames])
        whole = self.action.pool(tokens)
        assert self.action.classifier is not None
        action = ActionFeatures(
            whole=F.normalize(whole, dim=-1),
            by_time=F.normalize(self.action.by_time(tokens), dim=-1),
            logits=self.action.classifier(whole),
        )
        return self._from_stills(clips[:, self.still_frames], action)
