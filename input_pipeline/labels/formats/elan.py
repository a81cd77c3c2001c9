"""ELAN's documents (EAF 2.7 to 3.0), alone or in a folder.

A document is XML. Its annotations lie on tiers. Each either has two time slots of its own, or
refers to a parent annotation on another tier and shares that one's times.
"""

import bisect
import math
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from input_pipeline.errors import UserError
from input_pipeline.labels import contents
from input_pipeline.labels.formats import Format, KnownBy, LabelFile
from input_pipeline.labels.tracks import Annotation
from input_pipeline.video import sources

# Maps an annotation to the annotation that it is part of.
_Parents = dict[Element, Element]


class _Span(NamedTuple):
    """An annotation's times in milliseconds, which are NaN if it has not been aligned."""

    start: float
    end: float


def recognises(file: LabelFile) -> bool:
    return bool(documents(file.path))


def read(file: LabelFile) -> list[Annotation]:
    """Returns the annotations of a document, or of all the documents in a folder."""
    annotations = []
    for document in documents(file.path):
        annotations += read_document(document, file.videos)
    return annotations


def documents(path: Path) -> list[Path]:
    """Returns the visible .eaf files in a folder, or the path itself if it is one."""
    paths = sorted(path.iterdir()) if path.is_dir() else [path]
    return [p for p in paths if p.suffix.lower() == ".eaf" and not p.name.startswith(".")]


def read_document(path: Path, videos: Path) -> list[Annotation]:
    """Returns the annotations on all tiers of one document, whose video is under `videos`."""
    contents.check_size(path)
    try:
        root = ElementTree.parse(path).getroot()
        return list(_annotations(path, root, videos))
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise UserError(f"{path} is not a whole ELAN document ({error!r}).") from None


def _annotations(path: Path, root: Element, videos: Path) -> Iterator[Annotation]:
    """Yields each annotation of a parsed document, with its times in seconds of the video.

    Its links are itself, its ancestors and its tier's participant. They later decide which object
    belongs to which verb.
    """
    video, origin_ms = _linked_video(path, root, videos)
    parents = _parents_by_reference(root)
    spans = _spans(root, parents)
    parents = _parents_by_time(root, spans) | parents
    for tier in root.iter("TIER"):
        track = tier.attrib["TIER_ID"]
        participant = tier.get("PARTICIPANT")
        for element in tier.iterfind("ANNOTATION/*"):
            span = spans[element]
            text = element.findtext("ANNOTATION_VALUE", "").strip()
            if math.isnan(span.start) or math.isnan(span.end):
                place = f"{path.name}, {track} {text!r}"
            else:
                place = f"{path.name}, {track} at {span.start / 1000:.3f} s"
            links: list[Element | str] = list(_with_ancestors(element, parents))
            if participant:
                links.append(participant)
            start = (span.start + origin_ms) / 1000
            end = (span.end + origin_ms) / 1000
            yield Annotation(video, start, end, track, text, place, tuple(links))


def _linked_video(path: Path, root: Element, videos: Path) -> tuple[str, int]:
    """Returns the address of the document's first video, and how many ms into it time 0 lies.

    A document that links no video is taken to be about the video that has its name.
    """
    for medium in root.iter("MEDIA_DESCRIPTOR"):
        has_video_type = medium.get("MIME_TYPE", "").startswith("video")
        suffix = Path(medium.get("MEDIA_URL", "")).suffix.lower()
        if not (has_video_type or suffix in sources.VIDEO_SUFFIXES):
            continue
        origin_ms = int(medium.get("TIME_ORIGIN", 0))
        relative = medium.get("RELATIVE_MEDIA_URL")
        if relative and (videos / relative).exists():
            return relative, origin_ms
        return medium.attrib["MEDIA_URL"], origin_ms
    return sources.video_named_like(videos / path.name), 0


def _parents_by_reference(root: Element) -> _Parents:
    """Maps each annotation that names another as its parent to that one."""
    by_id = {each.get("ANNOTATION_ID"): each for each in root.iterfind("TIER/ANNOTATION/*")}
    parents = {}
    for element in by_id.values():
        parent_id = element.get("ANNOTATION_REF")
        if parent_id:
            parents[element] = by_id[parent_id]
    return parents


def _parents_by_time(root: Element, spans: dict[Element, _Span]) -> _Parents:
    """Maps each annotation on a dependent tier to the one around it on the parent tier.

    An annotation that has times of its own does not name its parent, so that is found by time.
    """
    by_tier = {}
    for tier in root.iter("TIER"):
        by_tier[tier.get("TIER_ID")] = sorted(tier.iterfind("ANNOTATION/*"), key=spans.__getitem__)

    parents = {}
    for tier in root.iter("TIER"):
        candidates = by_tier.get(tier.get("PARENT_REF"), [])
        starts = [spans[candidate].start for candidate in candidates]
        for element in by_tier[tier.get("TIER_ID")]:
            started = bisect.bisect_right(starts, spans[element].start)
            if started and spans[element].end <= spans[candidates[started - 1]].end:
                parents[element] = candidates[started - 1]
    return parents


def _with_ancestors(annotation: Element, parents: _Parents) -> list[Element]:
    """Returns the annotation, its parent, that one's parent, and so on. It stops at a cycle."""
    chain = [annotation]
    parent = parents.get(annotation)
    while parent is not None and parent not in chain:
        chain.append(parent)
        parent = parents.get(parent)
    return chain


def _spans(root: Element, parents: _Parents) -> dict[Element, _Span]:
    """Returns each annotation's times. One that refers to a parent has its top ancestor's."""
    slots = {}
    for slot in root.iter("TIME_SLOT"):
        slots[slot.get("TIME_SLOT_ID")] = float(slot.get("TIME_VALUE", "nan"))
    spans = {}
    for element in root.iterfind("TIER/ANNOTATION/*"):
        top = _with_ancestors(element, parents)[-1].attrib
        spans[element] = _Span(slots[top["TIME_SLOT_REF1"]], slots[top["TIME_SLOT_REF2"]])
    return spans


FORMAT = Format("ELAN's documents (.eaf)", KnownBy.SUFFIX, recognises, read)
