"""Models from a mirror that serves files by name alone, and a run's memory of which they were."""

import hashlib
import http.server
import json
import shutil
import threading
from pathlib import Path

import huggingface_hub
import numpy as np
import pytest
import safetensors.numpy

import rcore_jax
from rcore_jax.runs.folder import RunFolder
from rcore_jax.weights import hub
from tests import model_folders

FIRST, SECOND = "1" * 40, "2" * 40


@pytest.fixture
def mirror(light_fields, tmp_path, monkeypatch):
    """Serves two commits of a SigLIP on loopback. What it lacks gets a bare 404."""
    folders = {
        name: shutil.copytree(light_fields["model.video.pretrained"], tmp_path / name)
        for name in (FIRST, SECOND)
    }
    weights = safetensors.numpy.load_file(file := folders[SECOND] / "model.safetensors")
    safetensors.numpy.save_file({name: -weight for name, weight in weights.items()}, file)

    class Mirror(http.server.BaseHTTPRequestHandler):
        main, asked = FIRST, ()

        def do_HEAD(self):
            revision, _, name = self.path.partition("/resolve/")[2].partition("/")
            commit = self.main if revision == "main" else revision
            Mirror.asked += (name,)
            if commit not in folders or not (folders[commit] / name).is_file():
                return self.send_error(404)
            content = (folders[commit] / name).read_bytes()
            self.send_response(200)
            self.send_header("X-Repo-Commit", commit)
            self.send_header("ETag", hashlib.sha256(content).hexdigest())
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            return self.wfile.write(content * (self.command == "GET"))

        do_GET = do_HEAD

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Mirror) as server:
        address, constants = f"http://127.0.0.1:{server.server_port}", huggingface_hub.constants
        template = address + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setattr(hub, "_commits", {})
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield Mirror
        server.shutdown()


def test_all_files_come_by_name_from_one_commit_and_only_once(mirror, tmp_path):
    assert hub.Pretrained("some/siglip").config["model_type"] == "siglip"
    mirror.main, model = SECOND, hub.Pretrained("some/siglip")
    np.testing.assert_equal(model.tensors, hub.Pretrained(str(tmp_path / FIRST)).tensors)
    assert (model.folder.name, model.lasting_name) == (FIRST, f"some/siglip@{FIRST}")
    mirror.asked = ()
    assert hub.Pretrained(model.lasting_name).tensors
    assert not mirror.asked
    assert hub.Pretrained(f"some/siglip/model.safetensors@{FIRST}").tensors
    with pytest.raises(rcore_jax.UserError, match=r"config\.json of some/siglip@3+ .*404"):
        _ = hub.Pretrained(f"some/siglip@{'3' * 40}").config


def test_shards_and_another_kind_of_tokenizer_are_fetched(mirror, tmp_path):
    for file in (tmp_path / FIRST).iterdir():
        file.unlink()
    folder = model_folders.write_clip(tmp_path / FIRST, max_shard_size="50KB")
    model = hub.Pretrained("some/clip")
    np.testing.assert_equal(model.tensors, hub.Pretrained(str(folder)).tensors)
    assert {path.name for path in model.folder.iterdir()} == {p.name for p in folder.iterdir()}


@pytest.mark.parametrize("name", ["some/siglip", FIRST])
def test_new_names_are_read_by_the_runs_own_text_tower(
    name, mirror, light_run, light_fields, small_set, tmp_path, monkeypatch
):
    def scores(run):
        return rcore_jax.Predictor(run, objects=["cup"]).scores(small_set.with_name("1.mp4"))

    monkeypatch.chdir(tmp_path)
    config = rcore_jax.load_config("quick:light", light_fields | {"model.video.pretrained": name})
    rcore_jax.train(config, "run")
    monkeypatch.chdir("run")
    mirror.main = SECOND
    hub._commits.clear()
    np.testing.assert_allclose(scores("."), scores(light_run), 0, 1e-6)


def test_a_text_tower_that_moved_with_its_run_keeps_its_relative_name(light_run, tmp_path):
    manifest = RunFolder(light_run).manifest.model_dump(mode="json")
    manifest |= {"pretrained": {"siglip": "/gone/siglip"}}
    manifest["config"]["model"]["video"]["pretrained"] = "siglip"
    Path(tmp_path, "config.json").write_text(json.dumps(manifest))
    run = RunFolder(tmp_path)
    assert run.manifest.pinned(run.config).model.video.pretrained == "siglip"
