"""Videos whose frames show their own index, as twelve black or white bars."""

from fractions import Fraction

import av
import numpy as np

BITS = 12


def picture(index, height=48, width=96):
    bars = (index >> np.arange(width) * BITS // width & 1).astype(np.uint8) * 255
    return np.broadcast_to(bars[:, None], (height, width, 3)).copy()


def indices(frames):
    _, height, width, _ = frames.shape
    centres = ((np.arange(BITS) + 0.5) * width / BITS).astype(int)
    return ((frames[:, height // 2, centres, 1] > 127) @ (1 << np.arange(BITS))).tolist()


def write(path, count, codec="libx264", rate=12, pix_fmt="yuv420p", size=(48, 96), options=None):
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, rate=Fraction(rate), options=options)
        (stream.height, stream.width), stream.pix_fmt = size, pix_fmt
        for index in range(count):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture(index, *size))))
        container.mux(stream.encode())
    return path
