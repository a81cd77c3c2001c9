"""Options that several commands share."""

import argparse
from collections.abc import Sequence

_OVERRIDE = "--config."


def add_config(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--config",
        required=True,
        metavar="FILE_OR_NAME[:VARIANT]",
        help="such as demo, sthcom:c2c or my/experiment.py",
    )
    allow_overrides(parser)


def allow_overrides(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Set a config field with --config.SECTION.FIELD=VALUE, as in --config.seed=1."
    parser.set_defaults(overrides={})


def split_overrides(argv: Sequence[str]) -> tuple[list[str], dict[str, str]]:
    """Takes `--config.a.b=x` and `--config.a.b x` out of a command line."""
    words, overrides = [], {}
    remaining = list(argv)
    while remaining:
        word = remaining.pop(0)
        name, equals, value = word.removeprefix(_OVERRIDE).partition("=")
        if not word.startswith(_OVERRIDE):
            words.append(word)
        elif equals:
            overrides[name] = value
        else:
            has_value = remaining and not remaining[0].startswith("--")
            overrides[name] = remaining.pop(0) if has_value else "true"
    return words, overrides
