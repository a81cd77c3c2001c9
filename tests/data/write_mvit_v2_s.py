"""Writes `mvit_v2_s.*`: torchvision's model on seeded weights. Run it where torchvision works."""

import json
import zlib
from pathlib import Path

import numpy as np
import torch
import torchvision

SEED = 5


def entry(name, shape):
    if len(shape) == 1:
        return {"shape": shape, "mean": float(name.endswith(".weight")), "std": 0.1}
    return {"shape": shape, "mean": 0.0, "std": round(float(np.prod(shape[1:])) ** -0.5, 4)}


def noise(name, shape):
    return np.random.RandomState(zlib.crc32(f"{SEED}/{name}".encode())).standard_normal(shape)


def class_token(model, frames, side):
    """At another size than 16 × 224², torchvision resamples its relative positions."""
    clip = np.random.RandomState(SEED).randint(0, 256, (1, frames, side, side, 3))
    model.pos_encoding.temporal_size = frames // 2
    model.pos_encoding.spatial_size = side // 4, side // 4
    with torch.no_grad():
        return model(torch.tensor((clip / 255 - 0.45) / 0.225).movedim(-1, 1)).numpy()


if __name__ == "__main__":
    model = torchvision.models.video.mvit_v2_s().double().eval()
    entries = {name: entry(name, list(w.shape)) for name, w in model.state_dict().items()}
    model.load_state_dict(
        {
            name: torch.tensor(np.float32(e["mean"] + e["std"] * noise(name, e["shape"])))
            for name, e in entries.items()
        }
    )
    manifest = {"seed": SEED, "torchvision": torchvision.__version__, "weights": entries}
    model.head = torch.nn.Identity()
    outputs = {f"{t}x{side}": class_token(model, t, side) for t, side in ((16, 224), (4, 64))}
    Path(__file__).with_name("mvit_v2_s.json").write_text(json.dumps(manifest) + "\n")
    np.savez(Path(__file__).with_name("mvit_v2_s.npz"), **outputs)
