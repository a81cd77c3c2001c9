"""The blocks of one model, and what is done to the dictionary of their features."""

import dataclasses
import functools
import operator
from collections.abc import Callable, Collection, Mapping

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from rcore_jax.probe.blocks import BLOCKS, AnyArray, Block
from rcore_jax.probe.tokens import Tokens

# By the block's name. Each is `[B, W]`, or `[B, T, W]` if the block has time.
BlockFeatures = Mapping[str, AnyArray]

# Clips that differ by less are not scaled up further, since rounding would be scaled up too.
_LEAST_VARIANCE = 1e-3

# A seeded head's initial weights meet the blocks in this order. Any others follow, by name.
_FIRST_BLOCKS = (
    "focus",
    "scene",
    "patches",
    "difference",
    "second_difference",
    "flow",
    "action",
    "action_difference",
    "classes",
)


def default_blocks(towers: Collection[str]) -> list[Block]:
    """Returns, with its default settings, every block that needs no towers other than these."""
    registered = BLOCKS.built_in()
    others = [kind for kind in registered if kind not in _FIRST_BLOCKS]
    blocks = [registered[kind].model_validate({}) for kind in [*_FIRST_BLOCKS, *others]]
    return [block for block in blocks if set(block.towers) <= set(towers)]


@dataclasses.dataclass(frozen=True)
class BlockSet:
    """A model's blocks, in order.

    Attributes:
        blocks: All of them, including those that only pool another block's features.
        tower_widths: The width of each tower's output, from which the blocks take theirs.
        steps: T, the number of moments of a clip at which the blocks with time have a feature.
    """

    blocks: tuple[Block, ...]
    tower_widths: Mapping[str, int]
    steps: int

    @property
    def computed(self) -> list[Block]:
        """The blocks that have features of their own, which the towers compute."""
        return [block for block in self.blocks if block.source is None]

    def width_of(self, block: Block) -> int:
        return block.width(self.tower_widths)

    def features(self, tokens: Tokens) -> dict[str, Array]:
        """Returns each computed block's features by its name, given the towers' outputs."""
        return {block.kind: block.features(tokens) for block in self.computed}

    def blank_features(self) -> BlockFeatures:
        """Returns zeros in the shapes of one clip's features, from which a head takes its sizes."""
        blank = {}
        for block in self.computed:
            sequence = np.zeros((1, self.steps, self.width_of(block)), np.float32)
            blank[block.kind] = block.from_time(sequence)
        return blank

    def clip_vectors(self, features: BlockFeatures) -> Float[AnyArray, "B E"]:
        """Returns the input of the ridge head: all blocks' vectors, scaled and side by side.

        Each is scaled to the length √share. The dot product of two clips is then the sum of their
        blocks' cosines, each weighted by its `share`.
        """
        scaled = []
        for block in self.blocks:
            vector = block.vector(features[block.source or block.kind])
            squared_length = (vector**2).sum(axis=1, keepdims=True)
            length = (squared_length + block.floor**2) ** 0.5
            scaled.append(block.share**0.5 * vector / length)
        return _side_by_side(scaled)

    def column_scales(self, vectors: Float[np.ndarray, "N E"]) -> Float[np.ndarray, " E"]:
        """Returns factors that give each block its `variance` among these clips, if it has one."""
        scales = np.ones(vectors.shape[1])
        for block in self.blocks:
            if block.variance is not None:
                is_own = self.columns(functools.partial(operator.is_, block))
                found = vectors[:, is_own].var(axis=0, dtype=np.float64).sum()
                scales[is_own] = np.sqrt(block.variance / max(found, _LEAST_VARIANCE))
        return scales

    def columns(self, is_chosen: Callable[[Block], bool]) -> Bool[np.ndarray, " E"]:
        """Marks the columns of `clip_vectors` that come from the chosen blocks."""
        chosen = [is_chosen(block) for block in self.blocks]
        widths = [self.width_of(block) for block in self.blocks]
        return np.repeat(chosen, widths)

    def over_time(self, features: BlockFeatures) -> Float[AnyArray, "B T D"]:
        """Returns one feature for each step, of all blocks side by side, for a head such as C2C."""
        sequences = [block.over_time(features[block.kind], self.steps) for block in self.computed]
        return _side_by_side(sequences)

    def reversed(self, features: BlockFeatures) -> dict[str, np.ndarray]:
        """Returns the features with their steps in reverse order.

        For a block of still frames, those are the features of the clips when played backwards.
        """
        turned = {}
        for block in self.computed:
            sequence = block.over_time(features[block.kind], self.steps)
            turned[block.kind] = np.asarray(block.from_time(sequence[:, ::-1]))
        return turned

    def edit_steps(
        self, features: Mapping[str, Array], edit: Callable[[Array], Array]
    ) -> dict[str, Array]:
        """Returns the features of clips whose steps were edited, without running the towers again.

        `edit` changes an array `[B, T, W]` along T, for example by reversing it.
        """
        edited = {}
        for block in self.computed:
            sequence = block.over_time(features[block.kind], self.steps)
            edited[block.kind] = jnp.asarray(block.from_time(edit(jnp.asarray(sequence))))
        return edited


def _side_by_side(arrays: list[AnyArray]) -> AnyArray:
    """Concatenates along the last axis, with NumPy or with JAX, whichever the arrays are from."""
    return arrays[0].__array_namespace__().concat(arrays, axis=-1)
