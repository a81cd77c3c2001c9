"""The frames of a video file, or of a segment of it, in order."""

import bisect
import contextlib
import dataclasses
import itertools
import math
import zlib
from collections.abc import Iterator
from pathlib import Path

import av
import numpy as np
from av.video.frame import PictureType

from input_pipeline.clips import Source
from input_pipeline.errors import UserError
from input_pipeline.video import streams, timing
from input_pipeline.video.streams import Stream

MAX_OVERRUN_SECONDS = 3.0
MAX_MISSING_FRAMES = 12
# Sound often leads by a frame or two, which nobody's labels are exact enough to show.
_NOTABLE_DELAY_SECONDS = 0.1
_TIME_TOLERANCE = 1e-6
_FLOAT32_EPSILON = 2**-23


def check_frames(path: Path, wanted: range, present: int) -> None:
    """Refuses a segment in frame numbers of which more than a few frames are not `present`."""
    if not present or len(wanted) - present > MAX_MISSING_FRAMES:
        raise UserError(
            f"{path}: has {present} of the frames {wanted[0]} to {wanted[-1]}. "
            "Is it cut short, or at another frame rate than its labels?"
        )


@dataclasses.dataclass(frozen=True)
class Decoder:
    """Decodes a whole video. Its subclasses decode a segment."""

    stream: Stream

    def count_packets(self) -> int:
        """Counts packets: a cheap frame count that is nearly always right, unlike the header's."""
        return sum(not packet.is_discard for packet in self.stream.packets())

    def frames(self) -> Iterator[av.VideoFrame]:
        """Yields the frames in the order in which they are shown."""
        return self.stream.decode(self.stream.packets())

    def _from_the_beginning(self) -> Iterator[av.VideoFrame]:
        """Reopens the file to decode all of it, as not every format can seek to its first frame."""
        with streams.opened(self.stream.path) as stream:
            yield from Decoder(stream).frames()


@dataclasses.dataclass(frozen=True)
class _ByTimestamps(Decoder):
    """Decodes the frames that begin in a span of seconds from `zero`, found by their timestamps."""

    zero: int
    start: float
    end: float
    tolerance: float = _TIME_TOLERANCE

    def count_packets(self) -> int:
        if self.start > 0:
            self._seek(self.start)
        count = 0
        for packet in self.stream.packets():
            if packet.dts is not None and self._seconds(packet.dts) >= self.end:
                break
            is_inside = packet.pts is None or self.start <= self._seconds(packet.pts) < self.end
            if is_inside and not packet.is_discard:
                count += 1
        return count

    def frames(self) -> Iterator[av.VideoFrame]:
        previous = None
        for frame in self._decode_from_start():
            if self._seconds(frame.pts) >= self.end:
                break
            if self._seconds(frame.pts) >= self.start:
                yield frame
            previous = frame
        else:
            # The video ended before the segment did.
            length = self._seconds(previous.pts) + self._duration(previous) if previous else 0
            refuse_overrun(self.stream.path, self.start, self.end, length - self.tolerance)
        # A segment that falls between two frames shows the earlier one.
        if previous is not None and self._seconds(previous.pts) < self.start:
            yield previous

    def _seconds(self, stamp: int | None) -> float:
        """Converts a timestamp to seconds, made late by the tolerance for rounded edges."""
        if stamp is None:
            raise _no_timestamps(self.stream.path)
        return (stamp - self.zero) * self.stream.tick + self.tolerance

    def _duration(self, frame: av.VideoFrame) -> float:
        """Returns the seconds for which a frame is shown, or the usual time if it does not say."""
        if frame.duration:
            return frame.duration * self.stream.tick
        return 1 / self.stream.frame_rate

    def _seek(self, seconds: float) -> None:
        ticks = self.zero + math.floor(seconds / self.stream.tick)
        self.stream.container.seek(ticks, stream=self.stream.video)

    def _decode_from_start(self) -> Iterator[av.VideoFrame]:
        """Decodes from before `start`. Open GOPs and unindexed files need a longer seek back."""
        lead = 0.0
        while lead < self.start:
            self._seek(self.start - lead)
            packets = itertools.dropwhile(lambda p: not p.is_keyframe, self.stream.packets())
            frames = self.stream.decode(packets)
            first = next(frames, None)
            if first and self._seconds(first.pts) <= self.start + 2 * self.tolerance:
                return itertools.chain([first], frames)
            lead = 2 * lead + 1
        return self._from_the_beginning() if lead else super().frames()


@dataclasses.dataclass(frozen=True)
class _ByCounting(Decoder):
    """Decodes frames by their number in a full decode, counting on from the keyframe before."""

    numbers: range
    keyframes: list[timing.Keyframe]

    def count_packets(self) -> int:
        return len(self.numbers)

    def frames(self) -> Iterator[av.VideoFrame]:
        start, stop = self.numbers.start, self.numbers.stop
        passed = bisect.bisect_right(self.keyframes, start, key=lambda keyframe: keyframe.number)
        if passed > 1:
            keyframe = self.keyframes[passed - 1]
            packets = self._packets_from(keyframe)
            if packets is not None:
                # An open GOP stores frames after its keyframe that are shown before it.
                frames = itertools.dropwhile(
                    lambda frame: frame.pict_type != PictureType.I, self.stream.decode(packets)
                )
                return itertools.islice(frames, start - keyframe.number, stop - keyframe.number)
        return itertools.islice(self._from_the_beginning(), start, stop)

    def _packets_from(self, keyframe: timing.Keyframe) -> Iterator[av.Packet] | None:
        """Returns the packets from this keyframe on, or None if seeking does not find it."""
        container = self.stream.container
        try:
            if self.stream.is_joinable:
                container.seek(keyframe.position, unsupported_byte_offset=True)
            else:
                container.seek(keyframe.timestamp, stream=self.stream.video)
        except av.FFmpegError:
            return None
        packets = self.stream.packets()
        for packet in packets:
            if packet.is_keyframe and (packet.pos is None or packet.pos >= keyframe.position):
                if zlib.crc32(bytes(packet)) == keyframe.checksum:
                    is_in_place = packet.pos in (None, keyframe.position)
                    return itertools.chain([packet], packets) if is_in_place else None
                if (packet.pos or 0) > keyframe.position:
                    break
        return None


@contextlib.contextmanager
def opened(source: Source) -> Iterator[Decoder]:
    """Opens a decoder for the source. It serves one pass, of `count_packets` or of `frames`."""
    with streams.opened(source.path) as stream:
        if source.frames:
            yield _by_numbers(stream, source.frames)
        elif source.start is not None or source.end is not None:
            yield _by_times(stream, source)
        else:
            yield Decoder(stream)


def _by_numbers(stream: Stream, numbers: range) -> Decoder:
    """Returns a decoder for the frames with these numbers, by their timestamps where it can."""
    times = timing.counted_times(stream.path)
    clock = timing.clock(stream.path)
    if times is None or clock is None:
        index = timing.index(stream.path)
        present = range(len(index.edges) - 1)[numbers.start : numbers.stop]
        check_frames(stream.path, numbers, len(present))
        return _ByCounting(stream, present, index.keyframes)
    check_frames(stream.path, numbers, len(times[numbers.start : numbers.stop]))
    end = float(times[numbers.stop]) if numbers.stop < len(times) else math.inf
    return _ByTimestamps(stream, clock.zero, float(times[numbers.start]), end)


def _by_times(stream: Stream, source: Source) -> Decoder:
    """Returns a decoder for a segment in seconds. With unreliable timestamps, it counts frames."""
    path = stream.path
    start, end = source.span
    clock = timing.clock(path)
    if clock is None:
        raise _no_timestamps(path)
    if source.time_zero == "player":
        if end <= clock.delay:
            raise UserError(
                f"{path}: shows its first frame at {clock.delay:.2f} s, but the segment ends at "
                f"{end:g} s."
            )
        start = max(start - clock.delay, 0)
        end -= clock.delay
    elif source.time_zero is None and clock.delay >= _NOTABLE_DELAY_SECONDS:
        streams.warn_once(
            path,
            f"a player shows its first frame at {clock.delay:.2f} s, but times here count from "
            "that frame. If yours were read off a player, set time_zero to player "
            "(--config.data.time_zero, or --time_zero); if not, set it to first_frame.",
        )
    # An edge that was rounded to milliseconds, or to float32, may lie just after its frame.
    latest_edge = end if end < math.inf else start
    rounding = 0.001 + latest_edge * _FLOAT32_EPSILON
    # It stays under half a frame and half the segment, so that it never takes in another frame.
    tolerance = min(rounding, 0.45 * timing.frame_seconds(path), (end - start) / 2)
    if clock.is_reliable:
        return _ByTimestamps(stream, clock.zero, start, end, tolerance)
    index = timing.index(path)
    refuse_overrun(path, start, end, float(index.edges[-1]))
    first, stop = np.searchsorted(index.edges[:-1] + tolerance, [start, end]).tolist()
    # A segment that falls between two frames shows the earlier one.
    return _ByCounting(stream, range(min(first, stop - 1), stop), index.keyframes)


def refuse_overrun(path: Path, start: float, end: float, length: float) -> None:
    """Refuses a segment that starts after a video of this length, or ends well after it."""
    if start >= length - _TIME_TOLERANCE:
        raise UserError(f"{path}: is {length:.2f} s long, but the segment starts at {start:g} s.")
    allowed = max(MAX_OVERRUN_SECONDS, (end - start) / 10)
    if end > length + allowed:
        raise UserError(f"{path}: is {length:.2f} s long, but the segment ends at {end:g} s.")


def _no_timestamps(path: Path) -> UserError:
    return UserError(
        f"{path}: has no timestamps, so it takes no start or end. Give first_frame and last_frame, "
        "or convert it to MP4 at its true frame rate."
    )
