"""The `rcore` command. Each subcommand imports its heavy libraries only when it runs."""

import argparse
import contextlib
import io
import logging
import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from input_pipeline.errors import UserError
from rcore_jax.cli import (
    audit,
    cache,
    compare,
    convert,
    crossvalidate,
    doctor,
    evaluate,
    export,
    import_,
    options,
    plan,
    predict,
    prepare,
    score,
    split,
    summarise,
    timeline,
    train,
)

_COMMANDS = {
    "convert": convert,
    "audit": audit,
    "split": split,
    "prepare": prepare,
    "doctor": doctor,
    "plan": plan,
    "train": train,
    "crossvalidate": crossvalidate,
    "evaluate": evaluate,
    "score": score,
    "compare": compare,
    "predict": predict,
    "timeline": timeline,
    "summarise": summarise,
    "export": export,
    "import": import_,
    "cache": cache,
}
_TAKE_PLUGINS = {
    "prepare",
    "plan",
    "train",
    "crossvalidate",
    "evaluate",
    "predict",
    "timeline",
    "export",
    "import",
}


def main(argv: Sequence[str] | None = None) -> None:
    """Runs a command. A user's mistake ends it with one message, and no traceback."""
    arguments = _parse(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    hide_shared_memory_warning()
    try:
        with _logging_to_stderr():
            _load_plugins(arguments.plugin)
            arguments.run(arguments)
    except BrokenPipeError:
        # The reader, such as `head`, has seen enough. Python would complain again on exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    except (OSError, UserError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        sys.exit(130)


def hide_shared_memory_warning() -> None:
    """Hides Python's harmless warning as it frees the batches in flight at the end of a run."""
    quiet = "ignore:resource_tracker:UserWarning"
    own = os.environ.get("PYTHONWARNINGS")
    os.environ["PYTHONWARNINGS"] = f"{quiet},{own}" if own else quiet


def _load_plugins(paths: Sequence[Path]) -> None:
    for path in paths:
        from rcore_jax.experiments import plugins

        plugins.run_file(path)


def _parse(argv: Sequence[str] | None) -> argparse.Namespace:
    """Returns the command's arguments, with its function as `run` and any config `overrides`."""
    parser = argparse.ArgumentParser(
        prog="rcore", description="Compositional action recognition without the object shortcut."
    )
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, module in _COMMANDS.items():
        summary = (module.__doc__ or "").strip()
        command = subparsers.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        module.add_arguments(command)
        command.set_defaults(run=module.run, plugin=[])
        if name in _TAKE_PLUGINS:
            command.add_argument(
                "--plugin",
                type=options.path,
                action="append",
                metavar="FILE",
                help="a Python file that registers parts of your own; may be repeated",
            )
    words, overrides = options.split_overrides(sys.argv[1:] if argv is None else argv)
    arguments = parser.parse_args(words)
    if overrides and "overrides" not in arguments:
        parser.error(f"this command takes no --config.{next(iter(overrides))}")
    arguments.overrides = overrides
    return arguments


class _PlainFormatter(logging.Formatter):
    """Shows a message alone, or after `warning: `."""

    def format(self, record: logging.LogRecord) -> str:
        if record.levelno >= logging.WARNING:
            return f"warning: {record.getMessage()}"
        return record.getMessage()


@contextlib.contextmanager
def _logging_to_stderr() -> Iterator[None]:
    """Prints our two packages' messages during the block, and leaves other loggers alone."""
    handler = logging.StreamHandler()
    handler.setFormatter(_PlainFormatter())
    loggers = [logging.getLogger(package) for package in ("input_pipeline", "rcore_jax")]
    before = [(logger.handlers, logger.propagate, logger.level) for logger in loggers]
    for logger in loggers:
        logger.handlers, logger.propagate = [handler], False
        logger.setLevel(logging.INFO)
    try:
        yield
    finally:
        # The handler holds this call's stream, which a caller may go on to close.
        for logger, (handlers, propagates, level) in zip(loggers, before, strict=True):
            logger.handlers, logger.propagate = handlers, propagates
            logger.setLevel(level)
