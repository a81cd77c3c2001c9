"""What a run stores of any tower of `quick`: its pretrained models' sizes, and its blocks."""

from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np
from jaxtyping import Float
from pydantic import SerializeAsAny, field_validator

from input_pipeline.errors import UserError
from input_pipeline.settings import DataSettings, Settings
from rcore_jax.core.config import VideoTowerSettings
from rcore_jax.heads import EmbedTexts
from rcore_jax.probe.block_set import BlockSet
from rcore_jax.probe.blocks import BLOCKS, Block
from rcore_jax.towers.video import VideoSpec
from rcore_jax.weights import keys


class NameReading(Settings):
    """How names are scored by SigLIP's text encoder.

    Attributes:
        prompt: The sentence into which a name is put.
        more_prompts: Further ones. A name's embedding is the mean over all of them.
        new_name_scale: The logit of a name that has no clips, for each unit of its z-score.
    """

    prompt: str
    more_prompts: tuple[str, ...] = ()
    new_name_scale: float


class BlocksSpec(VideoSpec):
    """The blocks and all of their constants. A subclass adds a field for each pretrained model.

    A run stores all that a prediction needs, so that no later default changes it.
    """

    # The fields that are the specs of pretrained models.
    towers: ClassVar[tuple[str, ...]]

    frames: int
    blocks: tuple[SerializeAsAny[Block], ...]
    verb_names: NameReading = NameReading(
        prompt="a photo of someone about to {} something.", new_name_scale=1.0
    )
    object_names: NameReading = NameReading(
        prompt="a photo of a {}.",
        more_prompts=(
            "a close-up photo of a {}.",
            "a hand holding a {}.",
            "a photo of a small {} on a table.",
        ),
        new_name_scale=1.5,
    )

    @field_validator("blocks", mode="before")
    @classmethod
    def _as_their_own_classes(cls, blocks: Sequence[Block | dict[str, Any]]) -> list[Block]:
        """Reads each block that comes from JSON as the subclass that its `kind` names."""
        return [
            BLOCKS[block["kind"]].model_validate(block) if isinstance(block, dict) else block
            for block in blocks
        ]

    @property
    def block_set(self) -> BlockSet:
        """The blocks, together with the sizes that their features depend on."""
        return BlockSet(self.blocks, self.tower_widths, self.feature_frames)

    @property
    def tower_widths(self) -> dict[str, int]:
        """The widths of the towers' outputs, by name, from which the blocks take theirs."""
        return {}

    @property
    def text_width(self) -> int:
        """The width of the text embeddings that blocks can be compared with, or 0 if none can."""
        return self.tower_widths.get("looks", 0)

    @property
    def feature_frames(self) -> int:
        """The steps in time that a head gets. Here there is one for every frame of the clip."""
        return self.frames

    @property
    def feature_width(self) -> int:
        """The width of one step of the blocks' features, for a head that reads them over time."""
        blocks = self.block_set
        return sum(blocks.width_of(block) for block in blocks.computed)

    @property
    def has_frame_features(self) -> bool:
        """True, since the blocks can be laid out over time for a head such as C2C."""
        return True

    @property
    def blocks_of_video(self) -> list[str]:
        """The computed blocks that come from a model which sees the frames' order."""
        return []

    def block_identity(self, block: Block) -> str:
        """Returns text for a block's cache key: all that decides its features but the weights.

        Other blocks and other towers are left out, so that changing those keeps its cache.
        """
        shared_settings = self.model_dump_json(include={"change_floor", *block.towers})
        return block.cache_identity() + shared_settings

    def verb_directions(
        self, verbs: Sequence[str | None], embed_texts: EmbedTexts
    ) -> Float[np.ndarray, "E V"] | None:
        """Returns None, as only a tower with a video model can match verbs' names with a clip."""
        return None

    def configured(self, settings: VideoTowerSettings, data: DataSettings) -> Self:
        """Returns this spec with the data's frames and resolution."""
        if data.frames < 2:
            raise UserError("The quick model compares frames, so data.frames must be 2 or more.")
        return self.model_copy(update={"resolution": data.resolution, "frames": data.frames})

    def resampled(self, name: str, weight: np.ndarray, native: Self) -> np.ndarray:
        """Resizes a weight, such as `motion.positions`, from the sizes of `native` to these."""
        tower, _, name_in_tower = name.partition(".")
        ours, theirs = self._part(tower), native._part(tower)
        if ours == theirs:
            return weight
        return ours.resampled(name_in_tower, weight, theirs)

    def shapes(self) -> dict[str, keys.Shape]:
        """Returns the shape of every weight, by names such as `video.motion.positions`."""
        shapes: dict[str, keys.Shape] = {}
        for name in self.towers:
            shapes |= keys.renamed(self._part(name).shapes(), "video", f"video.{name}")
        return shapes

    def _part(self, name: str) -> VideoSpec:
        """Returns the spec of the pretrained model that has this name in `towers`."""
        return getattr(self, name)
