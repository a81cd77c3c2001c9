#!/usr/bin/env bash
# launch/tpu_pod.sh NAME ZONE SOURCE --config=sthcom --workdir=/shared/run --config.data.labels=/shared/prepared ...
#
# Installs SOURCE, a clone that every worker can see, and trains on all of the pod's workers.
set -euo pipefail
name=$1 zone=$2 source=$3
shift 3
if [[ " $* " != *" --workdir"[=\ ]* ]]; then
  echo "Give --workdir, on a file system that all workers share: each has a home of its own." >&2
  exit 2
fi

on_every_worker() {
  gcloud compute tpus tpu-vm ssh "$name" --zone="$zone" --worker=all --command="$1"
}

# Each worker builds from a copy of its own, since pip writes into the folder that it builds.
on_every_worker "copy=\$(mktemp -d) && git clone -q $(printf %q "$source") \$copy &&
  ${PYTHON:-python3} -m venv ~/rcore-venv && ~/rcore-venv/bin/pip install -q \"\$copy[tpu]\""
on_every_worker "~/rcore-venv/bin/rcore train --distributed $(printf '%q ' "$@")"
