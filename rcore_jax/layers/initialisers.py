"""PyTorch's default initial weights, from which the authors' heads start.

`nn.Linear` and `nn.Conv1d` draw weights and biases uniformly within ±1/√fan_in. Flax's default
weights are √3 times as large and its biases are zero, which changes how fast Adam moves a layer.
"""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Key


def torch_default(fan_in: int) -> nn.initializers.Initializer:
    """Returns the initialiser of a weight or bias in a layer whose outputs sum `fan_in` inputs."""
    bound = fan_in**-0.5

    def initialise(
        key: Key[Array, ""], shape: tuple[int, ...], dtype: DTypeLike = jnp.float32
    ) -> Array:
        return jax.random.uniform(key, shape, dtype, minval=-bound, maxval=bound)

    return initialise  # type: ignore[return-value]


def linear(inputs: int, outputs: int, name: str, use_bias: bool = True) -> nn.Dense:
    """Returns a dense layer that starts as `torch.nn.Linear(inputs, outputs)` does."""
    initialise = torch_default(fan_in=inputs)
    return nn.Dense(
        outputs, use_bias=use_bias, kernel_init=initialise, bias_init=initialise, name=name
    )
