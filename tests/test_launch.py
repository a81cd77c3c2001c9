"""The launch recipes, with stand-ins for the cluster's commands."""

import os
import shlex
import subprocess
from pathlib import Path

import pytest

from rcore_jax import cli

LAUNCH = Path(__file__).parents[1] / "launch"


@pytest.fixture
def launch(tmp_path):
    """Gives a script's exit status, and the words of each command that it ran."""
    calls = tmp_path / "calls"
    calls.touch()
    for name in "gcloud", "srun", "scontrol":
        record = f"printf '%s\\0' {name} \"$@\" END >> {shlex.quote(str(calls))}"
        (tmp_path / name).write_text(f"#!/bin/sh\n{record}\nexit ${{{name.upper()}_STATUS:-0}}\n")
        (tmp_path / name).chmod(0o755)

    def run(script, *words, **variables):
        environment = os.environ | variables | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
        status = subprocess.run(["bash", LAUNCH / script, *words], env=environment).returncode
        return status, [call.split("\0") for call in calls.read_text().split("\0END\0")[:-1]]

    return run


def test_a_pod_is_not_touched_without_a_workdir(launch):
    assert launch("tpu_pod.sh", "pod", "zone", "/clone", "--config=sthcom") == (2, [])


def test_every_worker_of_a_pod_gets_the_words_as_typed(launch):
    workdir = "/shared/my $run; it's"
    status, (_, train) = launch(
        "tpu_pod.sh", "pod", "zone", "/clone", "--config=sthcom", f"--workdir={workdir}"
    )
    assert (status, "--worker=all" in train) == (0, True)
    arguments = cli._parse(shlex.split(train[-1].removeprefix("--command="))[1:])
    assert (arguments.distributed, arguments.workdir) == (True, Path(workdir))


@pytest.mark.parametrize(("status", "after"), [(1, []), (143, [["scontrol", "requeue", "7"]])])
def test_slurm_tasks_get_their_cores_and_only_a_stopped_run_is_requeued(status, after, launch):
    job = {"SLURM_CPUS_PER_TASK": "12", "SLURM_JOB_ID": "7", "SRUN_STATUS": str(status)}
    srun = ["srun", "--cpus-per-task=12", "rcore", "train", "--distributed", "--config=sthcom"]
    assert launch("slurm.sbatch", "--config=sthcom", **job) == (status, [srun, *after])
