"""A block turns the towers' tokens for a clip into one named vector of features.

Each block is one file here, with a twin in `exchange/rcore_torch/probe_blocks.py`. Most define only
`features`. The few that keep something for several moments of a clip subclass `SequenceBlock` or
`EndsBlock`. A run stores every field of its blocks, so a default can change without changing a
trained model.
"""

from collections.abc import Mapping
from typing import ClassVar, Literal, TypeVar

import numpy as np
from jaxtyping import Array, Float

from input_pipeline.registry import Registry
from input_pipeline.settings import Settings
from rcore_jax.probe.tokens import Tokens

Components = tuple[Literal["verb", "object", "fixed_list"], ...]
# Cached features are NumPy's, and a head is fitted on them without compiling anything.
AnyArray = Array | np.ndarray
BlockClass = TypeVar("BlockClass", bound=type["Block"])


class Block(Settings):
    """One kind of feature of a clip, and how much it counts in the ridge head.

    Attributes:
        kind: Its name.
        version: Raised when `features` changes, so that the cache is filled anew. The code goes on
            giving the earlier features for a run that stored a lower version.
        share: The squared length of its vector, and so its weight in the ridge regression's kernel.
        floor: A vector much shorter than this is taken for noise, and is not scaled up.
        read_for: Which of the two regressions read it: the verbs', the objects', both or neither.
            With `fixed_list`, both do if the labels are plain classes or a fixed list of actions.
        variance: If set, the regressions scale it to this total variance among the training clips.
        name_weight: Its weight in the vector that is compared with the names' text embeddings.
        towers: The towers that it depends on. A model has every block whose towers it has.
        source: Another block, if this one only pools that one's features and has none of its own.
    """

    towers: ClassVar[tuple[str, ...]] = ("motion",)
    source: ClassVar[str | None] = None

    kind: str
    version: int = 1
    share: float
    floor: float = 1e-6
    read_for: Components = ("verb", "object")
    variance: float | None = None
    name_weight: float = 0.0

    def width(self, tower_widths: Mapping[str, int]) -> int:
        """Returns W, the width of its features. By default it is that of its last tower."""
        return tower_widths[self.towers[-1]]

    def features(self, tokens: Tokens) -> Float[Array, "B W"]:
        """Returns the block's features for each clip. They are computed once, and cached."""
        raise NotImplementedError

    def vector(self, features: Float[AnyArray, "B W"]) -> Float[AnyArray, "B W"]:
        """Returns the one vector for each clip that the ridge head reads, given `features`."""
        return features

    def over_time(self, features: Float[AnyArray, "B W"], steps: int) -> Float[AnyArray, "B T W"]:
        """Returns `features` at each of T `steps` through the clip, for a head that reads time.

        By default they are the same at every step, and so do not depend on the frames' order.
        """
        return features[:, None] * np.ones((steps, 1), np.float32)

    def from_time(self, sequence: Float[AnyArray, "B T W"]) -> Float[AnyArray, "B W"]:
        """The inverse of `over_time`: returns the features, given their value at each step.

        It lets a block be edited in time, as when its frames are reordered or one is hidden.
        """
        return sequence[:, -1]

    def cache_identity(self) -> str:
        """Returns the fields that decide `features`, as text for the cache's key."""
        of_the_head = {"share", "floor", "read_for", "variance", "name_weight"}
        return self.model_dump_json(exclude=of_the_head)


class SequenceBlock(Block):
    """A block that has time: its features are `[B, T, W]`, and its `vector` pools them."""

    def over_time(self, features: Float[AnyArray, "B T W"], steps: int) -> Float[AnyArray, "B T W"]:
        """Returns the features as they are, since they have a value at each step already."""
        return features

    def from_time(self, sequence: Float[AnyArray, "B T W"]) -> Float[AnyArray, "B T W"]:
        """Returns the sequence as it is, since that is the form of this block's features."""
        return sequence


class EndsBlock(Block):
    """A block whose features, `[B, 2, W]`, are those of a clip's start and of its end."""

    def vector(self, features: Float[AnyArray, "B 2 W"]) -> Float[AnyArray, "B W"]:
        """Adds the two ends, which gives what is in the clip whichever way it is played."""
        return features[:, 0] + features[:, 1]

    def over_time(self, features: Float[AnyArray, "B 2 W"], steps: int) -> Float[AnyArray, "B T W"]:
        """Fills in the steps between the two ends by linear interpolation."""
        first, last = features[:, :1], features[:, 1:]
        progress = np.linspace(0, 1, steps, dtype=np.float32)[:, None]
        return first * (1 - progress) + last * progress

    def from_time(self, sequence: Float[AnyArray, "B T W"]) -> Float[AnyArray, "B 2 W"]:
        """Picks the two ends out of a sequence, such as one whose steps have been reordered."""
        return sequence[:, np.array([0, -1])]


BLOCKS = Registry[type[Block]]("block", __name__)


def register_block(block: BlockClass) -> BlockClass:
    """Decorates a subclass of `Block`, to register it under the default of its field `kind`."""
    with_defaults = block.model_validate({})
    BLOCKS.register(with_defaults.kind, block)
    return block
