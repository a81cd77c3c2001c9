"""From a video to the clip that the model takes."""

import contextlib
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from .pixels import from_first_to_last, resize
from .registry import Spec


class VideoReader:
    """Chooses, resizes and crops a video's frames as the export's `preprocessing` says."""

    preprocessing: Spec

    def preprocess(self, video: Tensor, pixel_aspect: float = 1.0) -> Tensor:
        """From all of a video's RGB frames, uint8 [frames, H, W, 3], to one clip [T, R, R, 3]."""
        frames = video[self._frame_indices(len(video))]
        side = self.preprocessing["resolution"]
        height, width = self._resized_shape(frames.shape[1], frames.shape[2] * pixel_aspect)
        frames = torch.stack([resize(resize(frame, 1, width), 0, height) for frame in frames])
        top = round((height - side) / 2)
        left = round((width - side) / 2)
        return frames[:, top : top + side, left : left + side]

    def read_video(self, path: str | Path) -> Tensor:
        """From a video file to one clip [T, R, R, 3], turned and mirrored as a player shows it."""
        count = sum(1 for _ in _decoded(path))
        if not count:
            raise ValueError(f"{path} has no frames.")
        wanted = self._frame_indices(count)
        images, aspects = {}, {}
        for index, (frame, aspect) in enumerate(_decoded(path)):
            if index in wanted:
                images[index], aspects[index] = _upright(frame, aspect)
        chosen = torch.stack([images[index] for index in wanted])
        return self.preprocess(chosen, aspects[wanted[0]])

    def _resized_shape(self, height: int, width: float) -> tuple[int, int]:
        """Returns the height and width that a picture of this shape gets before it is cropped."""
        if self._is_whole:
            return self.preprocessing["resolution"], self.preprocessing["resolution"]
        short_side = self.preprocessing["short_side"]
        if height > width:
            return int(short_side * height / width), short_side
        if width > height:
            return short_side, int(short_side * width / height)
        return short_side, short_side

    @property
    def _is_whole(self) -> bool:
        """Whether frames are squashed to a square, not cropped, and include the first and last."""
        return self.preprocessing["framing"] == "whole"

    def _frame_indices(self, count: int) -> list[int]:
        """Chooses the clip's frames among `count`: the middle of each equal part, or end to end."""
        frames = self.preprocessing["frames"]
        if self._is_whole and frames > 1:
            return from_first_to_last(count, frames)
        cuts = [int(i * (count / frames)) for i in range(frames)] + [count]
        return [min((cuts[i] + cuts[i + 1]) // 2, count - 1) for i in range(frames)]


def _decoded(path: str | Path) -> Iterator[tuple[Any, float]]:
    """Yields each frame and its pixels' aspect ratio, passing over any cover picture."""
    import av

    with av.open(str(path)) as file:
        cover = av.stream.Disposition.attached_pic
        videos = [stream for stream in file.streams.video if not stream.disposition & cover]
        if not videos:
            raise ValueError(f"{path} has no video.")
        best = file.streams.best("video")
        stream = next((video for video in videos if best and video.index == best.index), videos[0])
        stream.codec_context.thread_count = 1
        for packet in file.demux(stream):
            # A stream that begins between keyframes, or lost a packet, has some that give nothing.
            with contextlib.suppress(av.FFmpegError):
                for frame in packet.decode():
                    yield frame, float(stream.sample_aspect_ratio or 1)


def _upright(frame: Any, aspect: float) -> tuple[Tensor, float]:
    """Returns a PyAV frame's RGB [H, W, 3] as a player turns it, and its pixels' aspect ratio."""
    image = torch.from_numpy(frame.to_ndarray(format="rgb24"))
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return image, aspect
    # It shows the pixel (x, y) at (a·x + c·y, b·x + d·y).
    a, b, _, c, d = struct.unpack_from("5i", bytes(matrix))
    rightwards, downwards = a, d
    if abs(b) > abs(a):
        image = image.transpose(0, 1)
        aspect = 1 / aspect
        rightwards, downwards = c, b
    if downwards < 0:
        image = image.flip(0)
    if rightwards < 0:
        image = image.flip(1)
    return image, aspect
