"""The heads that classify. Their scores are log-probabilities."""

import torch
from torch import Tensor, nn

from .heads import Features, VerbEncoder
from .registry import Spec, twin_of


class Classifier(nn.Module):
    """A linear classifier for each name in `classes`, which gives its number of classes."""

    is_flat = True

    def __init__(self, spec: Spec, classes: dict[str, int]) -> None:
        super().__init__()
        inputs = spec["inputs"]
        self.classifiers = nn.ModuleDict(
            {name: nn.Linear(inputs, n) for name, n in classes.items()}
        )
        self.c2c_VE1 = None if spec["sees_order"] else VerbEncoder(inputs, inputs, spec)

    def classify(self, name: str, frames: Tensor) -> Tensor:
        """From features [B, T, D] to the log-probabilities [B, C] of the classifier `name`.

        A verb depends on the frames' order, so if the tower does not see it, an encoder does.
        """
        if name in ("verb", "pair") and self.c2c_VE1 is not None:
            pooled = self.c2c_VE1(frames)
        else:
            pooled = frames.mean(dim=1)
        return self.classifiers[name](pooled).log_softmax(-1)


@twin_of("head", "linear")
class LinearHead(Classifier):
    """Classifies each component alone. A pair's score is the sum of its verb's and object's."""

    def __init__(self, spec: Spec) -> None:
        labels = spec["labels"]
        classes = {"verb": labels["verbs"], "object": labels["objects"]}
        for component, names in zip(("target", "tool"), labels["extras"], strict=False):
            classes[component] = len(names)
        super().__init__(spec, classes)

    def forward(self, features: Features, labels: None) -> dict[str, Tensor]:
        scores = {name: self.classify(name, frames) for name, frames in features.items()}
        return scores | {"pair": scores["verb"][..., None] + scores["object"][:, None]}


@twin_of("head", "atomic")
class AtomicHead(Classifier):
    """Classifies among the pairs that it was trained on, and gives −inf to all others."""

    def __init__(self, spec: Spec) -> None:
        labels = spec["labels"]
        super().__init__(spec, {"pair": len(labels["seen_pairs"])})
        self.grid = labels["verbs"], labels["objects"]
        self.classifiers.register_buffer(
            "pairs", torch.tensor(labels["seen_pairs"]), persistent=False
        )

    def forward(self, features: Features, labels: None) -> dict[str, Tensor]:
        seen = self.classify("pair", features["verb"])
        pair = seen.new_full((seen.shape[0], self.grid[0] * self.grid[1]), -torch.inf)
        pair = pair.index_copy(1, self.classifiers.pairs, seen).unflatten(1, self.grid)
        # A component's probability is the sum of its pairs'. The floor keeps its log finite.
        probabilities = pair.exp()
        verb = (probabilities.sum(dim=2) + 1e-30).log()
        object_ = (probabilities.sum(dim=1) + 1e-30).log()
        return {"verb": verb, "object": object_, "pair": pair}
