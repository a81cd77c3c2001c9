"""Checks a vocabulary against a checkpoint, which holds its classes as token embeddings alone."""

from pathlib import Path

import numpy as np
from jaxtyping import Float

from input_pipeline.errors import UserError, bulleted
from input_pipeline.labels.vocabulary import Vocabulary
from rcore_jax.towers import prompts, text
from rcore_jax.towers.prompts import USUAL_CONTEXT
from rcore_jax.weights.keys import Tensors


def complete(
    state: Tensors, vocabulary: Vocabulary, tokenizer: Path | None, positions: int, source: Path
) -> dict[str, tuple[int, ...]]:
    """Returns the lengths of the `verb` and the `object` prompts, in tokens.

    `state` is the checkpoint at `source`. If it has a table of all tokens' embeddings, that is
    replaced by the buffers of just these prompts, which have `positions` slots each. With a
    `tokenizer`, names that are not the checkpoint's own are refused.
    """
    token_table = state.pop("token_embedding.weight", None)
    lengths = {}
    for kind, names in ("verb", vocabulary.verbs), ("object", vocabulary.objects):
        ids = None
        if tokenizer:
            ids = prompts.tokenize([prompts.prompt_text(name) for name in names], tokenizer)
            prompts.refuse_long_names(names, ids, positions)

        _, buffer = text.buffer_names(kind)
        if buffer not in state and ids and token_table is not None:
            tokens = prompts.embed(ids, token_table, positions)
            state |= text.token_buffers(kind, tokens, positions, USUAL_CONTEXT)
        if buffer not in state or state[buffer].ndim != 3:
            message = f"{source} has no tensor {buffer}, with its {kind}s' tokens."
            if token_table is not None:
                message += " Give --tokenizer, to make it from the token table."
            raise UserError(message)
        suffixes = state[buffer]
        if len(suffixes) != len(names):
            raise UserError(
                f"{source} has {len(suffixes)} {kind}s, but the labels have {len(names)}. Give "
                "the labels that it was trained on, with all their splits."
            )

        stored_lengths = _lengths_before_padding(suffixes)
        if ids and stored_lengths:
            _refuse_other_names(kind, names, ids, suffixes, stored_lengths, source)
        if ids:
            lengths[kind] = tuple(map(len, ids))
        elif stored_lengths:
            lengths[kind] = stored_lengths
        else:
            raise UserError(
                f"{buffer} in {source} does not show where its prompts end. Give --tokenizer."
            )
    return lengths


def _lengths_before_padding(suffixes: Float[np.ndarray, "C tokens D"]) -> tuple[int, ...] | None:
    """Returns each prompt's length, from the embedded tokens that follow its learned context.

    A prompt that ends in two equal rows shows the padding's embedding. None if no prompt does.
    """
    ends_in_padding = (suffixes[:, -1] == suffixes[:, -2]).all(axis=-1)
    if not ends_in_padding.any():
        return None
    padding = suffixes[ends_in_padding.argmax(), -1]
    is_padding = (suffixes == padding).all(axis=-1)
    padded_slots = is_padding[:, ::-1].argmin(axis=1)
    lengths = USUAL_CONTEXT.stop + suffixes.shape[1] - padded_slots
    return tuple(lengths.tolist())


def _refuse_other_names(
    kind: str,
    names: tuple[str, ...],
    ids: list[list[int]],
    suffixes: Float[np.ndarray, "C tokens D"],
    lengths: tuple[int, ...],
    source: Path,
) -> None:
    """Raises unless each prompt is as long as its class's, and equal tokens have equal rows."""
    embedding_of: dict[int, bytes] = {}
    misfits = []
    for name, prompt, suffix, length in zip(names, ids, suffixes, lengths, strict=True):
        tokens = prompt[USUAL_CONTEXT.stop :]
        if len(prompt) != length or not _agrees(tokens, suffix, embedding_of):
            misfits.append(repr(name))
    if misfits:
        raise UserError(
            f"These {kind}s are not the ones that {source} has in their places. Give the labels "
            f"that it was trained on:{bulleted(misfits)}"
        )


def _agrees(
    tokens: list[int], rows: Float[np.ndarray, "tokens D"], embedding_of: dict[int, bytes]
) -> bool:
    """Says whether each token has the row that it had before. New tokens join `embedding_of`."""
    for token, row in zip(tokens, rows, strict=False):
        if embedding_of.setdefault(token, row.tobytes()) != row.tobytes():
            return False
    return True
