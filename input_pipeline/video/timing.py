"""When a video shows each of its frames. Each finding is kept until the file changes.

Most files say so in their timestamps. The others are decoded once from end to end: AVI with
B-frames, whose timestamps follow the stored order, and streams with gaps or joins.
"""

import dataclasses
import functools
import itertools
import zlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

import av
import numpy as np
from av.video.frame import PictureType
from jaxtyping import Float

from input_pipeline.errors import UserError
from input_pipeline.video import streams
from input_pipeline.video.streams import Stream

# FFmpeg's own threshold: a longer gap in a joinable stream is a join, and not a pause.
_JOIN_SECONDS = 10
_PROBED_PACKETS = 64
_FORMATS_THAT_STORE_SHOWN_TIMES = "mov", "matroska", "mpegts", "flv"
_FORMATS_THAT_SEEK = *_FORMATS_THAT_STORE_SHOWN_TIMES, "avi", "mxf"
# VP8 has packets that are never shown, and MPEG-4 part 2 has ones that only repeat a frame.
_CODECS_WITH_A_FRAME_PER_PACKET = "h264", "hevc", "vp9", "av1"
_PROGRESSIVE_FIELD_ORDERS = 0, 1
_Found = TypeVar("_Found")


@dataclasses.dataclass(frozen=True)
class Clock:
    """A video's start: its first frame's timestamp `zero`, after `delay` seconds in a player.

    If `is_reliable`, frames can be found by their timestamps.
    """

    zero: int
    delay: float
    is_reliable: bool


class Keyframe(NamedTuple):
    """A frame from which decoding can begin.

    Attributes:
        number: Its place among all the frames, from 0.
        position: The offset of a byte at or just before its packet.
        checksum: That of its packet, by which the packet is recognised after a seek.
        timestamp: Its packet's time of decoding, to seek to.
    """

    number: int
    position: int
    checksum: int
    timestamp: int


@dataclasses.dataclass(frozen=True)
class Index:
    """A video's keyframes and `edges`: the second at which each frame begins, then its length."""

    edges: Float[np.ndarray, " frames+1"]
    keyframes: list[Keyframe]


def _per_file(find: Callable[[Stream], _Found]) -> Callable[[Path], _Found]:
    """Makes a function of an open stream into one of a path, cached until the file changes."""

    @functools.lru_cache(maxsize=256)
    def cached(path: Path, _size: int, _modified: int) -> _Found:
        with streams.opened(path) as stream:
            return find(stream)

    def found(path: Path) -> _Found:
        state = path.stat()
        return cached(path, state.st_size, state.st_mtime_ns)

    return found


@_per_file
def clock(stream: Stream) -> Clock | None:
    """Probes the first frames for the video's `Clock`. Returns None if it has no timestamps."""
    packets = list(itertools.islice(stream.packets(), _PROBED_PACKETS))
    frames = stream.decode(itertools.chain(packets, stream.packets()))
    first = next(frames, None)
    if first is None:
        raise UserError(f"{stream.path}: has no frames.")
    zero = first.dts if first.pts is None else first.pts
    if stream.is_bare or zero is None:
        return None
    begins_whole = first.key_frame or packets[0].is_keyframe
    is_reliable = stream.format in _FORMATS_THAT_SEEK and begins_whole and first.pts is not None
    if is_reliable and stream.video.codec_context.has_b_frames:
        is_reliable = stream.format in _FORMATS_THAT_STORE_SHOWN_TIMES
        # A file that was copied out of an AVI, or a bare stream, may have kept the stored order.
        if is_reliable and _increases([packet.pts for packet in packets]):
            shown = itertools.chain([first], itertools.islice(frames, _PROBED_PACKETS))
            is_reliable = _increases([frame.pts for frame in shown])
    if is_reliable and stream.is_joinable:
        is_reliable = _packet_stamps(stream.path) is not None

    has_shown_times = is_reliable or stream.format != "avi"
    container_start = stream.container.start_time
    delay = 0.0
    if has_shown_times and container_start is not None:
        delay = zero * stream.tick - container_start / av.time_base
    return Clock(zero, max(delay, 0), is_reliable)


@_per_file
def frame_seconds(stream: Stream) -> float:
    """Returns the time between two frames at the file's nominal frame rate."""
    return 1 / stream.frame_rate


@_per_file
def usual_frame_seconds(stream: Stream) -> float:
    """Returns `frame_seconds`, or the median step if no two of the first frames are that close.

    A webcam's file may state the rate of its clock, such as 1000 a second, for that of its frames.
    """
    nominal = frame_seconds(stream.path)
    packets = itertools.islice(stream.packets(), _PROBED_PACKETS)
    stamps = np.unique([packet.pts for packet in packets if packet.pts is not None])
    steps = np.diff(stamps) * stream.tick
    if stream.is_bare or not len(steps) or steps.min() < 2 * nominal:
        return nominal
    return float(np.median(steps))


@_per_file
def length(stream: Stream) -> float:
    """Returns the seconds from the first frame to the end, by the packets. Headers may err."""
    found = clock(stream.path)
    usual = frame_seconds(stream.path)
    ends = []
    stored = []
    for packet in stream.packets():
        if not packet.is_discard:
            duration = packet.duration * stream.tick if packet.duration else usual
            ends.append((packet.pts or 0) * stream.tick + duration)
            stored.append(packet.pts if packet.dts is None else packet.dts)
    if found is None or not ends:
        return len(ends) * usual
    if found.is_reliable:
        return max(ends) - found.zero * stream.tick
    # These timestamps may not say which frame is shown when, but they do tell of dropped frames.
    return float(_edges(stream, stored)[-1])


@_per_file
def has_even_frames(stream: Stream) -> bool:
    """Whether the video is as long as its packets would be at the nominal frame rate."""
    count = sum(not packet.is_discard for packet in stream.packets())
    return abs(length(stream.path) / frame_seconds(stream.path) - count) <= 1


@_per_file
def counted_times(stream: Stream) -> Float[np.ndarray, " frames"] | None:
    """Returns each frame's second without decoding, or None if packets may not be frames."""
    found = clock(stream.path)
    if found is None or not found.is_reliable:
        return None
    context = stream.video.codec_context
    codec = context.codec
    if not (codec.canonical_name in _CODECS_WITH_A_FRAME_PER_PACKET or codec.intra_only):
        return None
    # An interlaced frame may be two packets.
    if context.field_order not in _PROGRESSIVE_FIELD_ORDERS:
        return None
    stamps = _packet_stamps(stream.path)
    if stamps is None:
        return None
    return (stamps[stamps >= found.zero] - found.zero) * stream.tick


@_per_file
def index(stream: Stream) -> Index:
    """Decodes the whole video once, to find its frames' times and its keyframes."""
    stream.video.codec_context.options = {"skip_loop_filter": "all", "skip_idct": "all"}
    stamps: list[int | None] = []
    # By the number of their packet, which stands in until the frame's own is known.
    key_packets: dict[int, Keyframe] = {}

    def numbered_packets() -> Iterator[av.Packet]:
        position = 0
        for number, packet in enumerate(stream.packets()):
            stamps.append(packet.pts)
            position = packet.pos or position
            if packet.is_keyframe:
                checksum = zlib.crc32(bytes(packet))
                key_packets[number] = Keyframe(number, position, checksum, packet.dts or 0)
            # The decoder hands `pts` on to the frame, which then tells which packet it came from.
            packet.pts = number
            yield packet

    shown = []
    stored = []
    keyframes = []
    for number, frame in enumerate(stream.decode(numbered_packets())):
        shown.append(None if frame.pts is None else stamps[frame.pts])
        stored.append(frame.dts)
        if frame.pts in key_packets and frame.pict_type == PictureType.I:
            keyframes.append(key_packets[frame.pts]._replace(number=number))
    # As in FFmpeg, whichever kind of timestamp is out of order less often is believed.
    return Index(_edges(stream, min(shown, stored, key=_count_disordered)), keyframes)


@_per_file
def _packet_stamps(stream: Stream) -> Float[np.ndarray, " packets"] | None:
    """Returns sorted timestamps, or None if one is missing or repeated, or at a gap or join."""
    stamps = []
    previous = None
    for packet in stream.packets():
        if packet.pts is None or (stream.is_joinable and packet.is_corrupt):
            return None
        step = 1 if previous is None else ((packet.dts or 0) - previous) * stream.tick
        if stream.is_joinable and not 0 < step <= _JOIN_SECONDS:
            return None
        previous = packet.dts
        if not packet.is_discard:
            stamps.append(packet.pts)
    return np.sort(stamps) if len(set(stamps)) == len(stamps) else None


def _increases(stamps: Sequence[int | None]) -> bool:
    """Whether no timestamp is missing, and each is later than the one before."""
    return None not in stamps and not _count_disordered(stamps)


def _count_disordered(stamps: Sequence[int | None]) -> int:
    """Counts the timestamps that are missing, or no later than the one before."""
    known = [stamp for stamp in stamps if stamp is not None]
    if not known:
        return len(stamps)
    # The frames that the decoder still holds at the end have no `dts`, which is no fault.
    last_known = max(number for number, stamp in enumerate(stamps) if stamp is not None)
    missing = last_known + 1 - len(known)
    return missing + sum(later <= earlier for earlier, later in itertools.pairwise(known))


def _edges(stream: Stream, stamps: Sequence[int | None]) -> Float[np.ndarray, " frames+1"]:
    """Returns `Index.edges`. A frame with no timestamp, or after a join, gets the median step."""
    steps = []
    for earlier, later in itertools.pairwise(stamps):
        if earlier is not None and later and later > earlier:
            steps.append(later - earlier)
    usual = float(np.median(steps)) if steps else 1 / stream.frame_rate / stream.tick
    longest = _JOIN_SECONDS / stream.tick if stream.is_joinable else np.inf
    edges: list[float] = []
    # What is added to a timestamp to give its edge. It is set anew where the timestamps jump.
    shift = None
    # The added None gives the edge at which the last frame ends.
    for stamp in itertools.chain(stamps, [None]):
        edge = edges[-1] + usual if edges else 0.0
        if stamp is not None:
            if shift is None or not 0 <= stamp + shift - edges[-1] <= longest:
                shift = edge - stamp
            edge = stamp + shift
        edges.append(edge)
    return np.array(edges) * stream.tick
