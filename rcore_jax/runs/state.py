"""What changes from one step to the next."""

from typing import Self

import flax.struct
import numpy as np
from jaxtyping import Array, Int

from rcore_jax.models.recogniser import Weights


@flax.struct.dataclass
class TrainState:
    """The trainable weights and Adam's moments. Frozen weights travel beside it."""

    step: Int[Array, ""]
    trainable: Weights
    first_moments: Weights
    second_moments: Weights

    @classmethod
    def initial(cls, trainable: Weights) -> Self:
        """Returns the state before the first step: these weights, and moments of zero."""
        return cls(
            step=np.zeros((), np.int32),  # type: ignore[arg-type]
            trainable=trainable,
            first_moments=_zeros_like(trainable),
            second_moments=_zeros_like(trainable),
        )


def _zeros_like(weights: Weights) -> Weights:
    """Returns float32 zeros in the shape of each weight, on the host."""
    return {name: np.zeros(weight.shape, np.float32) for name, weight in weights.items()}
