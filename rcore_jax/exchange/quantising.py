"""Rewrites an ONNX graph so that its large matrix products multiply 8-bit integers.

For tokens x [..., K], weights W [K, N] and an orthogonal matrix R, x W = (x R)(Rᵀ W). With a scale
a for each token and s for each column, that is nearly

    a s round(x R / a) round(Rᵀ W / s)

A transformer has a few tokens and a few channels that are far larger than the rest, which would be
rounded to nearly nothing. ONNX Runtime's own dynamic quantisation does so, as it has one scale for
a whole batch. Here each token has its own, and R spreads a large channel over its neighbours, as in
QuaRot (Ashkboos et al., 2024). Neither needs clips to calibrate on. All operators are standard.
"""

import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import scipy.linalg
from jaxtyping import Float, Int8

if TYPE_CHECKING:
    import onnx_ir

# A matrix with fewer rows or columns takes too little time to be worth its rounding.
SMALLEST_SIDE = 128
# R mixes groups of so many channels. Larger groups take longer, and round hardly any better.
_MIXED_CHANNELS = 32
_LARGEST = 127
# Tokens are stored as 1 to 255, since x86 multiplies unsigned bytes by signed ones.
_ZERO_POINT = 128
# Without VNNI, x86 adds each two neighbouring products in 16 bits (`vpmaddubsw`), and a sum past
# 32,767 is cut off. If their weights add up to at most 128, it stays within 255 × 128.
_LARGEST_PAIR = 128
# Keeps a token or a column of zeros from being divided by zero.
_TINY = 1e-20


class _Rounded(NamedTuple):
    """The constants of one 8-bit product: a block of R, round(Rᵀ W / s), and s / 127."""

    rotation: "onnx_ir.Value"
    integers: "onnx_ir.Value"
    scales: "onnx_ir.Value"


def quantise(model: "onnx_ir.Model") -> int:
    """Replaces each large product of tokens and weights in the model. Returns their number."""
    from onnx_ir.passes import common

    products = [node for node in model.graph if _is_large_product(node)]
    # Independent towers share their frozen matrices.
    rounded: dict[onnx_ir.Value, _Rounded] = {}
    for node in products:
        _, weights = node.inputs
        if weights not in rounded:
            rounded[weights] = _add_rounded(model.graph, weights)
        _replace(node, rounded[weights])
    common.RemoveUnusedNodesPass()(model)
    common.NameFixPass()(model)
    return len(products)


def rounded_weights(
    weights: Float[np.ndarray, "K N"],
) -> tuple[Int8[np.ndarray, "K N"], Float[np.ndarray, " N"]]:
    """Returns integers and each column's scale, whose product is near the weights.

    The scales are the smallest at which no processor's sums overflow.
    """
    largest = np.abs(weights).max(axis=0)
    paired = len(weights) - len(weights) % 2
    largest_pair = np.abs(weights[0:paired:2] + weights[1:paired:2]).max(axis=0, initial=0)
    # Rounding both weights of a pair up may add 1 to their sum.
    scales = np.maximum(largest / _LARGEST, largest_pair / (_LARGEST_PAIR - 1))
    scales = np.maximum(scales, _TINY).astype(np.float32)
    return np.rint(weights / scales).astype(np.int8), scales


def _rotation(size: int) -> Float[np.ndarray, "size size"]:
    """Returns an orthogonal matrix whose entries all have the same magnitude.

    Without the random signs, what all channels have in common would pile up in the first.
    """
    signs = np.random.default_rng(0).choice([-1, 1], (size, 1))
    return (signs * scipy.linalg.hadamard(size) / math.sqrt(size)).astype(np.float32)


def _is_large_product(node: "onnx_ir.Node") -> bool:
    """Whether a node multiplies each of a clip's many tokens by a large matrix of weights."""
    if node.op_type != "MatMul":
        return False
    tokens, weights = node.inputs
    if weights.const_value is None or tokens.shape is None:
        return False
    sides = weights.const_value.shape
    return len(tokens.shape) > 2 and len(sides) == 2 and min(sides) >= SMALLEST_SIDE


def _add_rounded(graph: "onnx_ir.Graph", weights: "onnx_ir.Value") -> _Rounded:
    """Rotates and rounds a matrix of weights, and adds the result to the graph's constants."""
    matrix = weights.const_value.numpy()
    rows, columns = matrix.shape
    group = math.gcd(rows, _MIXED_CHANNELS)
    rotation = _rotation(group)
    rotated = rotation.T @ matrix.reshape(-1, group, columns)
    integers, scales = rounded_weights(rotated.reshape(rows, columns))
    return _Rounded(
        rotation=_constant(graph, f"int8.rotation_{group}", rotation),
        integers=_constant(graph, f"{weights.name}.int8", integers),
        scales=_constant(graph, f"{weights.name}.scales", scales / _LARGEST),
    )


def _replace(node: "onnx_ir.Node", rounded: _Rounded) -> None:
    """Puts an 8-bit product in place of a `MatMul`."""
    import onnx_ir

    graph = node.graph
    group, _ = rounded.rotation.const_value.shape
    in_groups = _constant(graph, f"int8.groups_{group}", np.array([-1, group], np.int64))
    last_axis = _constant(graph, "int8.last_axis", np.array([-1], np.int64))
    tiny = _constant(graph, "int8.tiny", np.array(_TINY, np.float32))
    step = _constant(graph, "int8.step", np.array(1 / _LARGEST, np.float32))
    zero_point = _constant(graph, "int8.zero_point", np.array(_ZERO_POINT, np.uint8))

    tokens, _ = node.inputs
    tape = onnx_ir.tape.Tape()
    groups = tape.op("Reshape", [tokens, in_groups])
    rotated_groups = tape.op("MatMul", [groups, rounded.rotation])
    rotated = tape.op("Reshape", [rotated_groups, tape.op("Shape", [tokens])])
    largest = tape.op("ReduceMax", [tape.op("Abs", [rotated]), last_axis])
    largest = tape.op("Max", [largest, tiny])
    within_one = tape.op("Div", [rotated, largest])
    as_bytes = tape.op("QuantizeLinear", [within_one, step, zero_point])
    sums = tape.op("MatMulInteger", [as_bytes, rounded.integers, zero_point])
    as_floats = tape.op("Cast", [sums], {"to": onnx_ir.DataType.FLOAT})
    by_column = tape.op("Mul", [as_floats, rounded.scales])
    product = tape.op("Mul", [by_column, largest])
    onnx_ir.convenience.replace_nodes_and_values(
        graph, node, [node], tape.nodes, node.outputs, [product]
    )


def _constant(graph: "onnx_ir.Graph", name: str, array: np.ndarray) -> "onnx_ir.Value":
    """Returns the graph's constant of this name, which is added with these values if it is new."""
    import onnx_ir

    if name not in graph.initializers:
        tensor = onnx_ir.tensor(array, name=name)
        graph.register_initializer(
            onnx_ir.val(name, tensor.dtype, tensor.shape, const_value=tensor)
        )
    return graph.initializers[name]
