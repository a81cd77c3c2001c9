"""Write a model to take away: its classifier of clips, any timeline model, and a model card."""

import argparse

from rcore_jax.cli import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_model(parser)
    parser.add_argument("--out", type=options.path, required=True, metavar="DIR")
    parser.add_argument(
        "--best_pt", action="store_true", help="also write the authors' best.pt (needs torch)"
    )
    parser.add_argument(
        "--onnx", action="store_true", help="also write model.onnx (needs the onnx extra)"
    )
    parser.add_argument(
        "--no_timeline",
        action="store_true",
        help="leave out the model of uncut recordings (which needs the onnx extra)",
    )
    options.add_new_share(parser)
    options.add_sensitivity(parser)


def run(arguments: argparse.Namespace) -> None:
    from rcore_jax.exchange.exporting import export

    exported = export(
        arguments.model,
        arguments.out,
        best_pt=arguments.best_pt,
        onnx=arguments.onnx,
        new_share=arguments.new_share,
        timeline=not arguments.no_timeline,
        sensitivity=arguments.sensitivity,
    )
    for form, difference in exported.differences.items():
        print(f"On a probe, {form}'s scores are within {difference:.1e} of JAX's.")
    print(f"Exported. See {arguments.out / 'README.md'}")
    if exported.timeline_absence:
        print(exported.timeline_absence)
    else:
        print("To find actions in long videos or from a camera, use its folder rcore_timeline.")
