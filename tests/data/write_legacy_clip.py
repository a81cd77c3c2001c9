"""Writes `legacy_clip/`. Needs transformers 4, the last version with Flax models."""

from pathlib import Path

import torch
from transformers import CLIPConfig, CLIPModel, FlaxCLIPModel

folder = Path(__file__).with_name("legacy_clip")
sizes = {"hidden_size": 16, "intermediate_size": 24, "num_hidden_layers": 2}
config = CLIPConfig(
    # OpenAI's config also names token 2 as the end, which makes transformers pool at the argmax.
    text_config={**sizes, "num_attention_heads": 2, "vocab_size": 128, "eos_token_id": 2},
    vision_config={**sizes, "num_attention_heads": 4, "image_size": 32, "patch_size": 8},
    projection_dim=12,
)
torch.manual_seed(0)
model = CLIPModel(config).eval()
with torch.no_grad():
    for weight in model.parameters():
        weight += 0.1 * torch.randn_like(weight)
model.save_pretrained(folder, safe_serialization=False)
FlaxCLIPModel.from_pretrained(folder, from_pt=True).save_pretrained(folder)
