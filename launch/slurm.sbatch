#!/usr/bin/env bash
# sbatch --nodes=2 launch/slurm.sbatch --config=sthcom --config.data.labels=/shared/prepared ...
#
# One task per GPU. Slurm's SIGTERM before the time limit makes the run save, and it is requeued.
#SBATCH --job-name=rcore
#SBATCH --ntasks-per-node=8
#SBATCH --gres=gpu:8
#SBATCH --cpus-per-task=12
#SBATCH --mem=0
#SBATCH --signal=TERM@300
#SBATCH --requeue
#SBATCH --open-mode=append

# From Slurm 22.05 on, srun does not inherit the allocation's cores per task.
srun --cpus-per-task="$SLURM_CPUS_PER_TASK" rcore train --distributed "$@"
status=$?
if [ "$status" = 143 ]; then
  scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
