"""Top-k accuracy: of whole pairs, and of each component where a model has a target or a tool."""

from typing import Any

import numpy as np
from jaxtyping import Bool, Float

from rcore_jax.evaluation.outcomes import percent

TOP_K = 1, 3, 5, 10


def top_k(ranks: Float[np.ndarray, " N"], is_seen: Bool[np.ndarray, " N"]) -> dict[str, Any]:
    """Returns the seen and the unseen clips' accuracy for each k. A rank of 0 is a right answer."""
    return {
        "seen_top_k": {str(k): percent(ranks[is_seen] < k) for k in TOP_K},
        "unseen_top_k": {str(k): percent(ranks[~is_seen] < k) for k in TOP_K},
    }


def accuracies(
    ranks: dict[str, Float[np.ndarray, " N"]], is_seen: Bool[np.ndarray, " N"]
) -> dict[str, Any]:
    """Returns each component's top-k accuracies, and `joint`, which needs all in their top k."""
    worst_rank = np.max(list(ranks.values()), axis=0)
    with_joint = ranks | {"joint": worst_rank}
    return {name: top_k(rank, is_seen) for name, rank in with_joint.items()}
