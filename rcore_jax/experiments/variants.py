"""A variant, such as `small,c2c`, names one method and any number of modifiers."""

import dataclasses
import logging
from collections.abc import Mapping, Sequence
from typing import Any

from ml_collections import ConfigDict

from input_pipeline.errors import UserError
from rcore_jax.experiments import config_files, parts
from rcore_jax.experiments.methods import FROZEN, METHODS, NO_CPR, Changes

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Base:
    """A modifier that methods build on, such as a tower. `method` applies if no other is named."""

    changes: Changes
    method: str = "rcore"


Variants = Mapping[str, Mapping[str, Any] | Base]

MODIFIERS: Variants = {
    "fast": {"model.video.frozen_temporal_embedding": True},
    "frozen": FROZEN,
    "no_cpr": NO_CPR,
    "no_torc": {"torc.weight": 0.0},
    "no_margin": {"cpr.margin_loss.weight": 0.0},
    "k3": Base({"model.head.components": 3}, "shared"),
    "k4": Base({"model.head.components": 4}, "shared"),
}


def apply_variant(
    config: ConfigDict, variant: str, more: Variants | None = None, only: Sequence[str] = ()
) -> ConfigDict:
    """Changes `config` by one method and any modifiers, and returns it.

    Of two methods the later wins whole. Modifiers apply wherever they stand. A name that has no
    effect is warned of.

    Args:
        config: From `default_config()`.
        variant: Names with commas between them, such as `small,c2c`.
        more: This config's own modifiers, each a dictionary of dotted fields and their values.
        only: The built-in names that make sense for this config, if not all do.
    """
    variants: dict[str, Mapping[str, Any] | Base] = {**METHODS, **MODIFIERS}
    if only:
        variants = {name: variants[name] for name in only}
    variants.update(more or {})
    names = variant.split(",")
    for name in names:
        if name not in variants:
            raise UserError(f"There is no variant {name!r}. Choose from {', '.join(variants)}.")
    before = config.to_dict()
    config.update_from_flattened_dict(_changes(names, variants))
    _warn_of_idle_names(names, variants, before)
    return config


def _warn_of_idle_names(
    names: Sequence[str], variants: Variants, fields: Mapping[str, Any]
) -> None:
    """Warns of each name without which the variant would make the same config of `fields`."""
    methods = [name for name in names if name in METHODS]
    changes = _changes(names, variants)
    for name in dict.fromkeys(names):
        if name in methods:
            if name != methods[-1]:
                log.warning("%s has no effect: of two methods, the later wins whole.", name)
            continue
        without_it = _changes([other for other in names if other != name], variants)
        if _have_same_effect(fields, changes, without_it):
            log.warning("%s has no effect in the variant %s.", name, ",".join(names))


def _changes(names: Sequence[str], variants: Variants) -> Changes:
    """Returns the fields that these names set: bases first, then one method, then modifiers."""
    from_bases: Changes = {}
    from_modifiers: Changes = {}
    method = _implied_method(names, variants)
    for name in names:
        variant = variants[name]
        if isinstance(variant, Base):
            from_bases.update(variant.changes)
        elif name in METHODS:
            method = dict(variant)
        else:
            from_modifiers.update(variant)
    return from_bases | method | from_modifiers


def _implied_method(names: Sequence[str], variants: Variants) -> Changes:
    """Returns the method that the named bases ask for, which applies if no method is named.

    Of several, a built-in base's wins, and otherwise that of the base that is defined last.
    """
    method = "rcore"
    built_in_last = sorted(variants, key=lambda name: name in MODIFIERS)
    for name in built_in_last:
        variant = variants[name]
        if name in names and isinstance(variant, Base) and variant.method != "rcore":
            method = variant.method
    return METHODS[method]


def _have_same_effect(fields: Mapping[str, Any], changes: Changes, others: Changes) -> bool:
    """Says whether two sets of changes to `fields` give configs that compute the same."""
    try:
        ours = config_files.parse(fields, changes)
        theirs = config_files.parse(fields, others)
        return parts.effective_fields(ours) == parts.effective_fields(theirs)
    except UserError:
        # The config is not finished yet. If it stays invalid, that is said when it is loaded.
        return False
