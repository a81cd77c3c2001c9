"""Weighted ridge regression in closed form, and the linear layers that it gives.

With a weight w for each clip, scaled to a mean of 1, it minimises

    Σ w ‖xᵀK + b − y‖² + λ ‖K‖²

over the kernel K and the bias b. The best b matches the weighted means of x and y. So let X and Y
hold the rows √w (x − mean x) and √w (y − mean y), which leaves ‖XK − Y‖² + λ ‖K‖². Its gradient is
zero where (XᵀX + λI) K = XᵀY, so

    K = (XᵀX + λI)⁻¹ XᵀY     the primal form, with an equation for each column of X
      = Xᵀ (XXᵀ + λI)⁻¹ Y    the dual form, with one for each clip.

They are equal because Xᵀ (XXᵀ + λI) = (XᵀX + λI) Xᵀ.
"""

from typing import NamedTuple

import numpy as np
import scipy
from jaxtyping import Bool, Float

# λ, as a share of a clip's mean squared distance from the mean clip.
_PENALTY = 0.5
# Keeps the equations solvable when all clips are the same.
_LEAST_PENALTY = 1e-6
_LEAST_SPREAD = 1e-4


class Linear(NamedTuple):
    """A linear layer from E features to the scores of C classes."""

    kernel: Float[np.ndarray, "E C"]
    bias: Float[np.ndarray, " C"]

    def __call__(self, x: Float[np.ndarray, "N E"]) -> Float[np.ndarray, "N C"]:
        return x @ self.kernel + self.bias

    def scaled(self, factor: float) -> "Linear":
        """Returns the layer whose scores are this one's times `factor`."""
        return Linear(factor * self.kernel, factor * self.bias)

    def plus(self, other: "Linear") -> "Linear":
        """Returns the layer whose scores are the sum of both layers' scores."""
        return Linear(self.kernel + other.kernel, self.bias + other.bias)

    def widened(self, columns: Bool[np.ndarray, " wider"]) -> "Linear":
        """Returns the same layer for a wider input, of which it reads only these columns."""
        kernel = np.zeros((len(columns), len(self.bias)))
        kernel[columns] = self.kernel
        return Linear(kernel, self.bias)


def fit(
    x: Float[np.ndarray, "N E"], targets: Float[np.ndarray, "N C"], weights: Float[np.ndarray, " N"]
) -> Linear:
    """Returns the ridge regression of `targets` on `x`, by whichever form has fewer equations.

    Its bias leaves out the targets' mean. The mean clip thus scores 0 for every class, and a common
    class has no head start.
    """
    mean = np.average(x, axis=0, weights=weights)
    root_weights = np.sqrt(weights / weights.mean())[:, None]
    x = root_weights * (x - mean)
    targets = root_weights * (targets - np.average(targets, axis=0, weights=weights))

    clips, width = x.shape
    if clips < width:
        kernel = x.T @ _solve_with_penalty(x @ x.T, targets, clips)
    else:
        kernel = _solve_with_penalty(x.T @ x, x.T @ targets, clips)
    return Linear(kernel, -mean @ kernel)


def predict_from_dot_products(
    train_dots: Float[np.ndarray, "N N"],
    test_dots: Float[np.ndarray, "K N"],
    targets: Float[np.ndarray, "N C"],
    weights: Float[np.ndarray, " N"],
) -> Float[np.ndarray, "K C"]:
    """Returns what `fit` on N training clips would predict for K test clips, by the dual form.

    It needs only the clips' dot products, so many folds can share one matrix of them.

    Args:
        train_dots: The dot products among the training clips.
        test_dots: Those of each test clip with each training clip.
        targets: The training clips' targets.
        weights: The training clips' weights.
    """
    shares = weights / weights.sum()
    root_weights = np.sqrt(weights / weights.mean())[:, None]
    gram = root_weights * _centred(train_dots, train_dots, shares) * root_weights.T
    centred_targets = root_weights * (targets - shares @ targets)
    dual = _solve_with_penalty(gram, centred_targets, len(targets))
    return _centred(test_dots, train_dots, shares) @ (root_weights * dual)


def standard_scores(x: Float[np.ndarray, "N E"], directions: Float[np.ndarray, "E C"]) -> Linear:
    """Returns a layer that gives a clip's z-score along each direction, among the clips `x`."""
    projections = x @ directions
    spread = projections.std(axis=0) + _LEAST_SPREAD
    return Linear(directions / spread, -projections.mean(axis=0) / spread)


def _centred(
    dots: Float[np.ndarray, "K N"],
    train_dots: Float[np.ndarray, "N N"],
    shares: Float[np.ndarray, " N"],
) -> Float[np.ndarray, "K N"]:
    """Turns dot products a·b with the training clips b into (a − m)·(b − m).

    Here m is the training clips' mean, weighted by `shares`. The result is a·b − a·m − b·m + m·m.
    """
    a_with_mean = dots @ shares
    b_with_mean = train_dots @ shares
    return dots - a_with_mean[:, None] - b_with_mean + shares @ b_with_mean


def _solve_with_penalty(
    gram: Float[np.ndarray, "M M"], right_side: Float[np.ndarray, "M C"], clips: int
) -> Float[np.ndarray, "M C"]:
    """Returns (gram + λI)⁻¹ right_side, and overwrites `gram`, which is XᵀX or XXᵀ.

    The trace of either is the sum of the clips' squared distances from their mean. λ is in
    proportion to it, so the scale of the features does not matter.
    """
    penalty = _PENALTY * np.trace(gram) / clips + _LEAST_PENALTY
    gram[np.diag_indices_from(gram)] += penalty
    cholesky = scipy.linalg.cho_factor(gram, overwrite_a=True)
    return scipy.linalg.cho_solve(cholesky, right_side)
