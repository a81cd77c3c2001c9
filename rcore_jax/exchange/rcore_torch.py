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
from collections import OrderedDict
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from safetensors.torch import load_file
from torch import Tensor, nn

FORMAT_VERSION = 1
Spec = dict[str, Any]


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
        self.head, self.reads_names = spec["head"], spec["labels"]["kind"] == "text"
        width = spec["video"]["projection"] or spec["video"]["transformer"]["width"]

        self.video_encoder = VideoEncoder(spec["video"])
        if self.reads_names:
            text, sizes = spec["labels"], spec["labels"]["transformer"]
            self.text_encoder = Transformer(sizes)
            self.ln_final = nn.LayerNorm(sizes["width"], sizes["epsilon"])
            self.text_projection = blank(sizes["width"], text["projection"])
            self.logit_scale = blank()  # CLIP's. Unused, but part of the authors' layout.
            self.prompt_learner_verb = Prompts(
                text["verb_lengths"], text["positions"], sizes["width"]
            )
            self.prompt_learner_obj = Prompts(
                text["object_lengths"], text["positions"], sizes["width"]
            )
            self.c2c_text_v = nn.Linear(text["projection"], width)
            self.c2c_text_o = nn.Linear(text["projection"], width)
        else:
            self.verb_table = blank(len(self.verbs), width)
            self.object_table = blank(len(self.objects), width)
        if self.head["kind"] == "c2c":
            self.c2c_VE1, self.c2c_VE2 = (VerbEncoder(width, self.head["hidden"]) for _ in range(2))
            self.c2c_OE1, self.c2c_OE2 = (
                ObjectEncoder(width, self.head["hidden"]) for _ in range(2)
            )
            self.c2c_f_v_e_o_com = nn.Linear(2 * width, width)
            self.c2c_f_o_e_v_com = nn.Linear(2 * width, width)

    def forward(
        self, clips: Tensor, labels: tuple[Tensor, Tensor] | None = None
    ) -> dict[str, Tensor]:
        """From RGB in 0–255, [B, T, R, R, 3], to `verb` [B, V], `object` [B, O], `pair` [B, V, O].

        Logits are these scores times `head["logit_scale"]`. When the weights are fixed, call
        `embed_labels` once and pass its result as `labels`.
        """
        features = self.video_encoder(clips)
        verbs, objects = self.embed_labels() if labels is None else labels
        join = torch.mul if self.head["pair_score"] == "product" else torch.add
        if self.head["kind"] == "aim":
            verb, object_ = (
                similarity(features.mean(1), verbs),
                similarity(features.mean(1), objects),
            )
            return {
                "verb": verb,
                "object": object_,
                "pair": join(verb[..., None], object_[:, None]),
            }
        verb = similarity(self.c2c_VE1(features), verbs)
        object_ = similarity(self.c2c_OE1(features), objects)
        per_object = condition(self.c2c_f_v_e_o_com, self.c2c_VE2(features), objects)
        per_verb = condition(self.c2c_f_o_e_v_com, self.c2c_OE2(features), verbs)
        pair = join(similarity(per_object, verbs).mT, object_[:, None])
        pair = pair + join(similarity(per_verb, objects), verb[..., None])
        return {"verb": verb, "object": object_, "pair": pair}

    def embed_labels(self) -> tuple[Tensor, Tensor]:
        """Unit vectors [V, D] and [O, D]."""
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

    def _read(self, prompts: "Prompts") -> Tensor:
        x = prompts()
        for block in self.text_encoder.resblocks:
            x = block(x, causal=True)
        ends = x[torch.arange(len(x), device=x.device), prompts.ends]
        return self.ln_final(ends) @ self.text_projection


class VideoEncoder(nn.Module):
    def __init__(self, spec: Spec) -> None:
        super().__init__()
        sizes, patch, width = spec["transformer"], spec["patch"], spec["transformer"]["width"]
        self.register_buffer("mean", torch.tensor(spec["pixel_mean"]), persistent=False)
        self.register_buffer("std", torch.tensor(spec["pixel_std"]), persistent=False)
        self.conv1 = nn.Conv2d(3, width, patch, patch, bias=spec["patch_bias"])
        self.class_embedding = blank(width)
        self.positional_embedding = blank(1 + (spec["resolution"] // patch) ** 2, width)
        self.temporal_embedding = blank(1, 1, width)
        self.ln_pre = nn.LayerNorm(width, sizes["epsilon"]) if spec["pre_norm"] else nn.Identity()
        self.transformer = Transformer(sizes, spec["first_adapted_layer"], spec["stochastic_depth"])
        self.ln_post = nn.LayerNorm(width, sizes["epsilon"])
        self.proj = blank(width, spec["projection"]) if spec["projection"] else None

    def forward(self, clips: Tensor) -> Tensor:
        """From [B, T, R, R, 3] to a unit vector per frame, [B, T, D]."""
        pixels = (clips.to(self.mean.dtype) / 255 - self.mean) / self.std
        x = self.conv1(pixels.flatten(0, 1).permute(0, 3, 1, 2)).flatten(2).mT
        x = torch.cat([self.class_embedding.expand(x.shape[0], 1, -1), x], dim=1)
        x = self.ln_pre(x + self.positional_embedding + self.temporal_embedding)
        x = x.unflatten(0, clips.shape[:2])
        for block in self.transformer.resblocks:
            x = block(x)
        features = self.ln_post(x[:, :, 0])
        return F.normalize(features if self.proj is None else features @ self.proj, dim=-1)


class Transformer(nn.Module):
    def __init__(self, sizes: Spec, first_adapted: int | None = None, drop: float = 0.0) -> None:
        super().__init__()
        layers = sizes["layers"]
        self.resblocks = nn.ModuleList(
            Block(sizes)
            if first_adapted is None or i < first_adapted
            else AdaptedBlock(sizes, drop * i / max(layers - 1, 1))
            for i in range(layers)
        )


class Block(nn.Module):
    def __init__(self, sizes: Spec) -> None:
        super().__init__()
        width, hidden = sizes["width"], sizes["mlp_width"]
        activation = QuickGelu() if sizes["activation"] == "quick_gelu" else nn.GELU()
        self.ln_1, self.ln_2 = (nn.LayerNorm(width, sizes["epsilon"]) for _ in range(2))
        self.ls_1, self.ls_2 = (blank(width) if sizes["layer_scale"] else 1.0 for _ in range(2))
        self.attn = Attention(width, sizes["heads"])
        self.mlp = nn.Sequential(
            OrderedDict(
                c_fc=nn.Linear(width, hidden), gelu=activation, c_proj=nn.Linear(hidden, width)
            )
        )

    def forward(self, x: Tensor, causal: bool = False) -> Tensor:
        x = x + self.ls_1 * self.attn(self.ln_1(x), causal)
        return x + self.ls_2 * self.mlp(self.ln_2(x))


class AdaptedBlock(Block):
    """AIM: the same attention runs across time, then within frames, with adapters around it."""

    def __init__(self, sizes: Spec, drop: float) -> None:
        super().__init__(sizes)
        self.drop = drop
        self.T_Adapter_in, self.T_Adapter, self.S_Adapter, self.MLP_Adapter = (
            Adapter(sizes["width"]) for _ in range(4)
        )

    def forward(self, x: Tensor, causal: bool = False) -> Tensor:
        """[B, T, N, D] in and out."""
        y = self.ln_1(x).transpose(1, 2)
        y = self.ls_1 * self.attn(y + self.T_Adapter_in(y)).transpose(1, 2)
        x = x + self._drop_clips(self.T_Adapter(y))
        y = self.ls_1 * self.attn(self.ln_1(x))
        x = x + y + self.S_Adapter(y)
        y = self.ln_2(x)
        return x + self.ls_2 * self.mlp(y) + self._drop_clips(0.5 * self.MLP_Adapter(y))

    def _drop_clips(self, x: Tensor) -> Tensor:
        return x * F.dropout(torch.ones_like(x[:, :1, :1, :1]), self.drop) if self.training else x


class Attention(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.in_proj_weight, self.in_proj_bias = blank(3 * width, width), blank(3 * width)
        self.out_proj = nn.Linear(width, width)

    def forward(self, x: Tensor, causal: bool = False) -> Tensor:
        """Over the N of [..., N, D]."""
        qkv = F.linear(x.flatten(0, -3), self.in_proj_weight, self.in_proj_bias)
        q, k, v = qkv.unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        attended = F.scaled_dot_product_attention(q, k, v, is_causal=causal)
        return self.out_proj(attended.transpose(1, 2).reshape(x.shape))


class Adapter(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.D_fc1, self.D_fc2 = nn.Linear(width, width // 4), nn.Linear(width // 4, width)

    def forward(self, x: Tensor) -> Tensor:
        return self.D_fc2(F.gelu(self.D_fc1(x)))


class QuickGelu(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x * torch.sigmoid(1.702 * x)


class Prompts(nn.Module):
    def __init__(self, lengths: list[int], positions: int, width: int) -> None:
        super().__init__()
        self.longest = max(lengths)
        self.ctx, self.positional_embedding = blank(4, width), blank(1, positions, width)
        self.register_buffer("token_prefix", torch.zeros(len(lengths), 1, width))
        self.register_buffer("token_suffix", torch.zeros(len(lengths), positions - 5, width))
        self.register_buffer("ends", torch.tensor(lengths) - 1, persistent=False)

    def forward(self) -> Tensor:
        """[C, N, D]. The text tower is causal, so what follows the longest prompt is left out."""
        context = self.ctx.expand(len(self.ends), -1, -1)
        tokens = torch.cat([self.token_prefix, context, self.token_suffix], dim=1)
        return (tokens + self.positional_embedding)[:, : self.longest]


class VerbEncoder(nn.Module):
    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        first, second = (
            nn.Conv1d(width, hidden, 3, padding=1),
            nn.Conv1d(hidden, width, 3, padding=1),
        )
        self.mod = nn.ModuleList([first, nn.LayerNorm(hidden), nn.ReLU(), second])

    def forward(self, features: Tensor) -> Tensor:
        first, norm, relu, second = self.mod
        return second(relu(norm(first(features.mT).mT)).mT).mean(dim=-1)


class ObjectEncoder(nn.Module):
    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.mod = nn.Sequential(
            nn.Linear(width, hidden), nn.LayerNorm(hidden), nn.ReLU(), nn.Linear(hidden, width)
        )

    def forward(self, features: Tensor) -> Tensor:
        return self.mod(features.mean(dim=1))


def blank(*shape: int) -> nn.Parameter:
    return nn.Parameter(torch.zeros(shape))


def similarity(features: Tensor, labels: Tensor) -> Tensor:
    """The cosine of [..., D] with unit vectors [C, D], moved to [0, 1]."""
    return F.normalize(features, dim=-1) @ labels.T / 2 + 0.5


def condition(layer: nn.Linear, features: Tensor, labels: Tensor) -> Tensor:
    """`layer([feature; label])` for each of [B, D] with each of [C, D]: [B, C, D]."""
    for_features, for_labels = layer.weight.chunk(2, dim=1)
    return F.linear(features, for_features)[:, None] + F.linear(labels, for_labels, layer.bias)


def resize(image: Tensor, axis: int, size: int) -> Tensor:
    """One axis of a uint8 image, in the 22-bit arithmetic of Pillow's bilinear filter.

    `F.interpolate` is the same filter, but rounds some pixels the other way.
    """
    scale = image.shape[axis] / size
    source, target = (torch.arange(n, dtype=torch.float64) + 0.5 for n in (image.shape[axis], size))
    weights = (1 - (source - scale * target[:, None]).abs() / max(scale, 1)).clamp(min=0)
    weights = (weights / weights.sum(dim=1, keepdim=True) * 2**22 + 0.5).floor()
    resized = image.cpu().movedim(axis, -1).double() @ weights.T
    return (resized / 2**22 + 0.5).floor().clamp(0, 255).byte().movedim(-1, axis)
