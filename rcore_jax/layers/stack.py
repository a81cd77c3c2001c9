"""How a tower runs its blocks: alike ones are traced once, and each may be rematerialised."""

import functools
from typing import Any

import flax.linen as nn
import jax

from rcore_jax.layers import residuals
from rcore_jax.layers.compute import Compute


def run_block(tower: nn.Module, name: str, block: nn.Module, *arrays: Any, **options: Any) -> Any:
    """Runs a parentless `block` on the tower's weights under `name`. `options` must be hashable."""
    if tower.is_initializing():
        return block.clone(parent=tower, name=name)(*arrays, **options)
    weights = tower.variables["params"][name]
    return _run(block, tuple(options.items()), tower.compute, weights, arrays)


@functools.partial(jax.jit, static_argnums=(0, 1, 2))
def _run(
    block: nn.Module,
    options: tuple[tuple[str, Any], ...],
    compute: Compute,
    weights: Any,
    arrays: tuple[Any, ...],
) -> Any:
    def apply(weights: Any, arrays: tuple[Any, ...]) -> Any:
        # Sharded weights are gathered here, one block at a time, rather than the clips.
        whole = compute.on_every_device(weights)
        with jax.default_matmul_precision(compute.matmul_precision):
            return block.apply({"params": whole}, *arrays, **dict(options))

    if compute.remat or compute.selective_remat:
        apply = jax.checkpoint(apply, policy=None if compute.remat else residuals.policy)
    return apply(weights, arrays)
