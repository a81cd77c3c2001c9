"""SigLIP's towers."""

from torch import Tensor, nn

from .blocks import Attention, attend_from_probe, blank, feed_forward
from .registry import Spec, twin_of
from .text import Prompts, TextLabels
from .vit import VideoEncoder


@twin_of("tower", "siglip")
class SiglipEncoder(VideoEncoder):
    """SigLIP's image tower: a ViT with no class token, pooled by a learned query."""

    has_class_token = False

    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        self.head = ProbePooling(spec["transformer"])

    def pool(self, tokens: Tensor) -> Tensor:
        return self.head(tokens.flatten(0, 1)).unflatten(0, tokens.shape[:2])


class ProbePooling(nn.Module):
    """Pools tokens by attention from one learned query, and then applies an MLP."""

    def __init__(self, sizes: Spec) -> None:
        super().__init__()
        width = sizes["width"]
        self.probe = blank(1, 1, width)
        self.layernorm = nn.LayerNorm(width, sizes["epsilon"])
        self.attention = Attention(width, sizes["heads"])
        self.mlp = feed_forward(sizes)

    def forward(self, tokens: Tensor, attention_bias: Tensor | None = None) -> Tensor:
        """From [B, N, D] to [B, D]. `attention_bias`, [B, N], is added to the logits."""
        layer = self.attention
        mask = None if attention_bias is None else attention_bias[:, None, None]
        attended = attend_from_probe(
            self.probe, tokens, layer.in_proj_weight, layer.in_proj_bias, layer.heads, mask
        )
        x = layer.out_proj(attended)
        return x + self.mlp(self.layernorm(x))


@twin_of("labels", "siglip_text")
class SiglipLabels(TextLabels):
    """SigLIP's text tower, which attends over the whole padded prompt and reads its last slot."""

    def add_to(self, model: nn.Module, width: int) -> None:
        super().add_to(model, width)
        model.text_projection_bias = blank(model.labels["projection"])

    def context(self, text: Spec) -> range:
        return range(text["context_tokens"])

    def read(self, model: nn.Module, prompts: Prompts) -> Tensor:
        last = model.ln_final(model.text_encoder(prompts())[:, -1])
        return last @ model.text_projection + model.text_projection_bias
