"""Which clips were recorded together, and how often a new recording shows a new pair."""

import collections
from collections.abc import Iterable, Sequence

from input_pipeline.clips import Clip
from input_pipeline.labels import copies
from input_pipeline.splits.holding_out import Pair, TrainingPairs, clip_groups, pair_of

_RARELY_NEW = 0.05


def recording_groups(clips: Sequence[Clip]) -> tuple[list[int], bool]:
    """Returns a number per clip, the same within a recording, and whether there is only one.

    A single recording is divided, into the clips that share neither an id nor footage.
    """
    groups = clip_groups(clips)
    if len(set(groups)) == 1:
        return clip_groups(clips, by_recording=False), True
    recordings = {(clip.source.path, clip.recording) for clip in copies.under_one_name(clips)}
    return groups, len(recordings) == 1


def new_share(clips: Sequence[Clip]) -> float:
    """Returns the share of the clips whose pair no other recording shows, from 0 to 1.

    This is Good and Turing's estimate of how much of a further recording will show a new pair.
    """
    groups, _ = recording_groups(clips)
    recordings_of = collections.defaultdict(set)
    for clip, group in zip(clips, groups, strict=True):
        recordings_of[pair_of(clip)].add(group)
    return sum(len(recordings_of[pair_of(clip)]) == 1 for clip in clips) / len(clips)


def is_fixed_list(pairs: Iterable[Pair], share: float) -> bool:
    """Whether these are a set of actions, rather than part of a grid of verbs and objects.

    The `share` of footage with a new pair is then small, and most pairs have a verb or an object
    that no other pair has. A grid that is nearly full is no list, if any pair can be held out.
    """
    known = TrainingPairs(pairs)
    verbs = {verb for verb, _object in known.clips}
    objects = {object_ for _verb, object_ in known.clips}
    are_plain_classes = objects == {""}
    if are_plain_classes:
        return True
    is_nearly_full = 3 * len(known.clips) > 2 * len(verbs) * len(objects)
    enough = 1 if is_nearly_full else len(known.clips) / 2
    return share < _RARELY_NEW and len(known.that_can_be_held_out()) < enough


def are_a_fixed_list(clips: Sequence[Clip]) -> bool:
    """Says whether these clips' pairs are a fixed list, by their own share of new pairs."""
    pairs = [pair_of(clip) for clip in clips]
    # The share is slow to find, and matters only for pairs that would be a list if it were 0.
    return is_fixed_list(pairs, share=0) and is_fixed_list(pairs, new_share(clips))


def also_trained(tested: Iterable[Clip], trained: Iterable[Clip]) -> int:
    """Counts the tested clips from a recording, or a video, that has training clips too."""
    known = {key for clip in trained for key in (clip.recording, clip.source.path) if key}
    return sum((clip.recording or clip.source.path) in known for clip in tested)
