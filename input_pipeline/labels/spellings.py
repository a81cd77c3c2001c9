"""One name that was typed in several ways, which would otherwise count as several names."""

import collections
import dataclasses
import logging
from collections.abc import Callable, Sequence
from pathlib import Path

from input_pipeline.clips import Clip
from input_pipeline.errors import UserError, bulleted
from input_pipeline.names import appearance, class_key, letters

log = logging.getLogger(__name__)


def refuse_look_alikes(path: Path, field: str, clips: Sequence[Clip]) -> None:
    """Raises an error if two values of a field, such as `verb`, look alike: `Open` and `open`."""
    groups = _describe_alike(field, clips, appearance)
    if groups:
        raise UserError(
            f"{path} spells the same {field} in several ways. Keep one of each:{bulleted(groups)}"
        )


def warn_of_similar_names(clips: Sequence[Clip]) -> None:
    """Warns of verbs or objects that differ only in spacing, hyphens or accents.

    They stay apart, since they may be different words.
    """
    for field in ("verb", "object"):
        groups = _describe_alike(field, clips, letters)
        if groups:
            kind = f"{field}s" if clips[0].object else "classes"
            log.warning("These %s count as different, but look alike:%s", kind, bulleted(groups, 5))


def with_one_spelling_per_class(clips: list[Clip]) -> list[Clip]:
    """Gives plain classes that look alike, as `Sit down.` and `sit down` do, one spelling.

    The commonest is kept. A plain class is the verb of a clip that has no object.
    """
    counts = collections.Counter(clip.verb for clip in clips if not clip.object)
    commonest: dict[str, str] = {}
    for name, _count in counts.most_common():
        commonest.setdefault(class_key(name), name)
    respelt = {}
    for name in counts:
        if name != commonest[class_key(name)]:
            respelt[name] = commonest[class_key(name)]
    if not respelt:
        return clips
    notes = [f"{name!r} as {usual!r}" for name, usual in respelt.items()]
    log.info("Labels that look alike count as one:%s", bulleted(notes, 3))
    return [dataclasses.replace(clip, verb=respelt.get(clip.verb, clip.verb)) for clip in clips]


def with_one_spelling_per_recording(path: Path, clips: list[Clip]) -> list[Clip]:
    """Gives recordings whose names look alike, as `Monday` and `monday` do, one spelling.

    Otherwise one recording could be on both sides of a split, unnoticed.
    """
    first_places: dict[str, str] = {}
    for clip in clips:
        if clip.recording:
            first_places.setdefault(clip.recording, clip.place)

    kept_by_appearance: dict[str, str] = {}
    respelt = {}
    notes = []
    for name, place in sorted(first_places.items()):
        kept = kept_by_appearance.setdefault(appearance(name), name)
        if kept != name:
            respelt[name] = kept
            notes.append(f"{kept!r} ({first_places[kept]}) and {name!r} ({place})")
    if notes:
        log.warning(
            "%s spells a recording in several ways, which count as one:%s", path, bulleted(notes, 5)
        )

    renamed = []
    for clip in clips:
        if clip.recording in respelt:
            clip = dataclasses.replace(clip, recording=respelt[clip.recording])
        renamed.append(clip)
    return renamed


def _describe_alike(
    field: str, clips: Sequence[Clip], normalise: Callable[[str], str]
) -> list[str]:
    """Returns a line of a message for each group of a field's values that `normalise` makes equal.

    A line gives each spelling with its first place: `'Open' (line 3) and 'open' (line 2)`.
    """
    first_places: dict[str, str] = {}
    for clip in clips:
        first_places.setdefault(getattr(clip, field), clip.place)
    groups = collections.defaultdict(list)
    for name, place in sorted(first_places.items()):
        groups[normalise(name)].append(f"{name!r} ({place})")
    return [" and ".join(group) for group in groups.values() if len(group) > 1]
