"""The sizes of `quick`, which differ in how much of a clip its video model is shown."""

from typing import NamedTuple


class Size(NamedTuple):
    """What V-JEPA 2 sees.

    Attributes:
        name: The value of `model.video.size` that fixes it.
        tubelets: Its steps in time, each of which is two frames.
        scale: The width of its pictures, as a share of `data.resolution`.
        least_frames: The fewest `data.frames` that it takes. Other sizes repeat frames if need be.
    """

    name: str
    tubelets: int
    scale: float
    least_frames: int = 0


SMALL = Size("small", tubelets=4, scale=0.5)
MEDIUM = Size("medium", tubelets=4, scale=1)
LARGE = Size("large", tubelets=8, scale=1, least_frames=17)
SIZES = SMALL, MEDIUM, LARGE


def named(name: str) -> Size:
    """Returns the size of this name. Where nothing has chosen one, `auto` stands for medium."""
    by_name = {size.name: size for size in SIZES}
    return by_name.get(name, MEDIUM)
