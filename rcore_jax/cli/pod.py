"""The flags by which several processes find one another."""

import argparse
import contextlib
import re

from input_pipeline.errors import UserError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    pod = parser.add_argument_group("several hosts, each of which runs this command")
    pod.add_argument(
        "--distributed", action="store_true", help="ask Slurm, Open MPI or the TPU pod who they are"
    )
    pod.add_argument("--coordinator", metavar="HOST:PORT", help="or: where process 0 will listen")
    pod.add_argument("--process_count", type=int, metavar="N")
    pod.add_argument("--process_id", type=int, metavar="I", help="from 0 to N - 1")


def connected(arguments: argparse.Namespace) -> contextlib.AbstractContextManager[None]:
    """Returns a context that joins the other processes, or that does nothing if there are none."""
    address, count, index = arguments.coordinator, arguments.process_count, arguments.process_id
    given = [flag is not None for flag in (address, count, index)]
    if not any(given) and not arguments.distributed:
        return contextlib.nullcontext()
    is_valid = all(given) and re.fullmatch(r".+:\d+", address) and 0 <= index < count
    if any(given) and not is_valid:
        raise UserError(
            "Give all of --coordinator=HOST:PORT, --process_count=N and --process_id, from 0 to "
            "N - 1. Or give --distributed alone, under Slurm or Open MPI or on a TPU pod."
        )

    from rcore_jax.training import hosts

    return hosts.connected(address, count, index)
