"""Turns what annotation tools export, which is spans of time on tracks, into a label table.

A track, or tier, has a *role*: the column of the table that it fills, such as `verb` or `object`.
Each span of the *leading* role, `verb` or else `label`, becomes a row. The spans of the other roles
that go with it fill the rest of that row.
"""

import collections
import dataclasses
import logging
import math
from collections.abc import Hashable, Sequence
from pathlib import Path

from input_pipeline.errors import UserError, bulleted
from input_pipeline.labels import columns, joining, video_addresses
from input_pipeline.labels.joining import Span
from input_pipeline.labels.tables import Row, Table, header_key
from input_pipeline.settings import ReadingSettings

# The spans themselves fill these columns, so a track that is named like one of them has no role.
_NOT_ROLES = ("path", "start", "end", "duration", "first_frame", "last_frame")

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Annotation:
    """One span of time that a person labelled in an annotation tool.

    Attributes:
        video: The video's path or URL on the annotator's machine.
        start: In seconds on a player's clock or, if `in_frames`, a frame's number from 0.
        end: Likewise. The frame with this number is not included.
        track: The name of the track or tier that it is on.
        text: Its label.
        place: Where it is in the file, for messages.
        links: Whatever the tool says that it is part of, the nearest first. A verb and an object
            that share a link belong together.
        in_frames: Whether `start` and `end` are frame numbers.
    """

    video: str
    start: float
    end: float
    track: str
    text: str
    place: str
    links: tuple[Hashable, ...] = ()
    in_frames: bool = False


def as_table(
    path: Path, annotations: Sequence[Annotation], videos: Path, settings: ReadingSettings
) -> Table:
    """Returns a row for each span with a verb or a label, with the other tracks' values for it.

    The annotations are those of the file at `path`. Their videos are looked for under `videos`.
    """
    tracks = list(dict.fromkeys(each.track for each in annotations if each.text))
    if not tracks:
        raise UserError(f"{path} holds no labelled spans of time.")
    roles = _roles(path, tracks, settings)
    leading_role = "verb" if "verb" in roles.values() else "label"
    other_roles = [role for role in dict.fromkeys(roles.values()) if role != leading_role]

    used = [each for each in annotations if each.text and each.track in roles]
    _check_times(path, used, [each for each in used if roles[each.track] == leading_role])
    in_frames = _are_in_frames(path, annotations)
    spans = _spans_by_video_and_role(used, roles)
    addresses = list(dict.fromkeys(each.video for each in annotations))

    rows: list[Row] = []
    ambiguities = []
    for address, video in video_addresses.local_paths(addresses, videos).items():
        actions = spans[address, leading_role]
        values_by_role = {}
        for role in other_roles:
            values_by_role[role], unclear = joining.join(actions, spans[address, role])
            ambiguities += unclear
        for index, action in enumerate(actions):
            if in_frames:
                cells = [video, str(action.start), str(action.end - 1)]
            else:
                cells = [video, str(action.start), str(action.end), settings.time_zero or "player"]
            cells.append(action.text)
            cells += [values_by_role[role][index] for role in other_roles]
            rows.append(Row(len(rows) + 1, cells, action.place))
    if ambiguities:
        raise UserError(
            f"{path} has actions at the same time, and does not say what belongs to which:"
            f"{bulleted(ambiguities)}\nGive each action one label, such as 'twist: lid'. Or, in "
            "ELAN, make each object's tier a child of its verb's, and give the .eaf file."
        )

    if in_frames:
        header = ["path", "first_frame", "last_frame", leading_role]
    else:
        header = ["path", "start", "end", "time_zero", leading_role]
    return Table(header + other_roles, {}, rows, ",")


def _check_times(path: Path, used: list[Annotation], actions: list[Annotation]) -> None:
    """Refuses spans with no times, and `actions`, which become clips, that have no length."""
    untimed = [each.place for each in used if not math.isfinite(each.start + each.end)]
    if untimed:
        raise UserError(f"{path} has spans with no times. Align them:{bulleted(untimed)}")
    empty = [each.place for each in actions if each.start >= each.end]
    if empty:
        raise UserError(f"{path} has spans that are empty, or end too soon:{bulleted(empty)}")


def _are_in_frames(path: Path, annotations: Sequence[Annotation]) -> bool:
    """Whether the spans are in frame numbers and not in seconds. A table cannot mix the two."""
    if len({each.in_frames for each in annotations}) > 1:
        raise UserError(f"{path} has spans in both frames and seconds. Set `frame_rate`.")
    return annotations[0].in_frames


def _spans_by_video_and_role(
    annotations: Sequence[Annotation], roles: dict[str, str]
) -> dict[tuple[str, str], list[Span]]:
    """Groups annotations by their video and their track's role, in order of time, for joining."""
    sides = _sides(roles)
    spans = collections.defaultdict(list)
    for each in sorted(annotations, key=lambda each: (each.start, each.end)):
        side = sides.get(each.track, "")
        span = Span(each.start, each.end, each.text, each.place, each.links, side)
        spans[each.video, roles[each.track]].append(span)
    return spans


def _roles(path: Path, tracks: list[str], settings: ReadingSettings) -> dict[str, str]:
    """Maps each track that is used to the column that it fills, by its name or by the settings.

    There must be tracks for both verb and object, or else for a label. If just one track has a name
    that means nothing to us, it is taken for the label.
    """
    columns.check_setting(path, tracks, settings)
    roles = {}
    for track, name in zip(tracks, columns.renamed(tracks, settings), strict=True):
        role = columns.meaning(name)
        if role is not None and role not in _NOT_ROLES:
            roles[track] = role
    unknown = [track for track in tracks if track not in roles]

    parts = {"verb", "object"} & set(roles.values())
    if parts == {"verb", "object"}:
        return {track: role for track, role in roles.items() if role != "label"}
    if not parts and "label" not in roles.values() and len(unknown) == 1:
        roles[unknown.pop()] = "label"
    if parts or "label" not in roles.values():
        raise UserError(
            f"{path} has the tracks {tracks}. Say which hold the actions with the `columns` "
            f'setting (--columns, or --config.data.columns), as in "{_example_setting(tracks)}". '
            "Each of label, verb and object may be given several tracks."
        )
    if unknown and not settings.columns:
        log.warning("%s: the tracks %s are left out. Add them with `columns`.", path, unknown)
    return roles


def _sides(roles: dict[str, str]) -> dict[str, str]:
    """Finds the verb and object tracks that pair up by their names, and maps each to its side.

    `verb left` and `object left` both have the side `left`, so that the left hand's verb does not
    get the right hand's object. A track with no such partner has no side.
    """
    verb_sides = _distinguishing_words([track for track in roles if roles[track] == "verb"])
    object_sides = _distinguishing_words([track for track in roles if roles[track] == "object"])
    paired = set(verb_sides.values()) & set(object_sides.values())
    return {track: side for track, side in (verb_sides | object_sides).items() if side in paired}


def _distinguishing_words(tracks: list[str]) -> dict[str, str]:
    """Maps each track's name to its words that not all the names share: `verb left` to `left`."""
    if not tracks:
        return {}
    words = {track: set(header_key(track).split("_")) for track in tracks}
    shared = set.intersection(*words.values())
    return {track: " ".join(sorted(words[track] - shared)) for track in tracks}


def _example_setting(tracks: list[str]) -> str:
    """Returns a `columns` setting that may suit these tracks, for an error to suggest.

    It uses the tracks with "verb" or "object" in their names if there are both, and otherwise takes
    the first track for the label.
    """
    assignments = []
    mentioned = set()
    for track in tracks:
        meanings = [columns.meaning(word) for word in header_key(track).split("_")]
        parts = [part for part in ("object", "verb") if part in meanings]
        if parts:
            assignments.append(f"{parts[0]}={track}")
            mentioned.update(parts)
    if mentioned == {"verb", "object"}:
        return ",".join(assignments)
    return f"label={tracks[0]}"
