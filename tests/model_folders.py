"""Small seeded models, saved by transformers itself."""

import json
import string

import torch
import transformers

SIZES = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
PICTURES = {"image_size": 32, "patch_size": 8}


def write_tokenizer(folder):
    """CLIP's kind of vocabulary, with single letters and the words of the prompts' context."""
    letters = string.ascii_lowercase + string.digits + ".,"
    merges = ["p h", "ph o", "pho t", "phot o</w>", "o f</w>"]
    tokens = [*letters, *(f"{letter}</w>" for letter in letters)]
    tokens += [merge.replace(" ", "") for merge in merges] + ["<|startoftext|>", "<|endoftext|>"]
    (folder / "vocab.json").write_text(json.dumps({token: i for i, token in enumerate(tokens)}))
    (folder / "merges.txt").write_text("\n".join(["#version: 0.2", *merges]))


def seeded(model_class, config, seed=0):
    """Noise on every weight, since biases of 0 and scales of 1 hide mistakes."""
    torch.manual_seed(seed)
    model = model_class(config).eval()
    with torch.no_grad():
        for weight in model.parameters():
            weight += 0.1 * torch.randn_like(weight)
    return model


def write_clip(folder, dtype=torch.float32, seed=0, **saving):
    sizes = SIZES | {"intermediate_size": 48}
    config = transformers.CLIPConfig(
        text_config=sizes | {"vocab_size": 128, "bos_token_id": 0, "eos_token_id": 2},
        vision_config=sizes | PICTURES,
        projection_dim=24,
    )
    seeded(transformers.CLIPModel, config, seed).to(dtype).save_pretrained(folder, **saving)
    write_tokenizer(folder)
    return folder


def write_vit(folder):
    config = transformers.ViTConfig(**SIZES, **PICTURES, intermediate_size=48)
    seeded(transformers.ViTForImageClassification, config).save_pretrained(folder)
    return folder


def write_dinov2(folder):
    config = transformers.Dinov2Config(**SIZES, **PICTURES)
    seeded(transformers.Dinov2Model, config).save_pretrained(folder)
    return folder
