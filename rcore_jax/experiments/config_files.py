"""From `FILE_OR_NAME[:variant]` and overrides to a validated `Config`."""

import difflib
import importlib.resources
import inspect
import json
import logging
import os
import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import pydantic
from ml_collections import ConfigDict

from input_pipeline.errors import UserError, bulleted
from rcore_jax.core.config import OPEN_SECTIONS, SCHEDULE, Config, flatten, is_within
from rcore_jax.experiments import parts, plugins

log = logging.getLogger(__name__)


def load_config(name: str | Path, overrides: Mapping[str, Any] | None = None) -> Config:
    """Reads a config, applies the overrides, and checks its fields and that its parts fit.

    Args:
        name: A shipped config or a Python file, with any variant: `demo:c2c`, `my/experiment.py`.
        overrides: Dotted fields and their values, such as `{"train.epochs": 3}`.
    """
    config = read_config(name, overrides)
    parts.check(config)
    return config


def read_config(name: str | Path, overrides: Mapping[str, Any] | None = None) -> Config:
    """Reads a config as `load_config` does, but does not check that its parts fit together."""
    overrides = overrides or {}
    written = _run_config_file(str(name)).to_dict()
    config = parse(written, overrides)
    if config.train.scale_schedule:
        written_epochs = parse(written, {}).train.epochs
        config = _with_scaled_schedule(config, written_epochs, flatten(overrides).keys())
    unread = parts.unread_fields(config.model)
    for field in overrides:
        if is_within(field, unread):
            part = field.split(".")[1]
            log.warning("%s has no effect on this kind of %s.", field, part)
    return config


def parse(fields: Mapping[str, Any], overrides: Mapping[str, Any]) -> Config:
    """Builds a `Config` from the defaults, then `fields`, then `overrides`, and validates it.

    Both may be nested or dotted. Overrides may be text from a command line, such as `None`.
    """
    typed = flatten({name: _from_text(name, value) for name, value in overrides.items()})
    if "data.labels" in typed:
        # Other labels replace all of the config's, not only its first.
        typed = {"data.more_labels": ()} | typed

    tree = Config().model_dump()
    known = list(flatten(tree))
    for layer in flatten(fields), typed:
        for name, value in _with_one_label_source(layer).items():
            _refuse_an_unknown_field(name, known)
            _set_field(tree, name, _as_json(value))
    try:
        return Config.model_validate(tree)
    except pydantic.ValidationError as error:
        raise UserError(f"The config is not valid:{bulleted(problems_in(error))}") from None


def with_sections(config: Config, other: Config, sections: Collection[str]) -> Config:
    """Returns `config`, with these dotted fields or sections taken from `other`."""
    ours = flatten(config.model_dump())
    theirs = flatten(other.model_dump())
    kept = {name: value for name, value in ours.items() if not is_within(name, sections)}
    taken = {name: value for name, value in theirs.items() if is_within(name, sections)}
    return parse(kept | taken, {})


def run_name(name: str) -> str:
    """Returns a name for a config's runs, such as `demo-c2c` for `demo:c2c`."""
    path, variant = _locate(name)
    if variant is None:
        variant = _default_variant(path)
    return f"{path.stem}-{variant}".replace(",", "-")


def _default_variant(path: Path) -> str:
    """Returns the variant that the file's `get_config` has as its default, or else `rcore`."""
    get_config = plugins.run_file(path)["get_config"]
    for parameter in inspect.signature(get_config).parameters.values():
        if isinstance(parameter.default, str):
            return parameter.default
    return "rcore"


def _run_config_file(name: str) -> ConfigDict:
    """Runs the file of `FILE_OR_NAME[:variant]`, and returns what its `get_config` gives."""
    path, variant = _locate(name)
    get_config = plugins.run_file(path).get("get_config")
    fields = None
    if get_config:
        with plugins.mistakes_in(path):
            fields = get_config(variant) if variant else get_config()
    if not isinstance(fields, ConfigDict):
        raise UserError(f"{path} must define get_config(), which returns a ConfigDict.")
    return fields


def _with_scaled_schedule(
    config: Config, written_epochs: int, overridden: Collection[str]
) -> Config:
    """Stretches the warm-up and the ramps, which were written for `written_epochs`, to the
    config's epochs. A ramp with an `overridden` start or end stays as it is, at both ends.
    """
    fields = flatten(config.model_dump())
    factor = config.train.epochs / written_epochs
    for name in SCHEDULE:
        both_ends = name.replace("end", "start"), name.replace("start", "end")
        if any(end in overridden for end in both_ends):
            continue
        scaled = factor * fields[name]
        fields[name] = round(scaled) if isinstance(fields[name], int) else scaled
    return parse(fields, {})


def _with_one_label_source(fields: dict[str, Any]) -> dict[str, Any]:
    """Turns a list in `data.labels` into its first entry and `data.more_labels`."""
    sources = fields.get("data.labels")
    if not isinstance(sources, list | tuple):
        return fields
    first = sources[0] if sources else None
    return fields | {"data.labels": first, "data.more_labels": sources[1:]}


def _from_text(name: str, value: object) -> object:
    """Parses an override of `options` as JSON if it can, since those have no declared types."""
    if ".options." not in name or not isinstance(value, str):
        return value
    try:
        return json.loads(value.lower() if value in ("True", "False") else value)
    except ValueError:
        return value


def _as_json(value: object) -> object:
    """Returns a field's value as JSON holds it: paths as text, and `None` or blank text as None."""
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    if value in ("None", "null", ""):
        return None
    return _with_lists(value)


def _with_lists(value: object) -> object:
    if isinstance(value, tuple | list):
        return [_with_lists(item) for item in value]
    return value


def _set_field(tree: dict[str, Any], name: str, value: object) -> None:
    """Sets a dotted field in a nested dictionary. `loss.terms.NAME` alone is that term's weight."""
    if re.fullmatch(r"loss\.terms\.\w+", name):
        name += ".weight"
    *sections, leaf = name.split(".")
    for section in sections:
        tree = tree.setdefault(section, {})
    tree[leaf] = value


def _refuse_an_unknown_field(name: str, known: list[str]) -> None:
    """Raises unless the dotted field exists, or lies in a section that takes any fields."""
    if name in known or any(name.startswith(f"{section}.") for section in OPEN_SECTIONS):
        return
    meant = _similar_fields(name, known)
    suggestion = f" Did you mean {' or '.join(meant)}?" if meant else ""
    raise UserError(f"There is no config field {name}.{suggestion}")


def _similar_fields(name: str, known: list[str]) -> list[str]:
    """Returns the fields inside a section of this name, or else those with its last word, or else
    the one that is spelt most alike.
    """
    inside = [field for field in known if field.startswith(f"{name}.")]
    last_word = name.rpartition(".")[2]
    elsewhere = [field for field in known if field.rpartition(".")[2] == last_word]
    return inside or elsewhere or difflib.get_close_matches(name, known, n=1)


def _locate(name: str) -> tuple[Path, str | None]:
    """Splits `FILE_OR_NAME[:variant]` into an existing file and its variant, if it names one."""
    match = re.fullmatch(r"(.*):([\w,]+)", name)
    location, variant = match.groups() if match else (name, None)
    shipped = _shipped_configs()
    path = shipped.get(location, Path(location).expanduser())
    if not path.is_file():
        raise UserError(
            f"There is no config {location!r}. Give a Python file, "
            f"or one of {', '.join(sorted(shipped))}."
        )
    return path, variant


def _shipped_configs() -> dict[str, Path]:
    return {
        file.name.removesuffix(".py"): Path(str(file))
        for file in importlib.resources.files("rcore_jax.configs").iterdir()
        if re.fullmatch(r"[a-z]\w*\.py", file.name)
    }


def problems_in(error: pydantic.ValidationError) -> list[str]:
    """Returns a sentence for each invalid field, which names it by its dotted path."""
    problems = []
    for details in error.errors():
        field = ".".join(map(str, details["loc"]))
        if details["type"] == "missing":
            problems.append(f"{field} is missing.")
        elif details["type"] != "value_error":
            problems.append(f"{field} is {details['input']!r}. {details['msg']}.")
        elif field:
            problems.append(f"{field}: {details['ctx']['error']}.")
        else:
            problems.append(f"{details['ctx']['error']}.")
    return problems
