#!/usr/bin/env bash
# Starts a site for `migtune renew`, inside slurm.sh: the node `whole` in the partition gpu, and `cut` in mig. The GPUs are
# /dev/null under other names, and every reading in runs.csv is made up. Source it with $MIGTUNE set to the binary.
PATH=$(dirname "$MIGTUNE"):$PATH
trap '(($? == 0)) || tail renew.log moves.log said >&2' EXIT
export MIGTUNE_TOKEN_FILE=$PWD/token
for n in $(seq 0 15); do mknod "gpu$n" c 1 3; done
for node in whole cut; do slurmd -D -N $node &>"slurmd-$node.log" & done
await sh -c 'sinfo -hN -t idle -n whole,cut | wc -l | grep -x 2'
echo a-token-for-this-test >token
migtune import runs.csv --history migtune.db >/dev/null
migtune serve --no-sampling &>serve.log &
await curl --fail http://127.0.0.1:9480/readyz

# A job with a target of its own gets a slice even where the history's replay finds no room, as beside a job that hogs it.
export patient=--comment=migtune=4h

renew() { migtune renew --for slurm --mode apply "$@" 2>>renew.log; }

# usage: submit SECONDS FLAG..., which prints the id of a job that takes a tenth longer on a slice.
submit() {
  local seconds=$1
  shift
  sbatch --parsable --gres=gpu:a100:1 -t 300 -o /dev/null "$@" 2>>said \
    --wrap "if [ \$SLURM_JOB_PARTITION = mig ]; then sleep $((seconds * 11))e-1; else sleep $seconds; fi"
}

is_running() { [ "$(squeue -hr -t RUNNING -j "$1" | wc -l)" -ge "${2:-1}" ]; }
has_ended() { ! squeue -hr -o %F | grep -qx "$1"; }
is_accounted() { ! sacct -nX -j "$1" -o state | grep -qE 'PENDING|RUNNING'; }

# usage: finish ID COMMAND..., which repeats the command until the job has ended.
finish() {
  local id=$1 deadline=$((SECONDS + 180))
  shift
  until has_ended "$id"; do
    ((SECONDS < deadline)) || { squeue -r >&2 && return 1; }
    "$@" >>moves.log
    sleep 1
  done
  await is_accounted "$id"
}

# Prints the seconds from the job's submission, which was at the epoch $2, to the end of its last task.
seconds_taken() { echo $(($(SLURM_TIME_FORMAT=%s sacct -nXP -j "$1" -o end | sort -n | tail -1) - $2)); }

# Prints how many of the job's tasks completed in each partition.
completed_in() { sacct -nXP -j "$1" -o partition,state | sort | uniq -c | xargs; }

# Prints what each of the job's tasks asks for.
asks() { squeue -hr -j "$1" -O 'Partition: ,tres-per-node:' | sed 's/gres.gpu://' | sort | uniq -c | xargs; }
