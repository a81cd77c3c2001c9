"""From `FILE_OR_NAME[:variant]` and overrides to a validated `Config`."""

import contextlib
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
    parts.check(config := read_config(name, overrides))
    return config


def read_config(name: str | Path, overrides: Mapping[str, Any] | None = None) -> Config:
    """Reads a config as `load_config` does, but does not check that its parts fit together."""
    path, variant = _locate(str(name))
    get_config = plugins.run_file(path).get("get_config")
    with plugins.mistakes_in(path):
        fields = get_config and (get_config(variant) if variant else get_config())
    if not isinstance(fields, ConfigDict):
        raise UserError(f"{path} must define get_config(), which returns a ConfigDict.")
    config = parse(written := fields.to_dict(), overrides or {})
    if config.train.scale_schedule:
        config = _scaled(config, parse(written, {}).train.epochs, flatten(overrides or {}))
    unread = parts.unread_fields(config)
    for field in overrides or {}:
        if is_within(field, unread):
            log.warning("%s has no effect on this kind of %s.", field, field.split(".")[1])
    return config


def parse(fields: Mapping[str, Any], overrides: Mapping[str, Any]) -> Config:
    """Builds a `Config` from fields and dotted overrides, which may be text such as `None`."""
    tree = Config().model_dump()
    known, typed = flatten(tree), {name: _from_text(name, text) for name, text in overrides.items()}
    if "data.labels" in (typed := flatten(typed)):
        typed = {"data.more_labels": ()} | typed
    for name, value in [*_one_source(flatten(fields)).items(), *_one_source(typed).items()]:
        if name not in known and not name.startswith(tuple(f"{s}." for s in OPEN_SECTIONS)):
            raise UserError(f"There is no config field {name}.{_suggestion(name, list(known))}")
        # A number alone is a term's weight.
        *sections, leaf = re.sub(r"^loss\.terms\.\w+$", r"\g<0>.weight", name).split(".")
        section = tree
        for step in sections:
            section = section.setdefault(step, {})
        value = os.fspath(value) if isinstance(value, os.PathLike) else value
        section[leaf] = None if value in ("None", "null", "") else _as_json(value)
    try:
        return Config.model_validate(tree)
    except pydantic.ValidationError as error:
        raise UserError(f"The config is not valid:{bulleted(problems_in(error))}") from None


def with_sections(config: Config, other: Config, sections: Collection[str]) -> Config:
    """Returns `config`, with these fields or sections taken from `other`."""
    ours, theirs = flatten(config.model_dump()), flatten(other.model_dump())
    fields = {name: value for name, value in ours.items() if not is_within(name, sections)}
    return parse(fields | {n: value for n, value in theirs.items() if is_within(n, sections)}, {})


def run_name(name: str) -> str:
    """Returns a name such as `demo-c2c`. The variant defaults to that of the `get_config`."""
    path, variant = _locate(name)
    if variant is None:
        parameters = inspect.signature(plugins.run_file(path)["get_config"]).parameters.values()
        variant = next((p.default for p in parameters if isinstance(p.default, str)), "rcore")
    return f"{path.stem}-{variant}".replace(",", "-")


def _scaled(config: Config, written_epochs: int, overridden: Collection[str]) -> Config:
    """Fits a schedule for `written_epochs` to the config's. An overridden ramp stays as it is."""
    fields, factor = flatten(config.model_dump()), config.train.epochs / written_epochs
    for name in SCHEDULE:
        if not {name, name.replace("start", "end"), name.replace("end", "start")} & {*overridden}:
            scaled = factor * fields[name]
            fields[name] = round(scaled) if isinstance(fields[name], int) else scaled
    return parse(fields, {})


def _one_source(fields: dict[str, Any]) -> dict[str, Any]:
    """Turns a list in `data.labels` into its first entry and `data.more_labels`."""
    if not isinstance(sources := fields.get("data.labels"), list | tuple):
        return fields
    return fields | {"data.labels": next(iter(sources), None), "data.more_labels": sources[1:]}


def _from_text(name: str, value: Any) -> Any:
    """Parses an override of `options` as JSON if it can, since those have no declared types."""
    if ".options." in name and isinstance(value, str):
        with contextlib.suppress(ValueError):
            return json.loads(value.lower() if value in ("True", "False") else value)
    return value


def _as_json(value: Any) -> Any:
    return [*map(_as_json, value)] if isinstance(value, tuple | list) else value


def _locate(name: str) -> tuple[Path, str | None]:
    match = re.fullmatch(r"(.*):([\w,]+)", name)
    location, variant = match.groups() if match else (name, None)
    shipped = _shipped()
    path = shipped.get(location, Path(location).expanduser())
    if not path.is_file():
        raise UserError(
            f"There is no config {location!r}. Give a Python file, "
            f"or one of {', '.join(sorted(shipped))}."
        )
    return path, variant


def _shipped() -> dict[str, Path]:
    return {
        file.name.removesuffix(".py"): Path(str(file))
        for file in importlib.resources.files("rcore_jax.configs").iterdir()
        if re.fullmatch(r"[a-z]\w*\.py", file.name)
    }


def _suggestion(name: str, known: list[str]) -> str:
    leaf = name.rpartition(".")[2]
    close = (
        [field for field in known if field.startswith(f"{name}.")]
        or [field for field in known if field.rpartition(".")[2] == leaf]
        or difflib.get_close_matches(name, known, n=1)
    )
    return f" Did you mean {' or '.join(close)}?" if close else ""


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
