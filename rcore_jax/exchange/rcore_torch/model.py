"""The whole model: towers and a head."""

import json
import math
from pathlib import Path

import torch
import torch.nn.functional as F
from safetensors.torch import load_file
from torch import Tensor, nn

from .migrations import up_to_date
from .reading import VideoReader
from .registry import Spec, twin

FORMAT_VERSION = 5


def load(folder: str | Path) -> "Rcore":
    """Loads an export in evaluation mode. Weights that rcore-jax trains have `requires_grad`."""
    description = json.loads(Path(folder, "model.json").read_bytes())
    if description["format_version"] > FORMAT_VERSION:
        raise ValueError(f"{folder} is newer than this file. Use the rcore_torch.py beside it.")
    model = Rcore(up_to_date(description))
    model.load_state_dict(load_file(Path(folder, "model.safetensors")))
    for name, weight in model.named_parameters():
        weight.requires_grad = name in description["trainable"]
    return model.eval()


def _pair_bias(description: Spec) -> Tensor:
    """Returns [V, O] to add to scores: 0 for trained pairs, else the log odds of `new_share`."""
    bias = torch.zeros(len(description["verbs"]), len(description["objects"]))
    prior = description.get("prior")
    if prior is None or prior["new_share"] is None:
        return bias
    share = prior["new_share"]
    log_odds = math.log(share / (1 - share)) if share else -math.inf
    # By Bayes' rule, the new odds replace those that the head's logits hold already.
    logit_scale = description["architecture"]["head"]["logit_scale"]
    bias += (log_odds - prior["fitted_log_odds"]) / logit_scale
    trained_verbs, trained_objects, _ = zip(*description["train_counts"], strict=True)
    bias[trained_verbs, trained_objects] = 0
    return bias


class Rcore(nn.Module, VideoReader):
    """The model that an export's `model.json` describes, with blank weights. `load` fills them."""

    def __init__(self, description: Spec) -> None:
        super().__init__()
        architecture = description["architecture"]
        self.verbs = description["verbs"]
        self.objects = description["objects"]
        self.preprocessing = description["preprocessing"]
        self.temperature = description.get("temperature")
        self.labels = architecture["labels"]
        self.head = architecture["head"]
        self.extras = dict(zip(("target", "tool"), self.labels.get("extras", ()), strict=False))

        self._add_video_towers(architecture["video"], architecture["towers"] == "independent")
        self.dropout = nn.Dropout(self.head["dropout"])
        width = self.head["width"] or self.video_encoder.width
        self._add_label_tower(width)
        self._add_head(architecture["video"], width)
        self.register_buffer("pair_bias", _pair_bias(description), persistent=False)

    def _add_video_towers(self, video: Spec, independent: bool) -> None:
        """Adds one tower, or one for each component. `tower_of` names each component's module."""
        self.tower_of = {"verb": "video_encoder"}
        for component in "object", *self.extras:
            own = f"{component}_video_encoder"
            self.tower_of[component] = own if independent else "video_encoder"
        for name in dict.fromkeys(self.tower_of.values()):
            self.add_module(name, twin("tower", video)(video))

    def _add_label_tower(self, width: int) -> None:
        """Adds the weights that embed the labels. Frame features that meet those are normalised."""
        self._label_tower = twin("labels", self.labels)()
        self._label_tower.add_to(self, width)
        if self.video_encoder.has_frame_features and self._label_tower.embeds:
            for name in self.tower_of.values():
                getattr(self, name).gives_unit_vectors = True

    def _add_head(self, video: Spec, width: int) -> None:
        """Adds the head's layers: at the top, as the authors have them, or under `own_head`."""
        surroundings = {
            "inputs": self.video_encoder.width,
            "width": width,
            "sees_order": self.video_encoder.sees_order,
            "labels": self.labels,
            "video": video,
        }
        head = twin("head", self.head)(self.head | surroundings)
        if getattr(head, "is_flat", False):
            for name, layer in head.named_children():
                self.add_module(name, layer)
        else:
            self.add_module("own_head", head)
        # In a tuple, PyTorch does not register the head's weights a second time.
        self._heads = (head,)
        self.reads_blocks = getattr(head, "reads_blocks", False)

    def forward(
        self, clips: Tensor, labels: tuple[Tensor, Tensor] | None = None
    ) -> dict[str, Tensor]:
        """From RGB in 0–255, [B, T, R, R, 3], to `verb` [B, V], `object` [B, O], `pair` [B, V, O].

        With these scores come the `probabilities` of the pairs. A model with further heads also
        gives `target` and `tool`, whose names are in `extras`.
        `pair` includes `pair_bias`, the prior on unseen pairs that the model was exported with.
        Logits are these scores times `head["logit_scale"]`. When the weights are fixed, call
        `embed_labels` once and pass its result as `labels`.
        """
        scores = self.score(self.features(clips), labels)
        scores = scores | {"pair": scores["pair"] + self.pair_bias}
        return scores | self.probabilities(scores["pair"])

    def probabilities(self, pair: Tensor) -> dict[str, Tensor]:
        """From scores [B, V, O] to what `rcore predict` gives, each [B, V, O] and adding up to 1.

        `probability` is the softmax of the logits over all pairs. A model with a fitted
        `temperature` also gives `confidence`, for which the logits are first divided by it.
        """
        scores = pair.float().flatten(1)
        logits = self.head["logit_scale"] * (scores - scores.amax(dim=1, keepdim=True))
        scaled = {"probability": logits}
        if self.temperature:
            scaled["confidence"] = logits / self.temperature
        return {name: x.softmax(-1).unflatten(1, pair.shape[1:]) for name, x in scaled.items()}

    def features(self, clips: Tensor) -> dict[str, Tensor]:
        """Returns the tower's features [B, T, D] for `verb`, `object` and any `extras`.

        T may be less than the clip's frames, and is 1 if the tower gives one vector for the whole
        clip. With a shared tower, all components have the same tensor. The head of `quick` reads
        named blocks instead, so for it these are each block's features, by the block's name.
        """
        if self.reads_blocks:
            return self.video_encoder.block_features(clips)
        towers = dict.fromkeys(self.tower_of.values())
        by_tower = {name: self.dropout(getattr(self, name)(clips)) for name in towers}
        return {component: by_tower[name] for component, name in self.tower_of.items()}

    def score(
        self, features: dict[str, Tensor], labels: tuple[Tensor, Tensor] | None = None
    ) -> dict[str, Tensor]:
        """Runs the head alone, from `features` to the scores of `forward` without `pair_bias`."""
        return self._heads[0](features, self.embed_labels() if labels is None else labels)

    def embed_labels(self) -> tuple[Tensor, Tensor] | None:
        """Returns unit vectors for verbs [V, D] and objects [O, D], or None for a classifier."""
        if not self._label_tower.embeds:
            return None
        verbs, objects = self._label_tower.embed(self)
        return F.normalize(verbs, dim=-1), F.normalize(objects, dim=-1)

    def names(self, pair: int | Tensor) -> tuple[str, str]:
        """Returns the verb and the object at an index into a flattened `pair`."""
        verb, object_ = divmod(int(pair), len(self.objects))
        return self.verbs[verb], self.objects[object_]
