"""Class names as token ids, and as the weights of their prompts."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from jaxtyping import Float

from input_pipeline.errors import UserError, bulleted
from rcore_jax.models import text
from rcore_jax.weights.keys import Tensors


def tokenize(
    folder: Path, names: Sequence[str], positions: int, is_clip: bool = True
) -> list[list[int]]:
    """Each name's prompt, from its start token to its end token."""
    # Given no vocabulary, transformers quietly makes up a tokenizer of special tokens alone.
    layouts = [("tokenizer.json",), ("vocab.json", "merges.txt")] + [("vocab.txt",)] * (not is_clip)
    kind = "CLIP" if is_clip else "a BERT"
    if not any(all((folder / file).exists() for file in layout) for layout in layouts):
        raise UserError(
            f"{folder} has no tokenizer. Add {kind}'s {', or '.join(map(' and '.join, layouts))}."
        )
    # Otherwise it warns that PyTorch is missing, which tokenizers do not need.
    os.environ.setdefault("TRANSFORMERS_NO_ADVISORY_WARNINGS", "1")
    from transformers import AutoTokenizer, BertTokenizer, CLIPTokenizer

    names_its_class = any(
        (folder / file).exists() for file in ("config.json", "tokenizer_config.json")
    )
    reader = CLIPTokenizer if is_clip else AutoTokenizer if names_its_class else BertTokenizer
    tokenizer = reader.from_pretrained(folder, trust_remote_code=False)
    if len(tokenizer.tokenize(text.CONTEXT)) != text.CONTEXT_TOKENS:
        raise UserError(
            f"The tokenizer in {folder} is not {kind}'s: it does not read {text.CONTEXT!r} as "
            f"{text.CONTEXT_TOKENS} tokens."
        )
    prompts = [text.prompt_text(name) for name in names]
    ids = tokenizer(prompts, split_special_tokens=True, verbose=False)["input_ids"]
    lengths = zip(names, map(len, ids), strict=True)
    if too_long := [f"{name!r}: {length}" for name, length in lengths if length > positions]:
        raise UserError(
            f"The text tower reads {positions} tokens, and these names' prompts have more. "
            f"Shorten them:{bulleted(too_long)}"
        )
    return ids


def embed(
    ids: Sequence[Sequence[int]], token_table: Float[np.ndarray, "tokens D"], positions: int
) -> Float[np.ndarray, "C length D"]:
    """Padding is token 0."""
    length = text.stored_length(tuple(map(len, ids)), positions)
    padded = np.array([[*prompt, *[0] * (length - len(prompt))] for prompt in ids])
    if padded.max() >= len(token_table):
        raise UserError(
            f"The tokenizer gives token {padded.max()}, but the text tower has {len(token_table)}. "
            "Use the tokenizer that came with the weights."
        )
    return token_table[padded]


def prompt_weights(
    kind: str,
    ids: Sequence[Sequence[int]],
    token_table: Float[np.ndarray, "tokens D"],
    position_table: Float[np.ndarray, "positions D"],
) -> Tensors:
    """The untrained prompts of the verbs or of the objects."""
    tokens = embed(ids, token_table, len(position_table))
    return {
        f"labels.{kind}_prompts.tokens": tokens,
        f"labels.{kind}_prompts.context": tokens[0, 1 : text.NAME_START].copy(),
        f"labels.{kind}_prompts.positions": position_table.copy(),
    }
