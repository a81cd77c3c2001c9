"""Check in about a minute that this machine computes rightly, and say what to change."""

import argparse
import textwrap

from input_pipeline.errors import UserError
from rcore_jax.cli import options, pod

_INDENT = 28


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--workdir", type=options.path, metavar="DIR", help="also try saving a run in this folder"
    )
    pod.add_arguments(parser)


def run(arguments: argparse.Namespace) -> None:
    connection = pod.connected(arguments)

    from rcore_jax.planning import doctor
    from rcore_jax.training import hosts

    failed = []
    with connection:
        for name, finding in doctor.findings(arguments.workdir):
            if finding.state == "FAILED":
                failed.append(name)
            if hosts.is_leader():
                print(_paragraph(finding.state, name, finding.text), flush=True)
    if failed:
        raise UserError(f"These checks failed: {', '.join(failed)}.")


def _paragraph(state: str, name: str, text: str) -> str:
    """Sets a check's state and name in two columns, and wraps its text in a third."""
    columns = f"{state:<9}{name}".ljust(_INDENT)
    return textwrap.fill(
        text, 100, initial_indent=columns, subsequent_indent=" " * _INDENT, break_on_hyphens=False
    )
