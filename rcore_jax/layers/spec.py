"""A transformer's sizes. Stored with every run."""

from typing import Literal

from input_pipeline.settings import Settings


class TransformerSpec(Settings):
    """A stack of transformer blocks.

    Attributes:
        epsilon: That of its norms.
        layer_scale: Whether each branch has a learned factor for each channel, as in DINOv2.
        post_norm: Whether a norm follows each residual sum, as in BERT, instead of preceding it.
        qk_norm: Whether queries and keys are normalised, as in InternVideo2.
    """

    width: int
    layers: int
    heads: int
    mlp_width: int
    activation: Literal["gelu", "gelu_tanh", "quick_gelu"]
    epsilon: float
    layer_scale: bool = False
    norm: Literal["layer", "rms"] = "layer"
    post_norm: bool = False
    qkv_bias: bool = True
    qk_norm: bool = False

    @property
    def head_width(self) -> int:
        return self.width // self.heads
