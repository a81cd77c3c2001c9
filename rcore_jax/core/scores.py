"""What towers and heads hand to one another, and to the losses."""

import flax.struct
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, Shaped

# What a head reads. For most heads it is `[B, T, D]` by component, where a shared tower gives all
# components one array, and some towers give one step a clip. For the head of `quick`, it is each
# block's features, by the block's name.
Features = dict[str, Float[Array, "B ... D"]]


@flax.struct.dataclass
class LabelEmbeddings:
    """A label tower's output: a unit vector for each verb and for each object."""

    verbs: Float[Array, "V D"]
    objects: Float[Array, "O D"]


@flax.struct.dataclass
class Conditionals:
    """C2C's intermediate features and conditional scores, which its auxiliary losses read."""

    verb_input: Float[Array, "B D"]
    object_input: Float[Array, "B D"]
    verb_feature: Float[Array, "B E"]
    object_feature: Float[Array, "B E"]
    verb_given_object: Float[Array, "B V O"]
    object_given_verb: Float[Array, "B V O"]


@flax.struct.dataclass
class Scores:
    """What a head gives: raw `verb` `[B, V]`, `object` `[B, O]` and `pair` `[B, V, O]` scores.

    `scale` turns any of them into logits. `extras` are the target's and the tool's.
    """

    verb: Float[Array, "B V"]
    object: Float[Array, "B O"]
    pair: Float[Array, "B V O"]
    scale: float = flax.struct.field(pytree_node=False)
    extras: tuple[Float[Array, "B C"], ...] = ()
    conditionals: Conditionals | None = None


@flax.struct.dataclass
class OrderProbe:
    """The verb encoder's response to reversed and shuffled frames, which TORC reads.

    `reverse_cosine` `[B]` compares its features of the clip and of the clip reversed.
    `shuffled_verb` `[B, V]` is the raw verb scores of the frames in a given order.
    """

    reverse_cosine: Float[Array, " B"]
    shuffled_verb: Float[Array, "B V"]


def normalise(vectors: Float[Array, "*batch D"]) -> Float[Array, "*batch D"]:
    """Returns unit vectors in float32. A zero vector stays zero, and has a finite gradient."""
    vectors = vectors.astype(jnp.float32)
    squared_norm = jnp.square(vectors).sum(axis=-1, keepdims=True)
    return vectors * jax.lax.rsqrt(jnp.maximum(squared_norm, 1e-24))


def similarity(
    features: Float[Array, "*batch D"], labels: Float[Array, "C D"]
) -> Float[Array, "*batch C"]:
    """Returns each feature's cosine with each unit vector in `labels`, rescaled to [0, 1]."""
    return normalise(features) @ labels.T / 2 + 0.5


def in_order(clips: Shaped[Array, "B T ..."], order: Int[Array, "B T"]) -> Shaped[Array, "B T ..."]:
    """Puts each clip's frames, or their features, in that clip's row of `order`."""
    return jax.vmap(lambda clip, frames: clip[frames])(clips, order)


def pair_at(
    values: Float[Array, "B V O"], verb: Int[Array, " B"], object_: Int[Array, " B"]
) -> Float[Array, " B"]:
    """Returns each clip's value for its own `verb` and `object_`."""
    return jax.vmap(lambda grid, row, column: grid[row, column])(values, verb, object_)
