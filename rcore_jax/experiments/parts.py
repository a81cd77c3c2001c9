"""Whether a config's parts fit together, and which of its fields they read."""

from collections.abc import Iterator
from typing import Any

from input_pipeline import datasets
from input_pipeline.errors import UserError, bulleted
from rcore_jax.core import prior
from rcore_jax.core.config import Config, CprSettings, ModelSettings, flatten, is_within
from rcore_jax.core.needs import Need
from rcore_jax.heads import HEADS, Head
from rcore_jax.losses import LOSSES, terms_of
from rcore_jax.towers.video import VIDEO_TOWERS, VideoSpec

_OPTIONAL_IN_TOWERS = "overlay", "size", "lora", "use_lora", "frozen_temporal_embedding"


def check(config: Config) -> None:
    """Raises `UserError` for unknown parts, and for misfits that show without opening a tower."""
    datasets.check(config.data)
    problems = _unmet_needs(config, available(config))
    problems += _misplaced_loss_weights(config)
    problems += _model_conflicts(config.model)
    problems += _mixing_conflicts(config.model, config.cpr)
    problems += _caching_conflicts(config)
    problems += HEADS[config.model.head.kind].conflicts(config)
    _refuse(problems)


def check_tower(config: Config, video: VideoSpec) -> None:
    """Raises `UserError` if the head or a loss needs a feature for each frame, and gets none."""
    if not video.has_frame_features:
        _refuse(_unmet_needs(config, given=set(Need) - {Need.FRAME_FEATURES}))


def available(config: Config, video: VideoSpec | None = None) -> set[Need]:
    """Returns the needs that the config meets. With no `video`, frame features are assumed."""
    offers = {
        Need.SEVERAL_FRAMES: config.data.frames > 1,
        Need.FRAME_FEATURES: video is None or video.has_frame_features,
        Need.DONOR_VERB: config.cpr.mixing.mode == "cutmix",
        Need.OWN_VERB: config.cpr.mixing.mode != "cutmix",
    }
    head = HEADS[config.model.head.kind]
    tower = VIDEO_TOWERS[config.model.video.kind]
    return {need for need, is_met in offers.items() if is_met} | head.gives | tower.gives


def unread_fields(model: ModelSettings) -> list[str]:
    """Returns the dotted fields and sections of `model` that its head and its tower ignore."""
    head = HEADS[model.head.kind]
    tower = VIDEO_TOWERS[model.video.kind]
    unread = [f"model.head.{name}" for name in Head.reads if name not in head.reads]
    unread += [f"model.video.{name}" for name in _OPTIONAL_IN_TOWERS if name not in tower.reads]
    return unread


def effective_fields(config: Config) -> dict[str, Any]:
    """Returns the config's dotted fields, less those that have no effect on this config."""
    ignored = unread_fields(config.model)
    if not config.cpr.mixing.probability:
        ignored += ["cpr.mixing", "cpr.margin_loss"]
    if not config.torc.weight:
        ignored.append("torc")
    fields = flatten(config.model_dump())
    return {name: value for name, value in fields.items() if not is_within(name, ignored)}


def _unmet_needs(config: Config, given: set[Need]) -> list[str]:
    """Describes each need of an active loss, or of the head, that is not among the `given`."""
    problems = []
    for name, term in terms_of(config).items():
        if not term.is_on(config):
            continue
        for need in term.needs:
            if need not in given:
                remedy = f"Or set {term.switch(config)}=0."
                problems.append(f"{term.title or name} needs {need.value}. {remedy}")
    kind = config.model.head.kind
    for need in HEADS[kind].needs - given:
        problems.append(f"The {kind} head needs {need.value}.")
    return problems


def _misplaced_loss_weights(config: Config) -> Iterator[str]:
    """Describes each entry of `loss.terms` for a loss whose weight has a field of its own."""
    for name in config.loss.terms:
        term = LOSSES[name]
        if term.field != f"loss.terms.{name}":
            yield f"The loss {name} takes its weight from {term.switch(config)}, not loss.terms."


def _model_conflicts(model: ModelSettings) -> Iterator[str]:
    """Describes the model's settings that are out of range, or that its parts cannot honour."""
    share = model.head.options.get("new_share")
    if share is not None and not prior.is_share(share):
        yield prior.not_a_share("model.head.options.new_share", share)
    unread = unread_fields(model)
    if model.head.width and "model.head.width" in unread:
        yield "model.head.width is not for this kind of head. Set it to None."
    if model.video.overlay and "model.video.overlay" in unread:
        yield "model.video.overlay is not for this kind of video. Set it to None."
    if model.video.size in ("small", "large") and "model.video.size" in unread:
        yield "model.video.size is for the video model of `quick`, which this config does not have."
    if model.frozen_towers and model.towers == "independent" and not model.start_from:
        yield (
            "Frozen independent towers come from a trained model. Set model.start_from to a run of "
            "the variant `independent`."
        )


def _mixing_conflicts(model: ModelSettings, cpr: CprSettings) -> Iterator[str]:
    """Describes what the head cannot do of what mixing and further components ask of it."""
    gives = HEADS[model.head.kind].gives
    mixes = cpr.mixing.probability > 0
    if model.head.extras and (mixes or Need.FURTHER_COMPONENTS not in gives):
        yield f"model.head.components above 2 need {Need.FURTHER_COMPONENTS.value}, and no mixing."
    scores_unseen = mixes or cpr.label_space == "all" or model.towers != "shared"
    if scores_unseen and Need.EVERY_PAIR not in gives:
        yield (
            f"The {model.head.kind} head has only the seen pairs, so it takes no mixing, no "
            "cpr.label_space=all, and one tower."
        )


def _caching_conflicts(config: Config) -> Iterator[str]:
    """Describes what cannot be done on cached features, if the config asks for those."""
    if not config.train.cache_features:
        return
    if not config.model.frozen_towers:
        yield "train.cache_features needs model.frozen_towers."
    mixing = config.cpr.mixing
    if mixing.probability and mixing.mode == "cutmix":
        yield "CutMix needs pixels. Set train.cache_features=False."


def _refuse(problems: list[str]) -> None:
    if problems:
        raise UserError(f"The config is not valid:{bulleted(dict.fromkeys(problems))}")
