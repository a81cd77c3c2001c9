"""The rule of every compositional split: a pair leaves training, and its verb and object stay."""

import collections
import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence

import scipy

from input_pipeline.clips import Clip, named_recordings, shared_footage
from input_pipeline.labels import copies

Pair = tuple[str, str]
# Such as ("verb", "open"), since a verb and an object may be spelled alike.
Name = tuple[str, str]


class TrainingPairs:
    """How many training clips each pair, verb and object has, as clips leave training."""

    def __init__(self, clips: Iterable[Pair] | Mapping[Pair, int]) -> None:
        """Takes each training clip's pair, or a mapping from each pair to its number of clips."""
        self.clips = collections.Counter(clips)
        self._names = _name_counts(self.clips)
        self._names_at_first = self._names.copy()

    def has_names_of(self, pair: Pair) -> bool:
        """Whether both the verb and the object are trained."""
        return all(self._names[name] for name in names_of(pair))

    def starved_by(self, leaving: Mapping[Pair, int], keep: float = 0.0) -> list[Name]:
        """Returns the names left with at most the share `keep` of their clips if these leave."""
        return [
            name
            for name, count in _name_counts(leaving).items()
            if self._names[name] - count <= keep * self._names_at_first[name]
        ]

    def remove(self, leaving: Mapping[Pair, int]) -> None:
        """Takes so many clips of each pair out of training."""
        self.clips.subtract(leaving)
        self._names.subtract(_name_counts(leaving))

    def can_hold_out(self, pair: Pair) -> bool:
        """Whether its verb and its object are both trained without the pair's own clips."""
        return not self.starved_by({pair: self.clips[pair]})

    def that_can_be_held_out(self) -> list[Pair]:
        """Returns the pairs, sorted, of which any one could be held out on its own."""
        return [pair for pair in sorted(self.clips) if self.can_hold_out(pair)]

    def hold_out(self, pair: Pair) -> None:
        """Takes all of the pair's clips out of training."""
        self.remove({pair: self.clips[pair]})


def pair_of(clip: Clip) -> Pair:
    return clip.verb, clip.object


def names_of(pair: Pair) -> tuple[Name, Name]:
    verb, object_ = pair
    return ("verb", verb), ("object", object_)


def clip_groups(clips: Sequence[Clip], *, by_recording: bool = True) -> list[int]:
    """Returns a group id per clip, the same for clips that must stay on one side of a split.

    Those are the clips that share a recording, an id or their footage, however indirectly. A copy
    of a file counts as that file.
    """
    joined = scipy.cluster.hierarchy.DisjointSet(range(len(clips)))
    clips = copies.under_one_name(clips)
    clips = named_recordings(clips) if by_recording else clips
    first_with: dict[object, int] = {}
    for index, (clip, footage) in enumerate(zip(clips, shared_footage(clips), strict=True)):
        keys = [("footage", footage), ("id", clip.id)]
        if by_recording and clip.recording:
            keys.append(("recording", clip.recording))
        for key in keys:
            joined.merge(index, first_with.setdefault(key, index))
    return [joined[index] for index in range(len(clips))]


def hash_fraction(*names: str) -> float:
    """Hashes the names to a number in [0, 1): a random draw that no other data affects."""
    digest = hashlib.sha256(json.dumps(names).encode()).digest()
    return int.from_bytes(digest[:6]) / 2**48


def _name_counts(clips: Mapping[Pair, int]) -> collections.Counter[Name]:
    """Turns the clips of each pair into the clips of each verb and of each object."""
    names: collections.Counter[Name] = collections.Counter()
    for pair, count in clips.items():
        for name in names_of(pair):
            names[name] += count
    return names
