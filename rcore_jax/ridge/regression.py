"""All that has a closed form: the regressions, the names' scores, and which pairs are plausible."""

import dataclasses
from typing import NamedTuple, Self

import numpy as np
import scipy
from jaxtyping import Bool, Float, Int

# As a share of a clip's mean squared distance from the mean clip.
_RIDGE = 0.5
_NEIGHBOUR_TEMPERATURE = 0.15
_LEAST_SUPPORT = 0.1


class Linear(NamedTuple):
    kernel: Float[np.ndarray, "E C"]
    bias: Float[np.ndarray, " C"]

    def __call__(self, x: Float[np.ndarray, "N E"]) -> Float[np.ndarray, "N C"]:
        return x @ self.kernel + self.bias


class Mix(NamedTuple):
    """How much each piece of evidence counts. These defaults hold where train cannot tell.

    The `by_` weights are of a pair's support by objects with like names, by objects with like
    looks, and by verbs that take like objects. `unseen_mass` is the log prior of all unseen pairs.
    """

    verb: float = 3.5
    object: float = 6.0
    name: float = 0.9
    by_name: float = 1.2
    by_looks: float = 0.6
    by_verb: float = 1.0
    unseen_mass: float = 0.5
    unseen_bias: float = 0.5


@dataclasses.dataclass(frozen=True)
class Problem:
    """Objects are read from the first `still` columns of `x`. An unreadable name is all zeros."""

    x: Float[np.ndarray, "N E"]
    still: int
    verbs: Int[np.ndarray, " N"]
    objects: Int[np.ndarray, " N"]
    verb_count: int
    names: Float[np.ndarray, "O D"]
    to_looks: Float[np.ndarray, "E D"]

    def of(self, rows: Bool[np.ndarray, " N"]) -> Self:
        clips = {name: getattr(self, name)[rows] for name in ("x", "verbs", "objects")}
        return dataclasses.replace(self, **clips)


@dataclasses.dataclass(frozen=True)
class Evidence:
    verb: Linear
    object: Linear
    name: Linear
    seen: Bool[np.ndarray, "V O"]
    log_support: Float[np.ndarray, "3 V O"]

    def prior(self, mix: Mix) -> Float[np.ndarray, "V O"]:
        """Seen pairs share a mass of 1 evenly. Unseen ones share theirs by their support."""
        prior, unseen = np.full(self.seen.shape, -np.log(self.seen.sum())), ~self.seen
        if unseen.any():
            support = (mix.by_name, mix.by_looks, mix.by_verb) @ self.log_support[:, unseen]
            prior[unseen] = mix.unseen_mass + mix.unseen_bias + scipy.special.log_softmax(support)
        return prior

    def combined(self, mix: Mix) -> tuple[Linear, Linear, Float[np.ndarray, "V O"]]:
        """The verb's logits, the object's, and the pairs' prior."""
        both = zip(self.object, self.name, strict=True)
        return (
            Linear(*(mix.verb * part for part in self.verb)),
            Linear(*(mix.object * looks + mix.name * name for looks, name in both)),
            self.prior(mix),
        )


def solve(problem: Problem) -> Evidence:
    x, verbs, objects, names = problem.x, problem.verbs, problem.objects, problem.names
    counts = np.zeros((problem.verb_count, len(names)))
    np.add.at(counts, (verbs, objects), 1)
    seen, weights, still = counts > 0, counts[verbs, objects] ** -0.5, x[:, : problem.still]
    is_read, has_clips = names.any(axis=1, keepdims=True), seen.any(axis=0)
    directions = is_read * (names - names.sum(axis=0) / max(is_read.sum(), 1))
    looks = np.eye(len(names))[objects].T @ still / np.maximum(counts.sum(axis=0), 1)[:, None]
    support = [
        seen @ _neighbours(directions, has_clips).T,
        seen @ _neighbours(looks - looks[has_clips].mean(axis=0), has_clips).T,
        _neighbours(seen.astype(float), seen.any(axis=1)) @ seen,
    ]
    kernel, bias = ridge(still, np.eye(len(names))[objects], weights)
    return Evidence(
        verb=ridge(x, np.eye(problem.verb_count)[verbs], weights),
        object=Linear(np.pad(kernel, ((0, x.shape[1] - problem.still), (0, 0))), bias),
        name=standard_scores(x, problem.to_looks @ directions.T),
        seen=seen,
        log_support=np.log(_LEAST_SUPPORT + np.stack(support)),
    )


def ridge(
    x: Float[np.ndarray, "N E"], targets: Float[np.ndarray, "N C"], weights: Float[np.ndarray, " N"]
) -> Linear:
    """The mean clip scores 0 for every class, so a common class has no head start."""
    mean, root = np.average(x, 0, weights), np.sqrt(weights / weights.mean())[:, None]
    x, targets = root * (x - mean), root * (targets - np.average(targets, 0, weights))
    is_wide = len(x) < x.shape[1]
    gram = x @ x.T if is_wide else x.T @ x
    gram[np.diag_indices_from(gram)] += _RIDGE * np.trace(gram) / len(x) + 1e-6
    factor = scipy.linalg.cho_factor(gram, overwrite_a=True)
    solution = scipy.linalg.cho_solve(factor, targets if is_wide else x.T @ targets)
    kernel = x.T @ solution if is_wide else solution
    return Linear(kernel, -mean @ kernel)


def standard_scores(x: Float[np.ndarray, "N E"], directions: Float[np.ndarray, "E C"]) -> Linear:
    """Along each direction, how many standard deviations a clip is from these clips' mean."""
    along = x @ directions
    spread = along.std(axis=0) + 1e-4
    return Linear(directions / spread, -along.mean(axis=0) / spread)


def _neighbours(
    vectors: Float[np.ndarray, "K D"], known: Bool[np.ndarray, " K"] | np.bool
) -> Float[np.ndarray, "K K"]:
    """Each row shares 1 among the other `known` rows, by their cosine with it."""
    unit = vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-8)
    weights = np.exp(unit @ unit.T / _NEIGHBOUR_TEMPERATURE) * known
    np.fill_diagonal(weights, 0)
    return weights / (weights.sum(axis=1, keepdims=True) + 1e-12)
