"""Which size of `quick` a set of clips needs: it starts small, and goes up while that pays."""

import dataclasses
from collections.abc import Callable, Sequence

from pydantic import JsonValue

from input_pipeline.labels import Labels
from rcore_jax.core.config import Config
from rcore_jax.experiments import config_files, parts
from rcore_jax.heads.closed_form import HeldOutAccuracy
from rcore_jax.probe import sizes
from rcore_jax.probe.sizes import Size
from rcore_jax.timeline.frames import training

# So few errors are as likely the labels' as the model's, and leave a larger size little to gain.
_FEW_ERRORS = 0.05
# Fewer training clips cannot tell the sizes apart, and take little time at any size.
_LEAST_CLIPS = 40
_ALL_TOWERS, _VIDEO_ONLY = "action", "video_only"


@dataclasses.dataclass(frozen=True)
class Choice:
    """A `size`, and the held-out accuracy at each size that was tried, from the smallest up."""

    size: Size
    tried: dict[Size, HeldOutAccuracy]

    @property
    def has_room_to_rise(self) -> bool:
        """False only if the size was seen to get nearly all held-out clips right."""
        return self.size not in self.tried or _has_room_to_rise(self.tried[self.size])


def candidates(config: Config, labels: Labels, has_accelerator: bool) -> Sequence[Size]:
    """Returns the sizes to try, from the smallest up. A CPU is too slow to try the largest."""
    if not is_automatic(config):
        return [sizes.named(config.model.video.size)]
    if len(labels.split("train")) < _LEAST_CLIPS:
        return [sizes.MEDIUM]
    return sizes.SIZES if has_accelerator else sizes.SIZES[:-1]


def is_automatic(config: Config) -> bool:
    """Says whether the config's tower has sizes, and the config fixes none."""
    has_sizes = "model.video.size" not in parts.unread_fields(config.model)
    return has_sizes and config.model.video.size == "auto"


def choose(options: Sequence[Size], accuracy_at: Callable[[Size], HeldOutAccuracy]) -> Choice:
    """Goes up the `options` while held-out accuracy has room to rise, and does.

    `accuracy_at` is called only for the sizes that are reached, since each has to encode all clips.
    """
    best, *larger = options
    if not larger:
        return Choice(best, {})
    tried = {best: accuracy_at(best)}
    for size in larger:
        if not _has_room_to_rise(tried[best]):
            break
        tried[size] = accuracy_at(size)
        # Where nothing could be held out, the smaller size has not been shown to be enough.
        if tried[size].clips and tried[size].share <= tried[best].share:
            break
        best = size
    return Choice(best, tried)


def config_at(config: Config, size: Size, needs_image_models: bool) -> Config:
    """Returns the config with its size fixed. If small, it drops image models it can spare."""
    changes: dict[str, object] = {"model.video.size": size.name}
    if size.least_frames > config.data.frames:
        changes["data.frames"] = size.least_frames
    if size == sizes.SMALL and config.model.video.kind == _ALL_TOWERS and not needs_image_models:
        changes["model.video.kind"] = _VIDEO_ONLY
    return config_files.parse(config.model_dump(), changes)


def size_fields(config: Config) -> dict[str, JsonValue]:
    """Returns the config's values of the fields that `config_at` may change."""
    video = config.model.video
    return {
        "model.video.size": video.size,
        "model.video.kind": video.kind,
        "data.frames": config.data.frames,
    }


def needs_image_models(config: Config, labels: Labels) -> bool:
    """Says whether the labels have objects to tell by their looks, or teach a frame model."""
    has_frame_model = config.timeline.frame_model and training.are_uncut(labels)
    return labels.vocabulary.has_objects or has_frame_model


def differ_only_in_size(stored: Config, asked: Config) -> bool:
    """Says whether two configs compute the same, but for the fields that `config_at` sets."""
    before, now = stored.defining_fields(), asked.defining_fields()
    set_by_the_size = {"model.video.size"}
    if {stored.model.video.kind, asked.model.video.kind} == {_ALL_TOWERS, _VIDEO_ONLY}:
        set_by_the_size.add("model.video.kind")
    has_large = sizes.LARGE.name in (stored.model.video.size, asked.model.video.size)
    if has_large and max(stored.data.frames, asked.data.frames) <= sizes.LARGE.least_frames:
        set_by_the_size.add("data.frames")
    differing = {name for name in before | now if before.get(name) != now.get(name)}
    return differing <= set_by_the_size


def as_text(choice: Choice) -> str:
    """Returns text for the report: the size that was chosen and why, and any larger to try.

    It gives differences alone, since these accuracies are not those that the report leads with.
    """
    size, tried = choice.size, choice.tried
    if not tried or not tried[size].clips:
        return f"It took the size {size.name}, since the clips are too few to compare sizes on."
    reasons = []
    place = sizes.SIZES.index(size)
    if place > 0:
        smaller = sizes.SIZES[place - 1]
        gain = 100 * (tried[size].share - tried[smaller].share)
        reasons.append(f"it was {gain:.1f} points better than {smaller.name} on held-out clips")
    offer = ""
    larger = sizes.SIZES[place + 1 :]
    if not choice.has_room_to_rise:
        reasons.append(f"it got under {_FEW_ERRORS:.0%} of the held-out clips wrong")
    elif larger and larger[0] in tried:
        reasons.append(f"{larger[0].name} did no better on held-out clips")
    elif larger:
        offer = (
            f" --config=quick:{larger[0].name} may do better still, and takes about twice as long."
        )
    return f"It chose the size {size.name}, since {', and '.join(reasons)}.{offer}"


def _has_room_to_rise(accuracy: HeldOutAccuracy) -> bool:
    """Says whether errors are more than few, by Laplace's rule, which distrusts a few clips."""
    errors = (1 - accuracy.share) * accuracy.clips
    return (errors + 1) / (accuracy.clips + 2) > _FEW_ERRORS
