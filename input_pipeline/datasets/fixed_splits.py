"""Compositional splits for datasets in which a recording's split does not depend on the seed."""

from collections.abc import Collection, Iterable
from pathlib import Path

from input_pipeline.clips import Clip
from input_pipeline.errors import UserError
from input_pipeline.labels import Labels
from input_pipeline.splits.holding_out import Pair, hash_fraction, pair_of

_TRAIN_SHARE, _VAL_SHARE = 0.7, 0.15


def split_by_hash(recording: str) -> str:
    """Returns `train`, `val` or `test`, from a hash of the recording's name alone."""
    drawn = hash_fraction(recording)
    if drawn < _TRAIN_SHARE:
        return "train"
    if drawn < _TRAIN_SHARE + _VAL_SHARE:
        return "val"
    return "test"


def drop_from_train(path: Path, clips: Iterable[Clip], pairs: Collection[Pair]) -> Labels:
    """Drops these pairs' training clips. Moving them to val or test would leak recordings."""
    kept = (clip for clip in clips if clip.split != "train" or pair_of(clip) not in pairs)
    labels = Labels(path, tuple(kept))
    require_seen_and_unseen(labels)
    return labels


def require_seen_and_unseen(labels: Labels) -> None:
    """Refuses labels unless val and test each have clips of both seen and unseen pairs."""
    for split in "val", "test":
        is_seen = labels.vocabulary.seen.ravel()[labels.pair_indices(split)]
        if is_seen.all() or not is_seen.any():
            raise UserError(
                f"{labels.path} gives {split} {is_seen.sum()} clips of seen pairs and "
                f"{(~is_seen).sum()} of unseen ones, but it needs both. Are labels missing?"
            )
