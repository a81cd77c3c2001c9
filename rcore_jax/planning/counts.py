"""What can be read off a program without running it."""

import math
import re
from typing import cast

from jax.core import ShapedArray
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn

_COLLECTIVE = re.compile(
    r"= (.*?) (all-reduce|all-gather|reduce-scatter|all-to-all|collective-permute)(-start)?\("
)
_ARRAY = re.compile(r"[a-z](\d*)\[([\d,]*)\]")


def matrix_work(jaxpr: Jaxpr | ClosedJaxpr) -> int:
    """Counts the FLOPs in a jaxpr's products and convolutions, leaving out rematerialised ones."""
    total = 0
    for equation in jaxpr.eqns:
        if "rematted_computation" in str(equation.source_info.name_stack):
            continue
        if equation.primitive.name == "dot_general":
            total += _product_work(equation)
        elif equation.primitive.name == "conv_general_dilated":
            total += _convolution_work(equation)
        bodies = [value for value in equation.params.values() if hasattr(value, "eqns")]
        # A scan runs its body `length` times.
        total += equation.params.get("length", 1) * sum(map(matrix_work, bodies))
    return total


def _product_work(equation: JaxprEqn) -> int:
    """Counts a multiplication and an addition for each term of each output's sum."""
    left = cast(ShapedArray, equation.invars[0].aval)
    result = cast(ShapedArray, equation.outvars[0].aval)
    (summed_axes, _), _ = equation.params["dimension_numbers"]
    terms = math.prod(left.shape[axis] for axis in summed_axes)
    return 2 * result.size * terms


def _convolution_work(equation: JaxprEqn) -> int:
    """Counts a multiplication and an addition for each weight that each output reads."""
    kernel = cast(ShapedArray, equation.invars[1].aval)
    result = cast(ShapedArray, equation.outvars[0].aval)
    output_channel_axis = equation.params["dimension_numbers"].rhs_spec[0]
    terms = kernel.size // kernel.shape[output_channel_axis]
    # The zeros that a strided convolution's gradient puts between its inputs cost nothing.
    return 2 * result.size * terms // math.prod(equation.params["lhs_dilation"])


def collectives(program: str) -> list[tuple[str, int]]:
    """Returns each collective's kind and result bytes per device, from compiled HLO text."""
    found = []
    for result, kind, is_started in _COLLECTIVE.findall(program):
        sizes = [_bytes(bits, shape) for bits, shape in _ARRAY.findall(result)]
        # When they are only started, these two hand their operands on, ahead of their results.
        if is_started and kind == "all-gather":
            sizes = sizes[len(sizes) // 2 :]
        elif is_started and kind == "collective-permute":
            sizes = sizes[1:2]
        found.append((kind, sum(sizes)))
    return found


def _bytes(bits: str, shape: str) -> int:
    """Returns the size of an array such as `f32[2,3]`. The type `pred` takes a byte."""
    elements = math.prod(int(side) for side in shape.split(",") if side)
    return int(bits or 8) // 8 * elements
