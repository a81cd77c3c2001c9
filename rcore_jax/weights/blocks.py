"""How other libraries name the tensors of a transformer's blocks, and give its sizes."""

import dataclasses
import re
from collections.abc import Mapping
from typing import Any

from input_pipeline.errors import UserError
from rcore_jax.layers.spec import TransformerSpec
from rcore_jax.weights import keys
from rcore_jax.weights.keys import LINEAR, Key, Tensors

# A config.json may leave out whatever equals transformers' default.
BASE_SIZES: dict[str, Any] = {
    "hidden_size": 768,
    "intermediate_size": 3072,
    "num_hidden_layers": 12,
    "num_attention_heads": 12,
    "image_size": 224,
    "hidden_act": "gelu",
}
_ACTIVATIONS: dict[str, Any] = {
    "gelu": "gelu",
    "gelu_pytorch_tanh": "gelu_tanh",
    "quick_gelu": "quick_gelu",
}
_HEAD_WIDTH = 64
_ADAPTERS = {
    "temporal_in": "T_Adapter_in",
    "temporal": "T_Adapter",
    "spatial": "S_Adapter",
    "mlp": "MLP_Adapter",
}


@dataclasses.dataclass(frozen=True)
class BlockNames:
    """What another library calls the layers of a transformer block.

    Attributes:
        norms: The norm of the attention, and that of the MLP.
        qkv: The query, key and value layers, or the one layer that joins them.
        out: The attention's output layer.
        mlp: The MLP's two layers.
    """

    norms: tuple[str, str]
    qkv: tuple[str, ...]
    out: str
    mlp: tuple[str, str]

    def table(self, ours: str, theirs: str, layers: int, first: int = 0) -> list[Key]:
        """Maps their blocks, from 0 on, to ours from `first` on."""
        table = []
        for index in range(layers):
            block, source = f"{ours}.block_{first + index}", f"{theirs}.{index}"
            weights = tuple(f"{source}.{name}.weight" for name in self.qkv)
            biases = tuple(f"{source}.{name}.bias" for name in self.qkv)
            table += [
                *keys.norm(f"{block}.attention_norm", f"{source}.{self.norms[0]}"),
                Key(f"{block}.attention.qkv_kernel", weights, LINEAR),
                Key(f"{block}.attention.qkv_bias", biases),
                *keys.layer(f"{block}.attention.out", f"{source}.{self.out}"),
                *keys.norm(f"{block}.mlp_norm", f"{source}.{self.norms[1]}"),
                *keys.layer(f"{block}.mlp_in", f"{source}.{self.mlp[0]}"),
                *keys.layer(f"{block}.mlp_out", f"{source}.{self.mlp[1]}"),
            ]
        return table


def authors_table(ours: str, theirs: str, layers: int) -> list[Key]:
    """Maps our blocks to the RCORE authors' names, which are OpenAI's with AIM's adapters."""
    rows = []
    for index in range(layers):
        block, source = f"{ours}.block_{index}", f"{theirs}.resblocks.{index}"
        rows += [
            *keys.norm(f"{block}.attention_norm", f"{source}.ln_1"),
            *keys.tensor(f"{block}.attention.qkv_kernel", f"{source}.attn.in_proj_weight", LINEAR),
            *keys.tensor(f"{block}.attention.qkv_bias", f"{source}.attn.in_proj_bias"),
            *keys.layer(f"{block}.attention.out", f"{source}.attn.out_proj"),
            *keys.norm(f"{block}.mlp_norm", f"{source}.ln_2"),
            *keys.layer(f"{block}.mlp_in", f"{source}.mlp.c_fc"),
            *keys.layer(f"{block}.mlp_out", f"{source}.mlp.c_proj"),
            *keys.tensor(f"{block}.attention_scale.scale", f"{source}.ls_1"),
            *keys.tensor(f"{block}.mlp_scale.scale", f"{source}.ls_2"),
        ]
        for adapter, name in _ADAPTERS.items():
            rows += keys.layer(f"{block}.adapters.{adapter}.down", f"{source}.{name}.D_fc1")
            rows += keys.layer(f"{block}.adapters.{adapter}.up", f"{source}.{name}.D_fc2")
    return rows


def spec_from_config(config: Mapping[str, Any], **more: Any) -> TransformerSpec:
    """Returns a transformer's sizes from a config.json of transformers, with `more` fields."""
    activation = config["hidden_act"]
    if activation not in _ACTIVATIONS:
        raise UserError(
            f"This model's MLPs use {activation}. Supported are {', '.join(_ACTIVATIONS)}."
        )
    return TransformerSpec(
        width=config["hidden_size"],
        layers=config["num_hidden_layers"],
        heads=config["num_attention_heads"],
        mlp_width=config["intermediate_size"],
        activation=_ACTIVATIONS[activation],
        epsilon=config["layer_norm_eps"],
        **more,
    )


def spec_from_tensors(tensors: Tensors, mlp_in: str, **more: Any) -> TransformerSpec:
    """Infers a transformer's sizes from its tensors, for a file with no config beside it.

    `mlp_in` is a regular expression for the first matrix of each block's MLP, and captures the
    block's number. No shape tells the number of heads, so they are taken to be 64 wide.
    """
    hidden, width = next(tensors[key].shape for key in tensors if re.fullmatch(mlp_in, key))
    return TransformerSpec(
        width=width,
        layers=layers_matching(tensors, mlp_in)[-1] + 1,
        heads=max(width // _HEAD_WIDTH, 1),
        mlp_width=hidden,
        activation="gelu",
        **more,
    )


def layers_matching(tensors: Tensors, pattern: str) -> list[int]:
    """Returns, in order, the layer numbers that `pattern` captures from the tensors' names."""
    matches = [re.fullmatch(pattern, name) for name in tensors]
    return sorted({int(match[1]) for match in matches if match})
