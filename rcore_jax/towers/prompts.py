"""Class names as token ids, and as the weights of their prompts."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from jaxtyping import Float

from input_pipeline.errors import UserError, bulleted
from rcore_jax.towers import tokenizing
from rcore_jax.weights.keys import Tensors

# The words before each name. Their embeddings are where the learned context starts from.
CONTEXT = "a photo of x"
# Its places after the start token, for CLIP and for the BERTs.
USUAL_CONTEXT = range(1, 5)


def prompt_text(name: str) -> str:
    """Returns a class's prompt. Brackets, as in "open [something]", are left out."""
    plain = name.replace("[", "").replace("]", "")
    return f"{CONTEXT} {plain}."


def stored_length(lengths: Sequence[int], positions: int) -> int:
    """Returns the tokens stored per class: the longest prompt, and one of padding if it fits."""
    return min(max(lengths) + 1, positions)


def tokenize(texts: Sequence[str], folder: Path, is_clip: bool = True) -> list[list[int]]:
    """Returns each text's token ids, start and end included, by CLIP's tokenizer or a BERT's.

    It refuses a tokenizer that would put the prompt's context in other places than `USUAL_CONTEXT`.
    """
    tokenizer = tokenizing.load(folder)
    context = tokenizer.encode(CONTEXT, add_special_tokens=False).tokens
    fits = len(context) == len(USUAL_CONTEXT)
    if is_clip:
        # Only CLIP's marks the end of a word so.
        fits = fits and all(token.endswith("</w>") for token in context)
    if not fits:
        kind = "CLIP" if is_clip else "a BERT"
        raise UserError(
            f"The tokenizer in {folder} is not {kind}'s: it does not read {CONTEXT!r} as "
            f"{len(USUAL_CONTEXT)} whole words."
        )
    return tokenizing.token_ids(tokenizer, texts)


def refuse_long_names(names: Sequence[str], ids: Sequence[Sequence[int]], positions: int) -> None:
    """Raises `UserError` if any name's prompt, in `ids`, has more tokens than the tower reads."""
    too_long = [
        f"{name!r}: {len(prompt)}"
        for name, prompt in zip(names, ids, strict=True)
        if len(prompt) > positions
    ]
    if too_long:
        raise UserError(
            f"The text tower reads {positions} tokens, and these names' prompts have more. "
            f"Shorten them:{bulleted(too_long)}"
        )


def embed(
    ids: Sequence[Sequence[int]],
    token_table: Float[np.ndarray, "tokens D"],
    positions: int,
    padding: int = 0,
) -> Float[np.ndarray, "C length D"]:
    """Looks up each prompt's token embeddings, padded with the token `padding` to one length."""
    length = stored_length([len(prompt) for prompt in ids], positions)
    padded = np.full((len(ids), length), padding)
    for row, prompt in enumerate(ids):
        padded[row, : len(prompt)] = prompt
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
    context: range = USUAL_CONTEXT,
    padding: int = 0,
) -> Tensors:
    """Returns the initial weights of the prompts of one `kind`, verb or object, from their ids."""
    tokens = embed(ids, token_table, len(position_table), padding)
    return {
        f"labels.{kind}_prompts.tokens": tokens,
        f"labels.{kind}_prompts.context": tokens[0, context],
        f"labels.{kind}_prompts.positions": position_table.copy(),
    }
