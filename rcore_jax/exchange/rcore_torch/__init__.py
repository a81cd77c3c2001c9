"""A model trained with rcore-jax, in PyTorch. Copy this file anywhere: it needs only torch and
safetensors, and PyAV if you use `read_video`.

    model = rcore_torch.load("path/to/export")
    scores = model(model.read_video("clip.mp4")[None])
    verb, object_ = model.names(scores["pair"].argmax())

Modules are named as in the RCORE authors' checkpoints. Axes: B clips, T frames, R pixels a side,
N tokens, D channels, V verbs, O objects, C classes.

SPDX-License-Identifier: Apache-2.0
"""

import json
from pathlib import Path

import torch
import torch.nn.functional as F
from safetensors.torch import load_file
from torch import Tensor, nn

from .blocks import Spec, blank
from .heads import ObjectEncoder, VerbEncoder, condition, similarity
from .joint import JointEncoder
from .mvit import MvitEncoder
from .pixels import resize
from .text import Prompts
from .vit import Transformer, VideoEncoder

FORMAT_VERSION = 2


def load(folder: str | Path) -> "Rcore":
    """In evaluation mode. The weights that rcore-jax trains have `requires_grad` set."""
    description = json.loads(Path(folder, "model.json").read_bytes())
    if description["format_version"] > FORMAT_VERSION:
        raise ValueError(f"{folder} is newer than this file. Use the rcore_torch.py beside it.")
    model = Rcore(description)
    model.load_state_dict(load_file(Path(folder, "model.safetensors")))
    for name, weight in model.named_parameters():
        weight.requires_grad = name in description["trainable"]
    return model.eval()


class Rcore(nn.Module):
    def __init__(self, description: Spec) -> None:
        super().__init__()
        self.verbs, self.objects = description["verbs"], description["objects"]
        self.preprocessing, spec = description["preprocessing"], description["architecture"]
        video, self.labels, self.head = spec["video"], spec["labels"], spec["head"]
        self.extras = dict(zip(("target", "tool"), self.labels.get("extras", ()), strict=False))
        alone = spec.get("towers") == "independent"
        self.tower_of = {"verb": "video_encoder"} | {
            name: f"{name}_video_encoder" if alone else "video_encoder"
            for name in ("object", *self.extras)
        }
        tower = {"vit": VideoEncoder, "joint": JointEncoder, "mvit": MvitEncoder}[video["kind"]]
        has_frame_features = video["kind"] == "vit" or bool(video.get("pooling"))
        video = video | {"unit_vectors": has_frame_features and self.labels["kind"] != "classes"}
        for name in dict.fromkeys(self.tower_of.values()):
            self.add_module(name, tower(video))
        self.dropout = nn.Dropout(self.head.get("dropout", 0.0))

        inputs = self.video_encoder.width
        width = self.head.get("width") or inputs
        self.reads_names = self.labels["kind"] == "text"
        if self.reads_names:
            self._add_text_tower(width)
        elif self.labels["kind"] == "table":
            self.verb_table = blank(len(self.verbs), width)
            self.object_table = blank(len(self.objects), width)
        else:
            self._add_classifiers(inputs, is_order_blind=video["kind"] == "vit")
        if self.head["kind"] == "c2c":
            self.c2c_VE1, self.c2c_VE2 = (VerbEncoder(inputs, width, self.head) for _ in range(2))
            self.c2c_OE1, self.c2c_OE2 = (ObjectEncoder(inputs, width, self.head) for _ in range(2))
            self.c2c_f_v_e_o_com = nn.Linear(2 * width, width)
            self.c2c_f_o_e_v_com = nn.Linear(2 * width, width)

    def forward(
        self, clips: Tensor, labels: tuple[Tensor, Tensor] | None = None
    ) -> dict[str, Tensor]:
        """From RGB in 0–255, [B, T, R, R, 3], to `verb` [B, V], `object` [B, O], `pair` [B, V, O].

        A model with further heads also gives `target` and `tool`, whose names are in `extras`.
        Logits are these scores times `head["logit_scale"]`. When the weights are fixed, call
        `embed_labels` once and pass its result as `labels`.
        """
        return self.score(self.features(clips), labels)

    def features(self, clips: Tensor) -> dict[str, Tensor]:
        """[B, T, D] for each component."""
        towers = dict.fromkeys(self.tower_of.values())
        by_tower = {name: self.dropout(getattr(self, name)(clips)) for name in towers}
        return {component: by_tower[name] for component, name in self.tower_of.items()}

    def score(
        self, features: dict[str, Tensor], labels: tuple[Tensor, Tensor] | None = None
    ) -> dict[str, Tensor]:
        labels = self.embed_labels() if labels is None else labels
        if labels is None:
            return self._classify(features)
        verbs, objects = labels
        for_verb, for_object = features["verb"], features["object"]
        join = torch.mul if self.head["pair_score"] == "product" else torch.add
        if self.head["kind"] == "aim":
            verb = similarity(for_verb.mean(1), verbs)
            object_ = similarity(for_object.mean(1), objects)
            pair = join(verb[..., None], object_[:, None])
        else:
            verb = similarity(self.c2c_VE1(for_verb), verbs)
            object_ = similarity(self.c2c_OE1(for_object), objects)
            per_object = condition(self.c2c_f_v_e_o_com, self.c2c_VE2(for_verb), objects)
            per_verb = condition(self.c2c_f_o_e_v_com, self.c2c_OE2(for_object), verbs)
            pair = join(similarity(per_object, verbs).mT, object_[:, None])
            pair = pair + join(similarity(per_verb, objects), verb[..., None])
        return {"verb": verb, "object": object_, "pair": pair}

    def embed_labels(self) -> tuple[Tensor, Tensor] | None:
        """Unit vectors [V, D] and [O, D]. A head that classifies has none."""
        if self.labels["kind"] == "classes":
            return None
        if self.reads_names:
            verbs = self.c2c_text_v(self._read(self.prompt_learner_verb))
            objects = self.c2c_text_o(self._read(self.prompt_learner_obj))
        else:
            verbs, objects = self.verb_table, self.object_table
        return F.normalize(verbs, dim=-1), F.normalize(objects, dim=-1)

    def names(self, pair: int | Tensor) -> tuple[str, str]:
        """The verb and the object at an index into a flattened `pair`."""
        verb, object_ = divmod(int(pair), len(self.objects))
        return self.verbs[verb], self.objects[object_]

    def preprocess(self, video: Tensor, pixel_aspect: float = 1.0) -> Tensor:
        """From all of a video's RGB frames, uint8 [frames, H, W, 3], to one clip [T, R, R, 3]."""
        frames = video[self._frame_indices(len(video))]
        short, side = self.preprocessing["short_side"], self.preprocessing["resolution"]
        shown = frames.shape[1], frames.shape[2] * pixel_aspect
        height, width = (
            int(short * length / min(shown)) if length > min(shown) else short for length in shown
        )
        frames = torch.stack([resize(resize(frame, 1, width), 0, height) for frame in frames])
        top, left = round((height - side) / 2), round((width - side) / 2)
        return frames[:, top : top + side, left : left + side]

    def read_video(self, path: str | Path) -> Tensor:
        """From a video file to one clip [T, R, R, 3]."""
        import av

        with av.open(str(path)) as file:
            wanted = self._frame_indices(sum(1 for _ in file.decode(video=0)))
        with av.open(str(path)) as file:
            aspect = float(file.streams.video[0].sample_aspect_ratio or 1)
            kept = {i: frame for i, frame in enumerate(file.decode(video=0)) if i in wanted}
        video = torch.stack([torch.from_numpy(kept[i].to_ndarray(format="rgb24")) for i in wanted])
        turns = round(kept[wanted[0]].rotation / 90)
        return self.preprocess(video.rot90(turns, (1, 2)), 1 / aspect if turns % 2 else aspect)

    def _frame_indices(self, count: int) -> list[int]:
        frames = self.preprocessing["frames"]
        cuts = [int(i * (count / frames)) for i in range(frames)] + [count]
        return [min((cuts[i] + cuts[i + 1]) // 2, count - 1) for i in range(frames)]

    def _add_text_tower(self, width: int) -> None:
        text, sizes = self.labels, self.labels["transformer"]
        self.text_encoder = Transformer(sizes)
        norm = "ln_first" if sizes.get("post_norm") else "ln_final"
        self.add_module(norm, nn.LayerNorm(sizes["width"], sizes["epsilon"]))
        self.text_projection = text["projection"] and blank(sizes["width"], text["projection"])
        self.logit_scale = blank()  # CLIP's. Unused, but part of the authors' layout.
        self.prompt_learner_verb, self.prompt_learner_obj = (
            Prompts(text[f"{kind}_lengths"], text["positions"], sizes["width"])
            for kind in ("verb", "object")
        )
        self.c2c_text_v, self.c2c_text_o = (
            nn.Linear(text["projection"] or sizes["width"], width) for _ in range(2)
        )

    def _read(self, prompts: Prompts) -> Tensor:
        pooling, blocks = self.labels.get("pooling", "end"), self.text_encoder.resblocks
        if pooling == "end":
            return prompts.read(blocks, self.ln_final, pooling) @ self.text_projection
        return prompts.read(blocks, self.ln_first, pooling)

    def _add_classifiers(self, inputs: int, is_order_blind: bool) -> None:
        classes = {"verb": self.verbs, "object": self.objects} | self.extras
        if self.head["kind"] == "atomic":
            classes = {"pair": self.labels["seen_pairs"]}
            self.register_buffer("seen_pairs", torch.tensor(classes["pair"]), persistent=False)
        self.classifiers = nn.ModuleDict(
            {name: nn.Linear(inputs, len(names)) for name, names in classes.items()}
        )
        self.encodes_order = is_order_blind
        if is_order_blind:
            self.c2c_VE1 = VerbEncoder(inputs, inputs, self.head)

    def _classify(self, features: dict[str, Tensor]) -> dict[str, Tensor]:
        """Log-probabilities. An atomic head gives −inf to the pairs that it was not trained on."""
        pooled = {name: frames.mean(dim=1) for name, frames in features.items()}
        if self.encodes_order:
            pooled["verb"] = self.c2c_VE1(features["verb"])
        if self.head["kind"] == "linear":
            scores = {name: self.classifiers[name](x).log_softmax(-1) for name, x in pooled.items()}
            return scores | {"pair": scores["verb"][..., None] + scores["object"][:, None]}
        seen = self.classifiers["pair"](pooled["verb"]).log_softmax(-1)
        pair = seen.new_full((seen.shape[0], len(self.verbs) * len(self.objects)), -torch.inf)
        pair = pair.index_copy(1, self.seen_pairs, seen).unflatten(1, (len(self.verbs), -1))
        verb, object_ = ((pair.exp().sum(dim=other) + 1e-30).log() for other in (2, 1))
        return {"verb": verb, "object": object_, "pair": pair}
