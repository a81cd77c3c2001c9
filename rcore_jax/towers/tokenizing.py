"""Texts as token ids, by the tokenizer that came with a pretrained text encoder."""

import os
from collections.abc import Sequence
from pathlib import Path

from tokenizers import Tokenizer

from input_pipeline.errors import UserError


def load(folder: Path) -> Tokenizer:
    """Returns the tokenizer in a model's folder, set to leave texts whole and unpadded.

    A text that spells a special token, such as `[SEP]`, is read as plain text.
    """
    if (folder / "tokenizer.json").exists():
        tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    else:
        tokenizer = _from_bare_vocabulary(folder)
    tokenizer.no_padding()
    tokenizer.no_truncation()
    tokenizer.encode_special_tokens = True
    return tokenizer


def token_ids(tokenizer: Tokenizer, texts: Sequence[str]) -> list[list[int]]:
    """Returns each text's token ids, with any start and end tokens that the tokenizer adds."""
    return [encoding.ids for encoding in tokenizer.encode_batch(list(texts))]


def _from_bare_vocabulary(folder: Path) -> Tokenizer:
    """Builds the tokenizer of a folder that has only a vocabulary, by transformers' own rules."""
    has_merges = (folder / "vocab.json").exists() and (folder / "merges.txt").exists()
    # Given no vocabulary, transformers quietly makes up a tokenizer of special tokens alone.
    if not has_merges and not (folder / "vocab.txt").exists():
        raise UserError(
            f"{folder} has no tokenizer. Add the model's tokenizer.json, or its vocab.json and "
            "merges.txt, or its vocab.txt."
        )
    # Otherwise it warns that PyTorch is missing, which tokenizers do not need.
    os.environ.setdefault("TRANSFORMERS_NO_ADVISORY_WARNINGS", "1")
    import transformers

    if (folder / "config.json").exists() or (folder / "tokenizer_config.json").exists():
        reader = transformers.AutoTokenizer
    elif has_merges:
        reader = transformers.CLIPTokenizer
    else:
        reader = transformers.BertTokenizer
    return reader.from_pretrained(folder, trust_remote_code=False).backend_tokenizer
