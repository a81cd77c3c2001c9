"""The least time that a program can take: its matrix work, at the rate of one large product."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from benchmarks import timing, workload
from rcore_jax.config import Config
from rcore_jax.devices import Devices
from rcore_jax.layers.compute import Compute
from rcore_jax.models.recogniser import Recogniser
from rcore_jax.training.step import Step


def matrix_work(function: Callable[..., Any], *arguments: Any) -> int:
    """Floating-point operations in products and convolutions."""
    return _count(jax.make_jaxpr(function)(*arguments))


def work(config: Config, clips: int) -> dict[str, int]:
    """Of a training step and of inference, with no padding and nothing computed twice."""
    model = Recogniser(workload.architecture(config), Compute())
    step = Step(model, config, 1)
    state, constants, batch = workload.abstract_arguments(step, Devices.first(), clips)
    weights = state.trainable | constants.frozen
    return {
        "train": matrix_work(step.update, state, constants, batch),
        "infer": matrix_work(
            lambda weights, labels, clips: model.score(
                weights, model.features(weights, clips), labels
            ),
            weights,
            jax.eval_shape(model.embed_labels, weights),
            batch["clips"],
        ),
    }


def product_rate(config: Config) -> float:
    """Operations a second, in the towers' precision."""
    compute = Devices.first().compute(config.train)
    side = 2048 if jax.default_backend() == "cpu" else 8192
    matrix = jax.random.normal(jax.random.key(0), (side, side), compute.dtype)
    product = jax.jit(lambda x: jnp.matmul(x, x, precision=compute.matmul_precision))
    return 2 * side**3 / timing.seconds(lambda: product(matrix), jax.block_until_ready, 20)[1]


def _count(jaxpr: Any) -> int:
    total = 0
    for equation in jaxpr.eqns:
        if "rematted_computation" in str(equation.source_info.name_stack):
            continue
        options, kind = equation.params, equation.primitive.name
        if kind == "dot_general":
            (summed, _), _ = options["dimension_numbers"]
            depth = math.prod(equation.invars[0].aval.shape[axis] for axis in summed)
            total += 2 * equation.outvars[0].aval.size * depth
        elif kind == "conv_general_dilated":
            kernel = equation.invars[1].aval
            depth = kernel.size // kernel.shape[options["dimension_numbers"].rhs_spec[0]]
            # The zeros that a strided convolution's gradient puts between its inputs cost nothing.
            total += 2 * equation.outvars[0].aval.size * depth // math.prod(options["lhs_dilation"])
        inner = sum(_count(value) for value in options.values() if hasattr(value, "eqns"))
        total += inner * options.get("length", 1)
    return total
