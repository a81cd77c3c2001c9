"""Seconds a clip of the quick model's three towers on the CPU, beside transformers on PyTorch.

    python -m benchmarks.towers [--calls=4] [--json]

Both run the real weights on the frames that `quick` gives them, in the fastest precision that the
processor has. They take turns, so that other work on the machine slows both. "Of a product" is our
rate of matrix work, over that of one large product in the same precision.
"""

import statistics
import time
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import torch
import transformers
from flax import traverse_util

from benchmarks import commands
from benchmarks.output import Row, show
from rcore_jax import load_config
from rcore_jax.devices import Devices
from rcore_jax.layers.affine import product
from rcore_jax.planning.counts import matrix_work
from rcore_jax.probe.action_tower import ActionTower
from rcore_jax.towers.video import open_video_tower
from rcore_jax.weights import hub

_FRAMES = {"action": 8, "motion": 3, "looks": 2}
_PRODUCT = 576, 1024, 4096


def main() -> None:
    parser = commands.parser(__doc__)
    parser.add_argument("--calls", type=int, default=4)
    arguments = parser.parse_args()
    jax.config.update("jax_platforms", "cpu")
    config, cpu = load_config("quick"), Devices.first()
    tower, compute = open_video_tower(config, hub.opener()), cpu.compute(config.train)
    weights = traverse_util.unflatten_dict(cpu.place_frozen(tower.weights(), config.train), sep=".")
    models = ActionTower.opened(config.model.video, hub.Pretrained)
    rows = [
        measure(
            models[part].name,
            getattr(tower.spec, part).module(compute),
            {"params": weights["video"][part]},
            frames,
            arguments.calls,
        )
        for part, frames in _FRAMES.items()
    ]
    show({"precision": compute.precision, "towers": rows}, arguments.json)


def measure(name: str, module: Any, variables: Any, frames: int, calls: int) -> Row:
    side, is_reduced = module.spec.resolution, module.compute.bfloat16_products
    clip = np.random.default_rng(0).integers(0, 256, (1, frames, side, side, 3), np.uint8)
    pixels = torch.tensor(clip[0] / 255).permute(0, 3, 1, 2).contiguous()
    theirs: Any
    if height := getattr(module.spec, "height", None):
        ours, pixels = jax.jit(module.apply), pixels[None, :, :, :height]
        theirs = transformers.AutoModelForVideoClassification.from_pretrained(name)
    else:
        ours = jax.jit(lambda *inputs: module.apply(*inputs, method="encode"))
        theirs = transformers.AutoModel.from_pretrained(name)
        theirs = getattr(theirs, "vision_model", theirs)
    dtype = torch.bfloat16 if is_reduced else torch.float32
    theirs, pixels = theirs.to(dtype).eval(), pixels.to(dtype)
    x, kernel = jnp.ones(_PRODUCT[:2]), jnp.ones(_PRODUCT[1:], jnp.bfloat16 if is_reduced else None)
    large = jax.jit(product)

    our_time, their_time, product_time = _in_turns(
        calls,
        lambda: jax.block_until_ready(ours(variables, clip)),
        lambda: theirs(pixels),
        lambda: [large(x, kernel).block_until_ready() for _ in range(10)],
    )
    rate = matrix_work(ours.trace(variables, clip).jaxpr) / our_time
    return {
        "tower": name,
        "ours": our_time,
        "transformers": their_time,
        "times as fast": their_time / our_time,
        "of a product": rate / (10 * 2 * float(np.prod(_PRODUCT)) / product_time),
    }


@torch.inference_mode()
def _in_turns(calls: int, *systems: Callable[[], Any]) -> list[float]:
    """Returns each system's median time, less its first call."""
    seconds: list[list[float]] = [[] for _ in systems]
    for _ in range(calls + 1):
        for times, system in zip(seconds, systems, strict=True):
            started = time.perf_counter()
            system()
            times.append(time.perf_counter() - started)
    return [statistics.median(times[1:]) for times in seconds]


if __name__ == "__main__":
    commands.run(main)
