"""The benchmark's clips: an object, a mat and two distractors, before a shaking camera.

Everything but the object's own change is drawn alike for every verb, so nothing else gives the verb
away. The exception is the mat, whose place is all that a static verb means. Lengths are in frame
sides.
"""

import dataclasses

import cv2
import numpy as np
from jaxtyping import Float, UInt8

from input_pipeline.datasets import rendering
from input_pipeline.datasets.rendering import Shape

_SIDE = 48
_SPRITE_SIDE = 32
_SHAKE = 0.008
_DISTRACTORS = 2
_DISTRACTOR_RADIUS = 0.06
_DISTRACTOR_DRIFT = 0.1
_MAT_RADIUS = 0.31
_MAT_DISTANCE = 0.52
_MAT = Shape((110, 110, 110), 32)

Sprite = Float[np.ndarray, "S S 4"]


@dataclasses.dataclass(frozen=True)
class Action:
    """A verb: how far the object travels and its halves part. `on_mat` is random if None."""

    travel: tuple[float, float] = (0.0, 0.0)
    parting: float = 0.0
    on_mat: bool | None = None


VERBS = {
    "move left": Action(travel=(-0.36, 0.0)),
    "move right": Action(travel=(0.36, 0.0)),
    "move up": Action(travel=(0.0, -0.36)),
    "move down": Action(travel=(0.0, 0.36)),
    "open": Action(parting=0.3),
    "close": Action(parting=-0.3),
    "inside": Action(on_mat=True),
    "next to": Action(on_mat=False),
}
_RED, _GREEN, _BLUE, _YELLOW = (240, 90, 90), (90, 240, 90), (90, 90, 240), (230, 230, 70)
# Each colour has two objects, which differ only in shape or only in texture.
OBJECTS = {
    "red ball": Shape(_RED, 32),
    "red star": Shape(_RED, 10, inner_radius=0.5),
    "green nut": Shape(_GREEN, 6),
    "green cone": Shape(_GREEN, 3),
    "blue box": Shape(_BLUE, 4),
    "blue striped box": Shape(_BLUE, 4, striped=True),
    "yellow ball": Shape(_YELLOW, 32),
    "yellow striped ball": Shape(_YELLOW, 32, striped=True),
}


def render(verb: str, object_: str, rng: np.random.Generator) -> UInt8[np.ndarray, "T H W 3"]:
    """Draws a clip of this verb and object. Everything else in it comes from `rng`."""
    action = VERBS[verb]
    time = rendering.TIMES
    # A fourth channel, to match the sprites', makes pasting several times faster.
    clip = np.stack([rendering.background(_SIDE, 4, rng)] * len(time), dtype=np.float32)
    halfway = rng.uniform(0.43, 0.57, 2)
    pace = rng.uniform(0.8, 1.2)

    by_chance = rng.random() < 0.5
    bearing = rng.uniform(0, 2 * np.pi)
    on_mat = by_chance if action.on_mat is None else action.on_mat
    distance = rng.uniform(0, 0.05) + (0 if on_mat else _MAT_DISTANCE)
    mat = halfway + distance * np.array([np.cos(bearing), np.sin(bearing)])
    _paste(clip, _sprite(_MAT, rng), np.tile(mat, (len(time), 1)), _MAT_RADIUS)

    for index in rng.integers(len(OBJECTS), size=_DISTRACTORS):
        path = rng.uniform(0.1, 0.9, 2) + time * rng.normal(0, _DISTRACTOR_DRIFT, 2)
        _paste(clip, _sprite(list(OBJECTS.values())[index], rng), path, _DISTRACTOR_RADIUS)

    sprite = _sprite(OBJECTS[object_], rng)
    radius = rng.uniform(0.21, 0.25)
    path = halfway + pace * time * action.travel
    gap = pace * (abs(action.parting) / 2 + time * action.parting)
    is_upper = np.arange(_SPRITE_SIDE)[:, None, None] < _SPRITE_SIDE // 2
    _paste(clip, sprite * is_upper, path - gap * (0, 0.5), radius)
    _paste(clip, sprite * ~is_upper, path + gap * (0, 0.5), radius)

    shaken = [_shifted(frame, rng.normal(0, _SHAKE, 2)) for frame in clip]
    return np.rint(shaken)[..., :3].astype(np.uint8)


def _sprite(shape: Shape, rng: np.random.Generator) -> Sprite:
    """Draws the shape as an RGBA picture with premultiplied alpha."""
    opacity = rendering.coverage((shape.random_outline(rng) + 1) / 2, _SPRITE_SIDE)
    paint = np.tile([*shape.random_tint(rng), 1], (_SPRITE_SIDE, 1))
    if shape.striped:
        paint[np.arange(_SPRITE_SIDE) // 5 % 2 == 1, :3] *= 0.2
    return (opacity * paint).astype(np.float32)


def _paste(
    clip: Float[np.ndarray, "T H W 4"],
    sprite: Sprite,
    path: Float[np.ndarray, "T 2"],
    radius: float,
) -> None:
    """Draws a sprite over each frame of the clip, centred on that frame's point of the path."""
    scale = 2 * radius * _SIDE / _SPRITE_SIDE
    for frame, (left, top) in zip(clip, (path - radius) * _SIDE, strict=True):
        placing = np.array([[scale, 0, left], [0, scale, top]])
        layer = cv2.warpAffine(sprite, placing, (_SIDE, _SIDE))
        frame *= cv2.merge([1 - layer[..., 3]] * 4)
        frame += layer


def _shifted(
    frame: Float[np.ndarray, "H W 4"], offset: Float[np.ndarray, " 2"]
) -> Float[np.ndarray, "H W 4"]:
    """Returns the frame moved by an offset, as when the camera shakes."""
    placing = np.column_stack([np.eye(2), offset * _SIDE])
    return cv2.warpAffine(frame, placing, (_SIDE, _SIDE), borderMode=cv2.BORDER_REPLICATE)
