"""Deals labelled examples to folds by their groups."""

from collections.abc import Iterator, Sequence

import numpy as np

from rcore_jax.timeline.frames.examples import Example


def folds(
    examples: Sequence[Example], count: int, seed: int
) -> Iterator[tuple[list[Example], list[Example]]]:
    """Yields each fold's training and test examples, or nothing if one group has all the actions.

    The groups with actions are dealt first, so that every fold has some to train on.
    """
    rng = np.random.default_rng(seed)
    with_actions = {example.span.group for example in examples if example.span.actions}
    idle_only = {example.span.group for example in examples} - with_actions
    if len(with_actions) < 2:
        return
    order = rng.permutation(list(with_actions)).tolist()
    order += rng.permutation(list(idle_only)).tolist()
    count = min(count, len(with_actions))
    for fold in range(count):
        test_groups = set(order[fold::count])
        fitted_on = [example for example in examples if example.span.group not in test_groups]
        held_out = [example for example in examples if example.span.group in test_groups]
        yield fitted_on, held_out
