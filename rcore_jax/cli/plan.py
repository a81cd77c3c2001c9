"""Compile a config's step with no clips or weights, and say what it needs of the machine."""

import argparse
import json
import sys
import textwrap
from collections.abc import Iterator, Mapping
from typing import Any

from rcore_jax.cli import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_config(parser)
    parser.add_argument(
        "--target",
        metavar="CHIP[:COUNT]",
        help="such as h100, a100:8 or v5e:2x2, which need not be here (default: the devices here)",
    )
    parser.add_argument("--json", action="store_true", help="print the plan as JSON")


def run(arguments: argparse.Namespace) -> None:
    from rcore_jax.experiments import config_files

    config = config_files.read_config(arguments.config, arguments.overrides)

    from rcore_jax.planning import plan, targets

    target = targets.present() if arguments.target is None else targets.named(arguments.target)
    print(f"Compiling for {target.devices.describe()}. This can take minutes.", file=sys.stderr)
    made = plan.plan(config, target)
    print(json.dumps(made, indent=2) if arguments.json else "\n".join(_lines(made)))


def _lines(plan: Mapping[str, Any]) -> Iterator[str]:
    """Yields a plan in words: whether it fits, the compiler's counts, and what a host needs."""
    from rcore_jax.training.compiling import ADVICE

    verdict = "fits." if plan["fits"] else f"does not fit. {ADVICE}"
    yield textwrap.fill(f"On {plan['devices']}, in {plan['precision']}, it {verdict}", 100)
    remat = ", with train.remat" if plan["remat"] else ""
    yield (
        f"The {plan['program']}: a batch of {plan['batch_size']} takes {plan['passes']} pass(es) "
        f"of {plan['clips_per_pass']} clip(s) a device{remat}."
    )

    yield "\nThe compiler's counts for each device, of one pass and the update:"
    limit = _amount(plan["memory_limit_gib"], "GiB")
    yield f"  memory       {_amount(plan['memory_gib'], 'GiB')}, of {limit}"
    yield f"  traffic      {_amount(plan['traffic_gb'], 'GB')}"
    yield f"  operations   {_amount(plan['tflop'], 'TFLOP')}"
    if plan["collectives"]:
        exchanged = _amount(plan["exchanged_mb"], "MB")
        yield f"  exchanged    {exchanged}, in {plan['collectives']} collectives"

    host = plan["host"]
    if host:
        yield f"\nFor each host, with {host['devices']} device(s):"
        pace = "which keep up with" if host["keeps_up"] else "which may still lag behind"
        yield f"  cores        {host['cores']}, {pace} the devices at half their peak rate"
        size = f"{host['shared_memory_gb']:,.2f} GB"
        yield f"  /dev/shm     {size}, for data.workers={host['workers']}"
    labels = "{verbs} verbs and {objects} objects".format(**plan["assumed_labels"])
    yield f"\nThe step was not run. The labels are taken to be {labels}."


def _amount(value: float | None, unit: str) -> str:
    if value is None:
        return "not counted"
    decimals = 1 if value >= 1 else 4
    return f"{value:,.{decimals}f} {unit}"
