"""Compare runs: the papers' tables, curves, spread over seeds, and paired tests."""

import argparse

from input_pipeline.errors import UserError
from rcore_jax.cli import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "runs",
        nargs="+",
        type=options.path,
        metavar="RUN",
        help="run folders, or the output of evaluate or score; the first is the baseline",
    )
    parser.add_argument(
        "--out", type=options.path, metavar="DIR", help="for report.html and tables.{md,tex,csv}"
    )


def run(arguments: argparse.Namespace) -> None:
    from rcore_jax.evaluation import comparison, results
    from rcore_jax.report import pages, tables

    out = arguments.out
    if out and any((out / name).exists() for name in ("config.json", "metrics.json")):
        raise UserError(f"{out} holds a model's own results. Choose another --out.")
    systems = comparison.group([results.Results.read(folder) for folder in arguments.runs])
    print(tables.summary(systems).text())
    for table in filter(None, (tables.paired_tests(systems), tables.entanglement(systems))):
        print(f"\n{table.title}\n{table.text()}")
    if out:
        pages.write_comparison(out, systems)
        print(f"\nSee {out / 'report.html'}")
