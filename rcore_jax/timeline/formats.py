"""A timeline as a label table, as WebVTT subtitles, and as an ELAN document."""

import dataclasses
import datetime
import html
import mimetypes
import os
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import SubElement

from input_pipeline.labels.reviews import CHECKED_TIER
from input_pipeline.labels.tables import as_text_cell
from input_pipeline.names import pair_name
from rcore_jax.timeline.segments import Segment, Timeline

_EAF_ATTRIBUTES = {
    "AUTHOR": "rcore-jax",
    "FORMAT": "3.0",
    "VERSION": "3.0",
    "xmlns:xsi": "http://www.w3.org/2001/XMLSchema-instance",
    "xsi:noNamespaceSchemaLocation": "http://www.mpi.nl/tools/elan/EAFv3.0.xsd",
}


def relative_path(video: Path, folder: Path) -> str:
    """Returns the video's path relative to `folder`, so that the two can move together."""
    return Path(os.path.relpath(video.parent.resolve() / video.name, folder.resolve())).as_posix()


def clock_time(seconds: float) -> str:
    """Formats seconds as `01:02:03.450`."""
    minutes, milliseconds = divmod(round(1000 * seconds), 60_000)
    return f"{minutes // 60:02d}:{minutes % 60:02d}:{milliseconds / 1000:06.3f}"


def columns(has_objects: bool) -> list[str]:
    """Returns the header of a timeline's table, for pairs or for plain classes."""
    label = ["verb", "object"] if has_objects else ["class"]
    return ["path", "start", "end", *label, "probability", "seen", "time_zero", "checked"]


def label_rows(timeline: Timeline, folder: Path) -> Iterator[dict[str, object]]:
    """Yields a row for each segment, for a table in `folder` that a person will correct.

    A row has the `columns` of both pairs and plain classes. Its times are a player's.
    """
    path = as_text_cell(relative_path(timeline.path, folder))
    for segment in on_player_clock(timeline):
        yield {
            "path": path,
            "start": segment.start,
            "end": segment.end,
            "verb": as_text_cell(segment.verb),
            "object": as_text_cell(segment.object),
            "class": as_text_cell(segment.verb),
            "probability": segment.probability,
            "seen": int(segment.seen),
            "time_zero": "player",
            "checked": 0,
        }


def webvtt(timeline: Timeline) -> str:
    """Returns WebVTT subtitles that name each action and its probability."""
    blocks = ["WEBVTT"]
    for segment in on_player_clock(timeline):
        times = f"{clock_time(segment.start)} --> {clock_time(segment.end)}"
        text = f"{pair_name(segment.verb, segment.object)} ({segment.probability:.0%})"
        blocks.append(f"{times}\n{html.escape(text, quote=False)}")
    return "\n\n".join(blocks) + "\n"


def eaf(timeline: Timeline, folder: Path) -> str:
    """Returns an ELAN document, to be saved in `folder`.

    The tier `object` depends on `verb`, so their boundaries move together. Plain classes have the
    one tier `class`. The tier `checked` is empty, for a person to mark what they have watched.
    """
    now = datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")
    root = ElementTree.Element("ANNOTATION_DOCUMENT", _EAF_ATTRIBUTES, DATE=now)
    _add_header(root, timeline, folder)
    _add_tiers(root, on_player_clock(timeline))
    SubElement(root, "TIER", TIER_ID=CHECKED_TIER, LINGUISTIC_TYPE_REF="action")
    _add_tier_types(root)
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{ElementTree.tostring(root, "unicode")}\n'


def on_player_clock(timeline: Timeline) -> list[Segment]:
    """Returns the segments at the times that a player shows, which may begin with the sound."""
    segments = []
    for segment in timeline.segments:
        start = round(segment.start + timeline.player_offset, 3)
        end = round(segment.end + timeline.player_offset, 3)
        segments.append(dataclasses.replace(segment, start=start, end=end))
    return segments


def _add_header(root: ElementTree.Element, timeline: Timeline, folder: Path) -> None:
    """Adds ELAN's header: where the video is, and the last id that annotations may have taken."""
    header = SubElement(root, "HEADER", MEDIA_FILE="", TIME_UNITS="milliseconds")
    relative = relative_path(timeline.path, folder)
    mime_type, _ = mimetypes.guess_type(timeline.path)
    SubElement(
        header,
        "MEDIA_DESCRIPTOR",
        MEDIA_URL=timeline.path.absolute().as_uri(),
        MIME_TYPE=mime_type if mime_type and mime_type.startswith("video/") else "video/*",
        RELATIVE_MEDIA_URL=relative if relative.startswith("../") else f"./{relative}",
    )
    last_id = 2 * len(timeline.segments)
    SubElement(header, "PROPERTY", NAME="lastUsedAnnotationId").text = str(last_id)


def _add_tiers(root: ElementTree.Element, segments: list[Segment]) -> None:
    """Adds ELAN's time slots, a tier of verbs between them, and a tier of objects under those."""
    time_order = SubElement(root, "TIME_ORDER")
    has_objects = all(segment.object for segment in segments)
    verb_tier = "verb" if has_objects else "class"
    verbs = SubElement(root, "TIER", TIER_ID=verb_tier, LINGUISTIC_TYPE_REF="action")
    for number, segment in enumerate(segments, 1):
        slots = {
            "TIME_SLOT_REF1": _add_time_slot(time_order, segment.start),
            "TIME_SLOT_REF2": _add_time_slot(time_order, segment.end),
        }
        _add_annotation(verbs, "ALIGNABLE_ANNOTATION", number, segment.verb, slots)
    if not has_objects:
        return
    objects = SubElement(
        root, "TIER", TIER_ID="object", LINGUISTIC_TYPE_REF="part", PARENT_REF=verb_tier
    )
    for number, segment in enumerate(segments, 1):
        parent = {"ANNOTATION_REF": f"a{number}"}
        _add_annotation(objects, "REF_ANNOTATION", len(segments) + number, segment.object, parent)


def _add_tier_types(root: ElementTree.Element) -> None:
    """Declares to ELAN that an `action` has times, and that a `part` belongs to one action."""
    one_to_one = "Symbolic_Association"
    SubElement(root, "LINGUISTIC_TYPE", LINGUISTIC_TYPE_ID="action", TIME_ALIGNABLE="true")
    SubElement(
        root,
        "LINGUISTIC_TYPE",
        LINGUISTIC_TYPE_ID="part",
        TIME_ALIGNABLE="false",
        CONSTRAINTS=one_to_one,
    )
    SubElement(root, "CONSTRAINT", STEREOTYPE=one_to_one, DESCRIPTION="One for each parent")


def _add_time_slot(time_order: ElementTree.Element, seconds: float) -> str:
    """Adds a point in time, and returns the id by which annotations refer to it."""
    slot = f"ts{len(time_order) + 1}"
    SubElement(time_order, "TIME_SLOT", TIME_SLOT_ID=slot, TIME_VALUE=str(round(1000 * seconds)))
    return slot


def _add_annotation(
    tier: ElementTree.Element, kind: str, number: int, text: str, references: dict[str, str]
) -> None:
    """Adds `text` to a tier. `references` tie it to its time slots, or to its parent annotation."""
    wrapper = SubElement(tier, "ANNOTATION")
    annotation = SubElement(wrapper, kind, references, ANNOTATION_ID=f"a{number}")
    SubElement(annotation, "ANNOTATION_VALUE").text = text
