"""The authors' checkpoints in, and the same tensors out."""

import json

import numpy as np
import pytest
import safetensors.numpy
import torch

import rcore_jax
from rcore_jax.exchange import rcore_torch
from rcore_jax.runs.folder import RunFolder
from tests import commands, numbered_videos, reference


def published(case):
    """The reference weights as the authors save them: with prompt buffers, without the table."""
    state = dict(case.state_dict)
    table = state.pop("token_embedding.weight")
    for kind, learner in ("verb", "prompt_learner_verb"), ("object", "prompt_learner_obj"):
        rows = table[case.outputs[f"{kind}_token_ids"]]
        state[f"{learner}.token_prefix"], state[f"{learner}.token_suffix"] = (
            rows[:, :1].copy(),
            rows[:, 5:].copy(),
        )
    return state


def write_labels(folder, verbs, objects):
    rows = [
        {"id": i, "verb": verbs[i % len(verbs)], "object": objects[i % len(objects)]}
        for i in range(7)
    ]
    (folder / "train_pairs.json").write_text(json.dumps(rows))
    return f"--labels={folder}"


def importing(folder, state, verbs=None):
    manifest = reference.tiny().manifest
    safetensors.numpy.save_file(state, folder / "best.safetensors")
    labels = write_labels(folder, verbs or manifest["verbs"], manifest["objects"])
    return ["import", folder / "best.safetensors", labels, f"--out={folder / 'model'}"]


def assert_identical(tensors, expected):
    assert tensors.keys() == expected.keys()
    for name, tensor in tensors.items():
        found = np.asarray(tensor)
        assert (found.shape, found.tobytes()) == (expected[name].shape, expected[name].tobytes()), (
            name
        )


def test_the_reference_scores_and_the_same_bits_back(tmp_path):
    case = reference.tiny()
    state = published(case)
    checkpoint = {
        "state_dict": {f"module.{name}": torch.tensor(value) for name, value in state.items()},
        "optimizer": torch.optim.AdamW([torch.zeros(1)]).state_dict(),
        "best_metric": np.float64(0.39),
    }
    torch.save(checkpoint, tmp_path / "best.pt")
    labels = write_labels(tmp_path, case.manifest["verbs"], case.manifest["objects"])
    commands.call(
        "import", tmp_path / "best.pt", labels, "--frames=8", f"--out={tmp_path / 'model'}"
    )
    expected = case.architecture.model_dump()
    expected["video"]["stochastic_depth"] = 0.2
    assert RunFolder(tmp_path / "model").architecture.model_dump() == expected

    # A margin for the centre crop to take off again, at the size that needs no resizing.
    videos = np.pad(case.clips, [(0, 0), (0, 0), (4, 5), (4, 5), (0, 0)])
    predictor = rcore_jax.Predictor(tmp_path / "model")
    np.testing.assert_allclose(
        [predictor.scores(v) for v in videos], case.outputs["pair_scores"], 0, 2e-6
    )

    commands.call(
        "export", f"--model={tmp_path / 'model'}", f"--out={tmp_path / 'out'}", "--best_pt"
    )
    assert_identical(safetensors.numpy.load_file(tmp_path / "out/model.safetensors"), state)
    saved = torch.load(tmp_path / "out/best.pt", weights_only=True)["state_dict"]
    assert_identical(saved, {f"module.{name}": value for name, value in state.items()})

    module = rcore_torch.load(tmp_path / "out")
    scores = module(torch.tensor(case.clips))
    for part in "verb", "object", "pair":
        np.testing.assert_allclose(scores[part].detach(), case.outputs[f"{part}_scores"], 0, 2e-6)
    trainable = {name for name, entry in case.manifest["weights"].items() if entry.get("trainable")}
    assert {name for name, weight in module.named_parameters() if weight.requires_grad} == trainable


def test_the_full_size_export_has_the_authors_keys_and_shapes():
    from rcore_jax.exchange import layout
    from rcore_jax.models.recogniser import Recogniser

    case = reference.Reference("clip_c2c_b16")
    shapes = Recogniser(case.architecture).shapes()
    weights = {name: np.broadcast_to(np.float32(0), shape) for name, shape in shapes.items()}
    expected = {name: entry["shape"] for name, entry in case.manifest["weights"].items()}
    del expected["token_embedding.weight"]
    state = layout.to_state_dict(weights, case.architecture)
    assert {name: list(t.shape) for name, t in state.items()} == expected | case.manifest[
        "derived_buffers"
    ]


@pytest.mark.parametrize(
    "name",
    [
        "c2c_VE2.mod.3.bias",
        "video_encoder.proj",
        "prompt_learner_obj.token_suffix",
        "prompt_learner_obj.token_prefix",
        "video_encoder.transformer.resblocks.2.S_Adapter.D_fc1.weight",
    ],
)
def test_a_missing_tensor_is_named(tmp_path, name):
    state = published(reference.tiny())
    del state[name]
    assert name in commands.refusal(*importing(tmp_path, state))
    assert not (tmp_path / "model").exists()


def test_a_wrapped_checkpoint_with_tensors_to_spare(tmp_path, capsys):
    state = published(reference.tiny())
    wrapped = {f"module.target.{name}": value for name, value in state.items()}
    spare = {
        "module.target.verb_prototypes": np.ones((6, 4), np.float32),
        "module.steps": np.array(3),
        "module.text_projection": -state["text_projection"],
    }
    commands.call(*importing(tmp_path, wrapped | spare))
    names = ["module.text_projection", "steps", "verb_prototypes"]
    warning, *listed = capsys.readouterr().err.partition("warning: The model")[2].splitlines()
    assert "were left out" in warning
    assert [line.strip() for line in listed] == names
    assert RunFolder(tmp_path / "model").manifest.unused_tensors == tuple(names)
    commands.call("export", f"--model={tmp_path / 'model'}", f"--out={tmp_path / 'out'}")
    assert_identical(safetensors.numpy.load_file(tmp_path / "out/model.safetensors"), state)


def test_an_ek100com_checkpoint_is_evaluated_on_the_whole_recordings(tmp_path, capsys):
    words = importing(tmp_path, published(reference.tiny()))
    pairs = json.loads((tmp_path / "train_pairs.json").read_text())
    pairs = [pair | {"id": f"P01_01_{pair['id']}"} for pair in pairs]
    (tmp_path / "train_pairs.json").write_text(json.dumps(pairs))
    (tmp_path / "test_pairs.json").write_text(json.dumps([pairs[0] | {"id": "P01_01_7"}]))
    (tables := tmp_path / "tables").mkdir()
    header = "narration_id,video_id,start_timestamp,stop_timestamp\n"
    rows = [f"P01_01_{i},P01_01,00:00:0{i}.00,00:00:0{i}.90\n" for i in range(8)]
    (tables / "EPIC_100_train.csv").write_text(header + "".join(rows[:7]))
    (tables / "EPIC_100_validation.csv").write_text(header + rows[7])
    (videos := tmp_path / "videos").mkdir()
    words += [f"--videos={videos}", "--frames=2"]
    assert "--videos=FOLDER_OF_VIDEOS" in commands.refusal(*words, f"--annotations={tables}")

    recording = numbered_videos.write(videos / "P01_01.mp4", 90, rate=10)
    commands.call(*words, f"--out={tmp_path / 'custom'}")
    assert "import with --annotations=" in capsys.readouterr().err
    commands.call(*words, f"--annotations={tables}")
    commands.call(
        "evaluate",
        f"--model={tmp_path / 'model'}",
        "--save_scores",
        f"--config.data.cache={tmp_path / 'cache'}",
        "--config.data.jpeg_quality=100",
        "--config.data.workers=0",
        "--config.train.device_batch_size=1",
    )
    assert "warning" not in capsys.readouterr().err
    (scores,), predictor = (
        np.load(tmp_path / "model/evaluation-test/test_scores.npy"),
        rcore_jax.Predictor(tmp_path / "model"),
    )
    distances = [
        np.abs(scores - predictor.scores(recording, start=i, end=i + 0.9)).max() for i in range(8)
    ]
    assert np.argmin(distances) == 7


def test_an_export_keeps_its_trained_pairs_whatever_the_labels_say(tmp_path):
    commands.call(*importing(tmp_path, published(reference.tiny())))
    commands.call("export", f"--model={tmp_path / 'model'}", f"--out={tmp_path / 'out'}")
    trained = RunFolder(tmp_path / "model").vocabulary
    labels = write_labels(tmp_path, trained.verbs[::-1], trained.objects)
    weights = tmp_path / "out/model.safetensors"
    commands.call("import", weights, labels, f"--out={tmp_path / 'back'}")
    assert RunFolder(tmp_path / "back").vocabulary.to_json() == trained.to_json()


def test_other_refusals(tmp_path):
    words = importing(tmp_path, published(reference.tiny()), verbs=["open", "close"])
    assert "has 6 verbs, but the labels have 2" in commands.refusal(*words)
    assert "is not empty" in commands.refusal(*words, f"--out={tmp_path}")
    for name in "junk.pt", "junk.safetensors":
        (tmp_path / name).write_text("<html>Not found</html>")
        assert name in commands.refusal("import", tmp_path / name, *words[2:])


def test_a_tokenizer_checks_the_names_and_rebuilds_missing_buffers(tmp_path, assets):
    case, tokenizer = reference.tiny(), f"--tokenizer={assets / 'clip_tokenizer'}"
    renamed = ["Closing [something] slowly", *case.manifest["verbs"][1:]]
    message = commands.refusal(*importing(tmp_path, published(case), renamed), tokenizer)
    assert message.endswith("trained on:\n  'Closing [something] slowly'")

    commands.call(*importing(tmp_path, case.state_dict), tokenizer)
    commands.call("export", f"--model={tmp_path / 'model'}", f"--out={tmp_path / 'out'}")
    assert_identical(
        safetensors.numpy.load_file(tmp_path / "out/model.safetensors"), published(case)
    )
