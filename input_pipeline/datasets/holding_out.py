"""Compositional splits of long recordings, in which held-out pairs never train."""

import hashlib
import json
from collections.abc import Collection, Iterable
from pathlib import Path

from input_pipeline.clips import Clip
from input_pipeline.errors import UserError
from input_pipeline.labels import Labels

Pair = tuple[str, str]
_TRAIN_SHARE, _VAL_SHARE = 0.7, 0.15


def lot(*names: str) -> float:
    """A draw from [0, 1) that these names alone decide, whatever else is read beside them."""
    digest = hashlib.sha256(json.dumps(names).encode()).digest()
    return int.from_bytes(digest[:6]) / 2**48


def split_of(recording: str) -> str:
    drawn = lot(recording)
    return (
        "train" if drawn < _TRAIN_SHARE else "val" if drawn < _TRAIN_SHARE + _VAL_SHARE else "test"
    )


def hold_out(path: Path, clips: Iterable[Clip], pairs: Collection[Pair]) -> Labels:
    """These pairs' training clips are dropped: in val or test, they would leak recordings."""
    kept = (c for c in clips if c.split != "train" or (c.verb, c.object) not in pairs)
    labels = Labels(path, tuple(kept))
    require_seen_and_unseen(labels)
    return labels


def require_seen_and_unseen(labels: Labels) -> None:
    for split in "val", "test":
        is_seen = labels.vocabulary.seen.ravel()[labels.pair_indices(split)]
        if is_seen.all() or not is_seen.any():
            raise UserError(
                f"{labels.path} gives {split} {is_seen.sum()} clips of seen pairs and "
                f"{(~is_seen).sum()} of unseen ones, but it needs both. Are labels missing?"
            )
