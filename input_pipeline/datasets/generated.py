"""A small rendered dataset that tempts a model to guess the verb from the object.

The six verbs are three pairs of opposites. Each object is trained with one verb of each pair, very
unevenly, and its three unseen pairs are the opposites: it has been seen to grow, but never to
shrink. So a single frame is enough to get all of train right, and every unseen clip wrong.

`data.subset` renders the controlled sets of the paper's Figure 2 instead, on plain backgrounds.
"""

import itertools
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from jaxtyping import Float, UInt8

from input_pipeline.datasets import custom, diagonal, register_dataset, rendering
from input_pipeline.datasets.rendering import Rendered, Shape
from input_pipeline.labels import Labels
from input_pipeline.settings import DataSettings

_VERSION = 1
_SIDE = 64
_STRIPE_WIDTH = 8
_STRIPE_BRIGHTNESS = 28

# The change in x, y and radius over a clip, in frame sides.
_VERBS = {
    "move left": (-0.36, 0.0, 0.0),
    "move right": (0.36, 0.0, 0.0),
    "move up": (0.0, -0.36, 0.0),
    "move down": (0.0, 0.36, 0.0),
    "grow": (0.0, 0.0, 0.17),
    "shrink": (0.0, 0.0, -0.17),
    "move up and left": (-0.25, -0.25, 0.0),
    "move down and right": (0.25, 0.25, 0.0),
    "move up and right": (0.25, -0.25, 0.0),
    "move down and left": (-0.25, 0.25, 0.0),
}
_OBJECTS = {
    "red ball": Shape((250, 140, 140), 32),
    "green box": Shape((140, 250, 140), 4),
    "blue cone": Shape((140, 140, 250), 3),
    "yellow star": Shape((230, 230, 110), 10, 0.55),
    "pink nut": Shape((230, 110, 230), 6),
    "cyan gear": Shape((110, 230, 230), 16, 0.7),
    "orange kite": Shape((250, 170, 70), 4, 0.6),
    "white tile": Shape((240, 240, 240), 5),
    "purple spark": Shape((160, 70, 235), 8, 0.5),
    "teal flower": Shape((50, 170, 160), 12, 0.7),
}
_DEMO_NAMES = 6
_TRAIN_CLIPS_BY_RANK = 80, 30, 15
_CLIPS_PER_PAIR = {"val": 5, "test": 10}
_BALANCED_CLIPS_PER_PAIR = {"train": 8, "val": 2, "test": 3}


@register_dataset("generated", fields=["subset"])
def read(settings: DataSettings) -> Labels:
    """Returns the dataset's labels, rendering its clips once, unless `data.labels` is set."""
    if settings.labels is not None:
        return custom.read(settings)
    name = f"generated-{settings.subset}" if settings.subset else "generated"
    folder = Path(settings.cache).expanduser() / f"{name}-v{_VERSION}"
    return rendering.rendered_once(folder, settings.subset or "demo's", _clips(settings.subset))


def render(
    verb: str, object_: str, rng: np.random.Generator, stripes: bool = True
) -> UInt8[np.ndarray, "T H W 3"]:
    """Draws a shape that moves or changes size. `stripes` in the background hint at the verb."""
    tint = _OBJECTS[object_].random_tint(rng)
    outline = _OBJECTS[object_].random_outline(rng)
    halfway = rng.uniform((0.42, 0.42, 0.16), (0.58, 0.58, 0.22))
    change = np.multiply(_VERBS[verb], rng.uniform(0.8, 1.2))
    background = rendering.background(_SIDE, 3, rng)
    if stripes:
        background += _STRIPE_BRIGHTNESS * _stripes(verb)[..., None]
    frames = []
    for x, y, radius in halfway + rendering.TIMES * change:
        cover = rendering.coverage((x, y) + radius * outline, _SIDE)
        frames.append(background + cover * (tint - background))
    return np.rint(frames).astype(np.uint8)


def _stripes(verb: str) -> Float[np.ndarray, "H W"]:
    """Returns stripes along the axis of motion, which give away the axis but not the direction."""
    dx, dy, _ = _VERBS[verb]
    rows, columns = np.indices((_SIDE, _SIDE)) // _STRIPE_WIDTH % 2
    stripes = np.zeros_like(rows)
    if dx:
        stripes += rows
    if dy:
        stripes += columns
    return stripes


def _plan(subset: str | None) -> Iterator[tuple[str, str, str]]:
    """Yields the verb, the object and the split of each clip of a subset, or else of the demo."""
    names = {None: _DEMO_NAMES, "diagonal": diagonal.NAMES, "balanced": len(_VERBS)}[subset]
    verbs = list(_VERBS)[:names]
    objects = list(_OBJECTS)[:names]
    for (i, verb), (j, object_) in itertools.product(enumerate(verbs), enumerate(objects)):
        for split, count in _clip_counts(subset, i, j).items():
            yield from [(verb, object_, split)] * count


def _clip_counts(subset: str | None, i: int, j: int) -> dict[str, int]:
    """Returns the clips in each split of the pair of verb number `i` and object number `j`."""
    if subset == "balanced":
        return _BALANCED_CLIPS_PER_PAIR
    if subset == "diagonal":
        return diagonal.clip_counts(is_seen=i == j)
    # Object j's favourite is verb j. The next two pairs of opposites follow, in turn.
    rank = (i // 2 - j // 2) % 3
    is_trained = i % 2 == (j + rank) % 2
    train_clips = _TRAIN_CLIPS_BY_RANK[rank] if is_trained else 0
    return {"train": train_clips} | _CLIPS_PER_PAIR


def _clips(subset: str | None) -> Iterator[Rendered]:
    for number, (verb, object_, split) in enumerate(_plan(subset)):
        rng = np.random.default_rng(number)
        yield Rendered(verb, object_, split, render(verb, object_, rng, stripes=subset is None))
