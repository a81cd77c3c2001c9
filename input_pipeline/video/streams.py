"""A file's video stream: its packets, and the frames that a player would get out of them."""

import contextlib
import dataclasses
import functools
import logging
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, cast

import av
from av.container import InputContainer
from av.format import Flags
from av.stream import Disposition

from input_pipeline.errors import UserError
from input_pipeline.video import matroska

MAX_PIXELS = 8192 * 8192
MAX_ASPECT = 32
_TRANSPORT_PACKET_BYTES = 188, 192, 204
_OPEN_OPTIONS: dict[str, Any] = {"container_options": {"protocol_whitelist": "file"}}
# Older PyAV fails on tags that are not UTF-8 unless it is told not to. PyAV 19 never does.
if int(av.__version__.partition(".")[0]) < 19:
    _OPEN_OPTIONS["metadata_errors"] = "ignore"

log = logging.getLogger(__name__)


def check_size(path: Path, width: int, height: int) -> None:
    """Refuses frames that would fill the memory, as they are or resized by their short side.

    A size of 0 passes, since some streams do not know theirs before a frame is decoded.
    """
    short_side, long_side = sorted((width, height))
    is_too_narrow = short_side > 0 and long_side > MAX_ASPECT * short_side
    if width * height > MAX_PIXELS or is_too_narrow:
        raise UserError(
            f"{path}: frames of {width} × {height} are past the limits: {MAX_PIXELS:,} pixels, "
            f"and sides of {MAX_ASPECT} to 1."
        )


@functools.lru_cache(maxsize=4096)
def warn_once(path: Path, message: str) -> None:
    """Logs a warning once, though a file is opened several times for each of its segments."""
    log.warning("%s: %s", path, message)


@dataclasses.dataclass(frozen=True)
class Stream:
    """An open file, and the one of its video streams that is read."""

    path: Path
    container: InputContainer
    video: av.VideoStream

    @property
    def tick(self) -> float:
        """The seconds in one unit of the stream's timestamps."""
        return float(self.video.time_base or 1)

    @property
    def frame_rate(self) -> float:
        """FFmpeg's guess at the frames per second, or its default of 25."""
        return float(self.video.guessed_rate or 25)

    @property
    def pixel_aspect(self) -> float:
        """A stored pixel's width over its height."""
        return float(self.video.sample_aspect_ratio or 1)

    @property
    def format(self) -> str:
        """FFmpeg's name for the container, such as `mov` for an MP4 file."""
        return self.container.format.name.partition(",")[0]

    @property
    def is_bare(self) -> bool:
        """Whether the file is a codec's own bytes with no container, such as a `.h264` file."""
        return self._has(Flags.no_timestamps)

    @property
    def is_joinable(self) -> bool:
        """Whether the format is made to be cut and joined, as MPEG-TS is, so times may restart."""
        return self.is_bare or self._has(Flags.ts_discont)

    def packets(self) -> Iterator[av.Packet]:
        """Yields the video's packets that hold data, from the current position on."""
        return (packet for packet in self.container.demux(self.video) if packet.size)

    def decode(self, packets: Iterable[av.Packet]) -> Iterator[av.VideoFrame]:
        """Yields frames in display order. Damage is an error, except in a joinable stream."""
        has_begun = False
        for packet in packets:
            has_begun = has_begun or packet.is_keyframe
            if packet.is_corrupt:
                self._note_damage()
            try:
                frames = self.video.decode(packet)
            except av.FFmpegError:
                # What comes before the first keyframe refers to frames that were cut off.
                if has_begun:
                    self._note_damage()
                continue
            yield from map(self._checked, frames)
        yield from map(self._checked, self.video.decode(None))

    def _has(self, flag: Flags) -> bool:
        return bool(self.container.format.flags & cast(int, flag.value))

    def _checked(self, frame: av.VideoFrame) -> av.VideoFrame:
        check_size(self.path, frame.width, frame.height)
        return frame

    def _note_damage(self) -> None:
        if not self.is_joinable:
            raise UserError(f"{self.path}: cannot be decoded, since it is damaged or cut short.")
        warn_once(self.path, "has a lost packet or a join. It is read as a player would show it.")


@contextlib.contextmanager
def opened(path: Path) -> Iterator[Stream]:
    """Opens a video stream for one pass. Only local files are opened, even if it names others."""
    try:
        with av.open(str(path.absolute()), **_OPEN_OPTIONS) as container:
            stream = Stream(path, container, _video_of(path, container))
            codec = stream.video.codec_context
            check_size(path, codec.width, codec.height)
            # Clips are decoded side by side, and a decoder's own threads can hang on an early stop.
            codec.thread_count = 1
            has_whole_packets = any(container.size % size == 0 for size in _TRANSPORT_PACKET_BYTES)
            if stream.format == "mpegts" and not has_whole_packets:
                warn_once(path, "is cut short in the middle of a packet. What remains is read.")
            if stream.format == "matroska":
                _refuse_cut_matroska(path)
            yield stream
    except av.FFmpegError as error:
        raise UserError(f"{path}: cannot be decoded ({error.strerror}).") from None


def _refuse_cut_matroska(path: Path) -> None:
    """Refuses a file with fewer bytes than it states, which FFmpeg would read as a shorter one."""
    size = path.stat().st_size
    stated = matroska.stated_size(path)
    if stated and size < stated:
        raise UserError(
            f"{path}: cannot be decoded, since it is damaged or cut short: it has {size:,} of its "
            f"{stated:,} bytes. Copy it again."
        )


def _video_of(path: Path, container: InputContainer) -> av.VideoStream:
    """Returns the file's best video stream that can be decoded and is not a cover picture."""
    videos = [
        stream
        for stream in (container.streams.best("video"), *container.streams.video)
        if isinstance(stream, av.VideoStream) and stream.codec_context is not None
    ]
    for stream in videos:
        if not stream.disposition & Disposition.attached_pic:
            return stream
    reason = ", only a cover picture" if videos else " stream that can be decoded"
    raise UserError(f"{path}: has no video{reason}.")
