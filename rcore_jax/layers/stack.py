"""How a tower runs its blocks: alike ones are traced once, and each may be rematerialised."""

import functools
from collections.abc import Hashable
from typing import Any, cast

import flax.linen as nn
import jax
from jaxtyping import Array, PyTree

from rcore_jax.layers import residuals
from rcore_jax.layers.compute import Compute


def run_block(
    tower: nn.Module, name: str, block: nn.Module, *arrays: Array | None, **options: Hashable
) -> Array:
    """Calls `block(*arrays, **options)` with the tower's weights under `name`.

    The block has no parent, so blocks of the same sizes are equal, and are traced only once.
    """
    if tower.is_initializing():
        return block.clone(parent=tower, name=name)(*arrays, **options)
    weights = tower.variables["params"][name]
    return _run(block, tuple(options.items()), tower.compute, weights, arrays)


@functools.partial(jax.jit, static_argnums=(0, 1, 2))
def _run(
    block: nn.Module,
    options: tuple[tuple[str, Any], ...],
    compute: Compute,
    weights: PyTree,
    arrays: tuple[Array | None, ...],
) -> Array:
    """Applies a block to these weights, and saves for the backward pass what `compute` says."""

    def apply(weights: PyTree, arrays: tuple[Array | None, ...]) -> Array:
        # Sharded weights are gathered here, one block at a time, rather than the clips.
        whole = compute.on_every_device(weights)
        with jax.default_matmul_precision(compute.matmul_precision):
            return cast(Array, block.apply({"params": whole}, *arrays, **dict(options)))

    if compute.remat or compute.selective_remat:
        apply = jax.checkpoint(apply, policy=None if compute.remat else residuals.policy)
    return apply(weights, arrays)
